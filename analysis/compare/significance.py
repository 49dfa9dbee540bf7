"""Judging a change. The run is the unit of replication: its requests share a process, and so share its luck."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from ...schemas.metrics import Better
from ...schemas.tables import Tables, condition_column
from ..defaults import LIKELIHOODS

ALPHA = 0.05
VERDICTS = ("worse", "better", "equivalent", "inconclusive", "unreplicated")
JUDGED = VERDICTS[:3]
_ROUNDING = 1e-9  # 105 / 100 − 1 is a little over 5%
_COUNTED = (
    *("model_bytes", "kv_cache_bytes", "planner_cache_bytes"),
    *("vram_peak_allocated", "vram_peak_reserved", "tensor_peak", "tensor_increment"),
)

Interval = tuple[float, float]


@dataclass(frozen=True)
class Difference:
    """Of two means, with half the width of its 95% interval."""

    mean: float
    margin: float
    p: float


def is_exact(tables: Tables, name: str) -> pl.Expr:
    """Whether another run would give the same number as a row's."""
    if name in ("vram_increment", "vram_baseline"):  # torch's count, or a reading of nvidia-smi?
        return tables.has_metric("vram_peak_allocated") | condition_column(tables.trials, "engine").eq_missing(
            "transformers"
        )
    return pl.lit(name in _COUNTED or name in LIKELIHOODS)


def difference(before: Sequence[float], after: Sequence[float], *, paired: bool) -> Difference:
    """Student's t on the pairs' differences, or Welch's. Each side needs two values."""
    from scipy.special import stdtr, stdtrit  # slow to import

    sides = [[b - a for a, b in zip(before, after, strict=True)]] if paired else [before, after]
    mean = statistics.fmean(after) - statistics.fmean(before)
    shares = [statistics.variance(side) / len(side) for side in sides]
    if not (variance := sum(shares)):
        return Difference(mean, 0, float(mean == 0))
    freedom = 1 / sum((share / variance) ** 2 / (len(side) - 1) for share, side in zip(shares, sides, strict=True))
    error = math.sqrt(variance)
    margin = error * float(stdtrit(freedom, 1 - ALPHA / 2))
    return Difference(mean, margin, 2 * float(stdtr(freedom, -abs(mean) / error)))


def holm(ps: Sequence[float]) -> list[float]:
    """The p-values, raised so that the chance of any false alarm among them is no more than that of one."""
    adjusted, highest = [1.0] * len(ps), 0.0
    for rank, index in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        adjusted[index] = highest = max(highest, min(1, (len(ps) - rank) * ps[index]))
    return adjusted


def verdict(change: float, interval: Interval | None, p: float, tolerance: float, better: Better) -> tuple[str, str]:
    """A verdict, and its reason if it is inconclusive. An exact change is its own interval, with p = 0."""
    bound = tolerance + _ROUNDING
    if interval and -bound <= interval[0] and interval[1] <= bound:
        return "equivalent", ""
    if better is None:
        return "inconclusive", "no direction is better"
    if abs(change) <= bound:
        return "inconclusive", "interval too wide"
    if p >= ALPHA:
        one_sided = interval and (interval[0] > 0 or interval[1] < 0)
        return "inconclusive", "may be noise, among so many pairs" if one_sided else "may be noise"
    return "better" if (change > 0) == (better == "higher") else "worse", ""


def growth(exponent: float) -> float:
    """exp(x) − 1, which is infinite rather than an error when too large."""
    return math.expm1(exponent) if exponent < 700 else math.inf
