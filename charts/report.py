"""What goes into the report of a study, and into that of a comparison."""

from contextlib import suppress
from functools import partial

import polars as pl

from ..analysis.compare.comparison import Comparison
from ..analysis.explain import caveats, decisions, doubts
from ..analysis.optimize.pick import Pick
from ..analysis.points.selection import Where
from ..schemas.errors import ViewError
from ..schemas.tables import SOURCE, STUDY, Tables
from . import panels
from .forest import forest_chart
from .reports.render import Report, Section


def of_study(tables: Tables, sources: pl.DataFrame, where: Where, picked: Pick | None = None) -> Report:
    """The pick, if there is one, and what each chart page opens on. `sources` is from `reads.sources`."""
    sections = []
    if picked:
        words = [*decisions.of_pick(picked), *decisions.of_loads(picked)]
        limits = [f"Limits: {'; '.join(limit.text for limit in picked.limits)}."] if picked.limits else []
        table, notes = decisions.pick_table(picked), limits + picked.view.notes
        sections.append(Section("Pick", words, doubts.of_pick(picked), None, table, notes))
    for part in (partial(panels.of_tradeoff, picked=picked), panels.of_memory, panels.of_latency, panels.of_quality):
        with suppress(ViewError):  # it measured nothing of the kind, or the filters left none
            sections.append(_section(part(tables, where)))
    if not sections:
        sections.append(
            Section("Results", [f"No finished trial{' within the filters' * bool(where)} has a figure to chart."])
        )
    return Report(", ".join(tables.condition_values["study"]), [*sections, _sources(tables, sources)])


def of_comparison(found: Comparison, sources: pl.DataFrame) -> Report:
    chart = forest_chart(found) if found.pairs else None
    words, notes = decisions.of_comparison(found), decisions.comparison_notes(found) + found.view.notes
    sections = [Section("Verdicts", words, doubts.of_comparison(found), chart, decisions.pair_table(found), notes)]
    if found.unmatched:
        sections.append(Section("Without a partner", table=decisions.unmatched_table(found)))
    return Report(found.title, [*sections, _sources(found.view.tables, sources)])


def _section(panel: panels.Panel) -> Section:
    summary = panel.summary() if panel.summary else None
    rows, notes = (
        (summary or panel.chart).rows.drop("Source").collect(),
        panel.notes + (summary.notes if summary else []),
    )
    return Section(panel.chart.title, [panel.finding], caveats.of(panel.view), panel.chart, rows, notes)


def _sources(tables: Tables, sources: pl.DataFrame) -> Section:
    used = sources.join(
        tables.trials.select(study=pl.col(STUDY).cast(pl.String), name=pl.col(SOURCE).cast(pl.String)),
        on=["study", "name"],
        how="semi",
        maintain_order="left",
    )
    table = used.select(File="name", Study="study", Format="reader", Trials="trials", **{"SHA-256": "sha256"})
    notes = [*used["credit"].drop_nulls(), *(note for notes in used["notes"].to_list() for note in notes)]
    return Section("Sources", table=table, notes=notes)
