"""Which configuration is best within some limits?"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from ...analysis.derived.offer import check_derivable
from ...analysis.explain import caveats, summaries
from ...analysis.explain.caveats import Caveat
from ...analysis.explain.caveats.picks import missing_units
from ...analysis.explain.trace import Trace, trace_point
from ...analysis.optimize import pick as analysis
from ...analysis.optimize.constraints import Limit, parse_limits, with_own_names
from ...analysis.optimize.frontier import tradeoff
from ...analysis.optimize.goodput import ATTAINMENT, GOODPUT, with_goodput
from ...analysis.optimize.limit_axes import limitable_metrics
from ...analysis.optimize.load_curves import load_curves
from ...analysis.optimize.pick import Direction, Pick
from ...analysis.points.point_frame import Point, Points
from ...analysis.points.selection import Where
from ...analysis.points.view import build_view, check_filters
from ...schemas.conditions import as_number, sort_keys
from ...schemas.errors import ViewError
from ...schemas.metrics import named
from ...schemas.tables import Tables, avoid_title_clashes
from ..answer import Answer

if TYPE_CHECKING:
    from ...charts.chart import Chart

__all__ = ["Direction", "Limit", "PickAnswer", "limitable_metrics", "parse_limits", "pick", "with_goodput"]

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
    goal = goal if goal in tables.metrics else named(goal) or goal
    limits = with_own_names(limits, tables.metrics)
    check_derivable(tables, [goal, *(limit.name for limit in limits)])
    check_filters(tables, where)
    return PickAnswer(analysis.pick(tables, goal, direction, limits, where, by), by)


@dataclass(frozen=True, eq=False, repr=False)
class PickAnswer(Answer):
    result: Pick
    _by: Sequence[str] | None

    @property
    def title(self) -> str:
        limits = " and ".join(limit.label for limit in self.result.limits)
        return f"Pick within {limits}" if limits else "Pick"

    @property
    def summary(self) -> str:
        misread = map(str, missing_units(self.result))  # first, since the rest answers another question
        return " ".join([*misread, *summaries.of_pick(self.result), *self.loads[:MAX_LOADS_IN_SUMMARY]])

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
        candidates = self.result.candidates
        verdicts = [candidate.outcome.value for candidate in candidates]
        if self.result.winner:
            verdicts[0] = "winner"
        columns = {"Candidate": pl.Series([candidate.name for candidate in candidates], dtype=pl.String)}
        columns["Verdict"] = pl.Series(verdicts, dtype=pl.String)
        for axis in self.result.axes:
            key, divisor = axis.key, axis.divisor
            values = (candidate.values.get(key) for candidate in candidates)
            columns[axis.title()] = pl.Series([value and value / divisor for value in values], dtype=pl.Float64)
        columns["Reason"] = pl.Series([" ".join(candidate.reasons) for candidate in candidates], dtype=pl.String)
        return pl.DataFrame(columns)

    def trace(self, point: Points) -> Trace:
        """Where the values of one point of any view come from, with the goal and limits that it was judged on."""
        match = self.result.best_match(point[0])
        trace = trace_point(self.result.view.tables, point, match)
        if not match:
            return trace
        candidate = self.result.candidate(match[0])
        verdict = "winner" if match[0] is self.result.winner else candidate.outcome.value
        opening = " ".join([f"Verdict for {candidate.name}: {verdict}.", *candidate.reasons])
        return replace(trace, methods=[opening, *trace.methods])

    def _json_fields(self) -> dict[str, Any]:
        result = self.result
        return {
            "winner": self._json_point(result.winner),
            "runner_up": self._json_point(result.runner_up),
            "nearest_miss": self._json_point(result.nearest_point),
            "candidates": [
                {"conditions": conditions, "verdict": outcome, "reasons": reasons, "values": values}
                for _, conditions, values, outcome, reasons in result.candidates
            ],
            "loads": [
                {"conditions": curve.conditions, "load": curve.key, "highest": point and point.shared[curve.key]}
                for curve, point in result.highest_loads
            ],
        }

    def _json_point(self, point: Point | None) -> dict[str, Any] | None:
        if not point:
            return None
        limits = [(limit, self.result.axis_of(limit, point)) for limit in self.result.limits]
        headroom = {limit.text: limit.headroom(point[axis]) for limit, axis in limits if axis in point.aggregates}
        return {"conditions": point.conditions, "values": point.values, "headroom": headroom}
