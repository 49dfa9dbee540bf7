"""A memory metric against a numeric condition, the time beside it, and what the peak is made of."""

import streamlit as st

from ..api import defaults
from ..api.questions.memory import default_memory, memory
from .widgets import answers, charts, sidebar, text, url_state


def show() -> None:
    st.title("Memory", anchor=False)
    tables = sidebar.choose_studies("memory", "memory", defaults.memory_metrics)

    columns = st.columns(4)
    with columns[0]:
        names = defaults.memory_metrics(tables.metrics)
        name = url_state.select_metric("Memory", "metric", names, resets=("against", "time"))
    with columns[1]:
        keys, default = defaults.numeric_conditions(tables, name), defaults.default_sweep(tables, name)
        against = url_state.optional("X axis", "against", keys, default, text.condition_label)
    with columns[2]:
        times = defaults.times_beside_memory(tables, name)
        time = url_state.optional("Time metric", "time", times, next(iter(times), None), text.metric_label)
    where = sidebar.choose_filters(tables, [name], [time] if time else [])

    answer = memory(tables, name, against, time, where)
    answers.summary(answer)
    (charts.side_by_side if against else charts.stacked)(answer.charts)
    text.notes(answer.notes)
    answers.other_studies(tables, where, answer, default_memory)

    if answer.breakdown:
        with columns[3]:
            placeholder = "As the file states" if answer.breakdown.capacities else "None"
            capacity_gib = url_state.number("Capacity (GiB)", "capacity", placeholder)
        if chart := answer.breakdown_chart(capacity_gib and capacity_gib * 2**30):
            charts.show(chart, "breakdown")
    answers.file_notes(answer)
