"""Reading a file of no known format: its records, what their fields mean, and the trials that they make."""

import hashlib
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from ...schemas import units
from ...schemas.errors import RefusedError
from ...schemas.metrics import METRICS, TIME_FAMILIES, metric
from ...schemas.records import FieldMapping, Layout, Measurement, Series, Trial
from .. import limits, serving
from ..parsing import numbers
from ..parsing.document import Document, fold
from ..parsing.fields import Field, derived, located, measured, setting, stated
from ..parsing.tables import FAILURE, is_figure
from . import field_names, mapping, shapes, statuses
from .shapes import Record

NAME, VERSION = "inferred", 1

_PLAIN = re.compile(r"[0-9]{1,20}(\.[0-9]+)?")

Recall = Callable[[str], Mapping[str, str]]  # the mapping remembered for a shape


class UnmappedError(RefusedError):
    """A file has records, but nothing says that any of their fields is a measurement."""

    def __init__(self, message: str, layout: Layout) -> None:
        super().__init__(message)
        self.layout = layout


def read(document: Document, given: Mapping[str, str], recall: Recall | None) -> tuple[list[Trial], Layout] | None:
    """None if the file has no records with a number in them."""
    groups = shapes.find(document)
    columns: dict[str, list[object]] = {}
    for record in (record for records in groups.values() for record in records):
        for name, cell in record.cells.items():
            columns.setdefault(name, []).append(cell.value)
    limits.NAMES.check(len(columns))
    shape = hashlib.sha256("\n".join(sorted(map(fold, columns))).encode()).hexdigest()[:16]
    remembered = recall(shape) if recall and columns else {}
    asked = {fold(field): target for field, target in (*remembered.items(), *given.items())}
    chosen = {name: asked[fold(name)] for name in columns if fold(name) in asked}
    if kept := [f"{name}={chosen[name]}" for name in chosen if fold(name) not in map(fold, given)]:
        document.note(f"Used the mapping remembered for files with these fields: {', '.join(kept)}.")

    found = mapping.in_context({name: mapping.guess(name, values) for name, values in columns.items()})
    guessed = Layout(shape, list(found.values()), {})
    try:
        found |= {name: mapping.mapped(found[name], target) for name, target in chosen.items()}
        for records in groups.values():
            together = dict.fromkeys(name for record in records for name in record.cells)
            found |= {use.field: use for use in mapping.without_twins([found[name] for name in together], set(chosen))}
    except RefusedError as error:
        raise UnmappedError(str(error), guessed) from error
    layout = Layout(shape, list(found.values()), chosen)
    if not _holds_results(layout, sum(len(rows) for group, rows in groups.items() if "/" not in group)):
        if numeric := [use.field for use in found.values() if is_figure(use.example)]:
            cause = f"It holds no measurements that can be told by name. Its numbers: {', '.join(numeric[:12])}."
            raise UnmappedError(f"{cause} If one is a result, map it: --map FIELD=METRIC:UNIT.", layout)
        return None
    _note_remarks(document, layout)
    return [
        trial for trial in _trials(groups, found) if trial.measurements or trial.series or trial.status != "ok"
    ], layout


def _holds_results(layout: Layout, rows: int) -> bool:
    """A lone object may be a program's settings, so one of its names must say that it is a result. Rows need not."""
    figures = [use for use in layout.uses if use.role == "measurement"]
    if (
        rows <= 1
        and not layout.mapping
        and all(use.field.lower().startswith("max") and use.name == "e2e" for use in figures)
    ):
        return False  # a limit, such as max_latency_ms
    named = (
        use.name in METRICS or use.unit or field_names.MEASURED.search(use.field) or use.field in layout.mapping
        for use in figures
    )
    return any(named) or (bool(figures) and rows > 1)


def _note_remarks(document: Document, layout: Layout) -> None:
    by_remark: dict[str, list[str]] = {}
    for use in layout.uses:
        if use.remark:
            by_remark.setdefault(use.remark, []).append(use.field)
        elif use.role == "measurement" and use.name not in METRICS:
            document.note(f"{use.name} is not in the registry, so it has no direction.")
    for remark, fields in by_remark.items():
        document.note(f"{', '.join(fields[:20])}{' and more' * (len(fields) > 20)}: {remark}")
    if asking := [use for use in layout.uses if use.role == "measurement" and use.remark and use.name not in METRICS]:
        use = asking[0]
        example = f"{use.field}={field_names.likely_metric(use.field) or 'METRIC'}:{use.unit or 'UNIT'}"
        document.note(f"What does {use.field} measure? Correct its field, or use --map '{example}'.")


def _trials(groups: dict[str, list[Record]], found: dict[str, FieldMapping]) -> list[Trial]:
    single: list[Trial] = []
    sampled: list[Trial] = []
    for records in groups.values():
        by_conditions: dict[tuple[tuple[str, str], ...], list[Record]] = {}
        conditions = [_conditions(record, found) for record in records]
        for record, mine in zip(records, conditions, strict=True):
            by_conditions.setdefault(tuple(mine.items()), []).append(record)
        if _are_requests(records, found, len(by_conditions)):
            limits.CELLS.check(len(records) * len({name for record in records for name in record.cells}))
            records[0].place.document.note("Rows that share their conditions were taken as the requests of one trial.")
            sampled += [_of_requests(dict(mine), rows, found) for mine, rows in by_conditions.items()]
        else:
            limits.TRIALS.check(len(single) + len(records))
            single += [_of_record(mine, record, found) for record, mine in zip(records, conditions, strict=True)]
    if len(sampled) == 1 and len(single) == 1 and single[0].conditions.items() <= sampled[0].conditions.items():
        summary, requests = single[0], sampled[0]  # a run's summary, beside its requests
        return [replace(requests, measurements=summary.measurements + requests.measurements)]
    return single + sampled


def _conditions(record: Record, found: dict[str, FieldMapping]) -> dict[str, str]:
    cells = ((found[name], cell) for name, cell in record.cells.items() if found[name].role == "condition")
    # For a quantisation and its like, None is a value: the baseline.
    spelled = {use.name: "none" if cell.value == "None" else setting(cell) for use, cell in cells}
    return stated(**spelled)


def _are_requests(records: list[Record], found: dict[str, FieldMapping], configurations: int) -> bool:
    fields = [found[name] for name in {name for record in records[:100] for name in record.cells}]
    figures = [use for use in fields if use.role == "measurement"]
    timed = any(metric(use.name).family in TIME_FAMILIES or use.name.endswith(mapping.UNITLESS) for use in figures)
    numbered = any(field_names.IDENTIFIER.fullmatch(use.field) for use in fields)
    listed = any(isinstance(cell.value, list) for record in records for cell in record.cells.values())
    plain = not listed and all(use.stat == "value" for use in figures)
    return timed and plain and len(records) >= (2 if numbered else 3) * configurations


def _of_record(conditions: dict[str, str], record: Record, found: dict[str, FieldMapping]) -> Trial:
    measurements, series = [], []
    for name, cell in record.cells.items():
        if (use := found[name]).role != "measurement":
            continue
        if not isinstance(cell.value, list):
            measurements += _measure(cell, use)
            continue
        values = [_value(one, use) for one in cell.rows()]
        places, raw_units = {use.name: f"{cell.pointer}/*"}, {use.name: use.unit}
        series.append(Series("request", {use.name: values}, {}, cell.pointer, pointers=places, raw_units=raw_units))
    if not (failure := statuses.failure(record, found)):
        return Trial(conditions, "ok", measurements + _nll(measurements), series)
    if measurements and not any(
        found[name].role == "status" and statuses.fails(name, c) for name, c in record.cells.items()
    ):
        return Trial(conditions, "partial", measurements, series)  # one cell says OOM, and the others have figures
    if measurements or series:
        record.place.document.note(
            f"The run at {record.place.pointer or 'the top'} is marked as failed, so its figures are not read."
        )
    return Trial(conditions, failure)


def _of_requests(conditions: dict[str, str], rows: list[Record], found: dict[str, FieldMapping]) -> Trial:
    mine = [found[name] for name in dict.fromkeys(name for row in rows for name in row.cells)]
    figures = [use for use in mine if use.role == "measurement"]
    failed = [bool(statuses.failure(row, found)) for row in rows]
    for use in (use for use in figures if use.name == "ttft"):
        zeros = [use.field in row.cells and setting(row.cells[use.field]) == "0" for row in rows]
        if not all(zeros) and any(zero and not bad for zero, bad in zip(zeros, failed, strict=True)):
            rows[0].place.document.note(f"Requests whose {use.field} is 0 were taken as failed.")
            failed = [zero or bad for zero, bad in zip(zeros, failed, strict=True)]
    cells = [{} if bad else row.cells for row, bad in zip(rows, failed, strict=True)]
    values = {use.name: [_value(row.get(use.field), use) for row in cells] for use in figures}
    series = Series("request", values, raw_units={use.name: use.unit for use in figures})
    marked = any(failed) or any(use.role == "status" for use in mine)
    series = _placed([row.place for row in rows], serving.with_errors(series, failed) if marked else series, figures)
    trial = Trial(conditions, "ok", [], [series])
    return serving.counted_outcome(trial, failed, series.pointer) if marked else trial


def _placed(rows: list[Field], series: Series, figures: list[FieldMapping]) -> Series:
    """Rows of an array keep their positions, with gaps for other trials' rows, so that a pointer finds each."""
    array, _, last = rows[-1].pointer.rpartition("/")
    if not rows[0].line and last.isdecimal() and int(last) < 100 * len(rows):
        index = {row.pointer: position for position, row in enumerate(rows)}
        every = [Field(None, f"{array}/{position}", rows[0].document) for position in range(int(last) + 1)]
        if sum(row.pointer in index for row in every) == len(rows):
            spread = {
                name: [column[index[row.pointer]] if row.pointer in index else None for row in every]
                for name, column in series.values.items()
            }
            rows, series = every, replace(series, values=spread, length=len(rows))
    return located(rows, series, {use.name: use.field for use in figures})


def _value(cell: Field | None, use: FieldMapping) -> float | None:
    """A sample. Nearly all are plain positive numbers, which need none of the checks of `_measure`."""
    if cell is None:
        return None
    own = metric(use.name, use.unit).unit
    if (
        own not in ("ratio", "")
        and not mapping.unit_of(use.example)
        and _PLAIN.fullmatch(text := str(cell.value))
        and (number := float(text))
    ):
        return number * (units.factor(use.unit, own) or 1)
    return next((one.value for one in _measure(cell, use)), None)


def _measure(cell: Field, use: FieldMapping) -> list[Measurement]:
    """The cell's figure, and the spread if it has a ± after it."""
    unit, spread, bare = use.unit, None, not mapping.unit_of(cell.value)
    if isinstance(cell.value, bool | list) or (isinstance(cell.value, str) and FAILURE.fullmatch(cell.value)):
        return []
    if isinstance(cell.value, str) and not numbers.NOT_FINITE.fullmatch(text := cell.value.strip()):
        if not is_figure(text) or not (parts := numbers.quantity(text)):
            if text.lower() not in numbers.BLANK:
                cell.document.note(f"{cell.pointer} is {text[:40]!r}, which is no number, so it counts as missing.")
            return []
        # The first cell's unit is the field's, which the user may have corrected. Another unit speaks for itself.
        if (own := mapping.unit_of(text)) not in (None, mapping.unit_of(use.example)):
            unit = own or unit
        cell, spread = cell.part(parts.number), cell.part(parts.spread)
    if bare and cell.number() and (written := mapping.unit_of(use.example)):
        cell.document.note(
            f"{cell.pointer} has no unit, where {use.field} has {written} elsewhere, so it counts as missing."
        )
        return []
    if units.base_unit(unit) != units.base_unit(use.unit):
        cell.document.note(f"{cell.pointer} is in {unit}, unlike the rest of {use.field}, so it counts as missing.")
        return []
    found = measured(cell.measure(use.name, unit, use.stat))
    if found and found[0].value == 0 and use.name in ("ttft", "e2e", "tpot") and use.stat != "std":
        cell.document.note(f"{use.field} is 0 in places. Nothing takes no time, so those count as missing.")
        return []
    if spread and spread.value and use.stat in ("value", "mean"):
        cell.document.note(
            f"{use.field}: what follows ± is not read, as it may be a deviation, an error or an interval."
        )
    if found and unit != use.unit and use.name not in METRICS:
        scale = (units.factor(unit, units.base_unit(unit)) or 1) / (units.factor(use.unit, units.base_unit(unit)) or 1)
        value = found[0].value * scale
        return [replace(found[0], value=value, unit=use.unit)] if math.isfinite(value) else []
    return found


def _nll(measurements: list[Measurement]) -> list[Measurement]:
    given = {one.metric: one for one in measurements if one.stat == "value"}
    if "nll" in given or "perplexity" not in given or given["perplexity"].value <= 0:
        return []
    return measured(derived("nll", math.log(given["perplexity"].value), f"ln({given['perplexity'].pointer})"))
