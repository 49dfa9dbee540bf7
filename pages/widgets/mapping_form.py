"""The table in which a user says what the fields of an unknown format are."""

from dataclasses import replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ...ingest.generic import mapping
from ...ingest.parsing.document import fold
from ...schemas import units
from ...schemas.conditions import REPLICATE, SYSTEM, WORKLOAD
from ...schemas.metrics import METRICS
from ...schemas.records import FieldMapping, Layout
from . import text

PAGE_SIZE = 20
STATS = ("value", "mean", "median", "std", "min", "max", "p90", "p95", "p99")
WIDTHS = (5, 4, 2, 2)


def edit(layout: Layout, key: str) -> dict[str, str]:
    """The user's corrections, as `--map` writes them."""
    changes: dict[str, str] = st.session_state.setdefault(key, {})  # a row on another page has no widgets to hold them
    rows = sorted(layout.uses, key=lambda use: (use.role == "ignore", use.role != "measurement"))
    start = 0
    if len(rows) > PAGE_SIZE:
        starts = range(0, len(rows), PAGE_SIZE)
        start = st.selectbox("Fields from", starts, format_func=lambda first: rows[first].field, key=f"{key}:from")
    for column, title in zip(st.columns(WIDTHS), ("Field", "Read as", "Statistic", "Unit"), strict=True):
        column.caption(title)
    for use in rows[start : start + PAGE_SIZE]:
        about, *controls = st.columns(WIDTHS, vertical_alignment="center")
        target = mapping.written(_choose(use, changes.get(use.field), f"{key}:{use.field}", controls))
        if target == mapping.written(use):
            changes.pop(use.field, None)
        else:
            changes[use.field] = target
        example = f" :gray[{text.literal(use.example)}]" * bool(use.example)
        remark = f"  \n:orange[:small[{text.literal(use.remark)}]]" * bool(use.remark and use.field not in changes)
        about.markdown(f"**{text.literal(use.field)}**{example}{remark}")
    return dict(changes)


def _choose(guessed: FieldMapping, changed: str | None, key: str, controls: list[DeltaGenerator]) -> FieldMapping:
    use = mapping.parse_target(guessed.field, changed) if changed and f"{key}:as" not in st.session_state else guessed
    what, statistic, unit = controls
    own = (
        guessed.name
        if guessed.role == "measurement" and guessed.name not in METRICS
        else mapping.own_name(guessed.field)
    )
    keys = dict.fromkeys((*SYSTEM, *WORKLOAD, *REPLICATE, fold(guessed.field)))
    choices = [
        *(("measurement", name) for name in (own, *METRICS)),
        *(("condition", name) for name in keys),
        *(("status", ""), ("ignore", "")),
    ]
    labels = {_label(*choice): choice for choice in (*choices, (use.role, use.name))}
    index = list(labels).index(_label(use.role, use.name))
    label = f"Read {text.literal(use.field)} as"
    role, name = labels[what.selectbox(label, labels, index, key=f"{key}:as", label_visibility="collapsed")]
    if role != "measurement":
        return replace(use, role=role, name=name)

    stats = list(dict.fromkeys((*STATS, use.stat)))
    label = f"Statistic of {text.literal(use.field)}"
    stat = statistic.selectbox(label, stats, stats.index(use.stat), key=f"{key}:stat", label_visibility="collapsed")
    known = [one for one in (units.convertible_to(METRICS[name].unit) if name in METRICS else [use.unit]) if one]
    chosen = unit.selectbox(
        f"Unit of {text.literal(use.field)}",
        known,
        known.index(use.unit) if use.unit in known else None,
        key=f"{key}:unit:{name}",
        placeholder="Choose" if known else "None",
        disabled=not known,
        label_visibility="collapsed",
    )
    return replace(use, role=role, name=name, stat=stat, unit=chosen or "")


def _label(role: str, name: str) -> str:
    if role == "measurement":
        return f"{METRICS[name].label} ({name})" if name in METRICS else f"Its own name: {name}"
    return {"condition": f"Condition: {name}", "status": "Whether it failed", "ignore": "Nothing"}[role]
