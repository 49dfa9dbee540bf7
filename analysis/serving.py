"""Metrics that depend on the question: goodput on the limits, cost on the price. They join the study's own."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ..schemas.conditions import as_number, spell
from ..schemas.metrics import metric
from ..schemas.tables import Tables
from .limits import Limit
from .summary import Figure

PRICE = "hourly_price"  # as a condition, it gives trials on different hardware their own prices
PER_REQUEST = ("ttft", "ttft_visible", "tpot", "e2e")
GOODPUT, ATTAINMENT, COST = "goodput", "slo_attainment", "token_cost"


def with_cost(tables: Tables, price: float | None) -> Tables:
    """Add the cost of a million output tokens, wherever there is a price and an output throughput."""
    prices = {trial: as_number(stated.get(PRICE, "")) or price for trial, stated in tables.conditions.items()}
    rows = [
        (trial, hourly / (rate * 3600) * 1e6, f"{spell(hourly)} an hour / ({pointer} × 3600) × 10^6", basis)
        for trial, rate, pointer, basis in _figures(tables, "output_throughput")
        if (hourly := prices[trial]) and min(hourly, rate) > 0
    ]
    return _adding(tables, COST, "", rows)


def with_goodput(tables: Tables, limits: Sequence[Limit]) -> Tables:
    """Hold each stored request to the latency limits. What a file states under other limits gives way."""
    ceilings = [one for one in limits if one.name in PER_REQUEST and one.is_ceiling and not one.metric.endswith(":std")]
    loosest = {limit.name: limit for limit in sorted(ceilings, key=lambda limit: limit.bound)}
    shares = _shares_within(tables, loosest) if loosest else {}
    if not shares:
        return tables
    basis = "each request has " + " and ".join(f"{name}{one.sign}{one.bound:g}ms" for name, one in loosest.items())
    errors = {trial: rate for trial, rate, _, _ in _figures(tables, "error_rate")}
    attained = [
        (trial, good / finished * (1 - errors[trial]), f"{good} / {finished} finished × (1 − error_rate)", basis)
        if trial in errors
        else (trial, good / sent, f"{good} / {sent} requests", basis)
        for trial, (good, finished, sent) in shares.items()
    ]
    goodput = [
        (trial, rate * good / finished, f"{pointer} × {good} / {finished} finished", basis)
        for trial, rate, pointer, _ in _figures(tables, "request_throughput")
        if trial in shares
        for good, finished, _ in [shares[trial]]
    ]
    tables = replace(tables, measurements=tables.measurements.filter(pl.col("metric") != GOODPUT))
    return _adding(_adding(tables, GOODPUT, metric(GOODPUT).unit, goodput), ATTAINMENT, "ratio", attained)


def requests_behind(tables: Tables, figure: Figure, *, each_run: bool = False) -> int | None:
    """How many samples a statistic was taken over: all that were pooled, or else the fewest of any run."""
    if figure.samples and not each_run:
        return figure.samples
    counts = (
        len(repeat.samples) or int(as_number(tables.conditions[repeat.trial].get("num_prompts", "")) or 0)
        for repeat in figure.repeats
    )
    return min(filter(None, counts), default=None)


def _shares_within(tables: Tables, limits: dict[str, Limit]) -> dict[int, tuple[int, int, int]]:
    """For each trial that stores all the limited metrics: its requests within the limits, finished, and sent."""
    samples = tables.samples.filter(pl.col("kind") == "request", pl.col("metric").is_in([*PER_REQUEST, "error_rate"]))
    apart = pl.col("series").n_unique().over("trial", "metric").max().over("trial") > 1
    batch = pl.when(apart).then("series").otherwise(0)  # else a file may have given each metric a series of its own
    trials: dict[int, dict[tuple[int, int], dict[str, float]]] = {}
    for trial, series, position, name, value in samples.select(
        "trial", batch, "position", "metric", "value"
    ).iter_rows():
        trials.setdefault(trial, {}).setdefault((series, position), {})[name] = value
    shares = {}
    for trial, requests in trials.items():
        finished = [one for one in requests.values() if not one.get("error_rate") and one.keys() & PER_REQUEST]
        if all(any(name in one for one in finished) for name in limits):
            good = sum(
                # A reply of one token has no TPOT to break a limit with.
                all(limit.allows(one[name]) if name in one else name == "tpot" for name, limit in limits.items())
                for one in finished
            )
            sent = sum({series: position + 1 for series, position in sorted(requests)}.values())  # a gap is a miss
            shares[trial] = good, len(finished), sent
    return shares


def _figures(tables: Tables, name: str) -> list[tuple[int, float, str, str | None]]:
    """Each trial's own figure for a rate: its trial, value, pointer and basis."""
    order = pl.col("stat").replace_strict({"value": 0, "mean": 1, "median": 2}, default=None)
    rows = tables.measurements.filter(pl.col("metric") == name, order.is_not_null()).sort(order)
    return rows.unique(["trial", "basis"], keep="first").select("trial", "value", "pointer", "basis").rows()


def _adding(tables: Tables, name: str, unit: str, rows: Sequence[tuple[int, float, str, str | None]]) -> Tables:
    if not rows:
        return tables
    stated = tables.measurements
    schema = {column: stated.schema[column] for column in ("trial", "value", "pointer", "basis")}
    new = pl.DataFrame(rows, schema, orient="row").with_columns(
        metric=pl.lit(name), stat=pl.lit("value"), unit=pl.lit(unit), origin=pl.lit("derived")
    )
    kept = stated.join(new, on=["trial", "metric"], how="anti", maintain_order="left")
    return replace(tables, measurements=pl.concat([kept, new], how="diagonal"))
