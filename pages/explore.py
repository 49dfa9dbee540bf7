"""Any metrics of all configurations as a table, or any metric against any condition as a chart."""

from collections.abc import Sequence
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ..api import defaults
from ..api.questions.plot import KINDS, PlotAnswer, plot
from ..api.questions.table import NO_METRIC, TableAnswer, baseline_choices, default_metrics, suggest, table
from ..schemas.conditions import PHASE, sort_keys
from ..schemas.errors import ViewError
from ..schemas.metrics import sort_metrics
from ..schemas.tables import Tables
from .widgets import answers, charts, grid, sidebar, text, url_state
from .widgets.url_state import NONE

AUTO = "auto"


def show() -> None:
    header = text.title_row("Explore")
    tables = sidebar.choose_studies("explore", "anything", lambda _: True, with_price=True)
    main_metric = default_metrics(tables)[0]
    controls = text.control_row()
    with controls:
        default = "chart" if suggest(tables, main_metric).is_sweep else "table"
        with st.container(width=110):
            view = url_state.select("Show", "view", ["table", "chart"], default, str.capitalize)
    if tables.failed.height == tables.trials.height and view == "chart":
        raise ViewError("No run of this study finished. Show the table for the causes.")
    in_table = _metric_name(tables, st.query_params.get("metric", ""))  # the last, so a chart starts from the newest
    y = in_table if in_table in tables.metrics else main_metric
    answer = _table(tables, main_metric, controls) if view == "table" else _chart(tables, y, main_metric, controls)
    with header:
        answers.view_report_button(answer)
    answers.file_notes(answer)


def _table(tables: Tables, main_metric: str, controls: DeltaGenerator) -> TableAnswer:
    default_pivot = suggest(tables, main_metric).pivot
    linked_pivot = st.query_params.get("pivot", default_pivot)
    default = default_metrics(tables, None if linked_pivot == NONE else linked_pivot)
    with controls:
        options = _metric_options(tables, st.query_params.get_all("metric") or default)
        metrics = url_state.multiselect(
            "Metrics", "metric", options, default, "The main ones", _metric_label, wrap=False
        )
        metrics = metrics or default
        names = [name for name in map(partial(_metric_name, tables), metrics) if name in tables.metrics]
        keys = list(defaults.varying_keys(tables, names))
        with st.container(width=170):
            default_pivot = default_pivot if default_pivot in keys else None
            pivot = url_state.optional("A column for each", "pivot", keys, default_pivot, _key_label)
        choices = baseline_choices(tables, sorted(keys, key=lambda key: key != pivot))
        with st.container(width=170):
            label = partial(_baseline_label, choices)
            baseline = url_state.optional("Ratio to", "baseline", list(choices), None, label)
        with text.more_controls():
            by = _choose_split(keys)
            sort = st.query_params.get("sort")
            sorts = list(
                dict.fromkeys([*metrics, *keys, *([sort] if sort and sort.partition(":")[0] in names else [])])
            )
            sort = url_state.select("Sort by", "sort", [AUTO, *sorts], AUTO, partial(_sort_label, keys))
    where = sidebar.choose_filters(tables, names)

    pair = dict([choices[baseline]]) if baseline else None
    answer = table(tables, metrics, where, by, pivot=pivot, baseline=pair, sort=None if sort == AUTO else sort)
    answers.summary(answer)
    grid.show(answer, partial(url_state.write, "cell"), partial(url_state.write, "sort"))
    text.notes(["Click a value to trace it to its file.", *answer.footnotes, answer.charts[0].provenance.text])
    if name := st.query_params.get("cell"):
        _trace(answer, name)
    return answer


def _chart(tables: Tables, default_y: str, main_metric: str, controls: DeltaGenerator) -> PlotAnswer:
    with controls:
        names = sort_metrics(tables.metrics)
        y = url_state.select_metric("Y axis", "y", names, default_y, resets=("y_stat",))
        keys = list(defaults.varying_keys(tables, [y]))
        if not keys:
            raise ViewError(f"No condition varies where {text.metric_label(y)} was measured. Show the table.")
        default_x = suggest(tables, main_metric).x
        x = url_state.select("X axis", "x", keys, default_x if default_x in keys else None, _key_label)
        others = [key for key in keys if key != x]
        color = url_state.select("Colour", "color", [AUTO, *keys], AUTO, _key_label)
        facet = url_state.multiselect("A panel for each", "facet", others, (), "Automatic", _key_label)
        with text.more_controls():
            stat = url_state.select("Statistic", "y_stat", [AUTO, *defaults.stats(tables, y)], AUTO, _word)
            kind = url_state.select("Drawn as", "kind", [AUTO, *KINDS], AUTO, _word)
            by = _choose_split(others)
    where = sidebar.choose_filters(tables, [y])

    color_key, chosen_kind = (None if value == AUTO else value for value in (color, kind))
    facet = [key for key in facet if key != x]
    metric = y if stat == AUTO else f"{y}:{stat}"
    answer = plot(tables, x, metric, where, by, color=color_key, facet=facet or None, kind=chosen_kind)
    answers.summary(answer)
    charts.show(answer.charts[0], "plot")
    text.notes(note for note in answer.notes if note not in answer.charts[0].notes)
    return answer


def _choose_split(keys: Sequence[str]) -> list[str] | None:
    options = sort_keys(key for key in keys if key != PHASE)
    return url_state.multiselect("Split only by", "by", options, (), "Every condition", _key_label) or None


@st.dialog("Where this comes from", width="large", on_dismiss=partial(url_state.write, "cell", ""))
def _trace(answer: TableAnswer, name: str) -> None:
    st.markdown(f"**{text.literal(name)}**")
    if not (trace := answer.trace(name)):
        st.info("This table has no such configuration.")
        return
    st.text("\n".join(trace.methods))
    if trace.numbers.height:
        text.table(trace.numbers)
        text.notes(trace.credits)
        st.markdown("**Its trials**")
        text.table(trace.trials)


def _metric_options(tables: Tables, chosen: Sequence[str]) -> list[str]:
    """Every metric, and the statistics of those that are chosen. Listing all statistics would fetch every metric."""
    expanded = {_metric_name(tables, option) for option in chosen}
    options = [NO_METRIC] if NO_METRIC in chosen and NO_METRIC not in tables.metrics else []
    for name in sort_metrics(tables.metrics):
        stats = defaults.stats(tables, name) if name in expanded else []
        options += [name, *(f"{name}:{stat}" for stat in stats if len(stats) > 1)]
    return options


def _metric_name(tables: Tables, option: str) -> str:
    return option if option in tables.metrics else option.rpartition(":")[0]


def _metric_label(option: str) -> str:
    name, _, stat = option.partition(":")
    return f"{text.metric_label(name)} {stat}".strip()


def _word(option: str) -> str:
    return {AUTO: "Automatic", NONE: "None"}.get(option, option)


def _key_label(option: str) -> str:
    return _word(option) if option in (AUTO, NONE) else text.condition_label(option)


def _sort_label(keys: Sequence[str], option: str) -> str:
    return _key_label(option) if option in (AUTO, *keys) else f"Best {_metric_label(option)} first"


def _baseline_label(choices: dict[str, tuple[str, str]], option: str) -> str:
    return f"{text.condition_label(choices[option][0])}: {choices[option][1]}" if option in choices else _word(option)
