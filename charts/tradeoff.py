"""Two metrics against each other, with the frontier, the spread of repeats and reference lines."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import altair as alt
import polars as pl

from ..analysis.frontier import Tradeoff, by_workload, cost
from ..analysis.load import Curve, curves
from ..analysis.pick import PASSES, Pick, agrees
from ..analysis.points import Point
from ..analysis.summary import Axis
from . import labels
from .exhibit import MAX_MARKS, Exhibit, exhibit, figure_table, provenance
from .theme import ALARM, ALLOWED, GREY, INK, NARROW, PALETTE, WIDE, Row, Span, Style, axis_title, marks, span, style

PICK = "pick"  # the selection that a click makes; its field is the point's name
HEIGHT = 420
MAX_NAMES = 40
MAX_LED = 200  # among more points, leader lines would only add to the crowd


@dataclass(frozen=True)
class _Plot:
    found: Tradeoff
    points: list[Point]
    across: Span
    up: Span
    width: float
    chosen: Pick | None
    coloured: bool  # by a condition, and not by a third metric

    @cached_property
    def look(self) -> Style:
        load = self.curves[0].key if self.curves else None
        return style(self.found.view.tables, self.points, without=load, coloured=self.coloured)

    @cached_property
    def curves(self) -> list[Curve]:
        return curves(self.points)

    @cached_property
    def frontier(self) -> set[Point]:
        """Empty for a load sweep in which nothing competes: outlining every point would say nothing."""
        alone = self.curves and len(by_workload(self.points)) == len(self.points)
        return set() if alone else self.found.frontier

    @cached_property
    def winners(self) -> list[Point]:
        winner = self.chosen and self.chosen.winner
        return [point for point in self.points if agrees(point, winner.conditions)] if winner else []

    def verdict(self, point: Point) -> str:
        return self.chosen.verdict_of(point) if self.chosen and self.chosen.limits else PASSES

    @property
    def x(self) -> alt.X:
        return alt.X("x:Q", **self.across.encoding(axis_title(self.found.x)))

    @property
    def y(self) -> alt.Y:
        return alt.Y("y:Q", **self.up.encoding(axis_title(self.found.y)))

    def at(self, point: Point) -> Row:
        axes = {"x": self.found.x, "y": self.found.y}
        return {field: axis.scaled(point[axis]) for field, axis in axes.items() if axis in point.figures}

    def pixel(self, at: Row) -> tuple[float, float]:
        x, y = at.get("x", self.across.low), at.get("y", self.up.high)
        return self.across.share(x) * self.width, (1 - self.up.share(y)) * HEIGHT

    def box(self, line: Row) -> labels.Box:
        ends = self.pixel(line), self.pixel({"x": line["x2"], "y": line["y2"]})
        (left, right), (top, bottom) = map(sorted, zip(*ends, strict=True))
        return left - 1, top - 1, right + 1, bottom + 1


def tradeoff_chart(
    found: Tradeoff,
    third: Axis | None = None,
    channel: Literal["colour", "size"] = "colour",
    *,
    narrow: bool = False,
    picked: str | None = None,
    chosen: Pick | None = None,
) -> Exhibit:
    """`narrow` is for a chart that shares its row. `picked` names a point to circle; `chosen` adds its limits."""
    x, y = found.x, found.y
    points, notes = found.points, []
    if len(points) > MAX_MARKS:
        stride = -(-len(points) // MAX_MARKS)
        points = [point for i, point in enumerate(points) if i % stride == 0 or point in found.frontier]
        notes.append(f"The chart draws the frontier and one in {stride} other points. The table has them all.")
    shown = points + found.references
    spans = _span(shown, x, chosen), _span(shown, y, chosen)
    plot = _Plot(found, points, *spans, NARROW if narrow else WIDE, chosen, not (third and channel == "colour"))

    reference_layers, obstacles = _references(plot)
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
        within = ", within their workload" * (len(by_workload(points)) > 1)
        names = " and ".join(axis.label for axis in found.judged_on)
        notes.append(f"Outlined points are on the frontier of {names}{within}.")
    if any(len(point.figures[axis].repeats) > 1 for point in points for axis in (x, y)):
        notes.append("Whiskers run from the lowest repeat to the highest.")
    words, named = _names(plot, obstacles)
    layers += [*words, _dots(plot, third, channel)]
    if named < len(points):
        notes.append(f"{named:,} of {len(points):,} points are named here; the table has them all.")

    axes = [x, y, third] if third else [x, y]
    on_frontier = [*(point in found.frontier for point in found.points), *[None] * len(found.lone)]
    table = figure_table(found.points + found.lone, axes)
    table.insert_column(table.width - 1, pl.Series("On the frontier", on_frontier, pl.Boolean))
    return exhibit(
        f"{y.label} against {x.label}", layers, HEIGHT, table, provenance(found.view, shown, axes), notes, narrow=narrow
    )


def _span(points: list[Point], axis: Axis, chosen: Pick | None) -> Span:
    """Wide enough for a limit near the points. One far away would squeeze them into a corner."""
    figures = [point.figures[axis] for point in points if axis in point.figures]
    values = [axis.scaled(value) for one in figures for value in (one.low, one.value, one.high)]
    alone = span(values, pad=0.08, uncrowd=len(points) >= 10)
    bounds = [axis.scaled(limit.bound) for limit in chosen.limits_on(axis)] if chosen else []
    near = [bound for bound in bounds if (bound > 0 or not alone.log) and -0.5 < alone.share(bound) < 1.5]
    wider = span(values + near, pad=0.08, uncrowd=len(points) >= 10)
    return wider if wider.log == alone.log else alone


def _allowed(plot: _Plot) -> list[alt.Chart]:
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


def _loads(plot: _Plot, obstacles: list[labels.Box]) -> list[alt.Chart]:
    for curve in plot.curves if len(plot.points) <= MAX_NAMES else ():
        for start, end in pairwise(plot.pixel(plot.at(point)) for point in curve.points):
            obstacles += labels.trail(start, end)
    rows = [
        plot.at(point) | plot.look.fields(point) | {"line": line, "step": step}
        for line, curve in enumerate(plot.curves)
        for step, point in enumerate(curve.points)
    ]
    colour = plot.look.colour() if plot.coloured else {"stroke": alt.value(GREY)}
    line = marks(rows).mark_line(strokeWidth=1.5, opacity=0.6)
    return [line.encode(plot.x, plot.y, detail="line:N", order="step:Q", **colour)] if rows else []


def _dots(plot: _Plot, third: Axis | None, channel: str) -> alt.Chart:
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
        for point in sorted(plot.points, key=lambda point: point in found.frontier)  # the frontier on top
    ]
    best = alt.datum.frontier == "yes"
    encoding: dict[str, Any] = look.colour() | look.shape()
    encoding["size"] = alt.condition(best, alt.value(130), alt.value(70))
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


def _spread(plot: _Plot, obstacles: list[labels.Box]) -> list[alt.Chart]:
    """A whisker from the lowest repeat to the highest, along each axis."""
    rows = [
        (at := plot.at(point))
        | {"x2": at["x"], "y2": at["y"]}
        | {field: axis.scaled(figure.low), f"{field}2": axis.scaled(figure.high)}
        for point in plot.points
        for field, axis in (("x", plot.found.x), ("y", plot.found.y))
        if (figure := point.figures[axis]).low < figure.high
    ]
    obstacles += map(plot.box, rows)
    return [marks(rows).mark_rule(color=GREY, opacity=0.7).encode(plot.x, plot.y, x2="x2:Q", y2="y2:Q")] if rows else []


def _frontier(plot: _Plot, obstacles: list[labels.Box]) -> list[alt.Chart]:
    """Steps, not slopes: nothing was measured between two points."""
    found, rows = plot.found, []
    for group in by_workload(plot.points).values():
        best = sorted((point for point in group if point in found.frontier), key=lambda point: cost(point, found.x))
        for one, other in pairwise(map(plot.at, best)):
            corner = {"x": other["x"], "y": one["y"]}
            for start, end in ((one, corner), (corner, other)):
                rows.append(start | {"x2": end["x"], "y2": end["y"]})
    obstacles += map(plot.box, rows)
    line = marks(rows).mark_rule(color=INK, opacity=0.45, strokeWidth=1.3)
    return [line.encode(plot.x, plot.y, x2="x2:Q", y2="y2:Q")] if rows else []


def _references(plot: _Plot) -> tuple[list[alt.Chart], list[labels.Box]]:
    layers: list[alt.Chart] = []
    obstacles: list[labels.Box] = []
    dots = [plot.pixel(plot.at(point)) for point in plot.points]
    for point in plot.found.references:
        at = plot.at(point)
        axis, channel = (plot.found.y, plot.y) if "y" in at else (plot.found.x, plot.x)
        text = f"{point.name}: {axis.show(point[axis])}"
        line = marks([at | {"name": text}]).mark_rule(color=INK, strokeDash=[5, 4], opacity=0.6)
        layers.append(line.encode(channel, tooltip=alt.Tooltip("name:N", title="Reference")))
        px, py = plot.pixel(at)
        obstacles.append((0, py - 1, plot.width, py + 1) if "y" in at else (px - 1, 0, px + 1, HEIGHT))
        for edge in ({"x": plot.across.low, "y": plot.up.high}, {"x": plot.across.high, "y": plot.up.low}):
            where = plot.pixel(edge | at)
            if side := labels.place([(text, *where)], dots, obstacles, (plot.width, HEIGHT))[0]:
                obstacles.append(labels.text_box(text, *where, side))
                layers.append(_text(plot, [edge | at | {"name": text}], side))
                break
    return layers, obstacles


def _names(plot: _Plot, obstacles: list[labels.Box]) -> tuple[list[alt.Chart], int]:
    """The frontier's points are named first, from its ends inwards; then the others if few, or if simply named."""
    found = plot.found
    best = sorted((point for point in plot.points if point in found.frontier), key=lambda point: cost(point, found.y))
    named = plot.winners + best[:1] + best[1:][-1:] + best[1:-1]
    others = [point for point in plot.points if point not in found.frontier]
    named += [point for point in others if len(plot.points) <= 20 or len(point.system) == 1]
    short = {
        point: curve.load(point) for curve in plot.curves for point in curve.points
    }  # the legend tells curves apart
    if len(plot.curves) > len(PALETTE) or any(len(curve.conditions) > 2 for curve in plot.curves):
        short = {}
    rows = [plot.at(point) | {"name": short.get(point, point.name)} for point in list(dict.fromkeys(named))[:MAX_NAMES]]
    dots = [plot.pixel(plot.at(point)) for point in plot.points]
    spots = [(row["name"], *plot.pixel(row)) for row in rows]
    sides = labels.place(spots, dots, obstacles, (plot.width, HEIGHT), leaders=len(dots) <= MAX_LED)
    placed: dict[labels.Side, list[Row]] = {}
    leaders: list[Row] = []
    for row, (_, x, y), side in zip(rows, spots, sides, strict=True):
        if side in labels.SIDES:
            placed.setdefault(side, []).append(row)
        elif side:  # in the data's units, so that the line still reaches its name on a wider plot
            end = {"x": plot.across.at((x + side.dx) / plot.width), "y": plot.up.at(1 - (y + side.dy) / HEIGHT)}
            leaders.append(row | {"x2": end["x"], "y2": end["y"]})
            placed.setdefault(labels.Side(side.align, 2 if side.dx > 0 else -2, 0), []).append(row | end)
    line = marks(leaders).mark_rule(color=GREY, strokeWidth=0.8).encode(plot.x, plot.y, x2="x2:Q", y2="y2:Q")
    layers = [line] * bool(leaders) + [_text(plot, mine, side) for side, mine in placed.items()]
    return layers, len(sides) - sides.count(None)


def _text(plot: _Plot, rows: list[Row], side: labels.Side) -> alt.Chart:
    text = marks(rows).mark_text(**vars(side), fontSize=labels.FONT_SIZE, color=INK, opacity=0.85)
    return text.encode(plot.x, plot.y, text="name:N")
