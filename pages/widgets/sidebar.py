"""The sidebar of a chart page: which studies, and which of their trials."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NoReturn

import streamlit as st

from ...api import defaults
from ...api.studies import Catalog
from ...schemas.errors import StoreError, ViewError
from ...schemas.tables import Tables
from . import links, prices, url_state
from .text import condition_label, literal, metric_label, study_label

FILTER_PREFIX = "where."
MAX_OPEN_FILTERS = 7
POLL_S = 5


def choose_studies(
    page: str, needs: str, suits: Callable[[Collection[str]], object], *, with_price: bool = False
) -> Tables:
    """The chosen studies' tables. If their metrics do not suit the page, say which study's do, and stop.

    `needs` says in words what `suits` checks.
    """
    catalog = Catalog()
    studies = {row["study"]: row for row in catalog.studies().iter_rows(named=True)}
    if not studies:
        rerun_on_change([])
        stop_at_empty_store()
    names = list(studies)
    suitable = [name for name in names if suits(studies[name]["metrics"])]
    last = st.session_state.get("study")
    default = last if last in suitable else (suitable or names)[0]
    linked = st.query_params.get("study")
    if linked is not None and linked not in studies:
        _stop(f"There is no study named {linked}: it may have been renamed or removed.", page, suitable)
    with st.sidebar:
        study = url_state.select("Study", "study", names, default, study_label, resets=lambda _: True)
        others = [name for name in names if name != study]
        also = (
            url_state.multiselect("Together with", "also", others, (), "No other study", study_label) if others else []
        )
        links.to_presets(studies[study])
        chosen = [study, *also]
        tables = prices.load_with_prices(catalog, chosen) if with_price else catalog.load_cached(chosen, None)
    remember_study(study)
    rerun_on_change(chosen)
    if not suits(defaults.as_measured(tables).metrics):
        _stop(f"{'; '.join(map(study_label, chosen))} did not measure {needs}.", page, suitable)
    return tables


def choose_filters(
    tables: Tables,
    metrics: Sequence[str],
    other_metrics: Sequence[str] = (),
    *,
    without: str = "",
    with_bases: bool = True,
) -> dict[str, list[str]]:
    """A filter for each condition and label that varies for `metrics`, and a basis for each metric that has several."""
    main, other = defaults.filter_choices(tables, metrics, without)
    linked = [name.removeprefix(FILTER_PREFIX) for name in st.query_params if name.startswith(FILTER_PREFIX)]
    options = main | other
    options |= {key: tables.choices(key) for key in linked if key not in options}
    visible = list(dict.fromkeys([*list(main)[:MAX_OPEN_FILTERS], *linked]))
    folded = [key for key in options if key not in visible]

    def filters(keys: list[str]) -> dict[str, list[str]]:
        chosen = {
            key: url_state.multiselect(
                condition_label(key), FILTER_PREFIX + key, options[key], label_of=study_label if key == "study" else str
            )
            for key in keys
        }
        return {key: _without_stale(tables, key, values) for key, values in chosen.items() if values}

    with st.sidebar:
        if options:
            st.subheader("Filters")
        where = filters(visible)
        # Filled only when it is opened: a filter that is in use is never folded.
        if folded and (more := st.expander("More filters", key="more filters", on_change="rerun")).open:
            with more:
                filters(folded)
        names = dict.fromkeys([*metrics, *other_metrics]) if with_bases else {}
        bases = {name: _choose_basis(tables, name, where) for name in names}
    chosen_bases = {}
    for name, basis in bases.items():
        if basis and (available := defaults.bases(tables, name, where)):
            if basis not in available:
                raise ViewError(
                    f"No trial within the filters measured {metric_label(name)} on the basis '{basis}'. "
                    "Choose another basis in the sidebar, or widen the filters."
                )
            chosen_bases[defaults.basis_key(name)] = [basis]
    return where | chosen_bases


def remember_study(study: str) -> None:
    """Carry the study to the next page, and pin it in the URL, since the default changes as studies arrive."""
    st.session_state["study"] = study
    url_state.pin("study", study)


def rerun_on_change(studies: Sequence[str]) -> None:
    """Draw the page again when one of these studies changes, or when a study is added or removed."""
    catalog = Catalog()
    drawn_revision, drawn_at = catalog.revision(studies), time.monotonic()

    @st.fragment(run_every=POLL_S)
    def poll() -> None:
        with suppress(StoreError):  # the next click will report it
            if time.monotonic() > drawn_at + 1 and catalog.revision(studies) != drawn_revision:
                st.rerun()

    with st.container(key="watch"):
        poll()


def stop_at_empty_store() -> NoReturn:
    st.info("The store is empty. Upload a result file, or run `inferdeck ingest PATH`.")
    links.to_page("upload", "Upload files")
    st.stop()


def _choose_basis(tables: Tables, name: str, where: dict[str, list[str]]) -> str | None:
    """The basis of a metric that has several. One that was chosen stays, even if the filters exclude it."""
    bases, key = defaults.bases(tables, name, {}), defaults.basis_key(name)
    if len(bases) < 2:
        return None
    default = next(iter(defaults.bases(tables, name, where)), None)
    return url_state.select(f"Basis of {metric_label(name)}", key, bases, default)


def _without_stale(tables: Tables, key: str, values: list[str]) -> list[str]:
    """Drop the values of an old link that no trial has any more, unless that would drop the whole filter."""
    available = set(tables.choices(key))
    known = [value for value in values if available.intersection(defaults.matching_values(tables, key, [value]))]
    if known and known != values:
        st.warning(
            literal(f"No trial has {condition_label(key)}: {next(value for value in values if value not in known)}.")
        )
    return known or values


def _stop(reason: str, page: str, suitable: list[str]) -> NoReturn:
    st.info(literal(f"{reason} {'These studies suit this page:' if suitable else 'No study suits this page yet.'}"))
    for name in suitable[:10]:
        links.to_page(page, study_label(name), study=name)
    if not suitable:
        links.to_page("upload", "Upload files")
    st.stop()
