"""The Data page's dialogs: conditions, field mappings, renaming and removing. A `row` is one of `Catalog.sources()`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

import polars as pl
import streamlit as st

from ....api.studies import Catalog, Outcome
from ....ingest import overrides
from ....schemas.conditions import sort_keys
from ....schemas.errors import InferdeckError
from ....schemas.records import Options, Source, Trial
from ....schemas.units import plural
from .. import text
from . import file_preview, mapping_form, naming

OUTCOMES = "data:outcomes"  # the session key of the last change's outcomes, for the page to show
PATTERN = "data:pattern"  # the session key of the name pattern in Set conditions
_MAPPING_FORM = "data:fields"
_FIRST_VALUE = "(first value)"
_NEW_HELP = "Separated by semicolons. key=value sets it for every trial, and a key alone adds an empty column."


@dataclass
class GridEdits:
    """The cells edited in one opening of the Conditions dialog. They outlive the grid, which new columns replace."""

    opening: str = field(default_factory=lambda: uuid4().hex)
    grid_key: str = "edit:none"
    cells: dict[tuple[int, str], str] = field(default_factory=dict)  # by row and condition, from earlier grids

    def key_of_grid(self, typed: str) -> str:
        """The widget key of the grid for these new conditions. If that is another grid, take over the last's edits."""
        key = f"edit:{self.opening}:{typed}"
        if key != self.grid_key:
            for row, cells in st.session_state.get(self.grid_key, {}).get("edited_rows", {}).items():
                self.cells |= {(int(row), name): value or "" for name, value in cells.items()}
            self.grid_key = key
        return key


@st.dialog("Set conditions", width="medium")
def study_conditions(study: str, sources: pl.DataFrame) -> None:
    names = sources["name"].unique(maintain_order=True).to_list()
    chosen = st.multiselect("Files", names, placeholder=f"All of {study}, and its later files", wrap=True)
    sources = sources.filter(pl.col("name").is_in(chosen or names))
    try:
        options = naming.inputs(st.container(), st.container(), PATTERN)
    except InferdeckError as error:
        st.error(text.literal(str(error)))
        return
    if options.pattern:
        naming.matches(options.pattern, {name: f"{study}/{name}" for name in chosen or names})
    with st.container(horizontal=True):
        # Never disabled: what was typed arrives only with the click.
        is_saved = st.button("Save", type="primary")
        are_repeats = st.button("These files are repeats", disabled=sources.height < 2, help=naming.REPEATS_HELP)
    if are_repeats:
        save(lambda: Catalog().declare_repeats(sources))
    elif is_saved and not (options.pattern or options.conditions):
        st.warning("Type a name pattern or a condition first.")
    elif is_saved:
        save(lambda: Catalog().reread(sources, options) if chosen else Catalog().set_on_study(study, options))


@st.dialog("Edit conditions", width="large")
def trial_conditions(row: dict[str, Any], edits: GridEdits) -> None:
    if not (source := _read(row)):
        return
    trials = source.reading.trials
    st.caption(text.literal(f"{source.name}. Double-click a cell to change it; an empty one removes the condition."))
    typed = st.text_input("New conditions", placeholder="device=RTX 4090; quant", help=_NEW_HELP)
    grid_key = edits.key_of_grid(typed)
    added = {key.strip(): value.strip() for key, _, value in (pair.partition("=") for pair in typed.split(";"))}
    added.pop("", None)
    own_keys = sort_keys(key for trial in trials for key in trial.conditions)
    keys = list(dict.fromkeys([*added, *own_keys, *(key for _, key in edits.cells)]))
    table = [
        {_FIRST_VALUE: _first_value(trial)}
        | {key: edits.cells.get((position, key), added.get(key) or trial.conditions.get(key, "")) for key in keys}
        for position, trial in enumerate(trials)
    ]
    grid = st.data_editor(table, hide_index=True, disabled=[_FIRST_VALUE], key=grid_key)
    if st.button("Save", type="primary"):
        conditions = [{key: cells[key] for key in keys} for cells in grid]
        save(lambda: Catalog().set_options(row, overrides.with_edits(source.options, trials, conditions)))


def _reset_mapping_form() -> None:
    st.session_state.pop(_MAPPING_FORM, None)


@st.dialog("Field mapping", width="large", on_dismiss=_reset_mapping_form)
def field_mapping(row: dict[str, Any], sources: pl.DataFrame) -> None:
    if not (source := _read(row)) or not (layout := source.reading.layout):
        return
    mapping = mapping_form.edit(layout, _MAPPING_FORM)
    if preview := _read(row, mapping):
        file_preview.show(preview, expanded=True)
    st.caption("This applies to every file of the study that has exactly these fields, and to later ones.")
    if st.button("Save", type="primary", disabled=not (mapping and preview)):
        _reset_mapping_form()
        save(lambda: Catalog().correct_fields(sources, layout.shape, mapping))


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
