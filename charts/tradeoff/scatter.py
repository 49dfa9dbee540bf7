"""Two metrics against each other, with the frontier, the spread of repeats, and a pick's limits and winner."""

from itertools import pairwise
from typing import Any, Literal

import altair as alt
import polars as pl

from ...analysis.optimize.frontier import Tradeoff, workload_names
from ...analysis.optimize.pick import Outcome, Pick
from ...analysis.points.aggregation import Axis
from ...analysis.points.point_frame import Points
from .. import label_placement, thinning
from ..chart import CLICKED, Chart, make_chart, provenance
from ..label_placement import Box
from ..tables import point_table, value_columns
from ..theme import ALARM, ALLOWED, GREY, INK, NARROW, WIDE, Row, Span, either, marks, span
from . import annotations
from .layout import HEIGHT, Plot

RING_RADIUS = 13  # pixels


def tradeoff_chart(
    tradeoff: Tradeoff,
    third: Axis | None = None,
    channel: Literal["colour", "size"] = "colour",
    *,
    narrow: bool = False,
    highlight: str | None = None,
    pick: Pick | None = None,
) -> Chart:
    """A `third` metric is shown by `channel`. `highlight` names a point to circle."""
    x, y = tradeoff.x, tradeoff.y
    points, notes = thinning.thin_points(tradeoff.points, [x, y], tradeoff.frontier)
    always_drawn = [highlight or "", pick.winner.name if pick and pick.winner else ""]
    points += tradeoff.points.where(pl.col("name").is_in(always_drawn))
    x_span, y_span = (_span(points + tradeoff.references, axis, pick) for axis in (x, y))
    plot = Plot(tradeoff, points, x_span, y_span, NARROW if narrow else WIDE, pick, not (third and channel == "colour"))

    references, obstacles = annotations.reference_lines(plot)
    allowed_region, load_lines = _allowed_region(plot), _load_lines(plot, obstacles)
    layers = allowed_region + references + load_lines + _whiskers(plot, obstacles)
    if tradeoff.frontier_axes == (x, y):
        layers += _frontier_steps(plot, obstacles)
    if highlighted := [plot.position(point) for point in points if point.name == highlight]:
        layers.append(marks(highlighted).mark_point(size=330, color=ALARM, strokeWidth=2.5).encode(plot.x, plot.y))
    if plot.winner:
        rings = marks([plot.position(plot.winner)])
        left, top = (pixels - RING_RADIUS for pixels in plot.pixel(plot.position(plot.winner)))
        obstacles.append((left, top, left + 2 * RING_RADIUS, top + 2 * RING_RADIUS))
        layers.append(rings.mark_point(size=540, color=ALLOWED, strokeWidth=2.5, opacity=1).encode(plot.x, plot.y))
    names, named_count = annotations.point_names(plot, obstacles)
    layers += [*names, _dots(plot, third, channel)]

    if pick and pick.limits:
        shading = "The shaded region is within the limits on these axes. " if allowed_region else ""
        limits = (f"{axis.label} {limit.sign} {axis.format(limit.bound)}" for limit, axis in pick.limits.items())
        notes.append(f"{shading}Faint points do not pass {' and '.join(limits)}.")
    if plot.winner:
        notes.append("The green ring marks the winner.")
    if load_lines:
        notes.append("A line follows one system as its load rises.")
    if plot.frontier:
        metrics = " and ".join(axis.label for axis in tradeoff.frontier_axes)
        within = ", within their workload" if workload_names(points).n_unique() > 1 else ""
        notes.append(f"Outlined points are on the frontier of {metrics}{within}.")
    if any(point.aggregates[axis].repeats > 1 for point in points for axis in (x, y)):
        notes.append("Whiskers run from the lowest repeat to the highest.")
    if named_count < len(points):
        notes.append(f"{named_count:,} of {len(tradeoff.points):,} points are named here; the table has them all.")

    axes = [x, y, third] if third else [x, y]
    listed = tradeoff.points + tradeoff.incomplete
    on_frontier = pl.when(tradeoff.points.mask).then(tradeoff.frontier.mask)
    table = point_table(listed, value_columns(listed, axes) | {"On the frontier": on_frontier})
    sources = provenance(tradeoff.view, tradeoff.points + tradeoff.references, axes)
    return make_chart(f"{y.label} against {x.label}", layers, HEIGHT, table, sources, notes)


def _span(points: Points, axis: Axis, pick: Pick | None) -> Span:
    """Wide enough for a limit near the points. One far away would squeeze them into a corner."""
    aggregates = [point.aggregates[axis] for point in points if axis in point.aggregates]
    values = [axis.scaled(value) for entry in aggregates for value in (entry.low, entry.value, entry.high)]
    of_points = span(values, pad=0.08, uncrowd=len(points) >= 10)
    bounds = [axis.scaled(limit.bound) for limit in pick.limits_on(axis)] if pick else []
    near = [bound for bound in bounds if (bound > 0 or not of_points.log) and -0.5 < of_points.fraction(bound) < 1.5]
    with_limits = span(values + near, pad=0.08, uncrowd=len(points) >= 10)
    return with_limits if with_limits.log == of_points.log else of_points


def _allowed_region(plot: Plot) -> list[alt.Chart]:
    """The region within the limits that are on the two axes, if any of it is in sight."""
    region: Row = {}
    edges = []
    axes = ("x", plot.tradeoff.x, plot.x_span, plot.x), ("y", plot.tradeoff.y, plot.y_span, plot.y)
    for field, axis, visible, channel in axes:
        limits = plot.pick.limits_on(axis) if plot.pick else []
        low = max([visible.low, *(axis.scaled(limit.bound) for limit in limits if not limit.is_ceiling)])
        high = min([visible.high, *(axis.scaled(limit.bound) for limit in limits if limit.is_ceiling)])
        region |= {field: low, f"{field}2": high}
        if limits:
            ends = [{field: end} for end in (low, high) if visible.low < end < visible.high]
            edges.append(marks(ends).mark_rule(color=ALLOWED, strokeDash=[4, 3]).encode(channel))
    if not edges or region["x"] >= region["x2"] or region["y"] >= region["y2"]:
        return []
    return [
        marks([region])
        .mark_rect(color=ALLOWED, opacity=0.12)
        .encode(plot.x, plot.y, x2=alt.X2("x2:Q"), y2=alt.Y2("y2:Q")),
        *edges,
    ]


def _load_lines(plot: Plot, obstacles: list[Box]) -> list[alt.Chart]:
    if len(plot.points) <= annotations.MAX_NAMES:
        for curve in plot.curves:
            for start, end in pairwise(plot.pixel(plot.position(point)) for point in curve.points):
                obstacles += label_placement.line_boxes(start, end)
    rows = [
        plot.position(point) | plot.style.fields(point) | {"line": line, "step": step}
        for line, curve in enumerate(plot.curves)
        for step, point in enumerate(curve.points)
    ]
    colour = plot.style.colour() if plot.colour_by_condition else {"stroke": alt.StrokeValue(GREY)}
    lines = marks(rows).mark_line(strokeWidth=1.5, opacity=0.6)
    return (
        [lines.encode(plot.x, plot.y, detail=alt.Detail("line:N"), order=alt.Order("step:Q"), **colour)] if rows else []
    )


def _dots(plot: Plot, third: Axis | None, channel: str) -> alt.Chart:
    tradeoff = plot.tradeoff
    axes = [tradeoff.x, tradeoff.y, third] if third else [tradeoff.x, tradeoff.y]
    rows = [
        plot.position(point)
        | plot.style.fields(point)
        | {
            f"shown{i}": axis.format(point[axis]) if axis in point.aggregates else "not measured"
            for i, axis in enumerate(axes)
        }
        | {"third": third.scaled(point[third]) if third and third in point.aggregates else None}
        | {"frontier": "yes" if point in plot.frontier else "no", "n": point.runs}
        | {"verdict": plot.outcome(point).value}
        for point in plot.points.sort(tradeoff.frontier.mask)  # the frontier on top
    ]
    on_frontier = "datum.frontier == 'yes'"
    encoding: dict[str, Any] = plot.style.colour() | plot.style.shape()
    encoding["size"] = alt.SizeValue(**either(on_frontier, *((130, 70) if len(rows) < 500 else (45, 20))))
    encoding["strokeWidth"] = alt.StrokeWidthValue(**either(on_frontier, 1.3, 0))
    if third and channel == "colour":
        scale = alt.Scale(scheme=alt.SchemeParams("viridis", extent=[0.22, 0.95]), zero=False)
        legend = alt.Legend(gradientLength=140, gradientThickness=10, format=",.4~r")
        encoding["color"] = alt.Color("third:Q", title=third.title(), scale=scale, legend=legend, **_unmeasured(GREY))
    elif third:
        legend = alt.Legend(symbolFillColor=GREY, symbolStrokeWidth=0, tickCount=4)
        scale = alt.Scale(range=[30, 280], zero=False)
        encoding["size"] = alt.Size("third:Q", title=third.title(), scale=scale, legend=legend, **_unmeasured(20))
    tooltip = [
        alt.Tooltip("name:N", title="Point"),
        *(alt.Tooltip(f"shown{i}:N", title=axis.label) for i, axis in enumerate(axes)),
        alt.Tooltip("n:Q", title="Repeats"),
    ]
    if plot.frontier:
        tooltip.append(alt.Tooltip("frontier:N", title="On the frontier"))
    if plot.pick and plot.pick.limits:
        faded = either(f"datum.verdict == '{Outcome.PASSES.value}'", 1, 0.3)
        encoding |= {"fillOpacity": alt.FillOpacityValue(**faded), "strokeOpacity": alt.StrokeOpacityValue(**faded)}
        tooltip.append(alt.Tooltip("verdict:N", title="Limits"))
    return (
        marks(rows)
        .mark_point(filled=True, opacity=0.9, cursor="pointer", invalid=None, stroke=INK)
        .encode(plot.x, plot.y, tooltip=tooltip, **encoding)
        .add_params(alt.selection_point(CLICKED, fields=["name"], toggle=False))
    )


def _unmeasured(value: str | int) -> dict[str, Any]:
    """What a point without the third metric gets instead."""
    return {"condition": {"test": "!isValid(datum.third)", "value": value}}


def _whiskers(plot: Plot, obstacles: list[Box]) -> list[alt.Chart]:
    """A line from the lowest repeat to the highest, along each axis."""
    rows = []
    for point in plot.points:
        position = plot.position(point)
        for field, axis in (("x", plot.tradeoff.x), ("y", plot.tradeoff.y)):
            spread = point.aggregates[axis]
            if spread.low < spread.high:
                ends = {field: axis.scaled(spread.low), f"{field}2": axis.scaled(spread.high)}
                rows.append(position | {"x2": position["x"], "y2": position["y"]} | ends)
    if len(plot.points) <= annotations.MAX_POINTS_WITH_LEADERS:
        obstacles += map(plot.box, rows)
    return (
        [marks(rows).mark_rule(color=GREY, opacity=0.7).encode(plot.x, plot.y, x2=alt.X2("x2:Q"), y2=alt.Y2("y2:Q"))]
        if rows
        else []
    )


def _frontier_steps(plot: Plot, obstacles: list[Box]) -> list[alt.Chart]:
    """Steps, not slopes, since nothing was measured between two points."""
    frontier = plot.tradeoff.frontier
    drawn = plot.points.where(frontier.mask).sort(plot.tradeoff.x.cost)
    if len(drawn) < len(frontier):  # steps through thinned points would skip some
        return []
    by_workload: dict[str, list[Row]] = {}
    for workload, point in zip(workload_names(drawn), drawn, strict=True):
        by_workload.setdefault(workload, []).append(plot.position(point))
    rows = []
    for positions in by_workload.values():
        for first, second in pairwise(positions):
            corner = {"x": second["x"], "y": first["y"]}
            rows += [start | {"x2": end["x"], "y2": end["y"]} for start, end in ((first, corner), (corner, second))]
    obstacles += map(plot.box, rows)
    lines = marks(rows).mark_rule(color=INK, opacity=0.45, strokeWidth=1.3)
    return [lines.encode(plot.x, plot.y, x2=alt.X2("x2:Q"), y2=alt.Y2("y2:Q"))] if rows else []
