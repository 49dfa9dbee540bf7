"""Reports: the answers about a study or a comparison, and their sources, in one file."""

from contextlib import suppress
from dataclasses import replace

import polars as pl

from ..analysis.points.selection import Where
from ..analysis.points.view import check_filters
from ..charts.reports.report import Report, Section
from ..schemas import examples
from ..schemas.errors import ViewError
from ..schemas.tables import SOURCE, STUDY, Tables
from .answer import Answer
from .questions.compare import ComparisonAnswer
from .questions.frontier import default_frontier
from .questions.latency import default_latency
from .questions.memory import default_memory
from .questions.pick import PickAnswer
from .questions.quality import default_quality
from .studies import Catalog


def view_report(catalog: Catalog, *answers: Answer) -> Report:
    """Exactly these answers, then their sources. A pick before a trade-off is marked on that chart, and has none."""
    sections = []
    for answer in answers:
        sections += answer.sections(with_chart=answer is answers[-1] or not isinstance(answer, PickAnswer))
    return _with_sources(catalog, sections, pl.concat(answer.points.files() for answer in answers))


def study_report(catalog: Catalog, tables: Tables, where: Where, pick: PickAnswer | None = None) -> Report:
    """The pick if there is one, then the default trade-off, memory, latency and quality."""
    check_filters(tables, where)
    # The trade-off's chart marks the pick, so the pick needs none of its own.
    sections = pick.sections(with_chart=False) if pick else []
    with suppress(ViewError):  # it measured nothing of the kind, or the filters left none
        frontier = default_frontier(tables, where, pick)
        # Markdown has no chart, so it gets the full table, with the range of the repeats.
        sections += [replace(section, table=frontier.table.drop("Source")) for section in frontier.sections()]
    for question in (default_memory, default_latency, default_quality):
        with suppress(ViewError):
            sections += question(tables, where).sections()
    if not sections:
        within = " within the filters" if where else ""
        sections.append(Section("Results", f"No finished trial{within} has a value to chart."))
    return _with_sources(catalog, sections, _files(tables))


def comparison_report(catalog: Catalog, comparison: ComparisonAnswer) -> Report:
    verdicts, *unmatched = comparison.sections()
    sections = [replace(verdicts, heading="Verdicts"), *unmatched]
    return replace(_with_sources(catalog, sections, _files(comparison.result.view.tables)), title=comparison.title)


def _files(tables: Tables) -> pl.DataFrame:
    return tables.trials.select(study=pl.col(STUDY).cast(pl.String), name=pl.col(SOURCE).cast(pl.String))


def _with_sources(catalog: Catalog, sections: list[Section], files: pl.DataFrame) -> Report:
    """A report named after the studies of these files, which it lists last."""
    studies = sorted(files["study"].unique())
    if not studies:  # every trial failed
        return Report(sections[0].heading, sections)
    sources = catalog.sources(studies).join(files, on=["study", "name"], how="semi", maintain_order="left")
    table = sources.select(File="name", Study="study", Format="reader", Trials="trials", **{"SHA-256": "sha256"})
    notes = [*sources["credit"].drop_nulls(), *(note for notes in sources["notes"].to_list() for note in notes)]
    return Report(", ".join(map(examples.title, studies)), [*sections, Section("Sources", table=table, notes=notes)])
