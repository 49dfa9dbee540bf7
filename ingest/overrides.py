"""The conditions that a user gives a file: typed in, taken from its path, or edited for single trials."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ..schemas.conditions import LOCATIONS, REPLICATE, is_secret
from ..schemas.errors import InferdeckError, RefusedError
from ..schemas.notes import MissingModelNote
from ..schemas.records import Edit, Options, Reading, Trial

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_EXTENSION = re.compile(r"(\.[A-Za-z][A-Za-z0-9]{0,7})?(\.(gz|zip))?$")


def parse_conditions(pairs: Iterable[str]) -> dict[str, str]:
    """Parse a user's `key=value` pairs."""
    conditions = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value:
            raise InferdeckError(f"{pair!r} is not a condition. Write key=value, such as device=RTX 4090.")
        conditions[_check_key(key)] = value
    return conditions


def parse_pattern(pattern: str) -> str:
    """Check a name pattern such as `{model}-{_}-{quant}`, and return it without surrounding spaces."""
    pattern = pattern.strip()
    parts = _PLACEHOLDER.split(pattern)  # literal text and keys, alternating
    keys = list(map(_check_key, keys_of_pattern(pattern)))
    if pattern and (not keys or not all(keys) or re.search("[{}]", "".join(parts[::2]))):
        raise InferdeckError(f"{pattern!r} is not a name pattern. Put conditions in braces: {{model}}-{{_}}-{{quant}}.")
    if len(set(keys)) < len(keys):
        raise InferdeckError(f"{pattern!r} names a condition twice. Write {{_}} for a part to ignore.")
    if not all(parts[2:-1:2]):
        raise InferdeckError(f"{pattern!r} has two adjacent fields. Put the text that separates them in between.")
    return pattern


def keys_of_pattern(pattern: str) -> list[str]:
    return [key.strip() for key in _PLACEHOLDER.findall(pattern) if key != "_"]


def conditions_from_path(pattern: str, path: str) -> dict[str, str]:
    """Return the conditions that the pattern takes from a path, or none if it does not match.

    The pattern is matched against as many of the path's last components as it has itself, without the extension.
    """
    if not pattern:
        return {}
    parts = _PLACEHOLDER.split(pattern)
    tail = stem("/".join(path.split("/")[-1 - pattern.count("/") :]))
    if not tail.startswith(parts[0]) or not tail.endswith(parts[-1]) or tail.count("/") != pattern.count("/"):
        return {}
    # Match from the right, so that the first field may contain separators, as model names do.
    rest = tail[len(parts[0]) : len(tail) - len(parts[-1])]
    values = []
    for separator in reversed(parts[2:-1:2]):
        cut = rest.rfind(separator, 0, len(rest) - 1)
        values.append(rest[cut + len(separator) :])
        rest = rest[: max(cut, 0)]
    values.append(rest)
    if not all(value.strip() and "/" not in value for value in values):
        return {}
    return {key.strip(): value.strip() for key, value in zip(parts[1::2], reversed(values), strict=True) if key != "_"}


def stem(path: str) -> str:
    """The path without its extension, as a name pattern sees it."""
    return _EXTENSION.sub("", path, count=1)


def apply(reading: Reading, options: Options) -> Reading:
    """Apply the user's conditions. The path overrides the file, typed conditions override both, and edits win."""
    edits: dict[int, dict[str, str]] = {}
    for edit in options.edits:
        edits.setdefault(_find_edited_trial(edit, reading.trials), {}).update(edit.conditions)
    trials = []
    for position, trial in enumerate(reading.trials):
        conditions = trial.conditions | options.named | options.conditions | edits.get(position, {})
        conditions = {key: value for key, value in conditions.items() if value}
        trials.append(trial if conditions == trial.conditions else replace(trial, conditions=conditions))
    has_model = all("model" in trial.conditions for trial in trials)
    notes = [note for note in reading.notes if not (has_model and isinstance(note, MissingModelNote))]
    if options.pattern and not options.named:
        notes.insert(0, f"Its name does not match {options.pattern}, so it was read without the pattern.")
    return replace(reading, trials=trials, notes=notes)


def with_edits(options: Options, trials: Sequence[Trial], rows: Sequence[Mapping[str, str | None]]) -> Options:
    """Return options that give these trials, which were read with `options`, the conditions in `rows`."""
    changes = []
    for trial, row in zip(trials, rows, strict=True):
        wanted = {key: (value or "").strip() for key, value in row.items()}
        changes.append(
            {_check_key(key): value for key, value in wanted.items() if value != trial.conditions.get(key, "")}
        )
    shared = {key: value for key, value in changes[0].items() if all(change.get(key) == value for change in changes)}
    earlier_edits = {
        _find_edited_trial(edit, trials): edit.conditions for edit in with_conditions(options, shared).edits
    }
    edits = []
    for position, (trial, change) in enumerate(zip(trials, changes, strict=True)):
        if conditions := earlier_edits.get(position, {}) | {
            key: value for key, value in change.items() if key not in shared
        }:
            edits.append(Edit(position, next(iter(_anchors(trial)), ""), conditions))
    return replace(options, conditions=options.conditions | shared, edits=edits)


def with_conditions(options: Options, conditions: Mapping[str, str]) -> Options:
    """Add conditions for every trial to the options. They replace earlier edits of the same keys."""
    edits = []
    for edit in options.edits:
        if remaining := {key: value for key, value in edit.conditions.items() if key not in conditions}:
            edits.append(replace(edit, conditions=remaining))
    return replace(options, conditions=options.conditions | dict(conditions), edits=edits)


def move_edits(edits: Sequence[Edit], old: Sequence[Trial], new: Sequence[Trial]) -> list[Edit]:
    """Return the edits of a file's old trials as edits of its new ones. Both were read without any edits.

    Rows may have been inserted, so a trial is found by the conditions that tell it from the others in its file.
    """
    keys = {
        key
        for trials in (old, new)
        for key in {key for trial in trials for key in trial.conditions if key not in REPLICATE}
        if len({trial.conditions.get(key) for trial in trials}) > 1
    }

    def positions(trials: Sequence[Trial], like: Trial) -> list[int]:
        wanted = [like.conditions.get(key) for key in keys]
        return [index for index, trial in enumerate(trials) if list(map(trial.conditions.get, keys)) == wanted]

    moved = []
    for edit in edits:
        position = _find_edited_trial(edit, old)
        rank, matches = positions(old, old[position]).index(position), positions(new, old[position])
        if rank >= len(matches):
            raise RefusedError(
                f"The conditions of trial {position + 1} were edited, and the changed file no longer has that trial. "
                "Its earlier version is kept. Remove that from the study to take the new one."
            )
        moved.append(Edit(matches[rank], next(iter(_anchors(new[matches[rank]])), ""), edit.conditions))
    return moved


def _check_key(key: str) -> str:
    if key in LOCATIONS:
        raise InferdeckError(f"{key!r} names where a trial is stored, so it cannot be set as a condition.")
    if is_secret(key):
        raise InferdeckError(f"{key!r} looks like a secret, and secrets never become conditions.")
    return key


def _anchors(trial: Trial) -> list[str]:
    """Return the pointers that can identify a trial, the most stable first."""
    return [
        *(measurement.pointer for measurement in trial.measurements if measurement.origin == "stated"),
        *(series.pointer for series in trial.series),
        *(measurement.pointer for measurement in trial.measurements),
    ]


def _record_pointer(anchor: str) -> str:
    """Cut an anchor down to its record: `/0/ttft` to `/0`, and `line 7, ttft` to `line 7`."""
    return re.sub(r"(,? ?/[^/]*|, .*)$", "", anchor)


def _find_edited_trial(edit: Edit, trials: Sequence[Trial]) -> int:
    """Return the edited trial's present position: by its anchor, or else by another pointer into the same record."""
    for key in (str, _record_pointer):
        if edit.position < len(trials) and key(edit.anchor) in map(key, _anchors(trials[edit.position]) or [""]):
            return edit.position
        matches = [position for position, trial in enumerate(trials) if key(edit.anchor) in map(key, _anchors(trial))]
        if len(matches) == 1:
            return matches[0]
    raise RefusedError(f"The conditions of trial {edit.position + 1} were edited, and that trial is no longer found.")
