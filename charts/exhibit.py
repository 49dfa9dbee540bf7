"""A chart together with what makes it citable: its title, its table and its sources."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import altair as alt
import polars as pl

from ..analysis import caveats, trace
from ..analysis.caveats import Caveat
from ..analysis.points import Point, View, listed
from ..analysis.repeats import is_basis_key
from ..analysis.summary import Axis
from ..schemas.conditions import in_order
from .theme import CONFIG, NARROW

MAX_MARKS = 4000


@dataclass(frozen=True)
class Provenance:
    lines: list[str]  # bases, filters, files and credits
    notes: list[str]  # the view's: a page shows them once, and an export always
    caveats: Callable[[], list[Caveat]]  # likewise; they are worked out only when an export asks


@dataclass(frozen=True)
class Exhibit:
    title: str
    spec: dict[str, Any]  # Vega-Lite, with no title or width
    table: pl.DataFrame
    provenance: Provenance
    notes: list[str] = field(default_factory=list)

    @property
    def caption(self) -> list[str]:
        """All that must travel with an export."""
        return [
            " ".join(self.provenance.lines),
            *map(str, self.provenance.caveats()),
            *self.provenance.notes,
            *self.notes,
        ]


def exhibit(
    title: str,
    layers: Sequence[alt.Chart],
    height: float,
    table: pl.DataFrame,
    provenance: Provenance,
    notes: Iterable[str] = (),
    *,
    narrow: bool = False,
) -> Exhibit:
    """A `narrow` chart shares its row on the page, so its legends go beneath it."""
    # Validation would walk every row of data, so the tests do it instead.
    spec = alt.layer(*layers).properties(height=height).to_dict(validate=False)
    config = CONFIG
    if narrow:
        rows = [row for data in spec["datasets"].values() for row in data]
        longest = (max(len(row.get(key, "")) for row in rows) for key in ("colour", "shape"))
        column = sum(7 * length + 35 for length in longest if length)  # pixels for one column of each legend
        config = CONFIG | {
            "legend": CONFIG["legend"] | {"orient": "bottom", "columns": max(1, NARROW // (column or 1))}
        }
    return Exhibit(title, spec | {"config": config}, table, provenance, list(notes))


def provenance(view: View, points: Sequence[Point], axes: Iterable[Axis]) -> Provenance:
    axes = list(dict.fromkeys(axes))
    told = " ".join(view.notes)  # where there are other bases, a note names this one
    lines = [f"Basis of {a.metric.label}: {a.basis}." for a in axes if a.basis and f"basis '{a.basis}'" not in told]
    for key, values in view.where.items():
        if not is_basis_key(key) and (bound := [axis.metric.label for axis in axes if key not in axis.unfiltered]):
            some = f", for {' and '.join(bound)}" * (len(bound) < len(axes))
            lines.append(f"Only {key}={' or '.join(values)}{some}.")
    repeats = [repeat for point in points for repeat in point.repeats]
    names, studies = (sorted({repeat.conditions[key] for repeat in repeats}) for key in ("source", "study"))
    files = listed(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1:,} more files"
    lines += [f"Source: {files} (study {listed(studies, 3)}).", *trace.credits(view, points)]
    return Provenance(lines, view.notes, partial(caveats.of, view, axes, points))


def point_table(points: Sequence[Point], columns: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """A row for each point: its conditions, its own columns, and its files."""
    keys = in_order(key for point in points for key in point.conditions)
    rows = [
        ({key: point.shared.get(key) for key in keys} or {"Point": point.name})
        | dict(own)
        | {"Source": "; ".join(sorted({repeat.conditions["source"] for repeat in point.repeats}))}
        for point, own in zip(points, columns, strict=True)
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def figure_table(points: Sequence[Point], axes: Iterable[Axis]) -> pl.DataFrame:
    """Each point's figures, with n and the range wherever a point has repeats."""
    columns: list[dict[str, Any]] = [{} for _ in points]
    for axis in dict.fromkeys(axes):
        figures = [point.figures.get(axis) for point in points]
        repeated = any(figure and len(figure.repeats) > 1 for figure in figures)
        for row, figure in zip(columns, figures, strict=True):
            row[axis.titled()] = figure and axis.scaled(figure.value)
            if repeated:
                row[axis.titled(f"{axis.label}, lowest repeat")] = figure and axis.scaled(figure.low)
                row[axis.titled(f"{axis.label}, highest repeat")] = figure and axis.scaled(figure.high)
                row[f"{axis.label}, trials"] = figure and len(figure.trials)
    return point_table(points, columns)


def thinned(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Samples few enough for a browser: evenly spaced ranks of each point, with its extremes."""
    if rows.height <= MAX_MARKS:
        return rows, []
    stride = -(-rows.height // MAX_MARKS)
    rank = pl.col("value").rank("ordinal").over("point")
    kept = rows.filter(((rank - 1) % stride == 0) | (rank == pl.len().over("point")))
    note = f"The chart draws {kept.height:,} of {rows.height:,} samples, evenly spaced by rank with the extremes kept."
    return kept, [f"{note} Statistics and the table use them all."]
