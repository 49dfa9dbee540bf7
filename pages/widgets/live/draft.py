"""The run that the form shows. Its widgets hold the values, and the URL follows them.

The browser sends its URL with every click, and that URL may be one edit behind. So the URL fills the form only when
something other than the form has changed it, such as a link or Back.
"""

import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import streamlit as st

from ....live import presets
from ....live.jobs import dashboard_launch
from ....live.jobs.machines import Machine
from ....schemas.conditions import CONDITIONS
from ....schemas.errors import InferdeckError
from ....schemas.specs.base import Spec, SpecError
from ....schemas.specs.parser import validate
from . import edits, machine_choice
from .edits import TABLES, Schema, Values

_STATE_KEY = "live:draft"
_COPY = " copy"
_NUMBER_TYPES = {"integer": (int, "a whole number"), "number": (float, "a number")}
_COLUMN_LABELS = {
    "url": "URL",
    "gpu_layers": "GPU layers",
    "cache_type": "KV cache type",
    "kv_cache_dtype": "KV cache type",
    "kv_cache_gib": "KV cache GiB",
    "tensor_parallel": "GPUs",
}


@dataclass(frozen=True)
class Input:
    """One widget. Numbers are typed as text, since a number widget discards what it cannot read."""

    key: str
    label: str
    field: Schema
    initial: Any

    @property
    def is_text(self) -> bool:
        return "enum" not in self.field and self.field["type"] != "boolean"

    def value(self) -> Any:
        """Return what the widget holds: None if it is empty, and the text itself if that should be a number."""
        value = st.session_state.get(self.key, self.initial)
        if not self.is_text:
            return self.field.get("default") if value is None else value
        text = "" if value is None else str(value).strip()
        if self.field["type"] in _NUMBER_TYPES:
            with suppress(ValueError):
                return _NUMBER_TYPES[self.field["type"]][0](text)
        return text or None

    def holding(self, value: Any) -> "Input":
        """Return a new widget to take this one's place, since a widget keeps its value for as long as its key."""
        return replace(self, key=f"live:{uuid.uuid4().hex}", initial=value)

    def problem(self) -> str | None:
        value = self.value()
        if self.field["type"] in _NUMBER_TYPES and isinstance(value, str):
            return f"{self.label} should be {_NUMBER_TYPES[self.field['type']][1]}, not “{value}”."
        return None


Row = dict[str, Input]


class Draft:
    """A preset with the user's edits. It can be launched once."""

    def __init__(self, preset_name: str, url_edits: str | None) -> None:
        self.key = f"live:{uuid.uuid4().hex}"
        self.preset_name = preset_name
        self.preset = presets.load(preset_name)
        self.url_edits = url_edits
        changed = edits.decode(type(self.preset), url_edits) if url_edits else {}
        self.ignored_url = changed is None
        values = edits.values_of(self.preset) | (changed or {})
        self.settings = {
            name: Input(f"{self.key}:{name}", field["title"], field, values[name])
            for name, field in edits.settings(type(self.preset)).items()
        }
        self.tables = {table: [self._row(table, row) for row in values[table] or [{}]] for table in TABLES}
        self.job_name: str | None = None
        self.launch_error: str | None = None
        self.just_used = False  # whether a widget of the form caused this run of the page
        self._launching = threading.Lock()  # Streamlit starts a second click's run before the first's has stopped

    @property
    def is_on_screen(self) -> bool:
        """Streamlit forgets a widget's value once a page has been drawn without it."""
        return self.settings["name"].key in st.session_state

    def values(self) -> Values:
        values = {name: setting.value() for name, setting in self.settings.items()}
        return values | {table: [_row_values(row) for row in rows] for table, rows in self.tables.items()}

    def spec(self) -> Spec:
        """Return the spec that is on screen, or raise a SpecError that says what is wrong with it."""
        problems = [problem for setting in self.settings.values() if (problem := setting.problem())]
        for table, rows in self.tables.items():
            for number, row in enumerate(rows, 1):
                problems += [f"{row_name(table, number)}: {problem}" for problem in row_problems(row)]
        if problems:
            raise SpecError(" ".join(problems))
        stated = {name: value for name, value in self.values().items() if value is not None}
        rows = [self.settings, *(rows[0] for rows in self.tables.values())]
        labels = {name: item.label for row in rows for name, item in row.items()}
        return validate({"experiment": self.preset.experiment} | stated, labels)

    def on_edit(self) -> None:
        self.just_used = True
        self.launch_error = None
        self.url_edits = edits.encode(self.preset, self.values())

    def on_engine_change(self, row: Row) -> None:
        """Replace a model that the new engine cannot load, and a name that was given to another engine's arm."""
        engine = row["engine"].value()
        others = [_row_values(other) for other in self.tables["arms"] if other is not row]
        model = row["model"].value()
        if engine != "llama.cpp" and "gguf" in (model or "").lower():
            row["model"] = row["model"].holding(None)
        elif engine == "llama.cpp" and not model:
            models = (other.get("model") for other in others if other["engine"] == engine)
            row["model"] = row["model"].holding(next(models, None))
        stock_names = {*(arm.name for arm in self.preset.arms), *row["engine"].field["enum"]}
        if (row["name"].value() or "").replace(_COPY, "") in stock_names:  # one that the user chose stays
            name = engine
            while any(other.get("name") == name for other in others):
                name += _COPY
            row["name"] = row["name"].holding(name)
        self.on_edit()

    def add_row(self, table: str) -> None:
        """Add a copy of the last row, since rows tend to differ in one setting."""
        values = _row_values(self.tables[table][-1])
        if "name" in values:
            values["name"] += _COPY
        self.tables[table].append(self._row(table, values))
        self.on_edit()

    def remove_row(self, table: str, row: Row) -> None:
        self.tables[table] = [other for other in self.tables[table] if other is not row] or [row]
        self.on_edit()

    def launch(self, machine: Machine) -> None:
        """Start the job, unless an earlier click has."""
        self.on_edit()
        try:
            spec = self.spec()
            with self._launching:
                self.job_name = self.job_name or dashboard_launch.start(spec, machine).name
        except InferdeckError as error:
            self.launch_error = str(error)

    def follows(self, preset_name: str, url_edits: str | None) -> bool:
        """Return whether this is still the draft to show. If it has just been edited, update the URL."""
        if self.job_name or preset_name != self.preset_name or not self.is_on_screen:
            return False
        if self.just_used and url_edits != self.url_edits:
            _write_url(self.preset_name, self.url_edits)
        elif url_edits != self.url_edits:
            return False
        self.just_used = False
        return True

    def _row(self, table: str, values: Values) -> Row:
        key = f"{self.key}:{uuid.uuid4().hex}"
        return {
            name: Input(f"{key}:{name}", _column_label(name), field, values.get(name))
            for name, field in edits.columns(type(self.preset), table).items()
        }


def latest() -> Draft | None:
    draft: Draft | None = st.session_state.get(_STATE_KEY)
    return draft


def open_launched_job() -> None:
    """Go to the job after Launch, and again after a second click, which still carries the form's URL."""
    draft = latest()
    if draft and draft.job_name and draft.just_used:
        if st.query_params.to_dict() != {"job": draft.job_name}:
            st.query_params.from_dict({"job": draft.job_name})
        draft.just_used = False


def restore_to_url() -> None:
    """On coming back to the form with an empty URL, bring back edits that were never launched."""
    draft = latest()
    if draft and draft.url_edits and not (st.query_params or draft.is_on_screen or draft.job_name):
        _write_url(draft.preset_name, draft.url_edits)


def for_url(preset_name: str) -> Draft:
    """Return the draft on screen, or a new one if the URL asks for something else."""
    url_edits = st.query_params.get("edits")
    draft = latest()
    if not (draft and draft.follows(preset_name, url_edits)):
        draft = st.session_state[_STATE_KEY] = Draft(preset_name, url_edits)
    return draft


def discard(preset_name: str) -> None:
    st.session_state.pop(_STATE_KEY, None)
    _write_url(preset_name, None)


def row_name(table: str, number: int) -> str:
    return f"{table.removesuffix('s').capitalize()} {number}"


def shown(row: Row) -> Row:
    """Return the cells that the row's engine has. The others are neither drawn nor part of the spec."""
    engine = row["engine"].value() if "engine" in row else None
    return {name: cell for name, cell in row.items() if edits.applies(cell.field, engine)}


def row_problems(row: Row) -> list[str]:
    return [problem for cell in shown(row).values() if (problem := cell.problem())]


def _write_url(preset_name: str, url_edits: str | None) -> None:
    machine = {name: value for name, value in st.query_params.items() if name == machine_choice.PARAMETER}
    st.query_params.from_dict(edits.url_parameters(preset_name, url_edits) | machine)


def _row_values(row: Row) -> Values:
    return {name: value for name, cell in shown(row).items() if (value := cell.value()) is not None}


def _column_label(name: str) -> str:
    if name in CONDITIONS:
        return CONDITIONS[name].label
    return _COLUMN_LABELS.get(name, name.replace("_", " ").capitalize())
