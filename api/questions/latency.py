"""How are a time's or a throughput's samples distributed?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from ...analysis.derived.offer import check_derivable
from ...analysis.explain import caveats, summaries
from ...analysis.explain.caveats import Caveat
from ...analysis.points import breakdown, distribution
from ...analysis.points.aggregation import Axis
from ...analysis.points.point_frame import Points
from ...analysis.points.selection import Where, varying_keys
from ...analysis.points.view import View, build_view, check_filters
from ...schemas.tables import Tables
from .. import defaults
from ..answer import Answer

if TYPE_CHECKING:
    from ...charts.chart import Chart


def latency(tables: Tables, metric: str, where: Where, by: Sequence[str]) -> LatencyAnswer:
    """One metric, split by the conditions and labels in `by` and pooled over all others."""
    check_derivable(tables, [metric])
    check_filters(tables, where)
    view = build_view(tables, [metric], where, by)
    view.require(view.axes[0])
    return LatencyAnswer(view, view.axes[0], by)


def default_latency(tables: Tables, where: Where) -> LatencyAnswer:
    metric = defaults.first_metric(defaults.time_metrics(defaults.as_measured(tables).metrics), "time or throughput")
    return latency(tables, metric, where, defaults.default_split(tables, metric, where))


@dataclass(frozen=True, eq=False, repr=False)
class LatencyAnswer(Answer):
    _view: View
    _axis: Axis
    _by: Sequence[str]

    @property
    def summary(self) -> str:
        return summaries.of_range(self.points, self._axis)

    @cached_property
    def caveats(self) -> list[Caveat]:
        return caveats.of_view(self._view)

    @property
    def notes(self) -> list[str]:
        return self._view.notes

    @property
    def footnotes(self) -> list[str]:
        return self.notes + self.percentiles.notes

    @property
    def points(self) -> Points:
        return self._view.points

    @cached_property
    def charts(self) -> list[Chart]:
        """One chart that has every point: its samples if they all have some, and otherwise its trials."""
        from ...charts.strip import trials_chart

        if self.points.where(self._axis.col("samples") == 0):
            return [trials_chart(self._view, self.points, self._axis)]
        return [self.samples_chart(self.default_colour)]

    @property
    def table(self) -> pl.DataFrame:
        return self.percentiles.table

    @cached_property
    def percentiles(self) -> Chart:
        from ...charts.distribution import percentile_table

        return percentile_table(self._view, self._axis, distribution.sample_kind(self._samples))

    @property
    def has_samples(self) -> bool:
        return not self._samples.is_empty()

    @property
    def has_distribution(self) -> bool:
        """Whether any point has several samples."""
        return self._samples["point"].is_duplicated().any()

    @cached_property
    def colour_keys(self) -> list[str]:
        """The conditions and labels with few enough values to colour the samples by."""
        from ...charts.theme import PALETTE

        keys = varying_keys(self._view.tables, [self._axis.metric.name])
        return [key for key, values in keys.items() if len(values) <= len(PALETTE)]

    @property
    def default_colour(self) -> str | None:
        from ...charts.theme import style
        from ...charts.thinning import first_rows

        key = distribution.mode_label(self._samples) or style(self._view.tables, first_rows(self.points)[0]).colour_key
        return key if key in self.colour_keys else None

    def samples_chart(self, colour_by: str | None) -> Chart:
        from ...charts.strip import samples_chart

        is_bimodal = any(caveat.kind == caveats.TWO_MODES for caveat in self.caveats)
        return samples_chart(self._view, self._axis, self._samples, colour_by, nearest_rank=is_bimodal)

    def unsampled_chart(self) -> Chart | None:
        """The trials of the points whose files state a summary but keep no samples."""
        from ...charts.strip import trials_chart

        points = self.points.where(self._axis.col("samples") == 0)
        return trials_chart(self._view, points, self._axis) if points else None

    def step_charts(self) -> list[Chart]:
        """Where a step's time goes. If the answer is about steps, its split and basis apply."""
        from ...charts.breakdown import breakdown_chart

        tables, where, metric = self._view.tables, self._view.where, self._axis.metric
        if "step_time" in (metric.name, metric.part_of):
            return list(map(breakdown_chart, breakdown.step_time(tables, where, self._by, self._axis.bases[0])))
        return list(map(breakdown_chart, breakdown.step_time(tables, where)))

    def ecdf_chart(self) -> Chart:
        from ...charts.distribution import ecdf_chart

        return ecdf_chart(self._view, self._axis, self._samples)

    @cached_property
    def trend_columns(self) -> dict[str, str]:
        """What the samples can be drawn against, with a title for each."""
        return distribution.covariates(self._samples_with_tokens)

    def trend_chart(self, column: str) -> Chart:
        from ...charts.distribution import trend_chart

        return trend_chart(self._view, self._axis, self._samples_with_tokens, column, self.trend_columns[column])

    @cached_property
    def _samples(self) -> pl.DataFrame:
        return distribution.sample_rows(self.points, self._axis)

    @cached_property
    def _samples_with_tokens(self) -> pl.DataFrame:
        return distribution.with_token_counts(self._view.tables, self._samples)
