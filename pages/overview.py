"""The studies, what each measured, and the newest one's trade-off."""

from contextlib import suppress
from typing import Any

import streamlit as st

from ..analysis import caveats, defaults, findings
from ..analysis.frontier import tradeoff
from ..analysis.points import build
from ..charts import report
from ..charts.tradeoff import tradeoff_chart
from ..schemas.errors import ViewError
from ..schemas.units import counted
from ..store import reads
from . import display, links, scope, text

MAX_CARDS = 30


def show() -> None:
    st.title("Inferdeck", anchor=False)
    st.caption("Memory, latency and quality of LLM inference, with every number traced to its file.")
    studies = reads.studies().to_dicts()
    if not studies:
        scope.empty_store()
    featured, cards = st.columns([2, 1], gap="large")
    with featured:
        if not any(_feature(study["study"]) for study in studies[:3]):
            st.info("A chart appears here when a recent study has two metrics for the same configuration.")
    with cards:
        for study in studies[:MAX_CARDS]:
            _card(study)
        if len(studies) > MAX_CARDS:
            links.to("data", f"All {len(studies):,} studies")
        links.to("upload", "Add your own results")


def _feature(study: str) -> bool:
    tables = reads.tables([study])
    if pair := defaults.pair(tables):
        with suppress(ViewError):
            view = build(tables, [*pair, *filter(None, [defaults.diversity(tables, *pair)])])
            x, y, *third = view.axes
            found = tradeoff(view, x, y)
            st.subheader(text.literal(study), anchor=False)
            text.finding(findings.frontier(found))
            text.caveats(caveats.of(view))
            display.show(tradeoff_chart(found, third[0] if third else None), "featured")
            text.notes(found.notes)
            return True
    return False


def _card(study: dict[str, Any]) -> None:
    with st.container(border=True, gap="xsmall"):
        st.markdown(f"**{text.literal(study['study'])}**" + " :gray-badge[Example]" * study["example"])
        sizes = [counted(study["trials"], "trial"), counted(study["sources"], "file")]
        sizes += [f"{study['failures']:,} failed"] if study["failures"] else []
        headline = defaults.headline(study["metrics"])
        more = len(study["metrics"]) - len(headline)
        measured = ", ".join(map(text.metric_label, headline)) + f" and {more} more" * bool(more)
        everything = ", ".join(map(text.metric_label, defaults.ordered(study["metrics"])))
        st.markdown(text.literal(measured or "Nothing measured"), help=text.literal(everything) if more else None)
        text.notes([" ".join([f"{', '.join(sizes)}.", *sorted(study["credits"])])])
        with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
            links.to_best_view(study)
            names = [study["study"]]
            display.report(lambda: report.of_study(reads.tables(names), reads.sources(names), {}), names[0], "tertiary")
