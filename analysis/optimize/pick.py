"""The best configuration within some limits, and why each of the others is not it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from ...schemas.conditions import splits_points
from ...schemas.tables import Tables
from ..points.aggregation import Axis
from ..points.selection import Where
from ..points.table import Point, Points
from ..points.view import View, build_view
from .constraints import Limit

Direction = Literal["minimize", "maximize"]
PASSES, FAILS, NOT_MEASURED = "passes", "fails", "not measured"


@dataclass(frozen=True)
class Candidate:
    name: str
    conditions: dict[str, str]
    point: Point | None  # None if its trials did not finish
    verdict: str
    reasons: list[str]
    within: bool  # whether it was shown to meet every limit, whatever is known of the goal


@dataclass(frozen=True)
class Pick:
    view: View
    goal: Axis
    direction: Direction
    limits: dict[Limit, Axis]
    candidates: list[Candidate]  # those that pass, best first; then those that fail, nearest first; then the rest

    @property
    def axes(self) -> list[Axis]:
        return list(dict.fromkeys([self.goal, *self.limits.values()]))

    @cached_property
    def passing(self) -> Points:
        return self.view.points.at(one.point.index for one in self.candidates if one.point and one.verdict == PASSES)

    @cached_property
    def winner(self) -> Point | None:
        return self.passing[0] if self.passing else None

    @property
    def runner_up(self) -> Point | None:
        return self.passing[1] if len(self.passing) > 1 else None

    @property
    def nearest_miss(self) -> Candidate | None:
        missing = (one for one in self.candidates if one.point and one.verdict == FAILS)
        return None if self.winner else next(missing, None)

    def limits_on(self, axis: Axis) -> list[Limit]:
        return [limit for limit, mine in self.limits.items() if (mine.metric, mine.stat) == (axis.metric, axis.stat)]

    def verdict_of(self, point: Point) -> str:
        """For a point of another view of the same study: the best verdict among the candidates that it could be."""
        finished, index = self._finished
        place = index.first(point.shared)
        return NOT_MEASURED if place is None else finished[place].verdict

    @cached_property
    def _finished(self) -> tuple[list[Candidate], "_Index"]:
        finished = [one for one in self.candidates if one.point]
        return finished, _Index(one.conditions for one in finished)


class _Index:
    """Finds, among many sets of conditions, the first that another does not contradict."""

    def __init__(self, entries: Iterable[Mapping[str, str]]) -> None:
        self._shapes: dict[tuple[str, ...], list[tuple[int, Mapping[str, str]]]] = {}
        self._places: dict[tuple[tuple[str, ...], ...], dict[tuple[str, ...], int]] = {}
        for place, entry in enumerate(entries):
            self._shapes.setdefault(tuple(filter(splits_points, entry)), []).append((place, entry))

    def first(self, conditions: Mapping[str, str]) -> int | None:
        found = []
        for shape, entries in self._shapes.items():
            keys = tuple(key for key in shape if key in conditions)
            if (shape, keys) not in self._places:
                self._places[shape, keys] = {tuple(one[key] for key in keys): place for place, one in reversed(entries)}
            found.append(self._places[shape, keys].get(tuple(conditions[key] for key in keys)))
        return min((place for place in found if place is not None), default=None)


def pick(
    tables: Tables,
    goal: str,
    direction: Direction,
    limits: Sequence[Limit] = (),
    where: Where | None = None,
    by: Sequence[str] | None = None,
) -> Pick:
    view = build_view(tables, [goal, *(limit.metric for limit in limits)], where, by)
    target, bounded = view.axes[0], dict(zip(limits, view.axes[1:], strict=True))

    def rank(candidate: Candidate) -> tuple[float, ...]:
        point = candidate.point
        assert point
        shares = [limit.share(point[axis]) for limit, axis in bounded.items() if axis in point.figures]
        score = point[target] * (1 if direction == "minimize" else -1) if target in point.figures else 0
        if candidate.verdict == FAILS:  # a miss is nearer for having nothing unknown
            return 1, len({*view.axes} - {*point.figures}), -min(shares), score
        return 0 if candidate.verdict == PASSES else 2, score, -min(shares, default=0)

    ranked = sorted((_judged(point, target, bounded) for point in view.points), key=rank)
    found = Pick(view, target, direction, bounded, ranked)
    if winner := found.winner:
        ranked = [
            replace(one, reasons=[_behind(one.point, winner, target)])
            if one.point and one.verdict == PASSES and one.point is not winner
            else one
            for one in ranked
        ]
    finished = _Index(point.shared for point in view.points) if view.failed.height else _Index([])
    unfinished = {  # beside runs of the same configuration that finished, a failure is a caveat instead
        failure.name: Candidate(
            failure.name, failure.conditions, None, FAILS, [f"Did not finish: {failure.words}."], False
        )
        for failure in view.failures()
        if finished.first(failure.stated) is None
    }
    return replace(found, candidates=sorted([*ranked, *unfinished.values()], key=lambda c: c.verdict == NOT_MEASURED))


def agrees(point: Point, conditions: Mapping[str, str]) -> bool:
    """Whether nothing that the point states, repeats and files aside, contradicts these conditions."""
    return all(point.shared.get(key, value) == value for key, value in conditions.items() if splits_points(key))


def _judged(point: Point, goal: Axis, limits: dict[Limit, Axis]) -> Candidate:
    broken = [
        f"{axis.show(point[axis])} breaks {limit.text}"
        + (f" by {abs(limit.share(point[axis])):,.1%}." if limit.bound else ".")
        for limit, axis in limits.items()
        if axis in point.figures and not limit.allows(point[axis])
    ]
    lacking = [axis for axis in dict.fromkeys([*limits.values(), goal]) if axis not in point.figures]
    unknown = [
        f"{axis.spelled} was not measured" + f" on the basis '{axis.basis}'" * bool(axis.basis and axis.bases[1:]) + "."
        for axis in lacking
    ]
    verdict = FAILS if broken else NOT_MEASURED if unknown else PASSES
    within = not broken and not any(axis in lacking for axis in limits.values())
    return Candidate(point.name, point.conditions, point, verdict, broken + unknown, within)


def _behind(point: Point, winner: Point, goal: Axis) -> str:
    if point[goal] == winner[goal]:
        return f"It ties with the winner on {goal.label}, and has no more headroom."
    return f"{goal.show(abs(point[goal] - winner[goal]))} behind the winner in {goal.label}."
