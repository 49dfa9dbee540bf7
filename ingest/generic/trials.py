"""Builds trials from the records of an unknown format, once their fields are mapped."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from ...schemas import units
from ...schemas.metrics import METRICS, TIME_FAMILIES, metric
from ...schemas.records import FieldMapping, Measurement, Series, Trial, TrialCaveat
from .. import field_names, limits
from ..extract.conditions import as_conditions, condition_value
from ..extract.failures import mark_failed_requests, with_counted_error_rate
from ..extract.measurements import derived, drop_missing
from ..extract.series import with_pointers
from ..parsing import numbers
from ..parsing.fields import Field
from ..parsing.tables import FAILURE, is_number
from . import statuses
from .mapping import UNITLESS, basis_of, unit_of
from .record import Record
from .speeds import is_bare_speed

_WINDOW = re.compile(r"(n.|max.|eval.)?(seq(uence)?.?len\w*|ctx|context|window)(.(size|len|length|tokens))?|stride")
_STAGE = re.compile(r"(?P<prefill>prefill|pp ?\d+( (?!.*tg).*)?)|decode|tg ?\d+( .*)?", re.I)
_STAGE_TIMES = {"prefill": "prefill_time", "decode": "decode latency"}
_LIKELIHOODS = frozenset(name for name, entry in METRICS.items() if entry.is_likelihood)
_LENGTH_OF = {"prefill_throughput": "prompt_len", "decode_throughput": "output_len"}
_ESTIMATE = re.compile(r"[~≈]|\b(?:est|approx|project|extrapolat|predict)", re.I)
_READING = re.compile(r"mem|vram|rss|power|util|temp|clock", re.I)
_POLL = re.compile(r"(t|ts|time(stamp)?|elapsed|offset|(gpu.)?index)(_\w+)?", re.I)
_PLAIN_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]+)?")


def build_trials(groups: dict[str, list[Record]], mappings: dict[str, FieldMapping]) -> list[Trial]:
    """Make a trial of each record, or of each set of records that are the requests of one run."""
    from_records: list[Trial] = []
    from_requests: list[Trial] = []
    for records in groups.values():
        if _is_telemetry(records, mappings):
            first = records[0].location
            first.document.note(f"The rows of {first.parent} are readings of the machine, so they are not trials.")
            continue
        by_conditions: dict[tuple[tuple[str, str], ...], list[Record]] = {}
        conditions = _conditions(records, mappings)
        _drop_remarks(conditions, records[0])
        for record, record_conditions in zip(records, conditions, strict=True):
            by_conditions.setdefault(tuple(record_conditions.items()), []).append(record)
        if _are_requests(records, mappings, len(by_conditions)):
            limits.CELLS.check(len(records) * len({name for record in records for name in record.cells}))
            records[0].location.document.note(
                "Rows that share their conditions were taken as the requests of one trial."
            )
            from_requests += [
                _trial_from_requests(dict(record_conditions), rows, mappings)
                for record_conditions, rows in by_conditions.items()
            ]
        else:
            limits.TRIALS.check(len(from_records) + len(records))
            from_records += [
                _trial_from_record(record_conditions, record, mappings)
                for record, record_conditions in zip(records, conditions, strict=True)
            ]
    return _with_summaries(from_records, from_requests)


def _is_telemetry(records: list[Record], mappings: dict[str, FieldMapping]) -> bool:
    """Whether these are polls of memory, power or utilisation, nested in a run and with no setting of their own."""
    own = [mappings[name] for name in records[0].cells if name not in records[0].inherited]
    metrics = [mapping for mapping in own if mapping.role == "measurement"]
    readings = [mapping for mapping in metrics if _READING.search(mapping.field)]
    has_results = any(
        mapping.name in METRICS and mapping.name != "duration" for mapping in metrics if mapping not in readings
    )
    polls = [mapping for mapping in own if _POLL.fullmatch(mapping.field)]
    has_settings = any(
        entry.role == "condition" and entry.name not in ("device", "name") for entry in own if entry not in polls
    )
    return records[0].nested and bool(readings and polls) and not has_results and not has_settings


def _with_summaries(from_records: list[Trial], from_requests: list[Trial]) -> list[Trial]:
    """Join each run's summary to its requests, so that the run counts once."""
    if len(from_records) != len(from_requests) or len(from_records) > 1000:
        return from_records + from_requests
    pairs = list(zip(from_records, from_requests, strict=True))
    if not all(summary.conditions.items() <= requests.conditions.items() for summary, requests in pairs):
        return from_records + from_requests
    return [
        replace(
            requests,
            status=summary.status if summary.status == "partial" else requests.status,
            measurements=summary.measurements + requests.measurements,
            series=requests.series + [series for series in summary.series if not _is_sampled(series, requests)],
            caveats=summary.caveats + [caveat for caveat in requests.caveats if caveat not in summary.caveats],
        )
        for summary, requests in pairs
    ]


def _is_sampled(series: Series, trial: Trial) -> bool:
    return any(not other.values.keys().isdisjoint(series.values) for other in trial.series)


def _conditions(records: list[Record], mappings: dict[str, FieldMapping]) -> list[dict[str, str]]:
    """Return each record's conditions. Most records repeat another's, so each set of cells is converted once."""
    keys = {name: mapping.name for name, mapping in mappings.items() if mapping.role == "condition"}
    converted: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}
    conditions = []
    for record in records:
        cells = [(keys[name], cell) for name, cell in record.cells.items() if name in keys]
        written = tuple((key, repr(cell.value)) for key, cell in cells)
        if written not in converted:
            # For a setting such as quantisation, `None` is a real value: the baseline.
            values = {key: "none" if cell.value in ("None", "NONE") else condition_value(cell) for key, cell in cells}
            for key in ("prompt_len", "output_len"):
                values[key] = (length := values.get(key)) and re.sub(r" ?tok(en)?s?$", "", length)
            converted[written] = as_conditions(**values)
        conditions.append(dict(converted[written]))
    return conditions


def _drop_remarks(conditions: list[dict[str, str]], first: Record) -> None:
    """Read a load of `16 (knee)` as 16, unless the remark tells it from another row's."""
    for key in ("concurrency", "batch_size", "request_rate"):
        plain = {
            text: numbers.without_remark(text.lstrip("Cc")) for text in {row[key] for row in conditions if key in row}
        }
        remarked = {text: value for text, value in plain.items() if value != text and _PLAIN_NUMBER.fullmatch(value)}
        if remarked and len(set(plain.values())) == len(plain):
            for text in sorted(remarked):
                first.location.document.note(f"The {key} {text[:40]!r} was taken as {remarked[text]}.")
            for row in (row for row in conditions if row.get(key) in remarked):
                row[key] = remarked[row[key]]


def _for_stage(mappings: dict[str, FieldMapping], conditions: dict[str, str]) -> dict[str, FieldMapping]:
    """In the record of one stage, a bare speed, or a latency that we took as the whole request's, is that stage's."""
    labels = (conditions.get(key, "") for key in ("stage", "phase", "mode", "test"))
    if not (match := next(filter(None, map(_STAGE.fullmatch, labels)), None)):
        return mappings
    stage = "prefill" if match["prefill"] else "decode"
    name = _STAGE_TIMES[stage]
    assumed = (mapping for mapping in mappings.values() if mapping.name == "e2e" and mapping.remark)
    speeds = (mapping for mapping in mappings.values() if mapping.name not in METRICS and is_bare_speed(mapping))
    return (
        mappings
        | {mapping.field: replace(mapping, name=name) for mapping in assumed}
        | {mapping.field: replace(mapping, name=f"{stage}_throughput") for mapping in speeds}
    )


def _stated_lengths(record: Record, mappings: dict[str, FieldMapping]) -> dict[str, str]:
    """Return the lengths that names such as `pp512 t/s` state."""
    return {
        _LENGTH_OF[mappings[name].name]: length
        for name in record.cells
        if mappings[name].name in _LENGTH_OF and (length := field_names.stated_length(name))
    }


def _with_window(measurements: list[Measurement], conditions: dict[str, str]) -> list[Measurement]:
    """Make the window the basis of a likelihood, since a longer one alone lowers perplexity."""
    if _LIKELIHOODS.isdisjoint(entry.metric for entry in measurements):
        return measurements
    windows = {key: value for key, value in conditions.items() if _WINDOW.fullmatch(key.rpartition(".")[2])}
    parts = sorted({f"{'stride' if key.endswith('stride') else 'n_ctx'}={value}" for key, value in windows.items()})
    return [
        replace(entry, basis=", ".join(filter(None, (entry.basis, *parts))) or None)
        if entry.metric in _LIKELIHOODS
        else entry
        for entry in measurements
    ]


def _caveats(record: Record, mappings: dict[str, FieldMapping]) -> list[TrialCaveat]:
    caveats = list(record.caveats)
    for name, cell in record.cells.items():
        mapping = mappings[name]
        if mapping.caveat:
            caveats.append(mapping.caveat)
        if mapping.role == "measurement" and isinstance(cell.value, str) and _ESTIMATE.search(cell.value):
            finding = f"Its {metric(mapping.name).label} is written as an estimate: {cell.value[:40]}."
            names = [mapping.name, *(name for name, entry in METRICS.items() if entry.log_of == mapping.name)]
            caveats.append(TrialCaveat("estimate", finding, "Measure it.", names))
    by_finding: dict[str, TrialCaveat] = {}
    for caveat in caveats:
        metrics = [*by_finding.get(caveat.finding, caveat).metrics, *caveat.metrics]
        by_finding[caveat.finding] = replace(caveat, metrics=list(dict.fromkeys(metrics)))
    return list(by_finding.values())


def _are_requests(records: list[Record], mappings: dict[str, FieldMapping], configurations: int) -> bool:
    """Whether the records are single requests: they hold a time or an id, no statistics, and conditions repeat."""
    fields = [mappings[name] for name in {name for record in records[:100] for name in record.cells}]
    metrics = [mapping for mapping in fields if mapping.role == "measurement"]
    timed = any(metric(mapping.name).family in TIME_FAMILIES or mapping.name.endswith(UNITLESS) for mapping in metrics)
    is_request = any(field_names.REQUEST_ID.fullmatch(mapping.field) for mapping in fields)
    has_id = any(field_names.IDENTIFIER.fullmatch(mapping.field) for mapping in fields)
    has_lists = any(isinstance(cell.value, list) for record in records for cell in record.cells.values())
    single_values = not has_lists and all(mapping.stat == "value" and not basis_of(mapping) for mapping in metrics)
    covers_many = any(
        mapping.name in ("request_throughput", "duration") or statuses.is_count(mapping) for mapping in fields
    )
    repeated = len(records) >= (2 if has_id else 3) * configurations
    return (timed or (is_request and bool(metrics))) and single_values and not covers_many and repeated


def _trial_from_record(conditions: dict[str, str], record: Record, mappings: dict[str, FieldMapping]) -> Trial:
    mappings = _for_stage(mappings, conditions)
    measurements, series = [], []
    for name, cell in record.cells.items():
        mapping = mappings[name]
        if mapping.role != "measurement" or _is_parents(mapping, record):
            continue
        if not isinstance(cell.value, list):
            basis = basis_of(mapping)
            measurements += [replace(entry, basis=basis) if basis else entry for entry in _measure(cell, mapping)]
            continue
        values = _sample_values(cell.rows(), mapping)
        pointers = {mapping.name: f"{cell.pointer}/*"}
        raw_units = {mapping.name: mapping.unit}
        series.append(
            Series("request", {mapping.name: values}, {}, cell.pointer, pointers=pointers, raw_units=raw_units)
        )
    conditions = _stated_lengths(record, mappings) | conditions
    measurements = _with_window(measurements + _nll_from_perplexity(measurements), conditions)
    trial = Trial(conditions, "ok", measurements, series, _caveats(record, mappings))
    failure = statuses.failure(record, mappings)
    if not (failure or measurements or series) and statuses.is_blank_build(record, mappings):
        failure = "failed"
    if not failure:
        return statuses.with_request_counts(trial, record, mappings)
    if measurements and not any(
        mappings[name].role == "status" and not mappings[name].name and statuses.means_failure(name, cell)
        for name, cell in record.cells.items()
    ):
        return replace(trial, status="partial")  # one cell says OOM, and the others have values
    if measurements or series:
        record.location.document.note(
            f"The run at {record.location.pointer or 'the top level'} is marked as failed, so its values are not read."
        )
    return Trial(conditions, failure)


def _is_parents(mapping: FieldMapping, record: Record) -> bool:
    """Whether a value was inherited in case it was a setting, and has turned out not to be one."""
    return mapping.field in record.inherited and mapping.name not in METRICS and bool(mapping.remark)


def _trial_from_requests(conditions: dict[str, str], rows: list[Record], mappings: dict[str, FieldMapping]) -> Trial:
    mappings = _for_stage(mappings, conditions)
    fields = [mappings[name] for name in dict.fromkeys(name for row in rows for name in row.cells)]
    metrics = [entry for entry in fields if entry.role == "measurement" and not _is_parents(entry, rows[0])]
    failed = [bool(statuses.failure(row, mappings)) for row in rows]
    for mapping in (mapping for mapping in metrics if mapping.name == "ttft"):
        zeros = [mapping.field in row.cells and condition_value(row.cells[mapping.field]) == "0" for row in rows]
        if not all(zeros) and any(zero and not is_failed for zero, is_failed in zip(zeros, failed, strict=True)):
            rows[0].location.document.note(f"Requests whose {mapping.field} is 0 were taken as failed.")
            failed = [zero or is_failed for zero, is_failed in zip(zeros, failed, strict=True)]
    cells = [{} if is_failed else row.cells for row, is_failed in zip(rows, failed, strict=True)]
    values: dict[str, list[float | None]] = {}
    for mapping in metrics:  # two fields are one metric only if no row has both
        column = _sample_values([row.get(mapping.field) for row in cells], mapping)
        earlier = values.get(mapping.name, column)
        values[mapping.name] = [other if value is None else value for value, other in zip(column, earlier, strict=True)]
    series = Series("request", values, raw_units={mapping.name: mapping.unit for mapping in metrics})
    has_status = any(failed) or any(mapping.role == "status" for mapping in fields)
    if has_status:
        series = mark_failed_requests(series, failed)
    series = _with_row_pointers([row.location for row in rows], series, metrics)
    trial = Trial(conditions, "ok", [], [series], _caveats(rows[0], mappings))
    return with_counted_error_rate(trial, failed, series.pointer) if has_status else trial


def _with_row_pointers(rows: list[Field], series: Series, metrics: list[FieldMapping]) -> Series:
    """Add pointers. Samples from an array keep their indices, with gaps for other trials' rows, so `*` finds each."""
    last = rows[-1]
    in_one_array = not last.line and all(row.parent == last.parent for row in rows)
    if in_one_array and last.key.isdecimal() and int(last.key) < 100 * len(rows):
        positions = {row.key: position for position, row in enumerate(rows)}
        keys = [str(index) for index in range(int(last.key) + 1)]
        if sum(key in positions for key in keys) == len(rows):
            values = {
                name: [column[positions[key]] if key in positions else None for key in keys]
                for name, column in series.values.items()
            }
            series = replace(series, values=values, length=len(rows))
            rows = [Field(None, f"{last.parent}/{key}", last.document, parent=last.parent, key=key) for key in keys]
    return with_pointers(rows, series, {mapping.name: mapping.field for mapping in metrics})


def _sample_values(cells: Sequence[Field | None], mapping: FieldMapping) -> list[float | None]:
    """Return a sample for each cell. Most are plain positive numbers, which can skip the checks of `_measure`."""
    metric_unit = metric(mapping.name, mapping.unit).unit
    is_plain = metric_unit not in ("ratio", "") and not unit_of(mapping.example)
    factor = units.factor(mapping.unit, metric_unit) or 1
    values: list[float | None] = []
    for cell in cells:
        if cell and is_plain and _PLAIN_NUMBER.fullmatch(text := str(cell.value)) and (number := float(text)):
            values.append(number * factor)
        else:
            values.append(next((entry.value for entry in _measure(cell, mapping)), None) if cell else None)
    return values


def _measure(cell: Field, mapping: FieldMapping) -> list[Measurement]:
    """Return the cell's measurement, or none if its value is missing or unusable."""
    unit = mapping.unit
    if _PLAIN_NUMBER.fullmatch(str(cell.value)) and cell.pointer[:1] != "(" and not unit_of(mapping.example):
        return drop_missing(cell.measure(mapping.name, unit, mapping.stat))  # as most are
    spread = None
    lacks_unit = not unit_of(cell.value)
    if isinstance(cell.value, bool | list) or (isinstance(cell.value, str) and FAILURE.fullmatch(cell.value)):
        return []
    if isinstance(cell.value, str) and not numbers.NOT_FINITE.fullmatch(text := cell.value.strip()):
        value = numbers.without_remark(text)
        if not is_number(value) or not (parts := numbers.quantity(value)):
            if text.lower() not in numbers.BLANK:
                cell.document.note(f"{cell.pointer} is {text[:40]!r}, which is not a number, so it counts as missing.")
            return []
        is_unsigned = metric(mapping.name).valid_range[0] >= 0 or (mapping.name not in METRICS and parts.unit == "%")
        if value.startswith("+") and is_unsigned and (mapping.remark or mapping.name in METRICS):
            cell.document.note(f"{cell.pointer} is {text[:40]!r}, which is a difference, so it counts as missing.")
            return []
        unit = unit_of(value) or unit  # whatever the name or the user's mapping says
        cell, spread = cell.with_value(parts.number), cell.with_value(parts.spread)
    if lacks_unit and cell.number() and (usual_unit := unit_of(mapping.example)):
        cell.document.note(
            f"{cell.pointer} has no unit, where {mapping.field} has {usual_unit} elsewhere, so it counts as missing."
        )
        return []
    if units.base_unit(unit) != units.base_unit(mapping.unit):
        cell.document.note(f"{cell.pointer} is in {unit}, unlike the rest of {mapping.field}, so it counts as missing.")
        return []
    measurements = drop_missing(cell.measure(mapping.name, unit, mapping.stat))
    if cell.pointer.startswith("("):  # a formula of several lines
        measurements = [replace(entry, origin="derived", raw=None, raw_unit=None) for entry in measurements]
    if spread and spread.value and mapping.stat in ("value", "mean"):
        cell.document.note(
            f"{mapping.field}: what follows ± is not read, as it may be a deviation, an error or an interval."
        )
    if measurements and unit != mapping.unit and mapping.name not in METRICS:  # convert it to the field's unit
        base_unit = units.base_unit(unit)
        scale = (units.factor(unit, base_unit) or 1) / (units.factor(mapping.unit, base_unit) or 1)
        scaled = measurements[0].value * scale
        return [replace(measurements[0], value=scaled, unit=mapping.unit)] if math.isfinite(scaled) else []
    return measurements


def _nll_from_perplexity(measurements: list[Measurement]) -> list[Measurement]:
    values = [entry for entry in measurements if entry.stat == "value"]
    if any(entry.metric == "nll" for entry in values):
        return []
    perplexities = (entry for entry in values if entry.metric == "perplexity" and entry.value > 0)
    return drop_missing(
        *(derived("nll", math.log(entry.value), f"ln({entry.pointer})", entry.basis) for entry in perplexities)
    )
