"""Every request as a dot, percentiles, the ECDF, a trend, and where a step's time goes."""

import polars as pl
import streamlit as st

from ..analysis import defaults
from ..analysis.explain import caveats, summaries
from ..analysis.points import breakdown, distribution
from ..analysis.points.aggregation import Axis
from ..analysis.points.selection import varying_keys
from ..analysis.points.view import View, build_view
from ..charts import thinning
from ..charts.panels import of_latency
from ..charts.rows import breakdown_chart, repeats_chart, strip_chart
from ..charts.samples import ecdf_chart, percentile_table, trend_chart
from ..charts.theme import PALETTE, style
from .widgets import display, panels, sidebar, text, url_state
from .widgets.url_state import NONE


def show() -> None:
    st.title("Latency", anchor=False)
    tables = sidebar.studies("latency", "a time or a throughput", defaults.time_metrics)

    columns = st.columns([3, 5, 3])
    with columns[0]:
        name = url_state.choose_metric(
            "Metric", "metric", defaults.time_metrics(tables.trials_by_metric), resets=("by", "colour", "against")
        )
    where = sidebar.filters(tables, [name])
    keys = varying_keys(tables, [name])
    with columns[1]:
        usual = distribution.default_split(tables, name, where)
        by = url_state.choose_many("Split by", "by", list(keys), usual, placeholder="Nothing: pool everything")

    view = build_view(tables, [name], where, by)
    axis = view.axes[0]
    view.require(axis)
    points = view.having(axis)
    samples = distribution.sample_rows(points, axis)
    modes = distribution.two_modes(points, axis)
    noun = distribution.noun(samples)
    text.finding(summaries.best(points, axis))
    text.caveats(caveats.of(view))

    if samples.height:
        with columns[2]:
            few = [NONE, *(key for key, values in keys.items() if len(values) <= len(PALETTE))]
            usual_colour = distribution.mode_label(samples) or style(tables, thinning.rows(points)[0]).first
            colour = url_state.choose("Colour by", "colour", few, usual_colour if usual_colour in few else NONE)
        display.show(strip_chart(view, axis, samples, None if colour == NONE else colour, rank=bool(modes)), "strip")
    if unsampled := points.where(axis.col("samples") == 0):
        display.show(repeats_chart(view, unsampled, axis), "summaries")
    text.notes(view.notes)
    panels.left_out(tables, where, points, of_latency)

    steps = (
        breakdown.steps(tables, where, by, axis.bases[0])
        if name.startswith("step_")
        else breakdown.steps(tables, where)
    )
    for parts in steps:
        display.show(breakdown_chart(parts), parts.title)
    display.table(percentile_table(view, axis, noun), "percentiles")
    if samples["point"].is_duplicated().any():  # one sample each has no shape
        _shape(view, axis, samples)
    sidebar.file_notes(points)


def _shape(view: View, axis: Axis, samples: pl.DataFrame) -> None:
    display.show(ecdf_chart(view, axis, samples), "ecdf")
    samples = distribution.with_tokens(view.tables, samples)
    titles = distribution.covariates(samples)
    with st.columns(3)[0]:
        against = url_state.choose("Against", "against", list(titles), show=titles.__getitem__)
    display.show(trend_chart(view, axis, samples, against, titles[against]), "trend")
