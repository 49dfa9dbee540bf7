"""Text and tables from users' files, shown literally. Most Streamlit labels render Markdown and fetch its images."""

import re
from collections.abc import Iterable

import polars as pl
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ...schemas import examples
from ...schemas.conditions import condition
from ...schemas.metrics import metric
from ...schemas.units import format_cell

MAX_ROWS, MAX_CELL_CHARS = 1000, 300
MAX_WRAPPED_ROWS = 60
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# No backslash stops these from becoming a link, an emoji or an arrow. An invisible joiner after them does.
_AUTOFORMATTED = re.compile(r"(?i):(?=//|[\w+-]{1,60}:)|\bwww(?=\.)|@(?=[\w-]+\.)|(?<!\S)[-<>~](?=[-=>]{1,2}(?!\S))")


def literal(text: str) -> str:
    """Markdown that shows the text as it is."""
    return _PUNCTUATION.sub(r"\\\g<0>", _AUTOFORMATTED.sub("\\g<0>\u2060", " ".join(text.split())))


def metric_label(name: str) -> str:
    return metric(name).label


def condition_label(key: str) -> str:
    return condition(key).label


def study_label(name: str) -> str:
    return examples.title(name)


def name_with_badge(name: str, *, is_example: bool) -> str:
    return f"**{literal(name)}**" + (" :gray-badge[Example]" if is_example else "")


def title_row(title: str) -> DeltaGenerator:
    """The page's title, in a row with room for a button."""
    row = st.container(horizontal=True, vertical_alignment="center", wrap=False)
    row.title(title, anchor=False)
    return row


def control_row() -> DeltaGenerator:
    """The one row of controls above a chart. It wraps on a narrow screen."""
    return st.container(horizontal=True, vertical_alignment="bottom", key="controls")


def more_controls(label: str = "More", icon: str = "tune") -> DeltaGenerator:
    """A button for that row, behind which further controls fold away."""
    return st.popover(label, icon=f":material/{icon}:", key=f"fold:{icon}")


def notes(lines: Iterable[str]) -> None:
    if unique := list(dict.fromkeys(lines)):
        st.caption("  \n".join(map(literal, unique)))


def table(frame: pl.DataFrame, overflow_hint: str = "") -> None:
    """Numbers get as many decimals as their column's smallest needs. Exports keep every digit."""
    is_cut_off, cell = frame.height > MAX_ROWS, pl.col(pl.String)
    shortened = (
        pl.when(cell.str.len_chars() <= MAX_CELL_CHARS).then(cell).otherwise(cell.str.head(MAX_CELL_CHARS) + "…")
    )
    frame = frame.head(MAX_ROWS).with_columns(shortened)
    formats = {}
    for column in frame.select(pl.col(pl.Float64)):
        smallest = min(filter(None, column.abs()), default=1000)
        decimals = 0 if (column == column.round()).all() else 1 if smallest >= 100 else 2 if smallest >= 10 else 4
        formats[column.name] = st.column_config.NumberColumn(format=f"%,.{decimals}f" if smallest >= 1e-3 else "%.3g")
    height = min(frame.height, 15) * 30 + 36
    st.dataframe(frame, hide_index=True, column_config=formats, placeholder="", row_height=30, height=height)
    if is_cut_off:
        st.caption(f"The first {MAX_ROWS:,} rows. {overflow_hint}")


def wrapped_table(frame: pl.DataFrame) -> None:
    """A table whose cells wrap, unless it is too long to lay out whole."""
    if frame.height > MAX_WRAPPED_ROWS:
        table(frame)
        return
    columns = {literal(column.name): [literal(format_cell(value)) for value in column] for column in frame}
    st.table(
        pl.DataFrame(columns), hide_index=True, border="horizontal", height=520 if frame.height > 20 else "content"
    )
