"""The Pareto frontier of two metrics, within each workload."""

from dataclasses import dataclass, replace

import polars as pl

from ...schemas.errors import ViewError
from ...schemas.tables import condition_keys, is_in
from ...schemas.units import plural
from ..points.aggregation import Axis
from ..points.point_frame import WORKLOAD, Points, join_parts
from ..points.view import View
from .unproven import implausible_points

MAX_REFERENCES = 3  # more lines than this would hide the points


@dataclass(frozen=True)
class Tradeoff:
    view: View
    x: Axis
    y: Axis
    points: Points  # those with both metrics
    frontier: Points
    frontier_axes: tuple[Axis, Axis]  # x and y, unless `with_y` has replaced y
    incomplete: Points  # those with only one of the metrics
    notes: list[str]

    @property
    def references(self) -> Points:
        """The incomplete points, if they are few enough to draw as lines."""
        return self.incomplete if len(self.incomplete) <= MAX_REFERENCES else self.incomplete[:0]

    def with_y(self, y: Axis) -> "Tradeoff":
        """The same runs with another metric on the y-axis, and this frontier's points still marked."""
        return replace(tradeoff(self.view, self.x, y), frontier=self.frontier, frontier_axes=self.frontier_axes)


def tradeoff(view: View, x: Axis, y: Axis) -> Tradeoff:
    view.require(x)
    view.require(y)
    points = view.having(x, y)
    if not points:
        cause = " ".join(view.notes) or "Their trials' conditions do not match."
        raise ViewError(f"No configuration has both {x.label} and {y.label}. {cause}")
    incomplete = view.points.where(x.col().is_null() != y.col().is_null())
    notes = [*view.notes, *_incomplete_notes(incomplete, x, y), *_incomplete_notes(incomplete, y, x)]

    frontier = points[:0]
    if undirected := [axis.metric.label for axis in (x, y) if axis.metric.better is None]:
        notes.append(f"There is no frontier, because neither more nor less {undirected[0]} is better.")
    else:
        workload = workload_names(points).cast(pl.Categorical).to_physical()
        costs = points.frame.select("point", workload=workload, x=x.cost, y=y.cost)
        implausible = pl.concat(implausible_points(view, axis)["point"] for axis in (x, y))
        if (left_out := points.where(is_in(implausible, "point"))) and len(left_out) < len(points):
            costs = costs.filter(~left_out.mask)
            notes.append(f"Kept off the frontier, since a value is implausible: {left_out.join_names()}.")
        frontier = points.at(_undominated(costs)["point"].sort())
    return Tradeoff(view, x, y, points, frontier, (x, y), incomplete, notes)


def workload_names(points: Points) -> pl.Series:
    """Each point's workload, named by the conditions that differ. If there is only one, its name is empty."""
    columns = {key: points.frame[WORKLOAD + key] for key in condition_keys(points.frame, WORKLOAD)}
    parts = [f"{key}=" + column.fill_null("unstated") for key, column in columns.items() if column.n_unique() > 1]
    return join_parts(parts, len(points)).alias("workload")


def main_workload(points: Points) -> tuple[str, Points]:
    """The workload with the most points, and those points. Of several, the last: the largest, if they are numbers."""
    if not points:
        return "", points
    names = workload_names(points)
    name = names.to_frame().group_by("workload", maintain_order=True).len().sort("len", maintain_order=True)[-1, 0]
    return name, points.where(pl.lit(names == name))


def _undominated(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that no other of their `workload` beats on `x` and `y`, lower being better. Ties are all kept."""
    best_so_far = pl.col("y").cum_min().shift().over("workload")
    ordered = rows.sort("workload", "x", "y").with_columns(improves=(pl.col("y") < best_so_far).fill_null(True))
    return ordered.join(ordered.filter("improves"), on=["workload", "x", "y"], how="semi")


def _incomplete_notes(incomplete: Points, measured: Axis, missing: Axis) -> list[str]:
    points = incomplete.having(measured)
    if not points:
        return []
    names = points.join_names(lambda point: f"{point.name} ({measured.format(point[measured])})")
    return [f"{plural(len(points), 'point')} with {measured.label} but no {missing.label}: {names}."]
