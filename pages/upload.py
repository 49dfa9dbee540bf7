"""Drop in files, check how they were read, and add them to a study."""

from dataclasses import replace
from datetime import date
from pathlib import PurePosixPath

import polars as pl
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from ..api.studies import Catalog, Outcome, read_source
from ..ingest.files import InputFile, expand_archives, is_hidden
from ..ingest.generic.reader import UnmappedError
from ..schemas.errors import RefusedError
from ..schemas.records import Layout, Options, Source
from ..schemas.units import plural
from .server import access
from .widgets import file_preview, links, mapping_form, text

MAX_PREVIEWS = 20

ReadResult = Source | RefusedError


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
    suggested = _suggested_study(uploads)
    left, middle, right = st.columns(3)
    study = left.selectbox(
        "Study",
        existing,
        index=None,
        key="upload:study",
        placeholder=f"{suggested} (or choose a study, or type a name)",
        accept_new_options=True,
    )
    options = file_preview.condition_inputs(right, middle)
    study = (study or "").strip() or suggested
    # A file is named within its folder, as `ingest` names it.
    files = [InputFile(study, upload.name.split("/", 1)[-1], upload.getvalue, upload.name) for upload in uploads]
    files = list(expand_archives(files))
    top = st.container()
    if options.pattern:
        file_preview.pattern_matches(options.pattern, {file.name: file.path for file in files})
    results = _read_with_mapping_forms(catalog, files, options, batch)

    sources = [result for result in results if isinstance(result, Source)]
    refusals = [
        Outcome(study, file.name, "refused", str(result))
        for file, result in zip(files, results, strict=True)
        if not isinstance(result, Source)
    ]
    with top:
        label = text.literal(f"Add {plural(len(sources), 'file')} to {study}")
        if st.button(label, type="primary", disabled=not sources):
            st.session_state["upload:outcomes"] = catalog.add(sources) + refusals
            st.session_state["upload:batch"] += 1
            st.rerun()
        if study in existing:
            text.notes([f"{study} exists already; these files will join it."])
    for refusal in refusals[:MAX_PREVIEWS]:
        st.warning(text.literal(f"{refusal.name} will be left out. {refusal.detail}"))
    known_formats = [source for source in sources if not source.reading.layout]
    for source in known_formats[:MAX_PREVIEWS]:
        file_preview.show(source, expanded=source is sources[0] and len(known_formats) == len(sources))
    if max(len(known_formats), len(refusals)) > MAX_PREVIEWS:
        st.caption(f"{len(sources):,} files were understood and {len(refusals):,} refused. The first ones are shown.")


def _read_with_mapping_forms(
    catalog: Catalog, files: list[InputFile], options: Options, batch: int
) -> list[ReadResult]:
    """Read each file. Those of an unknown format get a mapping form, shared by all that have the same fields."""
    lookup = catalog.remembered_mappings()

    def read(file: InputFile, mapping: dict[str, str]) -> ReadResult:
        try:
            return read_source(file, replace(options, mapping=mapping), lookup)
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
            if isinstance(first := results[indices[0]], Source):
                file_preview.show(first, expanded=True)
    return results


def _layout_of(result: ReadResult) -> Layout | None:
    if isinstance(result, Source):
        return result.reading.layout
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
    st.success(text.literal(f"Added {plural(added, 'file')} to {outcomes[0].study}."))
    for study in catalog.studies().filter(study=outcomes[0].study).iter_rows(named=True):
        links.to_best_page(study)
    rows = [{"File": outcome.name, "Outcome": outcome.status, "Detail": outcome.detail} for outcome in outcomes]
    text.table(pl.DataFrame(rows))
