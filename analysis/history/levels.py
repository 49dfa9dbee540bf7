"""Cuts series into levels, by binary segmentation (Scott and Knott, 1974) after a Hampel filter has removed spikes.

All series lie end to end in one array, and each step works on all of them at once.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

MIN_LEVEL = 3  # builds. One or two that differ are a spike.
SHORT_HISTORY = 10  # builds. With fewer, they say little about their noise.
OUTLIER = 3.0  # standard deviations
_WINDOW = 2 * MIN_LEVEL - 1
# Against its whole segment, a short excursion would not show. Short windows give more chances to noise, and must
# exceed the threshold by this much.
_HANDICAPS = {4: 0.7, 16: 0.5, 2**31: 0.0}
MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class Scaled:
    """Series on the scale that they are tested on: logarithms, unless a series has zeros or negative values."""

    values: Floats
    sizes: Ints  # of each series
    is_ratio: Flags  # for each series, whether a difference of values is the logarithm of a ratio
    repeat_noise: Floats  # the standard error of a typical build's value, from its repeats; 0 if it has none
    repeat_df: Floats

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def series(self) -> Ints:
        """The series of each value."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)


@dataclass(frozen=True)
class Levels:
    scaled: Scaled
    noise: Floats  # for each series, the standard deviation of one build
    df: Floats  # the degrees of freedom of that estimate
    scores: Floats  # the values without spikes, in standard deviations from their series' first
    starts: Ints  # for each level, the index of its first value

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.starts, append=len(self.scores))

    @cached_property
    def series(self) -> Ints:
        return self.scaled.series[self.starts]

    def medians(self, values: Floats) -> Floats:
        return medians(values, self.sizes)


def fit_levels(scaled: Scaled, tolerance: float) -> Levels:
    """Find every level that noise cannot explain, however near it is to the last."""
    values, series = scaled.values, scaled.series
    running = _running_median(scaled)
    noise, df = _noise(scaled, running, tolerance)
    unit, origin = noise[series], running[scaled.starts][series]
    is_spike = np.abs(values - running) > OUTLIER * unit
    scores = (np.where(is_spike, running, values) - origin) / unit
    is_spike &= np.abs(values - running) > tolerance * np.where(scaled.is_ratio[series], 1, np.abs(running))
    is_spike[scaled.starts + scaled.sizes - 1] = False  # the last build has had no time to come back
    sums, counts = (np.concatenate([[0], np.cumsum(terms)]) for terms in (scores, ~is_spike))
    # The highest of n tests grows as the root of 2 log n. The constant leaves about one flat series in 200 with a cut.
    threshold = t_quantile(np.sqrt(2 * np.log(scaled.sizes) + 5), df)
    starts = _without_weak_cuts(_split(scaled, sums, threshold), scaled, sums, counts, threshold)
    starts = _placed_exactly(starts, scaled, sums, (values - origin) / unit)
    return Levels(scaled, noise, df, scores, _without_weak_cuts(starts, scaled, sums, counts, threshold))


def t_quantile(z: Floats | float, df: Floats) -> Floats:
    """The value of Student's t that is as rare as a normal `z`, by Wallace's approximation (1959)."""
    df = np.maximum(df, 1)
    return np.sqrt(df * np.expm1(np.square(z) / (df - 0.5)))


def medians(values: Floats, sizes: Ints) -> Floats:
    """The median of each run of values. It leaves out NaN, and is 0 if nothing is left."""
    frame = pl.DataFrame({"run": np.repeat(np.arange(len(sizes)), sizes), "value": values}).fill_nan(None)
    return frame.set_sorted("run").group_by("run", maintain_order=True).median()["value"].fill_null(0).to_numpy()


def _running_median(scaled: Scaled) -> Floats:
    """The median of the five builds around each, or of the nearest five at a series' ends."""
    first = scaled.starts[scaled.series]
    last = first + scaled.sizes[scaled.series] - 1
    start = np.maximum(np.minimum(np.arange(len(first)) - _WINDOW // 2, last - _WINDOW + 1), first)
    windows = scaled.values[np.minimum(start[:, None] + np.arange(_WINDOW), last[:, None])]
    return np.sort(windows, axis=1)[:, _WINDOW // 2]


def _noise(scaled: Scaled, running: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """Each series' noise and its degrees of freedom, from the differences between successive builds.

    A step or a spike is only one or two of those, and a drift hardly shows in them.
    """
    values, starts = scaled.values, scaled.starts

    def root_mean_square(deviations: Floats, counted: Flags) -> Floats:
        squares = np.add.reduceat(np.where(counted, deviations, 0) ** 2, starts)
        return np.sqrt(squares / np.maximum(np.add.reduceat(counted, starts), 1))

    steps = np.abs(np.diff(values, prepend=0)) / np.sqrt(2)
    steps[starts] = np.nan
    rough = MAD_TO_SD * medians(steps, scaled.sizes)
    noise = 1.02 * root_mean_square(steps, steps <= OUTLIER * rough[scaled.series])  # makes up for the lost tails

    # Rounded values and counts are mostly equal, and yet noisy if they often leave their level and return.
    strays = np.add.reduceat(values != running, starts)
    is_coarse = (rough == 0) & (strays >= np.maximum(4, 0.1 * scaled.sizes))
    noise = np.where(is_coarse, root_mean_square(values - running, np.ones(len(values), bool)), noise)

    df = 2 * (scaled.sizes - 1) ** 2 / np.maximum(3 * scaled.sizes - 4, 1)  # fewer than n: the differences share values
    # Repeats cannot show what varies between nights, so they add certainty only where they explain the noise.
    df = df + np.where(noise < 1.5 * scaled.repeat_noise, scaled.repeat_df, 0)
    size = np.where(scaled.is_ratio, 1, np.abs(running[starts]))
    spread = np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)
    # Exact values have no noise. Any that is far below the tolerance gives the same changes, and it needs no estimate.
    floor = np.maximum(size * tolerance / 100, 1e-6 * spread + 1e-12)
    of_repeats = np.where(scaled.sizes < SHORT_HISTORY, scaled.repeat_noise, 0)  # a few builds may agree by chance
    return np.maximum.reduce([noise, of_repeats, floor]), np.where(noise < floor, np.maximum(df, 10), df)


def _t_statistic(sums: Floats, start: Ints, cut: Ints, end: Ints) -> Floats:
    before, after = cut - start, end - cut
    difference = (sums[end] - sums[cut]) / after - (sums[cut] - sums[start]) / before
    statistic: Floats = np.abs(difference) / np.sqrt(1 / before + 1 / after)
    return statistic


def _split(scaled: Scaled, sums: Floats, threshold: Floats) -> Ints:
    """Cut each segment where its two sides differ most, and again in each part, until none passes its threshold."""
    starts, ends = scaled.starts, scaled.starts + scaled.sizes
    cuts = [starts]
    while (is_long := ends - starts >= 2 * MIN_LEVEL).any():
        starts, ends = starts[is_long], ends[is_long]
        counts = ends - starts - 2 * MIN_LEVEL + 1
        offsets = np.cumsum(counts) - counts
        start, end = np.repeat(starts, counts), np.repeat(ends, counts)
        cut = np.arange(len(start)) + np.repeat(starts + MIN_LEVEL - offsets, counts)
        strength = np.maximum.reduce(
            [
                _t_statistic(sums, np.maximum(start, cut - width), cut, np.minimum(end, cut + width)) - handicap
                for width, handicap in _HANDICAPS.items()
            ]
        )
        highest = np.maximum.reduceat(strength, offsets)
        best = np.maximum.reduceat(np.where(strength == np.repeat(highest, counts), cut, 0), offsets)
        passes = highest > threshold[scaled.series[starts]]
        cuts.append(best[passes])
        starts, ends = np.concatenate([starts[passes], cuts[-1]]), np.concatenate([cuts[-1], ends[passes]])
    return np.sort(np.concatenate(cuts))


def _cuts(starts: Ints, scaled: Scaled) -> tuple[Ints, Ints, Ints, Ints]:
    """The levels that follow another of their series: their indices, the other's start, and their start and end."""
    [levels] = np.nonzero(starts != scaled.starts[scaled.series[starts]])
    return levels, starts[levels - 1], starts[levels], np.append(starts, len(scaled.values))[levels + 1]


def _without_weak_cuts(starts: Ints, scaled: Scaled, sums: Floats, counts: Ints, threshold: Floats) -> Ints:
    """Merge levels that are too short, or that do not differ now that their neighbours are known, weakest first.

    `counts` is the running number of builds that are no spike beyond the tolerance: a cluster of those is no level.
    """
    while True:
        levels, start, cut, end = _cuts(starts, scaled)
        is_short = np.minimum(counts[cut] - counts[start], counts[end] - counts[cut]) < MIN_LEVEL
        ratio = _t_statistic(sums, start, cut, end) / threshold[scaled.series[cut]]
        strength = np.full(len(starts) + 1, np.inf)
        strength[levels] = np.where(is_short, -1 / (1 + ratio), ratio)
        own = strength[levels]
        is_weakest = (own < 1) & (own < strength[levels - 1]) & (own <= strength[levels + 1])
        if not is_weakest.any():
            return starts
        starts = np.delete(starts, levels[is_weakest])


def _placed_exactly(starts: Ints, scaled: Scaled, sums: Floats, raw_scores: Floats) -> Ints:
    """Move each cut by up to two builds, since the filter takes a spike beside a step for part of it.

    The raw values decide, by a loss that is capped so that a spike counts for neither side.
    """
    levels, start, cut, end = _cuts(starts, scaled)
    reach = MIN_LEVEL - 1
    near = raw_scores[cut[:, None] + np.arange(-reach, reach)]
    before, after = ((sums[b] - sums[a]) / (b - a) for a, b in ((start, cut), (cut, end)))
    cap = np.maximum(OUTLIER, np.abs(after - before) / 2)[:, None] ** 2
    costs = np.minimum((near - before[:, None]) ** 2, cap) - np.minimum((near - after[:, None]) ** 2, cap)
    shifts = np.arange(-reach, reach + 1)
    totals = np.pad(np.cumsum(costs, axis=1), ((0, 0), (1, 0))) + 1e-3 * np.abs(shifts)  # a tie stays
    starts = starts.copy()
    starts[levels] += shifts[totals.argmin(axis=1)]
    return np.unique(starts)
