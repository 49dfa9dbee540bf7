"""A report as one HTML or Markdown file. Other people's text stays text in both."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape

import polars as pl
import vl_convert

from ...analysis.explain.caveats import Caveat
from ...schemas.units import format_number
from ..chart import Chart
from ..export import Format, standalone

MAX_ROWS = 200
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c1f24; background: white; max-width: 1080px; margin: 2rem auto;
        padding: 0 1.5rem; }}
h2 {{ margin-top: 2.2rem; padding-bottom: .3rem; border-bottom: 1px solid #ddd; }}
svg {{ max-width: 100%; height: auto; }}
.caveat {{ margin: .5rem 0; padding: .4rem .8rem; border-left: 3px solid #e69f00; background: #fdf6e7; }}
.note {{ margin: .2rem 0; color: #5a6068; font-size: 13px; overflow-wrap: anywhere; }}
details {{ margin: .8rem 0; overflow-x: auto; }}
table {{ border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }}
th, td {{ padding: .25rem .7rem; border-bottom: 1px solid #e8e8e8; text-align: left; }}
</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
"""


@dataclass(frozen=True)
class Section:
    heading: str
    findings: Sequence[str] = ()
    caveats: Sequence[Caveat] = ()
    exhibit: Chart | None = None
    table: pl.DataFrame = field(default_factory=pl.DataFrame)
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Report:
    title: str
    sections: list[Section]


def as_html(report: Report) -> bytes:
    """Charts are drawn beforehand, so the file runs no script."""
    body = "\n".join(part for section in report.sections for part in _html(section))
    return _PAGE.format(title=escape(report.title), body=body).encode()


def as_markdown(report: Report) -> bytes:
    """A pull request shows no embedded image, so a chart is given as its table."""
    parts = [f"# {_plain(report.title)}", *(part for section in report.sections for part in _markdown(section))]
    return ("\n\n".join(filter(None, parts)) + "\n").encode()


FORMATS = {"html": Format("HTML", "text/html", as_html), "md": Format("Markdown", "text/markdown", as_markdown)}


def cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" * value
    return "" if value is None else format_number(value) if isinstance(value, float) else str(value)


def _html(section: Section) -> Iterator[str]:
    yield f"<h2>{escape(section.heading)}</h2>"
    if section.findings:
        yield f"<p>{escape(' '.join(section.findings))}</p>"
    for one in section.caveats:
        yield f'<p class="caveat">{escape(str(one))}</p>'
    if section.exhibit:
        yield vl_convert.vegalite_to_svg(standalone(section.exhibit, captioned=False))
    if section.table.height:
        head, *rows = _cells(section.table)
        folded = section.exhibit and len(rows) > 20
        yield f"<details{'' if folded else ' open'}><summary>Table</summary><table>"
        for tag, row in (("th", head), *(("td", row) for row in rows)):
            yield f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in row)}</tr>"
        yield "</table></details>"
    drawn = section.exhibit.notes if section.exhibit else []
    yield from (f'<p class="note">{escape(note)}</p>' for note in dict.fromkeys([*drawn, *_notes(section)]))


def _markdown(section: Section) -> Iterator[str]:
    yield f"## {_plain(section.heading)}"
    yield _plain(" ".join(section.findings))
    yield "\n".join(f"- **Caveat:** {_plain(str(one))}" for one in section.caveats)
    if section.table.height:
        head, *rows = ([_plain(text) for text in row] for row in _cells(section.table))
        yield "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))
    yield "\n".join(f"- {_plain(note)}" for note in _notes(section))


def _notes(section: Section) -> list[str]:
    lines = [" ".join(section.exhibit.provenance.lines)] if section.exhibit else []
    cut = [f"The table has the first {MAX_ROWS} of {section.table.height:,} rows."] * (section.table.height > MAX_ROWS)
    return list(dict.fromkeys([*cut, *section.notes, *lines]))


def _cells(table: pl.DataFrame) -> list[list[str]]:
    return [table.columns, *([cell(value) for value in row] for row in table.head(MAX_ROWS).iter_rows())]


def _plain(text: str) -> str:
    """Escapes only what GitHub would act on, so that the file stays readable as it is."""
    text = escape(" ".join(text.split()), quote=False)
    text = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+#](?= |$|[-#])", r"\\\g<0>", text)
    text = re.sub(r"^(\d+)([.)] )", r"\1\\\2", text)
    # No backslash stops a mention, an issue's number or a bare address from becoming a link. A zero-width space does.
    return re.sub(r"(?i)@(?=\w)|#(?=\d)|:(?=//)|\bwww(?=\.)", "\\g<0>\u200b", text)
