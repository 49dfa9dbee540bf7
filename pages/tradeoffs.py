"""Any two metrics, their frontier, a pick within limits, and the trace of a point."""

from collections.abc import Sequence

import streamlit as st

from ..api import defaults
from ..api.questions.frontier import ChartOptions, FrontierAnswer, default_frontier, frontier
from ..api.questions.pick import Limit, PickAnswer, parse_limits, pick, with_goodput
from ..schemas.conditions import PHASE
from ..schemas.errors import UsageError, ViewError
from ..schemas.metrics import metric, sort_metrics
from ..schemas.tables import Tables
from .widgets import answers, charts, sidebar, text, url_state
from .widgets import limits as limit_widgets
from .widgets.url_state import NONE


def show() -> None:
    header = text.title_row("Trade-offs")
    tables = sidebar.choose_studies("trade-offs", "two metrics", lambda names: len(names) > 1, with_price=True)
    controls = text.control_row()
    typed_limits = _read_limits()
    limits = typed_limits or []
    default_x, default_y = defaults.default_axes(tables) or sort_metrics(tables.metrics)[:2]
    tables = with_goodput(tables, limits)
    names = sort_metrics(tables.metrics)
    limited_stats = {limit.name: limit.stat for limit in reversed(limits) if limit.name in names}
    if limited_stats and not limited_stats.keys() & {default_x, default_y}:  # so that the allowed region can be seen
        limited = list(limited_stats)[-1]
        if metric(limited).family == metric(default_y).family:  # one against the other would say nothing
            default_y = limited
        else:
            default_x = limited

    with controls:
        x, x_stat = _choose_axis(tables, "X axis", "x", default_x)
        y, y_stat = _choose_axis(tables, "Y axis", "y", default_y)
        x_stat, y_stat = x_stat or limited_stats.get(x), y_stat or limited_stats.get(y)
        with text.more_controls(f"Limits ({len(limits)})" if limits else "Limits", "rule"):
            others = defaults.headline_metrics(set(defaults.as_measured(tables).metrics) - {x, y})
            limit_widgets.editor(tables, [x, *others, y])
            direction, goal = _choose_goal(tables, limits, x, y)
        with text.more_controls():
            default_third = defaults.default_third(tables, x, y)
            third = url_state.optional("Third metric", "third", names, default_third, text.metric_label)
            as_size = url_state.select("Shown as", "as", ["colour", "size"]) == "size"
            by = _choose_split(tables, x, y)
    where = sidebar.choose_filters(tables, list(filter(None, [x, y, *limited_stats, goal])), [third] if third else [])

    best = None
    if goal and typed_limits is not None:
        goal = _with_stat(goal, {x: x_stat, y: y_stat}.get(goal))
        try:
            best = pick(tables, goal, "minimize" if direction == "minimize" else "maximize", limits, where, by)
        except ViewError as error:
            st.warning(text.literal(str(error)))

    highlight = st.query_params.get("point")
    options = ChartOptions(third, "size" if as_size else "colour", highlight, best)
    try:
        answer = frontier(tables, _with_stat(x, x_stat), _with_stat(y, y_stat), where, by, options)
    except ViewError:
        if best:  # the pick stands without a chart
            answers.summary(best)
        raise
    shown = [best, answer] if best else [answer]
    answers.summary(*shown)
    charts.show(answer.charts[0], f"tradeoff:{highlight}", on_click=_highlight)  # a new key clears the last click
    with header:
        answers.view_report_button(*shown)
    text.notes(answer.notes)
    if best:
        _pick_details(best, answer)
    answers.other_studies(tables, where, answer, default_frontier)
    _trace(answer)
    answers.file_notes(answer)


def _with_stat(name: str, stat: str | None) -> str:
    return f"{name}:{stat}" if stat else name


def _choose_axis(tables: Tables, label: str, parameter: str, default: str) -> tuple[str, str | None]:
    """A metric, and its statistic unless that is left to the data."""
    names, stat_parameter = sort_metrics(tables.metrics), f"{parameter}_stat"
    name = url_state.select_metric(label, parameter, names, default, resets=(stat_parameter, "point"))
    stats = defaults.stats(tables, name)
    if len(stats) < 2 and stat_parameter not in st.query_params:
        return name, None
    with st.container(width=110):
        stat = url_state.select("Statistic", stat_parameter, ["auto", *stats])
    return name, None if stat == "auto" else stat


def _choose_split(tables: Tables, x: str, y: str) -> list[str] | None:
    keys = [key for key in defaults.varying_keys(tables, [x, y]) if key != PHASE]
    if not keys:
        return None
    return url_state.multiselect("Split only by", "by", keys, (), "Every condition", text.condition_label) or None


def _read_limits() -> list[Limit] | None:
    """None if a limit cannot be read, since a pick under the others would answer a different question."""
    try:
        return parse_limits(limit_widgets.linked())
    except UsageError as error:
        st.warning(text.literal(str(error)))
        return None


def _choose_goal(tables: Tables, limits: Sequence[Limit], x: str, y: str) -> tuple[str, str | None]:
    """A direction and a metric, or no metric. Once there are limits, it starts as the axis that they leave free."""
    goals = {
        f"{direction}:{name}": (direction, name)
        for name in sort_metrics(tables.metrics)
        for direction, better in (("minimize", "lower"), ("maximize", "higher"))
        if metric(name).better in (better, None)
    }

    def label(option: str) -> str:
        if option not in goals:
            return option
        direction, name = goals[option]
        return f"{'Lowest' if direction == 'minimize' else 'Highest'} {text.metric_label(name)}"

    free_axis = x if any(limit.name == y for limit in limits) else y
    default = next(option for option, (_, name) in goals.items() if name == free_axis) if limits else NONE
    chosen = url_state.select("Goal", "goal", list(goals) if limits else [NONE, *goals], default, label)
    return goals.get(chosen, ("", None))


def _pick_details(best: PickAnswer, answer: FrontierAnswer) -> None:
    """What the pick adds under the chart, without repeating a note that is already on the page."""
    st.subheader("Candidates", anchor=False)
    text.wrapped_table(best.display_table)
    text.notes(note for note in best.footnotes if note not in answer.notes)
    if best.goodput_charts:
        st.subheader("Goodput", anchor=False)
        charts.side_by_side(best.goodput_charts)
        text.notes(["Every stored request is held to the latency limits above. One that failed is a miss."])


def _highlight(name: str) -> None:
    st.query_params["point"] = name
    st.toast(text.literal(f"The trace of {name} is below the chart."), icon=":material/south:")


def _trace(answer: FrontierAnswer) -> None:
    st.subheader("Trace a point", anchor=False)
    names = answer.point_names
    name = url_state.select(
        "Click a point on the chart, or choose one", "point", [NONE, *names], rename=answer.find_point
    )
    if name in names:
        trace = answer.trace(name)
        st.text("\n".join(trace.methods))
        text.table(trace.numbers)
        if trace.credits:
            text.notes(
                [*trace.credits, "In a converted file, pointers refer to the original, which the Data page names."]
            )
        st.markdown("**Its trials**")
        text.table(trace.trials)
