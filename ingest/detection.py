"""Bytes to a reading: find the reader, run it, and apply the rules that hold for every format."""

import math
import re
import statistics
from dataclasses import replace

from ..schemas.conditions import LOCATIONS, PHASE, is_secret, phase_basis
from ..schemas.errors import RefusedError
from ..schemas.metrics import metric
from ..schemas.records import FAILURES, Measurement, Options, Reading, Series, Trial
from . import limits, overrides
from .formats import READERS, TOOLS, WHOLE
from .generic import reader as generic
from .parsing import tables
from .parsing.document import Document

MAX_NOTES = 50
_FIGURE = re.compile(r"\d\.\d|\d ?(ms|[KMG]i?B|tok|t/s)|\d[,;\t|] ?\d|\": ?\d|[=:] ?\d\d")


def read(content: bytes, options: Options | None = None, recall: generic.Recall | None = None) -> Reading:
    """Read a file by its content. The user's `options` override what it says."""
    options = options or Options()
    document, layout = Document(content), None
    whole = next((reader for reader in WHOLE if reader.recognises(document)), None)
    if readers := [whole] if whole else [reader for reader in TOOLS if reader.recognises(document)]:
        name, version = " + ".join(reader.NAME for reader in readers), max(reader.VERSION for reader in readers)
        trials = [trial for reader in readers for trial in reader.read(document)]
    elif inferred := generic.read(document, options.mapping, recall):
        name, version, (trials, layout) = generic.NAME, generic.VERSION, inferred
    else:
        raise RefusedError(_why_unread(document))
    if document.scan.leads or document.scan.values:
        document.note_broken_json()
    _within_limits(trials)
    trials = [_finish(trial, document) for trial in trials]
    notes = list(dict.fromkeys(document.notes))
    if not any(trial.measurements or trial.series or trial.status in FAILURES for trial in trials):
        last = f" {notes[-1]}" if notes else ""
        cause = f"It is in the {name} format, but holds no measurements.{last}"
        raise generic.UnmappedError(f"It holds no measurements.{last}", layout) if layout else RefusedError(cause)
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"{len(notes) - MAX_NOTES:,} more notes are left out."]
    return overrides.applied(Reading(name, version, trials, notes, document.credit, layout), options)


def _why_unread(document: Document) -> str:
    if not document.text.strip():
        return "It is empty, so it holds no measurements."
    if document.scan.faults and (document.scan.leads or document.scan.faults[0][0] < 50):
        return document.scan.faults[0][1]
    if skipped := [note for note in document.notes if "over the limit" in note]:
        return f"{skipped[0]} The rest holds no measurements."
    if not document.scan.leads and tables.lacks_header(document.lines):
        return (
            "It is a table with no header. Add a first line that names its columns, such as: quant, model_size_bytes."
        )
    formats = (
        f"Formats that can be read: {', '.join(reader.NAME for reader in READERS)}, and tables or records with names."
    )
    if document.json is None and len(_FIGURE.findall(document.text)) <= min(5, len(document.text) // 2000):
        return f"It holds no measurements: it is text with hardly a figure in it, like prose or code. {formats}"
    return f"It is in no known format, so no measurements were found in it. {formats}"


def _within_limits(trials: list[Trial]) -> None:
    limits.TRIALS.check(len(trials))
    series = [one for trial in trials for one in trial.series]
    names = {name for trial in trials for name in (*trial.conditions, *(one.metric for one in trial.measurements))}
    limits.NAMES.check(len(names.union(*(one.values for one in series), *(one.labels for one in series))))
    if labelled := [one for one in series if one.labels]:
        limits.LABEL_SETS.check(len({frozenset(one.labels) for one in labelled}))
        limits.VALUES.check(sum(len(one.labels) * len(column) for one in labelled for column in one.values.values()))


def _finish(trial: Trial, document: Document) -> Trial:
    conditions = {}
    for key, value in trial.conditions.items():
        if is_secret(key):
            document.note(f"{key!r} looks like a secret, so it is not a condition. The stored original still has it.")
        elif key in LOCATIONS:
            document.note(f"The condition {key!r} is named {key}_name here, since {key} says where a trial is stored.")
            conditions[f"{key}_name"] = value
        else:
            conditions[key] = value
    series = []
    for one in trial.series:
        values = {name: column for name, column in one.values.items() if any(v is not None for v in column)}
        series += [replace(one, values=values)] if values else []
    given: dict[tuple[str, str, str | None], Measurement] = {}
    for figure in trial.measurements:  # some tools state a figure twice, as `median` and `p50`
        given.setdefault((figure.metric, figure.stat, figure.basis), figure)
    computed = [one for one in _summaries(series) if (one.metric, one.stat, one.basis) not in given]
    return Trial(conditions, trial.status, [*given.values(), *computed], series)


def _summaries(series: list[Series]) -> list[Measurement]:
    """The mean and median of each sampled metric, for each phase apart, so that `results` holds every metric."""
    pools: dict[tuple[str, str | None], tuple[list[float], dict[str, None]]] = {}
    for one in series:
        for name, column in one.values.items():
            parts: dict[str | None, list[float | None]] = {} if PHASE in one.labels else {None: column}
            for phase, value in zip(one.labels.get(PHASE, ()), column, strict=False):
                parts.setdefault(phase, []).append(value)
            for phase, part in parts.items():
                if present := [value for value in part if value is not None]:
                    basis = phase_basis(phase, one.kind, one.basis) if phase else one.basis
                    values, pointers = pools.setdefault((name, basis), ([], {}))
                    values += present
                    pointers[one.pointers.get(name, one.pointer)] = None
    written = {name: unit for one in series for name, unit in one.raw_units.items()}
    return [
        Measurement(name, stat, value, unit, "computed", f"{stat}({places})", basis=basis)
        for (name, basis), (values, pointers) in pools.items()
        for unit, places in [(metric(name, written.get(name, "")).unit, _some(list(pointers)))]
        for stat in (("mean",) if metric(name).averaged else ("mean", "median"))
        if math.isfinite(value := _mean(values) if stat == "mean" else _median(values))
    ]


def _mean(values: list[float]) -> float:
    try:
        return statistics.fmean(values)
    except OverflowError:
        return math.inf


def _median(values: list[float]) -> float:
    if len(values) < 200_000:  # sorting these is quicker than importing Polars
        return statistics.median(values)
    import polars as pl

    return float(pl.select(pl.lit(pl.Series(values, dtype=pl.Float64)).median()).item())


def _some(pointers: list[str]) -> str:
    return ", ".join(pointers if len(pointers) <= 5 else [*pointers[:2], "…", pointers[-1]])
