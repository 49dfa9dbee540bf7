"""An exhibit on the page: its title and export menu, the chart, its sources and its table."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ...charts import export
from ...charts.chart import Chart
from ...charts.reports import render
from ...charts.tradeoff.scatter import PICK
from . import text


def title(words: str) -> DeltaGenerator:
    """The page's title, in a row with room for a button."""
    row = st.container(horizontal=True, vertical_alignment="center", wrap=False)
    row.title(words, anchor=False)
    return row


def report(make: Callable[[], render.Report], name: str, kind: Literal["secondary", "tertiary"] = "secondary") -> None:
    """A button that writes a report. It is made only when asked for."""

    def write(extension: str) -> bytes:
        return render.FORMATS[extension].write(make())

    with st.popover("Report", icon=":material/description:", key=f"report:{name}", type=kind):
        for extension, one in render.FORMATS.items():
            _download(f"Report as {one.label}", partial(write, extension), name, extension, one.mime, f"report:{name}")


def show(exhibit: Chart, key: str, on_pick: Callable[[str], None] | None = None, *, table: bool = True) -> None:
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
    if table:
        _folded(exhibit, key)


@st.fragment
def _folded(exhibit: Chart, key: str) -> None:
    """Made only when it is opened: a table costs the browser as much as its chart."""
    fold = st.expander("Table", icon=":material/table:", key=f"{key}:table", on_change="rerun")
    if fold.open:
        with fold:
            _rows(exhibit)


def table(exhibit: Chart, key: str) -> None:
    """An exhibit that has no chart."""
    _heading(exhibit, key, export.TABLE_FORMATS)
    _rows(exhibit)
    text.notes([*exhibit.notes, " ".join(exhibit.provenance.lines)])


def _rows(exhibit: Chart) -> None:
    rows = exhibit.rows.head(text.MAX_ROWS + 1).collect()
    lone = rows.height <= text.MAX_ROWS and rows["Source"].n_unique() == 1  # the caption names it
    text.table(rows.drop("Source") if lone else rows, "Export has them all.")


def _heading(exhibit: Chart, key: str, formats: Iterable[str]) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.markdown(f"**{text.literal(exhibit.title)}**", width="stretch")
        with st.popover("Export", icon=":material/download:", key=f"{key}:export"):
            for extension in formats:
                kind = export.FORMATS[extension]
                label = f"{'Table' if extension in export.TABLE_FORMATS else 'Chart'} as {kind.label}"
                _download(label, partial(kind.write, exhibit), exhibit.title, extension, kind.mime, key)


def _download(label: str, write: Callable[[], bytes], name: str, extension: str, mime: str, key: str) -> None:
    file = export.file_name(name, extension)
    st.download_button(label, write, file, mime, key=f"{key}:{extension}", on_click="ignore", type="tertiary")
