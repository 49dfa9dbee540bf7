"""Dialogs that change how stored files are read: their conditions, and the fields of unknown formats."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import polars as pl
import streamlit as st

from ...ingest import overrides, pipeline
from ...schemas.conditions import sort_keys
from ...schemas.errors import InferdeckError
from ...schemas.records import Options, Source, Trial
from .. import upload
from . import mapping_form, text

OUTCOMES = "data:outcomes"  # of the last change, for the page to show
_FIGURE = "(first figure)"
_NEW_HELP = "Separated by semicolons. key=value sets it for every trial, and a key alone adds an empty column."


@st.dialog("Conditions of every file", width="medium")
def study_conditions(sources: pl.DataFrame) -> None:
    try:
        pattern, conditions = upload.identity_inputs(st.container(), st.container())
    except InferdeckError as error:
        st.error(text.literal(str(error)))
        return
    if pattern:
        upload.matches(pattern, {name: f"{study}/{name}" for study, name in sources.select("study", "name").rows()})
    if st.button("Save", type="primary", disabled=not (pattern or conditions)):
        save(lambda: pipeline.reread(sources, conditions, pattern))


@st.dialog("Edit conditions", width="large")
def trial_conditions(stored: dict[str, Any]) -> None:
    if not (source := _read(stored)):
        return
    trials = source.reading.trials
    st.caption(text.literal(f"{source.name}. Double-click a cell to change it; an empty one removes the condition."))
    typed = st.text_input("New conditions", placeholder="device=RTX 4090; quant", help=_NEW_HELP)
    added = {key.strip(): value.strip() for key, _, value in (one.partition("=") for one in typed.split(";"))}
    added.pop("", None)
    keys = list(dict.fromkeys([*added, *sort_keys(key for trial in trials for key in trial.conditions)]))
    columns = {key: [added.get(key) or trial.conditions.get(key, "") for trial in trials] for key in keys}
    table = pl.DataFrame({_FIGURE: list(map(_first_figure, trials)), **columns})
    rows = st.data_editor(table.to_dicts(), hide_index=True, disabled=[_FIGURE], key=f"edit:{stored['sha256']}:{typed}")

    def renew() -> list[pipeline.Outcome]:
        options = overrides.edited(source.options, trials, [{key: row[key] for key in keys} for row in rows])
        return pipeline.renew(
            [pipeline.stored(source.study, source.name, stored["sha256"], options, stored["options"])]
        )

    if st.button("Save", type="primary"):
        save(renew)


@st.dialog("What the fields are", width="large", on_dismiss=lambda: _forget("data:fields"))
def fields(stored: dict[str, Any], sources: pl.DataFrame) -> None:
    if not (source := _read(stored)) or not source.reading.layout:
        return
    changes = mapping_form.edit(source.reading.layout, "data:fields")
    if preview := _read(stored, changes):
        upload.preview(preview, expanded=True)
    st.caption("This applies to every file of the study that has these fields, and to later files of this shape.")
    if st.button("Save", type="primary", disabled=not (changes and preview)):
        _forget("data:fields")
        save(lambda: pipeline.reread(sources.filter(reader=stored["reader"]), mapping=changes))


def save(change: Callable[[], Iterable[pipeline.Outcome]]) -> None:
    try:
        st.session_state[OUTCOMES] = list(change())
    except InferdeckError as error:
        st.error(text.literal(str(error)))
    else:
        st.rerun()


def _read(stored: dict[str, Any], changes: dict[str, str] | None = None) -> Source | None:
    options = Options.from_json(stored["options"])
    options = replace(options, mapping=options.mapping | (changes or {}))
    try:
        return pipeline.stored(stored["study"], stored["name"], stored["sha256"], options)
    except InferdeckError as error:
        st.error(text.literal(str(error)))
        return None


def _first_figure(trial: Trial) -> str:
    """Enough to tell which trial a row is."""
    return next(
        (f"{one.metric} {one.raw or f'{one.value:g}'} at {one.pointer}" for one in trial.measurements), trial.status
    )


def _forget(key: str) -> None:
    st.session_state.pop(key, None)
