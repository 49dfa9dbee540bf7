"""Metrics that depend on the question: goodput on the limits, cost on the price. They join the study's own."""

from collections.abc import Sequence

import polars as pl

from ...schemas.conditions import as_number, format_value
from ...schemas.metrics import metric
from ...schemas.tables import CONDITION, Tables, condition_column
from ..points.aggregation import Axis
from ..points.table import Points
from .constraints import Limit

PRICE = "hourly_price"  # as a condition, it gives trials on different hardware their own prices
PER_REQUEST = ("ttft", "ttft_visible", "tpot", "e2e")
GOODPUT, ATTAINMENT, COST = "goodput", "slo_attainment", "token_cost"


def with_cost(tables: Tables, price: float | None) -> Tables:
    """Add the cost of a million output tokens, wherever there is a price and an output throughput."""
    if not price and CONDITION + PRICE not in tables.trials:
        return tables
    own = tables.trials.with_columns(own=condition_column(tables.trials, PRICE)).select("trial", "own")
    prices = {trial: price if text is None else as_number(text) for trial, text in own.iter_rows()}
    rows = [
        (trial, hourly / (rate * 3600) * 1e6, f"{format_value(hourly)} an hour / ({pointer} × 3600) × 10^6", basis)
        for trial, rate, pointer, basis in rates(tables, "output_throughput").rows()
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
    errors = {trial: rate for trial, rate, _, _ in rates(tables, "error_rate").rows()}
    attained = [
        (trial, good / finished * (1 - errors[trial]), f"{good} / {finished} finished × (1 − error_rate)", basis)
        if trial in errors
        else (trial, good / sent, f"{good} / {sent} requests", basis)
        for trial, (good, finished, sent) in shares.items()
    ]
    goodput = [
        (trial, rate * good / finished, f"{pointer} × {good} / {finished} finished", basis)
        for trial, rate, pointer, _ in rates(tables, "request_throughput").rows()
        if trial in shares
        for good, finished, _ in [shares[trial]]
    ]
    tables = tables.stating(GOODPUT, tables.measurements(GOODPUT).clear())
    return _adding(_adding(tables, GOODPUT, metric(GOODPUT).unit, goodput), ATTAINMENT, "ratio", attained)


def requests_behind(points: Points, axis: Axis, *, each_run: bool = False) -> pl.DataFrame:
    """How many `requests` each point's statistic was taken over: all that were pooled, or the fewest of any run."""
    runs = points.runs(axis)
    asked = condition_column(runs, "num_prompts").cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
    count = pl.when(pl.col("samples") > 0).then("samples").when(asked > 0).then(asked)
    pooled = pl.col("pooled").first().is_not_null() & (not each_run)
    requests = pl.when(pooled).then(pl.col("samples").sum()).otherwise(count.min())
    return runs.group_by("point", maintain_order=True).agg(requests=requests).drop_nulls()


def rates(tables: Tables, name: str) -> pl.DataFrame:
    """Each trial's own figure for a rate: its trial, value, pointer and basis."""
    order = pl.col("stat").replace_strict({"value": 0, "mean": 1, "median": 2}, default=None)
    rows = tables.measurements(name).filter(order.is_not_null()).sort(order)
    return rows.unique(["trial", "basis"], keep="first").select("trial", "value", "pointer", "basis").sort("trial")


def _shares_within(tables: Tables, limits: dict[str, Limit]) -> dict[int, tuple[int, int, int]]:
    """For each trial that stores all the limited metrics: its requests within the limits, finished, and sent."""
    if not all(name in tables.sampled for name in limits):
        return {}
    names = [name for name in (*PER_REQUEST, "error_rate") if name in tables.sampled]
    columns = "trial", "series", "position", "length", pl.col("metric").cast(pl.String), "value"
    samples = pl.concat(
        tables.samples(name).filter(condition_column(tables.samples(name), "kind", "") == "request").select(columns)
        for name in names
    )
    apart = pl.col("series").n_unique().over("trial", "metric").max().over("trial") > 1
    batch = pl.when(apart).then("series").otherwise(0)  # else a file may have given each metric a series of its own
    values = {name: pl.when(pl.col("metric") == name).then("value").max() for name in (*PER_REQUEST, "error_rate")}
    requests = (
        samples.with_columns(series=batch).group_by("trial", "series", "position").agg(pl.col("length").max(), **values)
    )
    finished = (pl.col("error_rate").fill_null(0) == 0) & pl.any_horizontal(pl.col(PER_REQUEST).is_not_null())
    # A reply of one token has no TPOT to break a limit with.
    within = (limit.within(pl.col(name)).fill_null(name == "tpot") for name, limit in limits.items())
    counts = (
        requests.filter(finished)
        .group_by("trial")
        .agg(good=pl.all_horizontal(within).sum(), finished=pl.len(), **{name: pl.col(name).count() for name in limits})
    )
    # A gap is a miss. Series that an older version stored have no length.
    sent = requests.group_by("trial", "series").agg(
        sent=pl.coalesce(pl.col("length").max(), pl.col("position").max() + 1)
    )
    counts = counts.filter(pl.col(name) > 0 for name in limits).join(
        sent.group_by("trial").agg(pl.col("sent").sum()), on="trial"
    )
    return {row[0]: row[1:] for row in counts.select("trial", "good", "finished", "sent").sort("trial").iter_rows()}


def _adding(tables: Tables, name: str, unit: str, rows: Sequence[tuple[int, float, str, str | None]]) -> Tables:
    if not rows:
        return tables
    own = tables.measurements(name)
    schema = {column: own.schema[column] for column in ("trial", "value", "pointer", "basis")}
    new = pl.DataFrame(rows, schema, orient="row").with_columns(
        metric=pl.lit(name), stat=pl.lit("value"), unit=pl.lit(unit), origin=pl.lit("derived")
    )
    return tables.stating(name, pl.concat([own.join(new, on="trial", how="anti"), new], how="diagonal"))
