"""A chart or its table as a file. Everything is made offline."""

import io
import json
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import altair as alt
import polars as pl
import vl_convert

from ..analysis.derived.costs import PriceNote
from ..schemas.safe_text import CONTROL_CHARACTERS, printable
from ..schemas.tables import avoid_title_clashes
from .chart import Chart
from .reports.templates import render
from .theme import INK

Content = TypeVar("Content")

WIDTH = 820


@dataclass(frozen=True)
class Format(Generic[Content]):
    label: str
    mime: str
    write: Callable[[Content], bytes]


def standalone(chart: Chart, *, captioned: bool = True) -> dict[str, Any]:
    """The Vega-Lite spec with what a page otherwise supplies: a title, the sources, a size and a background."""
    config = chart.spec["config"]
    config = config | {"axis": config["axis"] | {"gridColor": "#e8e8e8"}}
    size = {} if chart.panels else {"width": WIDTH}
    spec = chart.spec | size | {"background": "white", "padding": 16, "config": config}
    if not captioned:
        return dict(_printable(spec))
    title = {
        "text": textwrap.wrap(chart.title, 90),
        "subtitle": [part for line in chart.caption for part in textwrap.wrap(line, 165, break_on_hyphens=False)],
        "anchor": "start",
        "fontSize": 16,
        "subtitleFontSize": 11,
        "subtitleColor": "#555",
        "offset": 16,
    }
    return dict(_printable(spec | {"title": title}))


def _printable(value: Any) -> Any:
    """Remove control characters, which abort the renderer. Old stores and file names may hold them."""
    if isinstance(value, dict):
        return {_printable(key): _printable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_printable, value))
    return printable(value, multiline=True) if isinstance(value, str) else value


def to_altair(chart: Chart) -> alt.LayerChart | alt.ConcatChart:
    """The captioned chart without top-level settings, so that Altair can combine it with others."""
    spec = standalone(chart)
    if not chart.panels:
        return _layered(spec, spec["datasets"])
    panels = [_layered(panel, spec["datasets"]) for panel in spec["concat"]]
    return alt.ConcatChart(concat=panels, **{key: spec[key] for key in ("title", "columns", "resolve")})


def _layered(spec: dict[str, Any], datasets: dict[str, Any]) -> alt.LayerChart:
    layers = []
    for layer in spec["layer"]:
        # A notebook's text may be white, but Vega's background always is.
        mark = {key: "black" if value == INK else value for key, value in layer["mark"].items()}
        # The rows are added afterwards, or Altair would make an object of each.
        unit = alt.Chart.from_dict({"mark": mark, "encoding": layer["encoding"]}, validate=False)
        unit.data = {"values": datasets[layer["data"]["name"]]}
        layers.append(unit)
    return alt.LayerChart(layer=layers, title=spec["title"], width=spec["width"], height=spec["height"])


def file_name(title: str, extension: str) -> str:
    return f"{re.sub(r'[^a-z0-9]+', '-', title.lower()).strip('-')[:100] or 'chart'}.{extension}"


def _csv(chart: Chart) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(r"^[=+\-@\t\r]") & text.cast(pl.Float64, strict=False).is_null()
    prices = " ".join(dict.fromkeys(note for note in chart.provenance.notes if isinstance(note, PriceNote)))
    added = avoid_title_clashes({"Prices": pl.lit(prices)} if prices else {}, chart.table.columns, "note")
    table = (
        chart.table.with_columns(**added).with_columns(text.str.replace_all(CONTROL_CHARACTERS, "")).rename(printable)
    )
    table = table.with_columns(pl.when(is_formula).then(text.str.replace("^", "'")).otherwise(text))
    return table.rename(lambda name: f"'{name}" if name.startswith(tuple("=+-@")) else name).write_csv().encode()


def _parquet(chart: Chart) -> bytes:
    file = io.BytesIO()
    chart.table.write_parquet(file, metadata={"title": chart.title, "caption": " ".join(chart.caption)})
    return file.getvalue()


def _html(chart: Chart) -> bytes:
    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]  # the stub wrongly requires a snippet
    return render("chart.html", title=chart.title, bundle=bundle, spec=standalone(chart)).encode()


FORMATS: dict[str, Format[Chart]] = {
    "png": Format("PNG", "image/png", lambda chart: vl_convert.vegalite_to_png(standalone(chart), scale=2)),
    "svg": Format("SVG", "image/svg+xml", lambda chart: vl_convert.vegalite_to_svg(standalone(chart)).encode()),
    "pdf": Format("PDF", "application/pdf", lambda chart: vl_convert.vegalite_to_pdf(standalone(chart))),
    "html": Format("HTML", "text/html", _html),
    "json": Format(
        "Vega-Lite JSON", "application/json", lambda chart: json.dumps(standalone(chart), indent=1).encode()
    ),
    "csv": Format("CSV", "text/csv", _csv),
    "parquet": Format("Parquet", "application/vnd.apache.parquet", _parquet),
}
TABLE_FORMATS = ("csv", "parquet")
