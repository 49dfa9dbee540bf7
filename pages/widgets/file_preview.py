"""How a file is read: the inputs that add conditions to it, and a preview of the result."""

import polars as pl
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ...ingest import overrides
from ...ingest.preview import outline
from ...schemas.records import Options, Source
from ...schemas.units import plural
from . import text


def condition_inputs(for_pattern: DeltaGenerator, for_conditions: DeltaGenerator) -> Options:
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
    return Options(overrides.parse_conditions(filter(str.strip, typed.split(";"))), overrides.parse_pattern(pattern))


def pattern_matches(pattern: str, paths: dict[str, str]) -> None:
    """What the pattern takes from each file's path, with the files that do not match first."""
    conditions = {name: overrides.conditions_from_path(pattern, path) for name, path in paths.items()}
    rows = [
        {"(file)": name, **conditions[name]} for name in sorted(conditions, key=lambda name: bool(conditions[name]))
    ]
    with st.expander(f"The pattern matches {sum(map(bool, conditions.values())):,} of {plural(len(paths), 'name')}"):
        text.table(pl.DataFrame(rows, infer_schema_length=None))


def show(source: Source, *, expanded: bool) -> None:
    reading = source.reading
    summary = f"{source.name}: {plural(len(reading.trials), 'trial')}, read as {reading.reader}"
    with st.expander(text.literal(summary), expanded=expanded, icon=":material/check:"):
        preview = outline(reading)
        for rows, column in zip((preview.conditions, preview.metrics), st.columns([2, 3]), strict=True):
            if rows:
                with column:
                    text.table(pl.DataFrame(rows))
        if preview.unused:
            text.table(pl.DataFrame(preview.unused))
        text.notes(preview.notes)
