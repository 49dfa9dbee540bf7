"""The studies, what each measured, and the newest one's trade-off."""

from typing import Any

import streamlit as st

from ..analysis import defaults
from ..charts import report
from ..schemas.units import plural
from ..store import cache, reads
from .widgets import display, links, panels, sidebar, text

MAX_CARDS = 30


def show() -> None:
    st.title("Inferdeck", anchor=False)
    st.caption("Memory, latency and quality of LLM inference, with every number traced to its file.")
    studies = cache.studies().to_dicts()
    sidebar.watch([study["study"] for study in studies])
    if not studies:
        sidebar.empty_store()
    first, cards = st.columns([2, 1], gap="large")
    with first:
        if not any(panels.featured(cache.tables([study["study"]]), study["study"]) for study in studies[:3]):
            st.info("A chart appears here when a recent study has two metrics for the same configuration.")
    with cards:
        for study in studies[:MAX_CARDS]:
            _card(study)
        if len(studies) > MAX_CARDS:
            links.to("data", f"All {len(studies):,} studies")
        links.to("upload", "Add your own results")


def _card(study: dict[str, Any]) -> None:
    with st.container(border=True, gap="xsmall"):
        st.markdown(f"**{text.literal(study['study'])}**" + " :gray-badge[Example]" * study["example"])
        sizes = [plural(study["trials"], "trial"), plural(study["sources"], "file")]
        sizes += [f"{study['failures']:,} failed"] if study["failures"] else []
        headline = defaults.headline(study["metrics"])
        more = len(study["metrics"]) - len(headline)
        measured = ", ".join(map(text.metric_label, headline)) + f" and {more} more" * bool(more)
        everything = ", ".join(map(text.metric_label, defaults.ordered(study["metrics"])))
        st.markdown(text.literal(measured or "Nothing measured"), help=text.literal(everything) if more else None)
        text.notes([" ".join([f"{', '.join(sizes)}.", *sorted(study["credits"])])])
        with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
            links.to_best_view(study)
            links.to_reruns(study)
            names = [study["study"]]
            display.report(lambda: report.of_study(reads.tables(names), reads.sources(names), {}), names[0], "tertiary")
