"""A candidate against a baseline: the verdicts, the forest plot, and the unmatched results."""

import streamlit as st

from ..api import defaults, reports
from ..api.questions.compare import DEFAULT_TOLERANCE, compare
from ..api.studies import Catalog
from ..schemas.conditions import format_value
from ..schemas.errors import ViewError
from ..schemas.tables import condition_column
from .widgets import answers, charts, sidebar, text, url_state


def show() -> None:
    header = text.title_row("Compare")
    tables = sidebar.choose_studies("compare", "anything", bool, with_price=True)
    if not (keys := defaults.comparison_keys(tables)):
        raise ViewError("Nothing tells this study's trials apart. Add a study to compare it with under Together with.")

    with text.control_row():
        resets = ("baseline", "candidate").__contains__
        key = url_state.select("Compare by", "by", keys, label_of=text.condition_label, resets=resets)
        sides = [{key: st.query_params.get(side, "")} for side in ("baseline", "candidate")]
        periods = defaults.with_periods(tables, sides[0], sides[1], {})  # History links to two ranges of builds
        values, label = defaults.baselines(periods, key), text.study_label if key == "study" else str
        baseline = url_state.select("Baseline", "baseline", values, None, label, resets=_is_candidate_now_baseline)
        others = [value for value in values if value != baseline]
        candidate = url_state.select("Candidate", "candidate", others, None, label)
        with text.more_controls("Metrics and tolerance"):
            labels = defaults.metrics_with_stats(tables)
            metrics = url_state.multiselect(
                "Metrics", "metric", list(labels), (), "All that have a direction", lambda name: labels.get(name, name)
            )
            percent = url_state.number(
                "Tolerance (%)", "tolerance", format_value(DEFAULT_TOLERANCE * 100), allow_zero=True
            )
    both_sides = tables.filter(
        condition_column(tables.trials, key).is_in(defaults.matching_values(tables, key, [baseline, candidate]))
    )
    where = sidebar.choose_filters(both_sides, list(both_sides.metrics), without=key, with_bases=False)

    tolerance = DEFAULT_TOLERANCE if percent is None else percent / 100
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
