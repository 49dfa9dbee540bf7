"""Which of a spec's fields the form offers, and a preset's edits as they are written in the URL."""

import json
from functools import cache
from typing import Any

from ....live import presets
from ....live.jobs import dashboard_launch
from ....schemas.specs.base import Settings, Spec
from ....schemas.specs.parser import row_class

Schema = dict[str, Any]  # a field's JSON Schema
Values = dict[str, Any]  # a spec's settings by name, not yet validated
TABLES = ("arms", "workloads")
_WIDGET_TYPES = {"boolean": (bool,), "integer": (int, str), "number": (int, float, str), "string": (str,)}


def settings(spec_class: type[Spec]) -> dict[str, Schema]:
    """Return the fields that have one widget each."""
    return {name: field for name, field in _fields(spec_class).items() if name not in ("experiment", *TABLES)}


def columns(spec_class: type[Spec], table: str) -> dict[str, Schema]:
    """Return the fields of an arm or a workload."""
    return _fields(row_class(spec_class, table))


def applies(field: Schema, engine: object) -> bool:
    """Return whether an arm with this engine has the field. Most fields belong to no engine in particular."""
    return engine in field.get("engines", [engine])


def values_of(spec: Spec) -> Values:
    """Return the settings of a spec that the form can show."""
    dumped = spec.model_dump(mode="json")
    values = {name: dumped[name] for name in settings(type(spec))}
    for table in TABLES:
        fields = columns(type(spec), table)
        values[table] = [
            {name: row[name] for name in _row_fields(fields, row) if row[name] is not None} for row in dumped[table]
        ]
    return values


def hidden_settings(spec: Spec) -> list[str]:
    """Name the settings of a spec's arms that the form does not offer, and so would drop."""
    return dashboard_launch.shell_only_settings(spec)


def encode(preset: Spec, values: Values) -> str | None:
    """Return the values that differ from the preset's, as JSON, or None if none does."""
    original = values_of(preset)
    changed = {name: value for name, value in values.items() if value != original[name]}
    return json.dumps(changed, separators=(",", ":")) if changed else None


def decode(spec_class: type[Spec], encoded: str) -> Values | None:
    """Read edits, or return None unless they set only the form's fields, each to a value that its widget can show."""
    try:
        changed = dict(json.loads(encoded).items())
        for name, value in changed.items():
            if name in TABLES:
                fields = columns(spec_class, name)
                cells = [(_row_fields(fields, row)[column], cell) for row in value for column, cell in row.items()]
            else:
                cells = [(settings(spec_class)[name], value)]
            if not all(_fits_widget(field, cell) for field, cell in cells):
                return None
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    return changed


def url_parameters(preset_name: str, encoded: str | None) -> dict[str, str]:
    return {"preset": preset_name, "edits": encoded} if encoded else {"preset": preset_name}


def url_parameters_for(spec: Spec) -> dict[str, str]:
    """Return the URL parameters that fill the form with a spec, as edits to the most similar preset."""
    loaded = {name: presets.load(name) for name in presets.names()}
    candidates = {
        name: encode(preset, values_of(spec)) for name, preset in loaded.items() if preset.experiment == spec.experiment
    }
    closest = spec.name if spec.name in candidates else min(candidates, key=lambda name: len(candidates[name] or ""))
    return url_parameters(closest, candidates[closest])


@cache
def _fields(settings_class: type[Settings]) -> dict[str, Schema]:
    """Return the JSON Schema of each field that the form offers. An optional field has the schema of its type."""
    fields = settings_class.model_json_schema().get("properties", {})
    return {name: field | field.get("anyOf", [{}])[0] for name, field in fields.items() if field.get("form", True)}


def _row_fields(fields: dict[str, Schema], row: Values) -> dict[str, Schema]:
    engine = row.get("engine") or fields.get("engine", {}).get("default")
    return {name: field for name, field in fields.items() if applies(field, engine)}


def _fits_widget(field: Schema, value: object) -> bool:
    return value is None or (type(value) in _WIDGET_TYPES[field["type"]] and value in field.get("enum", [value]))
