"""A stacked bar for each point: the parts of its peak memory, or of its step time."""

from collections.abc import Sequence

import altair as alt

from ..analysis.points.breakdown import REMAINDER, Breakdown
from . import thinning
from .capacity import capacity_layers
from .chart import Chart, make_chart, provenance
from .tables import point_table
from .theme import GREY, INK, PALETTE, Row, Span, axis_title, marks, row_axis, tooltips


def breakdown_chart(breakdown: Breakdown, capacities: Sequence[float] = ()) -> Chart:
    axis, points = breakdown.total, breakdown.points
    drawn, notes = thinning.first_rows(points)
    bars: list[Row] = []
    totals: list[Row] = []
    for point, stack in zip(drawn, breakdown.stacks.iter_rows(named=True), strict=False):
        start = 0.0
        for part, value in stack.items():
            if value is not None:
                end = start + axis.scaled(max(value, 0))
                bars.append({"name": point.name, "part": part, "x": start, "end": end, "shown": axis.format(value)})
                start = end
        totals.append({"name": point.name, "x": start, "shown": axis.format_number(point[axis])})
    lines: list[Row] = [{"x": axis.scaled(value)} for value in capacities]
    names = [point.name for point in drawn]
    x_span = Span(0, max(row["x"] for row in totals + lines) * 1.08 or 1, log=False)  # lengths add only on this scale
    x, y = alt.X("x:Q", **x_span.encoding(axis_title(axis))), row_axis(names)
    parts = [part for part in dict.fromkeys(bar["part"] for bar in bars) if part != REMAINDER]
    scale = alt.Scale(domain=[*parts, REMAINDER], range=[*PALETTE[: len(parts)], GREY])
    tooltip = tooltips(name="Point", part="Part", shown="Size")
    fill = alt.Color("part:N", title=None, scale=scale)
    layers = [
        marks(bars).mark_bar(size=18).encode(x, y, x2=alt.X2("end:Q"), color=fill, tooltip=tooltip),
        marks(totals).mark_text(align="left", dx=5, color=INK, fontSize=11).encode(x, y, text=alt.Text("shown:N")),
    ]
    for capacity in capacities:
        layers += capacity_layers(axis, capacity, x)
    columns = {axis.title(part.name): part / axis.divisor for part in breakdown.stacks}
    table = point_table(points, {**columns, axis.title(): axis.col() / axis.divisor})
    sources = provenance(breakdown.view, points, [axis])
    return make_chart(breakdown.title, layers, 28 * len(names) + 12, table, sources, breakdown.notes + notes)
