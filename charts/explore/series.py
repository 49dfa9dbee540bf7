"""A metric against a condition, as lines or bars, in one panel or several that share their scales."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import altair as alt
import polars as pl

from ...analysis.explore.configurations import STATUS_WORDS, phrases, remarks
from ...analysis.explore.file_names import SHOWN
from ...analysis.explore.layout import labels
from ...analysis.explore.series import MAX_COLOURS, Series
from ...analysis.points.names import label_in_sentence
from ...schemas.conditions import NUMBER, condition, value_order
from ...schemas.errors import ViewError
from ..chart import Chart, make_chart, provenance
from ..sweep import Channels, failure_layers, line_layers
from ..theme import (
    ALARM,
    DASHES,
    GREY,
    INK,
    PALETTE,
    SHAPES,
    UNSTATED,
    WIDE,
    Row,
    Span,
    axis_title,
    colour,
    marks,
    row_axis,
    span,
    tooltips,
)
from ..thinning import MAX_MARKS, MAX_ROWS
from .tables import series_table

MAX_PANELS = 24
_BAR_HEIGHT, _LOW_PANEL = 22, 200  # pixels
_FILE_WIDTH = 1020  # of a row of panels in a file


def series_chart(series: Series, title: str, notes: list[str]) -> Chart:
    frame, cuts = _drawn(series)
    parts = frame.partition_by("panel", maintain_order=True)
    rows = [_rows(series, part) for part in parts]
    scales = _Scales.of(series, [row for own in rows for row in own])
    sources = provenance(series.configurations.view, series.configurations.points_of(series.frame), [series.axis])
    table, is_alone = series_table(series), not series.panels
    columns = 1 if series.kind == "bars" else 2 if len(parts) in (2, 4) else 3
    has_one_legend = len(scales.colours) <= MAX_COLOURS
    panels: list[Chart] = []
    for part, own in zip(parts, rows, strict=True):
        colours = _colour(series, own, scales)
        if len(parts) > 3 and series.kind == "lines" and series.colour and has_one_legend:
            _shrink_legend(colours["color"], scales, is_first_row=len(panels) < columns)
        if series.kind == "lines":
            height = 400 if is_alone else 340 if len(parts) <= 3 else _LOW_PANEL
            layers = _line_layers(series, own, scales, colours, height)
        else:
            layers, height = _bar_layers(series, own, scales, colours), len(own) * _BAR_HEIGHT
        panels.append(
            make_chart(title if is_alone else _heading(series, part), layers, height, table, sources, [*cuts, *notes])
        )
    if is_alone:
        return panels[0]
    return replace(panels[0], title=title, spec=_side_by_side(panels, columns, has_one_legend), panels=panels)


@dataclass(frozen=True)
class _Scales:
    """What all the panels share."""

    x: Span
    ticks: Mapping[float, str]
    y: Span
    colours: list[str]
    marks: list[str]

    @classmethod
    def of(cls, series: Series, rows: list[Row]) -> "_Scales":
        ticks = dict(sorted({row["x"]: row["tick"] for row in rows}.items())) if series.kind == "lines" else {0: ""}
        values = [row[end] for row in rows if "y" in row for end in ("low", "y", "high")] or [0]
        has_failures = any(row["reason"] for row in rows)
        if series.kind == "lines":
            y = span(values, zero=True, pad=0.16 if has_failures else 0.06)
        else:  # a bar's length must be its value, and its number needs room
            low, high = min(0, *values), max(0, *values)
            y = Span(low, high + (high - low or 1) * 0.16, log=False)
        colours, marked = (sorted({row[field] for row in rows}, key=value_order) for field in ("colour", "shape"))
        return cls(_x_span(list(ticks), series.is_numeric), ticks, y, colours, marked)


def _heading(series: Series, part: pl.DataFrame) -> str:
    """A panel's title. A label that starts it gets a capital, but a name from a file stays as it is."""
    heading = phrases(part.head(1), series.panels)[0] or f"{labels(series.panels)} {UNSTATED}"
    first = series.panels[0]
    return str(re.sub(f"^{re.escape(label_in_sentence(first))} ", lambda _: f"{condition(first).label} ", heading))


def _x_span(ticks: list[float], is_numeric: bool) -> Span:
    """Logarithmic where the values grow by a factor, as 32, 64 and 128 do."""
    if not is_numeric:
        return Span(0.5, max(ticks) + 0.5, log=False)
    doubles = len(ticks) > 2 and ticks[0] > 0 and all(b >= 1.9 * a for a, b in pairwise(ticks))
    if not doubles:
        own = span(ticks)
        return replace(own, low=-0.05 * own.high) if ticks[0] == 0 else own  # or the axis would cross the first dots
    margin = (ticks[-1] / ticks[0]) ** 0.06
    return Span(ticks[0] / margin, ticks[-1] * margin, log=True)


def _drawn(series: Series) -> tuple[pl.DataFrame, list[str]]:
    """As many whole panels as a browser can draw, and in each the best bars or evenly spaced dots."""
    frame, notes = series.frame, []
    sizes = frame["panel"].rle().struct.field("len")
    sizes = sizes.clip(upper_bound=MAX_ROWS) if series.kind == "bars" else sizes
    count = max(1, min(MAX_PANELS, int((sizes.cum_sum() <= MAX_MARKS).sum())))
    if count < len(sizes):
        notes.append(f"The chart has the first {count} of {len(sizes):,} panels. Filter to see others.")
    frame = frame.filter(pl.col("panel") < count)
    position = pl.int_range(pl.len())
    if series.kind == "bars":
        kept, which = frame.filter(position.over("panel") < MAX_ROWS), f"the first {MAX_ROWS} bars"
    else:
        stride = -(-frame.height // MAX_MARKS)
        kept, which = frame.filter(position.over("line") % stride == 0), f"one in {stride} dots, without lines"
        kept = kept.with_columns(line="id") if stride > 1 else kept
    if kept.height < frame.height:
        notes.append(f"The chart draws {kept.height:,} of {frame.height:,} configurations: {which}. Its table has all.")
    return kept, notes


def _rows(series: Series, frame: pl.DataFrame) -> list[Row]:
    axis, keys = series.axis, series.configurations.keys
    names = phrases(frame, [series.x, *series.marked])
    if series.kind == "bars":
        if series.colour and names.is_duplicated().any():
            names = phrases(frame, [series.x, series.colour, *series.marked])
        names = names.zip_with(names.is_unique() & (names != ""), frame["name"])
    own_keys = [key for key in keys if key != series.x and key not in series.layout.followers]
    frame = frame.with_columns(
        label=names,
        series=phrases(frame, [*filter(None, [series.colour]), *series.marked]),
        shape=phrases(frame, series.marked).replace("", UNSTATED),
        whole=phrases(frame, [*own_keys, series.x]),
    )
    rows = []
    for record in frame.iter_rows(named=True):
        row: Row = {key: record[key] for key in ("x", "line", "series", "shape", "whole")}
        row |= {"name": record["label" if series.kind == "bars" else "whole"], "tick": record[SHOWN + series.x]}
        row["colour"] = (record[SHOWN + series.colour] if series.colour else None) or UNSTATED
        row["cause"] = record["cause"] or ""
        if record["point"] is None:
            rows.append(row | {"reason": STATUS_WORDS[record["status"]]})
            continue
        remark = f" ({words})" if (words := remarks(record, axis)) else ""
        value = record[axis.column()]
        row |= {
            "y": axis.scaled(value),
            "shown": axis.format(value) + remark,
            "number": axis.format_number(value) + remark,
        }
        row |= {end: axis.scaled(record[axis.column(end)]) for end in ("low", "high")}
        rows.append(row | {"reason": "some runs failed" if record["failed"] else ""})
    return rows


def _colour(series: Series, rows: list[Row], scales: _Scales) -> Channels:
    if not series.colour:
        return {"color": alt.value(PALETTE[0])}
    shown = scales.colours if len(scales.colours) <= MAX_COLOURS else {row["colour"] for row in rows}
    if len(shown) > MAX_COLOURS:
        label = condition(series.colour).label
        raise ViewError(
            f"{label} has {len(shown):,} values in one panel, and only {MAX_COLOURS} colours can be told apart. "
            f"Filter on {label}, make panels of it, or put it on the x-axis."
        )
    tables, key = series.configurations.view.tables, series.colour
    is_renamed = not {*shown} <= {*tables.choices(key), UNSTATED}  # then the study's own values give it no rank
    channel = colour(tables, SHOWN + key if is_renamed else key, shown)
    channel["title"] = condition(key).label
    return {"color": channel}


def _shrink_legend(channel: alt.Color, scales: _Scales, *, is_first_row: bool) -> None:
    """Among many small panels, only the first row has the legend, and names need no title."""
    if not any(map(NUMBER.fullmatch, scales.colours)):
        channel["title"] = None
    if not is_first_row:
        channel["legend"] = None


def _line_layers(series: Series, rows: list[Row], scales: _Scales, colours: Channels, height: int) -> list[alt.Chart]:
    ticks = list(scales.ticks) if len(scales.ticks) <= 12 or not series.is_numeric else None
    x_encoding = scales.x.encoding(condition(series.x).label, ticks)
    if not series.is_numeric:
        x_encoding["axis"]["labelExpr"] = f"{json.dumps(['', *scales.ticks.values()])}[datum.value]"
    y_title = axis_title(series.axis) if height > _LOW_PANEL else series.axis.unit or series.axis.label
    x, y = alt.X("x:Q", **x_encoding), alt.Y("y:Q", **scales.y.encoding(y_title))
    shape: Channels = {}
    dash: Channels = {}
    if series.marked:
        title, count = labels(series.marked), len(scales.marks)
        legend = alt.Legend(symbolFillColor=GREY, symbolStrokeWidth=0)
        shapes, dashes = (alt.Scale(domain=scales.marks, range=own[:count]) for own in (SHAPES, DASHES))
        shape["shape"] = alt.Shape("shape:N", title=title, scale=shapes, legend=legend)
        dash["strokeDash"] = alt.StrokeDash("shape:N", scale=dashes, legend=None)
    measured, failed = [row for row in rows if "y" in row], [row for row in rows if row["reason"]]
    layers = line_layers(measured, x, y, series.axis, colours, shape, dash)
    return layers + (failure_layers(failed, x, scales.x, 240 if series.panels else WIDE) if failed else [])


def _bar_layers(series: Series, rows: list[Row], scales: _Scales, colours: Channels) -> list[alt.Chart]:
    y, encoding = row_axis([row["name"] for row in rows]), scales.y.encoding(axis_title(series.axis))
    y["axis"]["grid"] = False
    if not series.panels:  # a page may show only the first bars, and they should then fill the width
        encoding["scale"] = alt.Scale(zero=True)
    measured, failed = [row for row in rows if "y" in row], [row for row in rows if "y" not in row]
    for row in rows:
        row["end"] = max(0, row.get("y", 0), row.get("high", 0))
    base, tooltip = marks(measured).encode(y), tooltips(whole="Configuration", shown=series.axis.label)
    bars = base.mark_bar(height={"band": 0.8}).encode(alt.X("y:Q", stack=None, **encoding), tooltip=tooltip)
    text: dict[str, Any] = {"align": "left", "dx": 5, "fontSize": 11}
    layers = [
        bars.encode(**colours),
        base.mark_text(color=INK, **text).encode(alt.X("end:Q", **encoding), text="number:N"),
    ]
    if spread := [row for row in measured if row["low"] < row["high"]]:
        layers.append(marks(spread).mark_rule(color=INK).encode(y, alt.X("low:Q", **encoding), x2="high:Q"))
    if failed:
        words = marks(failed).mark_text(color=ALARM, fontWeight="bold", **text)
        tooltip = tooltips(whole="Configuration", reason="Status", cause="Cause")
        layers.append(words.encode(y, alt.X("end:Q", **encoding), text="reason:N", tooltip=tooltip))
    return layers


def _side_by_side(panels: list[Chart], columns: int, has_one_legend: bool) -> dict[str, Any]:
    """One spec with all the panels, for a file."""
    width = 700 if columns == 1 else _FILE_WIDTH // columns - 60
    views = []
    datasets: dict[str, list[Row]] = {}
    for index, panel in enumerate(panels):
        datasets |= {f"{name}-{index}": rows for name, rows in panel.spec["datasets"].items()}
        layers = [
            _with_plain_legends(layer, 4 if has_one_legend else 1)
            | {"data": {"name": f"{layer['data']['name']}-{index}"}}
            for layer in panel.spec["layer"]
        ]
        title = {"text": panel.title, "fontSize": 12, "anchor": "start", "frame": "group", "limit": width}
        views.append({"title": title, "layer": layers, "width": width, "height": panel.spec["height"]})
    own = {"stroke": "independent", "color": "shared" if has_one_legend else "independent"}
    shared = {key: value for key, value in panels[0].spec.items() if key in ("$schema", "config")}
    return shared | {"concat": views, "columns": columns, "resolve": {"scale": own}, "datasets": datasets}


def _with_plain_legends(layer: dict[str, Any], columns: int) -> dict[str, Any]:
    """Fix the legends' columns. A single chart computes them from its width, which a row of panels does not have."""
    encoding = {
        name: channel | {"legend": channel["legend"] | {"columns": columns, "labelLimit": 0}}
        if isinstance(channel, dict) and channel.get("legend")
        else channel
        for name, channel in layer["encoding"].items()
    }
    return layer | {"encoding": encoding}
