"""Sources and their notes; editing, renaming, removing, and the original files."""

from functools import partial
from pathlib import PurePosixPath
from typing import Any

import polars as pl
import streamlit as st

from ..ingest import pipeline
from ..ingest.generic import reader
from ..schemas.errors import StoreError
from ..schemas.records import Options
from ..schemas.units import plural
from ..store import cache, reads, writes
from .server import access
from .widgets import edit_dialogs, links, sidebar, sql_console, text, url_state

PAGE_SIZE = 25


def show() -> None:
    st.title("Data", anchor=False)
    studies = cache.studies()
    if studies.is_empty():
        sidebar.empty_store()
    files, queries = st.tabs(["Files", "SQL"])
    with files:
        _files(studies)
    with queries:
        sql_console.show()


def _files(studies: pl.DataFrame) -> None:
    names = studies["study"].to_list()
    examples = studies.filter("example")["study"].to_list()
    last = st.session_state.get("study")

    with st.container(horizontal=True, vertical_alignment="bottom"):
        with st.container(width=380):
            study = url_state.choose("Study", "study", names, last if last in names else None, resets=lambda _: True)
        sources = reads.sources([study])
        if not access.read_only():
            if st.button("Rename", icon=":material/edit:"):
                _rename(study)
            if st.button("Set conditions", icon=":material/label:", help="For every file, typed or from its name."):
                edit_dialogs.study_conditions(sources)
            if st.button("Read again", icon=":material/refresh:", help="Apply today's readers to the stored files."):
                edit_dialogs.save(lambda: pipeline.reread(sources))
            if st.button("Remove study", icon=":material/delete:"):
                _remove(f"the study {study}", sources)
            if examples and st.button("Remove all examples", icon=":material/delete_sweep:"):
                _remove("all examples", reads.sources(examples))
    links.to_best_view(studies.row(names.index(study), named=True))
    sidebar.remember(study)
    outcomes = st.session_state.pop(edit_dialogs.OUTCOMES, [])
    if done := sum(outcome.status != "refused" for outcome in outcomes):
        st.success(f"Read {plural(done, 'file')} again.")
    for outcome in [outcome for outcome in outcomes if outcome.status == "refused"][:PAGE_SIZE]:
        st.warning(text.literal(f"{outcome.name} stays as it was. {outcome.detail}"))

    start = 0
    if sources.height > PAGE_SIZE:
        starts = [str(first) for first in range(0, sources.height, PAGE_SIZE)]
        start = int(url_state.choose("Files from", "from", starts, show=lambda first: sources["name"][int(first)]))
    for source in sources.slice(start, PAGE_SIZE).iter_slices(1):
        _source(source, sources)


def _source(frame: pl.DataFrame, sources: pl.DataFrame) -> None:
    source: dict[str, Any] = frame.row(0, named=True)
    key = f"{source['name']}:{source['sha256']}"
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(
                f"**{text.literal(source['name'])}**" + " :gray-badge[Example]" * source["example"], width="stretch"
            )
            if not access.read_only():
                if st.button("Conditions", icon=":material/label:", key=f"conditions:{key}"):
                    edit_dialogs.trial_conditions(source)
                if source["reader"] == reader.NAME and st.button("Fields", icon=":material/tune:", key=f"fields:{key}"):
                    edit_dialogs.fields(source, sources)
                original, name = partial(reads.original, source["sha256"]), PurePosixPath(source["name"]).name
                st.download_button("Original", original, name, icon=":material/download:", key=key, on_click="ignore")
                if st.button("Remove", icon=":material/delete:", key=f"remove:{key}"):
                    _remove(source["name"], frame)
        lines = [source["credit"], *_said(Options.from_json(source["options"])), *source["notes"]]
        if any(lines):
            st.markdown("\n".join(f"- {text.literal(line)}" for line in lines if line))
        read = f"{plural(source['trials'], 'trial')}, read as {source['reader']} (version {source['reader_version']})."
        stored = f"{plural(source['size'], 'byte')}, added {source['added_utc']:%Y-%m-%d %H:%M} UTC."
        text.notes([f"{read} {stored} SHA-256 {source['sha256']}."])


def _said(options: Options) -> list[str]:
    """What the user said about a file."""
    parts = {
        "From its name": [f"{key}={value}" for key, value in options.named.items()],
        "Conditions added": [f"{key}={value}" for key, value in options.conditions.items() if value],
        "Conditions removed": [key for key, value in options.conditions.items() if not value],
        "Edited": [f"trial {edit.position + 1} ({', '.join(edit.conditions)})" for edit in options.edits[:10]],
        "Fields": [f"{field}={target}" for field, target in options.mapping.items()],
    }
    return [f"{title}: {'; '.join(found)}." for title, found in parts.items() if found]


@st.dialog("Rename the study")
def _rename(study: str) -> None:
    with st.form("rename", border=False):
        name = st.text_input("New name", study)
        st.caption("Links and scripts that use the old name will need the new one.")
        if st.form_submit_button("Save", type="primary"):
            try:
                writes.rename_study(study, name)
            except StoreError as error:
                st.error(text.literal(str(error)))
            else:
                st.query_params["study"] = name.strip()
                st.rerun()


@st.dialog("Remove for good?")
def _remove(what: str, sources: pl.DataFrame) -> None:
    sizes = f"{plural(sources.height, 'file')} and {plural(int(sources['trials'].sum()), 'trial')}"
    st.markdown(text.literal(f"This removes {what} from the store: {sizes}. It cannot be undone."))
    with st.container(horizontal=True):
        if st.button("Yes, remove", type="primary"):
            try:
                writes.remove(sources.select("study", "name", "sha256").rows())
            except StoreError as error:
                st.error(text.literal(str(error)))
            else:
                st.query_params.clear()
                st.rerun()
        if st.button("Cancel"):
            st.rerun()
