"""The names of statistics."""

import re
from functools import lru_cache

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


@lru_cache(maxsize=1024)
def canonical(word: str) -> str | None:
    """Our name for a statistic that a tool calls `avg`, `P50`, `p05`, `p99.90` or `p999`; None if it is none."""
    word = word.lower()
    if match := re.fullmatch(r"p(?:(100|\d{1,2}(?:\.\d+)?)|(99|00)_?(\d{1,2}))", word):
        percent = float(match[1] or f"{match[2]}.{match[3]}")
        return "median" if percent == 50 else f"p{percent:g}"
    return _SPELLINGS.get(word)


def is_stat(name: str) -> bool:
    return name in _NAMED or bool(_PERCENTILE.fullmatch(name))


def percentile_level(stat: str) -> float | None:
    """A percentile's level, from 0 to 1; None for any other statistic."""
    match = _PERCENTILE.fullmatch({"min": "p0", "median": "p50", "max": "p100"}.get(stat, stat))
    return float(match[1]) / 100 if match else None
