"""An estimated process as a bar of its parts, with its range and the capacity."""

from collections.abc import Mapping

import altair as alt
import polars as pl

from ...schemas.units import format_estimate, format_number
from ..capacity import capacity_line
from ..chart import Chart, Provenance, make_chart
from ..theme import GREY, INK, PALETTE, Row, Span, marks, row_axis, tooltips

GIB = 2**30


def fit_chart(
    parts: Mapping[str, int], low: int, high: int, capacity: float | None, table: pl.DataFrame, provenance: Provenance
) -> Chart:
    """`parts` add up to the process. Sizes are in bytes."""
    bars: list[Row] = []
    total = 0.0
    for part, size in parts.items():
        shown = f"{format_estimate(size / GIB)} GiB"
        bars.append({"name": "Estimate", "part": part, "x": total, "end": total + size / GIB, "shown": shown})
        total += size / GIB
    shown = f"{format_estimate(low / GIB)} to {format_estimate(high / GIB)} GiB"
    whole_range = marks([{"name": "Range", "x": low / GIB, "end": high / GIB, "shown": shown}])
    x_span = Span(0, max(high, capacity or 0) / GIB * 1.06, log=False)
    x, y = alt.X("x:Q", **x_span.encoding("Estimated GPU memory (GiB)")), row_axis(["Estimate", "Range"])
    end = alt.X2("end:Q")
    scale = alt.Scale(domain=list(parts), range=[*PALETTE[: len(parts) - 1], GREY])
    fill, tooltip = alt.Color("part:N", title=None, scale=scale), tooltips(part="Part", shown="Estimate")
    layers = [
        marks(bars).mark_bar(size=26).encode(x, y, x2=end, color=fill, tooltip=tooltip),
        whole_range.mark_bar(size=10, color=INK, opacity=0.6).encode(x, y, x2=end, tooltip=tooltips(shown="Range")),
    ]
    if capacity:
        layers += capacity_line(capacity / GIB, f"{format_number(capacity / GIB)} GiB", x)
    return make_chart("Estimated process VRAM, by part", layers, 100, table.lazy(), provenance)
