"""Any two metrics, their frontier, a pick within limits, and the trace of a point."""

from collections.abc import Sequence

import polars as pl
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ..analysis import defaults
from ..analysis.explain import caveats, doubts, summaries, trace
from ..analysis.optimize.derived_metrics import with_goodput
from ..analysis.optimize.frontier import Tradeoff, tradeoff
from ..analysis.points.selection import varying_keys
from ..analysis.points.view import build_view
from ..charts import report
from ..charts.panels import of_tradeoff
from ..charts.tradeoff.scatter import tradeoff_chart
from ..schemas.conditions import PHASE
from ..schemas.tables import Tables
from ..store import reads
from .widgets import display, panels, pick, sidebar, text, url_state
from .widgets.url_state import NONE


def show() -> None:
    header = display.title("Trade-offs")
    tables = sidebar.priced(sidebar.studies("trade-offs", "two metrics", lambda names: len(names) > 1))
    columns, asking = st.columns([5, 3, 5, 3, 5, 3]), st.columns([2, 1])
    with asking[0]:
        limits = pick.limits(tables)
    first_x, first_y = defaults.pair(tables) or defaults.ordered(tables.trials_by_metric)[:2]
    tables = with_goodput(tables, limits or [])
    names = defaults.ordered(tables.trials_by_metric)
    limited = {limit.name: limit.metric for limit in reversed(limits or []) if limit.name in names}
    if limited and not limited.keys() & {first_x, first_y}:  # so that the allowed region can be seen
        first_x = list(limited)[-1]

    x, x_stat = _axis(tables, "Across", "x", names, first_x, columns[0:2])
    y, y_stat = _axis(tables, "Up", "y", names, first_y, columns[2:4])
    x_stat, y_stat = (stat or limited.get(name, name).removeprefix(name) for name, stat in ((x, x_stat), (y, y_stat)))
    with columns[4]:
        usual = defaults.third(tables, x, y) or NONE
        third = url_state.choose("Third metric", "third", [NONE, *names], usual, text.metric_label)
    with columns[5]:
        channel = url_state.choose("Shown as", "as", ["colour", "size"])
    extra = [] if third == NONE else [third]
    with asking[1]:
        goal = pick.goal(tables, limits or [], x, y)
    aim = goal.partition(":")[2]
    where = sidebar.filters(tables, [x, y, *limited, *filter(None, [aim])], extra)
    with st.sidebar:
        keys = [key for key in varying_keys(tables, [x, y]) if key != PHASE]
        by = url_state.choose_many("Split only by", "by", keys, placeholder="Every condition") if keys else []

    goal += {x: x_stat, y: y_stat}.get(aim, "")
    chosen = pick.choose(tables, goal, limits, where, by or None) if limits is not None and goal != NONE else None
    studies = tables.condition_values["study"]
    with header:
        display.report(lambda: report.of_study(tables, reads.sources(studies), where, chosen), " ".join(studies))
    doubted = doubts.of_pick(chosen) if chosen else []
    if chosen:
        pick.answer(chosen, doubted)

    view = build_view(tables, [x + x_stat, y + y_stat, *extra], where, by or None)
    found = tradeoff(view, *view.axes[:2])
    warnings = caveats.of(view, points=found.points + found.references)
    if not chosen:
        text.finding(summaries.frontier(found))
        text.caveats(warnings)
    picked = st.query_params.get("point")
    third_axis = view.axes[2] if extra else None
    chart = tradeoff_chart(found, third_axis, "size" if channel == "size" else "colour", picked=picked, chosen=chosen)
    display.show(chart, f"tradeoff:{picked}", on_pick=_pick)  # a new key clears the last click
    text.notes(found.notes)
    if chosen:
        said = {one.kind for one in doubted}
        text.caveats(one for one in warnings if one.kind not in said)
        pick.details(chosen, by or None, found.notes)
    panels.left_out(tables, where, found.points, of_tradeoff)
    _trace(found)
    sidebar.file_notes(found.points)


def _axis(
    tables: Tables, label: str, name: str, names: list[str], default: str, columns: Sequence[DeltaGenerator]
) -> tuple[str, str]:
    """A metric, and `:stat` unless the statistic is left to the data."""
    with columns[0]:
        chosen = url_state.choose_metric(label, name, names, default, resets=(f"{name}_stat", "point"))
    with columns[1]:
        stat = url_state.choose("Statistic", f"{name}_stat", ["auto", *defaults.stats_on_offer(tables, chosen)])
    return chosen, "" if stat == "auto" else f":{stat}"


def _pick(name: str) -> None:
    st.query_params["point"] = name
    st.toast(text.literal(f"The trace of {name} is below the chart."), icon=":material/south:")


def _trace(found: Tradeoff) -> None:
    st.subheader("Trace a point", anchor=False)
    points, tables = found.points + found.lone, found.view.tables
    names = [NONE, *points.frame["name"]]
    if st.query_params.get("point", NONE) not in names:  # a filter has taken it away
        del st.query_params["point"]
    name = url_state.choose("Click a point on the chart, or choose one", "point", names)
    if one := points.where(pl.col("name") == name):
        st.text("\n".join(trace.method(axis, figure) for axis, figure in one[0].figures.items()))
        text.table(trace.numbers(one))
        if credits := trace.credits(tables, one):
            text.notes([*credits, "In a converted file, pointers refer to the original, which the Data page names."])
        st.markdown("**Its trials**")
        text.table(trace.trials(tables, one))
