"""Drop in files, check what was understood, and add them to a study."""

from dataclasses import replace
from datetime import date
from pathlib import PurePosixPath

import polars as pl
import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.uploaded_file_manager import UploadedFile

from ..ingest import overrides, pipeline
from ..ingest.generic.reader import UnmappedError
from ..ingest.preview import outline
from ..schemas.errors import RefusedError
from ..schemas.records import Layout, Options, Source
from ..schemas.units import plural
from ..store import reads
from .server import access
from .widgets import links, mapping_form, text

MAX_PREVIEWS = 20

Read = Source | RefusedError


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
    left, middle, right = st.columns(3)
    study = left.selectbox(
        "Study",
        known,
        index=None,
        key="upload:study",
        placeholder=f"{suggested} (or choose a study, or type a name)",
        accept_new_options=True,
    )
    pattern, conditions = identity_inputs(right, middle)
    study = (study or "").strip() or suggested
    # A file is named within its folder, as `ingest` names it.
    incoming = [pipeline.Incoming(study, file.name.split("/", 1)[-1], file.getvalue, file.name) for file in files]
    incoming = list(pipeline.opened(incoming))
    top = st.container()
    if pattern:
        matches(pattern, {file.name: file.path for file in incoming})
    results = _corrected(incoming, Options(conditions, pattern), batch)

    sources = [result for result in results if isinstance(result, Source)]
    refusals = [
        pipeline.Outcome(study, file.name, "refused", str(result))
        for file, result in zip(incoming, results, strict=True)
        if not isinstance(result, Source)
    ]
    with top:
        label = text.literal(f"Add {plural(len(sources), 'file')} to {study}")
        if st.button(label, type="primary", disabled=not sources):
            st.session_state["upload:outcomes"] = pipeline.store(sources) + refusals
            st.session_state["upload:batch"] += 1
            st.rerun()
        if study in known:
            text.notes([f"{study} exists already; these files will join it."])
    for refusal in refusals[:MAX_PREVIEWS]:
        st.warning(text.literal(f"{refusal.name} will be left out. {refusal.detail}"))
    plain = [source for source in sources if not source.reading.layout]
    for source in plain[:MAX_PREVIEWS]:
        preview(source, expanded=source is sources[0] and len(plain) == len(sources))
    if max(len(plain), len(refusals)) > MAX_PREVIEWS:
        st.caption(f"{len(sources):,} files were understood and {len(refusals):,} refused. The first ones are shown.")


def identity_inputs(for_pattern: DeltaGenerator, for_conditions: DeltaGenerator) -> tuple[str, dict[str, str]]:
    typed = for_conditions.text_input(
        "Conditions to add",
        placeholder="device=RTX 4090; quant=Q4_K_M",
        help="key=value, separated by semicolons. They override the files' own.",
    )
    pattern = for_pattern.text_input(
        "Name pattern",
        placeholder="{model}-{_}-{quant}",
        help="Takes conditions from each file's name, less its extension. `{_}` is dropped; `/` reaches its folders.",
    )
    return overrides.parse_pattern(pattern), overrides.parse_conditions(filter(str.strip, typed.split(";")))


def matches(pattern: str, paths: dict[str, str]) -> None:
    """What the pattern takes from each file's path, with the files that do not match first."""
    named = sorted(
        ((name, overrides.named_by(pattern, path)) for name, path in paths.items()), key=lambda one: bool(one[1])
    )
    with st.expander(f"The pattern matches {sum(bool(found) for _, found in named):,} of {plural(len(named), 'name')}"):
        text.table(pl.DataFrame([{"(file)": name, **found} for name, found in named], infer_schema_length=None))


def preview(source: Source, *, expanded: bool) -> None:
    reading = source.reading
    summary = f"{source.name}: {plural(len(reading.trials), 'trial')}, read as {reading.reader}"
    with st.expander(text.literal(summary), expanded=expanded, icon=":material/check:"):
        found = outline(reading)
        for rows, column in zip((found.conditions, found.metrics), st.columns([2, 3]), strict=True):
            if rows:
                with column:
                    text.table(pl.DataFrame(rows))
        text.notes(reading.notes)


def _corrected(files: list[pipeline.Incoming], options: Options, batch: int) -> list[Read]:
    """Each file's reading. Files of an unknown format share a table of fields with others of their shape."""
    recall = pipeline.remembered()

    def read(file: pipeline.Incoming, changes: dict[str, str]) -> Read:
        try:
            return pipeline.prepare(file, replace(options, mapping=changes), recall)
        except RefusedError as error:
            return error

    results = [read(file, {}) for file in files]
    shapes: dict[str, tuple[Layout, list[int]]] = {}
    for index, result in enumerate(results):
        layout = result.reading.layout if isinstance(result, Source) else None
        if layout := result.layout if isinstance(result, UnmappedError) else layout:
            shapes.setdefault(layout.shape, (layout, []))[1].append(index)
    for layout, members in list(shapes.values())[:MAX_PREVIEWS]:
        with st.container(border=True):
            others = f" and {plural(len(members) - 1, 'other file')} with the same fields" * (len(members) > 1)
            st.markdown(f"**{text.literal(files[members[0]].name)}**{others}")
            st.caption("This is no format that Inferdeck knows, so check each field. Corrections are remembered.")
            if changes := mapping_form.edit(layout, f"upload:fields:{batch}:{layout.shape}"):
                for index in members:
                    results[index] = read(files[index], changes)
            if isinstance(first := results[members[0]], Source):
                preview(first, expanded=True)
    return results


def _suggested_study(files: list[UploadedFile]) -> str:
    first = PurePosixPath(files[-1].name)
    if len(first.parts) > 1:
        return first.parts[0]
    return first.stem if len(files) == 1 else f"upload-{date.today()}"


def _receipt(outcomes: list[pipeline.Outcome]) -> None:
    if not outcomes:
        st.caption("Files are recognised by their content, whatever their names. Nothing is stored until you confirm.")
        return
    added = sum(outcome.status == "added" for outcome in outcomes)
    st.success(text.literal(f"Added {plural(added, 'file')} to {outcomes[0].study}."))
    for study in reads.studies().filter(pl.col("study") == outcomes[0].study).iter_rows(named=True):
        links.to_best_view(study)
    text.table(pl.DataFrame([{"File": one.name, "Outcome": one.status, "Detail": one.detail} for one in outcomes]))
