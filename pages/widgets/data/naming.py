"""Conditions for many files at once: the inputs for them, a name pattern's preview, and a proposed pattern."""

import polars as pl
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ....ingest import overrides
from ....schemas.records import Options
from ....schemas.units import plural
from .. import text

ACCEPT = "Use this pattern"
REPEATS_HELP = "Runs of the same configurations, whatever their names. This gives them one value of `variant`."
PREVIEW_ROWS = 3


def inputs(for_pattern: DeltaGenerator, for_conditions: DeltaGenerator, pattern_key: str) -> Options:
    typed = for_conditions.text_input(
        "Conditions to add",
        placeholder="device=RTX 4090; quant=Q4_K_M",
        help="key=value, separated by semicolons. They override the files' own.",
    )
    pattern = for_pattern.text_input(
        "Name pattern",
        key=pattern_key,
        placeholder="{model}-{_}-{quant}",
        help="Takes conditions from each file's name, less its extension. `{_}` is dropped; `/` reaches its folders.",
    )
    return Options(overrides.parse_conditions(filter(str.strip, typed.split(";"))), overrides.parse_pattern(pattern))


def matches(pattern: str, paths: dict[str, str]) -> None:
    """What the pattern takes from each file's path, with the files that do not match first."""
    rows = sorted(_rows(pattern, paths), key=lambda row: len(row) > 1)
    with st.expander(f"The pattern matches {sum(len(row) > 1 for row in rows):,} of {plural(len(rows), 'name')}"):
        text.table(pl.DataFrame(rows, infer_schema_length=None))


def proposal(pattern: str, paths: dict[str, str]) -> DeltaGenerator:
    """Show a proposed pattern and what it takes from a few of the paths. Returns a row for its buttons."""
    rows = [row for row in _rows(pattern, paths) if len(row) > 1]
    with st.container(border=True):
        st.markdown(f"This name pattern would give conditions to {len(rows):,} of {plural(len(paths), 'file')}:")
        st.code(pattern, language=None, wrap_lines=True)
        text.table(pl.DataFrame(rows[:: max(1, -(-len(rows) // PREVIEW_ROWS))]))
        return st.container(horizontal=True)


def _rows(pattern: str, paths: dict[str, str]) -> list[dict[str, str]]:
    return [{"(file)": name, **overrides.conditions_from_path(pattern, path)} for name, path in paths.items()]
