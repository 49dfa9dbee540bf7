"""Quality against what it costs, with diversity beside it."""

import streamlit as st

from ..analysis import defaults
from ..analysis.experiments import refill
from ..analysis.explain import caveats, summaries
from ..analysis.optimize.frontier import tradeoff
from ..analysis.points import distribution
from ..analysis.points.table import Points
from ..analysis.points.view import View, build_view
from ..charts.panels import of_quality
from ..charts.refill import refill_chart
from ..charts.rows import repeats_chart
from ..charts.tradeoff.scatter import tradeoff_chart
from ..schemas.metrics import DIVERSITY
from .widgets import display, panels, sidebar, text, url_state
from .widgets.url_state import NONE


def show() -> None:
    st.title("Quality", anchor=False)
    tables = sidebar.studies("quality", "quality, such as NLL or accuracy", defaults.quality_metrics)

    columns = st.columns(3)
    with columns[0]:
        name = url_state.choose_metric(
            "Quality", "metric", defaults.quality_metrics(tables.trials_by_metric), resets=("against", "diversity")
        )
    with columns[1]:
        costs = defaults.partners(tables, name, defaults.cost_metrics(tables.trials_by_metric))
        against = url_state.choose("Against", "against", [*costs, NONE], show=text.metric_label)
    metrics = [name] if against == NONE else [name, against]
    if varieties := defaults.partners(tables, name, DIVERSITY):
        with columns[2]:
            metrics.append(url_state.choose("Diversity beside it", "diversity", varieties, show=text.metric_label))
    where = sidebar.filters(tables, [name], metrics)

    view = build_view(tables, metrics, where)
    quality = view.axes[0]
    view.require(quality)
    shown = [quality, view.axes[-1]] if varieties and view.having(view.axes[-1]) else [quality]
    if against == NONE:
        points = view.having(quality)
        text.finding(summaries.best(points, quality))
        text.caveats(caveats.of(view, points=points))
        for axis in shown:
            display.show(repeats_chart(view, points, axis), axis.metric.name)
        text.notes(view.notes)
        _more(view, points)
        return

    found = tradeoff(view, view.axes[1], quality)
    text.finding(summaries.best(found.points, quality))
    text.caveats(caveats.of(view, points=view.having(quality)))
    for axis, column in zip(shown, st.columns(len(shown), gap="medium"), strict=True):
        with column:
            beside = found if axis is quality else found.beside(axis)
            chart = tradeoff_chart(beside, narrow=len(shown) > 1)
            display.show(chart, axis.metric.name)
    text.notes(found.notes)
    _more(view, found.points)


def _more(view: View, points: Points) -> None:
    tables, quality = view.tables, view.axes[0]
    panels.left_out(tables, view.where, points, of_quality)
    if pairs := refill.pairing(tables, quality.metric.name, view.where):
        st.subheader("Refill at equal calls", anchor=False)
        text.finding(pairs.finding)
        display.show(refill_chart(pairs), "refill")
    if (texts := distribution.texts(view.having(quality), quality)).height:
        st.subheader("What they wrote", anchor=False)
        text.sentences(texts)
    sidebar.file_notes(points)
