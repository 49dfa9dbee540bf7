"""What every question returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from ..analysis.explain.caveats import Caveat
from ..analysis.points.point_frame import Points
from ..analysis.points.selection import Where as Where
from ..schemas.strict_json import to_strict_json

if TYPE_CHECKING:
    import altair as alt

    from ..charts.chart import Chart
    from ..charts.reports.report import Section


class Answer(ABC):
    """The answer to one question: a summary, a table, a chart, and the caveats and notes that go with them."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """The answer in a few sentences."""

    @property
    @abstractmethod
    def caveats(self) -> list[Caveat]:
        """Reasons to distrust the answer, each with a remedy."""

    @property
    @abstractmethod
    def notes(self) -> list[str]:
        """What was pooled, joined or left out."""

    @property
    @abstractmethod
    def points(self) -> Points:
        """The points that the answer is about."""

    @property
    @abstractmethod
    def charts(self) -> list[Chart]:
        """The charts, the main one first, each with its exportable table and its sources."""

    @cached_property
    def chart(self) -> alt.LayerChart | alt.ConcatChart | None:
        """The main chart for Altair, with its title, sources and caveats. None if there is nothing to draw."""
        from ..charts.export import to_altair

        return to_altair(self.charts[0]) if self.charts else None

    @property
    def table(self) -> pl.DataFrame:
        """The unrounded values, with their units in the column names."""
        return self.charts[0].table if self.charts else pl.DataFrame()

    @property
    def display_table(self) -> pl.DataFrame:
        """The table that a terminal, a report and a notebook show."""
        return self.table.drop("Source", strict=False)

    @property
    def extra_tables(self) -> dict[str, pl.DataFrame]:
        """Tables to show after that one, by heading."""
        return {}

    @property
    def footnotes(self) -> list[str]:
        """What is shown under the table: the notes, and anything else that a reader needs."""
        return self.notes

    @property
    def title(self) -> str:
        return self.charts[0].title

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`: plain values, in the registry's units."""
        remarks = {"caveats": [vars(caveat) for caveat in self.caveats], "notes": self.notes}
        fields: dict[str, Any] = to_strict_json(self._json_fields() | remarks)
        return fields

    def sections(self, *, with_chart: bool = True) -> list[Section]:
        """Lay the answer out as sections of a report."""
        from ..charts.reports.report import Section

        chart = next(iter(self.charts), None) if with_chart else None
        main = Section(self.title, self.summary, self.caveats, chart, self.display_table, self.footnotes)
        return [main, *(Section(heading, table=table) for heading, table in self.extra_tables.items())]

    def _json_fields(self) -> dict[str, Any]:
        return {"points": [{"conditions": point.conditions, "values": point.values} for point in self.points]}

    def _repr_html_(self) -> str:
        from ..charts.reports.report import html_fragment

        return html_fragment(self.sections())

    def __repr__(self) -> str:
        return "\n".join([self.summary, *(f"Caveat: {caveat}" for caveat in self.caveats)])
