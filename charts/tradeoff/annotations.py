"""The words on a trade-off chart: the names of its points, and its reference lines."""

import altair as alt

from .. import label_placement
from ..theme import GREY, INK, PALETTE, Row, marks
from .plot import HEIGHT, Plot

MAX_NAMES = 40
MAX_LED = 200  # among more points, leader lines would only add to the crowd


def references(plot: Plot) -> tuple[list[alt.Chart], list[label_placement.Box]]:
    layers: list[alt.Chart] = []
    obstacles: list[label_placement.Box] = []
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
            if side := label_placement.place([(text, *where)], plot.dots, obstacles, (plot.width, HEIGHT))[0]:
                obstacles.append(label_placement.text_box(text, *where, side))
                layers.append(_text(plot, [edge | at | {"name": text}], side))
                break
    return layers, obstacles


def names(plot: Plot, obstacles: list[label_placement.Box]) -> tuple[list[alt.Chart], int]:
    """The frontier's points are named first, from its ends inwards; then the others if few, or if simply named."""
    found = plot.found
    best = list(plot.points.where(found.frontier.holds).sort(found.y.cost))
    named = plot.winners + best[:1] + best[1:][-1:] + best[1:-1]
    others = plot.points.where(~found.frontier.holds)
    named += [point for point in others if len(plot.points) <= 20 or len(point.system) == 1]
    # The legend tells curves apart.
    short = {point: curve.load(point) for curve in plot.curves for point in curve.points}
    if len(plot.curves) > len(PALETTE) or any(len(curve.conditions) > 2 for curve in plot.curves):
        short = {}
    most = MAX_NAMES if len(plot.points) <= MAX_LED else MAX_NAMES // 4
    rows = [plot.at(point) | {"name": short.get(point, point.name)} for point in list(dict.fromkeys(named))[:most]]
    spots = [(row["name"], *plot.pixel(row)) for row in rows]
    sides = label_placement.place(spots, plot.dots, obstacles, (plot.width, HEIGHT), leaders=len(plot.dots) <= MAX_LED)
    placed: dict[label_placement.Side, list[Row]] = {}
    leaders: list[Row] = []
    for row, (_, x, y), side in zip(rows, spots, sides, strict=True):
        if side in label_placement.SIDES:
            placed.setdefault(side, []).append(row)
        elif side:  # in the data's units, so that the line still reaches its name on a wider plot
            end = {"x": plot.across.at((x + side.dx) / plot.width), "y": plot.up.at(1 - (y + side.dy) / HEIGHT)}
            leaders.append(row | {"x2": end["x"], "y2": end["y"]})
            placed.setdefault(label_placement.Side(side.align, 2 if side.dx > 0 else -2, 0), []).append(row | end)
    line = marks(leaders).mark_rule(color=GREY, strokeWidth=0.8).encode(plot.x, plot.y, x2="x2:Q", y2="y2:Q")
    layers = [line] * bool(leaders) + [_text(plot, mine, side) for side, mine in placed.items()]
    return layers, len(sides) - sides.count(None)


def _text(plot: Plot, rows: list[Row], side: label_placement.Side) -> alt.Chart:
    text = marks(rows).mark_text(**vars(side), fontSize=label_placement.FONT_SIZE, color=INK, opacity=0.85)
    return text.encode(plot.x, plot.y, text="name:N")
