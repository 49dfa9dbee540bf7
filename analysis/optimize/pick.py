"""The best configuration within some limits, and why each of the others is not it.

Candidates are judged and ranked as one frame, since a study may have a hundred thousand.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple

import polars as pl

from ...schemas.tables import CONDITION, Tables, configuration_keys, is_in
from ..points.aggregation import Axis
from ..points.point_frame import Point, Points
from ..points.selection import Where
from ..points.split import SPLIT
from ..points.view import View
from .constraints import Limit
from .limit_axes import LimitAxes, view_for_limits
from .load_curves import Curve, load_curves
from .unproven import unproven_points

Direction = Literal["minimize", "maximize"]


class Outcome(StrEnum):
    PASSES = "passes"
    FAILS = "fails"
    NOT_MEASURED = "not measured"


class Candidate(NamedTuple):
    name: str
    conditions: dict[str, str]
    values: dict[str, float]  # by metric and statistic; none if its trials did not finish
    outcome: Outcome
    reasons: list[str]


@dataclass(frozen=True)
class Pick:
    view: View
    goal: Axis
    direction: Direction
    limit_axes: LimitAxes
    ranked: Points  # with an `outcome`: those that pass, best first; then those that fail, nearest first; then the rest
    unfinished: list[Candidate]
    unproven: dict[str, pl.Series]  # for each reason why a value proves nothing, its points

    @property
    def axes(self) -> list[Axis]:
        return list(dict.fromkeys([self.goal, *(axis for axes in self.limit_axes.values() for axis in axes)]))

    @cached_property
    def limits(self) -> dict[Limit, Axis]:
        """Each limit with the axis that it was checked on for the first candidate."""
        leader = next(iter(self.ranked[:1]), None)
        return {limit: self.axis_of(limit, leader) for limit in self.limit_axes}

    @cached_property
    def passing(self) -> Points:
        return self._with_outcome(Outcome.PASSES)

    @cached_property
    def winner(self) -> Point | None:
        return self.passing[0] if self.passing else None

    @property
    def runner_up(self) -> Point | None:
        return self.passing[1] if len(self.passing) > 1 else None

    @cached_property
    def nearest_point(self) -> Point | None:
        """The point of the nearest miss, if no candidate passes."""
        return None if self.winner else next(iter(self._with_outcome(Outcome.FAILS)[:1]), None)

    @property
    def nearest_miss(self) -> Candidate | None:
        return self.candidate(self.nearest_point) if self.nearest_point else None

    @cached_property
    def candidates(self) -> list[Candidate]:
        """In their order, with those that did not finish after the others that fail."""
        finished = list(self._describe(self.ranked))
        judged = len(finished) - self.count(Outcome.NOT_MEASURED)
        return [*finished[:judged], *self.unfinished, *finished[judged:]]

    @cached_property
    def highest_loads(self) -> list[tuple[Curve, Point | None]]:
        """For each load sweep, its highest load that was shown to meet every limit, whether or not it has the goal."""
        if not self.limit_axes or not (curves := load_curves(self.view.points)):
            return []
        within = (limit.allows_each(_value(axes)) for limit, axes in self.limit_axes.items())
        allowed = set(self.ranked.where(*within, ~_is_any_of(self.unproven)))
        return [(curve, curve.highest(allowed)) for curve in curves]

    def count(self, outcome: Outcome | None = None) -> int:
        """How many candidates there are, or how many have this outcome."""
        unfinished = len(self.unfinished) if outcome in (None, Outcome.FAILS) else 0
        return len(self._with_outcome(outcome) if outcome else self.ranked) + unfinished

    def candidate(self, point: Point) -> Candidate:
        return next(self._describe(self.ranked.at([point.index])))

    def axis_of(self, limit: Limit, point: Point | None) -> Axis:
        """The axis on which a limit is checked for a point."""
        axes = self.limit_axes[limit]
        return next((axis for axis in axes if point and axis in point.aggregates), axes[0])

    def limits_on(self, axis: Axis) -> list[Limit]:
        return [limit for limit, axes in self.limit_axes.items() if any(other.key == axis.key for other in axes)]

    def best_match(self, point: Point) -> Points:
        """For a point of another view of the same study: the best of the candidates that it could be, if any."""
        position = self._index.first_match(point.shared)
        return self.ranked[:0] if position is None else self.ranked[position : position + 1]

    def outcome_of(self, point: Point) -> Outcome:
        """The outcome of its `best_match`."""
        position = self._index.first_match(point.shared)
        return Outcome.NOT_MEASURED if position is None else Outcome(self.ranked.frame["outcome"][position])

    def _with_outcome(self, outcome: Outcome) -> Points:
        return self.ranked.where(pl.col("outcome") == outcome.value)

    @cached_property
    def _index(self) -> "_ConditionIndex":
        return _ConditionIndex(self.ranked.frame, SPLIT, self.ranked.keys)

    def _describe(self, points: Points) -> Iterator[Candidate]:
        frame, keys = points.frame, points.keys
        names, outcomes = frame["name"].to_list(), map(Outcome, frame["outcome"].to_list())
        conditions = _as_dicts({key: frame[SPLIT + key] for key in keys}, frame.height)
        values = _as_dicts({axis.key: frame[axis.column()] for axis in self.axes}, frame.height)
        reasons = ([reason for reason in row if reason] for row in zip(*self._reasons(frame), strict=True))
        return map(Candidate, names, conditions, values, outcomes, reasons)

    def _reasons(self, frame: pl.DataFrame) -> Iterator[list[str | None]]:
        """A column for each kind of reason, in the order in which a candidate lists them."""

        def column(applies: pl.Expr, value: pl.Expr) -> list[float | None]:
            return frame.select(pl.when(applies).then(value)).to_series().to_list()

        for limit, axes in self.limit_axes.items():
            for position, axis in enumerate(axes):
                is_used = _value(axes[:position]).is_null()
                broken = column(is_used & ~limit.allows_each(axis.col()), axis.col())
                yield [None if value is None else _why_broken(limit, axis, value) for value in broken]
        for axes in dict.fromkeys([*self.limit_axes.values(), (self.goal,)]):
            reason = _why_unknown(axes[0])
            yield [reason if is_missing else None for is_missing in frame.select(_value(axes).is_null()).to_series()]
        for reason, points in self.unproven.items():
            yield [reason if applies else None for applies in frame["point"].is_in(points.implode())]
        passes, goal = pl.col("outcome") == Outcome.PASSES.value, self.goal
        if winner := self.winner:
            best, behind = winner[goal], column(passes & (pl.col("point") != winner.index), goal.col())
            yield [None if value is None else _why_behind(goal, abs(value - best)) for value in behind]
        for limit, axes in self.limit_axes.items():
            if len(axes) > 1:  # if no candidate has the limit's own metric, the caveat speaks for all
                reason = f"Only its {axes[-1].metric.label} is known to be within {limit.label}."
                bounds = column(passes & _value(axes[:-1]).is_null(), axes[-1].col())
                yield [None if value is None else reason for value in bounds]


class _ConditionIndex:
    """Finds the first row of a frame whose conditions another set does not contradict."""

    def __init__(self, frame: pl.DataFrame, prefix: str, keys: Sequence[str]) -> None:
        self._prefix = prefix
        rows = frame.select(*(prefix + key for key in keys), position=pl.int_range(pl.len()))
        groups = rows.group_by(pl.exclude("position").is_null()) if keys else [((), rows)] if rows.height else []
        self._by_keys = {tuple(key for key in keys if group[prefix + key].count()): group for _, group in groups}
        self._positions: dict[tuple[tuple[str, ...], ...], dict[tuple[str, ...], int]] = {}

    def first_match(self, conditions: Mapping[str, str]) -> int | None:
        matches = []
        for keys, group in self._by_keys.items():
            common = tuple(key for key in keys if key in conditions)
            if (keys, common) not in self._positions:
                rows = group.select("position", *(self._prefix + key for key in common)).reverse().iter_rows()
                self._positions[keys, common] = {row[1:]: row[0] for row in rows}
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
    view, limit_axes = view_for_limits(tables, goal, limits, where, by)
    goal_axis = view.axes[0]
    values = {limit: _value(axes) for limit, axes in limit_axes.items()}
    fails = pl.any_horizontal(False, *(~limit.allows_each(value).fill_null(True) for limit, value in values.items()))
    missing = pl.sum_horizontal(_value(axes).is_null() for axes in {*limit_axes.values(), (goal_axis,)})
    headrooms = [limit.relative_headrooms(value) for limit, value in values.items()]
    closeness = -pl.min_horizontal(_value(()), *headrooms).fill_null(0)
    score = goal_axis.col().fill_null(0) * (1 if direction == "minimize" else -1)
    unproven = unproven_points(view, limit_axes)
    order = pl.when(fails).then(1).when((missing > 0) | _is_any_of(unproven)).then(2).otherwise(0)
    outcome = order.replace_strict(dict(enumerate(member.value for member in Outcome)))
    points = replace(view.points, frame=view.points.frame.with_columns(outcome=outcome))
    # A miss with every metric measured is nearer than one without.
    ranked = points.sort(order, pl.when(fails).then(missing), pl.when(fails).then(closeness), score, closeness)
    return Pick(view, goal_axis, direction, limit_axes, ranked, _unfinished(view), unproven)


def _is_any_of(points: Mapping[str, pl.Series]) -> pl.Expr:
    return is_in(pl.concat([pl.Series(dtype=pl.UInt32), *points.values()]), "point")


def _value(axes: Sequence[Axis]) -> pl.Expr:
    """Each point's value on the first of these axes that it has."""
    return pl.coalesce(*(axis.col() for axis in axes), pl.repeat(None, pl.len(), dtype=pl.Float64))


def _as_dicts(columns: Mapping[str, pl.Series], height: int) -> list[dict[str, Any]]:
    """Each row, without its nulls."""
    if not columns:
        return [{} for _ in range(height)]
    rows = pl.DataFrame(columns).to_dicts()
    if not any(column.has_nulls() for column in columns.values()):
        return rows
    return [{key: value for key, value in row.items() if value is not None} for row in rows]


def _unfinished(view: View) -> list[Candidate]:
    """The configurations with no finished run. A failure beside runs that did finish is a caveat instead."""
    if view.failed.is_empty():
        return []
    frame = view.points.frame
    finished = _ConditionIndex(frame, CONDITION, configuration_keys(frame))
    failures = {
        failure.name: failure for failure in view.failures() if finished.first_match(failure.all_conditions) is None
    }
    return [
        Candidate(name, failure.conditions, {}, Outcome.FAILS, [f"Did not finish: {failure.reason}."])
        for name, failure in failures.items()
    ]


def _why_broken(limit: Limit, axis: Axis, value: float) -> str:
    by = f" by {abs(limit.relative_headroom(value)):,.1%}" if limit.bound else ""
    if axis.metric.name == limit.name:
        return f"{axis.label} is {axis.format(value)}, which breaks the limit of {limit.quantity}{by}."
    return f"{axis.label} alone is {axis.format(value)}, which breaks {limit.label}{by}."


def _why_unknown(axis: Axis) -> str:
    basis = f" on the basis '{axis.basis}'" if axis.basis and axis.has_other_bases else ""
    return f"{axis.label} was not measured{basis}."


def _why_behind(goal: Axis, gap: float) -> str:
    if not gap:
        return f"It ties with the winner on {goal.label}, and has no more headroom."
    return f"{goal.format(gap)} behind the winner in {goal.label}."
