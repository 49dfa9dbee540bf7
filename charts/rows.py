"""Charts with a row for each point: its repeats, its samples, or its parts."""

from collections.abc import Sequence
from typing import Literal

import altair as alt
import polars as pl

from ..analysis import distribution
from ..analysis.breakdown import Breakdown
from ..analysis.points import Point, View
from ..analysis.summary import Axis
from ..schemas.tables import LABEL
from .exhibit import Exhibit, exhibit, figure_table, point_table, provenance, thinned
from .samples import sample_table
from .theme import ALARM, GREY, INK, PALETTE, UNSTATED, Row, Span, axis_title, colour, marks, span, style, tooltips

MAX_ROWS = 60
_TICK = "M0,-1L0,1"
_MARKERS = {"Median": _TICK, "Mean": _TICK, "Nearest-rank p50": "diamond", "p90": "triangle-right", "p99": "square"}


def repeats_chart(view: View, points: list[Point], axis: Axis) -> Exhibit:
    """A dot for each trial, first to last from the top of its row, with the summary as a tick."""
    points = [point for point in points if axis in point.figures]
    drawn, notes = _limited(points)
    look = style(view.tables, drawn)
    dots: list[Row] = [
        look.fields(point)
        | {"x": axis.scaled(value), "shown": axis.show(value), "file": repeat.conditions["source"]}
        | {"order": f"{index + 1} of {len(figure.each)}", "shift": (index + 0.5) / len(figure.each)}
        for point in drawn
        for figure in [point.figures[axis]]
        for index, (repeat, value) in enumerate(zip(figure.repeats, figure.each, strict=True))
    ]
    ranges = [
        {"name": point.name, "x": axis.scaled(figure.low), "high": axis.scaled(figure.high)}
        for point in drawn
        if len((figure := point.figures[axis]).each) > 1
    ]
    summary = "Mean" if axis.stat == "mean" and all(point.figures[axis].samples for point in drawn) else "Median"
    markers = [_marker(p, axis, summary, p[axis]) for p in drawn if len(p.figures[axis].each) > 1]
    markers += [
        _marker(point, axis, title, value)
        for point in drawn
        if not point.figures[axis].samples
        for title, value in distribution.percentiles(point, axis, ("p90", "p99")).items()
        if value is not None
    ]
    failed: list[Row] = [{"name": failure.name, "words": failure.words} for failure in view.failures[:MAX_ROWS]]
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
    table = figure_table(points, [axis])
    return exhibit(
        f"{axis.label} of each trial", layers, _height(names), table, provenance(view, points, [axis]), notes
    )


def strip_chart(view: View, axis: Axis, samples: pl.DataFrame, colour_by: str | None, *, rank: bool) -> Exhibit:
    """A dot for each sample, with the median and, if `rank`, the nearest-rank p50."""
    points = view.having(axis)
    sampled = samples["point"].unique().sort().to_list()
    drawn, notes = _limited([points[index] for index in sampled])
    rows, thinning = thinned(samples.filter(pl.col("point").is_in(sampled[:MAX_ROWS])))
    dots: list[Row] = [
        {"name": points[row["point"]].name, "x": axis.scaled(row["value"]), "shown": axis.show(row["value"])}
        | {"file": row["source"], "pointer": row["pointer"], "shift": index * 0.618034 % 1}  # an even scatter
        | {
            "colour": row.get(f"{LABEL}{colour_by}")
            or view.tables.conditions[row["trial"]].get(colour_by or "", UNSTATED)
        }
        for index, row in enumerate(rows.iter_rows(named=True))
    ]
    middles = ("Median", "Nearest-rank p50") if rank else ("Median",)
    markers = [
        _marker(point, axis, title, value)
        for point in drawn
        for title, value in distribution.percentiles(point, axis, middles).items()
        if value is not None
    ]
    names = [point.name for point in drawn]
    across = span((row["x"] for row in dots + markers), zero=False, pad=0.04)
    x, y = alt.X("x:Q", **across.encoding(axis_title(axis, axis.metric.label))), row_axis(names)
    fill = colour(view.tables, colour_by, (dot["colour"] for dot in dots)) if colour_by else alt.value(PALETTE[0])
    tooltip = tooltips(name="Group", shown=axis.metric.label, file="File", pointer="Pointer")
    cloud = marks(dots).mark_circle(size=55 if len(dots) < 500 else 20, opacity=0.75)
    layers = [cloud.encode(x, y, _shift(), color=fill, tooltip=tooltip), *_markers(markers, x, y)]
    title = f"{axis.metric.label} of every {distribution.noun(samples)}"
    table = sample_table(view, axis, samples)
    return exhibit(title, layers, _height(names), table, provenance(view, drawn, [axis]), notes + thinning)


def breakdown_chart(found: Breakdown, capacities: Sequence[float] = ()) -> Exhibit:
    axis, points = found.total, list(found.stacks)
    drawn, notes = _limited(points)
    bars: list[Row] = []
    totals: list[Row] = []
    for point in drawn:
        start = 0.0
        for part, value in found.stacks[point].items():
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
    columns = [
        {axis.titled(part): axis.scaled(value) for part, value in found.stacks[point].items()}
        | {axis.titled(): axis.scaled(point[axis])}
        for point in points
    ]
    lines = provenance(found.view, points, [axis])
    return exhibit(found.title, layers, 28 * len(names) + 12, point_table(points, columns), lines, found.notes + notes)


def _limited(points: list[Point]) -> tuple[list[Point], list[str]]:
    note = f"The chart has the first {MAX_ROWS} of {len(points):,} rows. Filter to see others; the table has them all."
    return points[:MAX_ROWS], [note] if len(points) > MAX_ROWS else []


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
