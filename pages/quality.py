"""Quality against what it costs, with diversity beside it."""

import streamlit as st

from ..api import defaults
from ..api.questions import experiments
from ..api.questions.quality import default_quality, quality
from .widgets import answers, charts, sidebar, text, url_state


def show() -> None:
    st.title("Quality", anchor=False)
    tables = sidebar.choose_studies("quality", "quality, such as NLL or accuracy", defaults.quality_metrics)

    columns = st.columns(3)
    with columns[0]:
        names = defaults.quality_metrics(tables.metrics)
        name = url_state.select_metric("Quality", "metric", names, resets=("against", "diversity"))
    with columns[1]:
        costs = defaults.costs_of_quality(tables, name)
        against = url_state.optional("X axis", "against", costs, next(iter(costs), None), text.metric_label)
    diversity = None
    if names := defaults.diversity_metrics(tables, name):
        with columns[2]:
            diversity = url_state.select("Diversity metric", "diversity", names, label_of=text.metric_label)
    where = sidebar.choose_filters(tables, [name], list(filter(None, (against, diversity))))

    answer = quality(tables, name, against, diversity, where)
    answers.summary(answer)
    (charts.side_by_side if against else charts.stacked)(answer.charts)
    text.notes(answer.notes)
    answers.other_studies(tables, where, answer, default_quality)

    for extra in experiments.quality_answers(tables, name, where):
        st.subheader(extra.title, anchor=False)
        answers.summary(extra, with_caveats=False)  # those above cover the same runs
        charts.stacked(extra.charts)
    if (texts := answer.generated_texts).height:
        st.subheader("Generated text", anchor=False)
        text.wrapped_table(texts)
    answers.file_notes(answer)
