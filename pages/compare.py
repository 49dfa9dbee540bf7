"""A candidate against a baseline: the verdicts, the forest plot, and the unmatched results."""

import streamlit as st

from ..api import defaults, reports
from ..api.questions.compare import DEFAULT_TOLERANCE, compare
from ..api.studies import Catalog
from ..schemas.conditions import format_value
from ..schemas.errors import ViewError
from ..schemas.metrics import sort_metrics
from ..schemas.tables import Tables, condition_column
from .widgets import answers, charts, sidebar, text, url_state


def show() -> None:
    header = text.title_row("Compare")
    tables = sidebar.choose_studies("compare", "anything", bool, with_price=True)
    if not (keys := defaults.comparison_keys(tables)):
        raise ViewError("Nothing tells this study's trials apart. Add a study to compare it with under Together with.")

    columns = st.columns([3, 4, 4, 2])
    with columns[0]:
        resets = ("baseline", "candidate").__contains__
        key = url_state.select("Compare by", "by", keys, label_of=text.condition_label, resets=resets)
    values = defaults.baselines(tables, key)
    with columns[1]:
        baseline = url_state.select("Baseline", "baseline", values, resets=_is_candidate_now_baseline)
    with columns[2]:
        candidate = url_state.select("Candidate", "candidate", [value for value in values if value != baseline])
    with columns[3]:
        percent = url_state.number("Tolerance (%)", "tolerance", format_value(DEFAULT_TOLERANCE * 100))
    labels = _metric_labels(tables)
    metrics = url_state.multiselect(
        "Metrics", "metric", list(labels), (), "All that have a direction", lambda option: labels.get(option, option)
    )
    both_sides = tables.filter(condition_column(tables.trials, key).is_in([baseline, candidate]))
    where = sidebar.choose_filters(both_sides, list(both_sides.metrics), without=key, with_bases=False)

    tolerance = percent / 100 if percent else DEFAULT_TOLERANCE
    answer = compare(tables, {key: baseline}, {key: candidate}, metrics, where, tolerance)
    with header:
        answers.report_button(lambda: reports.comparison_report(Catalog(), answer), answer.title)
    answers.summary(answer)
    for chart in answer.charts:
        charts.show(chart, "forest", with_table=False)
        text.wrapped_table(answer.display_table)
    text.notes(answer.notes)
    for heading, table in answer.extra_tables.items():
        st.subheader(heading, anchor=False)
        text.wrapped_table(table)
    answers.file_notes(answer)


def _is_candidate_now_baseline(parameter: str) -> bool:
    return parameter == "candidate" and st.query_params.get(parameter) == url_state.widget_value("baseline")


def _metric_labels(tables: Tables) -> dict[str, str]:
    """Each metric, then each with a statistic."""
    labels = {name: text.metric_label(name) for name in sort_metrics(tables.metrics)}
    return labels | {
        f"{name}:{stat}": f"{label} {stat}"
        for name, label in labels.items()
        for stat in defaults.stats(tables, name)
        if stat != "value"
    }
