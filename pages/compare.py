"""A candidate against a baseline: the verdicts, the forest plot, and what found no partner."""

import streamlit as st

from ..analysis import defaults
from ..analysis.compare.comparison import TOLERANCE, compare
from ..analysis.explain import decisions, doubts
from ..charts import report
from ..charts.forest import forest_chart
from ..schemas.conditions import format_value
from ..schemas.errors import ViewError
from ..schemas.tables import Tables, condition_column
from ..store import reads
from .widgets import display, sidebar, text, url_state


def show() -> None:
    header = display.title("Compare")
    tables = sidebar.priced(sidebar.studies("compare", "anything", bool))
    if not (keys := defaults.compared_by(tables)):
        raise ViewError("Nothing tells this study's trials apart. Add a study to compare it with under Together with.")

    columns = st.columns([3, 4, 4, 2])
    with columns[0]:
        key = url_state.choose("Compare by", "by", keys, resets=("baseline", "candidate").__contains__)
    values = defaults.baselines(tables, key)
    with columns[1]:
        baseline = url_state.choose("Baseline", "baseline", values, resets=_if_taken)
    with columns[2]:
        candidate = url_state.choose("Candidate", "candidate", [value for value in values if value != baseline])
    with columns[3]:
        percent = url_state.number("Tolerance (%)", "tolerance", format_value(TOLERANCE * 100))
    metrics = url_state.choose_many("Metrics", "metric", _on_offer(tables), placeholder="All that have a direction")
    sides = tables.only(condition_column(tables.trials, key).is_in([baseline, candidate]))
    where = sidebar.filters(sides, list(sides.trials_by_metric), without=key, bases=False)

    found = compare(tables, {key: baseline}, {key: candidate}, metrics, where, percent / 100 if percent else TOLERANCE)
    with header:
        display.report(
            lambda: report.of_comparison(found, reads.sources(tables.condition_values["study"])), found.title
        )
    text.finding(*decisions.of_comparison(found))
    text.caveats(doubts.of_comparison(found))
    if found.pairs:
        display.show(forest_chart(found), "forest", table=False)
        text.sentences(decisions.pair_table(found, text.MAX_ROWS))
    text.notes(found.view.notes)
    if found.unmatched:
        st.subheader("Without a partner", anchor=False)
        text.sentences(decisions.unmatched_table(found))
    sidebar.file_notes(found.view.points)


def _if_taken(name: str) -> bool:
    """A candidate that has become the baseline makes way for another."""
    return name == "candidate" and st.query_params.get(name) == url_state.chosen("baseline")


def _on_offer(tables: Tables) -> list[str]:
    names = defaults.ordered(tables.trials_by_metric)
    return names + [
        f"{name}:{stat}" for name in names for stat in defaults.stats_on_offer(tables, name) if stat != "value"
    ]
