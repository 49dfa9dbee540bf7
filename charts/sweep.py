"""A metric against a numeric condition, a line for each series, with failed trials marked."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from ..analysis.explore.growth import Extension
from ..analysis.points.aggregation import Axis
from ..analysis.points.names import in_words
from ..analysis.points.point_frame import Points, join_names
from ..analysis.points.view import View
from ..schemas.conditions import as_number, condition
from ..schemas.errors import ViewError
from . import label_placement, thinning
from .capacity import capacity_layers
from .chart import Chart, make_chart, provenance
from .estimates import growth
from .tables import point_table, value_columns
from .theme import ALARM, GREY, NARROW, Row, Span, axis_title, marks, span, style, tooltips

Channels = dict[str, Any]  # encodings, by the name of their channel

_CROSS = "M-1,-1L1,1M-1,1L1,-1"
_FAILURE_COLOURS = {"out of memory": ALARM, "failed": "#cc3355"}
_CROSS_Y = 12  # pixels from the top


def sweep_chart(
    view: View,
    points: Points,
    axis: Axis,
    key: str,
    capacity: float | None = None,
    extensions: Sequence[Extension] = (),
) -> Chart:
    measured = points.having(axis)
    placed = measured.where(measured.shared(key).cast(pl.Float64, strict=False).is_finite())
    if not placed:
        raise ViewError(f"No finished trial has both {axis.label} and a number for {key}.")

    def series_name(conditions: dict[str, str]) -> str:
        return in_words({other: value for other, value in conditions.items() if other != key})

    drawn, notes = thinning.thin_points(placed, [axis])
    series_style = style(view.tables, drawn, without=key)
    rows: list[Row] = [
        series_style.fields(point)
        | {"x": float(point.shared[key]), "y": axis.scaled(point[axis]), "shown": axis.format(point[axis])}
        | {"low": axis.scaled(point.aggregates[axis].low), "high": axis.scaled(point.aggregates[axis].high)}
        | {"line": series_name(point.conditions)}
        for point in drawn
    ]
    failed: list[Row] = [
        {"x": x_value, "name": failure.name, "reason": failure.reason, "series": series_name(failure.conditions)}
        for failure in view.failures(thinning.MAX_MARKS)
        if (x_value := as_number(failure.all_conditions.get(key, ""))) is not None
    ]
    ticks = sorted({row["x"] for row in rows + failed} | {extension.target for extension in extensions})
    x_title, estimated = condition(key).label, growth.extension_rows(extensions, axis, series_style, span(ticks))
    x = alt.X("x:Q", **span(ticks).encoding(x_title, ticks if len(ticks) <= 12 else None))
    heights = [row[end] for row in rows + estimated for end in ("low", "y", "high")]
    heights += [axis.scaled(capacity)] if capacity else []
    y_span = span(heights, zero=True, pad=0.16 if failed else 0.06)
    y = alt.Y("y:Q", **y_span.encoding(axis_title(axis)))

    # A line through thinned points would pass where the series does not.
    line: Channels | None = {} if len(drawn) == len(placed) else None
    layers = line_layers(rows, x, y, axis, series_style.colour(), series_style.shape(), line)
    if estimated:
        layers = growth.extension_layers(estimated, x, y, axis, series_style) + layers
    if capacity:
        layers += capacity_layers(axis, capacity, y)
    if failed:
        layers += failure_layers(failed, x, span(ticks))
    if unplaced := measured.where(~placed.mask):
        notes.append(f"Not drawn, because they have no number for {key}: {unplaced.join_names()}.")
    table = point_table(placed, value_columns(placed, [axis]), [] if key in placed.keys else [key])
    if extensions:
        table = growth.with_estimates(table, extensions, axis)
        notes.append("A dashed line and its band are estimates, extended from the largest sizes measured.")
    sources = provenance(view, placed, [axis])
    return make_chart(f"{axis.label} against {x_title}", layers, 320, table, sources, notes)


def line_layers(
    rows: list[Row], x: alt.X, y: alt.Y, axis: Axis, colour: Channels, shape: Channels, line: Channels | None
) -> list[alt.Chart]:
    """A dot for each row, with the range of its repeats. Unless `line` is None, rows of one `line` are joined."""
    colours = list(dict.fromkeys(row.get("colour") for row in reversed(rows)))
    for row in rows:  # series that nearly coincide would hide each other, so the dots beneath are larger
        row["area"] = 40 + colours.index(row.get("colour")) * 180 / len(colours)
    base, low = marks(rows).encode(x, y, **colour), y.copy()
    low["shorthand"] = "low:Q"
    dots = base.mark_point(filled=True, opacity=1)
    layers = [
        base.mark_rule(opacity=0.6).encode(y=low, y2="high:Q"),
        dots.encode(size=alt.Size("area:Q", scale=None), tooltip=tooltips(name="Point", shown=axis.label), **shape),
    ]
    if line is not None:
        layers.insert(0, base.mark_line(strokeWidth=2, opacity=0.8).encode(detail="line:N", **line))
    return layers


def failure_layers(failed: list[Row], x: alt.X, x_span: Span, width: int = NARROW) -> list[alt.Chart]:
    """Crosses along the top. What a failed run reached is not what it needed, so it has no height of its own."""
    groups: dict[tuple[float, str], list[Row]] = {}
    for failure in failed:
        groups.setdefault((failure["x"], failure["reason"]), []).append(failure)
    rows: list[Row] = [
        {"x": x_value, "reason": reason, "name": join_names(failure["name"] for failure in group)}
        | {"series": join_names(filter(None, (failure["series"] for failure in group)), 2)}
        for (x_value, reason), group in groups.items()
    ]
    reasons = sorted({row["reason"] for row in rows}, reverse=True)
    colours = [_FAILURE_COLOURS.get(reason, GREY) for reason in reasons]
    stroke = alt.Stroke("reason:N", title="Did not finish", scale=alt.Scale(domain=reasons, range=colours))
    crosses = marks(rows).mark_point(shape=_CROSS, size=150, strokeWidth=2.5, opacity=1, y=_CROSS_Y)
    layers = [
        crosses.encode(x, stroke=stroke.legend(symbolType=_CROSS), tooltip=tooltips(name="Trial", reason="Status"))
    ]
    names = [(row["series"], x_span.fraction(row["x"]) * width, _CROSS_Y) for row in rows]
    offsets = label_placement.place(names, [name[1:] for name in names], [], (width, 40))
    for row, offset in zip(rows, offsets, strict=True):
        if offset:
            label = marks([row]).mark_text(**vars(offset), y=_CROSS_Y, color=ALARM, fontSize=label_placement.FONT_SIZE)
            layers.append(label.encode(x, text="series:N"))
    return layers
