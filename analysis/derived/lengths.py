"""The rate of input and output tokens together, for a trial that states only that of its output and the lengths."""

import polars as pl

from ...schemas.tables import Tables, condition_column, is_in
from .tables import caveat_where, derive, number_text, own_values

_NOMINAL = {"input_tokens": "prompt_len", "output_tokens": "output_len"}  # each measured length, and the one asked for


def trials_without_total(tables: Tables) -> pl.Series:
    trials = tables.trials
    if "output_throughput" not in tables.metrics:
        return trials["trial"].clear()
    has_lengths = (tables.has_metric(name) | (_nominal(trials, key) > 0) for name, key in _NOMINAL.items())
    has_total = tables.has_metric("total_throughput")
    return trials.select(pl.col("trial").filter(tables.has_metric("output_throughput"), ~has_total, *has_lengths))[
        "trial"
    ]


def total_throughput(tables: Tables, ids: pl.Series) -> pl.DataFrame:
    """The output throughput × (input + output) / output. Measured lengths come before those that were asked for."""
    trials = tables.trials.filter(is_in(ids))
    lengths = trials.select("trial", **{key: _nominal(trials, key) for key in _NOMINAL.values()})
    for name in _NOMINAL:
        for stat in ("mean", "value"):
            rows = tables.measurements(name).filter(stat=stat).unique("trial", keep="first")
            lengths = lengths.join(rows.select("trial", pl.col("value").alias(f"{name}:{stat}")), "trial", "left")
    # A single value may be a whole run's total, so it goes only with another such.
    has_values = pl.all_horizontal(pl.col(f"{name}:value").is_not_null() for name in _NOMINAL)
    measured = {name: pl.when(has_values).then(f"{name}:value").otherwise(f"{name}:mean") for name in _NOMINAL}
    finding = pl.lit("Its total throughput comes from the lengths that were asked for, and real ones may be shorter.")
    is_nominal = pl.any_horizontal(length.is_null() for length in measured.values())
    lengths = lengths.select(
        "trial",
        caveat_where(is_nominal, "nominal lengths", finding, "Record the total throughput or the mean lengths."),
        **{name: pl.coalesce(measured[name], key) for name, key in _NOMINAL.items()},
    )
    prompt, reply = map(pl.col, _NOMINAL)
    rows = own_values(tables, "output_throughput").join(lengths, on="trial", maintain_order="left")
    total, terms = pl.col("value") * (prompt + reply) / reply, map(number_text, (prompt, reply, reply))
    return derive(rows, total, "{input} × ({} + {} tokens) / {}", *terms).drop(*_NOMINAL)


def _nominal(trials: pl.DataFrame, key: str) -> pl.Expr:
    return condition_column(trials, key).cast(pl.Float64, strict=False)
