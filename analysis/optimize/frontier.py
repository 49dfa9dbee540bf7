"""The Pareto frontier of two metrics, within each workload."""

from dataclasses import dataclass, replace

import polars as pl

from ...schemas.errors import ViewError
from ...schemas.tables import condition_keys
from ...schemas.units import plural
from ..points.aggregation import Axis
from ..points.table import WORKLOAD, Point, Points
from ..points.view import View

MAX_REFERENCES = 3  # more lines than this would hide the points


@dataclass(frozen=True)
class Tradeoff:
    view: View
    x: Axis
    y: Axis
    points: Points  # those with both metrics
    frontier: Points
    judged_on: tuple[Axis, Axis]  # the two that the frontier is of
    lone: Points  # those with only one
    notes: list[str]

    @property
    def references(self) -> Points:
        return self.lone if len(self.lone) <= MAX_REFERENCES else self.lone[:0]

    def beside(self, y: Axis) -> "Tradeoff":
        """The same runs with another metric upwards, this frontier's points still marked."""
        return replace(tradeoff(self.view, self.x, y), frontier=self.frontier, judged_on=self.judged_on)


def undominated(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that no other of their `workload` beats on `x` and `y`, lower being better. Equals stand together."""
    best_so_far = pl.col("y").cum_min().shift().over("workload")
    ordered = rows.sort("workload", "x", "y").with_columns(new=(pl.col("y") < best_so_far).fill_null(True))
    return ordered.join(ordered.filter("new"), on=["workload", "x", "y"], how="semi")


def workloads(points: Points) -> pl.Series:
    """Each point's workload, under a name made of what differs. A sole workload's name is empty."""
    columns = {key: points.frame[WORKLOAD + key] for key in condition_keys(points.frame, WORKLOAD)}
    parts = [f"{key}=" + column.fill_null("unstated") for key, column in columns.items() if column.n_unique() > 1]
    nothing = pl.repeat(None, len(points), dtype=pl.String, eager=True)
    return pl.select(workload=pl.concat_str([nothing, *parts], separator=" · ", ignore_nulls=True)).to_series()


def tradeoff(view: View, x: Axis, y: Axis) -> Tradeoff:
    view.require(x)
    view.require(y)
    points = view.having(x, y)
    if not points:
        cause = " ".join(view.notes) or "Their trials' conditions do not match."
        raise ViewError(f"No configuration has both {x.label} and {y.label}. {cause}")
    lone = view.points.where(x.col().is_null() != y.col().is_null())
    notes = [*view.notes, *_lacking(lone, x, y), *_lacking(lone, y, x)]

    frontier = points[:0]
    if undirected := [axis.metric.label for axis in (x, y) if axis.metric.better is None]:
        notes.append(f"There is no frontier, because neither more nor less {undirected[0]} is better.")
    else:
        costs = points.frame.select(
            "point", workload=workloads(points).cast(pl.Categorical).to_physical(), x=x.cost, y=y.cost
        )
        frontier = points.at(undominated(costs)["point"].sort())
    return Tradeoff(view, x, y, points, frontier, (x, y), lone, notes)


def _lacking(lone: Points, has: Axis, lacks: Axis) -> list[str]:
    def words(point: Point) -> str:
        return f"{point.name} ({has.show(point[has])})"

    mine = lone.having(has)
    return (
        [f"{plural(len(mine), 'point')} with {has.label} but no {lacks.label}: {mine.listed(words)}."] if mine else []
    )
