"""From the repeats of some points to a value for each build, on the scale that is tested."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ..points.aggregation import Axis, aggregate, repeat_values
from .levels import MIN_LEVEL, Flags, Floats, Ints, Scaled, medians


@dataclass(frozen=True, eq=False)
class Builds:
    """A series for each point, end to end."""

    frame: pl.DataFrame  # point, position, value, repeats, their standard deviation, and one of their trials
    axis: Axis

    @cached_property
    def points(self) -> Ints:
        return self.frame["point"].unique(maintain_order=True).cast(pl.Int64).to_numpy()

    @cached_property
    def positions(self) -> Ints:
        return self.frame["position"].to_numpy()

    @cached_property
    def values(self) -> Floats:
        return self.frame["value"].to_numpy()

    @cached_property
    def scaled(self) -> Scaled:
        sizes, (deviation, usual, df) = self._sizes, self._repeats
        values = np.log(self.values, out=self.values.copy(), where=np.repeat(self._is_logged, sizes))
        return Scaled(values, sizes, self._is_logged | bool(self.axis.metric.log_of), deviation / np.sqrt(usual), df)

    @property
    def extra_noise(self) -> Floats:
        """For each series, the noise that its last build has beyond the others, for having fewer repeats."""
        deviation, usual, _ = self._repeats
        last = self.frame["repeats"].to_numpy()[np.cumsum(self._sizes) - 1]
        noise: Floats = deviation * np.sqrt(np.maximum(1 / last - 1 / usual, 0))
        return noise

    def unscaled(self, values: Floats, series: Ints) -> Floats:
        """Values of these series, from the tested scale back to the metric's."""
        plain = np.exp(values, out=values.copy(), where=self._is_logged[series])
        return pl.Series(plain).round_sig_figs(13).to_numpy()  # so that a level of 100 is not 100.00000000000004

    @cached_property
    def _sizes(self) -> Ints:
        return self.frame["point"].unique_counts().cast(pl.Int64).to_numpy()

    @cached_property
    def _is_logged(self) -> Flags:
        lowest = np.minimum.reduceat(self.values, np.cumsum(self._sizes) - self._sizes)
        return (lowest > 0) & (not self.axis.metric.log_of)

    @cached_property
    def _repeats(self) -> tuple[Floats, Floats, Floats]:
        """For each series: the deviation between a build's repeats, their usual number, and the degrees of freedom."""
        sizes, counts = self._sizes, self.frame["repeats"].cast(pl.Float64).to_numpy()
        if counts.max() == 1:
            return np.zeros(len(sizes)), np.ones(len(sizes)), np.zeros(len(sizes))
        starts = np.cumsum(sizes) - sizes
        deviations = self.frame["deviation"].to_numpy() / np.where(np.repeat(self._is_logged, sizes), self.values, 1)
        deviations /= (1 - 2 / (9 * np.maximum(counts - 1, 1))) ** 1.5  # the median of few values' deviation is low
        is_enough = np.add.reduceat(counts > 1, starts) >= MIN_LEVEL
        df = np.add.reduceat(counts - 1, starts) / 2  # a median is less efficient than a mean
        return medians(deviations, sizes) * is_enough, medians(counts, sizes), df * is_enough


def by_build(runs: pl.DataFrame, axis: Axis) -> Builds:
    """Give each build the median of its repeats. `runs` are those of `Points.runs`, each with a `position`."""
    each = pl.col("each")
    rows = runs.select("point", "position", "each", "trial").drop_nulls().sort("point", "position")
    frame = rows.group_by(build=pl.struct("point", "position").rle_id(), maintain_order=True).agg(
        pl.col("point", "position", "trial").first(), value=each.median(), repeats=pl.len(), deviation=each.std()
    )
    return Builds(frame, axis)


def with_pooled_samples(builds: Builds, runs: pl.DataFrame) -> Builds:
    """Give builds whose repeats have samples the statistic of them all, as a point has on every other page."""
    frame, axis = builds.frame, builds.axis
    if frame.height == runs.height or axis.selection.samples.is_empty():
        return builds
    members = runs.join(frame.select("point", "position", "build"), on=["point", "position"])
    members = members.select("metric", "repeat", "samples", "trial", point=pl.col("build").cast(pl.UInt32))
    pooled = aggregate(repeat_values(members, axis.selection, axis.stat)).sort("point")
    return Builds(frame.with_columns(pooled["value"]), axis)
