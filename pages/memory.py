"""A memory metric against a numeric condition, the time beside it, and what the peak is made of."""

import streamlit as st

from ..analysis import defaults
from ..analysis.explain import caveats, summaries
from ..analysis.points import breakdown
from ..analysis.points.view import build_view
from ..charts.panels import of_memory
from ..charts.rows import breakdown_chart, repeats_chart
from ..charts.sweep import sweep_chart
from ..schemas.conditions import REPLICATE
from .widgets import display, panels, sidebar, text, url_state
from .widgets.url_state import NONE


def show() -> None:
    st.title("Memory", anchor=False)
    tables = sidebar.studies("memory", "memory", defaults.memory_metrics)

    columns = st.columns(4)
    with columns[0]:
        name = url_state.choose_metric(
            "Memory", "metric", defaults.memory_metrics(tables.trials_by_metric), resets=("against", "time")
        )
    with columns[1]:
        keys = [NONE, *defaults.numeric_conditions(tables, name)]
        against = url_state.choose("Against", "against", keys, defaults.sweep(tables, name) or NONE)
    with columns[2]:
        times = defaults.partners(tables, name, defaults.times_beside_memory(tables))
        time = url_state.choose("Time beside it", "time", [*times, NONE], show=text.metric_label)
    metrics = [name] if time == NONE else [name, time]
    where = sidebar.filters(tables, [name], metrics)

    view = build_view(tables, metrics, where)
    memory = view.axes[0]
    view.require(memory)
    points = view.having(memory)
    saving = summaries.saving(view, *view.axes) if time != NONE else None
    text.finding(saving or summaries.best(points, memory))
    text.caveats(caveats.of(view, points=points))

    if against in REPLICATE:  # only now, or the finding would rank one repetition above another
        view = build_view(tables, metrics, where, also_by=[against])
        points = view.having(view.axes[0])
    axes = [axis for axis in view.axes if points.having(axis)]
    if against == NONE:
        for axis in axes:
            display.show(repeats_chart(view, points, axis), axis.metric.name)
    else:
        for axis, column in zip(axes, st.columns(len(axes), gap="medium"), strict=True):
            with column:
                display.show(sweep_chart(view, points, axis, against), axis.metric.name)
    text.notes(view.notes)
    panels.left_out(tables, where, points, of_memory)

    if parts := breakdown.memory(tables, where, name):
        with columns[3]:
            capacity = url_state.number(
                "Capacity (GiB)", "capacity", "As the file states" if parts.capacities else "None"
            )
        display.show(breakdown_chart(parts, [capacity * 2**30] if capacity else parts.capacities), "breakdown")
    sidebar.file_notes(points)
