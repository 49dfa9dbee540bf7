"""Any two metrics, their frontier, and the trace of a point."""

from collections.abc import Sequence

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ..analysis import defaults, findings, trace
from ..analysis.frontier import Tradeoff, tradeoff
from ..analysis.points import build
from ..analysis.repeats import varying
from ..charts.tradeoff import tradeoff_chart
from ..schemas.conditions import PHASE
from ..schemas.tables import Tables
from . import address, display, scope, text
from .address import NONE


def show() -> None:
    st.title("Trade-offs", anchor=False)
    tables = scope.studies("trade-offs", "two metrics", lambda names: len(names) > 1)
    names = defaults.ordered(tables.trials_of)
    first_x, first_y = defaults.pair(tables) or names[:2]

    columns = st.columns([5, 3, 5, 3, 5, 3])
    x, x_stat = _axis(tables, "Across", "x", names, first_x, columns[0:2])
    y, y_stat = _axis(tables, "Up", "y", names, first_y, columns[2:4])
    with columns[4]:
        variety = defaults.diversity(tables, x, y)
        third = address.choose("Third metric", "third", [NONE, *names], variety or NONE, text.metric_label)
    with columns[5]:
        channel = address.choose("Shown as", "as", ["colour", "size"])
    extra = [] if third == NONE else [third]
    where = scope.filters(tables, [x, y], extra)
    with st.sidebar:
        keys = [key for key in varying(tables, [x, y]) if key != PHASE]
        by = address.choose_many("Split only by", "by", keys, placeholder="Every condition") if keys else []

    view = build(tables, [x + x_stat, y + y_stat, *extra], where, by or None)
    found = tradeoff(view, *view.axes[:2])
    third_axis = view.axes[2] if extra else None
    quality = found.y if found.y.metric.family == "quality" else found.x
    diverse = findings.diversity(view, quality, third_axis) if third_axis and third == variety else None
    text.finding(findings.frontier(found), diverse)
    picked = st.query_params.get("point")
    chart = tradeoff_chart(found, third_axis, "size" if channel == "size" else "colour", picked=picked)
    display.show(chart, f"tradeoff:{picked}", on_pick=_pick)  # a new key clears the last click
    text.notes(found.notes)
    _trace(found)
    scope.file_notes(found.points)


def _axis(
    tables: Tables, label: str, name: str, names: list[str], default: str, columns: Sequence[DeltaGenerator]
) -> tuple[str, str]:
    """A metric, and `:stat` unless the statistic is left to the data."""
    with columns[0]:
        chosen = address.choose_metric(label, name, names, default, resets=(f"{name}_stat", "point"))
    with columns[1]:
        stat = address.choose("Statistic", f"{name}_stat", ["auto", *defaults.stats_on_offer(tables, chosen)])
    return chosen, "" if stat == "auto" else f":{stat}"


def _pick(name: str) -> None:
    st.query_params["point"] = name
    st.toast(text.literal(f"The trace of {name} is below the chart."), icon=":material/south:")


def _trace(found: Tradeoff) -> None:
    st.subheader("Trace a point", anchor=False)
    points = {point.name: point for point in found.points + found.lone}
    if st.query_params.get("point", NONE) not in (NONE, *points):  # a filter has taken it away
        del st.query_params["point"]
    name = address.choose("Click a point on the chart, or choose one", "point", [NONE, *points])
    if point := points.get(name):
        st.text("\n".join(trace.method(axis, figure) for axis, figure in point.figures.items()))
        text.table(trace.numbers(found.view, point))
        if credits := trace.credits(found.view, [point]):
            text.notes([*credits, "In a converted file, pointers refer to the original, which the Data page names."])
        st.markdown("**Its trials**")
        text.table(trace.trials(found.view, point))
