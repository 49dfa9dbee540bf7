"""Inferdeck's own format, as `inspect --json` writes it or as a person does by hand."""

from collections.abc import Collection
from dataclasses import fields, replace

from ...schemas.errors import RefusedError
from ...schemas.metrics import metric
from ...schemas.records import KINDS, ORIGINS, STATUSES, Measurement, Series, Trial
from ...schemas.result import FORMAT
from ...schemas.stats import is_stat
from .. import limits
from ..parsing.document import Document
from ..parsing.fields import Field, measured, root, stated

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
    limits.TRIALS.check(len(trials := file["trials"].required().rows()))
    return list(map(_trial, trials))


def _trial(trial: Field) -> Trial:
    _note_unknown(trial, Trial)
    measurements = measured(*(_measurement(row) for row in trial["measurements"].rows()))
    seen = set()
    for one in measurements:
        if (one.metric, one.stat, one.basis) in seen:
            raise RefusedError(
                f"{trial.pointer} gives {one.metric} ({one.stat}) twice. Make each run a trial of its own."
            )
        seen.add((one.metric, one.stat, one.basis))
    status = _one_of(trial["status"], STATUSES, "ok")
    return Trial(
        stated(**trial["conditions"].members()), status, measurements, list(map(_series, trial["series"].rows()))
    )


def _measurement(row: Field) -> Measurement | None:
    _note_unknown(row, Measurement)
    name = row["metric"].required().text()
    if not name:
        raise row["metric"].wrong("a metric's name")
    if "value" not in row.value:
        row["value"].required()
    stat = row["stat"].text() or "value"
    if not is_stat(stat):
        raise row["stat"].wrong("value, mean, median, std, min, max or a percentile such as p99")
    unit = row["unit"].text() or metric(name).unit
    found = row["value"].measure(name, unit, stat, row["basis"].text())
    if found is None or row["pointer"].text() is None:
        return found
    # A converted file keeps the trace to its original.
    converted = found.unit != unit and row["raw"].value is None
    return replace(
        found,
        origin=_one_of(row["origin"], ORIGINS, "stated"),
        pointer=str(row["pointer"].value),
        raw=found.raw if converted else row["raw"].text(),
        raw_unit=found.raw_unit if converted else row["raw_unit"].text(),
    )


def _series(series: Field) -> Series:
    _note_unknown(series, Series)
    columns = series["values"].required().members()
    values = {name: column.amounts(name, metric(name).unit) for name, column in columns.items()}
    labels = {key: _texts(column) for key, column in series["labels"].members().items()}
    lines = [_line(row) for row in series["lines"].rows()]
    lengths = {name: len(column) for name, column in values.items()} | {key: len(labels[key]) for key in labels}
    lengths |= {"lines": len(lines)} if lines else {}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise RefusedError(f"{series.pointer}: the lists of a series must be equally long, but {found}.")
    pointer = series["pointer"].text()
    pointers = stated(**series["pointers"].members())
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
        stated(**series["raw_units"].members()),
        None if series["length"].value is None else _line(series["length"]),
    )


def _texts(column: Field) -> list[str | None]:
    if isinstance(column.value, list) and {str}.issuperset(map(type, column.value)):
        return [text.strip() or None for text in column.value]
    return [row.text() for row in column.rows()]


def _line(row: Field) -> int:
    if not isinstance(row.value, int) or not 0 < row.value < 2**31:
        raise row.wrong("a whole number above zero")
    return int(row.value)


def _one_of(field: Field, allowed: Collection[str], default: str) -> str:
    text = (field.text() or default).lower()
    if text not in allowed:
        raise field.wrong(f"one of {', '.join(allowed)}")
    return text


def _note_unknown(record: Field, kind: type[Trial | Measurement | Series]) -> None:
    """Later versions may add fields, so an unknown one is no error. But `units` for `unit` must not pass unseen."""
    known = {field.name for field in fields(kind)}
    for key in sorted(record.required().members().keys() - known):
        record.document.note(f"Ignored the field {key!r}, which a {kind.__name__.lower()} does not have.")
