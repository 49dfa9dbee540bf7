"""The pick on the Trade-offs page: the limits, the goal, the candidates, and what load they allow."""

from collections.abc import Sequence

import streamlit as st

from ...analysis import defaults
from ...analysis.explain import decisions
from ...analysis.explain.caveats import Caveat
from ...analysis.optimize.constraints import Limit, parse_limit, split_limits
from ...analysis.optimize.derived_metrics import ATTAINMENT, GOODPUT
from ...analysis.optimize.load_curves import curves
from ...analysis.optimize.pick import Pick, pick
from ...analysis.points.selection import Where
from ...analysis.points.view import build_view
from ...charts.rows import repeats_chart
from ...charts.sweep import sweep_chart
from ...schemas.conditions import as_number
from ...schemas.errors import UsageError, ViewError
from ...schemas.metrics import metric
from ...schemas.tables import Tables
from . import display, text, url_state
from .url_state import NONE

_HINT = "Limits such as `vram_increment<=8GiB; ttft:p99<=300ms`. This study's metrics: "


def limits(tables: Tables) -> list[Limit] | None:
    """None if one cannot be read: a pick under the others would answer another question."""
    names = text.literal(", ".join(defaults.ordered(tables.trials_by_metric)))
    line = url_state.line("Limits", "require", f"Such as {defaults.example_limit(tables)}", _HINT + names)
    try:
        return list(map(parse_limit, split_limits(line)))
    except UsageError as error:
        st.warning(text.literal(str(error)))
        return None


def goal(tables: Tables, within: Sequence[Limit], x: str, y: str) -> str:
    """`minimize:nll`, or none. Once there are limits, it starts as the axis that they leave free."""
    options = [
        f"{direction}:{name}"
        for name in defaults.ordered(tables.trials_by_metric)
        for direction, better in (("minimize", "lower"), ("maximize", "higher"))
        if metric(name).better in (better, None)
    ]
    free = x if any(limit.name == y for limit in within) else y
    default = next(option for option in options if option.partition(":")[2] == free) if within else NONE
    return url_state.choose("Pick the", "goal", options if within else [NONE, *options], default, _goal_label)


def choose(tables: Tables, wanted: str, within: Sequence[Limit], where: Where, by: list[str] | None) -> Pick | None:
    direction, _, name = wanted.partition(":")
    try:
        return pick(tables, name, "minimize" if direction == "minimize" else "maximize", within, where, by)
    except ViewError as error:
        st.warning(text.literal(str(error)))
        return None


def answer(found: Pick, caveats: Sequence[Caveat]) -> None:
    text.finding(*decisions.of_pick(found), *list(decisions.of_loads(found))[:3])
    text.caveats(caveats)


def details(found: Pick, by: list[str] | None, said: Sequence[str]) -> None:
    st.subheader("Candidates", anchor=False)
    text.sentences(decisions.pick_table(found))
    text.notes([*list(decisions.of_loads(found))[3:], *(note for note in found.view.notes if note not in said)])
    tables = found.view.tables
    names = [name for name in (GOODPUT, ATTAINMENT) if name in tables.trials_by_metric]
    if ATTAINMENT not in names:
        return
    st.subheader("Goodput", anchor=False)
    view, sweeps = build_view(tables, names, found.view.where, by), curves(found.view.points)
    numeric = sweeps and any(as_number(point.shared.get(sweeps[0].key, "")) for point in view.points)
    axes = [axis for axis in view.axes if view.having(axis)]
    for axis, column in zip(axes, st.columns(len(axes) or 1, gap="medium"), strict=False):
        with column:
            chart = (
                sweep_chart(view, view.points, axis, sweeps[0].key)
                if numeric
                else repeats_chart(view, view.points, axis)
            )
            display.show(chart, axis.metric.name)
    text.notes(["Every stored request is held to the latency limits above. One that failed is a miss."])


def _goal_label(option: str) -> str:
    direction, _, name = option.partition(":")
    return f"{'Lowest' if direction == 'minimize' else 'Highest'} {text.metric_label(name)}" if name else option
