"""The studies, what each measured, and the newest one's trade-off."""

from typing import Any

import streamlit as st

from ..api import defaults, reports
from ..api.studies import Catalog
from ..schemas.metrics import sort_metrics
from ..schemas.units import plural
from .widgets import answers, links, sidebar, text

MAX_CARDS = 30


def show() -> None:
    st.title("Inferdeck", anchor=False)
    st.caption("Memory, latency and quality of LLM inference, with every number traced to its file.")
    catalog = Catalog()
    studies = catalog.studies().to_dicts()
    names = [study["study"] for study in studies]
    sidebar.rerun_on_change(names)
    if not studies:
        sidebar.stop_at_empty_store()
    chart, cards = st.columns([2, 1], gap="large")
    with chart:
        if not any(answers.default_tradeoff(catalog.load_cached([name]), text.study_label(name)) for name in names[:3]):
            st.info("A chart appears here when a recent study has two metrics for the same configuration.")
    with cards:
        for study in studies[:MAX_CARDS]:
            _card(catalog, study)
        if len(studies) > MAX_CARDS:
            links.to_page("data", f"All {len(studies):,} studies")
        links.to_page("upload", "Add your own results")


def _card(catalog: Catalog, study: dict[str, Any]) -> None:
    name = study["study"]
    with st.container(border=True, gap="xsmall"):
        st.markdown(text.name_with_badge(text.study_label(name), is_example=study["example"]))
        counts = [plural(study["trials"], "trial"), plural(study["sources"], "file")]
        if study["failures"]:
            counts.append(f"{study['failures']:,} failed")
        headline = defaults.headline_metrics(study["metrics"])
        measured, all_metrics = ", ".join(map(text.metric_label, headline)), None
        if more := len(study["metrics"]) - len(headline):
            measured += f" and {more} more"
            all_metrics = text.literal(", ".join(map(text.metric_label, sort_metrics(study["metrics"]))))
        st.markdown(text.literal(measured or "Nothing measured"), help=all_metrics)
        named = f"{name}: " if text.study_label(name) != name else ""
        text.notes([" ".join([f"{named}{', '.join(counts)}.", *sorted(study["credits"])])])
        with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
            links.to_best_page(study)
            links.to_presets(study)
            answers.report_button(lambda: reports.study_report(catalog, catalog.load([name]), {}), name, "tertiary")
