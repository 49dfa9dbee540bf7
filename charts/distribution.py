"""The distribution of samples: their ECDF, their trend against another number, and their percentiles."""

import altair as alt
import polars as pl

from ..analysis.points import distribution
from ..analysis.points.aggregation import Axis
from ..analysis.points.selection import compute_stat
from ..analysis.points.view import View
from ..schemas.tables import LABEL, POINTER
from . import thinning
from .chart import Chart, make_chart, provenance
from .tables import point_table, sample_table
from .theme import Row, axis_title, marks, span, style


def ecdf_chart(view: View, axis: Axis, samples: pl.DataFrame) -> Chart:
    y_title = f"Share of {distribution.sample_kind(samples)}s at or below"
    samples = samples.with_columns(share=(pl.col("value").rank("max") / pl.len()).over("point"))
    drawn, notes = thinning.first_rows(view.points.at(samples["point"].unique().sort()))
    series_style, point_at = style(view.tables, drawn), {point.index: point for point in drawn}
    kept, thinning_notes = thinning.thin_values(samples.filter(drawn.mask))
    starts = kept.unique("point", keep="first").with_columns(share=0.0)
    rows: list[Row] = [
        series_style.fields(point_at[index]) | {"x": axis.scaled(value), "y": share}
        for index, value, share in pl.concat([starts, kept]).select("point", "value", "share").iter_rows()
    ]
    line = (
        marks(rows)
        .mark_line(interpolate="step-after", strokeWidth=2)
        .encode(
            alt.X("x:Q", **span((row["x"] for row in rows), pad=0.04).encoding(axis_title(axis, axis.metric.label))),
            alt.Y("y:Q", title=y_title, axis=alt.Axis(format="%", values=[0, 0.25, 0.5, 0.75, 1])),
            order=alt.Order("y:Q"),
            detail=alt.Detail("name:N"),
            tooltip=alt.Tooltip("name:N", title="Group"),
            **series_style.colour(lines=True),
            **series_style.dash(),
        )
    )
    table = sample_table(view, axis, samples, {"share": y_title})
    title = f"Cumulative distribution (ECDF) of {axis.metric.label}"
    return make_chart(title, [line], 300, table, provenance(view, drawn, [axis]), notes + thinning_notes)


def trend_chart(view: View, axis: Axis, samples: pl.DataFrame, column: str, x_title: str) -> Chart:
    """Each sample against one of its numeric columns or labels, such as its turn."""
    is_label = column.startswith(LABEL)
    x_value = (pl.col(column).cast(pl.String) if is_label else pl.col(column)).cast(pl.Float64, strict=False)
    placed = samples.with_columns(x=x_value).drop_nulls("x")
    drawn, notes = thinning.first_rows(view.points.at(placed["point"].unique().sort()))
    series_style, point_at = style(view.tables, drawn), {point.index: point for point in drawn}
    kept, thinning_notes = thinning.thin_values(placed.filter(drawn.mask))
    notes += thinning_notes
    if placed.height < samples.height:
        notes.append(f"Not drawn: {samples.height - placed.height:,} of {samples.height:,} without {x_title.lower()}.")
    rows: list[Row] = [
        series_style.fields(point_at[index])
        | {"x": x, "y": axis.scaled(value), "shown": axis.format(value), "pointer": pointer}
        for index, x, value, pointer in kept.select("point", "x", "value", POINTER).iter_rows()
    ]
    x_values = sorted({row["x"] for row in rows})
    x_span = span(x_values, zero=column == distribution.POSITION)
    x = alt.X("x:Q", **x_span.encoding(x_title, x_values if len(x_values) <= 12 and not x_span.log else None))
    y = alt.Y("y:Q", **span(row["y"] for row in rows).encoding(axis_title(axis, axis.metric.label)))
    titles = {"name:N": "Group", "shown:N": axis.metric.label, "x:Q": x_title, "pointer:N": "Pointer"}
    tooltip = [alt.Tooltip(field, title=title) for field, title in titles.items()]
    dots = marks(rows).mark_point(filled=True, size=50 if len(rows) < 500 else 20, opacity=0.75)
    layers = [dots.encode(x, y, tooltip=tooltip, **series_style.colour(), **series_style.shape())]
    if is_label and len(x_values) <= 30:  # at a few whole numbers, dots pile up
        medians = compute_stat(placed.filter(drawn.mask), "median", "point", "x").sort("point", "x")
        rows = [
            series_style.fields(point_at[index]) | {"x": at, "y": axis.scaled(value)}
            for index, at, value in medians.rows()
        ]
        line = marks(rows).mark_line(strokeWidth=1, opacity=0.6)
        layers.insert(0, line.encode(x, y, detail=alt.Detail("name:N"), **series_style.colour()))
        notes.append("A line joins each group's medians.")
    table = sample_table(view, axis, placed, {column: x_title})
    title = f"{axis.metric.label} against {x_title.lower()}"
    return make_chart(title, layers, 300, table, provenance(view, drawn, [axis]), notes)


def percentile_table(view: View, axis: Axis, kind: str) -> Chart:
    """A `Chart` that has only its table. `kind` is what the samples are: request, step…"""
    points = view.having(axis)
    counts = points.frame[axis.column("samples")]
    columns = {"n": counts.replace(0, None), "Runs": points.frame[axis.column("trials")]}
    for column in distribution.percentiles(points, axis).drop("point"):
        columns[axis.title(column.name)] = column / axis.divisor
    table = point_table(points, {title: column for title, column in columns.items() if column.count()})
    notes = []
    if any(counts):
        notes.append(
            f"n counts {kind}s. The median and the percentiles interpolate between neighbouring {kind}s; "
            f"the nearest-rank p50 is always a {kind} that happened."
        )
    if any(count and count < 100 for count in counts):
        notes.append("With n below 100, the p99 is little more than the maximum.")
    if not all(counts):
        notes.append(
            "Without n, each value is the median of the trials' own, and is left out unless they can all give it."
        )
    return Chart(f"Percentiles of {axis.metric.label}", {}, table, provenance(view, points, [axis]), notes)
