"""Measured lengths count: runs whose prompts or replies differ widely in length are different workloads."""

import polars as pl

from ...schemas.conditions import LOADS, MEASURED_LENGTHS, is_workload
from ...schemas.records import FAILURES
from ...schemas.tables import CONDITION, condition_keys
from ..database import Connection, fetch_frame
from .files import fill_condition

# A gap between two runs' mean lengths is wide from this ratio on. Sampled replies vary more than prompts do.
WIDE_RATIO = {"input_tokens": 1.4, "output_tokens": 1.75}
MIN_GAP = 16  # tokens


def with_measured_lengths(db: Connection, trials: pl.DataFrame) -> pl.DataFrame:
    """Add a condition with the typical length, where the stated workloads do not tell such runs apart."""
    sql = f"""SELECT trial, metric, coalesce(max(value) FILTER (stat = 'mean'), max(value)) AS length
              FROM core.measurements SEMI JOIN loaded_trials USING (trial)
              WHERE metric IN {tuple(WIDE_RATIO)} AND stat IN ('mean', 'value', 'median', 'p50') AND value > 0
              GROUP BY trial, metric"""
    lengths = fetch_frame(db, sql)
    finished = trials.filter(~pl.col("status").is_in(FAILURES))
    for name, key in MEASURED_LENGTHS.items():
        measured = finished.join(lengths.filter(metric=name), on="trial")
        typical = _typical_lengths(measured, WIDE_RATIO[name]) if measured.height > 1 else measured.clear()
        if typical.height:
            column = trials.select("trial").join(typical, on="trial", how="left", maintain_order="left")["typical"]
            trials = fill_condition(trials, key, column)
    return trials


def _typical_lengths(trials: pl.DataFrame, ratio: float) -> pl.DataFrame:
    """Cut each workload's lengths at the wide gaps. Where there is one, give each trial the median of its part."""
    # A load sweep shares its lengths, and a key that some trials lack does not keep them apart from the others.
    keys = [CONDITION + key for key in condition_keys(trials) if is_workload(key) and key not in LOADS]
    keys = [key for key in keys if not trials[key].has_nulls()]
    rows = trials.select("trial", "length", workload=pl.struct(keys).hash() if keys else 0).sort("workload", "length")
    length, shorter = pl.col("length"), pl.col("length").shift()
    is_new_workload = pl.col("workload").ne_missing(pl.col("workload").shift())
    rows = rows.with_columns(
        part=(is_new_workload | (length >= ratio * shorter) & (length >= shorter + MIN_GAP)).cum_sum()
    )
    rows = rows.filter(pl.col("part").n_unique().over("workload") > 1)
    return rows.select("trial", typical=length.median().over("part").round().cast(pl.Int64).cast(pl.String))
