"""Inferdeck's own format, written by `inspect --json` or by hand."""

from collections.abc import Collection
from dataclasses import fields, replace

from ...schemas.errors import RefusedError
from ...schemas.metrics import metric
from ...schemas.records import KINDS, ORIGINS, STATUSES, Measurement, Series, Trial, TrialCaveat
from ...schemas.result_file import FORMAT
from ...schemas.stats import is_stat
from .. import limits
from ..extract.conditions import as_conditions
from ..extract.measurements import drop_missing
from ..parsing.document import Document
from ..parsing.fields import Field, root

NAME, VERSION = "inferdeck", 1


def recognises(document: Document) -> bool:
    return isinstance(document.json, dict) and str(document.json.get("format")).startswith("inferdeck.result/")


def read(document: Document) -> list[Trial]:
    file = root(document)
    if file["format"].value != FORMAT:
        raise RefusedError(f"It is in {file['format'].value}, and this Inferdeck reads {FORMAT}. Upgrade Inferdeck.")
    document.credit = file["credit"].text()
    for note in filter(None, (row.text() for row in file["notes"].rows())):
        document.note(note)
    if (reader := file["reader"].text()) not in (None, NAME):
        document.note(f"Converted from a {reader} file: the pointers refer to that original.")
    trials = file["trials"].required().rows()
    limits.TRIALS.check(len(trials))
    return list(map(_trial, trials))


def _trial(trial: Field) -> Trial:
    _note_unknown_fields(trial, Trial)
    measurements = drop_missing(*(_measurement(row) for row in trial["measurements"].rows()))
    seen = set()
    for measurement in measurements:
        if (measurement.metric, measurement.stat, measurement.basis) in seen:
            label = f"{measurement.metric} ({measurement.stat})"
            raise RefusedError(f"{trial.pointer} gives {label} twice. Make each run a trial of its own.")
        seen.add((measurement.metric, measurement.stat, measurement.basis))
    status = _one_of(trial["status"], STATUSES, "ok")
    series, caveats = list(map(_series, trial["series"].rows())), list(map(_caveat, trial["caveats"].rows()))
    return Trial(as_conditions(**trial["conditions"].members()), status, measurements, series, caveats)


def _caveat(caveat: Field) -> TrialCaveat:
    _note_unknown_fields(caveat, TrialCaveat)
    finding = caveat["finding"].required().text()
    if not finding:
        raise caveat["finding"].invalid("a sentence")
    metrics = [name for row in caveat["metrics"].rows() if (name := row.text())]
    return TrialCaveat(caveat["kind"].text() or "noted in the file", finding, caveat["remedy"].text() or "", metrics)


def _measurement(row: Field) -> Measurement | None:
    _note_unknown_fields(row, Measurement)
    name = row["metric"].required().text()
    if not name:
        raise row["metric"].invalid("a metric's name")
    if "value" not in row.value:
        row["value"].required()
    stat = row["stat"].text() or "value"
    if not is_stat(stat):
        raise row["stat"].invalid("value, mean, median, std, min, max or a percentile such as p99")
    unit = row["unit"].text() or metric(name).unit
    measurement = row["value"].measure(name, unit, stat, row["basis"].text())
    if measurement is None or row["pointer"].text() is None:
        return measurement
    # A converted file keeps the trace to its original.
    converted = measurement.unit != unit and row["raw"].value is None
    return replace(
        measurement,
        origin=_one_of(row["origin"], ORIGINS, "stated"),
        pointer=str(row["pointer"].value),
        raw=measurement.raw if converted else row["raw"].text(),
        raw_unit=measurement.raw_unit if converted else row["raw_unit"].text(),
    )


def _series(series: Field) -> Series:
    _note_unknown_fields(series, Series)
    columns = series["values"].required().members()
    values = {name: column.convert_list(name, metric(name).unit) for name, column in columns.items()}
    labels = {key: _texts(column) for key, column in series["labels"].members().items()}
    lines = [_positive_integer(row) for row in series["lines"].rows()]
    lengths = {name: len(column) for name, column in values.items()} | {key: len(labels[key]) for key in labels}
    lengths |= {"lines": len(lines)} if lines else {}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise RefusedError(f"{series.pointer}: the lists of a series must be equally long, but {counts}.")
    pointer = series["pointer"].text()
    pointers = as_conditions(**series["pointers"].members())
    if pointer is None:
        pointers = {name: f"{column.pointer}/*" for name, column in columns.items()} | pointers
    return Series(
        _one_of(series["kind"], KINDS, "request"),
        values,
        labels,
        pointer or series.pointer,
        series["basis"].text(),
        pointers,
        lines or None,
        as_conditions(**series["raw_units"].members()),
        None if series["length"].value is None else _positive_integer(series["length"]),
    )


def _texts(column: Field) -> list[str | None]:
    if isinstance(column.value, list) and {str}.issuperset(map(type, column.value)):
        return [text.strip() or None for text in column.value]
    return [row.text() for row in column.rows()]


def _positive_integer(row: Field) -> int:
    if not isinstance(row.value, int) or not 0 < row.value < 2**31:
        raise row.invalid("a whole number above zero")
    return int(row.value)


def _one_of(field: Field, allowed: Collection[str], default: str) -> str:
    text = (field.text() or default).lower()
    if text not in allowed:
        raise field.invalid(f"one of {', '.join(allowed)}")
    return text


def _note_unknown_fields(record: Field, kind: type[Trial | Measurement | Series | TrialCaveat]) -> None:
    """Note unknown fields. They may come from a later version, or be a typo such as `units` for `unit`."""
    known = {field.name for field in fields(kind)}
    for key in sorted(record.required().members().keys() - known):
        name = "caveat" if kind is TrialCaveat else kind.__name__.lower()
        record.document.note(f"Ignored the field {key!r}, which a {name} does not have.")
