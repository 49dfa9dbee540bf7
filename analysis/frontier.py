"""The Pareto frontier of two metrics, within each workload."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..schemas.conditions import in_order
from ..schemas.errors import ViewError
from ..schemas.units import counted
from .points import Point, View, listed
from .summary import Axis

MAX_REFERENCES = 3  # more lines than this would hide the points


@dataclass(frozen=True)
class Tradeoff:
    view: View
    x: Axis
    y: Axis
    points: list[Point]  # those with both metrics
    frontier: set[Point]
    judged_on: tuple[Axis, Axis]  # the two that the frontier is of
    lone: list[Point]  # those with only one
    notes: list[str]

    @property
    def references(self) -> list[Point]:
        return self.lone if len(self.lone) <= MAX_REFERENCES else []

    def beside(self, y: Axis) -> "Tradeoff":
        """The same runs with another metric upwards, this frontier's points still marked."""
        return replace(tradeoff(self.view, self.x, y), frontier=self.frontier, judged_on=self.judged_on)


def undominated(costs: Sequence[tuple[float, float]]) -> list[int]:
    """The indices of the pairs that no other beats, lower being better. Equal pairs stand or fall together."""
    kept: list[int] = []
    for index in sorted(range(len(costs)), key=costs.__getitem__):
        if not kept or costs[index][1] < costs[kept[-1]][1] or costs[index] == costs[kept[-1]]:
            kept.append(index)
    return kept


def cost(point: Point, axis: Axis) -> float:
    return -point[axis] if axis.metric.better == "higher" else point[axis]


def by_workload(points: Sequence[Point]) -> dict[str, list[Point]]:
    """The points of each workload, under a name made of what differs. A sole workload's name is empty."""
    stated = in_order(key for point in points for key in point.workload)
    keys = [key for key in stated if len({point.workload.get(key) for point in points}) > 1]
    groups: dict[str, list[Point]] = {}
    for point in points:
        groups.setdefault(" · ".join(f"{key}={point.workload.get(key, 'unstated')}" for key in keys), []).append(point)
    return groups


def tradeoff(view: View, x: Axis, y: Axis) -> Tradeoff:
    view.require(x)
    view.require(y)
    points = view.having(x, y)
    if not points:
        cause = " ".join(view.notes) or "Their trials' conditions do not match."
        raise ViewError(f"No configuration has both {x.label} and {y.label}. {cause}")
    lone = [point for point in view.points if (x in point.figures) != (y in point.figures)]
    notes = list(view.notes)
    for has, lacks in ((x, y), (y, x)):
        if names := [f"{point.name} ({has.show(point[has])})" for point in lone if has in point.figures]:
            notes.append(f"{counted(len(names), 'point')} with {has.label} but no {lacks.label}: {listed(names)}.")

    frontier: set[Point] = set()
    if undirected := [axis.metric.label for axis in (x, y) if axis.metric.better is None]:
        notes.append(f"There is no frontier, because neither more nor less {undirected[0]} is better.")
    else:
        for group in by_workload(points).values():
            frontier.update(group[index] for index in undominated([(cost(p, x), cost(p, y)) for p in group]))
    return Tradeoff(view, x, y, points, frontier, (x, y), lone, notes)
