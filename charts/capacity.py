"""The line that marks a memory's capacity on a chart."""

import altair as alt

from ..analysis.points.aggregation import Axis
from .theme import ALARM, marks


def capacity_layers(axis: Axis, capacity: float, channel: alt.X | alt.Y) -> list[alt.Chart]:
    """A dashed line and its label. `channel` is the chart's own `x:Q` or `y:Q`."""
    return capacity_line(axis.scaled(capacity), axis.format(capacity), channel)


def capacity_line(position: float, shown: str, channel: alt.X | alt.Y) -> list[alt.Chart]:
    is_vertical = isinstance(channel, alt.X)
    line = marks([{"x" if is_vertical else "y": position, "shown": f"Capacity: {shown}"}])
    if is_vertical:
        label = line.mark_text(align="center", y=-8, color=ALARM, fontSize=12)
    else:
        label = line.mark_text(align="left", x=4, dy=-9, color=ALARM, fontSize=12)
    rule = line.mark_rule(color=ALARM, strokeDash=[5, 4], strokeWidth=2)
    return [rule.encode(channel), label.encode(channel, text=alt.Text("shown:N"))]
