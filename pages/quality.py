"""Quality against what it costs, with diversity beside it."""

import streamlit as st

from ..api import defaults
from ..api.questions import experiments
from ..api.questions.quality import default_quality, quality
from .widgets import answers, charts, sidebar, text, url_state


def show() -> None:
    header = text.title_row("Quality")
    tables = sidebar.choose_studies("quality", "quality, such as NLL or accuracy", defaults.quality_metrics)

    with text.control_row():
        names = defaults.measured_first(tables, defaults.quality_metrics(tables.metrics))
        name = url_state.select_metric("Quality", "metric", names, resets=("against", "diversity"))
        costs = defaults.costs_of_quality(tables, name)
        against = url_state.optional("X axis", "against", costs, next(iter(costs), None), text.metric_label)
        names = defaults.diversity_metrics(tables, name)
        diversity = url_state.select("Diversity metric", "diversity", names, None, text.metric_label) if names else None
    where = sidebar.choose_filters(tables, [name], list(filter(None, (against, diversity))))

    answer = quality(tables, name, against, diversity, where)
    answers.summary(answer)
    (charts.side_by_side if against else charts.stacked)(answer.charts)
    text.notes(answer.notes)
    answers.other_studies(tables, where, answer, default_quality)

    extras = experiments.quality_answers(tables, name, where)
    for extra in extras:
        st.subheader(extra.title, anchor=False)
        answers.summary(extra, with_caveats=False)  # those above cover the same runs
        charts.stacked(extra.charts)
    if (texts := answer.generated_texts).height:
        st.subheader("Generated text", anchor=False)
        text.wrapped_table(texts)
    answers.file_notes(answer)
    with header:
        answers.view_report_button(answer, *extras, drawn=answer.charts)
