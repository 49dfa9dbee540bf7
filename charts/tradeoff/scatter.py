"""Two metrics against each other, with the frontier, the spread of repeats and reference lines."""

from itertools import pairwise
from typing import Any, Literal

import altair as alt
import polars as pl

from ...analysis.optimize.frontier import Tradeoff, workloads
from ...analysis.optimize.pick import PASSES, Pick
from ...analysis.points.aggregation import Axis
from ...analysis.points.table import Points
from .. import label_placement, thinning
from ..chart import Chart, figure_columns, make_chart, point_table, provenance
from ..theme import ALARM, ALLOWED, GREY, INK, NARROW, WIDE, Row, Span, marks, span
from . import annotations
from .plot import HEIGHT, Plot

PICK = "pick"  # the selection that a click makes; its field is the point's name


def tradeoff_chart(
    found: Tradeoff,
    third: Axis | None = None,
    channel: Literal["colour", "size"] = "colour",
    *,
    narrow: bool = False,
    picked: str | None = None,
    chosen: Pick | None = None,
) -> Chart:
    """`narrow` is for a chart that shares its row. `picked` names a point to circle; `chosen` adds its limits."""
    x, y = found.x, found.y
    points, notes = thinning.points(found.points, [x, y], found.frontier)
    points += found.points.where(
        pl.col("name").is_in([picked or "", chosen.winner.name if chosen and chosen.winner else ""])
    )
    shown = points + found.references
    spans = _span(shown, x, chosen), _span(shown, y, chosen)
    plot = Plot(found, points, *spans, NARROW if narrow else WIDE, chosen, not (third and channel == "colour"))

    reference_layers, obstacles = annotations.references(plot)
    allowed, loads = _allowed(plot), _loads(plot, obstacles)
    layers = allowed + reference_layers + loads + _spread(plot, obstacles)
    if found.judged_on == (x, y):
        layers += _frontier(plot, obstacles)
    if circled := [plot.at(point) for point in points if point.name == picked]:
        layers.append(marks(circled).mark_point(size=330, color=ALARM, strokeWidth=2.5).encode(plot.x, plot.y))
    if winners := list(map(plot.at, plot.winners)):
        layers.append(
            marks(winners).mark_point(size=290, color=ALLOWED, strokeWidth=2.5, opacity=1).encode(plot.x, plot.y)
        )
    if chosen and chosen.limits:
        shading = "The shaded region is within the limits on these axes. " * bool(allowed)
        notes.append(f"{shading}Faint points do not pass {' and '.join(limit.text for limit in chosen.limits)}.")
    if winners:
        notes.append("The green ring marks the winner.")
    if loads:
        notes.append("A line follows one system as its load rises.")
    if plot.frontier:
        within = ", within their workload" * (workloads(points).n_unique() > 1)
        names = " and ".join(axis.label for axis in found.judged_on)
        notes.append(f"Outlined points are on the frontier of {names}{within}.")
    if any(point.figures[axis].repeats > 1 for point in points for axis in (x, y)):
        notes.append("Whiskers run from the lowest repeat to the highest.")
    words, named = annotations.names(plot, obstacles)
    layers += [*words, _dots(plot, third, channel)]
    if named < len(points):
        notes.append(f"{named:,} of {len(found.points):,} points are named here; the table has them all.")

    axes = [x, y, third] if third else [x, y]
    listed = found.points + found.lone
    columns = figure_columns(listed, axes) | {"On the frontier": pl.when(found.points.holds).then(found.frontier.holds)}
    lines = provenance(found.view, found.points + found.references, axes)
    return make_chart(
        f"{y.label} against {x.label}", layers, HEIGHT, point_table(listed, columns), lines, notes, narrow=narrow
    )


def _span(points: Points, axis: Axis, chosen: Pick | None) -> Span:
    """Wide enough for a limit near the points. One far away would squeeze them into a corner."""
    figures = [point.figures[axis] for point in points if axis in point.figures]
    values = [axis.scaled(value) for one in figures for value in (one.low, one.value, one.high)]
    alone = span(values, pad=0.08, uncrowd=len(points) >= 10)
    bounds = [axis.scaled(limit.bound) for limit in chosen.limits_on(axis)] if chosen else []
    near = [bound for bound in bounds if (bound > 0 or not alone.log) and -0.5 < alone.share(bound) < 1.5]
    wider = span(values + near, pad=0.08, uncrowd=len(points) >= 10)
    return wider if wider.log == alone.log else alone


def _allowed(plot: Plot) -> list[alt.Chart]:
    """The region within the limits that are on the two axes, if any of it is in sight."""
    region: Row = {}
    edges = []
    for field, axis, whole, channel in (("x", plot.found.x, plot.across, plot.x), ("y", plot.found.y, plot.up, plot.y)):
        limits = plot.chosen.limits_on(axis) if plot.chosen else []
        low = max([whole.low, *(axis.scaled(limit.bound) for limit in limits if not limit.is_ceiling)])
        high = min([whole.high, *(axis.scaled(limit.bound) for limit in limits if limit.is_ceiling)])
        region |= {field: low, f"{field}2": high}
        inside = [{field: end} for end in (low, high) if whole.low < end < whole.high]
        edges += [marks(inside).mark_rule(color=ALLOWED, strokeDash=[4, 3]).encode(channel)] if limits else []
    if not edges or region["x"] >= region["x2"] or region["y"] >= region["y2"]:
        return []
    return [marks([region]).mark_rect(color=ALLOWED, opacity=0.12).encode(plot.x, plot.y, x2="x2:Q", y2="y2:Q"), *edges]


def _loads(plot: Plot, obstacles: list[label_placement.Box]) -> list[alt.Chart]:
    for curve in plot.curves if len(plot.points) <= annotations.MAX_NAMES else ():
        for start, end in pairwise(plot.pixel(plot.at(point)) for point in curve.points):
            obstacles += label_placement.trail(start, end)
    rows = [
        plot.at(point) | plot.look.fields(point) | {"line": line, "step": step}
        for line, curve in enumerate(plot.curves)
        for step, point in enumerate(curve.points)
    ]
    colour = plot.look.colour() if plot.coloured else {"stroke": alt.value(GREY)}
    line = marks(rows).mark_line(strokeWidth=1.5, opacity=0.6)
    return [line.encode(plot.x, plot.y, detail="line:N", order="step:Q", **colour)] if rows else []


def _dots(plot: Plot, third: Axis | None, channel: str) -> alt.Chart:
    found, look = plot.found, plot.look
    axes = [found.x, found.y, third] if third else [found.x, found.y]
    rows = [
        plot.at(point)
        | look.fields(point)
        | {
            f"shown{i}": axis.show(point[axis]) if axis in point.figures else "not measured"
            for i, axis in enumerate(axes)
        }
        | {"third": third.scaled(point[third]) if third and third in point.figures else None}
        | {"frontier": "yes" if point in plot.frontier else "no", "n": point.runs}
        | {"verdict": plot.verdict(point)}
        for point in plot.points.sort(found.frontier.holds)  # the frontier on top
    ]
    best = alt.datum.frontier == "yes"
    encoding: dict[str, Any] = look.colour() | look.shape()
    encoding["size"] = alt.condition(best, *map(alt.value, (130, 70) if len(rows) < 500 else (45, 20)))
    if third and channel == "colour":
        scale = alt.Scale(scheme=alt.SchemeParams("viridis", extent=[0.22, 0.95]), zero=False)
        gradient = alt.Color(
            "third:Q", title=third.titled(), scale=scale, legend=alt.Legend(gradientLength=140, format=",.4~r")
        )
        encoding["color"] = alt.condition("isValid(datum.third)", gradient, alt.value(GREY))
    elif third:
        legend = alt.Legend(symbolFillColor=GREY, symbolStrokeWidth=0, tickCount=4)
        area = alt.Size("third:Q", title=third.titled(), scale=alt.Scale(range=[30, 280], zero=False), legend=legend)
        encoding["size"] = alt.condition("isValid(datum.third)", area, alt.value(20))
    tooltip = [
        alt.Tooltip("name:N", title="Point"),
        *(alt.Tooltip(f"shown{i}:N", title=axis.label) for i, axis in enumerate(axes)),
        alt.Tooltip("n:Q", title="Repeats"),
        *([alt.Tooltip("frontier:N", title="On the frontier")] if plot.frontier else []),
    ]
    if plot.chosen and plot.chosen.limits:
        encoding["fillOpacity"] = encoding["strokeOpacity"] = alt.condition(
            alt.datum.verdict == PASSES, alt.value(1), alt.value(0.3)
        )
        tooltip.append(alt.Tooltip("verdict:N", title="Limits"))
    return (
        marks(rows)
        .mark_point(filled=True, opacity=0.9, cursor="pointer", invalid=None, stroke=INK)
        .encode(
            plot.x, plot.y, strokeWidth=alt.condition(best, alt.value(1.3), alt.value(0)), tooltip=tooltip, **encoding
        )
        .add_params(alt.selection_point(PICK, fields=["name"], toggle=False))
    )


def _spread(plot: Plot, obstacles: list[label_placement.Box]) -> list[alt.Chart]:
    """A whisker from the lowest repeat to the highest, along each axis."""
    rows = [
        (at := plot.at(point))
        | {"x2": at["x"], "y2": at["y"]}
        | {field: axis.scaled(figure.low), f"{field}2": axis.scaled(figure.high)}
        for point in plot.points
        for field, axis in (("x", plot.found.x), ("y", plot.found.y))
        if (figure := point.figures[axis]).low < figure.high
    ]
    obstacles += map(plot.box, rows if len(plot.points) <= annotations.MAX_LED else ())
    return [marks(rows).mark_rule(color=GREY, opacity=0.7).encode(plot.x, plot.y, x2="x2:Q", y2="y2:Q")] if rows else []


def _frontier(plot: Plot, obstacles: list[label_placement.Box]) -> list[alt.Chart]:
    """Steps, not slopes: nothing was measured between two points."""
    found, rows = plot.found, []
    best = plot.points.where(found.frontier.holds).sort(found.x.cost)
    if len(best) < len(found.frontier):  # steps would leave out some
        return []
    groups: dict[str, list[Row]] = {}
    for workload, point in zip(workloads(best), best, strict=True):
        groups.setdefault(workload, []).append(plot.at(point))
    for group in groups.values():
        for one, other in pairwise(group):
            corner = {"x": other["x"], "y": one["y"]}
            for start, end in ((one, corner), (corner, other)):
                rows.append(start | {"x2": end["x"], "y2": end["y"]})
    obstacles += map(plot.box, rows)
    line = marks(rows).mark_rule(color=INK, opacity=0.45, strokeWidth=1.3)
    return [line.encode(plot.x, plot.y, x2="x2:Q", y2="y2:Q")] if rows else []
