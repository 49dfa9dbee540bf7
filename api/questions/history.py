"""When did a metric change, and is the latest build worse?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from ...analysis.compare.comparison import DEFAULT_TOLERANCE
from ...analysis.compare.gate import Check
from ...analysis.derived.offer import check_derivable
from ...analysis.derived.tables import as_measured
from ...analysis.explain import history as words
from ...analysis.explain.caveats import Caveat
from ...analysis.explain.caveats.histories import of_history
from ...analysis.history.changes import effect_of
from ...analysis.history.series import Change, History, Series, find_history
from ...analysis.history.timeline import ordered_keys
from ...analysis.points.names import label_in_sentence
from ...analysis.points.point_frame import Points, join_names
from ...analysis.points.selection import Where
from ...analysis.points.view import check_filters
from ...schemas.conditions import is_workload
from ...schemas.errors import ViewError
from ...schemas.metrics import metric, sort_metrics
from ...schemas.tables import Tables
from ..answer import Answer

if TYPE_CHECKING:
    from ...charts.chart import Chart

__all__ = ["DEFAULT_TOLERANCE", "Change", "HistoryAnswer", "Series", "along_choices", "history"]


def history(
    tables: Tables, metrics: Sequence[str], where: Where, along: str | None = None, tolerance: float = DEFAULT_TOLERANCE
) -> HistoryAnswer:
    """Find each series' changes, and judge its latest build. With no `metrics`, take all that have a direction."""
    check_derivable(tables, metrics)
    check_filters(tables, where)
    names = list(dict.fromkeys(metrics)) or _default_metrics(as_measured(tables))
    return HistoryAnswer(find_history(tables, names, where, along, tolerance))


def along_choices(tables: Tables) -> list[str]:
    """The conditions that a history might run along, the likeliest first."""
    others = (key for key in tables.condition_values if tables.varies(key) and not is_workload(key))
    return list(dict.fromkeys([*ordered_keys(tables), *others]))


@dataclass(frozen=True, eq=False, repr=False)
class HistoryAnswer(Answer):
    result: History

    @cached_property
    def check(self) -> Check:
        """The latest build as a gate: the exit status of `history --check`, and the reasons for it."""
        return words.check(self.result)

    @property
    def title(self) -> str:
        return f"History by {label_in_sentence(self.result.order.key)}"

    @property
    def summary(self) -> str:
        return words.summary(self.result, self.check)

    @cached_property
    def caveats(self) -> list[Caveat]:
        return of_history(self.result)

    @cached_property
    def notes(self) -> list[str]:
        return words.notes(self.result)

    @property
    def points(self) -> Points:
        return self.result.by_urgency[0].track.view.points

    @cached_property
    def charts(self) -> list[Chart]:
        """The chart of the metric that most needs attention."""
        return [self.chart_of(self.by_metric[0])]

    @cached_property
    def by_metric(self) -> list[list[Series]]:
        """Each metric's series. Those that most need attention come first."""
        groups: dict[object, list[Series]] = {}
        for series in self.result.by_urgency:
            groups.setdefault(series.track, []).append(series)
        return list(groups.values())

    def chart_of(self, series: Sequence[Series], chosen: Change | None = None, *, low: bool = False) -> Chart:
        """A chart of some series of one metric. A `low` one leaves room on the screen for a list above it."""
        from ...charts.history import history_chart

        return history_chart(self.result, series, lambda: self.caveats, self.notes, chosen, low=low)

    @property
    def table(self) -> pl.DataFrame:
        """A row for each build of each series, unrounded, with its level."""
        from ...charts.history import build_table

        return pl.concat([build_table(self.result, track) for track in self.result.levels], how="diagonal").collect()

    @property
    def display_table(self) -> pl.DataFrame:
        """A row for each series, on its latest build."""
        rows = []
        for series in self.result.by_urgency:
            axis, has_run = series.track.axis, series.state == "ran"
            rows.append(
                {
                    "Series": series.name,
                    "Builds": f"{series.builds:,}",
                    "Level": axis.format(series.level),
                    "Latest": axis.format(series.value) if has_run else series.state,
                    "Change": words.format_effect(series, series.effect) if has_run and series.builds > 1 else "",
                    "Verdict": series.latest,
                }
            )
        return pl.DataFrame(rows)

    @cached_property
    def changes_by_name(self) -> dict[str, tuple[Series, Change]]:
        """The changes in the order of `change_table`, each under the name that a click on the chart gives."""
        return {words.change_name(self.result, *entry): entry for entry in self.result.changes}

    @cached_property
    def change_table(self) -> pl.DataFrame:
        """A row for each change, the worst first."""
        names, rows = self.result.order.builds, []
        for series, change in self.result.changes:
            axis = series.track.axis
            rows.append(
                {
                    "Series": series.name,
                    "At": " to ".join(names[end] for end in change.ends) if change.is_drift else names[change.at],
                    "Before": axis.format(change.before),
                    "After": axis.format(change.after),
                    "Change": words.format_effect(series, change.effect),
                    "In one build": "drift" if change.is_drift else words.format_effect(series, change.end_effect),
                    "Verdict": change.verdict,
                    "Also changed": words.format_differences(change),
                }
            )
        table = pl.DataFrame(rows)
        return table.select(column for column in table if (column != "").any())

    @property
    def extra_tables(self) -> dict[str, pl.DataFrame]:
        return {"Changes": self.change_table} if self.result.changes else {}

    def describe(self, series: Series, change: Change) -> list[str]:
        """A change in a few lines: its size, the builds on either side, and what else differed between them."""
        axis, names = series.track.axis, self.result.order.builds
        before, after = (
            f"{names[position]}: {axis.format(value)} ({file})"
            for position, value, file in zip(change.ends, change.end_values, change.end_files, strict=True)
        )
        differences = words.format_differences(change)
        return [
            f"{series.name} {words.describe_change(self.result, series, change)}.",
            f"From {before}",
            f"To {after}, a change of {words.format_effect(series, change.end_effect)}",
            f"Also changed: {differences}" if differences else "No other stated condition changed between them.",
        ]

    def _json_fields(self) -> dict[str, Any]:
        result = self.result
        return {
            "series": [_json_series(result, series) for series in result.series],
            "along": result.order.key,
            "latest_build": result.latest_build,
            "tolerance": result.tolerance,
            "check": {"status": int(self.check.status), "reasons": self.check.reasons},
        }


def _default_metrics(tables: Tables) -> list[str]:
    """Those with a direction. NLL stands for the perplexity of the same trials."""
    trials = tables.trials_by_metric
    restated = {
        other for name in trials if (other := metric(name).log_of) and len(trials.get(other, ())) <= len(trials[name])
    }
    names = [name for name in sort_metrics(trials) if name not in restated]
    directed = [name for name in names if metric(name).better]
    if names and not directed:
        raise ViewError(
            f"Neither higher nor lower is known to be better for {join_names(names)}, so no build can be called worse. "
            f"To see when one changed, choose it, as with --metric {names[0]}."
        )
    return directed


def _json_series(result: History, series: Series) -> dict[str, Any]:
    axis, order, has_run = series.track.axis, result.order, series.state == "ran"
    changes = [
        {
            "at": order.builds[change.at],
            "before": change.before,
            "after": change.after,
            "change": effect_of(change.before, change.after, is_ratio=False),
            "verdict": change.verdict,
            "kind": "drift" if change.is_drift else "step",
            "builds": [order.builds[end] for end in change.ends],
            "build_values": change.end_values,
            "build_change": effect_of(*change.end_values, is_ratio=False),
            "periods": [order.range_text(*change.old), order.range_text(*change.new)],
            "differences": change.differences,
        }
        for change in series.changes
    ]
    return {
        "conditions": series.conditions,
        "metric": axis.metric.name,
        "stat": axis.stat,
        "basis": axis.basis,
        "latest": series.latest,
        "state": series.state,
        "n": series.builds,
        "level": series.level,
        "value": series.value if has_run else None,
        "changes": changes,
    }
