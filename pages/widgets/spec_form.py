"""A form for any experiment, built from its spec's fields. Edits are kept in the URL, so they survive a reload."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ...schemas.conditions import CONDITIONS
from ...schemas.specs.base import Settings, Spec, SpecError
from ...schemas.specs.parser import row_class, validate
from . import text

Schema = dict[str, Any]  # a field's JSON Schema
TABLES = {"arms": "Arms: the configurations to compare", "workloads": "Workloads: the requests that each arm runs"}
MAIN_SETTINGS = ("model", "device", "rounds")


def edit(preset: Spec, main_columns: Sequence[DeltaGenerator]) -> Spec:
    """Show the form and return the preset with the user's edits. `main_columns` hold the most used settings."""
    spec_class, original = type(preset), preset.model_dump(mode="json", exclude_none=True)
    initial, key = _initial_values(spec_class, original)
    fields = {name: field for name, field in _fields(spec_class).items() if name not in ("experiment", *TABLES)}
    values = dict(initial)

    main_settings = [name for name in MAIN_SETTINGS if name in fields]
    for name, column in zip(main_settings, main_columns, strict=False):
        with column:
            values[name] = _input(name, fields[name], initial.get(name), key)
    for name, title in TABLES.items():
        if columns := _fields(row_class(spec_class, name)):
            st.markdown(f"**{title}**")
            values[name] = _table(columns, initial[name], f"{key}:{name}")
    with st.expander("More settings"):
        more_columns = st.columns(4)
        for index, name in enumerate(name for name in fields if name not in main_settings):
            with more_columns[index % 4]:
                values[name] = _input(name, fields[name], initial.get(name), key)

    _save_to_url({name: value for name, value in values.items() if value != original.get(name)})
    return validate({name: value for name, value in values.items() if value is not None})


def _fields(settings_class: type[Settings]) -> dict[str, Schema]:
    """Return the JSON Schema of each field that the form offers. An optional field has the schema of its type."""
    fields = settings_class.model_json_schema().get("properties", {})
    return {name: field | field.get("anyOf", [{}])[0] for name, field in fields.items() if field.get("form", True)}


def _initial_values(spec_class: type[Spec], original: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Return the widgets' initial values and key prefix. Both are reset when the URL changes outside the form."""
    url_edits, state = st.query_params.get("edits"), st.session_state
    form = state.get("live:form", {})
    if form.get("from") != (original, url_edits) or f"{form['key']}:name" not in state:
        state["live:forms"] = state.get("live:forms", 0) + 1
        initial = original | (_parse_edits(spec_class, url_edits) if url_edits else {})
        form = state["live:form"] = {
            "from": (original, url_edits),
            "start": initial,
            "key": f"live:{state['live:forms']}",
        }
    return form["start"], form["key"]


def _parse_edits(spec_class: type[Spec], url_edits: str) -> dict[str, Any]:
    """Read edits from the URL. They may set only the form's fields, each to a value that its widget accepts."""
    try:
        edits, fields = json.loads(url_edits), _fields(spec_class)
        for name, value in edits.items():
            if name in TABLES:
                columns = _fields(row_class(spec_class, name))
                is_valid = all(_fits_widget(columns[column], cell) for row in value for column, cell in row.items())
            else:
                is_valid = name != "experiment" and _fits_widget(fields[name], value)
            if not is_valid:
                raise SpecError(name)
        return dict(edits)
    except (ValueError, KeyError, TypeError, AttributeError, SpecError):
        st.warning("The edits in the URL do not fit this preset, so it is shown unchanged.")
        return {}


def _fits_widget(field: Schema, value: object) -> bool:
    types = {"boolean": (bool,), "integer": (int,), "number": (int, float), "string": (str,)}[field["type"]]
    is_exact = not isinstance(value, int) or abs(value) < 2**53
    return value is None or (type(value) in types and is_exact and value in field.get("enum", [value]))


def _save_to_url(edits: dict[str, Any]) -> None:
    url_edits = json.dumps(edits, separators=(",", ":")) if edits else None
    if url_edits != st.query_params.get("edits"):
        st.query_params.from_dict(
            {"preset": st.query_params.get_all("preset"), "edits": [url_edits] if url_edits else []}
        )
    form = st.session_state["live:form"]
    form["from"] = (form["from"][0], url_edits)


def _input(name: str, field: Schema, value: Any, key: str) -> Any:
    label = field["title"]
    widget_options: Schema = {"key": f"{key}:{name}", "help": _help(field)}
    if options := field.get("enum"):
        return st.selectbox(label, options, options.index(value) if value in options else None, **widget_options)
    if field["type"] == "boolean":
        return st.toggle(label, bool(value), **widget_options)
    if field["type"] == "string":
        return st.text_input(label, value or "", **widget_options).strip() or None
    is_integer = field["type"] == "integer"
    value = value if is_integer or value is None else float(value)
    return st.number_input(
        label, value=value, step=1 if is_integer else 0.1, format="%d" if is_integer else "%g", **widget_options
    )


def _table(columns: Mapping[str, Schema], rows: list[dict[str, Any]], key: str) -> list[dict[str, Any]]:
    """Show an editable table and return its rows. An empty cell leaves its setting at the default."""
    config: dict[str, Any] = {}
    for name, field in columns.items():
        label = CONDITIONS[name].label if name in CONDITIONS else name.replace("_", " ").capitalize()
        widget_options: Schema = {"label": label, "help": _help(field), "default": field.get("default")}
        if "enum" in field:
            config[name] = st.column_config.SelectboxColumn(options=field["enum"], **widget_options)
        elif field["type"] == "boolean":
            config[name] = st.column_config.CheckboxColumn(**widget_options)
        elif field["type"] == "string":
            config[name] = st.column_config.TextColumn(**widget_options)
        else:
            config[name] = st.column_config.NumberColumn(
                step=1 if field["type"] == "integer" else None, **widget_options
            )
    empty = {"string": "", "boolean": False, "integer": float("nan"), "number": float("nan")}  # gives a column its type
    cells = [{name: row.get(name, empty[field["type"]]) for name, field in columns.items()} for row in rows or [{}]]
    edited = st.data_editor(cells, column_config=config, num_rows="dynamic", key=key, placeholder="", row_height=30)
    rows = [{name: _cell_value(columns[name], cell) for name, cell in row.items()} for row in edited]
    return [{name: cell for name, cell in row.items() if cell is not None} for row in rows]


def _help(field: Schema) -> str | None:
    return text.literal(field.get("description", "")) or None


def _cell_value(field: Schema, cell: Any) -> Any:
    if cell is None or cell == "" or cell != cell:  # only NaN differs from itself
        return None
    return int(cell) if field["type"] == "integer" else cell
