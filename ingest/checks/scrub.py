"""Removes secrets and control characters from all the text that a reader took from a file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from ...schemas.conditions import TEXT_LABELS
from ...schemas.records import Measurement, Series, Trial, TrialCaveat
from ...schemas.safe_text import is_safe, safe

_Value = TypeVar("_Value")


def scrub_trial(trial: Trial) -> Trial:
    """Return the trial with safe conditions, names, pointers, labels and caveats."""
    texts = [*trial.conditions, *trial.conditions.values()]
    texts += {
        text for entry in trial.measurements for text in (entry.metric, entry.unit, entry.pointer, entry.basis or "")
    }
    texts += [text for caveat in trial.caveats for text in (caveat.kind, *caveat.metrics)]
    sentences = (text for caveat in trial.caveats for text in (caveat.finding, caveat.remedy))
    if not trial.series and all(map(is_safe, sentences)) and is_safe(" , ".join(texts)):  # nearly all are
        return trial
    return replace(
        trial,
        conditions={safe(key): text for key, value in trial.conditions.items() if (text := safe(value))},
        measurements=list(map(_measurement, trial.measurements)),
        series=list(map(_series, trial.series)),
        caveats=list(map(_caveat, trial.caveats)),
    )


def scrub_note(note: str) -> str:
    """Return a safe note of the same kind."""
    return note if is_safe(note) else type(note)(safe(note))


def _measurement(entry: Measurement) -> Measurement:
    changes: dict[str, Any] = {
        name: safe(text) for name, text in vars(entry).items() if isinstance(text, str) and not is_safe(text)
    }
    return replace(entry, **changes) if changes else entry


def _series(series: Series) -> Series:
    names = [series.pointer, series.basis or "", *series.values, *series.pointers.values(), *series.raw_units.values()]
    if not series.labels and is_safe(" , ".join(names)):
        return series
    return replace(
        series,
        values=_safe_keys(series.values),
        labels={safe(key): _labels(column, key in TEXT_LABELS) for key, column in series.labels.items()},
        pointer=safe(series.pointer),
        basis=series.basis and safe(series.basis),
        pointers={safe(name): safe(pointer) for name, pointer in series.pointers.items()},
        raw_units={safe(name): safe(unit) for name, unit in series.raw_units.items()},
    )


def _labels(column: list[str | None], multiline: bool) -> list[str | None]:
    changed = {text: safe(text, multiline=multiline) for text in set(column) if text and not is_safe(text)}
    return [text and changed.get(text, text) for text in column] if changed else column


def _caveat(caveat: TrialCaveat) -> TrialCaveat:
    return TrialCaveat(safe(caveat.kind), safe(caveat.finding), safe(caveat.remedy), list(map(safe, caveat.metrics)))


def _safe_keys(mapping: Mapping[str, _Value]) -> dict[str, _Value]:
    return {safe(key): value for key, value in mapping.items()}
