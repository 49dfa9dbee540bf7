"""Showing other people's text. Most of Streamlit's labels render Markdown, and would fetch its images."""

import re
from collections.abc import Iterable

import polars as pl
import streamlit as st

from ...analysis.explain.caveats import Caveat
from ...charts.reports.render import cell
from ...schemas.metrics import metric

MAX_ROWS, MAX_CELL = 1000, 300
MAX_WRAPPED = 60
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# No backslash stops these from becoming a link, an emoji or an arrow. An invisible joiner after them does.
_LIVE = re.compile(r"(?i):(?=//|[\w+-]{1,60}:)|\bwww(?=\.)|@(?=[\w-]+\.)|(?<!\S)[-<>~](?=[-=>]{1,2}(?!\S))")


def literal(text: str) -> str:
    """Markdown that shows the text as it is."""
    return _PUNCTUATION.sub(r"\\\g<0>", _LIVE.sub("\\g<0>\u2060", " ".join(text.split())))


def finding(*sentences: str | None) -> None:
    """The answer, above the chart."""
    if text := " ".join(filter(None, sentences)):
        st.container(border=True).markdown(literal(text))


def caveats(found: Iterable[Caveat]) -> None:
    lines = [f":orange[:material/warning:] {literal(str(one))}" for one in found]
    if lines:
        st.markdown("  \n".join(f":small[{line}]" for line in lines))


def notes(lines: Iterable[str]) -> None:
    if unique := list(dict.fromkeys(lines)):
        st.caption("  \n".join(map(literal, unique)))


def table(frame: pl.DataFrame, rest: str = "") -> None:
    """Figures to as many places as the column's smallest needs; exports keep every digit."""
    rows, words = frame.height, pl.col(pl.String)
    short = pl.when(words.str.len_chars() <= MAX_CELL).then(words).otherwise(words.str.head(MAX_CELL) + "…")
    frame = frame.head(MAX_ROWS).with_columns(short)
    formats = {}
    for column in frame.select(pl.col(pl.Float64)):
        smallest = min(filter(None, column.abs()), default=1000)
        places = 0 if (column == column.round()).all() else 1 if smallest >= 100 else 2 if smallest >= 10 else 4
        formats[column.name] = st.column_config.NumberColumn(format=f"%,.{places}f" if smallest >= 1e-3 else "%.3g")
    height = min(frame.height, 15) * 30 + 36
    st.dataframe(frame, hide_index=True, column_config=formats, placeholder="", row_height=30, height=height)
    if rows > MAX_ROWS:
        st.caption(f"The first {MAX_ROWS:,} rows. {rest}")


def sentences(frame: pl.DataFrame) -> None:
    """A table whose cells wrap, unless it is too long to lay out whole."""
    if frame.height > MAX_WRAPPED:
        table(frame)
        return
    columns = {literal(column.name): [literal(cell(value)) for value in column] for column in frame}
    st.table(
        pl.DataFrame(columns), hide_index=True, border="horizontal", height=520 if frame.height > 20 else "content"
    )


def metric_label(name: str) -> str:
    return metric(name).label
