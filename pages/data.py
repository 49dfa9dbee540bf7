"""Sources and their notes; editing, renaming, removing, and the original files."""

from functools import partial
from pathlib import PurePosixPath
from typing import Any

import polars as pl
import streamlit as st

from ..api.studies import Catalog
from ..ingest.generic.reader import NAME as GENERIC_READER
from ..schemas.records import Options
from ..schemas.units import plural
from .server import access
from .widgets import links, sidebar, text, url_state
from .widgets.data import edit_dialogs, naming, sql_console

PAGE_SIZE = 25
MAX_OPEN_SETTINGS = 4


def show() -> None:
    st.title("Data", anchor=False)
    catalog = Catalog()
    studies = catalog.studies()
    if studies.is_empty():
        sidebar.stop_at_empty_store()
    files_tab, sql_tab = st.tabs(["Files", "SQL"])
    with files_tab:
        _files(catalog, studies)
    with sql_tab:
        sql_console.show()


def _files(catalog: Catalog, studies: pl.DataFrame) -> None:
    names = studies["study"].to_list()
    last, linked = st.session_state.get("study"), st.query_params.get("study")
    if linked is not None and linked not in names:  # a button that was pressed meant that study, and no other
        st.info(text.literal(f"There is no study named {linked}: it may have been renamed or removed."))
        st.selectbox("Study", names, None, text.study_label, "data:other_study", on_change=_open_other_study, width=380)
        return

    with st.container(horizontal=True, vertical_alignment="bottom"):
        with st.container(width=380):
            default = last if last in names else None
            study = url_state.select("Study", "study", names, default, text.study_label, resets=lambda _: True)
        sources = catalog.sources([study])
        if not access.read_only():
            if st.button("Rename", icon=":material/edit:"):
                edit_dialogs.rename_study(study)
            if st.button("Set conditions", icon=":material/label:", help="Typed, or from the files' names."):
                edit_dialogs.study_conditions(study, sources)
            if st.button("Read again", icon=":material/refresh:", help="Apply today's readers to the stored files."):
                edit_dialogs.save(lambda: catalog.reread(sources, Options()))
            if st.button("Remove study", icon=":material/delete:"):
                edit_dialogs.remove(f"the study {study}", sources)
            if studies["has_examples"].any() and st.button("Remove all examples", icon=":material/delete_sweep:"):
                edit_dialogs.remove("all examples", catalog.example_sources())
    links.to_best_page(studies.row(names.index(study), named=True))
    sidebar.remember_study(study)
    with st.container():
        _last_change()
    _settings(catalog, study)
    if not access.read_only():
        _proposal(catalog, study, sources)

    start = 0
    if sources.height > PAGE_SIZE:
        starts = [str(first) for first in range(0, sources.height, PAGE_SIZE)]
        start = int(url_state.select("Files from", "from", starts, label_of=lambda row: sources["name"][int(row)]))
    for row in sources.slice(start, PAGE_SIZE).iter_slices(1):
        _source_card(catalog, row, sources)


def _open_other_study() -> None:
    st.query_params.from_dict({"study": st.session_state["data:other_study"]})


def _last_change() -> None:
    outcomes = st.session_state.pop(edit_dialogs.OUTCOMES, [])
    refused = [outcome for outcome in outcomes if outcome.status == "refused"]
    for outcome in refused[:PAGE_SIZE]:
        st.warning(text.literal(f"{outcome.name} stays as it was. {outcome.detail}"))
    if len(outcomes) > len(refused):
        st.success(f"Read {plural(len(outcomes) - len(refused), 'file')} again.")


def _settings(catalog: Catalog, study: str) -> None:
    """The conditions and name patterns that the user has set, each with a button that withdraws it."""
    if not (settings := catalog.settings(study)):
        return
    with st.expander(f"Set by you ({len(settings):,})", expanded=len(settings) <= MAX_OPEN_SETTINGS):
        for setting in settings[:PAGE_SIZE]:
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f"**{text.literal(setting.label)}** :gray[on {setting.reach}]")
                key = f"withdraw:{setting.key}:{setting.value}"
                if not access.read_only() and st.button("Withdraw", key=key, type="tertiary", icon=":material/undo:"):
                    edit_dialogs.save(partial(catalog.withdraw, study, [setting]))
        if len(settings) > PAGE_SIZE:
            st.caption(f"The first {PAGE_SIZE} are shown. `inferdeck conditions` lists them all.")


def _proposal(catalog: Catalog, study: str, sources: pl.DataFrame) -> None:
    if not (pattern := catalog.propose_pattern(study)):
        return
    with naming.proposal(pattern, {name: f"{study}/{name}" for name in sources["name"]}):
        if st.button(naming.ACCEPT, type="primary"):
            edit_dialogs.save(lambda: catalog.set_on_study(study, Options(pattern=pattern)))
        if st.button("Edit it first"):
            st.session_state[edit_dialogs.PATTERN] = pattern
            edit_dialogs.study_conditions(study, sources)
        if st.button(f"All {sources.height:,} files are repeats", help=naming.REPEATS_HELP):
            edit_dialogs.save(lambda: catalog.declare_repeats(sources))


def _source_card(catalog: Catalog, row: pl.DataFrame, sources: pl.DataFrame) -> None:
    source: dict[str, Any] = row.row(0, named=True)
    key = f"{source['name']}:{source['sha256']}"
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(text.name_with_badge(source["name"], is_example=source["example"]), width="stretch")
            if not access.read_only():
                if st.button("Conditions", icon=":material/label:", key=f"conditions:{key}"):
                    edit_dialogs.trial_conditions(source, edit_dialogs.GridEdits())
                is_generic = source["reader"] == GENERIC_READER
                if is_generic and st.button("Fields", icon=":material/tune:", key=f"fields:{key}"):
                    edit_dialogs.field_mapping(source, sources)
                original, name = partial(catalog.original, source["sha256"]), PurePosixPath(source["name"]).name
                st.download_button("Original", original, name, icon=":material/download:", key=key, on_click="ignore")
                if st.button("Remove", icon=":material/delete:", key=f"remove:{key}"):
                    edit_dialogs.remove(source["name"], row)
        lines = [source["credit"], *_describe_options(Options.from_json(source["options"])), *source["notes"]]
        if any(lines):
            st.markdown("\n".join(f"- {text.literal(line)}" for line in lines if line))
        read = f"{plural(source['trials'], 'trial')}, read as {source['reader']} (version {source['reader_version']})."
        stored = f"{plural(source['size'], 'byte')}, added {source['added_utc']:%Y-%m-%d %H:%M} UTC."
        text.notes([f"{read} {stored} SHA-256 {source['sha256']}."])


def _describe_options(options: Options) -> list[str]:
    """The user's overrides for a file, a sentence for each kind."""
    overrides = {
        "From its name": [f"{key}={value}" for key, value in options.named.items()],
        "Conditions added": [f"{key}={value}" for key, value in options.conditions.items() if value],
        "Conditions removed": [key for key, value in options.conditions.items() if not value],
        "Edited": [f"trial {edit.position + 1} ({', '.join(edit.conditions)})" for edit in options.edits[:10]],
        "Fields": [f"{field}={target}" for field, target in options.mapping.items()],
    }
    return [f"{title}: {'; '.join(items)}." for title, items in overrides.items() if items]
