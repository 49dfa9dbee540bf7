"""Goodput and the share of requests within the limits. Both depend on a question's latency limits."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from ...schemas.metrics import METRICS, metric
from ...schemas.tables import Tables
from ..derived.tables import own_values
from .constraints import Limit

GOODPUT, ATTAINMENT = "goodput", "slo_attainment"

_PER_REQUEST = [name for name, entry in METRICS.items() if entry.per_request]


class _Derived(NamedTuple):
    trial: int
    value: float
    pointer: str  # the formula
    basis: str | None


class _RequestCounts(NamedTuple):
    good: int  # within every limit
    finished: int
    sent: int


def with_goodput(tables: Tables, limits: Sequence[Limit]) -> Tables:
    """Add goodput and the share of requests within the latency limits. This replaces any goodput that a file states."""
    ceilings = [
        limit for limit in limits if metric(limit.name).per_request and limit.is_ceiling and limit.stat != "std"
    ]
    loosest = {limit.name: limit for limit in sorted(ceilings, key=lambda limit: limit.bound)}
    counts = _count_requests(tables, loosest) if loosest else {}
    if not counts:
        return tables
    basis = "each request has " + " and ".join(
        f"{name}{limit.sign}{limit.bound:g}ms" for name, limit in loosest.items()
    )
    error_rates = dict(own_values(tables, "error_rate").select("trial", "value").rows())
    attainment = []
    for trial, (good, finished, sent) in counts.items():
        if trial in error_rates:
            formula = f"{good} / {finished} finished × (1 − error_rate)"
            attainment.append(_Derived(trial, good / finished * (1 - error_rates[trial]), formula, basis))
        else:
            attainment.append(_Derived(trial, good / sent, f"{good} / {sent} requests", basis))
    goodput = []
    for trial, rate, pointer in own_values(tables, "request_throughput").select("trial", "value", "pointer").rows():
        if trial in counts:
            good, finished, _ = counts[trial]
            goodput.append(_Derived(trial, rate * good / finished, f"{pointer} × {good} / {finished} finished", basis))
    tables = tables.with_measurements(GOODPUT, tables.measurements(GOODPUT).clear())
    return _with_derived(_with_derived(tables, GOODPUT, goodput), ATTAINMENT, attainment)


def _count_requests(tables: Tables, limits: dict[str, Limit]) -> dict[int, _RequestCounts]:
    """The counts of each trial that has samples of all the limited metrics."""
    if not all(name in tables.sampled for name in limits):
        return {}
    names = [*_PER_REQUEST, "error_rate"]
    columns = "trial", "series", "position", "length", pl.col("metric").cast(pl.String), "value"
    samples = pl.concat(
        tables.samples(name).filter(pl.col("kind").cast(pl.String) == "request").select(columns)
        for name in names
        if name in tables.sampled
    )
    # If no metric has two series, a file may have given each metric its own, and they are all the same requests.
    has_several_series = pl.col("series").n_unique().over("trial", "metric").max().over("trial") > 1
    samples = samples.with_columns(series=pl.when(has_several_series).then("series").otherwise(0))
    values = {name: pl.when(pl.col("metric") == name).then("value").max() for name in names}
    requests = samples.group_by("trial", "series", "position").agg(pl.col("length").max(), **values)

    finished = (pl.col("error_rate").fill_null(0) == 0) & pl.any_horizontal(pl.col(_PER_REQUEST).is_not_null())
    # A reply of one token has no TPOT to break a limit with.
    within = (limit.allows_each(pl.col(name)).fill_null(name == "tpot") for name, limit in limits.items())
    counts = (
        requests.filter(finished)
        .group_by("trial")
        .agg(good=pl.all_horizontal(within).sum(), finished=pl.len(), **{name: pl.col(name).count() for name in limits})
        .filter(pl.col(name) > 0 for name in limits)
    )
    # A request with no value counts as sent, and so as a miss. Series from schema 1 have no length.
    length = pl.coalesce(pl.col("length").max(), pl.col("position").max() + 1)
    sent = requests.group_by("trial", "series").agg(sent=length).group_by("trial").agg(pl.col("sent").sum())
    rows = counts.join(sent, on="trial").select("trial", "good", "finished", "sent").sort("trial").iter_rows()
    return {row[0]: _RequestCounts(*row[1:]) for row in rows}


def _with_derived(tables: Tables, name: str, rows: Sequence[_Derived]) -> Tables:
    """Add measurements of a metric, replacing those of the same trials."""
    if not rows:
        return tables
    stated = tables.measurements(name)
    derived = pl.DataFrame(rows, {column: stated.schema[column] for column in _Derived._fields}, orient="row")
    derived = derived.with_columns(
        metric=pl.lit(name), stat=pl.lit("value"), unit=pl.lit(metric(name).unit), origin=pl.lit("derived")
    )
    kept = stated.join(derived, on="trial", how="anti")
    return tables.with_measurements(name, pl.concat([kept, derived], how="diagonal"))
