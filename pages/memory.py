"""A memory metric against a numeric condition, the time beside it, and what the peak is made of."""

from ..api import defaults
from ..api.questions.memory import default_memory, memory
from .widgets import answers, charts, sidebar, text, url_state


def show() -> None:
    header = text.title_row("Memory")
    tables = sidebar.choose_studies("memory", "memory", defaults.memory_metrics)

    with text.control_row():
        names = defaults.memory_metrics(tables.metrics)
        name = url_state.select_metric("Memory", "metric", names, resets=("against", "time"))
        keys, default = defaults.numeric_conditions(tables, name), defaults.default_sweep(tables, name)
        against = url_state.optional("X axis", "against", keys, default, text.condition_label)
        times = defaults.times_beside_memory(tables, name)
        time = url_state.optional("Time metric", "time", times, next(iter(times), None), text.metric_label)
        capacity_gib = url_state.number("Capacity (GiB)", "capacity", "To see what fits")
    where = sidebar.choose_filters(tables, [name], [time] if time else [])

    answer = memory(tables, name, against, time, where, capacity_gib and capacity_gib * 2**30)
    answers.summary(answer)
    (charts.side_by_side if against else charts.stacked)(answer.charts)
    text.notes(answer.notes)
    answers.other_studies(tables, where, answer, default_memory)
    breakdowns = list(filter(None, [answer.breakdown_chart()]))
    charts.stacked(breakdowns)
    with header:
        answers.view_report_button(answer, drawn=[*answer.charts, *breakdowns])
    answers.file_notes(answer)
