"""Every request as a dot, percentiles, the ECDF, a trend, and where a step's time goes."""

import streamlit as st

from ..api import defaults
from ..api.questions.latency import default_latency, latency
from .widgets import answers, charts, sidebar, text, url_state


def show() -> None:
    header = text.title_row("Latency")
    tables = sidebar.choose_studies("latency", "a time or a throughput", defaults.time_metrics)

    controls = text.control_row()
    with controls, st.container(width=230):
        names = defaults.measured_first(tables, defaults.time_metrics(tables.metrics))
        name = url_state.select_metric("Metric", "metric", names, resets=("by", "colour", "against"))
    where = sidebar.choose_filters(tables, [name])
    with controls:
        keys, default = list(defaults.varying_keys(tables, [name])), defaults.default_split(tables, name, where)
        by = url_state.multiselect(
            "Split by", "by", keys, default, "Nothing: pool everything", text.condition_label, wrap=False
        )

    answer = latency(tables, name, where, by)
    answers.summary(answer)
    drawn = []

    def draw(chart: charts.Chart, key: str) -> None:
        charts.show(chart, key)
        drawn.append(chart)

    if answer.has_samples:
        with controls, st.container(width=200):
            keys = answer.colour_keys
            colour_by = url_state.optional("Colour by", "colour", keys, answer.default_colour, text.condition_label)
        draw(answer.samples_chart(colour_by), "samples")
    if chart := answer.unsampled_chart():
        draw(chart, "trials")
    text.notes(answer.notes)
    answers.other_studies(tables, where, answer, default_latency)

    for step_chart in answer.step_charts():
        draw(step_chart, step_chart.title)
    charts.show_table(answer.percentiles, "percentiles")
    if answer.has_distribution:
        draw(answer.ecdf_chart(), "ecdf")
        with st.columns(3)[0]:
            titles = answer.trend_columns
            against = url_state.select("X axis", "against", list(titles), label_of=titles.__getitem__)
        draw(answer.trend_chart(against), "trend")
    answers.file_notes(answer)
    with header:
        answers.view_report_button(answer, drawn=drawn)
