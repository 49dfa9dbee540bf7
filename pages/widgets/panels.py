"""Charts with no choices to make: a study's trade-off, and a panel for each study that the main chart leaves out."""

from collections.abc import Callable

import polars as pl
import streamlit as st

from ...analysis.explain import caveats
from ...analysis.points.selection import Where, is_basis_key
from ...analysis.points.table import Points
from ...charts.panels import Panel, of_tradeoff
from ...schemas.errors import ViewError
from ...schemas.tables import STUDY, Tables
from . import display, text


def featured(tables: Tables, heading: str | None = None) -> bool:
    """Whether there was a trade-off to show."""
    try:
        panel = of_tradeoff(tables, {})
    except ViewError:
        return False
    if heading:
        st.subheader(text.literal(heading), anchor=False)
    _show(panel, "featured")
    return True


def left_out(tables: Tables, where: Where, shown: Points, make: Callable[[Tables, Where], Panel]) -> None:
    """Another metric or basis never shares an axis, and is never relabelled so that it could."""
    studies = tables.condition_values["study"]
    drawn = set(shown.members()[STUDY].unique()) if studies[1:] else set(studies)
    for study in (one for one in studies if one not in drawn and one in where.get("study", [one])):
        own = tables.only(pl.col(STUDY) == study)
        st.subheader(text.literal(f"{study}, in a panel of its own"), anchor=False)
        try:
            panel = make(
                own, {key: values for key, values in where.items() if not is_basis_key(key) and own.choices(key)}
            )
        except ViewError as error:
            st.info(text.literal(str(error)))
        else:
            text.notes(["It has no figure on the axes above, as its metric or basis differs, so it has its own."])
            _show(panel, f"panel:{study}")


def _show(panel: Panel, key: str) -> None:
    text.finding(panel.finding)
    text.caveats(caveats.of(panel.view))
    display.show(panel.chart, key)
    text.notes(panel.notes)
