"""Is a candidate better or worse than a baseline?"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from ...analysis.compare import comparison as analysis
from ...analysis.compare import gate
from ...analysis.compare.comparison import DEFAULT_TOLERANCE, Comparison
from ...analysis.compare.gate import Check
from ...analysis.compare.pairs import Pair
from ...analysis.derived.offer import check_derivable
from ...analysis.derived.tables import as_measured
from ...analysis.explain import caveats, summaries
from ...analysis.explain.caveats import Caveat
from ...analysis.history.periods import with_periods
from ...analysis.points.aggregation import Axis
from ...analysis.points.names import in_words
from ...analysis.points.point_frame import Points
from ...analysis.points.selection import Where
from ...analysis.points.view import check_filters
from ...schemas.tables import Tables
from ..answer import Answer

if TYPE_CHECKING:
    from ...charts.chart import Chart

__all__ = ["DEFAULT_TOLERANCE", "Check", "ComparisonAnswer", "compare"]

FIRST_ROWS = 10  # of the table, which a Markdown report opens on


def compare(
    tables: Tables,
    baseline: Mapping[str, str],
    candidate: Mapping[str, str],
    metrics: Sequence[str],
    where: Where,
    tolerance: float = DEFAULT_TOLERANCE,
    *,
    strict: bool = False,
) -> ComparisonAnswer:
    """Judge the candidate against the baseline. With no `metrics`, compare all where higher or lower is better."""
    check_derivable(tables, metrics)
    check_filters(tables, where)
    tables = tables if metrics else as_measured(tables)  # or a change in TPOT would count again as user throughput
    tables = with_periods(tables, baseline, candidate, where)
    return ComparisonAnswer(analysis.compare(tables, baseline, candidate, metrics, where, tolerance), strict)


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonAnswer(Answer):
    result: Comparison
    _strict: bool

    @cached_property
    def check(self) -> Check:
        """The comparison as a gate: the exit status of `compare --check`, and the reasons for it."""
        return gate.check(self.result, strict=self._strict)

    @property
    def title(self) -> str:
        return self.result.title

    @property
    def summary(self) -> str:
        return " ".join(summaries.of_comparison(self.result))

    @cached_property
    def caveats(self) -> list[Caveat]:
        return caveats.of_comparison(self.result)

    @property
    def notes(self) -> list[str]:
        return summaries.comparison_notes(self.result)

    @property
    def points(self) -> Points:
        return self.result.view.points

    @cached_property
    def charts(self) -> list[Chart]:
        from ...charts.forest import forest_chart

        return [forest_chart(self._largest_first)] if self.result.pairs else []

    @property
    def display_table(self) -> pl.DataFrame:
        """A row for each pair, the largest changes first. Values are text, each in its own unit."""
        pairs = self._largest_first.pairs
        axes = [pairs.axes[index] for index in pairs.frame["axis"]]
        intervals = pairs.frame.select("effect_low", "effect_high").iter_rows()
        columns = {
            "Metric": pairs.of_axis(lambda axis: axis.label),
            "Conditions": pl.col("name"),
            "Basis": pairs.of_axis(_basis_if_ambiguous),
            "Baseline": _texts(map(Axis.format, axes, pairs.frame["before"])),
            "Candidate": _texts(map(Axis.format, axes, pairs.frame["after"])),
            "Change": _texts(map(summaries.format_percent, pairs.frame["effect"]))
            + pairs.of_axis(lambda axis: f" in {axis.metric.judged_as}" if axis.metric.judged_as else ""),
            "95% interval": _texts("" if None in ends else summaries.format_interval(ends) for ends in intervals),
            "Verdict": pl.col("verdict"),
            "Runs": pl.format("{} and {}", "before_runs", "after_runs"),
            "Why": pl.when(pl.col("reason") != "").then("reason").otherwise("method"),
        }
        return _without_empty_columns(pairs.frame.select(**columns))

    @property
    def extra_tables(self) -> dict[str, pl.DataFrame]:
        rows = [
            {
                "Side": entry.side.value,
                "Metric": entry.axis.label if entry.axis else "",
                "Conditions": in_words(entry.conditions),
                "Basis": _basis_if_ambiguous(entry.axis),
                "Verdict": "worse" if entry.is_worse else "",
                "Why": entry.reason,
            }
            for entry in self.result.unmatched
        ]
        return {"Unmatched results": _without_empty_columns(pl.DataFrame(rows))} if rows else {}

    @cached_property
    def _largest_first(self) -> Comparison:
        return replace(self.result, pairs=self.result.pairs.largest_first(FIRST_ROWS))

    def _json_fields(self) -> dict[str, Any]:
        unmatched = [
            {
                "side": entry.side,
                "conditions": entry.conditions,
                "metric": entry.axis and entry.axis.metric.name,
                "basis": entry.axis and entry.axis.basis,
                "reason": entry.reason,
                "verdict": "worse" if entry.is_worse else None,
            }
            for entry in self.result.unmatched
        ]
        pairs = list(map(_json_pair, self.result.pairs))
        check = {"status": int(self.check.status), "reasons": self.check.reasons}
        return {"pairs": pairs, "unmatched": unmatched, "tolerance": self.result.tolerance, "check": check}


def _json_pair(pair: Pair) -> dict[str, Any]:
    change, metric = pair.change, pair.axis.metric
    fields = {
        "conditions": pair.conditions,
        "metric": metric.name,
        "stat": pair.axis.stat,
        "basis": pair.axis.basis,
        "baseline": change.before,
        "candidate": change.after,
        "change": change.relative,
        "interval": change.interval,
        "verdict": pair.verdict,
        "reason": pair.reason,
        "method": change.method,
        "runs": pair.runs,
        "differences": pair.differences,
    }
    if other := metric.judged_as:
        fields |= {f"{other}_change": change.effect, f"{other}_interval": change.effect_interval}
    return fields


def _basis_if_ambiguous(axis: Axis | None) -> str:
    return axis.basis or "" if axis and axis.has_other_bases else ""


def _texts(texts: Iterable[str]) -> pl.Expr:
    return pl.lit(pl.Series(list(texts), dtype=pl.String))


def _without_empty_columns(table: pl.DataFrame) -> pl.DataFrame:
    return table.select(column for column in table if (column != "").any())
