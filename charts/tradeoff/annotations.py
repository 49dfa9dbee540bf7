"""The text on a trade-off chart: the names of its points, and its reference lines."""

import altair as alt

from ...analysis.explain.summaries import load_name, system_name
from ...analysis.points.point_frame import Point
from .. import label_placement
from ..label_placement import Box, Offset
from ..theme import GREY, INK, PALETTE, PHONE, Row, either, marks
from .layout import HEIGHT, Plot

MAX_NAMES, MAX_NAME_CHARS = 40, 45
MAX_POINTS_WITH_LEADERS = 400  # among more points, leader lines would only add to the crowd


def reference_lines(plot: Plot) -> tuple[list[alt.Chart], list[Box]]:
    """A labelled line for each point that has only one metric, and the boxes that names must avoid."""
    layers: list[alt.Chart] = []
    obstacles: list[Box] = []
    for point in plot.tradeoff.references:
        position = plot.position(point)
        axis, channel = (plot.tradeoff.y, plot.y) if "y" in position else (plot.tradeoff.x, plot.x)
        text = f"{point.name}: {axis.format(point[axis])}"
        line = marks([position | {"name": text}]).mark_rule(color=INK, strokeDash=[5, 4], opacity=0.6)
        layers.append(line.encode(channel, tooltip=alt.Tooltip("name:N", title="Reference")))
        x, y = plot.pixel(position)
        obstacles.append((0, y - 1, plot.width, y + 1) if "y" in position else (x - 1, 0, x + 1, HEIGHT))
        for corner in ({"x": plot.x_span.low, "y": plot.y_span.high}, {"x": plot.x_span.high, "y": plot.y_span.low}):
            end = plot.pixel(corner | position)
            if offset := label_placement.place([(text, *end)], plot.dots, obstacles, (plot.width, HEIGHT))[0]:
                obstacles.append(label_placement.text_box(text, *end, offset))
                layers.append(_text(plot, [corner | position | {"name": text, "on_phone": True}], offset))
                break
    return layers, obstacles


def point_names(plot: Plot, obstacles: list[Box]) -> tuple[list[alt.Chart], int]:
    """The layers of names, and how many found room. The frontier's ends come first, then the rest of it."""
    tradeoff = plot.tradeoff
    best = list(plot.points.where(tradeoff.frontier.mask).sort(tradeoff.y.cost))
    named = list(filter(None, [plot.winner])) + best[:1] + best[1:][-1:] + best[1:-1]
    others = plot.points.where(~tradeoff.frontier.mask)
    named += [point for point in others if len(plot.points) <= 20 or len(point.system) == 1]
    # Where the legend tells load curves apart, a point needs only its load.
    loads = {point: load_name(curve, point) for curve in plot.curves for point in curve.points}
    has_legend = len(plot.curves) <= len(PALETTE) and all(len(curve.conditions) <= 2 for curve in plot.curves)
    is_sparse = len(plot.points) <= MAX_POINTS_WITH_LEADERS
    named = list(dict.fromkeys(named))[: MAX_NAMES if is_sparse else MAX_NAMES // 4]
    names = (loads[point] if has_legend and point in loads else _shortened(point, loads.get(point)) for point in named)
    rows = [plot.position(point) | {"name": name} for point, name in zip(named, names, strict=True)]
    anchors = [(row["name"], *plot.pixel(row)) for row in rows]
    offsets = label_placement.place(anchors, plot.dots, obstacles, (plot.width, HEIGHT), leaders=is_sparse)

    on_phone = label_placement.still_fit(anchors, offsets, PHONE / plot.width, (PHONE, HEIGHT))
    rows = [row | {"on_phone": fits} for row, fits in zip(rows, on_phone, strict=True)]

    rows_by_offset: dict[Offset, list[Row]] = {}
    leaders: list[Row] = []
    for row, (_, x, y), offset in zip(rows, anchors, offsets, strict=True):
        if offset in label_placement.NEAR:
            rows_by_offset.setdefault(offset, []).append(row)
        elif offset:  # in the data's units, so that the line still reaches its name on a wider plot
            end = {
                "x": plot.x_span.value_at((x + offset.dx) / plot.width),
                "y": plot.y_span.value_at(1 - (y + offset.dy) / HEIGHT),
            }
            leaders.append(row | {"x2": end["x"], "y2": end["y"]})
            rows_by_offset.setdefault(Offset(offset.align, 2 if offset.dx > 0 else -2, 0), []).append(row | end)
    layers = [_text(plot, group, offset) for offset, group in rows_by_offset.items()]
    if leaders:
        lines = marks(leaders).mark_rule(color=GREY, strokeWidth=0.8)
        layers.insert(0, lines.encode(plot.x, plot.y, x2=alt.X2("x2:Q"), y2=alt.Y2("y2:Q"), opacity=_opacity(plot)))
    return layers, len(offsets) - offsets.count(None)


def _shortened(point: Point, load: str | None) -> str:
    """Shorten a long name to its system and load, and cut off its start if it is still too long."""
    if len(point.name) <= MAX_NAME_CHARS:
        return point.name
    name = f"{system_name(point)} · {load}" if load else system_name(point)
    return f"{name} …" if len(name) <= MAX_NAME_CHARS else f"…{name[-MAX_NAME_CHARS:]}"


def _text(plot: Plot, rows: list[Row], offset: Offset) -> alt.Chart:
    text = marks(rows).mark_text(**vars(offset), fontSize=label_placement.FONT_SIZE, color=INK, clip=True)
    return text.encode(plot.x, plot.y, text=alt.Text("name:N"), opacity=_opacity(plot))


def _opacity(plot: Plot) -> alt.OpacityValue:
    """On a plot much narrower than the names were placed for, hide those that would collide."""
    return alt.OpacityValue(**either(f"width > {0.8 * plot.width:.0f} || datum.on_phone", 0.85, 0))
