"""Reports: the answers about a study or a comparison, and their sources, in one file."""

from contextlib import suppress
from dataclasses import replace

import polars as pl

from ..analysis.points.selection import Where
from ..analysis.points.view import check_filters
from ..charts.reports.report import Report, Section
from ..schemas.errors import ViewError
from ..schemas.tables import SOURCE, STUDY, Tables
from .questions.compare import ComparisonAnswer
from .questions.frontier import FrontierAnswer, default_frontier
from .questions.latency import default_latency
from .questions.memory import default_memory
from .questions.pick import PickAnswer
from .questions.quality import default_quality
from .studies import Catalog


def study_report(
    catalog: Catalog,
    tables: Tables,
    where: Where,
    pick: PickAnswer | None = None,
    frontier: FrontierAnswer | None = None,
) -> Report:
    """The pick if there is one, this trade-off or the default one, then the default memory, latency and quality."""
    check_filters(tables, where)
    # The trade-off's chart marks the pick, so the pick needs none of its own.
    sections = pick.sections(with_chart=False) if pick else []
    with suppress(ViewError):  # it measured nothing of the kind, or the filters left none
        frontier = frontier or default_frontier(tables, where, pick)
        # Markdown has no chart, so it gets the full table, with the range of the repeats.
        sections += [replace(section, table=frontier.table.drop("Source")) for section in frontier.sections()]
    for question in (default_memory, default_latency, default_quality):
        with suppress(ViewError):
            sections += question(tables, where).sections()
    if not sections:
        within = " within the filters" if where else ""
        sections.append(Section("Results", f"No finished trial{within} has a value to chart."))
    return Report(", ".join(tables.condition_values["study"]), [*sections, _sources(catalog, tables)])


def comparison_report(catalog: Catalog, comparison: ComparisonAnswer) -> Report:
    verdicts, *unmatched = comparison.sections()
    sources = _sources(catalog, comparison.result.view.tables)
    return Report(comparison.title, [replace(verdicts, heading="Verdicts"), *unmatched, sources])


def _sources(catalog: Catalog, tables: Tables) -> Section:
    used = tables.trials.select(study=pl.col(STUDY).cast(pl.String), name=pl.col(SOURCE).cast(pl.String))
    sources = catalog.sources(tables.condition_values["study"])
    sources = sources.join(used, on=["study", "name"], how="semi", maintain_order="left")
    table = sources.select(File="name", Study="study", Format="reader", Trials="trials", **{"SHA-256": "sha256"})
    notes = [*sources["credit"].drop_nulls(), *(note for notes in sources["notes"].to_list() for note in notes)]
    return Section("Sources", table=table, notes=notes)
