"""An exhibit as a file. Everything is made offline."""

import html
import io
import json
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import polars as pl
import vl_convert

from .chart import Chart

Content = TypeVar("Content")

WIDTH = 820
_PAGE = """<!doctype html>
<html lang="en">
<head><meta charset="utf-8"><title>{title}</title><script>{bundle}</script></head>
<body><div id="chart"></div>
<script>vegaEmbed("#chart", {spec}, {{actions: false, renderer: "svg"}});</script>
</body>
</html>
"""


@dataclass(frozen=True)
class Format(Generic[Content]):
    label: str
    mime: str
    write: Callable[[Content], bytes]


def standalone(exhibit: Chart, *, captioned: bool = True) -> dict[str, Any]:
    """The chart with what the page otherwise supplies: a title, its sources, a size and a background."""
    config = exhibit.spec["config"]
    config = config | {"axis": config["axis"] | {"gridColor": "#e8e8e8"}}
    spec = exhibit.spec | {"width": WIDTH, "background": "white", "padding": 16, "config": config}
    if not captioned:
        return spec
    title = {
        "text": textwrap.wrap(exhibit.title, 90),
        "subtitle": [part for line in exhibit.caption for part in textwrap.wrap(line, 165, break_on_hyphens=False)],
        "anchor": "start",
        "fontSize": 16,
        "subtitleFontSize": 11,
        "subtitleColor": "#555",
        "offset": 16,
    }
    return spec | {"title": title}


def file_name(title: str, extension: str) -> str:
    return f"{re.sub(r'[^a-z0-9]+', '-', title.lower()).strip('-')[:100] or 'chart'}.{extension}"


def _csv(exhibit: Chart) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    text = pl.col(pl.String)
    formula = text.str.contains(r"^[=+\-@\t\r]") & text.cast(pl.Float64, strict=False).is_null()
    safe = exhibit.table.with_columns(pl.when(formula).then(text.str.replace("^", "'")).otherwise(text))
    return safe.rename(lambda name: f"'{name}" if name.startswith(tuple("=+-@")) else name).write_csv().encode()


def _parquet(exhibit: Chart) -> bytes:
    file = io.BytesIO()
    exhibit.table.write_parquet(file, metadata={"title": exhibit.title, "caption": " ".join(exhibit.caption)})
    return file.getvalue()


def _html(exhibit: Chart) -> bytes:
    spec = json.dumps(standalone(exhibit)).replace("<", "\\u003c")  # `</script>` in a name must stay text
    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]  # the stub wrongly requires a snippet
    return _PAGE.format(title=html.escape(exhibit.title), bundle=bundle, spec=spec).encode()


FORMATS: dict[str, Format[Chart]] = {
    "png": Format("PNG", "image/png", lambda one: vl_convert.vegalite_to_png(standalone(one), scale=2)),
    "svg": Format("SVG", "image/svg+xml", lambda one: vl_convert.vegalite_to_svg(standalone(one)).encode()),
    "pdf": Format("PDF", "application/pdf", lambda one: vl_convert.vegalite_to_pdf(standalone(one))),
    "html": Format("HTML", "text/html", _html),
    "json": Format("Vega-Lite JSON", "application/json", lambda one: json.dumps(standalone(one), indent=1).encode()),
    "csv": Format("CSV", "text/csv", _csv),
    "parquet": Format("Parquet", "application/vnd.apache.parquet", _parquet),
}
TABLE_FORMATS = ("csv", "parquet")
