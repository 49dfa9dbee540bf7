"""What goes into the report of a study, and into that of a comparison."""

from collections.abc import Iterator
from contextlib import suppress

import polars as pl

from ..analysis import caveats, decisions, defaults, distribution, doubts, findings
from ..analysis.compare import Comparison
from ..analysis.frontier import tradeoff
from ..analysis.pick import Pick
from ..analysis.points import View, build
from ..analysis.repeats import Where
from ..schemas.errors import ViewError
from ..schemas.tables import Tables
from .document import Report, Section
from .exhibit import Exhibit
from .forest import forest_chart
from .rows import repeats_chart, strip_chart
from .samples import percentile_table
from .sweep import sweep_chart
from .tradeoff import tradeoff_chart


def of_study(tables: Tables, sources: pl.DataFrame, where: Where, picked: Pick | None = None) -> Report:
    """The pick, if there is one, and what each chart page opens on. `sources` is from `reads.sources`."""
    sections = []
    if picked:
        words = [*decisions.of_pick(picked), *decisions.of_loads(picked)]
        limits = [f"Limits: {'; '.join(limit.text for limit in picked.limits)}."] if picked.limits else []
        table, notes = decisions.pick_table(picked), limits + picked.view.notes
        sections.append(Section("Pick", words, doubts.of_pick(picked), None, table, notes))
    for part in (_tradeoff, _memory, _latency, _quality):
        with suppress(ViewError):  # the filters left nothing of it
            sections += part(tables, where, picked)
    if not sections:
        sections.append(
            Section("Results", [f"No finished trial{' within the filters' * bool(where)} has a figure to chart."])
        )
    return Report(", ".join(tables.values_of["study"]), [*sections, _sources(tables, sources)])


def of_comparison(found: Comparison, sources: pl.DataFrame) -> Report:
    chart = forest_chart(found) if found.pairs else None
    words, notes = decisions.of_comparison(found), decisions.comparison_notes(found) + found.view.notes
    sections = [Section("Verdicts", words, doubts.of_comparison(found), chart, decisions.pair_table(found), notes)]
    if found.unmatched:
        sections.append(Section("Without a partner", table=decisions.unmatched_table(found)))
    return Report(found.title, [*sections, _sources(found.view.tables, sources)])


def _tradeoff(tables: Tables, where: Where, picked: Pick | None) -> Iterator[Section]:
    if pair := defaults.pair(tables):
        view = build(tables, [*pair, *filter(None, [defaults.third(tables, *pair)])], where)
        found = tradeoff(view, *view.axes[:2])
        chart = tradeoff_chart(found, next(iter(view.axes[2:]), None), chosen=picked)
        yield _section(chart, findings.frontier(found), view, found.notes)


def _memory(tables: Tables, where: Where, _: Pick | None) -> Iterator[Section]:
    for name in defaults.memory_metrics(tables.trials_of)[:1]:
        view = build(
            tables, [name, *defaults.partners(tables, name, defaults.time_metrics(tables.trials_of))[:1]], where
        )
        axis = view.axes[0]
        view.require(axis)
        points, key = view.having(axis), defaults.sweep(tables, name)
        chart = sweep_chart(view, points, axis, key) if key else repeats_chart(view, points, axis)
        saving = findings.saving(view, *view.axes) if view.axes[1:] else None
        yield _section(chart, saving or findings.best(points, axis), view)


def _latency(tables: Tables, where: Where, _: Pick | None) -> Iterator[Section]:
    for name in defaults.time_metrics(tables.trials_of)[:1]:
        view = build(tables, [name], where, distribution.default_split(tables, name, where))
        axis = view.axes[0]
        view.require(axis)
        points, samples = view.having(axis), distribution.sample_rows(view, axis)
        if all(point.figures[axis].samples for point in points):
            chart = strip_chart(view, axis, samples, distribution.mode_label(samples), rank=False)
        else:
            chart = repeats_chart(view, points, axis)
        table = percentile_table(view, axis, distribution.noun(samples))
        yield _section(chart, findings.best(points, axis), view, view.notes + table.notes, table.table)


def _quality(tables: Tables, where: Where, _: Pick | None) -> Iterator[Section]:
    for name in defaults.quality_metrics(tables.trials_of)[:1]:
        view = build(tables, [name], where)
        axis = view.axes[0]
        view.require(axis)
        yield _section(repeats_chart(view, view.points, axis), findings.best(view.points, axis), view)


def _section(
    chart: Exhibit, finding: str, view: View, notes: list[str] | None = None, table: pl.DataFrame | None = None
) -> Section:
    rows = (chart.table if table is None else table).drop("Source")
    return Section(chart.title, [finding], caveats.of(view), chart, rows, notes or view.notes)


def _sources(tables: Tables, sources: pl.DataFrame) -> Section:
    used = sources.join(
        tables.trials.select("study", name="source"), on=["study", "name"], how="semi", maintain_order="left"
    )
    table = used.select(File="name", Study="study", Format="reader", Trials="trials", **{"SHA-256": "sha256"})
    notes = [*used["credit"].drop_nulls(), *(note for notes in used["notes"].to_list() for note in notes)]
    return Section("Sources", table=table, notes=notes)
