"""The conditions that a user gives a file: typed, taken from its path, or edited trial by trial."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ..schemas.conditions import LOCATIONS, is_secret
from ..schemas.errors import InferdeckError, RefusedError
from ..schemas.records import Edit, Options, Reading, Trial

_FIELD = re.compile(r"\{([^{}]*)\}")
_EXTENSION = re.compile(r"(\.[A-Za-z][A-Za-z0-9]{0,7})?(\.(gz|zip))?$")


def parse_conditions(pairs: Iterable[str]) -> dict[str, str]:
    """A user's `key=value` pairs."""
    conditions = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value:
            raise InferdeckError(f"{pair!r} is not a condition. Write key=value, such as device=RTX 4090.")
        conditions[_allowed(key)] = value
    return conditions


def parse_pattern(pattern: str) -> str:
    """A user's name pattern, checked."""
    parts = _FIELD.split(pattern := pattern.strip())
    keys = [_allowed(key.strip()) for key in parts[1::2] if key != "_"]
    if pattern and (not keys or not all(keys) or re.search("[{}]", "".join(parts[::2]))):
        raise InferdeckError(f"{pattern!r} is no name pattern. Put conditions in braces: {{model}}-{{_}}-{{quant}}.")
    if len(set(keys)) < len(keys):
        raise InferdeckError(f"{pattern!r} names a condition twice.")
    if not all(parts[2:-1:2]):
        raise InferdeckError(f"{pattern!r} has two fields with nothing between them to tell where one ends.")
    return pattern


def named_by(pattern: str, path: str) -> dict[str, str]:
    """The conditions in a path. The pattern sees as many of its last parts as it has itself, without the extension."""
    if not pattern:
        return {}
    parts = _FIELD.split(pattern)
    tail = _EXTENSION.sub("", "/".join(path.split("/")[-1 - pattern.count("/") :]), count=1)
    if not tail.startswith(parts[0]) or not tail.endswith(parts[-1]) or tail.count("/") != pattern.count("/"):
        return {}
    # From the right, each field takes as little as it can, which leaves earlier ones as much as they can.
    rest, values = tail[len(parts[0]) : len(tail) - len(parts[-1])], []
    for separator in reversed(parts[2:-1:2]):
        cut = rest.rfind(separator, 0, len(rest) - 1)
        values.append(rest[cut + len(separator) :])
        rest = rest[: max(cut, 0)]
    values.append(rest)
    if not all(value.strip() and "/" not in value for value in values):
        return {}
    return {key.strip(): value.strip() for key, value in zip(parts[1::2], reversed(values), strict=True) if key != "_"}


def applied(reading: Reading, options: Options) -> Reading:
    """The reading with the user's conditions: the path's over the file's, then typed ones, then single trials'."""
    edited: dict[int, dict[str, str]] = {}
    for edit in options.edits:
        edited.setdefault(_position(edit, reading.trials), {}).update(edit.conditions)
    trials = []
    for position, trial in enumerate(reading.trials):
        conditions = trial.conditions | options.named | options.conditions | edited.get(position, {})
        conditions = {key: value for key, value in conditions.items() if value}
        trials.append(trial if conditions == trial.conditions else replace(trial, conditions=conditions))
    notes = [
        note
        for note in reading.notes
        if "--name-pattern" not in note or not all("model" in t.conditions for t in trials)
    ]
    if options.pattern and not options.named:
        notes.insert(0, f"Its name does not match {options.pattern}, so it was read without the pattern.")
    return replace(reading, trials=trials, notes=notes)


def edited(options: Options, trials: Sequence[Trial], rows: Sequence[Mapping[str, str | None]]) -> Options:
    """The options under which these trials, read with `options`, have the conditions in `rows`."""
    changes = []
    for trial, row in zip(trials, rows, strict=True):
        wanted = {key: (value or "").strip() for key, value in row.items()}
        changes.append(
            {_allowed(key): value for key, value in wanted.items() if value != trial.conditions.get(key, "")}
        )
    shared = {key: value for key, value in changes[0].items() if all(one.get(key) == value for one in changes)}
    own = {_position(edit, trials): edit.conditions for edit in with_conditions(options, shared).edits}
    edits = []
    for position, (trial, change) in enumerate(zip(trials, changes, strict=True)):
        if mine := own.get(position, {}) | {key: value for key, value in change.items() if key not in shared}:
            edits.append(Edit(position, next(iter(_anchors(trial)), ""), mine))
    return replace(options, conditions=options.conditions | shared, edits=edits)


def with_conditions(options: Options, conditions: Mapping[str, str]) -> Options:
    """The options with conditions for every trial, which replace earlier edits of the same keys."""
    edits = [
        replace(e, conditions={k: v for k, v in e.conditions.items() if k not in conditions}) for e in options.edits
    ]
    return replace(options, conditions=options.conditions | dict(conditions), edits=[e for e in edits if e.conditions])


def _allowed(key: str) -> str:
    if key in LOCATIONS:
        raise InferdeckError(f"{key!r} names where a trial is stored, so it cannot be set as a condition.")
    if is_secret(key):
        raise InferdeckError(f"{key!r} looks like a secret, and secrets never become conditions.")
    return key


def _anchors(trial: Trial) -> list[str]:
    stated = [one.pointer for one in trial.measurements if one.origin == "stated"]
    return stated + [one.pointer for one in trial.series] + [one.pointer for one in trial.measurements]


def _position(edit: Edit, trials: Sequence[Trial]) -> int:
    """Where the edited trial is now. If its figure is no longer read, another of the same record's will do."""
    for key in (str, lambda pointer: re.sub(r"(,? ?/[^/]*|, .*)$", "", pointer)):
        if edit.position < len(trials) and key(edit.anchor) in map(key, _anchors(trials[edit.position]) or [""]):
            return edit.position
        homes = [position for position, trial in enumerate(trials) if key(edit.anchor) in map(key, _anchors(trial))]
        if len(homes) == 1:
            return homes[0]
    raise RefusedError(f"The conditions of trial {edit.position + 1} were edited, and that trial is no longer found.")
