"""The sidebar of a chart page: which studies, and which of their trials."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import polars as pl
import streamlit as st

from ...analysis.optimize.derived_metrics import with_cost
from ...analysis.points import selection
from ...analysis.points.table import Points, join_names
from ...schemas.conditions import REPLICATE
from ...schemas.errors import StoreError
from ...schemas.tables import SOURCE, STUDY, Tables
from ...store import cache
from . import links, url_state
from .text import literal, notes

FILTER = "where."
OPEN_FILTERS = 7
MAX_FILE_NOTES = 10
WATCH_S = 5


def studies(page: str, needs: str, suits: Callable[[Collection[str]], object]) -> Tables:
    """The chosen studies' tables. If they lack what the page `needs`, say which study has it, and stop."""
    catalogue = {row["study"]: row for row in cache.studies().iter_rows(named=True)}
    if not catalogue:
        watch([])
        empty_store()
    names = list(catalogue)
    fitting = [name for name in names if suits(catalogue[name]["metrics"])]
    last = st.session_state.get("study")
    default = last if last in fitting else next(iter(fitting + names))
    asked = st.query_params.get("study")
    if asked is not None and asked not in catalogue:
        _stop(f"There is no study named {asked}: it may have been renamed or removed.", page, fitting)
    with st.sidebar:
        study = url_state.choose("Study", "study", names, default, resets=lambda _: True)
        others = [name for name in names if name != study]
        also = url_state.choose_many("Together with", "also", others, placeholder="No other study") if others else []
        links.to_reruns(catalogue[study])
    remember(study)
    watch([study, *also])
    tables = cache.tables([study, *also])
    if not suits(tables.trials_by_metric):
        _stop(f"{join_names([study, *also])} did not measure {needs}.", page, fitting)
    return tables


def watch(names: Sequence[str]) -> None:
    """Draw the page again when one of these studies changes, or when a study comes or goes."""

    def state() -> object:
        return cache.revision(names), set(cache.studies()["study"])

    drawn, since = state(), time.monotonic()

    @st.fragment(run_every=WATCH_S)
    def look() -> None:
        with suppress(StoreError):  # the next click will say why
            if time.monotonic() > since + 1 and state() != drawn:
                st.rerun()

    with st.container(key="watch"):
        look()


def remember(study: str) -> None:
    """Carry the study to the next page, and pin it in the address, since the default changes as studies arrive."""
    st.session_state["study"] = study
    if "study" not in st.query_params:
        st.query_params["study"] = study


def priced(tables: Tables) -> Tables:
    """With the cost of tokens, once the study has an output throughput and a price."""
    if "output_throughput" not in tables.trials_by_metric:
        return tables
    with st.sidebar:
        return with_cost(tables, url_state.number("Hourly price", "price", "Adds the cost of tokens"))


def filters(
    tables: Tables, metrics: Sequence[str], alongside: Sequence[str] = (), *, without: str = "", bases: bool = True
) -> dict[str, list[str]]:
    """A filter for each condition and label that varies for `metrics`, and a basis for each metric that has several."""
    options = {key: values for key, values in selection.varying_keys(tables, metrics).items() if key != without}
    linked = [name.removeprefix(FILTER) for name in st.query_params if name.startswith(FILTER)]
    options |= {key: tables.choices(key) for key in linked if key not in options}
    where = {}
    with st.sidebar:
        if options:
            st.subheader("Filters")
        first = [key for key in options if key not in REPLICATE][:OPEN_FILTERS]
        rest = [key for key in options if key not in first]
        for key in first:
            where[key] = url_state.choose_many(key, FILTER + key, options[key])
        if rest:
            with st.expander("More filters", expanded=any(key in linked for key in rest)):
                for key in rest:
                    where[key] = url_state.choose_many(key, FILTER + key, options[key])
        where = {key: values for key, values in where.items() if values}
        for name in dict.fromkeys([*metrics, *alongside]) if bases else ():
            selected, key = selection.select(tables, name, where), selection.basis_key(name)
            if len(selected.bases) > 1:
                where[key] = [url_state.choose(f"Basis of {selected.metric.label}", key, selected.bases)]
    return where


def file_notes(points: Points) -> None:
    """What the readers noted about the files behind these points."""
    if not points:
        return
    used = points.members().select(study=STUDY, name=SOURCE).unique().cast(pl.String)
    found = cache.notes(used["study"].unique().sort().to_list()).join(
        used, on=["study", "name"], how="semi", maintain_order="left"
    )
    if lines := found["note"].unique(maintain_order=True).to_list():
        st.markdown("**About the files**")
        more = [f"The Data page has {len(lines) - MAX_FILE_NOTES:,} more notes."] if lines[MAX_FILE_NOTES:] else []
        notes(lines[:MAX_FILE_NOTES] + more)


def empty_store() -> None:
    st.info("The store is empty. Upload a result file, or run `inferdeck ingest PATH`.")
    links.to("upload", "Upload files")
    st.stop()


def _stop(reason: str, page: str, fitting: list[str]) -> None:
    st.info(literal(f"{reason} {'These studies suit this page:' if fitting else 'No study suits this page yet.'}"))
    for name in fitting[:10]:
        links.to(page, name, study=name)
    if not fitting:
        links.to("upload", "Upload files")
    st.stop()
