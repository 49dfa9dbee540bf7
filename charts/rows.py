"""Charts with a row for each point: its repeats, its samples, or its parts."""

from collections.abc import Sequence
from typing import Literal

import altair as alt
import polars as pl

from ..analysis.points import distribution
from ..analysis.points.aggregation import Axis
from ..analysis.points.breakdown import Breakdown
from ..analysis.points.table import Point, Points
from ..analysis.points.view import View
from ..schemas.tables import LABEL, POINTER, SOURCE, condition_column
from . import thinning
from .chart import Chart, figure_columns, make_chart, point_table, provenance
from .samples import sample_table
from .theme import ALARM, GREY, INK, PALETTE, UNSTATED, Row, Span, axis_title, colour, marks, span, style, tooltips

_TICK = "M0,-1L0,1"
_MARKERS = {"Median": _TICK, "Mean": _TICK, "Nearest-rank p50": "diamond", "p90": "triangle-right", "p99": "square"}


def repeats_chart(view: View, points: Points, axis: Axis) -> Chart:
    """A dot for each trial, first to last from the top of its row, with the summary as a tick."""
    points = points.having(axis)
    drawn, notes = thinning.rows(points)
    look, named = style(view.tables, drawn), {point.index: point for point in drawn}
    runs = drawn.runs(axis).select("point", "each", SOURCE, order=pl.int_range(pl.len()).over("point"))
    runs, thinned = thinning.values(runs.sort("point", "each"), "trial")
    dots: list[Row] = [
        look.fields(named[index])
        | {"x": axis.scaled(value), "shown": axis.show(value), "file": file}
        | {"order": f"{order + 1} of {count}", "shift": (order + 0.5) / count}
        for index, value, file, order in runs.sort("point", "order").iter_rows()
        for count in [named[index].figures[axis].repeats]
    ]
    repeated = drawn.where(axis.col("repeats") > 1)
    ranges = [
        {"name": point.name, "x": axis.scaled(point.figures[axis].low), "high": axis.scaled(point.figures[axis].high)}
        for point in repeated
    ]
    summary = "Mean" if axis.stat == "mean" and all(point.figures[axis].samples for point in drawn) else "Median"
    markers = [_marker(point, axis, summary, point[axis]) for point in repeated]
    markers += _percentiles(drawn.where(axis.col("samples") == 0), axis, ("p90", "p99"))
    failed: list[Row] = [{"name": one.name, "words": one.words} for one in view.failures(thinning.MAX_ROWS)]
    names = [row["name"] for row in dots + failed]
    x = alt.X(
        "x:Q",
        **span((row["x"] for row in dots + markers), zero=axis.metric.family != "quality").encoding(axis_title(axis)),
    )
    y = row_axis(names)
    tooltip = tooltips(name="Point", shown=axis.label, order="Repeat", file="File")
    layers = [
        marks(ranges).mark_rule(color=GREY, opacity=0.6).encode(x, y, x2="high:Q"),
        marks(dots).mark_circle(size=70, opacity=0.9).encode(x, y, _shift(), tooltip=tooltip, **look.colour()),
        *_markers(markers, x, y),
    ]
    if failed:
        words = marks(failed).mark_text(align="right", color=ALARM, fontWeight="bold", x="width")
        layers.append(words.encode(y, text="words:N"))
    if ranges:
        notes.append("Each dot is a trial; within a row they stand in the order stored, from the top.")
    table, lines = point_table(points, figure_columns(points, [axis])), provenance(view, points, [axis])
    return make_chart(f"{axis.label} of each trial", layers, _height(names), table, lines, notes + thinned)


def strip_chart(view: View, axis: Axis, samples: pl.DataFrame, colour_by: str | None, *, rank: bool) -> Chart:
    """A dot for each sample, with the median and, if `rank`, the nearest-rank p50."""
    drawn, notes = thinning.rows(view.points.at(samples["point"].unique().sort()))
    named = {point.index: point.name for point in drawn}
    rows, thinned = thinning.values(samples.filter(drawn.holds))
    rows, key = rows.sort("point", "row"), colour_by or ""
    repeats = axis.selection.repeats[rows["repeat"]]
    shade = pl.coalesce(
        condition_column(rows, key, LABEL),
        repeats.with_columns(key=condition_column(repeats, key))["key"],
        pl.lit(UNSTATED),
    )
    dots: list[Row] = [
        {"name": named[point], "x": axis.scaled(value), "shown": axis.show(value), "colour": fill}
        | {"file": file, "pointer": pointer, "shift": index * 0.618034 % 1}  # an even scatter
        for index, (point, value, file, pointer, fill) in enumerate(
            rows.select("point", "value", SOURCE, POINTER, shade).rows()
        )
    ]
    markers = _percentiles(drawn, axis, ("Median", "Nearest-rank p50") if rank else ("Median",))
    names = [point.name for point in drawn]
    across = span((row["x"] for row in dots + markers), zero=False, pad=0.04)
    x, y = alt.X("x:Q", **across.encoding(axis_title(axis, axis.metric.label))), row_axis(names)
    fill = colour(view.tables, colour_by, (dot["colour"] for dot in dots)) if colour_by else alt.value(PALETTE[0])
    tooltip = tooltips(name="Group", shown=axis.metric.label, file="File", pointer="Pointer")
    cloud = marks(dots).mark_circle(size=55 if len(dots) < 500 else 20, opacity=0.75)
    layers = [cloud.encode(x, y, _shift(), color=fill, tooltip=tooltip), *_markers(markers, x, y)]
    title = f"{axis.metric.label} of every {distribution.noun(samples)}"
    table = sample_table(view, axis, samples)
    return make_chart(title, layers, _height(names), table, provenance(view, drawn, [axis]), notes + thinned)


def breakdown_chart(found: Breakdown, capacities: Sequence[float] = ()) -> Chart:
    axis, points = found.total, found.points
    drawn, notes = thinning.rows(points)
    bars: list[Row] = []
    totals: list[Row] = []
    for point, stack in zip(drawn, found.stacks.iter_rows(named=True), strict=False):
        start = 0.0
        for part, value in (item for item in stack.items() if item[1] is not None):
            end = start + axis.scaled(max(value, 0))
            bars.append({"name": point.name, "part": part, "x": start, "end": end, "shown": axis.show(value)})
            start = end
        totals.append({"name": point.name, "x": start, "shown": axis.number(point[axis])})
    limits: list[Row] = [{"x": axis.scaled(value), "shown": f"Capacity: {axis.show(value)}"} for value in capacities]
    names = [point.name for point in drawn]
    longest = max(row["x"] for row in totals + limits)
    across = Span(0, longest * 1.08 or 1, log=False)  # lengths add only on a linear scale
    x, y = alt.X("x:Q", **across.encoding(axis_title(axis))), row_axis(names)
    *parts, rest = sorted(dict.fromkeys(bar["part"] for bar in bars), key=lambda part: part in ("The rest", "Other"))
    fill = alt.Color("part:N", title=None, scale=alt.Scale(domain=[*parts, rest], range=[*PALETTE[: len(parts)], GREY]))
    tooltip = tooltips(name="Point", part="Part", shown="Size")
    layers = [
        marks(bars).mark_bar(size=18).encode(x, y, x2="end:Q", color=fill, tooltip=tooltip),
        marks(totals).mark_text(align="left", dx=5, color=INK, fontSize=11).encode(x, y, text="shown:N"),
    ]
    for index, limit in enumerate(limits):
        layers.append(marks([limit]).mark_rule(color=ALARM, strokeDash=[5, 4], strokeWidth=2).encode(x))
        side: Literal["left", "right"] = "right" if across.share(limit["x"]) > 0.5 else "left"
        words = marks([limit]).mark_text(align=side, y=-8 - 14 * index, color=ALARM, fontSize=12)
        layers.append(words.encode(x, text="shown:N"))
    columns = {axis.titled(part.name): part / axis.divisor for part in found.stacks}
    table = point_table(points, {**columns, axis.titled(): axis.col() / axis.divisor})
    lines = provenance(found.view, points, [axis])
    return make_chart(found.title, layers, 28 * len(names) + 12, table, lines, found.notes + notes)


def _height(names: list[str]) -> int:
    count = len(set(names))
    return count * (64 if count <= 5 else 30 if count <= 20 else 22)


def row_axis(names: list[str]) -> alt.Y:
    axis = alt.Axis(
        labelLimit=0, maxExtent=1000, grid=True, tickBand="extent", ticks=False, labelBaseline="middle", labelPadding=8
    )
    return alt.Y(
        "name:N", title=None, scale=alt.Scale(type="band", padding=0, domain=list(dict.fromkeys(names))), axis=axis
    )


def _shift() -> alt.YOffset:
    return alt.YOffset("shift:Q", scale=alt.Scale(domain=[-0.25, 1.25]))


def _marker(point: Point, axis: Axis, title: str, value: float) -> Row:
    return {"name": point.name, "stat": title, "x": axis.scaled(value), "shown": axis.show(value)}


def _percentiles(points: Points, axis: Axis, titles: Sequence[str]) -> list[Row]:
    return [
        _marker(point, axis, title, row[title])
        for point, row in zip(points, distribution.percentiles(points, axis, titles).to_dicts(), strict=True)
        for title in titles
        if row[title] is not None
    ]


def _markers(rows: list[Row], x: alt.X, y: alt.Y) -> list[alt.Chart]:
    titles = list(dict.fromkeys(row["stat"] for row in rows))
    scale = alt.Scale(domain=titles, range=[_MARKERS[title] for title in titles])
    shape = alt.Shape(
        "stat:N",
        title=None,
        scale=scale,
        legend=alt.Legend(symbolStrokeColor=INK, symbolFillColor="transparent", symbolStrokeWidth=1.5),
    )
    size = alt.condition(alt.FieldOneOfPredicate("stat", ["Median", "Mean"]), alt.value(500), alt.value(170))
    mark = marks(rows).mark_point(stroke=INK, strokeWidth=1.8, opacity=0.9)
    return (
        [mark.encode(x, y, shape=shape, size=size, tooltip=tooltips(name="Point", stat="Statistic", shown="Value"))]
        if rows
        else []
    )
