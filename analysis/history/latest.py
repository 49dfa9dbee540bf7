"""Holds each series' latest build against the level that the builds before it had reached."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from .levels import MIN_LEVEL, SHORT_HISTORY, Flags, Floats, Ints, Levels, Scaled, fit_levels, t_quantile

FALSE_ALARMS = 0.01  # of the nights on which nothing changed, however many series there are
MIN_HISTORY, MIN_HISTORY_WITH_REPEATS = 5, 3  # builds before the latest
MANY_SERIES = 10


@dataclass(frozen=True)
class Latest:
    """An entry for each series, on the tested scale."""

    level: Floats
    noise: Floats
    deviations: Floats  # for every build of every series, from its level
    is_judged: Flags  # whether there are enough builds before it
    is_significant: Flags
    is_uncertain: Flags  # whether a longer history might have made it significant
    detectable: Floats  # the smallest difference in a single build that would be significant


def judge_latest(scaled: Scaled, tolerance: float, extra_noise: Floats, family: int) -> Latest:
    """Test the last build, and the last two and three together, since a small change may need them all.

    `extra_noise` is what the last build has because it has fewer repeats than usual. `family` counts the series
    that are tested tonight, which share the rate of false alarms (Bonferroni).
    """
    last: Ints = scaled.starts + scaled.sizes - 1
    is_earlier = np.ones(len(scaled.values), bool)
    is_earlier[last[scaled.sizes > 1]] = False  # a lone build is its own level
    earlier = replace(scaled, values=scaled.values[is_earlier], sizes=np.maximum(scaled.sizes - 1, 1))
    levels = fit_levels(earlier, tolerance)
    current = np.cumsum(np.bincount(levels.series)) - 1
    heights = levels.medians(earlier.values)
    level, level_size = heights[current], levels.sizes[current]

    difference = scaled.values[last] - level
    deviations = np.zeros(len(scaled.values))
    deviations[is_earlier] = earlier.values - np.repeat(heights, levels.sizes)
    deviations[last] = difference
    z = NormalDist().inv_cdf(1 - FALSE_ALARMS / family / MIN_LEVEL)

    def error(noise: Floats, count: int) -> Floats:
        """The standard error of the last `count` builds against the level, which is a median."""
        return np.sqrt((noise**2 + extra_noise**2) / count + np.pi / 2 * noise**2 / level_size)

    def margin(count: int) -> Floats:
        own, moderated = (t_quantile(z, df) * error(noise, count) for noise, df in estimates)
        return np.minimum(own, moderated)

    estimates = (levels.noise, levels.df), _moderated(levels, tolerance)
    nearest = np.abs(difference)  # of the last few to the level: a spike yesterday is no evidence about today
    is_significant = np.zeros(len(last), bool)
    for count in range(1, MIN_LEVEL + 1):
        other = scaled.values[np.maximum(last - count + 1, scaled.starts)] - level
        nearest = np.minimum(nearest, other * np.sign(difference))
        is_significant |= nearest > margin(count)
    needed = np.where(scaled.repeat_df > 0, MIN_HISTORY_WITH_REPEATS, MIN_HISTORY)
    is_uncertain = (earlier.sizes < SHORT_HISTORY) | (np.abs(difference) > z * error(levels.noise, 1))
    return Latest(level, levels.noise, deviations, scaled.sizes > needed, is_significant, is_uncertain, margin(1))


def _moderated(levels: Levels, tolerance: float) -> tuple[Floats, Floats]:
    """Noise and degrees of freedom with a prior, as in Smyth's moderated t (2004), so that a short history can judge.

    The prior is the other series' noise or, with too few of them, half the tolerance. It never lowers a series' own.
    """
    is_ratio = levels.scaled.is_ratio
    others = levels.noise[is_ratio & (levels.scaled.sizes >= MIN_HISTORY)]
    prior, weight = (float(np.quantile(others, 0.75)), 6) if len(others) >= MANY_SERIES else (tolerance / 2, 2)
    weights = np.where(is_ratio, weight, 0)
    variance = (weights * prior**2 + levels.df * levels.noise**2) / np.maximum(weights + levels.df, 1)
    return np.maximum(np.sqrt(variance), levels.noise), levels.df + weights
