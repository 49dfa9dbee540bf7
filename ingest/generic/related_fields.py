"""Corrects the guesses that depend on a file's other fields: duplicates, times, verdicts, counts and settings."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import takewhile

from ...schemas import units
from ...schemas.errors import RefusedError
from ...schemas.metrics import METRICS, TIME_FAMILIES, metric
from ...schemas.records import FieldMapping
from .. import field_names
from ..parsing.document import normalise_key
from .mapping import WHOLE_NUMBERS, are_round, as_float, is_missing, unit_of, unregistered_metric
from .record import Record

Mappings = dict[str, FieldMapping]

MAX_ROWS = 2000  # that a correction is based on

_TOTAL = re.compile("total|wall", re.I)
_NOTES = re.compile("notes?|remarks?|comments?|description", re.I)
_CLOCK = r"(?:.*\.)?(?:t_|ts_|time_|request_)?(?:{})(?:_time|_ts|_at|_timestamp)?(?:_(?:s|sec|ms|us|ns))?"
_START = re.compile(_CLOCK.format("start(ed)?|send|sent|submit(ted)?|arrival|begin"))
_FIRST_TOKEN = re.compile(_CLOCK.format("first(_token|_chunk)?"))
_END = re.compile(_CLOCK.format("end(ed)?|finish(ed)?|done|last_token"))
_COUNT = re.compile(r"count|tokens|chunks|chars|words|length", re.I)
_CELSIUS = re.compile(r"temp\w*[ _(]+(°|c\b|celsius)", re.I)
_RUN_LENGTH = re.compile(r"((total|test|benchmark|run) )?(duration|elapsed( time)?|time taken( for tests)?)")


def refine(mappings: Mappings, groups: Collection[list[Record]]) -> Mappings:
    """Return the guesses, corrected by what the other fields are."""
    mappings = mappings | _request_counts(mappings) | _verdicts(mappings, groups)
    for records in groups:
        names = dict.fromkeys(name for record in records[:MAX_ROWS] for name in record.cells)
        group = {name: mappings[name] for name in names}
        for correct in (_clock_readings, _measured_counts, _round_settings, _speeds_over_total_time, _swept_settings):
            group |= correct(group, records[:MAX_ROWS])
        mappings |= group | _run_durations(group)
    return mappings


def resolve_duplicates(mappings: list[FieldMapping], records: list[Record], user_fields: set[str]) -> Mappings:
    """Settle which of the fields that would be the same metric or condition keeps that name."""
    by_target: dict[tuple[str, str, str, bool], list[FieldMapping]] = {}
    lists = {name for record in records[:MAX_ROWS] for name, cell in record.cells.items() if type(cell.value) is list}
    for mapping in mappings:
        if mapping.role in ("measurement", "condition"):
            by_target.setdefault((mapping.role, mapping.name, mapping.stat, mapping.field in lists), []).append(mapping)
    resolved: Mappings = {}
    for rivals in (rivals for rivals in by_target.values() if len(rivals) > 1):
        shared = [
            present
            for record in records
            if len(present := [rival for rival in rivals if _has_value(record, rival.field)]) > 1
        ]
        mapped = [rival for rival in rivals if rival.field in user_fields]
        if shared and len(mapped) > 1:
            raise RefusedError(
                f"{mapped[0].field} and {mapped[1].field} are both mapped to {mapped[0].name}. Change one of them."
            )
        if rivals[0].role == "condition" and _have_same_text(rivals, records):
            continue
        if not shared:
            continue  # such as `ttft s` in one row and `ttft ms` in the next
        if not mapped and rivals[0].role == "measurement" and _agree(rivals, records[:MAX_ROWS]):
            remark = f"It repeats {rivals[0].field}, so it is not read."
            resolved |= {rival.field: FieldMapping(rival.field, "ignore", remark=remark) for rival in rivals[1:]}
            continue
        certain = [rival for rival in rivals if not _is_assumed(rival)]
        winners = mapped or (certain if len(certain) == 1 else [])
        resolved |= {rival.field: _under_own_name(rival) for rival in rivals if rival not in winners}
    return resolved


def _has_value(record: Record, field: str) -> bool:
    return field in record.cells and not is_missing(record.cells[field].value)


def _have_same_text(rivals: Sequence[FieldMapping], records: list[Record]) -> bool:
    return all(
        len({str(record.cells[rival.field].value) for rival in rivals if rival.field in record.cells}) < 2
        for record in records
    )


def _agree(rivals: Sequence[FieldMapping], records: list[Record]) -> bool:
    """Whether the first field has every value of the others, to within their rounding."""
    for record in records:
        values = [_in_base_unit(record, rival) for rival in rivals]
        for value in values[1:]:
            if value is not None and (values[0] is None or not math.isclose(value, values[0], rel_tol=0.02)):
                return False
    return not any(isinstance(cell.value, list) for name, cell in records[0].cells.items() if name == rivals[0].field)


def _in_base_unit(record: Record, mapping: FieldMapping) -> float | None:
    if not _has_value(record, mapping.field):
        return None
    value = record.cells[mapping.field].value
    unit = unit_of(value) or mapping.unit
    return as_float(value) * (units.factor(unit, units.base_unit(unit)) or 1)


def _is_assumed(mapping: FieldMapping) -> bool:
    if mapping.role == "condition":
        return bool(mapping.remark) or "." in mapping.field
    match = field_names.metric_of(mapping.field, mapping.unit or None)
    return bool(match and match[1])


def _under_own_name(mapping: FieldMapping) -> FieldMapping:
    if mapping.role == "condition":
        return replace(mapping, name=normalise_key(mapping.field), remark="")
    return unregistered_metric(mapping.field, mapping.unit, f"another field may be {mapping.name} too", mapping.example)


def _request_counts(mappings: Mappings) -> Mappings:
    """Beside a count of requests, a `failed` of 0 or 1 is a count too."""
    if not any(
        field_names.request_count(name) or (entry.role == "status" and entry.name) for name, entry in mappings.items()
    ):
        return {}
    return {
        name: replace(mapping, name="failed")
        for name, mapping in mappings.items()
        if mapping.role == "status" and name.rpartition(".")[2].lower() == "failed" and mapping.example.isdecimal()
    }


def _verdicts(mappings: Mappings, groups: Collection[list[Record]]) -> Mappings:
    """Beside a target, PASS and FAIL say whether it was met, not whether the run finished."""
    if not any(field_names.TARGET.search(name) for name in mappings):
        return {}
    verdicts = {}
    for name, mapping in mappings.items():
        if mapping.role == "status":
            cells = (record.cells[name] for records in groups for record in records if name in record.cells)
            if {str(cell.value).lower() for cell in cells} <= {"pass", "fail", "passed", "✅", "❌", "✓", "✗", ""}:
                remark = "Taken to say whether a target was met, not whether the run failed."
                verdicts[name] = replace(mapping, role="ignore", remark=remark)
    return verdicts


def _run_durations(mappings: Mappings) -> Mappings:
    """Read a total time as the run's duration, not a request's latency, if the record covers many requests."""
    covers_many = any(
        mapping.name == "request_throughput"
        or field_names.request_count(name)
        or (mapping.stat != "value" and metric(mapping.name).family in TIME_FAMILIES)
        for name, mapping in mappings.items()
    )
    totals = [
        mapping
        for name, mapping in mappings.items()
        if mapping.role == "measurement"
        and mapping.stat == "value"
        and units.base_unit(mapping.unit) == "ms"
        and (
            (mapping.name == "e2e" and _is_total(name, mappings))
            or _RUN_LENGTH.fullmatch(field_names.parse(name).phrases[0])
        )
    ]
    remark = "Taken as duration: the time of the whole run, since the record covers many requests."
    return {entry.field: replace(entry, name="duration", remark=remark) for entry in totals if covers_many}


def _is_total(name: str, mappings: Mappings) -> bool:
    """`total_latency` beside statistics of ITL is still one request's, unless the record counts requests."""
    counts = any(
        entry.name == "request_throughput" or field_names.request_count(key) for key, entry in mappings.items()
    )
    return bool(_TOTAL.search(name)) and (counts or "latency" not in name.lower())


def _clock_readings(mappings: Mappings, records: list[Record]) -> Mappings:
    """Leave out a request's start and end, and a first token's time that lies between them, which is no TTFT."""
    start, first, end = (
        next((name for name in mappings if pattern.fullmatch(normalise_key(name))), "")
        for pattern in (_START, _FIRST_TOKEN, _END)
    )
    if not start or not end:
        return {}
    names = [start, first, end] if first else [start, end]
    complete = (record for record in records if all(_has_value(record, name) for name in names))
    rows = [[as_float(record.cells[name].value) for name in names] for record in complete]
    rows = [row for row in rows if row[-1]]  # a failed request may end at 0
    if not rows or any(row[0] > row[-1] for row in rows):
        return {}
    if not any(row[0] for row in rows) or any(row != sorted(row) for row in rows if all(row)):
        names = [start, end]
    remark = "It is the reading of a clock, not a duration, so it is not read."
    return {
        name: FieldMapping(name, "ignore", remark=remark, example=mappings[name].example)
        for name in names
        if mappings[name].role == "measurement"
    }


def _measured_counts(mappings: Mappings, records: list[Record]) -> Mappings:
    """Whole numbers that vary and are not round were measured, if they count something or follow a result."""
    before_results = _before_results(mappings)
    measured = {}
    for name, mapping in mappings.items():
        is_candidate = mapping.remark == WHOLE_NUMBERS and not name.lower().startswith("max")
        if is_candidate and (name not in before_results or _COUNT.search(name)):
            values = _numbers(name, records)
            if len(values) > 1 and any(value > 16 and value % 4 and value % 10 for value in values):
                measured[name] = unregistered_metric(name, "", "its unit or meaning is unknown", mapping.example)
    return measured


def _round_settings(mappings: Mappings, records: list[Record]) -> Mappings:
    """Round numbers of tokens that come before the results, such as `image tokens`, were set and not measured."""
    remark = "Taken as a condition, since its values are round."
    return {
        name: FieldMapping(name, "condition", normalise_key(name), remark=remark, example=mapping.example)
        for name in _before_results(mappings)
        if (mapping := mappings[name]).unit == "tokens" and mapping.name not in METRICS and not _TOTAL.search(name)
        if len(values := _numbers(name, records)) > 1 and are_round(list(values))
    }


def _speeds_over_total_time(mappings: Mappings, records: list[Record]) -> Mappings:
    """A `total tok/s` below the decoding speed is the reply's tokens over the total time, and counts no prompt."""
    fields = {mapping.name: name for name, mapping in mappings.items() if mapping.role == "measurement"}
    total, decode = fields.get("total_throughput", ""), fields.get("decode_throughput", "")
    rows = [record.cells for record in records if _has_value(record, total) and _has_value(record, decode)]
    if not rows or any(as_float(row[total].value) > as_float(row[decode].value) for row in rows):
        return {}
    reason = f"it is below {decode}, so it may not count the prompt"
    return {total: unregistered_metric(total, mappings[total].unit, reason, mappings[total].example)}


def _before_results(mappings: Mappings) -> list[str]:
    """Return the fields before the first registered metric, or all if there is none."""
    return list(takewhile(lambda name: not _is_result(mappings[name]), mappings))


def _is_result(mapping: FieldMapping) -> bool:
    return mapping.role == "measurement" and mapping.name in METRICS


def _numbers(field: str, records: list[Record]) -> set[float]:
    return {as_float(record.cells[field].value) for record in records if _has_value(record, field)}


def _swept_settings(mappings: Mappings, records: list[Record]) -> Mappings:
    """Take a field of a few round fractions, or of a few notes, as a condition if nothing else tells rows apart."""
    conditions = [name for name, mapping in mappings.items() if mapping.role == "condition"]
    configurations = {tuple(str(row.cells[name].value) for name in conditions if name in row.cells) for row in records}
    if len(configurations) == len(records) or not any(map(_is_result, mappings.values())):
        return {}
    before_results = _before_results(mappings)
    swept = {}
    for name, mapping in mappings.items():
        if mapping.role == "ignore" and _NOTES.fullmatch(name):
            texts = {str(record.cells[name].value) for record in records if name in record.cells}
            if 1 < len(texts) <= 20 and max(map(len, texts)) <= 80:
                remark = "Taken as a condition, since only it tells some rows apart."
                swept[name] = replace(mapping, role="condition", name=normalise_key(name), remark=remark)
        if mapping.role != "measurement" or mapping.unit or mapping.name in METRICS or field_names.is_metric(name):
            continue
        values = set() if _CELSIUS.search(name) else _numbers(name, records)
        step = 0.001 if name in before_results else 0.025
        if 1 < len(values) <= 20 and all(
            abs(math.remainder(value, step)) < 1e-9 for value in values if math.isfinite(value)
        ):
            remark = "Taken as a condition, since its round values tell the rows apart."
            swept[name] = FieldMapping(name, "condition", normalise_key(name), remark=remark, example=mapping.example)
    return swept
