"""Series over their builds: each build's value, the levels with their noise bands, the changes, and the failures."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC
from typing import Any, cast

import altair as alt
import polars as pl

from ..analysis.explain import history as words
from ..analysis.explain.caveats import Caveat
from ..analysis.explain.summaries import format_percent
from ..analysis.history.series import Change, History, Series
from ..analysis.history.tracks import Track
from ..analysis.points.names import label_in_sentence
from ..schemas.conditions import condition, is_workload
from ..schemas.tables import SOURCE, avoid_title_clashes
from .chart import CLICKED, Chart, make_chart, provenance
from .theme import (
    ALARM,
    ALLOWED,
    FIRST_SCREEN,
    GREY,
    INK,
    PALETTE,
    Row,
    Span,
    colour,
    marks,
    span,
    tooltips,
)

MAX_SERIES = 6
MAX_BUILDS = 2000  # the latest, of each series
MAX_LABELS = 8
MAX_LABELLED_SERIES = 3  # with more, a change's size would lie on another series
LOW = 280  # pixels
_CROSS = "M-1,-1L1,1M-1,1L1,-1"
_VERDICT_COLOURS = {"worse": ALARM, "better": ALLOWED, "changed": GREY}


def history_chart(
    history: History,
    series: Sequence[Series],
    caveats: Callable[[], list[Caveat]],
    view_notes: list[str],
    chosen: Change | None = None,
    *,
    low: bool = False,
) -> Chart:
    """The first few of these series, which are of one metric."""
    drawn, track = series[:MAX_SERIES], series[0].track
    axis, timeline = track.axis, _Timeline(history)
    names = {entry.point: entry.configuration for entry in drawn}
    builds = history.rows(track).filter(pl.col("point").is_in(list(names)))
    builds = builds.group_by("point", maintain_order=True).tail(MAX_BUILDS)
    dots, levels = _dot_rows(history, builds, track, names, timeline), _level_rows(builds, track, names, timeline)
    failures = track.failures.filter(pl.col("point").is_in(list(names)))

    heights = [row["y"] for row in dots] + [row[end] for row in levels for end in ("low", "high")]
    y_title = (axis.unit or axis.label) + (f", {axis.metric.better} is better" if axis.metric.better else "")
    y_encoding = _y_span(heights).encoding(y_title)
    x, y = timeline.channel(), alt.Y("y:Q", **y_encoding)
    tint = _colour(history, drawn)
    level_marks, dot_marks = marks(levels).encode(x, **tint), marks(dots).encode(x, y, **tint)
    layers = [
        level_marks.mark_rect(opacity=0.14, clip=True).encode(x2="x2", y=alt.Y("low:Q", **y_encoding), y2="high"),
        dot_marks.mark_line(strokeWidth=1, opacity=0.4, clip=True).encode(detail="run:N"),
        level_marks.mark_rule(strokeWidth=2, clip=True).encode(y, x2="x2"),
        dot_marks.mark_point(filled=True, opacity=0.9, size=36 if len(history.positions) <= 100 else 12).encode(
            tooltip=tooltips(series="Series", build=condition(history.order.key).label, shown=axis.label)
        ),
        *_alarm_layers(history, drawn, failures, timeline, x, y),
        *_change_layers(history, drawn, chosen, timeline, x, y),
    ]
    notes = ["A line is a level, and its band is two standard deviations of the noise. A triangle is a change."]
    if failures.height:
        notes.append("A cross is a build that failed.")
    if len(series) > len(drawn):
        notes.append(f"Of {len(series):,} series, the {len(drawn)} that most need attention are drawn.")
    points = track.view.points.at(entry.point for entry in series)
    sources = replace(provenance(track.view, points, [axis]), notes=view_notes, caveats=caveats)
    subject = series[0].name if len(series) == 1 else axis.label
    table = build_table(history, track, [entry.point for entry in series])
    title = f"{subject} by {label_in_sentence(history.order.key)}"
    return make_chart(title, layers, LOW if low else FIRST_SCREEN, table, sources, notes)


def build_table(history: History, track: Track, points: Sequence[int] | None = None) -> pl.LazyFrame:
    """A row for each build of each of a metric's series, with its files."""
    axis, shown = track.axis, track.view.points if points is None else track.view.points.at(points)
    conditions = shown.frame.select("point", *(shown.shared(key).alias(f"key:{key}") for key in shown.keys))
    files = shown.runs(axis).lazy().select("point", "position", SOURCE).unique().sort(SOURCE)
    files = files.group_by("point", "position").agg(pl.col(SOURCE).cast(pl.String).str.join("; "))
    rows = history.rows(track).lazy().join(conditions.lazy(), on="point", maintain_order="left")
    rows = rows.join(files, on=["point", "position"], maintain_order="left")
    columns = {
        "Metric": pl.lit(axis.title()),
        "Value": pl.col("value") / axis.divisor,
        "Level": pl.col("level") / axis.divisor,
        "Runs": pl.col("repeats").cast(pl.Int64),
        "Source": pl.col(SOURCE),
    }
    build = pl.lit(pl.Series(history.order.builds)).gather("position")
    keys = {key: pl.col(f"key:{key}") for key in shown.keys} | {history.order.key: build}
    return rows.select(column.alias(title) for title, column in (avoid_title_clashes(keys, columns) | columns).items())


class _Timeline:
    """Where each build lies on the x-axis: at its time, so that gaps show, or else evenly spaced."""

    def __init__(self, history: History) -> None:
        self.order, self.positions = history.order, history.positions
        self.rank = {position: rank for rank, position in enumerate(history.positions)}
        first, last = self.x(self.positions[0]), self.x(self.positions[-1])
        step = (last - first) / (len(self.positions) - 1) if last > first else 86_400_000 if self.order.moments else 1
        self.margin = min(step / 2, (last - first) / 100 or step)
        self.domain = [first - 2 * self.margin, last + 2 * self.margin]

    def x(self, position: int) -> float:
        moments = self.order.moments
        return moments[position].replace(tzinfo=UTC).timestamp() * 1000 if moments else self.rank[position]

    def channel(self) -> alt.X:
        title = condition(self.order.key).label
        labels: dict[str, Any] = {"labelOverlap": "greedy", "labelSeparation": 14, "grid": False, "labelFlush": True}
        if self.order.moments:
            is_short = self.domain[1] - self.domain[0] < 7 * 86_400_000
            axis = alt.Axis(format="%Y-%m-%d %H:%M" if is_short else "%Y-%m-%d", tickCount=8, **labels)
            return alt.X("x:T", title=title, scale=alt.Scale(type="utc", domain=self.domain), axis=axis)
        ticks = range(len(self.positions) - 1, -1, -(len(self.positions) // 16 + 1))[::-1]
        names = json.dumps({rank: self.order.builds[self.positions[rank]] for rank in ticks})
        axis = alt.Axis(values=list(ticks), labelExpr=f"{names}[datum.value]", **labels)
        return alt.X("x:Q", title=title, scale=alt.Scale(domain=self.domain, nice=False, zero=False), axis=axis)


def _y_span(heights: list[float]) -> Span:
    """Logarithmic sooner than other charts, so that a change of 10% looks alike in a slow series and in a fast one."""
    low, high = min(heights), max(heights)
    if low > 0 and high > 3 * low:
        margin = (high / low) ** 0.1
        return Span(low / margin, high * margin, log=True)
    return span(heights, pad=0.12)


def _colour(history: History, drawn: Sequence[Series]) -> dict[str, Any]:
    """Series that differ in one condition take its colours, as on every page."""
    names = [series.configuration for series in drawn]
    if names == [""]:
        return {"color": alt.value(PALETTE[0])}
    colours = PALETTE[: len(names)]
    for key in sorted(drawn[0].track.view.points.keys, key=is_workload):
        values = [series.conditions.get(key, "") for series in drawn]
        if all(values) and len(set(values)) == len(values):
            scale = cast(dict[str, Any], colour(history.tables, key, values).to_dict())["scale"]
            colours = [scale["range"][scale["domain"].index(value)] for value in values]
            break
    legend = alt.Legend(symbolType="circle", symbolStrokeWidth=0, symbolSize=110)
    return {"color": alt.Color("series:N", title=None, scale=alt.Scale(domain=names, range=colours), legend=legend)}


def _dot_rows(
    history: History, builds: pl.DataFrame, track: Track, names: dict[int, str], timeline: _Timeline
) -> list[Row]:
    """A `run` of builds is joined by a line, and ends where one is missing."""
    rows: list[Row] = []
    run, expected = 0, None
    for point, position, value in builds.select("point", "position", "value").iter_rows():
        run += (point, timeline.rank[position]) != expected
        expected = point, timeline.rank[position] + 1
        place = {"x": timeline.x(position), "y": track.axis.scaled(value), "run": run}
        rows.append(
            place | {"series": names[point], "build": history.order.builds[position], "shown": track.axis.format(value)}
        )
    return rows


def _level_rows(builds: pl.DataFrame, track: Track, names: dict[int, str], timeline: _Timeline) -> list[Row]:
    levels = builds.group_by("level_index", maintain_order=True).agg(
        pl.col("point", "position", "level", "low", "high").first(), last=pl.col("position").last()
    )
    return [
        {"series": names[point], "x": timeline.x(first) - timeline.margin, "x2": timeline.x(last) + timeline.margin}
        | dict(zip(("y", "low", "high"), map(track.axis.scaled, heights), strict=True))
        for _, point, first, *heights, last in levels.iter_rows()
    ]


def _alarm_layers(
    history: History, drawn: Sequence[Series], failures: pl.DataFrame, timeline: _Timeline, x: alt.X, y: alt.Y
) -> list[alt.Chart]:
    """Crosses along the top for failed builds, and a ring around a latest build that is worse."""
    names, layers = {series.point: series.name for series in drawn}, []
    crosses: list[Row] = [
        {"x": timeline.x(position), "build": history.order.builds[position], "reason": reasons[0]}
        | {"failed": "; ".join(map(names.__getitem__, points))}
        for position, points, reasons in failures.group_by("position").agg("point", "reason").sort("position").rows()
    ]
    if crosses:
        cross = marks(crosses).mark_point(shape=_CROSS, size=110, strokeWidth=2.5, opacity=1, y=9, stroke=ALARM)
        layers.append(cross.encode(x, tooltip=tooltips(failed="Series", build="Build", reason="Status")))
    rings: list[Row] = [
        {
            "x": timeline.x(series.last),
            "y": series.track.axis.scaled(series.value),
            "size": format_percent(series.effect),
        }
        for series in drawn
        if series.latest == "worse" and series.state == "ran"
    ]
    if rings:
        base = marks(rings).encode(x, y)
        layers.append(base.mark_point(size=260, strokeWidth=2, opacity=1, stroke=ALARM, filled=False))
        layers.append(base.mark_text(align="right", dx=-13, color=ALARM, fontWeight="bold").encode(text="size:N"))
    return layers


def _change_layers(
    history: History, drawn: Sequence[Series], chosen: Change | None, timeline: _Timeline, x: alt.X, y: alt.Y
) -> list[alt.Chart]:
    """A dashed line from the level before to the level after, and a triangle on it to click."""
    changes = sorted(
        ((series, change) for series in drawn for change in series.changes), key=lambda pair: -abs(pair[1].effect)
    )
    rows: list[Row] = []
    for series, change in changes:
        before, after = map(series.track.axis.scaled, (change.before, change.after))
        start, end = map(timeline.x, change.ends)
        if not change.is_drift:
            start = end = end - timeline.margin
        rows.append(
            {"name": words.change_name(history, series, change), "x": (start + end) / 2, "y": (before + after) / 2}
            | {"start": start, "end": end, "before": before, "after": after}
            | {"about": series.name, "what": words.describe_change(history, series, change)}
            | {"size": format_percent(change.effect), "tint": _VERDICT_COLOURS[change.verdict]}
            | {
                "shape": "triangle-up" if change.effect > 0 else "triangle-down",
                "area": 380 if change is chosen else 190,
            }
        )
    lines = [row | {"x": row["start"], "y": row["before"]} for row in rows]
    labelled = rows[:MAX_LABELS] if len(drawn) <= MAX_LABELLED_SERIES else []
    labels = [row | {"y": max(row["before"], row["after"])} for row in labelled]
    above_lower_level = alt.ExprRef("datum.after > datum.before ? 'right' : 'left'")
    sizes = marks(labels).mark_text(baseline="bottom", dy=-6, align=above_lower_level, color=INK, fontSize=12)
    triangles = marks(rows).mark_point(filled=True, opacity=1, cursor="pointer", stroke=INK, strokeWidth=1)
    return [
        marks(lines).mark_rule(strokeDash=[3, 3], color=GREY, clip=True).encode(x, y, x2="end", y2="after"),
        sizes.encode(x, y, text="size:N"),
        triangles.encode(
            x,
            y,
            fill=alt.Fill("tint:N", scale=None),
            shape=alt.Shape("shape:N", scale=None),
            size=alt.Size("area:Q", scale=None),
            tooltip=tooltips(about="Series", what="Change"),
        ).add_params(alt.selection_point(CLICKED, fields=["name"], toggle=False)),
    ]
