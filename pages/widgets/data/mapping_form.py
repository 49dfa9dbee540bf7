"""The form in which a user says what the fields of an unknown format are."""

from dataclasses import replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ....ingest.generic import mapping
from ....ingest.parsing.document import normalise_key
from ....schemas import units
from ....schemas.conditions import REPLICATE, SYSTEM, WORKLOAD
from ....schemas.metrics import METRICS
from ....schemas.records import FieldMapping, Layout
from .. import text

PAGE_SIZE = 20
STATS = ("value", "mean", "median", "std", "min", "max", "p90", "p95", "p99")
WIDTHS = (5, 4, 2, 2)


def edit(layout: Layout, key: str) -> dict[str, str]:
    """The user's corrections, as `--map` writes them."""
    changes: dict[str, str] = st.session_state.setdefault(key, {})  # a row on another page has no widgets to hold them
    guesses = sorted(layout.fields, key=lambda guess: (guess.role == "ignore", guess.role != "measurement"))
    start = 0
    if len(guesses) > PAGE_SIZE:
        starts = range(0, len(guesses), PAGE_SIZE)
        start = st.selectbox("Fields from", starts, format_func=lambda row: guesses[row].field, key=f"{key}:from")
    for column, title in zip(st.columns(WIDTHS), ("Field", "Read as", "Statistic", "Unit"), strict=True):
        column.caption(title)
    for guess in guesses[start : start + PAGE_SIZE]:
        name_column, *columns = st.columns(WIDTHS, vertical_alignment="center")
        target = mapping.format_target(_field_inputs(guess, changes.get(guess.field), f"{key}:{guess.field}", columns))
        if target == mapping.format_target(guess):
            changes.pop(guess.field, None)
        else:
            changes[guess.field] = target
        description = f"**{text.literal(guess.field)}**"
        if guess.example:
            description += f" :gray[{text.literal(guess.example)}]"
        if guess.remark and guess.field not in changes:
            description += f"  \n:orange[:small[{text.literal(guess.remark)}]]"
        name_column.markdown(description)
    return dict(changes)


def _field_inputs(guess: FieldMapping, changed: str | None, key: str, columns: list[DeltaGenerator]) -> FieldMapping:
    current = mapping.parse_target(guess.field, changed) if changed and f"{key}:as" not in st.session_state else guess
    target_column, stat_column, unit_column = columns
    field = text.literal(guess.field)
    is_unregistered = guess.role == "measurement" and guess.name not in METRICS
    own_name = guess.name if is_unregistered else mapping.unregistered_name(guess.field)
    targets = [
        *(("measurement", name) for name in (own_name, *METRICS)),
        *(("condition", name) for name in (*SYSTEM, *WORKLOAD, *REPLICATE, normalise_key(guess.field))),
        ("status", ""),
        ("ignore", ""),
        (current.role, current.name),
    ]
    by_label = {_label(*target): target for target in targets}
    index = list(by_label).index(_label(current.role, current.name))
    label = target_column.selectbox(f"Read {field} as", by_label, index, key=f"{key}:as", label_visibility="collapsed")
    role, name = by_label[label]
    if role != "measurement":
        return replace(current, role=role, name=name)

    stats = list(dict.fromkeys((*STATS, current.stat)))
    stat = stat_column.selectbox(
        f"Statistic of {field}", stats, stats.index(current.stat), key=f"{key}:stat", label_visibility="collapsed"
    )
    unit_options = list(filter(None, units.convertible_to(METRICS[name].unit) if name in METRICS else [current.unit]))
    unit = unit_column.selectbox(
        f"Unit of {field}",
        unit_options,
        unit_options.index(current.unit) if current.unit in unit_options else None,
        key=f"{key}:unit:{name}",
        placeholder="Choose" if unit_options else "None",
        disabled=not unit_options,
        label_visibility="collapsed",
    )
    return replace(current, role=role, name=name, stat=stat, unit=unit or "")


def _label(role: str, name: str) -> str:
    if role == "measurement":
        return f"{METRICS[name].label} ({name})" if name in METRICS else f"Its own name: {name}"
    return {"condition": f"Condition: {name}", "status": "Whether it failed", "ignore": "Nothing"}[role]
