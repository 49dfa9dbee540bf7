"""The best configuration within some limits, and why each of the others is not it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Literal

from ...schemas.conditions import splits_points
from ...schemas.tables import Tables
from ..points.aggregation import Axis
from ..points.point_frame import Point, Points
from ..points.selection import Where
from ..points.view import View, build_view
from .constraints import Limit
from .load_curves import Curve, load_curves

Direction = Literal["minimize", "maximize"]


class Outcome(StrEnum):
    PASSES = "passes"
    FAILS = "fails"
    NOT_MEASURED = "not measured"


@dataclass(frozen=True)
class Candidate:
    name: str
    conditions: dict[str, str]
    point: Point | None  # None if its trials did not finish
    outcome: Outcome
    reasons: list[str]
    within_limits: bool  # whether it was shown to meet every limit, even if its goal was not measured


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
        return self.view.points.at(point.index for point in self._points_that(Outcome.PASSES))

    @cached_property
    def winner(self) -> Point | None:
        return self.passing[0] if self.passing else None

    @property
    def runner_up(self) -> Point | None:
        return self.passing[1] if len(self.passing) > 1 else None

    @property
    def nearest_miss(self) -> Candidate | None:
        misses = (candidate for candidate in self._finished if candidate.outcome is Outcome.FAILS)
        return None if self.winner else next(misses, None)

    @cached_property
    def highest_loads(self) -> list[tuple[Curve, Point | None]]:
        """For each load sweep, its highest load within the limits."""
        if not self.limits:
            return []
        allowed = {candidate.point for candidate in self.candidates if candidate.point and candidate.within_limits}
        return [(curve, curve.highest(allowed)) for curve in load_curves(self.view.points)]

    def limits_on(self, axis: Axis) -> list[Limit]:
        return [limit for limit, limited in self.limits.items() if limited.key == axis.key]

    def outcome_of(self, point: Point) -> Outcome:
        """For a point of another view of the same study: the best outcome among the candidates that it could be."""
        position = self._finished_index.first_match(point.shared)
        return Outcome.NOT_MEASURED if position is None else self._finished[position].outcome

    def _points_that(self, outcome: Outcome) -> list[Point]:
        return [candidate.point for candidate in self.candidates if candidate.point and candidate.outcome is outcome]

    @cached_property
    def _finished(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.point]

    @cached_property
    def _finished_index(self) -> "_ConditionIndex":
        return _ConditionIndex(candidate.conditions for candidate in self._finished)


class _ConditionIndex:
    """Finds, among many sets of conditions, the first that another set does not contradict."""

    def __init__(self, entries: Iterable[Mapping[str, str]]) -> None:
        self._by_keys: dict[tuple[str, ...], list[tuple[int, Mapping[str, str]]]] = {}
        self._positions: dict[tuple[tuple[str, ...], ...], dict[tuple[str, ...], int]] = {}
        for position, entry in enumerate(entries):
            self._by_keys.setdefault(tuple(filter(splits_points, entry)), []).append((position, entry))

    def first_match(self, conditions: Mapping[str, str]) -> int | None:
        matches = []
        for keys, entries in self._by_keys.items():
            common = tuple(key for key in keys if key in conditions)
            if (keys, common) not in self._positions:
                self._positions[keys, common] = {
                    tuple(entry[key] for key in common): position for position, entry in reversed(entries)
                }
            matches.append(self._positions[keys, common].get(tuple(conditions[key] for key in common)))
        return min((position for position in matches if position is not None), default=None)


def pick(
    tables: Tables,
    goal: str,
    direction: Direction,
    limits: Sequence[Limit] = (),
    where: Where | None = None,
    by: Sequence[str] | None = None,
) -> Pick:
    view = build_view(tables, [goal, *(limit.metric for limit in limits)], where, by)
    goal_axis, limit_axes = view.axes[0], dict(zip(limits, view.axes[1:], strict=True))

    def rank(candidate: Candidate) -> tuple[float, ...]:
        point = candidate.point
        assert point
        headrooms = [
            limit.relative_headroom(point[axis]) for limit, axis in limit_axes.items() if axis in point.aggregates
        ]
        score = (point.get(goal_axis) or 0) * (1 if direction == "minimize" else -1)
        if candidate.outcome is Outcome.FAILS:  # a miss with every metric measured is nearer than one without
            return 1, len({*view.axes} - {*point.aggregates}), -min(headrooms), score
        return 0 if candidate.outcome is Outcome.PASSES else 2, score, -min(headrooms, default=0)

    ranked = sorted((_judge(point, goal_axis, limit_axes) for point in view.points), key=rank)
    for position, candidate in enumerate(ranked[1:], 1):
        if candidate.outcome is Outcome.PASSES and candidate.point and (winner := ranked[0].point):
            ranked[position] = replace(candidate, reasons=[_why_behind(candidate.point, winner, goal_axis)])
    candidates = sorted([*ranked, *_unfinished(view)], key=lambda candidate: candidate.outcome is Outcome.NOT_MEASURED)
    return Pick(view, goal_axis, direction, limit_axes, candidates)


def _judge(point: Point, goal: Axis, limits: dict[Limit, Axis]) -> Candidate:
    broken = [
        f"{axis.format(point[axis])} breaks {limit.text}"
        + (f" by {abs(limit.relative_headroom(point[axis])):,.1%}." if limit.bound else ".")
        for limit, axis in limits.items()
        if axis in point.aggregates and not limit.allows(point[axis])
    ]
    missing = [axis for axis in dict.fromkeys([*limits.values(), goal]) if axis not in point.aggregates]
    unknown = [
        f"{axis.key} was not measured"
        + (f" on the basis '{axis.basis}'." if axis.basis and axis.has_other_bases else ".")
        for axis in missing
    ]
    outcome = Outcome.FAILS if broken else Outcome.NOT_MEASURED if unknown else Outcome.PASSES
    within_limits = not broken and not any(axis in missing for axis in limits.values())
    return Candidate(point.name, point.conditions, point, outcome, broken + unknown, within_limits)


def _unfinished(view: View) -> list[Candidate]:
    """The configurations with no finished run. A failure beside runs that did finish is a caveat instead."""
    if view.failed.is_empty():
        return []
    finished = _ConditionIndex(point.shared for point in view.points)
    failures = {
        failure.name: failure for failure in view.failures() if finished.first_match(failure.all_conditions) is None
    }
    return [
        Candidate(name, failure.conditions, None, Outcome.FAILS, [f"Did not finish: {failure.reason}."], False)
        for name, failure in failures.items()
    ]


def _why_behind(point: Point, winner: Point, goal: Axis) -> str:
    if point[goal] == winner[goal]:
        return f"It ties with the winner on {goal.label}, and has no more headroom."
    return f"{goal.format(abs(point[goal] - winner[goal]))} behind the winner in {goal.label}."
