"""Strip charts: a row for each point, with a dot for each of its trials or each of its samples."""

from collections.abc import Sequence

import altair as alt
import polars as pl

from ..analysis.points import distribution
from ..analysis.points.aggregation import Axis
from ..analysis.points.point_frame import Point, Points
from ..analysis.points.view import View
from ..schemas.tables import LABEL, POINTER, SOURCE, condition_column
from . import thinning
from .capacity import capacity_layers
from .chart import Chart, make_chart, provenance
from .tables import point_table, sample_table, value_columns
from .theme import (
    ALARM,
    GREY,
    INK,
    PALETTE,
    UNSTATED,
    Row,
    axis_title,
    colour,
    either,
    marks,
    row_axis,
    span,
    style,
    tooltips,
)

_TICK = "M0,-1L0,1"
_MARKERS = {"Median": _TICK, "Mean": _TICK, "Nearest-rank p50": "diamond", "p90": "triangle-right", "p99": "square"}
_GOLDEN_RATIO = 0.618034  # its multiples spread dots evenly over a row


def trials_chart(view: View, points: Points, axis: Axis, capacity: float | None = None) -> Chart:
    """A dot for each trial, first to last from the top of its row, with the point's value as a tick."""
    points = points.having(axis)
    drawn, notes = thinning.first_rows(thinning.best_first(points, axis))
    series_style, point_at = style(view.tables, drawn), {point.index: point for point in drawn}
    runs = drawn.runs(axis).select("point", "each", SOURCE, order=pl.int_range(pl.len()).over("point"))
    runs, thinning_notes = thinning.thin_values(runs.sort("point", "each"), "trial")
    dots: list[Row] = []
    for index, value, file, order in runs.sort("point", "order").iter_rows():
        count = point_at[index].aggregates[axis].repeats
        dots.append(
            series_style.fields(point_at[index])
            | {"x": axis.scaled(value), "shown": axis.format(value), "file": file}
            | {"order": f"{order + 1} of {count}", "shift": (order + 0.5) / count}
        )
    repeated = drawn.where(axis.col("repeats") > 1)
    ranges = [
        {
            "name": point.name,
            "x": axis.scaled(point.aggregates[axis].low),
            "high": axis.scaled(point.aggregates[axis].high),
        }
        for point in repeated
    ]
    tick = "Mean" if axis.stat == "mean" and all(point.aggregates[axis].samples for point in drawn) else "Median"
    markers = [_marker(point, axis, tick, point[axis]) for point in repeated]
    markers += _percentile_markers(drawn.where(axis.col("samples") == 0), axis, ("p90", "p99"))
    failed: list[Row] = [
        {"name": failure.name, "reason": failure.reason} for failure in view.failures(thinning.MAX_ROWS)
    ]
    names = [point.name for point in drawn] + [row["name"] for row in failed]
    x_values = [row["x"] for row in dots + markers] + ([axis.scaled(capacity)] if capacity else [])
    x_span = span(x_values, zero=axis.metric.family != "quality")
    x, y = alt.X("x:Q", **x_span.encoding(axis_title(axis))), row_axis(names)
    tooltip = tooltips(name="Point", shown=axis.label, order="Trial", file="File")
    layers = [
        marks(ranges).mark_rule(color=GREY, opacity=0.6).encode(x, y, x2=alt.X2("high:Q")),
        marks(dots).mark_circle(size=70, opacity=0.9).encode(x, y, _shift(), tooltip=tooltip, **series_style.colour()),
        *_marker_layers(markers, x, y),
    ]
    if capacity:
        layers += capacity_layers(axis, capacity, x)
    if failed:
        reasons = marks(failed).mark_text(align="right", color=ALARM, fontWeight="bold", x="width")
        layers.append(reasons.encode(y, text=alt.Text("reason:N")))
    if ranges:
        notes.append("Each dot is a trial; within a row they stand in the order stored, from the top.")
    table, sources = point_table(points, value_columns(points, [axis])), provenance(view, points, [axis])
    return make_chart(f"{axis.label} of each trial", layers, _height(names), table, sources, notes + thinning_notes)


def samples_chart(view: View, axis: Axis, samples: pl.DataFrame, colour_by: str | None, *, nearest_rank: bool) -> Chart:
    """A dot for each sample, with the median and, if asked for, the nearest-rank p50."""
    drawn, notes = thinning.first_rows(thinning.best_first(view.points.at(samples["point"].unique().sort()), axis))
    name_at = {point.index: point.name for point in drawn}
    rows, thinning_notes = thinning.thin_values(samples.filter(drawn.mask))
    rows, key = rows.sort("point", "row"), colour_by or ""
    repeats = axis.selection.repeats[rows["repeat"]]
    of_trial = repeats.with_columns(key=condition_column(repeats, key))["key"]
    colour_value = pl.coalesce(condition_column(rows, key, LABEL), of_trial, pl.lit(UNSTATED))
    rows = rows.select("point", "value", SOURCE, POINTER, colour_value)
    dots: list[Row] = [
        {"name": name_at[point], "x": axis.scaled(value), "shown": axis.format(value), "colour": fill}
        | {"file": file, "pointer": pointer, "shift": index * _GOLDEN_RATIO % 1}
        for index, (point, value, file, pointer, fill) in enumerate(rows.iter_rows())
    ]
    markers = _percentile_markers(drawn, axis, ("Median", "Nearest-rank p50") if nearest_rank else ("Median",))
    names = list(name_at.values())
    x_span = span((row["x"] for row in dots + markers), zero=False, pad=0.04)
    x, y = alt.X("x:Q", **x_span.encoding(axis_title(axis, axis.metric.label))), row_axis(names)
    fill = colour(view.tables, colour_by, (dot["colour"] for dot in dots)) if colour_by else alt.ColorValue(PALETTE[0])
    tooltip = tooltips(name="Group", shown=axis.metric.label, file="File", pointer="Pointer")
    circles = marks(dots).mark_circle(size=55 if len(dots) < 500 else 20, opacity=0.75)
    layers = [circles.encode(x, y, _shift(), color=fill, tooltip=tooltip), *_marker_layers(markers, x, y)]
    title = f"{axis.metric.label} of every {distribution.sample_kind(samples)}"
    table = sample_table(view, axis, samples)
    return make_chart(title, layers, _height(names), table, provenance(view, drawn, [axis]), notes + thinning_notes)


def _height(names: list[str]) -> int:
    count = len(set(names))
    return count * (64 if count <= 5 else 30)


def _shift() -> alt.YOffset:
    """Where a dot stands in its row, from 0 at the top to 1. Versions of Vega-Lite differ in the default."""
    return alt.YOffset("shift:Q", scale=alt.Scale(domain=[-0.25, 1.25], range=[0, alt.ExprRef("bandwidth('y')")]))


def _marker(point: Point, axis: Axis, title: str, value: float) -> Row:
    return {"name": point.name, "stat": title, "x": axis.scaled(value), "shown": axis.format(value)}


def _percentile_markers(points: Points, axis: Axis, titles: Sequence[str]) -> list[Row]:
    return [
        _marker(point, axis, title, row[title])
        for point, row in zip(points, distribution.percentiles(points, axis, titles).to_dicts(), strict=True)
        for title in titles
        if row[title] is not None
    ]


def _marker_layers(rows: list[Row], x: alt.X, y: alt.Y) -> list[alt.Chart]:
    if not rows:
        return []
    titles = list(dict.fromkeys(row["stat"] for row in rows))
    shape = alt.Shape(
        "stat:N",
        title=None,
        scale=alt.Scale(domain=titles, range=[_MARKERS[title] for title in titles]),
        legend=alt.Legend(symbolStrokeColor=INK, symbolFillColor="transparent", symbolStrokeWidth=1.5),
    )
    is_tall_tick = "(datum.stat == 'Median' || datum.stat == 'Mean') && bandwidth('y') > 20"  # or it would cross a name
    size = alt.SizeValue(**either(is_tall_tick, 360, 150))
    mark = marks(rows).mark_point(stroke=INK, strokeWidth=1.8, opacity=0.9)
    return [mark.encode(x, y, shape=shape, size=size, tooltip=tooltips(name="Point", stat="Statistic", shown="Value"))]
