"""How good is each configuration's output, and what does that cost?"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from ...analysis.derived.offer import check_derivable
from ...analysis.explain import caveats, summaries
from ...analysis.explain.caveats import Caveat
from ...analysis.optimize.frontier import Tradeoff, tradeoff
from ...analysis.points import distribution
from ...analysis.points.aggregation import Axis
from ...analysis.points.point_frame import Points
from ...analysis.points.selection import Where
from ...analysis.points.view import View, build_view, check_filters
from ...schemas.tables import Tables
from .. import defaults
from ..answer import Answer

if TYPE_CHECKING:
    from ...charts.chart import Chart


def quality(tables: Tables, metric: str, against: str | None, diversity: str | None, where: Where) -> QualityAnswer:
    """A quality metric, optionally `against` a cost metric and with a `diversity` metric beside it."""
    check_derivable(tables, [metric])
    check_filters(tables, where)
    view = build_view(tables, list(filter(None, (metric, against, diversity))), where)
    axis = view.axes[0]
    view.require(axis)
    axes = [axis, view.axes[-1]] if diversity and view.having(view.axes[-1]) else [axis]
    return QualityAnswer(view, axes, tradeoff(view, view.axes[1], axis) if against else None)


def default_quality(tables: Tables, where: Where) -> QualityAnswer:
    """The quality metric alone, since the default trade-off already has it against its cost."""
    return quality(
        tables, defaults.first_metric(defaults.quality_metrics(tables.metrics), "quality"), None, None, where
    )


@dataclass(frozen=True, eq=False, repr=False)
class QualityAnswer(Answer):
    _view: View
    _axes: list[Axis]  # quality, then diversity if there is one
    _tradeoff: Tradeoff | None

    @property
    def summary(self) -> str:
        return summaries.of_range(self.points, self._axes[0])

    @cached_property
    def caveats(self) -> list[Caveat]:
        return caveats.of_view(self._view, points=self._view.having(self._axes[0]))

    @property
    def notes(self) -> list[str]:
        return (self._tradeoff or self._view).notes

    @property
    def points(self) -> Points:
        return self._tradeoff.points if self._tradeoff else self._view.having(self._axes[0])

    @cached_property
    def charts(self) -> list[Chart]:
        """The quality metric's chart, then the diversity's."""
        from ...charts.strip import trials_chart
        from ...charts.tradeoff.scatter import tradeoff_chart

        if not self._tradeoff:
            return [trials_chart(self._view, self.points, axis) for axis in self._axes]
        tradeoffs = [self._tradeoff, *map(self._tradeoff.with_y, self._axes[1:])]
        return [tradeoff_chart(each, narrow=len(tradeoffs) > 1) for each in tradeoffs]

    @property
    def generated_texts(self) -> pl.DataFrame:
        """What the runs wrote, where they kept it."""
        return distribution.generated_texts(self._view.having(self._axes[0]), self._axes[0])
