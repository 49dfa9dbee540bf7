"""The names of statistics, and how we compute them from samples."""

import math
import re
import statistics
from collections.abc import Sequence

NEAREST_RANK_P50 = "p50_nearest_rank"
_PERCENTILE = re.compile(r"p(100|\d{1,2}(?:\.\d+)?)")
_NAMED = ("value", "mean", "median", "std", "stderr", "min", "max", NEAREST_RANK_P50)
_SPELLINGS = {
    **dict.fromkeys(("mean", "avg", "average"), "mean"),
    **dict.fromkeys(("median", "med"), "median"),
    **dict.fromkeys(("std", "stdev", "stddev", "std_dev", "sd"), "std"),
    **dict.fromkeys(("min", "minimum"), "min"),
    **dict.fromkeys(("max", "maximum"), "max"),
}


def spelled(word: str) -> str | None:
    """Our name for a statistic that a tool calls `avg`, `P50`, `p05`, `p99.90` or `p999`; None if it is none."""
    word = word.lower()
    if found := re.fullmatch(r"p(?:(100|\d{1,2}(?:\.\d+)?)|(99|00)_?(\d{1,2}))", word):
        percent = float(found[1] or f"{found[2]}.{found[3]}")
        return "median" if percent == 50 else f"p{percent:g}"
    return _SPELLINGS.get(word)


def is_stat(name: str) -> bool:
    return name in _NAMED or bool(_PERCENTILE.fullmatch(name))


def compute(stat: str, samples: Sequence[float]) -> float | None:
    """One statistic of the samples, or None if they cannot give it. Percentiles interpolate linearly."""
    if not samples:
        return None
    if stat == "mean":
        return statistics.fmean(samples)
    if stat == "std":
        return statistics.stdev(samples) if len(samples) > 1 else None
    if stat == NEAREST_RANK_P50:
        return statistics.median_low(samples)
    percentile = _PERCENTILE.fullmatch({"min": "p0", "median": "p50", "max": "p100"}.get(stat, stat))
    if not percentile:
        return None
    ordered = sorted(samples)
    rank = float(percentile[1]) / 100 * (len(ordered) - 1)
    below, above = ordered[math.floor(rank)], ordered[math.ceil(rank)]
    return below + (above - below) * (rank % 1)
