"""How do all the configurations stand on some metrics?"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import polars as pl

from ...analysis.derived.offer import check_derivable
from ...analysis.explain import caveats
from ...analysis.explain.caveats import Caveat
from ...analysis.explain.trace import Trace
from ...analysis.explore import failed_runs, summary
from ...analysis.explore.configurations import NO_METRIC as NO_METRIC
from ...analysis.explore.configurations import Configurations, configurations
from ...analysis.explore.grid import Grid as Grid
from ...analysis.explore.grid import make_grid
from ...analysis.explore.layout import labels
from ...analysis.explore.suggestions import baseline_choices as baseline_choices
from ...analysis.explore.suggestions import default_metrics as default_metrics
from ...analysis.explore.suggestions import suggest as suggest
from ...analysis.points.aggregation import Axis
from ...analysis.points.point_frame import Points
from ...analysis.points.selection import Where
from ...schemas.tables import Tables, avoid_title_clashes
from ..answer import Answer

if TYPE_CHECKING:
    from ...charts.chart import Chart
    from ...charts.reports.report import Section


def table(
    tables: Tables,
    metrics: Sequence[str],
    where: Where,
    by: Sequence[str] | None = None,
    *,
    pivot: str | None = None,
    baseline: Mapping[str, str] | None = None,
    sort: str | None = None,
) -> TableAnswer:
    """A row for each configuration. `sort` is a metric, which gets a column if it has none, or a condition."""
    baseline = baseline or {}
    also_by = [*filter(None, [pivot]), *baseline]

    def answer(spread: str | None) -> TableAnswer:
        rows, order = _rows(tables, list(metrics or default_metrics(tables, spread)), where, by, also_by, sort)
        return TableAnswer(make_grid(rows, spread, baseline, order), partial(answer, None) if spread else None)

    return answer(pivot)


def _rows(
    tables: Tables, metrics: list[str], where: Where, by: Sequence[str] | None, also_by: Sequence[str], sort: str | None
) -> tuple[Configurations, Axis | str | None]:
    """The configurations, and the axis or condition to sort them by."""
    sorts_by_condition = sort is not None and sort not in tables.metrics and bool(tables.choices(sort))
    position = None
    if sort and not sorts_by_condition:
        spellings = (metrics, [text.rpartition(":")[0] for text in metrics])  # `ttft` also means a column `ttft:p99`
        position = next((own.index(sort) for own in spellings if sort in own), len(metrics))
        metrics += [sort] if position == len(metrics) else []
    check_derivable(tables, metrics)
    rows = configurations(tables, metrics, where, by, also_by)
    return rows, rows.view.axes[position] if position is not None else sort if sort in rows.keys else None


@dataclass(frozen=True, eq=False, repr=False)
class TableAnswer(Answer):
    grid: Grid
    _unpivoted: Callable[[], TableAnswer] | None

    def to_dict(self) -> dict[str, Any]:
        """A pivot shapes only what is shown and exported."""
        return self._unpivoted().to_dict() if self._unpivoted else super().to_dict()

    @property
    def summary(self) -> str:
        return summary.of_grid(self.grid)

    @cached_property
    def caveats(self) -> list[Caveat]:
        grid = self.grid
        own = list(failed_runs.failure_caveats(grid.frame))
        if grid.unmatched_keys:
            finding = f"Some configurations also differ from their baselines in {labels(grid.unmatched_keys)}."
            own.append(Caveat("sides differ", finding, "A ratio may come from that: check each cell's trace."))
        return [*own, *caveats.of_view(grid.configurations.view)]

    @property
    def notes(self) -> list[str]:
        return [*self._layout_notes, *self.grid.configurations.view.notes]

    @property
    def footnotes(self) -> list[str]:
        return [*self._cut_note(self.grid.shown_height), *self._legend, *self.notes]

    @property
    def points(self) -> Points:
        return self.grid.configurations.points_of(self.grid.frame)

    @property
    def title(self) -> str:
        grid = self.grid
        subject = grid.axes[0].title() if len(grid.axes) == 1 else f"{len(grid.axes)} metrics"
        keys = [*grid.layout.columns, *filter(None, [grid.pivot])]
        return f"{subject} by {labels(keys) if 0 < len(keys) < 5 else 'configuration'}"

    @cached_property
    def charts(self) -> list[Chart]:
        """A picture of the table."""
        from ...charts.explore.grid import grid_chart

        return [grid_chart(self.grid, self.title, [*self._legend, *self._layout_notes])]

    @cached_property
    def display_table(self) -> pl.DataFrame:
        """The cells as they are shown: rounded, with their ratios, marks and failures."""
        from ...charts.explore.tables import condition_titles

        grid, rows = self.grid, self.grid.shown_rows()
        cells = {title: [str(row.cells[index]) for row in rows] for index, title in enumerate(grid.cell_titles)}
        titles = condition_titles(grid.layout.columns)
        conditions = {title: [row.conditions[index] for row in rows] for index, title in enumerate(titles)}
        return pl.DataFrame(avoid_title_clashes(conditions, cells) | cells)

    @property
    def extra_tables(self) -> dict[str, pl.DataFrame]:
        causes = self.grid.frame.drop_nulls("cause").select(Configuration="name", Cause="cause")
        return {"Failures": causes} if causes.height else {}

    def sections(self, *, with_chart: bool = True) -> list[Section]:
        """The table stands in the chart's place."""
        from ...charts.reports.report import MAX_ROWS

        main, *others = super().sections(with_chart=False)
        rows = main.table.head(MAX_ROWS)
        notes = [*self._cut_note(rows.height), *self._legend, *self.notes, self.charts[0].provenance.text]
        return [replace(main, table=rows, notes=notes), *others]

    def trace(self, name: str) -> Trace | None:
        """Where one configuration's values come from, or why it has none."""
        return failed_runs.trace(self.grid.configurations, name)

    @cached_property
    def _layout_notes(self) -> list[str]:
        return list(self.grid.notes())

    @property
    def _legend(self) -> list[str]:
        grid = self.grid
        has_best = any(grid.frame[axis.column("best")].any() for axis in grid.axes)
        cells = grid.height * len(grid.headings) - grid.frame["point"].null_count()
        has_gaps = any(grid.frame[axis.column()].count() < cells for axis in grid.axes)
        rivals = "its row" if grid.pivot else "its workload" if grid.frame["workload"].n_unique() > 1 else "its column"
        parts = [f"★ marks the best value of {rivals}."] if has_best else []
        return (
            [" ".join([*parts, *(["A dash means not measured."] if has_gaps else [])])] if has_best or has_gaps else []
        )

    def _cut_note(self, shown: int) -> list[str]:
        if shown == self.grid.height:
            return []
        return [f"The first {shown:,} of {self.grid.height:,} rows. CSV, Parquet and JSON have them all."]

    def _json_fields(self) -> dict[str, Any]:
        grid, frame = self.grid, self.grid.frame

        def by_axis(part: str) -> list[dict[str, Any]]:
            rows = frame.select(axis.column(part) for axis in grid.axes).iter_rows()
            keys = [axis.key for axis in grid.axes]
            return [{key: value for key, value in zip(keys, row, strict=True) if value is not None} for row in rows]

        fields: dict[str, Any] = {
            "conditions": grid.configurations.conditions(frame),
            "status": frame["status"],
            "n": frame["runs"],
            "values": by_axis("value"),
            **({"ratios": by_axis("ratio")} if grid.baseline else {}),
            "best": [[key for key, is_best in marks.items() if is_best] for marks in by_axis("best")],
            "failures": frame["failed"].list.len().fill_null(0),
            "cause": frame["cause"],
        }
        return {"rows": [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]}
