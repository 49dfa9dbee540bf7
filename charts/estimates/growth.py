"""Measured growth, extended: a dashed line in a band for each series, and its rows for the chart's table."""

from collections.abc import Sequence

import altair as alt
import polars as pl

from ...analysis.explore.growth import Extension
from ...analysis.points.aggregation import Axis
from ..theme import Row, Span, Style, marks, tooltips

STEPS = 24  # so that a straight line is right on a log scale too


def extension_rows(extensions: Sequence[Extension], axis: Axis, style: Style, x_span: Span) -> list[Row]:
    rows = []
    for index, extension in enumerate(extensions):
        drawn = Span(extension.start, extension.target, x_span.log)
        for step in range(STEPS + 1):
            size = drawn.value_at(step / STEPS)
            low, value, high = extension.at(size)
            row = style.fields(extension.last) | {"line": index, "x": size, "y": axis.scaled(value)}
            row |= {"low": axis.scaled(low), "high": axis.scaled(high)}
            if step == STEPS:
                row |= {"name": extension.name, "shown": extension.describe(axis)}
            rows.append(row)
    return rows


def extension_layers(rows: list[Row], x: alt.X, y: alt.Y, axis: Axis, style: Style) -> list[alt.Chart]:
    lines, low = marks(rows).encode(x, detail="line:N", **style.colour()), y.copy()
    low["shorthand"] = "low:Q"
    dash = alt.StrokeDash(
        "kind:N",
        title=None,
        scale=alt.Scale(range=[[6, 4]]),
        legend=alt.Legend(symbolStrokeColor="currentColor", symbolSize=400),
    )
    for row in rows:
        row["kind"] = "Estimate, with its range"
    ends = marks([row for row in rows if "shown" in row]).mark_point(size=70, fill="transparent", opacity=1)
    tooltip = tooltips(name="Point", shown=f"{axis.label}, estimated")
    return [
        lines.mark_area(opacity=0.13).encode(y=low, y2="high:Q"),
        lines.mark_line(strokeWidth=2).encode(y, strokeDash=dash),
        ends.encode(x, y, tooltip=tooltip, **style.colour()),
    ]


def with_estimates(table: pl.LazyFrame, extensions: Sequence[Extension], axis: Axis) -> pl.LazyFrame:
    """Add a row for each extension. Estimates have columns of their own, so that none is taken for a measurement."""
    titles = [axis.title(f"{axis.label}, {part}") for part in ("low estimate", "estimate", "high estimate")]
    rows = [
        extension.conditions
        | dict(zip(titles, map(axis.scaled, extension.at(extension.target)), strict=True))
        | {"Source": f"Estimated from {extension.last.name} and smaller sizes"}
        for extension in extensions
    ]
    estimates = pl.DataFrame(rows, infer_schema_length=None).lazy()
    return pl.concat([table, estimates], how="diagonal_relaxed").select(pl.exclude("Source"), "Source")
