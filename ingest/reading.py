"""Bytes to a reading: find the reader, run it, and apply the rules that hold for every format."""

import re
from collections.abc import Mapping
from dataclasses import replace

from ..schemas import stats
from ..schemas.conditions import PHASE, PLACES, is_secret, phase_basis
from ..schemas.errors import InferdeckError, RefusedError
from ..schemas.metrics import metric
from ..schemas.records import FAILURES, Measurement, Reading, Series, Trial
from .document import Document
from .formats import READERS

MAX_NOTES = 50
_FIGURE = re.compile(r"\d\.\d|\d ?(ms|[KMG]i?B|tok|t/s)|\d[,;\t|] ?\d|\": ?\d|[=:] ?\d\d")


def read(content: bytes, conditions: Mapping[str, str] | None = None) -> Reading:
    """Read a file by its content. `conditions` are the user's, and override the file's."""
    document = Document(content)
    reader = next((reader for reader in READERS if reader.recognises(document)), None)
    if reader is None:
        raise RefusedError(_why_unread(document))
    trials = [_finish(trial, conditions or {}, document) for trial in reader.read(document)]
    notes = list(dict.fromkeys(document.notes))
    if not any(trial.measurements or trial.series or trial.status in FAILURES for trial in trials):
        last = f" {notes[-1]}" if notes else ""
        raise RefusedError(f"It is in the {reader.NAME} format, but holds no measurements.{last}")
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"{len(notes) - MAX_NOTES:,} more notes are left out."]
    return Reading(reader.NAME, reader.VERSION, trials, notes, document.credit)


def parse_conditions(pairs: list[str]) -> dict[str, str]:
    """A user's `key=value` pairs."""
    conditions = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value:
            raise InferdeckError(f"{pair!r} is not a condition. Write key=value, such as device=RTX 4090.")
        if key in PLACES:
            raise InferdeckError(f"{key!r} names where a trial is stored, so it cannot be set as a condition.")
        if is_secret(key):
            raise InferdeckError(f"{key!r} looks like a secret, and secrets never become conditions.")
        conditions[key] = value
    return conditions


def _why_unread(document: Document) -> str:
    if not document.text.strip():
        return "It is empty, so it holds no measurements."
    if document.json_fault:
        return document.json_fault
    formats = f"Formats that can be read: {', '.join(reader.NAME for reader in READERS)}."
    if document.json is None and len(_FIGURE.findall(document.text)) <= min(5, len(document.text) // 2000):
        return f"It holds no measurements: it is text with hardly a figure in it, like prose or code. {formats}"
    return f"It is in no known format, so no measurements were found in it. {formats}"


def _finish(trial: Trial, added: Mapping[str, str], document: Document) -> Trial:
    conditions = {}
    for key, value in trial.conditions.items():
        if is_secret(key):
            document.note(f"{key!r} looks like a secret, so it is not a condition. The stored original still has it.")
        elif key in PLACES:
            document.note(f"The condition {key!r} is named {key}_name here, since {key} says where a trial is stored.")
            conditions[f"{key}_name"] = value
        else:
            conditions[key] = value
    series = []
    for one in trial.series:
        values = {name: column for name, column in one.values.items() if column.count(None) < len(column)}
        series += [replace(one, values=values)] if values else []
    given = {(one.metric, one.stat, one.basis) for one in trial.measurements}
    computed = [one for one in _summaries(series) if (one.metric, one.stat, one.basis) not in given]
    return Trial(conditions | dict(added), trial.status, trial.measurements + computed, series)


def _summaries(series: list[Series]) -> list[Measurement]:
    """The mean and median of each sampled metric, for each phase apart, so that `results` holds every metric."""
    pools: dict[tuple[str, str | None], tuple[list[float], dict[str, None]]] = {}
    for one in series:
        for name, column in one.values.items():
            for value, phase in zip(column, one.labels.get(PHASE) or [None] * len(column), strict=True):
                if value is not None:
                    basis = phase_basis(phase, one.kind, one.basis) if phase else one.basis
                    values, pointers = pools.setdefault((name, basis), ([], {}))
                    values.append(value)
                    pointers[one.pointers.get(name, one.pointer)] = None
    return [
        Measurement(name, stat, value, metric(name).unit, "computed", f"{stat}({', '.join(pointers)})", basis=basis)
        for (name, basis), (values, pointers) in pools.items()
        for stat in (("mean",) if metric(name).averaged else ("mean", "median"))
        if (value := stats.compute(stat, values)) is not None
    ]
