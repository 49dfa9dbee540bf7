"""Any two metrics, their frontier, a pick within limits, and the trace of a point."""

from collections.abc import Sequence

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ..api import defaults, reports
from ..api.questions.frontier import ChartOptions, FrontierAnswer, default_frontier, frontier
from ..api.questions.pick import Limit, PickAnswer, parse_limits, pick, with_goodput
from ..api.studies import Catalog
from ..schemas.conditions import PHASE
from ..schemas.errors import UsageError, ViewError
from ..schemas.metrics import metric, sort_metrics
from ..schemas.tables import Tables
from .widgets import answers, charts, sidebar, text, url_state
from .widgets.url_state import NONE

_LIMITS_HELP = "Limits such as `vram_increment<=8GiB; ttft:p99<=300ms`. This study's metrics: "


def show() -> None:
    header = text.title_row("Trade-offs")
    tables = sidebar.choose_studies("trade-offs", "two metrics", lambda names: len(names) > 1, with_price=True)
    axis_columns, (limits_column, goal_column) = st.columns([5, 3, 5, 3, 5, 3]), st.columns([2, 1])
    with limits_column:
        typed_limits = _type_limits(tables)
    limits = typed_limits or []
    default_x, default_y = defaults.default_axes(tables) or sort_metrics(tables.metrics)[:2]
    tables = with_goodput(tables, limits)
    names = sort_metrics(tables.metrics)
    limited_stats = {limit.name: limit.stat for limit in reversed(limits) if limit.name in names}
    if limited_stats and not limited_stats.keys() & {default_x, default_y}:  # so that the allowed region can be seen
        default_x = list(limited_stats)[-1]

    x, x_stat = _choose_axis(tables, "X axis", "x", default_x, axis_columns[0:2])
    y, y_stat = _choose_axis(tables, "Y axis", "y", default_y, axis_columns[2:4])
    x_stat, y_stat = x_stat or limited_stats.get(x), y_stat or limited_stats.get(y)
    with axis_columns[4]:
        third = url_state.optional(
            "Third metric", "third", names, defaults.default_third(tables, x, y), text.metric_label
        )
    with axis_columns[5]:
        as_size = url_state.select("Shown as", "as", ["colour", "size"]) == "size"
    with goal_column:
        direction, goal = _choose_goal(tables, limits, x, y)
    where = sidebar.choose_filters(tables, list(filter(None, [x, y, *limited_stats, goal])), [third] if third else [])
    with st.sidebar:
        keys = [key for key in defaults.varying_keys(tables, [x, y]) if key != PHASE]
        by = (
            url_state.multiselect("Split only by", "by", keys, (), "Every condition", text.condition_label)
            if keys
            else []
        )

    best = None
    if goal and typed_limits is not None:
        goal = _with_stat(goal, {x: x_stat, y: y_stat}.get(goal))
        try:
            best = pick(tables, goal, "minimize" if direction == "minimize" else "maximize", limits, where, by or None)
        except ViewError as error:
            st.warning(text.literal(str(error)))
        else:
            answers.summary(best)

    highlight = st.query_params.get("point")
    options = ChartOptions(third, "size" if as_size else "colour", highlight, best)
    answer = frontier(tables, _with_stat(x, x_stat), _with_stat(y, y_stat), where, by or None, options)
    with header:
        studies = " ".join(tables.condition_values["study"])
        answers.report_button(lambda: reports.study_report(Catalog(), tables, where, best, answer), studies)
    if not best:
        answers.summary(answer)
    charts.show(answer.charts[0], f"tradeoff:{highlight}", on_click=_highlight)  # a new key clears the last click
    text.notes(answer.notes)
    if best:
        _pick_details(best, answer)
    answers.other_studies(tables, where, answer, default_frontier)
    _trace(answer)
    answers.file_notes(answer)


def _with_stat(name: str, stat: str | None) -> str:
    return f"{name}:{stat}" if stat else name


def _choose_axis(
    tables: Tables, label: str, parameter: str, default: str, columns: Sequence[DeltaGenerator]
) -> tuple[str, str | None]:
    """A metric, and its statistic unless that is left to the data."""
    with columns[0]:
        names = sort_metrics(tables.metrics)
        name = url_state.select_metric(label, parameter, names, default, resets=(f"{parameter}_stat", "point"))
    with columns[1]:
        stat = url_state.select("Statistic", f"{parameter}_stat", ["auto", *defaults.stats(tables, name)])
    return name, None if stat == "auto" else stat


def _type_limits(tables: Tables) -> list[Limit] | None:
    """None if a limit cannot be read, since a pick under the others would answer a different question."""
    help_text = _LIMITS_HELP + text.literal(", ".join(sort_metrics(tables.metrics)))
    line = url_state.text_input("Limits", "require", f"Such as {defaults.example_limits(tables)}", help_text)
    try:
        return parse_limits(line)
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
    """What the pick adds under the chart, without repeating a caveat or a note that is already on the page."""
    shown_kinds = {caveat.kind for caveat in best.caveats}
    answers.caveats(answer, skip=shown_kinds)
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
    if st.query_params.get("point", NONE) not in (NONE, *names):  # a filter has removed it
        del st.query_params["point"]
    name = url_state.select("Click a point on the chart, or choose one", "point", [NONE, *names])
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
