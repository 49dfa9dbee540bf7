"""Every request as a dot, percentiles, the ECDF, a trend, and where a step's time goes."""

import streamlit as st

from ..api import defaults
from ..api.questions.latency import default_latency, latency
from .widgets import answers, charts, sidebar, text, url_state


def show() -> None:
    st.title("Latency", anchor=False)
    tables = sidebar.choose_studies("latency", "a time or a throughput", defaults.time_metrics)

    columns = st.columns([3, 5, 3])
    with columns[0]:
        names = defaults.time_metrics(tables.metrics)
        name = url_state.select_metric("Metric", "metric", names, resets=("by", "colour", "against"))
    where = sidebar.choose_filters(tables, [name])
    with columns[1]:
        keys, default = list(defaults.varying_keys(tables, [name])), defaults.default_split(tables, name, where)
        by = url_state.multiselect("Split by", "by", keys, default, "Nothing: pool everything", text.condition_label)

    answer = latency(tables, name, where, by)
    answers.summary(answer)
    if answer.has_samples:
        with columns[2]:
            keys = answer.colour_keys
            colour_by = url_state.optional("Colour by", "colour", keys, answer.default_colour, text.condition_label)
        charts.show(answer.samples_chart(colour_by), "samples")
    if chart := answer.unsampled_chart():
        charts.show(chart, "trials")
    text.notes(answer.notes)
    answers.other_studies(tables, where, answer, default_latency)

    charts.stacked(answer.step_charts())
    charts.show_table(answer.percentiles, "percentiles")
    if answer.has_distribution:
        charts.show(answer.ecdf_chart(), "ecdf")
        with st.columns(3)[0]:
            titles = answer.trend_columns
            against = url_state.select("X axis", "against", list(titles), label_of=titles.__getitem__)
        charts.show(answer.trend_chart(against), "trend")
    answers.file_notes(answer)
