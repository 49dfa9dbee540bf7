"""Holds the latest build's outliers against the study's past spikes, since among many series some always spike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from .latest import Latest
from .levels import MAD_TO_SD, MIN_LEVEL, Flags, Floats, Scaled

RECENT = 100  # builds. Older spikes excuse nothing.
LIKELY = 0.05  # the share of earlier builds that must have had as many spikes
AS_MANY = 0.75  # of tonight's number, since counts vary
MIN_SPIKY_BUILDS = 8  # with fewer, chance could make rare spikes look common
MIN_SPIKES = 3  # of one metric, to know their size
ODD_SIZES = 0.04  # the share of quiet nights on which a spike may seem too small to be one


@dataclass(frozen=True)
class Spike:
    """An outlier in the latest build that has the size of its metric's past spikes, and is too young to be a level."""

    similar: int  # how many of those there were
    is_excused: bool  # whether chance explains it


@dataclass(frozen=True)
class Outliers:
    """One metric's builds that are worse than their level. Rows are series, and columns go back from the latest."""

    sizes: Floats  # NaN for a build that is no outlier
    noise: Floats
    builds: int  # how far back the longest series goes

    @cached_property
    def is_ongoing(self) -> Flags:
        return np.logical_and.accumulate(np.isfinite(self.sizes), axis=1)

    @cached_property
    def is_past(self) -> Flags:
        return np.isfinite(self.sizes) & ~self.is_ongoing

    def has_usual_size(self, z: float) -> Flags:
        """Whether each is within `z` standard deviations of those that came back, which may have a long upper tail."""
        past = self.sizes[self.is_past]
        if len(past) < MIN_SPIKES:
            return np.zeros_like(self.is_ongoing)
        middle, high = np.quantile(past, [0.5, 0.9])
        margin = z * np.maximum(MAD_TO_SD * np.median(np.abs(past - middle)), self.noise[:, None])
        is_usual: Flags = (self.sizes >= middle - margin) & (self.sizes <= high + margin)
        return is_usual


def find_outliers(scaled: Scaled, latest: Latest, tolerance: float, signs: Floats) -> Outliers:
    """`signs` is 1 for a series where higher is worse, -1 where lower is, and 0 for one to leave out."""
    ages = np.arange(RECENT)
    indices = np.maximum((scaled.starts + scaled.sizes - 1)[:, None] - ages, 0)
    sizes = latest.deviations[indices] * (signs * scaled.is_ratio)[:, None]  # only ratios compare between series
    is_outlier = (ages < scaled.sizes[:, None]) & (sizes > np.maximum(latest.detectable, np.log1p(tolerance))[:, None])
    return Outliers(np.where(is_outlier, sizes, np.nan), latest.noise, min(int(scaled.sizes.max()), RECENT))


def judge_spikes(metrics: Sequence[Outliers]) -> list[dict[int, Spike]]:
    """For each metric, the series whose latest builds look like a spike.

    Earlier builds are counted whole, and not as independent series, because one cause may spike many series at once.
    """
    earlier = max(max(own.builds for own in metrics) - 1, 1)
    each_build = sum(int(own.is_past.sum()) for own in metrics) / earlier
    z = NormalDist().inv_cdf(1 - ODD_SIZES / max(each_build, 2))  # the more spikes, the wider their sizes range
    usual = [own.has_usual_size(z) for own in metrics]
    is_ongoing = np.concatenate([own.is_ongoing for own in metrics])
    is_past = np.concatenate(usual) & ~is_ongoing
    longest, has_lasted = 0, is_past  # the longest run of outliers that chance explains
    while longest < MIN_LEVEL - 1 and is_past.any(axis=0).sum() >= MIN_SPIKY_BUILDS:
        as_many = has_lasted.sum(axis=0) >= max(AS_MANY * is_ongoing[:, longest].sum(), 1)
        if as_many.sum() <= LIKELY * earlier:
            break
        longest, has_lasted = longest + 1, has_lasted[:, :-1] & has_lasted[:, 1:]

    spikes = []
    for own, is_usual in zip(metrics, usual, strict=True):
        lengths, similar = own.is_ongoing.sum(axis=1), int((is_usual & own.is_past).sum())
        is_spike = (lengths > 0) & (lengths < MIN_LEVEL) & (is_usual | ~own.is_ongoing).all(axis=1)
        spikes.append({int(row): Spike(similar, bool(lengths[row] <= longest)) for row in np.flatnonzero(is_spike)})
    return spikes
