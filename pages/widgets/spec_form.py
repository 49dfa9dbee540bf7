"""A form for any experiment, made from the fields of its spec. Edits live in the address, so a reload keeps them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ...schemas.specs.base import Settings, Spec, SpecError
from ...schemas.specs.parser import row_class, validate
from . import text

Schema = dict[str, Any]  # a field's JSON Schema
TABLES = {"arms": "Arms: the ways of running it", "workloads": "Workloads: what each arm is asked"}
FIRST = ("model", "device", "rounds")


def edit(preset: Spec, places: Sequence[DeltaGenerator]) -> Spec:
    """The preset, as the user has changed it. `places` take the settings that are changed most."""
    kind, original = type(preset), preset.model_dump(mode="json", exclude_none=True)
    start, key = _start(kind, original)
    fields = {name: field for name, field in _fields(kind).items() if name not in ("experiment", *TABLES)}
    values = dict(start)

    first = [name for name in FIRST if name in fields]
    for name, column in zip(first, places, strict=False):
        with column:
            values[name] = _input(name, fields[name], start.get(name), key)
    for name, title in TABLES.items():
        if columns := _fields(row_class(kind, name)):
            st.markdown(f"**{title}**")
            values[name] = _table(columns, start[name], f"{key}:{name}")
    with st.expander("More settings"):
        quarters = st.columns(4)
        for index, name in enumerate(name for name in fields if name not in first):
            with quarters[index % 4]:
                values[name] = _input(name, fields[name], start.get(name), key)

    _keep({name: value for name, value in values.items() if value != original.get(name)})
    return validate({name: value for name, value in values.items() if value is not None})


def _fields(kind: type[Settings]) -> dict[str, Schema]:
    """Those that the form offers. Of `int | None`, the int."""
    fields = kind.model_json_schema().get("properties", {})
    return {name: field | field.get("anyOf", [{}])[0] for name, field in fields.items() if field.get("form", True)}


def _start(kind: type[Spec], original: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The values that the widgets start from, and their key. Both last until the address changes from outside."""
    linked, state = st.query_params.get("edits"), st.session_state
    held = state.get("live:form", {})
    if held.get("from") != (original, linked) or f"{held['key']}:name" not in state:
        state["live:forms"] = state.get("live:forms", 0) + 1
        start = original | (_linked(kind, linked) if linked else {})
        held = state["live:form"] = {"from": (original, linked), "start": start, "key": f"live:{state['live:forms']}"}
    return held["start"], held["key"]


def _linked(kind: type[Spec], linked: str) -> dict[str, Any]:
    """A link may set only what the form shows. Its settings need not agree yet, but each must suit its widget."""
    try:
        edits, fields = json.loads(linked), _fields(kind)
        for name, value in edits.items():
            if name in TABLES:
                columns = _fields(row_class(kind, name))
                suits = all(_suits(columns[column], cell) for row in value for column, cell in row.items())
            else:
                suits = name != "experiment" and _suits(fields[name], value)
            if not suits:
                raise SpecError(name)
        return dict(edits)
    except (ValueError, KeyError, TypeError, AttributeError, SpecError):
        st.warning("The link's edits do not suit this preset, so it is shown as it ships.")
        return {}


def _suits(field: Schema, value: object) -> bool:
    types = {"boolean": (bool,), "integer": (int,), "number": (int, float), "string": (str,)}[field["type"]]
    small = not isinstance(value, int) or abs(value) < 2**53
    return value is None or (type(value) in types and small and value in field.get("enum", [value]))


def _keep(edits: dict[str, Any]) -> None:
    linked = json.dumps(edits, separators=(",", ":")) if edits else None
    if linked != st.query_params.get("edits"):
        st.query_params.from_dict({"preset": st.query_params.get_all("preset"), "edits": [linked] if linked else []})
    held = st.session_state["live:form"]
    held["from"] = (held["from"][0], linked)


def _input(name: str, field: Schema, value: Any, key: str) -> Any:
    label = field["title"]
    shared: Schema = {"key": f"{key}:{name}", "help": _help(field)}
    if options := field.get("enum"):
        return st.selectbox(label, options, options.index(value) if value in options else None, **shared)
    if field["type"] == "boolean":
        return st.toggle(label, bool(value), **shared)
    if field["type"] == "string":
        return st.text_input(label, value or "", **shared).strip() or None
    whole = field["type"] == "integer"
    value = value if whole or value is None else float(value)
    return st.number_input(label, value=value, step=1 if whole else 0.1, format="%d" if whole else "%g", **shared)


def _table(columns: Mapping[str, Schema], rows: list[dict[str, Any]], key: str) -> list[dict[str, Any]]:
    """An empty cell leaves its setting at the default."""
    config: dict[str, Any] = {}
    for name, field in columns.items():
        shared: Schema = {"help": _help(field), "default": field.get("default")}
        if "enum" in field:
            config[name] = st.column_config.SelectboxColumn(options=field["enum"], **shared)
        elif field["type"] == "boolean":
            config[name] = st.column_config.CheckboxColumn(**shared)
        elif field["type"] == "string":
            config[name] = st.column_config.TextColumn(**shared)
        else:
            config[name] = st.column_config.NumberColumn(step=1 if field["type"] == "integer" else None, **shared)
    empty = {"string": "", "boolean": False, "integer": float("nan"), "number": float("nan")}  # gives a column its type
    cells = [{name: row.get(name, empty[field["type"]]) for name, field in columns.items()} for row in rows or [{}]]
    edited = st.data_editor(cells, column_config=config, num_rows="dynamic", key=key, placeholder="", row_height=30)
    rows = [{name: _cell(columns[name], cell) for name, cell in row.items()} for row in edited]
    return [{name: cell for name, cell in row.items() if cell is not None} for row in rows]


def _help(field: Schema) -> str | None:
    return text.literal(field.get("description", "")) or None


def _cell(field: Schema, cell: Any) -> Any:
    if cell is None or cell == "" or cell != cell:  # the last is NaN
        return None
    return int(cell) if field["type"] == "integer" else cell
