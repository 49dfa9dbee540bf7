"""A chart together with what makes it citable: its title, its table and its sources."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, cast

import altair as alt
import polars as pl

from ..analysis.explain import caveats, trace
from ..analysis.explain.caveats import Caveat
from ..analysis.points.aggregation import Axis
from ..analysis.points.selection import is_basis_key
from ..analysis.points.table import Points, join_names
from ..analysis.points.view import View
from ..schemas.tables import SOURCE, STUDY, avoid_title_clashes
from .theme import CONFIG, NARROW, Row


@dataclass(frozen=True)
class Provenance:
    lines: list[str]  # bases, filters, files and credits
    notes: list[str]  # the view's: a page shows them once, and an export always
    caveats: Callable[[], list[Caveat]]  # likewise; they are worked out only when an export asks


@dataclass(frozen=True)
class Chart:
    title: str
    spec: dict[str, Any]  # Vega-Lite, with no title or width
    rows: pl.LazyFrame  # a page needs only the first of a million
    provenance: Provenance
    notes: list[str] = field(default_factory=list)

    @cached_property
    def table(self) -> pl.DataFrame:
        return self.rows.collect()

    @property
    def caption(self) -> list[str]:
        """All that must travel with an export."""
        return [
            " ".join(self.provenance.lines),
            *map(str, self.provenance.caveats()),
            *self.provenance.notes,
            *self.notes,
        ]


def make_chart(
    title: str,
    layers: Sequence[alt.Chart],
    height: float,
    table: pl.LazyFrame,
    provenance: Provenance,
    notes: Iterable[str] = (),
    *,
    narrow: bool = False,
) -> Chart:
    """A `narrow` chart shares its row on the page, so its legends go beneath it."""
    # Altair would walk every row of data, so it gets only their names. The tests validate whole charts.
    datasets: dict[str, list[Row]] = {}
    named = [layer.copy(deep=False) for layer in layers]
    for layer in named:
        rows = cast(dict[str, list[Row]], layer.data)["values"]
        datasets[name := f"data-{zlib.crc32(repr(rows).encode()):x}-{len(datasets)}"] = rows
        layer.data = alt.NamedData(name)
    spec = alt.layer(*named).properties(height=height).to_dict(validate=False) | {"datasets": datasets}
    config = CONFIG
    if narrow:
        rows = [row for data in datasets.values() for row in data]
        longest = (max(len(row.get(key, "")) for row in rows) for key in ("colour", "shape"))
        column = sum(7 * length + 35 for length in longest if length)  # pixels for one column of each legend
        config = CONFIG | {
            "legend": CONFIG["legend"] | {"orient": "bottom", "columns": max(1, NARROW // (column or 1))}
        }
    return Chart(title, spec | {"config": config}, table, provenance, list(notes))


def provenance(view: View, points: Points, axes: Iterable[Axis]) -> Provenance:
    axes = list(dict.fromkeys(axes))
    told = " ".join(view.notes)  # where there are other bases, a note names this one
    lines = [f"Basis of {a.metric.label}: {a.basis}." for a in axes if a.basis and f"basis '{a.basis}'" not in told]
    for key, values in view.where.items():
        if not is_basis_key(key) and (
            bound := [axis.metric.label for axis in axes if key not in axis.selection.unfiltered]
        ):
            some = f", for {' and '.join(bound)}" * (len(bound) < len(axes))
            lines.append(f"Only {key}={' or '.join(values)}{some}.")
    members = points.members()
    names, studies = (members[column].unique().sort() for column in (SOURCE, STUDY))
    files = join_names(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1:,} more files"
    lines += [f"Source: {files} (study {join_names(studies, 3)}).", *trace.credits(view.tables, points)]
    return Provenance(lines, view.notes, partial(caveats.of, view, axes, points))


def point_table(points: Points, columns: Mapping[str, pl.Expr | pl.Series], keys: Sequence[str] = ()) -> pl.LazyFrame:
    """A row for each point: its conditions, these columns, and its files."""
    named = {key: points.shared(key) for key in (*keys, *points.keys)} or {"Point": pl.col("name")}
    titled = {**avoid_title_clashes(named, [*columns, "Source"]), **columns}
    table = points.frame.with_columns(column.alias(f"titled:{title}") for title, column in titled.items()).lazy()
    table = table.join(sources_of(points.all_members, "point"), on="point", maintain_order="left")
    return table.select(*(pl.col(f"titled:{title}").alias(title) for title in titled), "Source")


def sources_of(members: pl.DataFrame, by: str) -> pl.LazyFrame:
    files = members.lazy().select(by, SOURCE).unique().sort(SOURCE)
    return files.group_by(by).agg(Source=pl.col(SOURCE).cast(pl.String).str.join("; "))


def figure_columns(points: Points, axes: Iterable[Axis]) -> dict[str, pl.Expr]:
    """Each point's figures, with n and the range wherever a point has repeats."""
    columns = {}
    for axis in axes:
        columns[axis.titled()] = axis.col() / axis.divisor
        if points.where(axis.col("repeats") > 1):
            columns[axis.titled(f"{axis.label}, lowest repeat")] = axis.col("low") / axis.divisor
            columns[axis.titled(f"{axis.label}, highest repeat")] = axis.col("high") / axis.divisor
            columns[f"{axis.label}, trials"] = axis.col("trials").cast(pl.Int64)
    return columns
