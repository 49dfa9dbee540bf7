"""From levels to the changes that matter: steps beyond the tolerance, and drifts that add up to more than it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from .levels import Floats, Levels

_STEP_COST = 4  # what a freely placed step gains by chance, in squared standard deviations


@dataclass(frozen=True)
class Shift:
    """A change within one series. The ranges are of indices into all the series' values."""

    series: int
    old: range  # the level before
    new: range  # the level after. In a drift, others may lie between the two.
    before: float  # on the tested scale
    after: float
    effect: float  # what the tolerance applies to
    drift: range | None = None  # the builds over which it happened, if it was gradual


def effect_of(before: float, after: float, *, is_ratio: bool) -> float:
    """The relative change between two values on the tested scale. Any change from zero is infinite."""
    if is_ratio:
        return math.expm1(after - before) if after - before < 700 else math.inf
    if before:
        return (after - before) / abs(before)
    return math.copysign(math.inf, after) if after else 0.0


def exceeds(effect: float, tolerance: float) -> bool:
    return round(abs(effect), 9) > tolerance  # 105 / 100 − 1 is a little over 5%


def find_shifts(levels: Levels, tolerance: float) -> list[Shift]:
    """The changes of all series, each series' in order."""
    scaled, heights = levels.scaled, levels.medians(levels.scaled.values)
    [changing] = np.nonzero(np.bincount(levels.series)[levels.series] > 1)
    shifts: list[Shift] = []
    for series, indices in groupby(changing.tolist(), levels.series.__getitem__):
        own = list(indices)
        spans = [range(levels.starts[index], levels.starts[index] + levels.sizes[index]) for index in own]
        shifts += _of_series(levels, int(series), spans, heights[own].tolist(), tolerance, scaled.is_ratio[series])
    return [shift for shift in shifts if exceeds(shift.effect, tolerance)]


def _of_series(
    levels: Levels, series: int, spans: Sequence[range], heights: Sequence[float], tolerance: float, is_ratio: bool
) -> Iterator[Shift]:
    rises = [after > before for before, after in pairwise(heights)]

    def kind(index: int) -> tuple[bool, int]:
        """Cuts of one kind in a row are one change: each step is alone, and gradual cuts go by their direction."""
        effect = effect_of(heights[index - 1], heights[index], is_ratio=is_ratio)
        old, new, margin = spans[index - 1], spans[index], 0
        if any(
            rises[index - 1] == other for other in (*rises[max(index - 2, 0) : index - 1], *rises[index : index + 1])
        ):
            # One of several cuts in a direction is likely to be part of a drift, which a long flat level would hide.
            old, new, margin = old[-2 * len(new) :], new[: 2 * len(old)], 2 * _STEP_COST
        is_step = exceeds(effect, tolerance) and not _line(levels.scores, [old, new], margin)
        return effect > 0, index if is_step else 0

    for (_, step), cuts in groupby(range(1, len(spans)), kind):
        indices = list(cuts)
        first, last = indices[0] - 1, indices[-1]
        old, new, before, after = spans[first], spans[last], heights[first], heights[last]
        drift = None if step else range(old.stop - 1, new.start + 1)
        if not step and (slope := _line(levels.scores, spans[first : last + 1], _STEP_COST * (last - first - 1))):
            # A level is the middle of its stretch of the line, which goes on to both ends, but not beyond any value.
            slope *= levels.noise[series]
            before, after = before - slope * (len(old) - 1) / 2, after + slope * (len(new) - 1) / 2
            measured = levels.scaled.values[old.start : new.stop]
            before, after = np.clip([before, after], measured.min(), measured.max()).tolist()
            drift = range(old.start, new.stop)
        yield Shift(series, old, new, before, after, effect_of(before, after, is_ratio=is_ratio), drift)


def _line(scores: Floats, spans: Sequence[range], margin: float) -> float:
    """The slope of a straight line through these levels unless they fit better than it by `margin`; then 0."""
    values = scores[spans[0].start : spans[-1].stop]
    values = values - values.mean()
    times = np.arange(len(values)) - (len(values) - 1) / 2
    slope = float(times @ values / (times @ times))
    edges = [span.start - spans[0].start for span in spans] + [len(values)]
    explained_by_steps = sum(values[start:end].sum() ** 2 / (end - start) for start, end in pairwise(edges))
    return slope if slope**2 * (times @ times) > explained_by_steps - margin else 0.0
