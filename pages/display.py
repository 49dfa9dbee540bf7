"""An exhibit on the page: its title and export menu, the chart, its sources and its table."""

from collections.abc import Callable, Iterable
from functools import partial

import streamlit as st

from ..charts import export
from ..charts.exhibit import Exhibit
from ..charts.tradeoff import PICK
from . import text


def show(exhibit: Exhibit, key: str, on_pick: Callable[[str], None] | None = None) -> None:
    """`on_pick` gets the name of a point that is clicked."""
    _heading(exhibit, key, export.FORMATS)
    spec = exhibit.spec | {"autosize": {"type": "fit-x", "contains": "padding"}, "background": "transparent"}
    if on_pick:

        def picked() -> None:
            for point in st.session_state[key]["selection"].get(PICK, []):
                on_pick(point["name"])

        st.vega_lite_chart(
            spec=spec, width="stretch", key=key, on_select=picked, selection_mode=PICK, alt=exhibit.title
        )
    else:
        st.vega_lite_chart(spec=spec, width="stretch", key=key, alt=exhibit.title)
    text.notes([*exhibit.notes, " ".join(exhibit.provenance.lines)])
    with st.expander("Table", icon=":material/table:"):
        _rows(exhibit)


def table(exhibit: Exhibit, key: str) -> None:
    """An exhibit that has no chart."""
    _heading(exhibit, key, export.TABLE_FORMATS)
    _rows(exhibit)
    text.notes([*exhibit.notes, " ".join(exhibit.provenance.lines)])


def _rows(exhibit: Exhibit) -> None:
    rows = exhibit.table
    text.table(rows.drop("Source") if rows["Source"].n_unique() == 1 else rows)  # the caption names a lone source


def _heading(exhibit: Exhibit, key: str, formats: Iterable[str]) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.markdown(f"**{text.literal(exhibit.title)}**", width="stretch")
        with st.popover("Export", icon=":material/download:", key=f"{key}:export"):
            for extension in formats:
                kind = export.FORMATS[extension]
                st.download_button(
                    f"{'Table' if extension in export.TABLE_FORMATS else 'Chart'} as {kind.label}",
                    partial(kind.write, exhibit),
                    export.file_name(exhibit.title, extension),
                    kind.mime,
                    key=f"{key}:{extension}",
                    on_click="ignore",
                    type="tertiary",
                )
