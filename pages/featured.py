"""The trade-off that says most about some trials, with no choices to make."""

import streamlit as st

from ..analysis import caveats, defaults, findings
from ..analysis.frontier import tradeoff
from ..analysis.points import build
from ..charts.tradeoff import tradeoff_chart
from ..schemas.errors import ViewError
from ..schemas.tables import Tables
from . import display, text


def show(tables: Tables, heading: str | None = None) -> bool:
    """Whether there was one to show."""
    if not (pair := defaults.pair(tables)):
        return False
    try:
        view = build(tables, [*pair, *filter(None, [defaults.third(tables, *pair)])])
        x, y, *third = view.axes
        found = tradeoff(view, x, y)
    except ViewError:
        return False
    if heading:
        st.subheader(text.literal(heading), anchor=False)
    text.finding(findings.frontier(found))
    text.caveats(caveats.of(view))
    display.show(tradeoff_chart(found, third[0] if third else None), "featured")
    text.notes(found.notes)
    return True
