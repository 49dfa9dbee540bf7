"""Drop in files, check what was understood, and add them to a study."""

from datetime import date
from pathlib import PurePosixPath

import polars as pl
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from ..ingest import pipeline
from ..ingest.identity import parse_conditions
from ..ingest.outline import outline
from ..schemas.errors import RefusedError
from ..schemas.records import Options, Source
from ..schemas.units import counted
from ..store import reads
from . import access, links, text

MAX_PREVIEWS = 20


def show() -> None:
    st.title("Upload", anchor=False)
    if access.read_only():
        st.info("This dashboard is read-only. Start it with `--allow-writes` to upload files.")
        return
    batch = st.session_state.setdefault("upload:batch", 0)  # a new key empties the uploaders
    left, right = st.columns(2)
    loose = left.file_uploader("Result files", accept_multiple_files=True, key=f"files:{batch}")
    in_folder = right.file_uploader("Or a folder", accept_multiple_files="directory", key=f"folder:{batch}")
    files = [*loose, *(file for file in in_folder if not pipeline.is_hidden(file.name))]
    if not files:
        _receipt(st.session_state.pop("upload:outcomes", []))
        return

    known = reads.studies()["study"].to_list()
    suggested = _suggested_study(files)
    left, right = st.columns(2)
    study = left.selectbox(
        "Study",
        known,
        index=None,
        key="upload:study",
        placeholder=f"{suggested} (or choose a study, or type a name)",
        accept_new_options=True,
    )
    typed = right.text_input(
        "Conditions to add",
        placeholder="device=RTX 4090; quant=Q4_K_M",
        help="key=value, separated by semicolons. They override the files' own.",
    )
    conditions = parse_conditions([pair for pair in typed.split(";") if pair.strip()])
    study = (study or "").strip() or suggested

    sources, refusals = [], []
    for file in files:
        name = file.name.split("/", 1)[-1]  # within its folder, as `ingest` names it
        try:
            sources.append(pipeline.prepare(pipeline.Incoming(study, name, file.getvalue), Options(conditions)))
        except RefusedError as error:
            refusals.append(pipeline.Outcome(study, name, "refused", str(error)))
    if st.button(text.literal(f"Add {counted(len(sources), 'file')} to {study}"), type="primary", disabled=not sources):
        st.session_state["upload:outcomes"] = pipeline.store(sources) + refusals
        st.session_state["upload:batch"] += 1
        st.rerun()
    if study in known:
        text.notes([f"{study} exists already; these files will join it."])
    for refusal in refusals[:MAX_PREVIEWS]:
        st.warning(text.literal(f"{refusal.name} will be left out. {refusal.detail}"))
    for source in sources[:MAX_PREVIEWS]:
        _preview(source, expanded=source is sources[0])
    if max(len(sources), len(refusals)) > MAX_PREVIEWS:
        st.caption(f"{len(sources):,} files were understood and {len(refusals):,} refused. The first ones are shown.")


def _suggested_study(files: list[UploadedFile]) -> str:
    first = PurePosixPath(files[-1].name)
    if len(first.parts) > 1:
        return first.parts[0]
    return first.stem if len(files) == 1 else f"upload-{date.today()}"


def _preview(source: Source, *, expanded: bool) -> None:
    reading = source.reading
    summary = f"{source.name}: {counted(len(reading.trials), 'trial')}, read as {reading.reader}"
    with st.expander(text.literal(summary), expanded=expanded, icon=":material/check:"):
        found = outline(reading)
        for rows, column in zip((found.conditions, found.metrics), st.columns([2, 3]), strict=True):
            if rows:
                with column:
                    text.table(pl.DataFrame(rows))
        text.notes(reading.notes)


def _receipt(outcomes: list[pipeline.Outcome]) -> None:
    if not outcomes:
        st.caption("Files are recognised by their content, whatever their names. Nothing is stored until you confirm.")
        return
    added = sum(outcome.status == "added" for outcome in outcomes)
    st.success(text.literal(f"Added {counted(added, 'file')} to {outcomes[0].study}."))
    for study in reads.studies().filter(pl.col("study") == outcomes[0].study).iter_rows(named=True):
        links.to_best_view(study)
    text.table(pl.DataFrame([{"File": one.name, "Outcome": one.status, "Detail": one.detail} for one in outcomes]))
