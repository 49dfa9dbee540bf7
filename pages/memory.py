"""A memory metric against a numeric condition, the time beside it, and what the peak is made of; or an estimate."""

from streamlit.delta_generator import DeltaGenerator

from ..api import defaults
from ..api.questions.fit import MAX_SIZE
from ..api.questions.memory import can_extend, default_memory, memory
from .widgets import answers, charts, fit_form, sidebar, text, url_state

VIEWS = {"measured": "Measured", "estimate": "Estimate for a model"}


def show() -> None:
    header = text.title_row("Memory")
    with header:
        view = url_state.switch("View", "view", VIEWS)
    if view == "estimate":
        fit_form.show()
    else:
        _measured(header)


def _measured(header: DeltaGenerator) -> None:
    tables = sidebar.choose_studies("memory", "memory", defaults.memory_metrics)

    with text.control_row():
        names = defaults.memory_metrics(tables.metrics)
        name = url_state.select_metric("Memory", "metric", names, resets=("against", "time", "extend"))
        keys, default = defaults.numeric_conditions(tables, name), defaults.default_sweep(tables, name)
        against = url_state.optional("X axis", "against", keys, default, text.condition_label, resets=("extend",))
        times = defaults.times_beside_memory(tables, name)
        time = url_state.optional("Time metric", "time", times, next(iter(times), None), text.metric_label)
        capacity_gib = url_state.number("Capacity (GiB)", "capacity", "To see what fits")
        extend_to = None
        if against and can_extend(against):
            placeholder = f"{text.condition_label(against)} to estimate"
            extend_to = url_state.number("Extend to", "extend", placeholder, highest=MAX_SIZE)
    where = sidebar.choose_filters(tables, [name], [time] if time else [])

    answer = memory(tables, name, against, time, where, capacity_gib and capacity_gib * 2**30, extend_to)
    answers.summary(answer)
    (charts.side_by_side if against else charts.stacked)(answer.charts)
    text.notes(answer.notes)
    answers.other_studies(tables, where, answer, default_memory)
    breakdowns = list(filter(None, [answer.breakdown_chart()]))
    charts.stacked(breakdowns)
    with header:
        answers.view_report_button(answer, drawn=[*answer.charts, *breakdowns])
    answers.file_notes(answer)
