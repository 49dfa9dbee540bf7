"""Charts and tables of samples: their cumulative distribution, their trend, and their percentiles."""

import altair as alt
import polars as pl

from ..analysis import distribution
from ..analysis.points import View
from ..analysis.summary import Axis
from ..schemas.conditions import in_order
from ..schemas.tables import LABEL, labels_of
from .exhibit import Exhibit, exhibit, point_table, provenance, thinned
from .theme import Row, axis_title, marks, span, style


def ecdf_chart(view: View, axis: Axis, samples: pl.DataFrame) -> Exhibit:
    points, noun = view.having(axis), distribution.noun(samples)
    share = f"Share of {noun}s at or below"
    samples = samples.sort("point", "value").with_columns(
        (pl.col("value").rank("max") / pl.len()).over("point").alias("share")
    )
    drawn = [points[index] for index in samples["point"].unique().sort()]
    look = style(view.tables, drawn)
    kept, notes = thinned(samples)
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
    return exhibit(title, [line], 300, table, provenance(view, drawn, [axis]), notes)


def trend_chart(view: View, axis: Axis, samples: pl.DataFrame, column: str, title: str) -> Exhibit:
    points = view.having(axis)
    placed = samples.with_columns(against=pl.col(column).cast(pl.Float64)).drop_nulls("against")
    drawn = [points[index] for index in placed["point"].unique().sort()]
    look = style(view.tables, drawn)
    kept, notes = thinned(placed)
    if placed.height < samples.height:
        notes.append(f"Not drawn: {samples.height - placed.height:,} of {samples.height:,} without {title.lower()}.")
    rows: list[Row] = [
        look.fields(points[index]) | {"x": x, "y": axis.scaled(value), "shown": axis.show(value), "pointer": pointer}
        for index, x, value, pointer in kept.select("point", "against", "value", "pointer").iter_rows()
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
        medians = placed.group_by("point", "against").agg(pl.col("value").median()).sort("point", "against")
        rows = [look.fields(points[index]) | {"x": at, "y": axis.scaled(value)} for index, at, value in medians.rows()]
        layers.insert(
            0, marks(rows).mark_line(strokeWidth=1, opacity=0.6).encode(x, y, detail="name:N", **look.colour())
        )
        notes.append("A line joins each group's medians.")
    table = sample_table(view, axis, placed, {column: title})
    heading = f"{axis.metric.label} against {title.lower()}"
    return exhibit(heading, layers, 300, table, provenance(view, drawn, [axis]), notes)


def percentile_table(view: View, axis: Axis, noun: str) -> Exhibit:
    """An exhibit that is only its table."""
    points = view.having(axis)
    counts = [point.figures[axis].samples or None for point in points]
    columns = [
        {"n": count, "Trials": len(point.figures[axis].trials)}
        | {
            axis.titled(title): value and axis.scaled(value)
            for title, value in distribution.percentiles(point, axis).items()
        }
        for point, count in zip(points, counts, strict=True)
    ]
    table = point_table(points, columns)
    table = table.select(column for column in table if column.null_count() < table.height)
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
            "Without n, figures are as the files state them, and the median over trials where there are several."
        )
    return Exhibit(f"Percentiles of {axis.metric.label}", {}, table, provenance(view, points, [axis]), notes)


def sample_table(view: View, axis: Axis, samples: pl.DataFrame, extra: dict[str, str] | None = None) -> pl.DataFrame:
    """A row for each sample: its point's conditions, its labels, its value and its place in the file."""
    points, labels = view.having(axis), labels_of(samples)
    keys = in_order(key for point in points for key in point.conditions if key not in labels)
    columns: dict[str, pl.Series] = {
        key: pl.Series([point.shared.get(key) for point in points], dtype=pl.String).gather(samples["point"])
        for key in keys
    }
    columns |= {key: samples[LABEL + key] for key in labels}
    columns[axis.titled(axis.metric.label)] = samples["value"] / axis.divisor
    columns |= {title: samples[column] for column, title in (extra or {}).items() if not column.startswith(LABEL)}
    return pl.DataFrame(columns | {"Source": samples["source"], "Pointer": samples["pointer"]})
