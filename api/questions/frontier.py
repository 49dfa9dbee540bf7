"""How do two metrics trade off, and which configurations are on their Pareto frontier?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from ...analysis.derived.offer import check_derivable
from ...analysis.explain import caveats, summaries
from ...analysis.explain.caveats import Caveat
from ...analysis.explain.trace import Trace, trace_point
from ...analysis.optimize.frontier import Tradeoff, tradeoff
from ...analysis.points.names import find_linked
from ...analysis.points.point_frame import Points
from ...analysis.points.selection import Where
from ...analysis.points.view import build_view, check_filters
from ...schemas.errors import ViewError
from ...schemas.tables import Tables, avoid_title_clashes
from .. import defaults
from ..answer import Answer

if TYPE_CHECKING:
    from ...charts.chart import Chart
    from .pick import PickAnswer


@dataclass(frozen=True)
class ChartOptions:
    """How the trade-off is drawn."""

    third: str | None = None  # a third metric
    third_as: Literal["colour", "size"] = "colour"
    highlight: str | None = None  # the name of a point
    pick: PickAnswer | None = None  # whose limits and winner are marked


def frontier(
    tables: Tables,
    x: str,
    y: str,
    where: Where,
    by: Sequence[str] | None = None,
    options: ChartOptions | None = None,
) -> FrontierAnswer:
    """Find the points of two metrics, and their Pareto frontier.

    Without `options`, the chart is the one that the Trade-offs page opens with for these metrics.
    """
    metrics = [x, y, options.third] if options and options.third else [x, y]
    check_derivable(tables, metrics)
    check_filters(tables, where)
    view = build_view(tables, metrics, where, by)
    return FrontierAnswer(tradeoff(view, *view.axes[:2]), by, options)


def default_frontier(tables: Tables, where: Where, pick: PickAnswer | None = None) -> FrontierAnswer:
    """The trade-off that says most about a study."""
    if not (axes := defaults.default_axes(tables)):
        raise ViewError("No configuration has two metrics.")
    return frontier(tables, *axes, where, options=ChartOptions(defaults.default_third(tables, *axes), pick=pick))


@dataclass(frozen=True, eq=False, repr=False)
class FrontierAnswer(Answer):
    _tradeoff: Tradeoff
    _by: Sequence[str] | None
    _options: ChartOptions | None

    @property
    def summary(self) -> str:
        return summaries.of_frontier(self._tradeoff)

    @cached_property
    def caveats(self) -> list[Caveat]:
        return caveats.of_view(self._tradeoff.view, points=self.points + self._tradeoff.references)

    @property
    def notes(self) -> list[str]:
        return self._tradeoff.notes

    @property
    def points(self) -> Points:
        return self._tradeoff.points

    @cached_property
    def charts(self) -> list[Chart]:
        from ...charts.tradeoff.scatter import tradeoff_chart

        if self._options is None and (with_third := self._with_default_third()):
            return with_third.charts
        options, third = self._options or ChartOptions(), next(iter(self._tradeoff.view.axes[2:]), None)
        pick = options.pick.result if options.pick else None
        highlight = self.find_point(options.highlight) if options.highlight else None
        return [tradeoff_chart(self._tradeoff, third, options.third_as, highlight=highlight, pick=pick)]

    @property
    def display_table(self) -> pl.DataFrame:
        """The frontier's points first."""
        x, y, on_frontier = self._tradeoff.x, self._tradeoff.y, self._tradeoff.frontier.mask
        values = {axis.title(): axis.col() / axis.divisor for axis in self._tradeoff.view.axes}
        columns = {
            "Point": pl.col("name"),
            **avoid_title_clashes(values, ["Point", "Repeats", "Frontier"], "metric"),
            "Repeats": pl.max_horizontal(x.col("trials"), y.col("trials")),
            "Frontier": on_frontier,
        }
        points = self.points.sort(~on_frontier, x.col())
        return points.frame.select(column.alias(title) for title, column in columns.items())

    @property
    def point_names(self) -> list[str]:
        """The points that can be traced, including those with only one of the metrics."""
        return (self.points + self._tradeoff.incomplete).frame["name"].to_list()

    def find_point(self, linked: str) -> str | None:
        """The name of the point that a link means."""
        return find_linked(self.points + self._tradeoff.incomplete, linked)

    def trace(self, name: str) -> Trace:
        """Where one point's values come from, with those that a pick judged it on."""
        view, pick = self._tradeoff.view, self._options and self._options.pick
        point = view.points.where(pl.col("name") == name)
        return pick.trace(point) if pick else trace_point(view.tables, point)

    def _with_default_third(self) -> FrontierAnswer | None:
        """The same question with the usual third metric, unless that metric's trials would split the points."""
        view, x, y = self._tradeoff.view, self._tradeoff.x, self._tradeoff.y
        if not (third := defaults.default_third(view.tables, x.metric.name, y.metric.name)):
            return None
        answer = frontier(
            view.tables,
            f"{x.metric.name}:{x.stat}",
            f"{y.metric.name}:{y.stat}",
            view.where,
            self._by,
            ChartOptions(third),
        )
        return answer if answer.point_names == self.point_names else None

    def _json_fields(self) -> dict[str, Any]:
        best = set(self._tradeoff.frontier)
        entries = zip(self.points, self._json_points(self.points), strict=True)
        return {
            "points": [entry | {"frontier": point in best} for point, entry in entries],
            "incomplete": self._json_points(self._tradeoff.incomplete),
        }

    def _json_points(self, points: Points) -> list[dict[str, Any]]:
        x, y = self._tradeoff.x, self._tradeoff.y
        trials = pl.concat(points.runs(axis).select("point", "trial") for axis in (x, y))
        counts = dict(trials.unique().group_by("point").len().rows())
        return [
            {"conditions": point.conditions, "x": point.get(x), "y": point.get(y), "n": counts[point.index]}
            for point in points
        ]
