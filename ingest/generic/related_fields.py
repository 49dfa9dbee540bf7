"""Corrects the guesses that depend on a file's other fields: duplicates, times, verdicts, counts and settings."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from ...schemas import units
from ...schemas.errors import RefusedError
from ...schemas.metrics import METRICS, TIME_FAMILIES, metric
from ...schemas.records import FieldMapping, TrialCaveat
from .. import field_names
from ..parsing.document import normalise_key
from . import settings, speeds
from .columns import MAX_ROWS, Columns, Mappings
from .mapping import basis_of, is_missing, unit_of, unregistered_metric
from .record import Record

_TOTAL = re.compile("total|wall", re.I)
_CLOCK = r"(?:.*\.)?(?:t_|ts_|time_|request_)?(?:{})(?:_time|_ts|_at|_timestamp)?(?:_(?:s|sec|ms|us|ns))?"
_START = re.compile(_CLOCK.format("start(ed)?|send|sent|submit(ted)?|arrival|begin"))
_FIRST_TOKEN = re.compile(_CLOCK.format("first(_token|_chunk)?"))
_END = re.compile(_CLOCK.format("end(ed)?|finish(ed)?|done|last_token"))
_WHOLE_TIME = re.compile(
    r"(total|test|benchmark|run|total wall)( time)?"
    r"|((total|test|benchmark|run) )?(duration|elapsed( time)?|time taken( for tests)?)"
)
_PEAK_MEMORY = re.compile(r"peak mem(ory)?( usage| used)?|mem(ory)? peak")
_MEMORY_PLACES = {  # a metric, and the devices and engines on which a script's peak memory is usually that
    "vram_peak_allocated": re.compile(
        r"(?i)cuda|nvidia|geforce|tesla|radeon|mlx|(?<![a-z\d])(rtx|gtx|[ahbv][12]00|a10g?|a40|a6000|l4|l40s?|t4|mi\d{3})"
    ),
    "ram_peak": re.compile(r"(?i)(?<![a-z])(cpu|xeon|epyc|raspberry)"),
}
_ASSUMED_LATENCY = TrialCaveat(
    "assumed metric",
    "Its end-to-end time is a field that names only a statistic.",
    "Map the field to confirm or correct its metric.",
    ["e2e"],
)


def refine(mappings: Mappings, groups: dict[str, list[Record]]) -> Mappings:
    """Return the guesses, corrected by what the other fields are."""
    mappings = mappings | _request_counts(mappings) | _verdicts(mappings, groups.values())
    parents = {group.rpartition("/")[0] for group in groups if "/" in group}
    readings: dict[str, list[FieldMapping]] = {}  # of each field, in each group that has it
    for group, records in groups.items():
        columns = Columns(records, mappings)
        columns.mappings |= _clock_readings(columns)
        columns.mappings |= settings.refine(columns, readings)
        mappings |= columns.mappings
        columns.mappings |= _whole_times(columns, has_parts=group in parents)
        totals = speeds.name_totals(columns)
        columns.mappings |= totals
        mappings |= totals
        for correct in (speeds.name_time_units, speeds.name_speeds, _bare_statistics, _capacities, _peak_memory):
            columns.mappings |= correct(columns)
        for name, mapping in columns.mappings.items():
            readings.setdefault(name, []).append(mapping)
    return mappings | {name: _reconcile(mappings[name], readings[name]) for name in readings}


def _reconcile(guess: FieldMapping, readings: list[FieldMapping]) -> FieldMapping:
    """Choose one meaning for a field that several tables have. Evidence beats an assumption; a conflict gives none."""
    named = [reading for reading in readings if reading != guess or reading.name in METRICS]
    named = [reading for reading in named if reading.role == guess.role == "measurement"]
    best = [reading for reading in named if not reading.caveat] or named
    if len({(reading.name, reading.unit) for reading in best}) > 1:
        return unregistered_metric(
            guess.field, guess.unit, "it means different things in different places", guess.example
        )
    return best[0] if best else guess


def resolve_duplicates(mappings: list[FieldMapping], records: list[Record], user_fields: set[str]) -> Mappings:
    """Settle which of the fields that would be the same metric or condition keeps that name."""
    by_target: dict[tuple[object, ...], list[FieldMapping]] = {}
    lists = {name for record in records[:MAX_ROWS] for name, cell in record.cells.items() if type(cell.value) is list}
    for mapping in mappings:
        if mapping.role in ("measurement", "condition"):
            target = (mapping.role, mapping.name, mapping.stat, basis_of(mapping), mapping.field in lists)
            by_target.setdefault(target, []).append(mapping)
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
        if not mapped and rivals[0].role == "measurement" and _agree(rivals, records):
            remark = f"It repeats {rivals[0].field}, so it is not read."
            resolved |= {rival.field: FieldMapping(rival.field, "ignore", remark=remark) for rival in rivals[1:]}
            continue
        certain = [rival for rival in rivals if not _is_assumed(rival)]
        winners = mapped or (certain if len(certain) == 1 else [])
        if not winners and rivals[0].name == "date":  # when it ran, rather than when its code was written
            winners = [min(rivals, key=lambda rival: "commit" in rival.field.lower())]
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
    columns = Columns(records, {rival.field: rival for rival in rivals})
    first, *others = (columns.numbers(rival.field) for rival in rivals)
    pairs = (pair for other in others for pair in zip(first, other, strict=True))
    is_list = any(isinstance(cell.value, list) for name, cell in records[0].cells.items() if name == rivals[0].field)
    return not is_list and all(math.isnan(value) or math.isclose(value, own, rel_tol=0.02) for own, value in pairs)


def _is_assumed(mapping: FieldMapping) -> bool:
    if mapping.role == "condition":
        return bool(mapping.remark) or "." in mapping.field
    match = field_names.metric_of(mapping.field, mapping.unit or None)
    return bool(match and match[1])


def _under_own_name(mapping: FieldMapping) -> FieldMapping:
    if mapping.name == "date" and mapping.remark:  # under any other name, it would split repeats
        return replace(mapping, role="ignore", name="", remark="")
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


def _whole_times(columns: Columns, has_parts: bool) -> Mappings:
    """Read a total time as a run's duration if the record covers many requests, or else beside a TTFT as e2e."""
    mappings = columns.mappings
    counts_requests = any(
        entry.name == "request_throughput" or field_names.request_count(name) for name, entry in mappings.items()
    )
    times = [entry for entry in mappings.values() if metric(entry.name).family in TIME_FAMILIES]
    has_ttft = bool(columns.field_of("ttft"))
    is_request = has_ttft or any(map(field_names.REQUEST_ID.fullmatch, mappings))
    is_concurrent = not is_request and any(load > 1 for load in columns.values_of("concurrency"))
    covers_many = has_parts or counts_requests or is_concurrent or any(entry.stat != "value" for entry in times)
    # An evaluation's `latency` is its whole run, if that time at its throughput is more tokens than one reply has.
    pairs = zip(columns.values_of("e2e"), columns.values_of("output_throughput"), strict=True)
    is_evaluation = columns.field_of("accuracy") and not is_request and all(ms * rate > 3e7 for ms, rate in pairs)
    changed: Mappings = {}
    for name, mapping in mappings.items():
        if mapping.role != "measurement" or units.base_unit(mapping.unit) != "ms":
            continue
        is_unnamed = mapping.name not in METRICS and bool(field_names.match_name(_WHOLE_TIME, name))
        # `total_latency` beside statistics of ITL is still one request's.
        is_total = mapping.name == "e2e" and _TOTAL.search(name) and (counts_requests or "latency" not in name.lower())
        stat = field_names.parse(name).stat
        is_run = (covers_many and (is_unnamed or is_total)) or (is_evaluation and name.lower() == "latency")
        if is_run and stat == "value":
            remark = "Taken as duration: the time of the whole run, since the record covers many requests."
            changed[name] = replace(mapping, name="duration", remark=remark)
        elif is_unnamed and has_ttft and not columns.field_of("e2e"):
            remark = "Taken as e2e: the time from a request to its last token."
            changed[name] = replace(mapping, name="e2e", stat=stat, remark=remark)
    return changed


def _clock_readings(columns: Columns) -> Mappings:
    """Leave out a request's start and end, and a first token's time that lies between them, which is no TTFT."""
    mappings = columns.mappings
    start, first, end = (
        next((name for name in mappings if pattern.fullmatch(normalise_key(name))), "")
        for pattern in (_START, _FIRST_TOKEN, _END)
    )
    if not start or not end:
        return {}
    names = [start, first, end] if first else [start, end]
    rows = [list(row) for row in zip(*map(columns.numbers, names), strict=True) if math.isfinite(sum(row))]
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


def _capacities(columns: Columns) -> Mappings:
    """In a table of devices, a `VRAM` that each device has one whole number of gigabytes of is its capacity."""
    field = columns.field_of("vram_used")
    if field.lower() not in ("vram", "vram (gb)", "vram_gb", "gpu memory"):
        return {}
    sizes = set(zip(columns.texts(columns.field_of("device")), columns.numbers(field), strict=True))
    if len(sizes) < 2 or len(sizes) != len(dict(sizes)) or any(size % 1e9 for _, size in sizes):
        return {}
    return {
        field: unregistered_metric(field, "GB", "it looks like the device's capacity", columns.mappings[field].example)
    }


def _peak_memory(columns: Columns) -> Mappings:
    """Read a bare peak of memory as the GPU's or the host's, if every record's device or engine says which."""
    settings = [columns.texts(columns.field_of(name)) for name in ("device", "engine")]
    places = [" ".join(texts) for texts in zip(*settings, strict=True)]
    kinds = {tuple(name for name, pattern in _MEMORY_PLACES.items() if pattern.search(place)) for place in places}
    names = kinds.pop() if len(kinds) == 1 else ()
    if len(names) != 1 or columns.field_of(*names, "vram_used"):
        return {}
    finding = f"Its {METRICS[names[0]].label} is a peak that does not say of which memory, or whether a MB is a MiB."
    caveat = TrialCaveat("assumed metric", finding, "Map the field to confirm or correct its metric.", [names[0]])
    remark = f"Taken as {names[0]}, because of the device."
    return {
        name: replace(mapping, name=names[0], stat=field_names.parse(name).stat, remark=remark, caveat=caveat)
        for name, mapping in columns.mappings.items()
        if mapping.role == "measurement" and mapping.name not in METRICS and units.base_unit(mapping.unit) == "bytes"
        if field_names.match_name(_PEAK_MEMORY, name)
    }


def _bare_statistics(columns: Columns) -> Mappings:
    """Read `p99` as a statistic of the field before it, or else as one of the end-to-end time."""
    changed: Mappings = {}
    previous = None
    for name, mapping in columns.mappings.items():
        if mapping.role != "measurement" or mapping.name in METRICS or not field_names.is_statistic(name):
            previous = mapping if mapping.role == "measurement" and mapping.name in METRICS else None
            continue
        stat, is_time = field_names.parse(name).stat, units.base_unit(mapping.unit) == "ms"
        if previous and previous.stat != stat and (previous.stat != "value" or stat == "std"):
            unit = mapping.unit or ("" if unit_of(previous.example) else previous.unit)
            if units.base_unit(unit) == units.base_unit(previous.unit):
                remark = f"Taken as a statistic of {previous.field}, which it follows."
                changed[name] = replace(
                    mapping, name=previous.name, stat=stat, unit=unit, remark=remark, caveat=previous.caveat
                )
        elif is_time and columns.field_of("request_throughput", "concurrency") and not columns.field_of("e2e"):
            remark = "Taken as e2e, since it is a time that names no metric."
            changed[name] = replace(mapping, name="e2e", stat=stat, remark=remark, caveat=_ASSUMED_LATENCY)
    return changed
