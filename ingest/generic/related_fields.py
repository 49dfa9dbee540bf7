"""Corrects the guesses that depend on a file's other fields: duplicates, durations, verdicts and swept settings."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from ...schemas import units
from ...schemas.errors import RefusedError
from ...schemas.metrics import METRICS, TIME_FAMILIES, metric
from ...schemas.records import FieldMapping
from ..parsing.document import normalise_key
from . import field_names
from .mapping import as_float, is_missing, unit_of, unregistered_metric
from .record import Record

Mappings = dict[str, FieldMapping]

MAX_ROWS = 2000  # that a correction is based on

_TOTAL = re.compile("total|wall", re.I)
_RUN_LENGTH = re.compile(r"((total|test|benchmark|run) )?(duration|elapsed( time)?|time taken( for tests)?)")


def refine(mappings: Mappings, groups: Collection[list[Record]]) -> Mappings:
    """Return the guesses, corrected by what the other fields are."""
    mappings = mappings | _request_counts(mappings) | _verdicts(mappings, groups)
    for records in groups:
        names = dict.fromkeys(name for record in records[:MAX_ROWS] for name in record.cells)
        group = {name: mappings[name] for name in names}
        mappings = mappings | _run_durations(group) | _swept_settings(group, records[:MAX_ROWS])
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


def _swept_settings(mappings: Mappings, records: list[Record]) -> Mappings:
    """Take an unknown field of a few round fractions as a condition, if nothing else tells its rows apart."""
    conditions = [name for name, mapping in mappings.items() if mapping.role == "condition"]
    configurations = {tuple(str(row.cells[name].value) for name in conditions if name in row.cells) for row in records}
    results = [name for name, mapping in mappings.items() if mapping.name in METRICS and mapping.role == "measurement"]
    if len(configurations) == len(records) or not results:
        return {}
    before_results = list(mappings)[: list(mappings).index(results[0])]
    swept = {}
    for name, mapping in mappings.items():
        if mapping.role != "measurement" or mapping.unit or mapping.name in METRICS or field_names.is_metric(name):
            continue
        values = {as_float(record.cells[name].value) for record in records if _has_value(record, name)}
        step = 0.001 if name in before_results else 0.025
        if 1 < len(values) <= 20 and all(
            abs(math.remainder(value, step)) < 1e-9 for value in values if math.isfinite(value)
        ):
            remark = "Taken as a condition, since its round values tell the rows apart."
            swept[name] = FieldMapping(name, "condition", normalise_key(name), remark=remark, example=mapping.example)
    return swept
