"""Which measured configurations stay within a memory's capacity. Nothing is interpolated."""

from dataclasses import dataclass

import polars as pl

from .aggregation import Axis
from .point_frame import Points
from .split import SPLIT


@dataclass(frozen=True)
class Fit:
    axis: Axis
    capacity: float
    points: Points  # all that were measured
    within: Points  # those whose highest repeat is within the capacity, the largest first
    against: str | None  # the condition along which memory grows
    furthest: Points  # of each series, the point within the capacity that is furthest along that condition


def decides_fit(axis: Axis) -> bool:
    """Whether the axis shows the most that a whole process held. A mean of polled values does not."""
    return axis.metric.decides_fit and axis.stat in ("value", "max")


def within_capacity(points: Points, axis: Axis, capacity: float, against: str | None) -> Fit:
    within = points.where(axis.col("high") <= capacity).sort(-axis.col("high"))
    furthest = within[:0]
    if against:
        position = within.shared(against).cast(pl.Float64, strict=False)
        series = pl.struct(pl.lit(0), *(SPLIT + key for key in points.keys if key != against))
        furthest = within.where(position.is_finite()).sort(-position).where(series.is_first_distinct())
    return Fit(axis, capacity, points, within, against, furthest)
