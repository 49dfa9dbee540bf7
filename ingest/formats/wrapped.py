"""Reads a tool's output that a script has wrapped in JSON, as a nested object or inside a string.

Each part is read as a file of its own. The objects around it add their conditions, and pointers start at the part.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...schemas.conditions import CONDITIONS, is_workload
from ...schemas.errors import RefusedError
from ...schemas.metrics import metric
from ...schemas.records import Measurement, Reading, Series, Trial
from .. import field_names, limits
from ..extract.added_fields import AddedFields, added_fields
from ..parsing.document import Document, normalise_key
from ..parsing.fields import Field, at_line, root

MAX_MISSES = 1000  # candidates that no reader recognises, in one file
MAX_MISSES_IN_A_ROW = 20  # at one path, in the items of a list

_POINTER_START = re.compile(r"(?<![^\s({])(?:(?=/\S)|(?=lines? \d))")
_MODEL_TEXT = re.compile(r"(prompt|question|content|response|answer|completion|generated_text)s?", re.I)
_PLAIN_KEY = re.compile(r"std(out|err)|(raw_?)?(output|result|response|reply|log|run|data)?s?", re.I)


class Part(NamedTuple):
    path: list[Field]  # from the outermost value to the part
    reading: Reading


@dataclass
class _Search:
    read: Callable[[Document], Reading | None]
    tool_keys: frozenset[str]
    misses: Counter[tuple[str, ...]]  # in a row, by path without indices
    total_misses: int = 0

    def parts(self, path: list[Field], keys: tuple[str, ...]) -> Iterator[Part]:
        field = path[-1]
        if len(path) > 1 and self.misses[keys] < MAX_MISSES_IN_A_ROW and self._could_be_output(field):
            if reading := self._read_part(field):
                self.misses[keys] = 0
                yield Part(path, reading)
                return
            self.misses[keys] += 1
            self.total_misses += 1
        if isinstance(field.value, str):
            return
        is_object = isinstance(field.value, dict)
        for key, value in field.value.items() if is_object else enumerate(field.value):
            if self.total_misses < MAX_MISSES and _may_hold_output(value):
                yield from self.parts([*path, field.child(str(key), value)], (*keys, str(key) if is_object else ""))

    def _could_be_output(self, field: Field) -> bool:
        if isinstance(field.value, str):
            return field.value.lstrip().startswith(("{", "[")) or not _MODEL_TEXT.fullmatch(field.key)
        first = field.value[0] if isinstance(field.value, list) else field.value
        return isinstance(first, dict) and not self.tool_keys.isdisjoint(map(normalise_key, first))

    def _read_part(self, field: Field) -> Reading | None:
        text = field.value + "\n" if isinstance(field.value, str) else json.dumps(field.value)
        try:
            document = Document(text.encode())
            reading = self.read(document)
        except RefusedError:  # then it only looks like a tool's output
            return None
        if not reading or not any(
            trial.measurements or trial.series or trial.status != "ok" for trial in reading.trials
        ):
            return None
        return replace(reading, notes=[_relocate(note, field.pointer) for note in document.notes])


def read(
    document: Document, read_part: Callable[[Document], Reading | None], tool_keys: frozenset[str]
) -> Reading | None:
    """Read every part that `read_part` recognises. `tool_keys` are the keys that mark some tool's JSON."""
    search = _Search(read_part, tool_keys, Counter())
    parts = [
        part
        for line, value in document.scan.values
        for part in search.parts([root(document) if document.json is not None else at_line(document, line, value)], ())
    ]
    if not any(trial.measurements or trial.series for part in parts for trial in part.reading.trials):
        return None
    limits.TRIALS.check(len(parts))
    for part in parts:
        document.notes += part.reading.notes
    wrappers = _wrapper_fields(parts)
    values: dict[str, set[str | None]] = {}
    for key in {key for wrapper in wrappers for key in wrapper.conditions}:
        values[key] = {wrapper.conditions.get(key) for wrapper in wrappers}
    # The tool knows best what it ran, unless the script tells its runs apart by a name of its own.
    overriding = {key for key in values if len(values[key]) > 1 and not is_workload(key)}
    trials = [
        _with_wrapper(_relocate_trial(trial, part.path[-1].pointer), wrapper, overriding, len(part.reading.trials) == 1)
        for part, wrapper in zip(parts, wrappers, strict=True)
        for trial in part.reading.trials
    ]
    names = " + ".join(dict.fromkeys(name for part in parts for name in part.reading.reader.split(" + ")))
    return Reading(names, max(part.reading.version for part in parts), _pool_requests(trials), [])


def _may_hold_output(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) > 40 and ("\n" in value or value.startswith(("{", "[")))
    return bool(value) and (isinstance(value, dict) or (isinstance(value, list) and type(value[0]) not in (int, float)))


def _wrapper_fields(parts: list[Part]) -> list[AddedFields]:
    """Return what the objects around each part say about it. Keys that tell the parts apart are their `arm`."""
    part_counts = Counter(field.pointer for part in parts for field in part.path)
    paths = [
        [
            child.key
            for parent, child in zip(part.path, part.path[1:], strict=False)
            if parent.has() and not _PLAIN_KEY.fullmatch(child.key)
        ]
        for part in parts
    ]
    shared_keys: dict[str, set[str]] = {}  # by reader: one tool's key does not tell it from another's
    for part, keys in zip(parts, paths, strict=True):
        shared_keys.setdefault(part.reading.reader, set(keys)).intersection_update(keys)
    by_object: dict[tuple[str, bool], AddedFields] = {}
    wrappers = []
    for part, keys in zip(parts, paths, strict=True):
        arm = " / ".join(key for key in keys if key not in shared_keys[part.reading.reader])
        wrapper = AddedFields({}, [])
        per_request = not any(trial.measurements for trial in part.reading.trials)
        for field in filter(Field.has, part.path[:-1]):
            if (field.pointer, per_request) not in by_object:
                by_object[field.pointer, per_request] = _object_fields(field, part_counts, per_request)
            added = by_object[field.pointer, per_request]
            wrapper.conditions.update(added.conditions)
            if part_counts[field.pointer] == 1:
                wrapper.measurements.extend(added.measurements)
        if arm:
            wrapper.conditions["section" if "arm" in wrapper.conditions else "arm"] = arm
        wrappers.append(wrapper)
    return wrappers


def _object_fields(record: Field, part_counts: Counter[str], per_request: bool) -> AddedFields:
    """Read an object's own scalars, and those of its sections, such as `config`, that hold no part."""
    conditions: dict[str, str] = {}
    measurements: list[Measurement] = []
    for section in record.members().values():
        if section.has() and section.pointer not in part_counts:
            added = added_fields(section, "", per_request=per_request)
            measurements += added.measurements
            conditions |= _nested_settings(section) | {
                key if key in CONDITIONS else f"{section.key}.{key}": value for key, value in added.conditions.items()
            }
    added = added_fields(record, r"std(out|err)|(return|exit)_?code", per_request=per_request)
    return AddedFields(conditions | added.conditions, added.measurements + measurements)


def _nested_settings(section: Field) -> dict[str, str]:
    """Return the fields named like settings one level further down, as in `meta.server.max_num_seqs`."""
    groups = (added_fields(group, "").conditions for group in section.members().values() if group.has())
    return {key: value for group in groups for key, value in group.items() if field_names.is_setting(key)}


def _with_wrapper(trial: Trial, wrapper: AddedFields, overriding: set[str], is_only_trial: bool) -> Trial:
    """Add the wrapper's conditions, and its measurements of the metrics that the tool does not give."""
    conditions = wrapper.conditions | trial.conditions
    conditions |= {key: value for key, value in wrapper.conditions.items() if key in overriding}
    measured = {measurement.metric for measurement in trial.measurements}
    measured |= {name for series in trial.series for name, column in series.values.items() if any(column)}
    added = [entry for entry in wrapper.measurements if is_only_trial and entry.metric not in measured]
    if trial.measurements or not trial.series or any(entry.stat != "value" for entry in added):
        return replace(trial, conditions=conditions, measurements=trial.measurements + added)
    samples = [
        Series(metric(entry.metric).sample_kind, {entry.metric: [entry.value]}, {}, entry.pointer) for entry in added
    ]
    return replace(trial, conditions=conditions, series=trial.series + samples)


def _pool_requests(trials: list[Trial]) -> list[Trial]:
    """Join the parts that are single requests of one configuration, as their reader would if unwrapped."""
    pooled: list[Trial] = []
    by_conditions: dict[frozenset[tuple[str, str]], Trial] = {}
    for trial in trials:
        is_requests = trial.series and not trial.measurements
        first = by_conditions.setdefault(frozenset(trial.conditions.items()), trial) if is_requests else trial
        if first is trial:
            pooled.append(trial)
        else:
            first.series.extend(trial.series)
            kinds = {caveat.kind for caveat in first.caveats}
            first.caveats.extend(caveat for caveat in trial.caveats if caveat.kind not in kinds)
    return pooled


def _relocate_trial(trial: Trial, location: str) -> Trial:
    measurements = [replace(entry, pointer=_relocate(entry.pointer, location)) for entry in trial.measurements]
    series = [
        replace(
            entry,
            pointer=_relocate(entry.pointer, location) or location,
            pointers={name: _relocate(pointer, location) for name, pointer in entry.pointers.items()},
            lines=None,
        )
        for entry in trial.series
    ]
    caveats = [replace(caveat, finding=_relocate(caveat.finding, location)) for caveat in trial.caveats]
    return replace(trial, measurements=measurements, series=series, caveats=caveats)


def _relocate(text: str, location: str) -> str:
    """Start each pointer in a formula or a note at the part's location: `/runs/0/ttft`, or `/stdout, line 7`."""
    return _POINTER_START.sub(lambda match: location if text[match.end()] == "/" else f"{location}, ", text)
