"""Draws the form of any experiment, from its spec's fields.

Its tables are rows of ordinary widgets. `st.data_editor` reports an edit after a delay, so a click can overtake it.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from .. import text
from .draft import Draft, Input, Row, row_name, row_problems, shown

TITLES = {"arms": "Arms: the configurations to compare", "workloads": "Workloads: the requests that each arm runs"}
MAIN_SETTINGS = ("model", "device", "rounds")
ENGINE_SETTINGS_WIDTH = 78  # in characters, whatever the engine, so that the columns before them line up
ENGINE_MODEL_WIDTH = 28  # wider than usual, since an arm of llama.cpp names its own file


def main_settings(draft: Draft, columns: Sequence[DeltaGenerator]) -> None:
    settings = [draft.settings[name] for name in MAIN_SETTINGS if name in draft.settings]
    for setting, column in zip(settings, columns, strict=False):
        with column:
            _widget(setting, setting.label, on_change=draft.on_edit, help=_help(setting))


def tables(draft: Draft) -> None:
    for table, rows in draft.tables.items():
        if rows[0]:
            _table(draft, table, rows)


def more_settings(draft: Draft) -> None:
    settings = [setting for name, setting in draft.settings.items() if name not in MAIN_SETTINGS]
    with st.expander("More settings"):
        for start in range(0, len(settings), 4):
            for setting, column in zip(settings[start : start + 4], st.columns(4), strict=False):
                with column:
                    _widget(setting, setting.label, on_change=draft.on_edit, help=_help(setting))
        _problems([problem for setting in settings if (problem := setting.problem())])


def _table(draft: Draft, table: str, rows: list[Row]) -> None:
    with st.container(gap="xxsmall"):
        st.markdown(f"**{TITLES[table]}**")
        headed: list[str] = []  # the columns that the latest headings name
        for number, row in enumerate(rows, 1):
            name = row_name(table, number)
            cells = shown(row)
            widths = [*_widths(cells), 3]
            # Always there, since Streamlit rebuilds the widgets that move, and the one in use would lose its focus.
            headings = st.empty()
            if list(cells) != headed:
                headed = list(cells)
                heading_columns = headings.columns(widths, gap="xxsmall", vertical_alignment="bottom")
                for cell, column in zip(cells.values(), heading_columns, strict=False):
                    column.caption(cell.label, help=_help(cell))
            *columns, last_column = st.columns(widths, gap="xxsmall", vertical_alignment="center")
            for (setting, cell), column in zip(cells.items(), columns, strict=True):
                on_change = partial(draft.on_engine_change, row) if setting == "engine" else draft.on_edit
                with column:
                    _widget(cell, f"{name}: {cell.label}", on_change=on_change, label_visibility="collapsed")
            last_column.button(
                ":material/delete:",
                f"{next(iter(row.values())).key}:remove",
                help=f"Remove {name.lower()}",
                on_click=draft.remove_row,
                args=(table, row),
                type="tertiary",
                disabled=len(rows) == 1,
            )
            _problems(row_problems(row))
        st.button(
            f"Add {table.removesuffix('s')}",
            f"{draft.key}:add:{table}",
            on_click=draft.add_row,
            args=(table,),
            type="tertiary",
            icon=":material/add:",
        )


def _widget(item: Input, label: str, **options: Any) -> None:
    options["key"] = item.key
    default = item.field.get("default")
    initial = default if item.initial is None else item.initial
    if item.is_text:
        typed = "" if item.initial is None else str(item.initial)
        st.text_input(label, typed, placeholder=None if default is None else str(default), live=True, **options)
    elif choices := item.field.get("enum"):
        # Without a filter, since text typed into one is on screen but not chosen.
        index = choices.index(initial) if initial in choices else None
        st.selectbox(label, choices, index, filter_mode=None, **options)
    else:
        st.checkbox(label, bool(initial), **options)


def _problems(problems: list[str]) -> None:
    if problems:
        st.markdown(f":small[:red[{text.literal(' '.join(problems))}]]")


def _widths(cells: Row) -> list[float]:
    widths: dict[str, float] = {name: _width(cell) for name, cell in cells.items()}
    if settings := {name: widths[name] for name, cell in cells.items() if "engines" in cell.field}:
        widths |= {name: width * ENGINE_SETTINGS_WIDTH / sum(settings.values()) for name, width in settings.items()}
        widths["model"] = ENGINE_MODEL_WIDTH
    return list(widths.values())


def _width(cell: Input) -> int:
    """Return a column's share of the table, in characters."""
    if choices := cell.field.get("enum"):
        return max(min(max(map(len, choices)), 10) + 7, len(cell.label) + 3)
    return 16 if cell.field["type"] == "string" else max(8, len(cell.label) + 3)


def _help(item: Input) -> str | None:
    return text.literal(item.field.get("description", "")) or None
