"""Drop in files, check how they were read, and add them to a study."""

from dataclasses import replace
from datetime import date
from pathlib import PurePosixPath

import polars as pl
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from ..api.studies import Catalog, Intake, NewFile, Outcome, refusal_of
from ..ingest.files import InputFile, expand_archives, is_hidden
from ..ingest.folders.proposal import propose_for_sources
from ..ingest.folders.study_options import as_repeats
from ..ingest.generic.reader import UnmappedError
from ..ingest.screening import describe_skipped, is_never_a_result
from ..schemas.errors import RefusedError
from ..schemas.records import Layout
from ..schemas.units import plural
from .server import access
from .widgets import links, text
from .widgets.data import file_preview, mapping_form, naming

MAX_PREVIEWS = 20
MAX_OPEN_REFUSALS = 5
_STUDY, _EXISTING, _PATTERN = "upload:study", "upload:existing", "upload:pattern"

ReadResult = NewFile | RefusedError


def show() -> None:
    st.title("Upload", anchor=False)
    if access.read_only():
        st.info("This dashboard is read-only. Start it with `--allow-writes` to upload files.")
        return
    catalog = Catalog()
    batch = st.session_state.setdefault("upload:batch", 0)  # a new key empties the uploaders
    left, right = st.columns(2)
    single_files = left.file_uploader("Result files", accept_multiple_files=True, key=f"files:{batch}")
    in_folder = right.file_uploader("Or a folder", accept_multiple_files="directory", key=f"folder:{batch}")
    uploads = [*single_files, *(upload for upload in in_folder if not is_hidden(upload.name))]
    if not uploads:
        _receipt(catalog, st.session_state.pop("upload:outcomes", []))
        return

    existing = catalog.studies()["study"].to_list()
    left, middle, right = st.columns(3)
    with left:
        study = _choose_study(existing, _suggested_study(uploads))
    options = naming.inputs(right, middle, _PATTERN)
    inputs = _input_files(study, uploads)
    if st.session_state.get(f"upload:repeats:{batch}"):
        repeats = as_repeats([file.name for file in inputs if not is_never_a_result(file.name)] or [study])
        options = replace(options, conditions=repeats | options.conditions)
    intake = catalog.intake(inputs, options)
    files = list(expand_archives(intake.files))
    top = st.container()
    results = _read_with_mapping_forms(intake, files, batch)

    readable = {file: result for file, result in zip(files, results, strict=True) if isinstance(result, NewFile)}
    sources = [result.source for result in readable.values()]
    left_out = [
        refusal_of(study, file.name, result)
        for file, result in zip(files, results, strict=True)
        if isinstance(result, RefusedError)
    ]
    with top:
        with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
            label = text.literal(f"Add {plural(len(sources), 'file')} to {study}")
            # With a key, the click counts even if it is what commits a name that changes the label.
            if st.button(label, type="primary", disabled=not sources, key="upload:add"):
                st.session_state["upload:outcomes"] = intake.add(list(readable.values())) + left_out
                st.session_state["upload:batch"] += 1
                st.rerun()
            if len(sources) > 1:
                st.checkbox("These files are repeats", key=f"upload:repeats:{batch}", help=naming.REPEATS_HELP)
        if study in existing:
            text.notes(
                filter(None, [f"{study} exists already; these files will join it.", intake.describe_remembered(study)])
            )
        _left_out(left_out, "will be left out")
        paths = {file.name: file.path for file in readable}
        if pattern := intake.pattern(study):
            naming.matches(pattern, paths)
        elif "variant" not in options.conditions and (proposed := propose_for_sources(sources)):
            with naming.proposal(proposed, paths):
                st.button(naming.ACCEPT, on_click=st.session_state.update, args=[{_PATTERN: proposed}])
    known_formats = [source for source in sources if not source.reading.layout]
    for source in known_formats[:MAX_PREVIEWS]:
        file_preview.show(source, expanded=source is sources[0] and len(known_formats) == len(sources))
    if len(known_formats) > MAX_PREVIEWS:
        st.caption(f"{len(sources):,} files were understood. The first ones are shown.")


def _choose_study(existing: list[str], suggested: str) -> str:
    """A text field, and not a selectbox, which would drop a name that is typed without Enter."""

    def use_existing() -> None:
        st.session_state[_STUDY], st.session_state[_EXISTING] = st.session_state[_EXISTING], None

    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        typed = st.text_input("Study", key=_STUDY, placeholder=suggested, live="600ms")
        if existing:
            st.selectbox(
                "Or an existing one", existing, None, key=_EXISTING, on_change=use_existing, placeholder="Choose"
            )
    return typed.strip() or suggested


def _input_files(study: str, uploads: list[UploadedFile]) -> list[InputFile]:
    """A file is named within its folder, as `ingest` names it. Several folders keep their own names."""
    folders = {upload.name.partition("/")[0] for upload in uploads if "/" in upload.name}
    files = []
    for upload in sorted(uploads, key=lambda upload: upload.name):
        in_folder = "/" in upload.name
        folder = f"{min(folders)}/" if in_folder and len(folders) == 1 else None
        name = upload.name.removeprefix(folder or "")
        files.append(InputFile(study, name, upload.getvalue, upload.name, in_folder, folder=folder))
    return files


def _read_with_mapping_forms(intake: Intake, files: list[InputFile], batch: int) -> list[ReadResult]:
    """Read each file. Those of an unknown format get a mapping form, shared by all that have the same fields."""

    def read(file: InputFile, mapping: dict[str, str]) -> ReadResult:
        try:
            return intake.read(file, mapping)
        except RefusedError as error:
            return error

    results = [read(file, {}) for file in files]
    by_shape: dict[str, tuple[Layout, list[int]]] = {}
    for index, result in enumerate(results):
        if layout := _layout_of(result):
            by_shape.setdefault(layout.shape, (layout, []))[1].append(index)
    for layout, indices in list(by_shape.values())[:MAX_PREVIEWS]:
        with st.container(border=True):
            others = f" and {plural(len(indices) - 1, 'other file')} with the same fields" if len(indices) > 1 else ""
            st.markdown(f"**{text.literal(files[indices[0]].name)}**{others}")
            st.caption("Inferdeck does not know this format, so check each field. Corrections are remembered.")
            if mapping := mapping_form.edit(layout, f"upload:fields:{batch}:{layout.shape}"):
                for index in indices:
                    results[index] = read(files[index], mapping)
            if isinstance(first := results[indices[0]], NewFile):
                file_preview.show(first.source, expanded=True)
    return results


def _layout_of(result: ReadResult) -> Layout | None:
    if isinstance(result, NewFile):
        return result.source.reading.layout
    return result.layout if isinstance(result, UnmappedError) else None


def _suggested_study(uploads: list[UploadedFile]) -> str:
    path = PurePosixPath(uploads[-1].name)
    if len(path.parts) > 1:
        return path.parts[0]
    return path.stem if len(uploads) == 1 else f"upload-{date.today()}"


def _receipt(catalog: Catalog, outcomes: list[Outcome]) -> None:
    if not outcomes:
        st.caption("Files are recognised by their content, whatever their names. Nothing is stored until you confirm.")
        return
    added = sum(outcome.status == "added" for outcome in outcomes)
    refused = [outcome for outcome in outcomes if outcome.status == "refused"]
    others = [outcome for outcome in outcomes if outcome.status not in ("refused", "skipped")]
    summary = f"Added {plural(added, 'file')} to {outcomes[0].study}."
    if len(others) > added:
        summary += f" It had {plural(len(others) - added, 'other file')} already."
    st.success(text.literal(summary))
    _left_out(outcomes, "was refused")
    for study in catalog.studies().filter(study=outcomes[0].study).iter_rows(named=True):
        links.to_best_page(study)
    rows = [{"File": row.name, "Outcome": row.status, "Detail": row.detail} for row in refused + others]
    text.table(pl.DataFrame(rows))


def _left_out(outcomes: list[Outcome], verb: str) -> None:
    """The refused files in one warning, and the skipped ones in one line."""
    lines = [f"{outcome.name} {verb}. {outcome.detail}" for outcome in outcomes if outcome.status == "refused"]
    if lines:
        st.warning("  \n".join(map(text.literal, lines[:MAX_OPEN_REFUSALS])))
    if more := lines[MAX_OPEN_REFUSALS:]:
        with st.expander(f"{len(more):,} more refused"):
            text.notes(more[: text.MAX_ROWS])
    if skipped := [outcome.name for outcome in outcomes if outcome.status == "skipped"]:
        text.notes([f"Skipped {describe_skipped(skipped)}"])
