"""A chart on the page: its title and export menu, the plot, its sources and its table."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import streamlit as st

from ...charts import export, fitting
from ...charts.chart import CLICKED, Chart
from ...schemas.units import plural
from . import text


def show(chart: Chart, key: str, on_click: Callable[[str], None] | None = None, *, with_table: bool = True) -> None:
    """`on_click` gets the name of a point that is clicked."""
    heading(chart, key, export.FORMATS)
    if chart.panels:
        count = chart.spec["columns"]
        columns = [column for _ in chart.panels[::count] for column in st.columns(count)]
        for index, (panel, column) in enumerate(zip(chart.panels, columns, strict=False)):
            with column.container(gap=None):
                st.markdown(f":small[**{text.literal(panel.title)}**]")
                _plot(panel, f"{key}:{index}", on_click)
    else:
        _plot(chart, key, on_click)
    text.notes([*chart.notes, chart.provenance.text])
    if with_table:
        _table_expander(chart, key)


def _plot(chart: Chart, key: str, on_click: Callable[[str], None] | None) -> None:
    rows, fitted = len(fitting.row_names(chart.spec)), fitting.first_screen(chart.spec)
    rows_key, fitting_rows = f"{key}:all rows", len(fitting.row_names(fitted))
    spec = chart.spec if st.session_state.get(rows_key) else fitted
    spec = spec | {"autosize": {"type": "fit-x", "contains": "padding"}, "background": "transparent"}
    spec["padding"] = {"right": 14, "bottom": 6}
    if on_click:

        def on_select() -> None:
            for point in st.session_state[key]["selection"].get(CLICKED, []):
                on_click(point["name"])

        st.vega_lite_chart(
            spec=spec, width="stretch", key=key, on_select=on_select, selection_mode=CLICKED, alt=chart.title
        )
    else:
        st.vega_lite_chart(spec=spec, width="stretch", key=key, alt=chart.title)
    if fitting_rows < rows:
        st.toggle(f"Show {plural(rows - fitting_rows, 'more row')}", key=rows_key)


def stacked(charts: Iterable[Chart]) -> None:
    for chart in charts:
        show(chart, chart.title)


def side_by_side(charts: Sequence[Chart]) -> None:
    for chart, column in zip(charts, st.columns(len(charts), gap="medium"), strict=True):
        with column:
            show(chart, chart.title)


def show_table(chart: Chart, key: str) -> None:
    """A `Chart` that has only its table."""
    heading(chart, key, export.TABLE_FORMATS)
    _table(chart)
    text.notes([*chart.notes, chart.provenance.text])


def download_button(label: str, write: Callable[[], bytes], name: str, extension: str, mime: str, key: str) -> None:
    """The file is written only when the button is pressed."""
    file = export.file_name(name, extension)
    st.download_button(label, write, file, mime, key=f"{key}:{extension}", on_click="ignore", type="tertiary")


@st.fragment
def _table_expander(chart: Chart, key: str) -> None:
    """Filled only when it is opened, since a table costs the browser as much as its chart."""
    expander = st.expander("Table", icon=":material/table:", key=f"{key}:table", on_change="rerun")
    if expander.open:
        with expander:
            _table(chart)


def _table(chart: Chart) -> None:
    rows = chart.rows.head(text.MAX_ROWS + 1).collect()
    has_one_source = rows.height <= text.MAX_ROWS and rows["Source"].n_unique() == 1  # then the caption names it
    text.table(rows.drop("Source") if has_one_source else rows, "Export has them all.")


def heading(chart: Chart, key: str, extensions: Iterable[str]) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.markdown(f"**{text.literal(chart.title)}**", width="stretch")
        with st.popover("Export", icon=":material/download:", type="tertiary", key=f"{key}:export"):
            for extension in extensions:
                file_format = export.FORMATS[extension]
                label = f"{'Table' if extension in export.TABLE_FORMATS else 'Chart'} as {file_format.label}"
                download_button(label, partial(file_format.write, chart), chart.title, extension, file_format.mime, key)
