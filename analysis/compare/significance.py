"""Tests of significance, and the verdict on a change.

The run is the unit of replication: its requests share a process, so they are not independent of each other.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ...schemas.metrics import Better

Verdict = Literal["worse", "better", "equivalent", "inconclusive", "unreplicated"]
Interval = tuple[float, float]

ALPHA = 0.05
VERDICTS: tuple[Verdict, ...] = ("worse", "better", "equivalent", "inconclusive", "unreplicated")
CONCLUSIVE = VERDICTS[:3]
_ROUNDING = 1e-9  # 105 / 100 − 1 is a little over 5%


@dataclass(frozen=True)
class Samples:
    """The values of a baseline and a candidate, at least two each."""

    before: Sequence[float]
    after: Sequence[float]
    paired: bool

    @property
    def has_variance(self) -> bool:
        if self.paired:
            return len({after - before for before, after in zip(self.before, self.after, strict=True)}) > 1
        return len(set(self.before)) > 1 or len(set(self.after)) > 1


@dataclass(frozen=True)
class Difference:
    """The difference of two means, with half the width of its 95% interval."""

    mean: float
    margin: float
    p: float


def t_tests(tests: Sequence[Samples]) -> list[Difference]:
    """Student's t on the differences of paired samples, and Welch's on the others.

    Tests of one shape go to SciPy together, since each call costs about a millisecond.
    """
    results: dict[int, Difference] = {}
    batches: dict[tuple[bool, int, int], list[int]] = {}
    for index, test in enumerate(tests):
        if test.has_variance:
            batches.setdefault((test.paired, len(test.before), len(test.after)), []).append(index)
        else:
            mean = test.after[0] - test.before[0]
            results[index] = Difference(mean, 0, float(mean == 0))
    for indices in batches.values():
        results.update(zip(indices, _test_batch([tests[index] for index in indices]), strict=True))
    return [results[index] for index in range(len(tests))]


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method, which controls the family-wise error rate."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = highest
    return adjusted


def verdict(
    change: float, interval: Interval | None, p: float, tolerance: float, better: Better
) -> tuple[Verdict, str]:
    """A verdict, and its reason if it is inconclusive. For an exact metric, pass (change, change) and p = 0."""
    bound = tolerance + _ROUNDING
    if interval and -bound <= interval[0] and interval[1] <= bound:
        return "equivalent", ""
    if better is None:
        return "inconclusive", "neither higher nor lower is better"
    if not is_beyond_tolerance(change, tolerance):
        return "inconclusive", "interval too wide"
    if p >= ALPHA:
        excludes_zero = interval and (interval[0] > 0 or interval[1] < 0)
        return (
            "inconclusive",
            "not significant after correcting for multiple comparisons" if excludes_zero else "may be noise",
        )
    return "better" if (change > 0) == (better == "higher") else "worse", ""


def is_beyond_tolerance(change: float, tolerance: float) -> bool:
    return abs(change) > tolerance + _ROUNDING


def _test_batch(tests: Sequence[Samples]) -> list[Difference]:
    import numpy as np
    from scipy import stats  # slow to import

    before = np.array([test.before for test in tests], dtype=np.float64)
    after = np.array([test.after for test in tests], dtype=np.float64)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # SciPy warns of a side whose runs are all equal
        if tests[0].paired:
            result = stats.ttest_rel(after, before, axis=1)
        else:
            result = stats.ttest_ind(after, before, axis=1, equal_var=False)
        low, high = result.confidence_interval(1 - ALPHA)
    means = after.mean(axis=1) - before.mean(axis=1)
    return [Difference(*row) for row in np.column_stack([means, (high - low) / 2, result.pvalue]).tolist()]
