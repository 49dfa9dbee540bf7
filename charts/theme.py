"""One look for every chart: colours, scales and axes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt
from altair.utils import schemapi

from ..analysis.points.aggregation import Axis
from ..analysis.points.point_frame import Point, Points
from ..schemas.conditions import condition, is_workload, value_order
from ..schemas.tables import Tables

schemapi.disable_debug_mode()  # or Altair checks each part as it is made. The tests check whole charts.

Row = dict[str, Any]  # one mark's data

# Okabe and Ito's colour-blind-safe set, less black and yellow, each of which vanishes in one theme; then Paul Tol's.
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999933", "#8877dd", "#aa4499", "#44aa99"]
# For a study with more values than one chart would colour, so that each can keep its own under any filter.
_ALL_COLOURS = [*PALETTE, "#a6761d", "#ee6677", "#66a61e", "#6699cc", "#c4a000", "#b05070"]
INK = "currentColor"  # the page's text colour, in either theme; black in an export
GREY, ALARM, ALLOWED = "#8a8f98", "#d55e00", "#009e73"
SHAPES = ["circle", "square", "triangle-up", "diamond", "triangle-down", "triangle-right"]
DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3], [12, 4], [1, 4]]
NARROW, WIDE = 400, 680  # the least width to expect of a plot that shares its row, and of one that does not
PHONE = 280  # and of any plot on a phone
FIRST_SCREEN = 420  # the highest plot that leaves its x-axis on a screen of 900 pixels
# In a Vega expression. Naming `width` has it worked out again when the window changes. In a file it is no number.
CONTAINER_WIDTH = "containerSize()[0] + 0 * width"
UNSTATED = "not stated"
CONFIG: dict[str, dict[str, Any]] = {
    "axis": {"labelFontSize": 12, "titleFontSize": 13, "titleFontWeight": "normal", "titlePadding": 10},
    "legend": {
        "labelFontSize": 12,
        "titleFontSize": 12,
        "titleLimit": 0,
        "titlePadding": 10,
        "symbolOpacity": 1,
        "orient": "top",  # beside the plot, long names would take its width
        "titleOrient": "left",
        "padding": 0,
        "layout": {"expr": "{top: {direction: 'vertical', margin: 4, offset: 16}}"},  # one legend above another
    },
    "view": {"stroke": None},
}


@dataclass(frozen=True)
class Span:
    """The range of values that an axis covers."""

    low: float
    high: float
    log: bool

    def fraction(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        low, high, value = (math.log(number) if self.log else number for number in (self.low, self.high, value))
        return (value - low) / (high - low)

    def value_at(self, fraction: float) -> float:
        if self.log:
            return self.low * (self.high / self.low) ** fraction
        return self.low + (self.high - self.low) * fraction

    def encoding(self, title: str, ticks: Sequence[float] | None = None) -> dict[str, Any]:
        """The arguments of a quantitative X or Y."""
        huge = max(abs(self.low), abs(self.high)) >= 1e12
        axis: dict[str, Any] = {"format": "~e" if huge else ",.12~r", "labelOverlap": "greedy", "labelSeparation": 8}
        values = ticks or (self._log_ticks() if self.log else None)
        axis |= {"values": list(values)} if values else {"tickCount": 7}
        kind: dict[str, Any] = {"type": "log"} if self.log else {"zero": False}
        return {
            "title": f"{title}, log scale" if self.log else title,
            "scale": alt.Scale(domain=[self.low, self.high], nice=False, **kind),
            "axis": alt.Axis(**axis, labelFlush=False),
        }

    def _log_ticks(self) -> list[float]:
        decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        steps = (1, 1.5, 2, 3, 4, 5, 7) if self.high < 15 * self.low else (1, 2, 5) if len(decades) <= 5 else (1,)
        ticks = [step * 10.0**power for power in decades for step in steps]
        return [tick for tick in ticks if self.low <= tick <= self.high]


def span(values: Iterable[float], *, zero: bool = False, pad: float = 0.06, uncrowd: bool = False) -> Span:
    """Logarithmic if the values span decades. With `zero`, it starts at zero and stays linear for longer.

    With `uncrowd`, also if a few large values would push most of the others into the first fifth of the axis.
    """
    numbers = list(values)
    low, high = min(numbers), max(numbers)
    crowded = uncrowd and sum(number < low + (high - low) / 5 for number in numbers) > 0.75 * len(numbers)
    if low > 0 and high / low >= (100 if zero else 3 if crowded else 20):
        margin = (high / low) ** pad
        return Span(low / margin, high * margin, log=True)
    margin = (high - (min(low, 0) if zero else low) or abs(high) or 1) * pad
    return Span(0 if low >= 0 and (zero or low < margin) else low - margin, high + margin, log=False)


def axis_title(axis: Axis, label: str | None = None) -> str:
    return axis.title(label) + (f", {axis.metric.better} is better" if axis.metric.better else "")


def row_axis(names: list[str]) -> alt.Y:
    """The y-axis of a chart with a row for each name."""
    axis = alt.Axis(labelLimit=0, maxExtent=1000, grid=True, ticks=False, labelBaseline="middle", labelPadding=8)
    scale = alt.Scale(type="band", domain=list(dict.fromkeys(names)))
    return alt.Y("name:N", title=None, scale=scale, axis=axis)


def marks(rows: Sequence[Row]) -> alt.Chart:
    """A chart of rows whose keys are our own. A user's name such as `p99.9` would be taken for a path."""
    return alt.Chart({"values": list(rows)})


def either(test: str, if_true: float, if_false: float) -> dict[str, Any]:
    """The arguments of a channel such as `alt.SizeValue`. Altair takes 30 ms to read each `alt.condition`."""
    return {"condition": {"test": test, "value": if_true}, "value": if_false}


def tooltips(**titles: str) -> list[alt.Tooltip]:
    """Fields that hold text, each with its title."""
    return [alt.Tooltip(f"{field}:N", title=title) for field, title in titles.items()]


def colour(tables: Tables, key: str, shown: Iterable[str], *, lines: bool = False) -> alt.Color:
    """A value's rank among all of the study's gives its colour, so the colour is the same under any filter."""
    domain = sorted(set(shown), key=value_order)
    known = tables.condition_values.get(key) or tables.labels().get(key, [])
    all_values = dict.fromkeys([*known, *(value for value in domain if value != UNSTATED)])
    all_ranks = {value: rank for rank, value in enumerate(all_values)}
    ranks = {value: all_ranks[value] % len(_ALL_COLOURS) for value in domain if value in all_ranks}
    unused = [rank for rank in range(len(_ALL_COLOURS)) if rank not in ranks.values()]
    taken = set()
    for value, rank in ranks.items():  # of two values that would share a colour, only the later one moves
        ranks[value] = unused.pop(0) if rank in taken and unused else rank
        taken.add(rank)
    colours = [_ALL_COLOURS[ranks[value]] if value in ranks else GREY for value in domain]
    return alt.Color(
        "colour:N",
        title=condition(key).label,
        scale=alt.Scale(domain=domain, range=colours),
        legend=alt.Legend(
            symbolType="stroke" if lines else "circle", symbolStrokeWidth=3 if lines else 0, symbolSize=110
        ),
    )


@dataclass(frozen=True)
class Style:
    """Which condition is shown by colour, and which by shape or dash."""

    tables: Tables
    points: Points
    colour_key: str | None
    shape_key: str | None

    def fields(self, point: Point) -> Row:
        keys = {"colour": self.colour_key, "shape": self.shape_key}
        return {"name": point.name} | {field: point.shared.get(key, UNSTATED) for field, key in keys.items() if key}

    def colour(self, *, lines: bool = False) -> dict[str, Any]:
        if not self.colour_key:
            return {"color": alt.ColorValue(PALETTE[0])}
        shown = (self.fields(point)["colour"] for point in self.points)
        return {"color": colour(self.tables, self.colour_key, shown, lines=lines)}

    def shape(self) -> dict[str, Any]:
        legend = alt.Legend(symbolFillColor=GREY, symbolStrokeWidth=0)
        return {"shape": alt.Shape("shape:N", **self._shape_scale(SHAPES), legend=legend)} if self.shape_key else {}

    def dash(self) -> dict[str, Any]:
        legend = alt.Legend(symbolStrokeColor=GREY, symbolSize=400)
        return (
            {"strokeDash": alt.StrokeDash("shape:N", **self._shape_scale(DASHES), legend=legend)}
            if self.shape_key
            else {}
        )

    def _shape_scale(self, choices: list[Any]) -> dict[str, Any]:
        domain = sorted({self.fields(point)["shape"] for point in self.points}, key=value_order)
        return {
            "title": condition(self.shape_key or "").label,
            "scale": alt.Scale(domain=domain, range=choices[: len(domain)]),
        }


def style(tables: Tables, points: Points, *, without: str | None = None, coloured: bool = True) -> Style:
    """Colour goes to the first system condition that splits the points, shape to the next if it has few values."""
    keys = sorted((key for key in points.keys if key != without), key=is_workload)
    values = {key: {point.shared.get(key, UNSTATED) for point in points} for key in keys}
    keys = [key for key in keys if len(values[key]) > 1]
    colour_key = next((key for key in keys if coloured and len(values[key]) <= len(PALETTE)), None)
    shape_keys = (
        key for key in keys if key != colour_key and len(values[key]) <= len(SHAPES) and UNSTATED not in values[key]
    )
    return Style(tables, points, colour_key, next(shape_keys, None))
