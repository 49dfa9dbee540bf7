"""A report's sections, and the report as one HTML or Markdown file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl
import vl_convert

from ...analysis.explain.caveats import Caveat
from ...schemas.units import format_cell
from ..chart import Chart
from ..export import Format, standalone
from .templates import render

MAX_ROWS = 200


@dataclass(frozen=True)
class Section:
    heading: str
    summary: str = ""
    caveats: Sequence[Caveat] = ()
    chart: Chart | None = None
    table: pl.DataFrame = field(default_factory=pl.DataFrame)
    notes: Sequence[str] = ()

    @property
    def svg(self) -> str:
        """The chart, drawn beforehand so that the file runs no script."""
        return vl_convert.vegalite_to_svg(standalone(self.chart, captioned=False)) if self.chart else ""

    @cached_property
    def rows(self) -> list[list[str]]:
        return [list(map(format_cell, row)) for row in self.table.head(MAX_ROWS).iter_rows()]

    @property
    def footnotes(self) -> list[str]:
        notes = [*self.notes, *([self.chart.provenance.text] if self.chart else [])]
        if self.table.height > MAX_ROWS:
            notes.insert(0, f"The table has the first {MAX_ROWS} of {self.table.height:,} rows.")
        return list(dict.fromkeys(notes))


@dataclass(frozen=True)
class Report:
    title: str
    sections: list[Section]


def html_fragment(sections: Sequence[Section]) -> str:
    """Sections as HTML to embed in a notebook."""
    return render("sections.html", sections=sections)


FORMATS: dict[str, Format[Report]] = {
    "html": Format("HTML", "text/html", lambda report: render("report.html", **vars(report)).encode()),
    "md": Format("Markdown", "text/markdown", lambda report: render("report.md", **vars(report)).encode()),
}
