"""Tests of significance, and the verdict on a change. Each works on a frame with a row for each change.

The run is the unit of replication: its requests share a process, so they are not independent of each other.
"""

from typing import Literal, overload

import polars as pl

Verdict = Literal["worse", "better", "equivalent", "inconclusive", "unreplicated"]
Interval = tuple[float, float]

ALPHA = 0.05
VERDICTS: tuple[Verdict, ...] = ("worse", "better", "equivalent", "inconclusive", "unreplicated")
CONCLUSIVE = VERDICTS[:3]
_ROUNDING = 1e-9  # 105 / 100 − 1 is a little over 5%


def t_tests(differences: pl.DataFrame) -> pl.DataFrame:
    """Test each `mean` difference, given its standard `error` and degrees of `freedom`.

    Adds its `p`, and the `margin`, which is half the width of its 95% interval.
    """
    if differences.is_empty():
        return differences.with_columns(p=pl.lit(None, pl.Float64), margin=pl.lit(None, pl.Float64))
    from scipy import special  # slow to import, though far quicker than scipy.stats

    mean, error = pl.col("mean"), pl.col("error")
    freedom, t = (column.to_numpy() for column in differences.select(pl.col("freedom").fill_nan(1), mean / error))
    tested = differences.with_columns(
        p=pl.Series(2 * special.stdtr(freedom, -abs(t))).fill_nan(1),
        margin=pl.Series(special.stdtrit(freedom, 1 - ALPHA / 2)) * error,
    )
    return tested.with_columns(p=pl.when(error == 0).then((mean == 0).cast(pl.Float64)).otherwise("p"))


def holm(p: pl.Expr) -> pl.Expr:
    """Adjust p-values by Holm's method, which controls the family-wise error rate. Nulls are no part of the family."""
    rank = p.rank("ordinal")
    adjusted = (p * (p.count() - rank + 1)).clip(upper_bound=1)
    return adjusted.sort_by(rank, nulls_last=True).cum_max().gather(rank - 1)


def judge(change: pl.Expr, interval: tuple[pl.Expr, pl.Expr], p: pl.Expr, tolerance: float, better: pl.Expr) -> pl.Expr:
    """The verdict, and its reason if it is inconclusive. For an exact metric, pass (change, change) and p = 0."""
    (low, high), bound = interval, tolerance + _ROUNDING
    return (
        pl.when(low >= -bound, high <= bound)
        .then(outcome("equivalent"))
        .when(better.is_null())
        .then(outcome("inconclusive", "neither higher nor lower is better"))
        .when(~is_beyond_tolerance(change, tolerance))
        .then(outcome("inconclusive", "interval too wide"))
        .when(p >= ALPHA, (low > 0) | (high < 0))
        .then(outcome("inconclusive", "not significant after correcting for multiple comparisons"))
        .when(p >= ALPHA)
        .then(outcome("inconclusive", "may be noise"))
        .when((change > 0) == (better == "higher"))
        .then(outcome("better"))
        .otherwise(outcome("worse"))
    )


def outcome(verdict: Verdict, reason: str = "") -> pl.Expr:
    return pl.struct(verdict=pl.lit(verdict), reason=pl.lit(reason))


@overload
def is_beyond_tolerance(change: float, tolerance: float) -> bool: ...
@overload
def is_beyond_tolerance(change: pl.Expr, tolerance: float) -> pl.Expr: ...
def is_beyond_tolerance(change: float | pl.Expr, tolerance: float) -> bool | pl.Expr:
    bound = tolerance + _ROUNDING
    return (change > bound) | (change < -bound)
