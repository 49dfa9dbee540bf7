"""The Data page's dialogs: conditions, field mappings, renaming and removing. A `row` is one of `Catalog.sources()`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import polars as pl
import streamlit as st

from ...api.studies import Catalog, Outcome
from ...ingest import overrides
from ...schemas.conditions import sort_keys
from ...schemas.errors import InferdeckError
from ...schemas.records import Options, Source, Trial
from ...schemas.units import plural
from . import file_preview, mapping_form, text

OUTCOMES = "data:outcomes"  # the session key of the last change's outcomes, for the page to show
_MAPPING_FORM = "data:fields"
_FIRST_VALUE = "(first value)"
_NEW_HELP = "Separated by semicolons. key=value sets it for every trial, and a key alone adds an empty column."


@st.dialog("Conditions of every file", width="medium")
def study_conditions(sources: pl.DataFrame) -> None:
    try:
        options = file_preview.condition_inputs(st.container(), st.container())
    except InferdeckError as error:
        st.error(text.literal(str(error)))
        return
    if options.pattern:
        paths = {name: f"{study}/{name}" for study, name in sources.select("study", "name").rows()}
        file_preview.pattern_matches(options.pattern, paths)
    if st.button("Save", type="primary", disabled=not (options.pattern or options.conditions)):
        save(lambda: Catalog().reread(sources, options))


@st.dialog("Edit conditions", width="large")
def trial_conditions(row: dict[str, Any]) -> None:
    if not (source := _read(row)):
        return
    trials = source.reading.trials
    st.caption(text.literal(f"{source.name}. Double-click a cell to change it; an empty one removes the condition."))
    typed = st.text_input("New conditions", placeholder="device=RTX 4090; quant", help=_NEW_HELP)
    added = {key.strip(): value.strip() for key, _, value in (pair.partition("=") for pair in typed.split(";"))}
    added.pop("", None)
    keys = list(dict.fromkeys([*added, *sort_keys(key for trial in trials for key in trial.conditions)]))
    columns = {key: [added.get(key) or trial.conditions.get(key, "") for trial in trials] for key in keys}
    table = pl.DataFrame({_FIRST_VALUE: list(map(_first_value, trials)), **columns})
    grid = st.data_editor(
        table.to_dicts(), hide_index=True, disabled=[_FIRST_VALUE], key=f"edit:{row['sha256']}:{typed}"
    )
    if st.button("Save", type="primary"):
        conditions = [{key: cells[key] for key in keys} for cells in grid]
        save(lambda: Catalog().set_options(row, overrides.with_edits(source.options, trials, conditions)))


def _reset_mapping_form() -> None:
    st.session_state.pop(_MAPPING_FORM, None)


@st.dialog("Field mapping", width="large", on_dismiss=_reset_mapping_form)
def field_mapping(row: dict[str, Any], sources: pl.DataFrame) -> None:
    if not (source := _read(row)) or not source.reading.layout:
        return
    mapping = mapping_form.edit(source.reading.layout, _MAPPING_FORM)
    if preview := _read(row, mapping):
        file_preview.show(preview, expanded=True)
    st.caption("This applies to every file of the study that has these fields, and to later files of this shape.")
    if st.button("Save", type="primary", disabled=not (mapping and preview)):
        _reset_mapping_form()
        save(lambda: Catalog().reread(sources.filter(reader=row["reader"]), Options(mapping=mapping)))


@st.dialog("Rename the study")
def rename_study(study: str) -> None:
    with st.form("rename", border=False):
        name = st.text_input("New name", study)
        st.caption("Links and scripts that use the old name will need the new one.")
        if st.form_submit_button("Save", type="primary"):

            def rename() -> None:
                Catalog().rename_study(study, name)
                st.query_params["study"] = name.strip()

            save(rename)


@st.dialog("Remove for good?")
def remove(description: str, sources: pl.DataFrame) -> None:
    counts = f"{plural(sources.height, 'file')} and {plural(int(sources['trials'].sum()), 'trial')}"
    st.markdown(text.literal(f"This removes {description} from the store: {counts}. It cannot be undone."))

    def remove_sources() -> None:
        Catalog().remove(sources)
        st.query_params.clear()

    with st.container(horizontal=True):
        if st.button("Yes, remove", type="primary"):
            save(remove_sources)
        if st.button("Cancel"):
            st.rerun()


def save(change: Callable[[], Iterable[Outcome] | None]) -> None:
    """Make a change and draw the page again, or show why it failed."""
    try:
        st.session_state[OUTCOMES] = list(change() or [])
    except InferdeckError as error:
        st.error(text.literal(str(error)))
    else:
        st.rerun()


def _read(row: dict[str, Any], mapping: dict[str, str] | None = None) -> Source | None:
    options = Options.from_json(row["options"])
    try:
        return Catalog().read_stored(row, replace(options, mapping=options.mapping | (mapping or {})))
    except InferdeckError as error:
        st.error(text.literal(str(error)))
        return None


def _first_value(trial: Trial) -> str:
    """Enough to tell which trial a row of the grid is."""
    if not trial.measurements:
        return trial.status
    first = trial.measurements[0]
    return f"{first.metric} {first.raw or f'{first.value:g}'} at {first.pointer}"
