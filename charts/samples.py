"""Charts and tables of samples: their cumulative distribution, their trend, and their percentiles."""

import altair as alt
import polars as pl

from ..analysis.points import distribution
from ..analysis.points.aggregation import Axis
from ..analysis.points.view import View
from ..schemas.tables import CONDITION, LABEL, POINTER, SOURCE, avoid_title_clashes, label_keys
from . import thinning
from .chart import Chart, make_chart, point_table, provenance
from .theme import Row, axis_title, marks, span, style


def ecdf_chart(view: View, axis: Axis, samples: pl.DataFrame) -> Chart:
    share = f"Share of {distribution.noun(samples)}s at or below"
    samples = samples.with_columns(share=(pl.col("value").rank("max") / pl.len()).over("point"))
    drawn, notes = thinning.rows(view.points.at(samples["point"].unique().sort()))
    look, points = style(view.tables, drawn), {point.index: point for point in drawn}
    kept, thinned = thinning.values(samples.filter(drawn.holds))
    starts = kept.unique("point", keep="first").with_columns(share=0.0)
    steps = pl.concat([starts, kept]).select("point", "value", "share").iter_rows()
    rows: list[Row] = [look.fields(points[index]) | {"x": axis.scaled(value), "y": y} for index, value, y in steps]
    line = (
        marks(rows)
        .mark_line(interpolate="step-after", strokeWidth=2)
        .encode(
            alt.X("x:Q", **span((row["x"] for row in rows), pad=0.04).encoding(axis_title(axis, axis.metric.label))),
            alt.Y("y:Q", title=share, axis=alt.Axis(format="%", values=[0, 0.25, 0.5, 0.75, 1])),
            order="y:Q",
            detail="name:N",
            tooltip=alt.Tooltip("name:N", title="Group"),
            **look.colour(lines=True),
            **look.dash(),
        )
    )
    table = sample_table(view, axis, samples, {"share": share})
    title = f"Cumulative distribution (ECDF) of {axis.metric.label}"
    return make_chart(title, [line], 300, table, provenance(view, drawn, [axis]), notes + thinned)


def trend_chart(view: View, axis: Axis, samples: pl.DataFrame, column: str, title: str) -> Chart:
    number = pl.col(column).cast(pl.String) if column.startswith(LABEL) else pl.col(column)
    placed = samples.with_columns(against=number.cast(pl.Float64, strict=False)).drop_nulls("against")
    drawn, notes = thinning.rows(view.points.at(placed["point"].unique().sort()))
    look, points = style(view.tables, drawn), {point.index: point for point in drawn}
    kept, thinned = thinning.values(placed.filter(drawn.holds))
    notes += thinned
    if placed.height < samples.height:
        notes.append(f"Not drawn: {samples.height - placed.height:,} of {samples.height:,} without {title.lower()}.")
    rows: list[Row] = [
        look.fields(points[index]) | {"x": x, "y": axis.scaled(value), "shown": axis.show(value), "pointer": pointer}
        for index, x, value, pointer in kept.select("point", "against", "value", POINTER).iter_rows()
    ]
    places = sorted({row["x"] for row in rows})
    across = span(places, zero=column == distribution.POSITION)
    tooltip = {"name:N": "Group", "shown:N": axis.metric.label, "x:Q": title, "pointer:N": "Pointer"}
    x = alt.X("x:Q", **across.encoding(title, places if len(places) <= 12 and not across.log else None))
    y = alt.Y("y:Q", **span(row["y"] for row in rows).encoding(axis_title(axis, axis.metric.label)))
    dots = marks(rows).mark_point(filled=True, size=50 if len(rows) < 500 else 20, opacity=0.75)
    tips = [alt.Tooltip(field, title=name) for field, name in tooltip.items()]
    layers = [dots.encode(x, y, tooltip=tips, **look.colour(), **look.shape())]
    if column.startswith(LABEL) and len(places) <= 30:  # at a few whole numbers, dots pile up
        medians = (
            placed.filter(drawn.holds)
            .group_by("point", "against")
            .agg(pl.col("value").median())
            .sort("point", "against")
        )
        rows = [look.fields(points[index]) | {"x": at, "y": axis.scaled(value)} for index, at, value in medians.rows()]
        layers.insert(
            0, marks(rows).mark_line(strokeWidth=1, opacity=0.6).encode(x, y, detail="name:N", **look.colour())
        )
        notes.append("A line joins each group's medians.")
    table = sample_table(view, axis, placed, {column: title})
    heading = f"{axis.metric.label} against {title.lower()}"
    return make_chart(heading, layers, 300, table, provenance(view, drawn, [axis]), notes)


def percentile_table(view: View, axis: Axis, noun: str) -> Chart:
    """An exhibit that is only its table."""
    points = view.having(axis)
    counts = points.frame[axis.column("samples")]
    columns = {"n": counts.replace(0, None), "Trials": points.frame[axis.column("trials")]}
    columns |= {
        axis.titled(one.name): one / axis.divisor for one in distribution.percentiles(points, axis).drop("point")
    }
    table = point_table(points, {title: column for title, column in columns.items() if column.count()})
    notes = []
    if any(counts):
        notes.append(
            f"n counts {noun}s. The median and the percentiles interpolate between neighbouring {noun}s; "
            f"the nearest-rank p50 is always a {noun} that happened."
        )
    if any(count and count < 100 for count in counts):
        notes.append("With n below 100, the p99 is little more than the maximum.")
    if not all(counts):
        notes.append(
            "Without n, each figure is the median of the trials' own, and is left out unless they can all give it."
        )
    return Chart(f"Percentiles of {axis.metric.label}", {}, table, provenance(view, points, [axis]), notes)


def sample_table(view: View, axis: Axis, samples: pl.DataFrame, extra: dict[str, str] | None = None) -> pl.LazyFrame:
    """A row for each sample: its point's conditions, its labels, its value and its place in the file."""
    points, labels = view.having(axis), label_keys(samples)
    keys = [key for key in points.keys if key not in labels]
    theirs = {key: pl.col(f"point {CONDITION}{key}").cast(pl.String) for key in keys}
    theirs |= {key: pl.col(LABEL + key).cast(pl.String) for key in labels}
    columns = {axis.titled(axis.metric.label): pl.col("value") / axis.divisor}
    columns |= {title: pl.col(column) for column, title in (extra or {}).items() if not column.startswith(LABEL)}
    columns |= {"Source": pl.col(SOURCE).cast(pl.String), "Pointer": POINTER}
    said = points.frame.select("point", pl.col([CONDITION + key for key in keys]).name.prefix("point "))
    rows = samples.lazy().sort("point", "row").join(said.lazy(), "point", "left", maintain_order="left")
    return rows.select(
        column.alias(title) for title, column in (avoid_title_clashes(theirs, columns) | columns).items()
    )
