"""Each configuration over dates or builds: its changes, the worst first, and a verdict on the latest build."""

import polars as pl
import streamlit as st

from ..api import defaults
from ..api.questions.history import DEFAULT_TOLERANCE, Change, HistoryAnswer, Series, along_choices, history
from ..schemas.conditions import format_value
from .widgets import answers, charts, links, sidebar, text, url_state

ALL, AUTOMATIC = "all", "auto"
FEW_SERIES = 3  # with more, the list of changes stands above the chart
MAX_CHARTS = 4
LIST_ROWS, ROW_HEIGHT = 4, 30


def show() -> None:
    header = text.title_row("History")
    tables = sidebar.choose_studies("history", "anything", bool, with_price=True)

    controls = text.control_row()
    with controls:
        labels = {ALL: "All metrics"} | defaults.metrics_with_stats(tables)
        name = url_state.select("Metric", "metric", list(labels), label_of=labels.__getitem__, resets=_is_choice)
        slot = st.container()
        along = url_state.select(
            "Along", "along", [AUTOMATIC, *along_choices(tables)], label_of=_along_label, resets=_is_choice
        )
        percent = url_state.number("Tolerance (%)", "tolerance", format_value(DEFAULT_TOLERANCE * 100), allow_zero=True)
    where = sidebar.choose_filters(tables, list(tables.metrics), with_bases=False)

    tolerance = DEFAULT_TOLERANCE if percent is None else percent / 100
    answer = history(tables, [] if name == ALL else [name], where, None if along == AUTOMATIC else along, tolerance)
    with slot:
        names = dict.fromkeys(series.configuration for series in answer.result.by_urgency if series.configuration)
        configuration = url_state.select(
            "Configuration", "series", [ALL, *names], label_of=_configuration_label, resets="change".__eq__
        )
    with header:
        answers.view_report_button(answer)
    answers.summary(answer)

    changes = answer.changes_by_name
    listed = [configuration in (ALL, series.configuration) for series, _ in changes.values()]
    groups = [
        [series for series in group if configuration in (ALL, series.configuration)] for group in answer.by_metric
    ]
    groups = list(filter(None, groups))
    list_first = any(listed) and sum(map(len, groups)) > FEW_SERIES
    if chosen := changes.get(st.query_params.get("change", "")):
        _change_details(answer, *chosen)
        groups = [[chosen[0]]]
    elif list_first:
        _change_list(answer, list(changes), listed)
    for index, group in enumerate(groups[:MAX_CHARTS]):
        chart = answer.chart_of(group, chosen[1] if chosen else None, low=bool(chosen or list_first))
        charts.show(chart, f"history:{index}:{st.query_params.get('change')}", _choose_change)
    if len(groups) > MAX_CHARTS:
        text.notes([f"Choose a metric above to see any of the other {len(groups) - MAX_CHARTS:,}."])
    if any(listed) and not list_first and not chosen:
        _change_list(answer, list(changes), listed)
    st.markdown("**The latest build against the current level**")
    text.table(answer.display_table, "Filter to see the others.")
    text.notes(answer.notes)
    answers.file_notes(answer)


def _change_list(answer: HistoryAnswer, names: list[str], listed: list[bool]) -> None:
    table = answer.change_table.filter(pl.Series(listed)).head(text.MAX_ROWS)
    names = [name for name, is_listed in zip(names, listed, strict=True) if is_listed]

    def on_select() -> None:
        for row, _ in st.session_state["changes"]["selection"]["cells"]:
            _choose_change(names[row])

    st.dataframe(
        table,
        hide_index=True,
        row_height=ROW_HEIGHT,
        height=int(min(table.height, LIST_ROWS + 0.5) * ROW_HEIGHT) + 38,
        key="changes",
        on_select=on_select,
        selection_mode="single-cell",
    )


def _change_details(answer: HistoryAnswer, series: Series, change: Change) -> None:
    order, axis = answer.result.order, series.track.axis
    headline, *lines = map(text.literal, answer.describe(series, change))
    sides = {"by": order.key, "baseline": order.range_text(*change.old), "candidate": order.range_text(*change.new)}
    filters = {sidebar.FILTER_PREFIX + key: [value] for key, value in series.conditions.items()}
    own = ("metric", "series", "along", "change", sidebar.FILTER_PREFIX + order.key)
    kept = {name: st.query_params.get_all(name) for name in st.query_params if name not in own}
    with st.container(border=True, gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**{headline}**", width="stretch")
            parameters = {"study": st.session_state["study"], **kept, **filters, **sides, "metric": axis.key}
            links.to_page("compare", "Compare the two periods", **parameters)
            st.button("Close", icon=":material/close:", type="tertiary", on_click=_choose_change, args=[""])
        st.markdown("  \n".join(f":small[{line}]" for line in lines))


def _choose_change(name: str) -> None:
    url_state.write("change", name)


def _is_choice(parameter: str) -> bool:
    return parameter in ("series", "change")


def _along_label(key: str) -> str:
    return "Automatic" if key == AUTOMATIC else text.condition_label(key)


def _configuration_label(name: str) -> str:
    return "All" if name == ALL else name
