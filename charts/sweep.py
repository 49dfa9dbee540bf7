"""A metric against a numeric condition, a line for each series, with failed trials marked."""

import altair as alt
import polars as pl

from ..analysis.points.aggregation import Axis
from ..analysis.points.table import Points, join_names
from ..analysis.points.view import View
from ..schemas.conditions import as_number, describe
from ..schemas.errors import ViewError
from . import label_placement, thinning
from .chart import Chart, figure_columns, make_chart, point_table, provenance
from .theme import ALARM, NARROW, Row, Span, axis_title, marks, span, style, tooltips

_CROSS, _TOP = "M-1,-1L1,1M-1,1L1,-1", 12


def sweep_chart(view: View, points: Points, axis: Axis, key: str) -> Chart:
    measured = points.having(axis)
    placed = measured.where(measured.shared(key).cast(pl.Float64, strict=False).is_finite())
    if not placed:
        raise ViewError(f"No finished trial has both {axis.label} and a number for {key}.")
    drawn, notes = thinning.points(placed, [axis])
    look = style(view.tables, drawn, without=key)
    rows: list[Row] = [
        look.fields(point)
        | {"x": float(point.shared[key]), "y": axis.scaled(point[axis]), "shown": axis.show(point[axis])}
        | {"low": axis.scaled(point.figures[axis].low), "high": axis.scaled(point.figures[axis].high)}
        | {"line": describe({other: value for other, value in point.conditions.items() if other != key})}
        for point in drawn
    ]
    colours = list(dict.fromkeys(row.get("colour") for row in reversed(rows)))
    for row in rows:  # series that nearly coincide would hide each other, so the dots beneath are larger
        row["area"] = 40 + colours.index(row.get("colour")) * 180 / len(colours)
    failed: list[Row] = [
        {"x": place, "name": failure.name, "words": failure.words}
        | {"series": describe({other: value for other, value in failure.conditions.items() if other != key})}
        for failure in view.failures(thinning.MAX_MARKS)
        if (place := as_number(failure.stated.get(key, ""))) is not None
    ]
    ticks = sorted({row["x"] for row in rows + failed})
    x = alt.X("x:Q", **span(ticks).encoding(key, ticks if len(ticks) <= 12 else None))
    up = span((row[end] for row in rows for end in ("low", "y", "high")), zero=True, pad=0.16 if failed else 0.06)
    y = alt.Y("y:Q", **up.encoding(axis_title(axis)))
    tooltip = tooltips(name="Point", shown=axis.label)

    base = marks(rows).encode(x, y, **look.colour())
    line = base.mark_line(strokeWidth=2, opacity=0.8).encode(detail="line:N")
    layers = [
        *([] if notes else [line]),  # through some of a series' points, it would pass where none is
        base.mark_rule(opacity=0.6).encode(y=alt.Y("low:Q", **up.encoding(axis_title(axis))), y2="high:Q"),
        base.mark_point(filled=True, opacity=1).encode(
            size=alt.Size("area:Q", scale=None), tooltip=tooltip, **look.shape()
        ),
    ]
    if failed:
        layers += _failures(failed, x, span(ticks))
    if unplaced := measured.where(~placed.holds):
        notes.append(f"Not drawn, for want of a number for {key}: {unplaced.listed()}.")
    table = point_table(placed, figure_columns(placed, [axis]), [] if key in placed.keys else [key])
    lines = provenance(view, placed, [axis])
    return make_chart(f"{axis.label} against {key}", layers, 320, table, lines, notes, narrow=True)


def _failures(failed: list[Row], x: alt.X, across: Span) -> list[alt.Chart]:
    """Along the top: what a failed run reached is not what it needed, so it has no height of its own."""
    groups: dict[tuple[float, str], list[Row]] = {}
    for one in failed:
        groups.setdefault((one["x"], one["words"]), []).append(one)
    rows: list[Row] = [
        {"x": place, "words": words, "name": join_names(one["name"] for one in group)}
        | {"series": join_names(filter(None, (one["series"] for one in group)), 2)}
        for (place, words), group in groups.items()
    ]
    kinds = sorted({row["words"] for row in rows}, reverse=True)
    stroke = alt.Stroke("words:N", title="Did not finish", scale=alt.Scale(domain=kinds, range=[ALARM, "#8877dd"]))
    tooltip = tooltips(name="Trial", words="Status")
    mark = marks(rows).mark_point(shape=_CROSS, size=150, strokeWidth=2.5, opacity=1, y=_TOP)
    layers = [mark.encode(x, stroke=stroke.legend(symbolType=_CROSS), tooltip=tooltip)]
    names = [(row["series"], across.share(row["x"]) * NARROW, _TOP) for row in rows]
    for row, side in zip(
        rows, label_placement.place(names, [name[1:] for name in names], [], (NARROW, 40)), strict=True
    ):
        if side:
            words = marks([row]).mark_text(**vars(side), y=_TOP, color=ALARM, fontSize=label_placement.FONT_SIZE)
            layers.append(words.encode(x, text="series:N"))
    return layers
