"""How does a metric change with a condition?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from ...analysis.derived.offer import check_derivable
from ...analysis.explain import caveats
from ...analysis.explain.caveats import Caveat
from ...analysis.explore import failed_runs, summary
from ...analysis.explore.configurations import HAS_FAILED, configurations
from ...analysis.explore.series import KINDS as KINDS
from ...analysis.explore.series import Series, make_series
from ...analysis.points.point_frame import Points
from ...analysis.points.selection import Where
from ...schemas.conditions import as_number, condition
from ...schemas.errors import UsageError, ViewError
from ...schemas.tables import Tables
from ..answer import Answer

if TYPE_CHECKING:
    from ...charts.chart import Chart


def plot(
    tables: Tables,
    x: str,
    y: str,
    where: Where,
    by: Sequence[str] | None = None,
    *,
    color: str | None = None,
    facet: Sequence[str] | None = None,
    kind: str | None = None,
) -> PlotAnswer:
    """The metric `y` against the condition `x`. What is not given is chosen so that all series can be told apart."""
    if kind is not None and kind not in KINDS:
        raise UsageError(f"{kind!r} is not a kind of chart. Use {' or '.join(KINDS)}.", "kind")
    if x.partition(":")[0] in tables.metrics and not tables.choices(x):
        raise ViewError(f"{x} is a metric, and the x-axis takes a condition. For two metrics, use frontier.")
    check_derivable(tables, [y])
    rows = configurations(tables, [y], where, by, [x, *filter(None, [color]), *(facet or ())])
    return PlotAnswer(make_series(rows, x, color, facet and list(dict.fromkeys(facet)), kind))


@dataclass(frozen=True, eq=False, repr=False)
class PlotAnswer(Answer):
    series: Series

    @property
    def summary(self) -> str:
        return summary.of_series(self.series)

    @cached_property
    def caveats(self) -> list[Caveat]:
        view = self.series.configurations.view
        return [*failed_runs.failure_caveats(self.series.frame), *caveats.of_view(view, points=self.points)]

    @property
    def notes(self) -> list[str]:
        return [*self._layout_notes, *self.series.configurations.view.notes]

    @property
    def points(self) -> Points:
        return self.series.configurations.points_of(self.series.frame)

    @property
    def title(self) -> str:
        link = "against" if self.series.kind == "lines" else "by"
        return f"{self.series.axis.label} {link} {condition(self.series.x).label}"

    @cached_property
    def charts(self) -> list[Chart]:
        from ...charts.explore.series import series_chart

        return [series_chart(self.series, self.title, self._layout_notes)]

    @property
    def table(self) -> pl.DataFrame:
        from ...charts.explore.tables import series_table

        return series_table(self.series).collect()

    @cached_property
    def _layout_notes(self) -> list[str]:
        return list(self.series.notes())

    def _json_fields(self) -> dict[str, Any]:
        """Every configuration, even one that a line has no place for."""
        rows, x, axis = self.series.configurations, self.series.x, self.series.axis

        def entries(frame: pl.DataFrame, **columns: str) -> list[dict[str, Any]]:
            others = frame.select(**columns).to_dicts()
            return [
                {"conditions": conditions, "x": _json_x(conditions.get(x), self.series.is_numeric), **own}
                for conditions, own in zip(rows.conditions(frame), others, strict=True)
            ]

        frame = pl.concat(
            [self.series.frame.select(rows.frame.columns), rows.frame.join(self.series.frame, "id", "anti")]
        )
        finished, failed = frame.filter(~HAS_FAILED), frame.filter(HAS_FAILED)
        spread = {end: axis.column(end) for end in ("low", "high")}
        return {
            "points": entries(finished, y=axis.column(), n="runs", **spread, status="status"),
            "failed": entries(failed, n="runs", status="status", cause="cause"),
        }


def _json_x(value: str | None, is_numeric: bool) -> str | float | None:
    if not is_numeric or value is None or (number := as_number(value)) is None:
        return value
    return int(number) if number.is_integer() else number
