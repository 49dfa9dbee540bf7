"""Which configuration is best within some limits?"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from ...analysis.explain import caveats, summaries
from ...analysis.explain.caveats import Caveat
from ...analysis.optimize import pick as analysis
from ...analysis.optimize.constraints import Limit, parse_limits
from ...analysis.optimize.derived_metrics import ATTAINMENT, GOODPUT, check_derivable, with_goodput
from ...analysis.optimize.frontier import tradeoff
from ...analysis.optimize.load_curves import load_curves
from ...analysis.optimize.pick import Direction, Pick
from ...analysis.points.point_frame import Point, Points
from ...analysis.points.selection import Where
from ...analysis.points.view import build_view, check_filters
from ...schemas.conditions import as_number, sort_keys
from ...schemas.errors import ViewError
from ...schemas.tables import Tables, avoid_title_clashes
from ..answer import Answer

if TYPE_CHECKING:
    from ...charts.chart import Chart

__all__ = ["Direction", "Limit", "PickAnswer", "parse_limits", "pick", "with_goodput"]

MAX_LOADS_IN_SUMMARY = 3


def pick(
    tables: Tables,
    goal: str,
    direction: Direction,
    limits: Sequence[Limit],
    where: Where,
    by: Sequence[str] | None = None,
) -> PickAnswer:
    """Find the configuration with the best `goal` among those that meet the limits.

    To use goodput as the goal or in a limit, pass `with_goodput(tables, limits)`.
    """
    check_derivable(tables, [goal, *(limit.name for limit in limits)])
    check_filters(tables, where)
    return PickAnswer(analysis.pick(tables, goal, direction, limits, where, by), by)


@dataclass(frozen=True, eq=False, repr=False)
class PickAnswer(Answer):
    result: Pick
    _by: Sequence[str] | None

    @property
    def title(self) -> str:
        limits = " and ".join(limit.text for limit in self.result.limits)
        return f"Pick within {limits}" if limits else "Pick"

    @property
    def summary(self) -> str:
        return " ".join([*summaries.of_pick(self.result), *self.loads[:MAX_LOADS_IN_SUMMARY]])

    @cached_property
    def loads(self) -> list[str]:
        """For each load sweep, a sentence on its highest load within the limits."""
        return list(summaries.of_highest_loads(self.result))

    @property
    def footnotes(self) -> list[str]:
        return [*self.loads[MAX_LOADS_IN_SUMMARY:], *self.notes]

    @cached_property
    def caveats(self) -> list[Caveat]:
        return caveats.of_pick(self.result)

    @property
    def notes(self) -> list[str]:
        return self.result.view.notes

    @property
    def points(self) -> Points:
        return self.result.view.points

    @cached_property
    def charts(self) -> list[Chart]:
        """The goal against the first other metric that has a limit, or else the goal alone."""
        from ...charts.strip import trials_chart
        from ...charts.tradeoff.scatter import tradeoff_chart

        view, goal = self.result.view, self.result.goal
        for axis in self.result.axes[1:]:
            with suppress(ViewError):  # no candidate has both
                return [tradeoff_chart(tradeoff(view, axis, goal), pick=self.result)]
        return [trials_chart(view, view.points, goal)] if view.having(goal) else []

    @cached_property
    def goodput_charts(self) -> list[Chart]:
        """Goodput and the share of requests within the limits, if the study stores requests that the limits cover."""
        from ...charts.strip import trials_chart
        from ...charts.sweep import sweep_chart

        tables = self.result.view.tables
        if ATTAINMENT not in tables.metrics:
            return []
        names = [name for name in (GOODPUT, ATTAINMENT) if name in tables.metrics]
        view = build_view(tables, names, self.result.view.where, self._by)
        axes = [axis for axis in view.axes if view.having(axis)]
        curves = load_curves(self.points)
        if curves and any(as_number(point.shared.get(curves[0].key, "")) for point in view.points):
            return [sweep_chart(view, view.points, axis, curves[0].key) for axis in axes]
        return [trials_chart(view, view.points, axis) for axis in axes]

    @property
    def table(self) -> pl.DataFrame:
        """`display_table`, with a column for each condition that tells the candidates apart."""
        table, candidates = self.display_table, self.result.candidates
        keys = sort_keys(key for candidate in candidates for key in candidate.conditions)
        values = {key: [candidate.conditions.get(key) for candidate in candidates] for key in keys}
        return table.hstack(pl.DataFrame(avoid_title_clashes(values, table.columns)).get_columns())

    @cached_property
    def display_table(self) -> pl.DataFrame:
        """A row for each candidate, the best first."""
        rows = []
        for candidate in self.result.candidates:
            point = candidate.point
            is_winner = point is not None and point is self.result.winner
            row: dict[str, Any] = {
                "Candidate": candidate.name,
                "Verdict": "winner" if is_winner else candidate.outcome.value,
            }
            for axis in self.result.axes:
                row[axis.title()] = axis.scaled(point[axis]) if point and axis in point.aggregates else None
            rows.append(row | {"Reason": " ".join(candidate.reasons)})
        return pl.DataFrame(rows, infer_schema_length=None)

    def _json_fields(self) -> dict[str, Any]:
        result, miss = self.result, self.result.nearest_miss
        return {
            "winner": self._json_point(result.winner),
            "runner_up": self._json_point(result.runner_up),
            "nearest_miss": self._json_point(miss.point if miss else None),
            "candidates": [
                {
                    "conditions": candidate.conditions,
                    "verdict": candidate.outcome,
                    "reasons": candidate.reasons,
                    "values": candidate.point.values if candidate.point else {},
                }
                for candidate in result.candidates
            ],
            "loads": [
                {"conditions": curve.conditions, "load": curve.key, "highest": point and point.shared[curve.key]}
                for curve, point in result.highest_loads
            ],
        }

    def _json_point(self, point: Point | None) -> dict[str, Any] | None:
        if not point:
            return None
        limits = self.result.limits.items()
        headroom = {limit.text: limit.headroom(point[axis]) for limit, axis in limits if axis in point.aggregates}
        return {"conditions": point.conditions, "values": point.values, "headroom": headroom}
