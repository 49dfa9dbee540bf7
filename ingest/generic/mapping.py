"""Decides what each field of an unknown format is read as: guessed from its name and values, or set by the user."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...schemas import stats, units
from ...schemas.conditions import is_secret
from ...schemas.errors import InferdeckError, RefusedError
from ...schemas.metrics import METRICS
from ...schemas.records import FieldMapping
from ..parsing import numbers
from ..parsing.document import normalise_key
from ..parsing.tables import FAILURE, is_number
from . import field_names

ROLES = ("measurement", "condition", "status", "ignore")
SAMPLE_SIZE = 2000  # values that a guess is based on
UNITLESS = " (no unit)"  # tells a `ttft` of unknown unit from the registry's, which is in ms

_LENGTHS = {"input_tokens": "prompt_len", "output_tokens": "output_len"}
_DECIMAL_BYTES = {"kB": "1,000", "MB": "1,000,000", "GB": "1,000,000,000"}
_REQUESTS = re.compile(r"(requests|num.prompts)$", re.I)
_TOTAL = re.compile("total|wall", re.I)
_DATE_OR_TIME = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{2,4}\b|\d\d?:\d\d")


def parse_mapping(pairs: Sequence[str]) -> dict[str, str]:
    """Check a user's `FIELD=METRIC:UNIT` pairs, and return each field's target in its standard spelling."""
    targets = {}
    for pair in pairs:
        field, _, target = (part.strip() for part in pair.rpartition("="))
        if not field or not target:
            raise InferdeckError(
                f"{pair!r} is not a mapping. Write FIELD=METRIC:UNIT, such as delta=vram_increment:MiB."
            )
        targets[field] = format_target(parse_target(field, target))
    return targets


def parse_target(field: str, target: str) -> FieldMapping:
    """Parse what follows `=` in `--map`: METRIC:UNIT, METRIC:STAT:UNIT, condition:KEY, status or ignore."""
    name, *rest = (part.strip() for part in target.split(":"))
    if name in ROLES[1:]:
        if name == "condition" and rest and is_secret(rest[0]):
            raise RefusedError(f"{rest[0]!r} looks like a secret, and secrets never become conditions.")
        return FieldMapping(field, name, rest[0] if rest and name == "condition" else "")
    stat_parts = [part for part in rest if stats.is_stat(part) or stats.canonical(part)]
    stat = stat_parts[0] if stat_parts and (len(rest) > 1 or stat_parts[0] != "min") else ""  # `min` alone is minutes
    if stat:
        rest.remove(stat)
    if not name or len(rest) > 1:
        raise RefusedError(f"{field}: {target!r} is not METRIC:UNIT, METRIC:STAT:UNIT, condition:KEY or ignore.")
    unit = "".join(rest)
    metric_unit = METRICS[name].unit if name in METRICS else None
    if unit and metric_unit is not None and not units.factor(unit, metric_unit):
        if not units.factor(units.canonical(unit) or unit, metric_unit):
            allowed = ", ".join(filter(None, units.convertible_to(metric_unit))) or "none"
            raise RefusedError(f"{field}: {unit!r} is not a unit of {name}. Its units: {allowed}.")
        unit = units.canonical(unit) or unit
    return FieldMapping(field, "measurement", name, stats.canonical(stat) or stat or "value", unit)


def format_target(mapping: FieldMapping) -> str:
    """Format a mapping's target as `--map` takes it. This is the inverse of `parse_target`."""
    if mapping.role == "measurement":
        return ":".join(filter(None, (mapping.name, mapping.stat.removeprefix("value"), mapping.unit)))
    return f"condition:{mapping.name}" if mapping.role == "condition" and mapping.name else mapping.role


def override(guessed: FieldMapping, target: str) -> FieldMapping:
    """Replace a guess with the user's target. If that has no unit, the one in the field's name or values is used."""
    mapping = replace(parse_target(guessed.field, target), example=guessed.example)
    if mapping.role == "condition":
        return replace(mapping, name=mapping.name or normalise_key(mapping.field))
    if mapping.role == "measurement" and not mapping.unit and mapping.name in METRICS:
        metric_unit = METRICS[mapping.name].unit
        if units.factor(guessed.unit, metric_unit):
            return replace(mapping, unit=guessed.unit)
        if metric_unit in ("ms", "bytes"):
            raise RefusedError(
                f"{mapping.field} needs a unit to be {mapping.name}: {', '.join(units.convertible_to(metric_unit))}."
            )
        return replace(mapping, unit=metric_unit)
    return mapping


def guess(field: str, values: Sequence[Any]) -> FieldMapping:
    """Guess what a field is from its name and its values in all records."""
    flat = [
        item for value in values[:SAMPLE_SIZE] for item in (value[:SAMPLE_SIZE] if isinstance(value, list) else [value])
    ]
    present = [value for value in flat if not _is_missing(value)]
    # The first value decides the field's unit. If the name has a unit, put a value without one first.
    name_has_unit = bool(field_names.parse(field).unit)
    if any(map(unit_of, present)):
        present.sort(key=lambda value: not _is_numeric(value) or bool(unit_of(value)) == name_has_unit)
    mapping = _guess_role(field, present, has_lists=any(isinstance(value, list) for value in values))
    return replace(mapping, example="" if is_secret(field) else str(next(iter(present), ""))[:40])


def mark_run_duration(mappings: dict[str, FieldMapping]) -> dict[str, FieldMapping]:
    """Read a total time as the run's duration, not a request's latency, if the file also counts requests."""
    if not any(
        mapping.name == "request_throughput" or _REQUESTS.search(mapping.field) for mapping in mappings.values()
    ):
        return mappings
    remark = "Taken as duration: the time of the whole run, since the file also counts requests."
    totals = (
        mapping
        for mapping in mappings.values()
        if mapping.name == "e2e" and mapping.stat == "value" and _TOTAL.search(mapping.field)
    )
    return mappings | {mapping.field: replace(mapping, name="duration", remark=remark) for mapping in totals}


def resolve_duplicates(mappings: list[FieldMapping], user_fields: set[str]) -> list[FieldMapping]:
    """Give fields that would be the same metric or condition their own names, except those that the user mapped."""
    first_field: dict[tuple[str, str, str], str] = {}
    for mapping in mappings:
        if mapping.field in user_fields and mapping.name:
            other = first_field.setdefault((mapping.role, mapping.name, mapping.stat), mapping.field)
            if other != mapping.field:
                raise RefusedError(
                    f"{other} and {mapping.field} are both mapped to {mapping.name}. Change one of them."
                )
    counts = Counter((mapping.role, mapping.name, mapping.stat) for mapping in mappings)
    resolved = []
    for mapping in mappings:
        unique = counts[mapping.role, mapping.name, mapping.stat] == 1
        if unique or mapping.field in user_fields or mapping.role in ("status", "ignore"):
            resolved.append(mapping)
        elif mapping.role == "condition":
            resolved.append(replace(mapping, name=normalise_key(mapping.field)))
        else:
            reason = f"another field may be {mapping.name} too"
            resolved.append(_unregistered_metric(mapping.field, mapping.unit, reason, mapping.example))
    return resolved


def unregistered_name(field: str, unit: str = "") -> str:
    """Return the metric name for a field that is kept under its own name."""
    name = field.replace(":", " ")  # a colon would be read as the start of a statistic
    if field.lower() not in METRICS:
        return name
    return f"{name} ({unit})" if unit else name + UNITLESS  # or it would be taken to have the registry's unit


def unit_of(value: Any) -> str | None:
    """Return the unit written after a value, as in `13.9 GB`."""
    quantity = numbers.quantity(value) if isinstance(value, str) else None
    return units.canonical(quantity.unit) if quantity and quantity.unit else None


def _guess_role(field: str, values: list[Any], *, has_lists: bool) -> FieldMapping:
    leaf = field.rpartition(".")[2]
    condition = field_names.condition_of(field)
    numeric = [value for value in values if _is_numeric(value)]
    if field_names.STATUS.fullmatch(leaf):
        is_count = leaf.lower() in ("success", "ok", "failed", "oom") and any(_as_float(value) > 1 for value in numeric)
        if is_count or any(_as_float(value) % 1 or unit_of(value) for value in numeric):
            return _unregistered_metric(field, unit_of(numeric[0]) or "", "it is a count or a rate, not a yes or a no")
        return FieldMapping(field, "status")
    if is_secret(leaf):
        return FieldMapping(
            field, "ignore", remark="It looks like a secret, so it is not read. The stored original has it."
        )
    if (
        not values
        or (not condition and field_names.IDENTIFIER.fullmatch(leaf))
        or (has_lists and len(numeric) < len(values))
    ):
        return FieldMapping(field, "ignore")
    if field_names.TIMESTAMP.fullmatch(leaf) or all(_DATE_OR_TIME.match(str(value)) for value in values):
        return FieldMapping(field, "ignore")
    if len(numeric) * 2 < len(values) or not numeric:
        if not condition and (field_names.FREE_TEXT.fullmatch(leaf) or any(len(str(value)) > 120 for value in values)):
            return FieldMapping(field, "ignore")
        if not condition and field_names.metric_of(field, field_names.parse(field).unit):
            return FieldMapping(
                field, "ignore", remark=f"Its values, such as {values[0]!r}, are not numbers, so it is not read."
            )
        return FieldMapping(field, "condition", condition or normalise_key(field))

    name = field_names.parse(field)
    unit = unit_of(numeric[0]) or name.unit
    match = field_names.metric_of(field, unit)
    if not has_lists and (condition or (field_names.SETTING.search(field) and not match)):
        lengths = {length: metric for metric, length in _LENGTHS.items()}
        if condition in lengths and len(set(map(str, numeric))) > 12 and not _are_round(numeric):
            return FieldMapping(field, "measurement", lengths[condition], unit="tokens")
        return FieldMapping(field, "condition", condition or normalise_key(field))
    if match and not field_names.SETTING.search(f"{field.rpartition('.')[0]}."):
        metric, assumption = match
        mapping = FieldMapping(field, "measurement", metric, name.stat, unit or METRICS[metric].unit)
        return _with_assumptions(mapping, assumption, numeric, has_lists)
    if unit or name.stat != "value" or field_names.METRIC_HINT.search(field) or field_names.likely_metric(field):
        return _unregistered_metric(
            field, unit or "", "its meaning is unknown" if unit else "its unit or meaning is unknown"
        )
    if has_lists:
        return FieldMapping(field, "ignore")
    if all(_as_float(value) % 1 == 0 for value in numeric) and len(set(map(str, numeric))) <= 12:
        return FieldMapping(
            field, "condition", normalise_key(field), remark="Taken as a condition, since its values are whole numbers."
        )
    return _unregistered_metric(field, "", "its unit or meaning is unknown")


def _with_assumptions(mapping: FieldMapping, assumption: str, numeric: list[Any], has_lists: bool) -> FieldMapping:
    """Adjust a registered metric's mapping to the field's values, and state each assumption in its remark."""
    if mapping.name in _LENGTHS and mapping.stat == "value" and not has_lists and _are_round(numeric):
        remark = f"Taken as the condition {_LENGTHS[mapping.name]}, since its values are round."
        return FieldMapping(mapping.field, "condition", _LENGTHS[mapping.name], remark=remark)
    remarks = [f"Taken as {mapping.name}: {assumption}."] if assumption else []
    if mapping.unit == "ratio" and any(_as_float(value) > 1 for value in numeric):
        mapping = replace(mapping, unit="%")
        remarks.append("Taken as percent, since it has values above 1.")
    if mapping.unit in _DECIMAL_BYTES:
        remarks.append(
            f"A {mapping.unit} is taken as {_DECIMAL_BYTES[mapping.unit]} bytes, not as a {mapping.unit[0].upper()}iB."
        )
    return replace(mapping, remark=" ".join(remarks))


def _unregistered_metric(field: str, unit: str, reason: str, example: str = "") -> FieldMapping:
    return FieldMapping(
        field,
        "measurement",
        unregistered_name(field, unit),
        "value",
        unit,
        f"Kept under its own name: {reason}.",
        example,
    )


def _is_missing(value: Any) -> bool:
    text = str(value).strip()
    return text.lower() in numbers.BLANK or bool(numbers.NOT_FINITE.fullmatch(text) or FAILURE.fullmatch(text))


def _is_numeric(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, str) and is_number(value.strip()))


def _as_float(value: Any) -> float:
    quantity = numbers.quantity(str(value).strip())
    return float(numbers.normalise(quantity.number) or 0) if quantity else 0


def _are_round(numeric: list[Any]) -> bool:
    """Whether token counts look configured, like 128 or 500, rather than measured."""
    return all(size == 1 or size % 16 == 0 or size % 50 == 0 for size in map(_as_float, numeric))
