"""A chart together with what makes it citable: its title, its table and its sources."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, cast

import altair as alt
import polars as pl

from ..analysis.explain import caveats, trace
from ..analysis.explain.caveats import Caveat
from ..analysis.points.aggregation import Axis
from ..analysis.points.point_frame import Points, join_names
from ..analysis.points.selection import is_basis_key
from ..analysis.points.view import View
from ..schemas.conditions import condition
from ..schemas.tables import SOURCE, STUDY
from . import fitting
from .theme import Row

CLICKED = "clicked"  # the name of the selection that a click on a point makes; its field is the point's name


@dataclass(frozen=True)
class Provenance:
    text: str  # the bases, filters, files and credits
    notes: list[str]  # the view's. A page shows them once, and every export repeats them.
    caveats: Callable[[], list[Caveat]]  # likewise, and computed only when an export needs them


@dataclass(frozen=True)
class Chart:
    title: str
    spec: dict[str, Any]  # Vega-Lite, with no title or width
    rows: pl.LazyFrame  # lazy, since a page shows only the first of a million
    provenance: Provenance
    notes: list[str] = field(default_factory=list)  # on how to read it
    panels: Sequence["Chart"] = ()  # if `spec` puts several side by side. A page lays them out to suit its width.

    @cached_property
    def table(self) -> pl.DataFrame:
        return self.rows.collect()

    def first_screen(self) -> tuple[dict[str, Any], int]:
        """The spec with only the rows that fit on a page's first screen, and how many it leaves out."""
        spec = fitting.first_screen(self.spec)
        return spec, len(fitting.row_names(self.spec)) - len(fitting.row_names(spec))

    @property
    def caption(self) -> list[str]:
        """Everything that must travel with an export."""
        return [self.provenance.text, *map(str, self.provenance.caveats()), *self.provenance.notes, *self.notes]


def make_chart(
    title: str,
    layers: Sequence[alt.Chart],
    height: float,
    table: pl.LazyFrame,
    provenance: Provenance,
    notes: Iterable[str] = (),
) -> Chart:
    """Combine layers into a chart."""
    # Altair would walk every row of data, so it gets only the datasets' names. The tests validate whole charts.
    datasets: dict[str, list[Row]] = {}
    layers = [layer.copy(deep=False) for layer in layers]
    for layer in layers:
        rows = cast(dict[str, list[Row]], layer.data)["values"]
        name = f"data-{zlib.crc32(repr(rows).encode()):x}-{len(datasets)}"
        datasets[name], layer.data = rows, alt.NamedData(name)
    # `alt.layer` would copy each of them several times.
    units = [layer.to_dict(validate=False, context={"top_level": False}) for layer in layers]
    spec = {"$schema": alt.SCHEMA_URL, "layer": units, "height": height, "datasets": datasets}
    return Chart(title, fitting.fit(spec), table, provenance, list(notes))


def provenance(view: View, points: Points, axes: Iterable[Axis]) -> Provenance:
    axes = list(dict.fromkeys(axes))
    sentences = [f"Basis of {axis.metric.label}: {axis.basis}." for axis in axes if axis.basis]
    for key, values in view.where.items():
        filtered = [axis.metric.label for axis in axes if key not in axis.selection.unused_filters]
        if filtered and not is_basis_key(key):
            scope = f", for {' and '.join(filtered)}" if len(filtered) < len(axes) else ""
            sentences.append(f"Only {condition(key).label}: {' or '.join(values)}{scope}.")
    members = points.members()
    names, studies = (members[column].unique().sort() for column in (SOURCE, STUDY))
    files = join_names(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1:,} more files"
    sentences += [f"Source: {files} (study {join_names(studies, 3)}).", *trace.credits(view.tables, points)]
    return Provenance(" ".join(sentences), view.notes, partial(caveats.of_view, view, axes, points))
