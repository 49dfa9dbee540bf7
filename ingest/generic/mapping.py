"""Decides what each field of an unknown format is read as: guessed from its name and values, or set by the user."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...schemas import stats, units
from ...schemas.conditions import is_secret
from ...schemas.errors import InferdeckError, RefusedError
from ...schemas.metrics import METRICS
from ...schemas.records import FieldMapping, TrialCaveat
from ...schemas.safe_text import safe
from .. import field_names, known_names
from ..parsing import numbers
from ..parsing.document import normalise_key
from ..parsing.tables import FAILURE, holds_number
from . import history_fields

ROLES = ("measurement", "condition", "status", "ignore")
SAMPLE_SIZE = 2000  # values that a guess is based on
UNITLESS = " (no unit)"  # tells a `ttft` of unknown unit from the registry's, which is in ms

LENGTHS = {"input_tokens": "prompt_len", "output_tokens": "output_len"}
_DECIMAL_BYTES = {"kB": "1,000", "MB": "1,000,000", "GB": "1,000,000,000"}
_ASSUMED_PER_TOKEN = TrialCaveat(
    "assumed metric",
    "Its TPOT is a field of time per token, which may include the wait for the first token.",
    "If it does not, map the field to tpot.",
    ["tpot"],
)
# These identify a configuration, where other ids identify a request.
_CONFIGURATION_ID = re.compile(
    r"(config\w*|exp\w*|scenario|variant|build|case|arm|setup|system|quant\w*)[\W_]?id", re.I
)
_GENERATED_ID = re.compile(r"[\w-]{0,20}?[\da-f]{8}[\da-f-]*|((req(uest)?|r|q|p|id|sample|prompt|run)[ _-]?)?\d+", re.I)
_OUTCOME_RATE = re.compile(
    r"(success|hit|accept\w*|pass|fail\w*).(rate|ratio)|util|throttle.(mask|reasons?|count)", re.I
)
_LENGTH = re.compile("prompt|input|output|in|out", re.I)
_PHASE = re.compile("prompt|prefill|decode|generation", re.I)
_CHANGE = re.compile(r"[-+−][\d.]+ ?%")
_VERDICTS = ("pass", "fail", "passed", "failed", "✅", "❌", "✓", "✗")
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
    present = [value for value in flat if not is_missing(value)]
    # The first value decides the field's unit. If the name has a unit, put a value without one first.
    name_has_unit = bool(field_names.parse(field).unit)
    if any(map(unit_of, present)):
        present.sort(key=lambda value: not _is_numeric(value) or bool(unit_of(value)) == name_has_unit)
    if not present and "none" in map(str.lower, map(str, flat)) and field_names.condition_of(field):
        present = ["none"]
    mapping = _guess_role(field, present, has_lists=any(isinstance(value, list) for value in values))
    return replace(mapping, example="" if is_secret(field) else safe(str(next(iter(present), ""))[:400])[:40])


def unregistered_name(field: str, unit: str = "") -> str:
    """Return the metric name for a field that is kept under its own name."""
    name = field.replace(":", " ")  # a colon would be read as the start of a statistic
    if field.lower() not in METRICS:
        return name
    return f"{name} ({unit})" if unit else name + UNITLESS  # or it would be taken to have the registry's unit


def unit_of(value: Any) -> str | None:
    """Return the unit written after a value, as in `13.9 GB`."""
    if not isinstance(value, str) or value.replace(".", "").isdigit():
        return None
    quantity = numbers.quantity(numbers.without_remark(value.strip()))
    return units.canonical(quantity.unit) if quantity and quantity.unit else None


def _guess_role(field: str, values: list[Any], *, has_lists: bool) -> FieldMapping:
    leaf = field.rpartition(".")[2]
    condition = field_names.condition_of(field)
    numeric = [value for value in values if _is_numeric(value)]
    if outcome := _guess_outcome(field, values, numeric):
        return outcome
    if leaf.lower() == "c" and values and all(re.fullmatch(r"[Cc]?[1-9]\d{0,3}", str(value)) for value in values):
        return FieldMapping(field, "condition", "concurrency", remark="Taken as the concurrency.")
    if is_secret(leaf):
        return FieldMapping(
            field, "ignore", remark="It looks like a secret, so it is not read. The stored original has it."
        )
    if condition in ("commit", "date") and values and not has_lists:
        return FieldMapping(field, "condition", condition)
    if values and not has_lists and (key := history_fields.condition_of(leaf, list(map(str, values)))):
        return FieldMapping(field, "condition", key, remark=f"Taken as the run's {key}." if key != leaf else "")
    if not values or (has_lists and len(numeric) < len(values)) or (not condition and _is_bookkeeping(leaf, values)):
        return FieldMapping(field, "ignore")
    is_text = len(numeric) * 2 < len(values) or not numeric
    has_unit = (field_names.parse(field).unit or unit_of(next(iter(numeric), None))) not in (None, "%")
    if not condition and field_names.is_difference(leaf) and (is_text or not has_unit):
        return FieldMapping(field, "ignore", remark="It compares other values, so it is not read.")
    is_ratio = "/" in leaf and all(str(value).endswith("×") for value in values)  # such as `vLLM/SGLang`
    if is_ratio or (field_names.likely_metric(leaf) and all(_CHANGE.fullmatch(str(value)) for value in values)):
        return FieldMapping(field, "ignore", remark="It compares other values, so it is not read.")
    if is_text:
        return _guess_text(field, values)
    return _guess_numeric(field, numeric, has_lists)


def _guess_outcome(field: str, values: list[Any], numeric: list[Any]) -> FieldMapping | None:
    """Recognise a field that says whether a run failed, or counts the requests that did or did not."""
    leaf = field.rpartition(".")[2]
    are_whole = not any(as_float(value) % 1 or unit_of(value) for value in numeric)
    count = field_names.request_count(field)
    if count in ("succeeded", "failed") and numeric and are_whole:
        return FieldMapping(field, "status", count)
    if not field_names.STATUS.fullmatch(leaf):
        is_verdict = values and all(str(value).lower() in _VERDICTS for value in values)
        is_outcome = leaf.lower() in ("result", "verdict", "outcome")
        return FieldMapping(field, "status") if is_verdict and is_outcome else None
    if not are_whole:
        return unregistered_metric(field, unit_of(numeric[0]) or "", "it is a count or a rate, not a yes or a no")
    if leaf.lower() in ("success", "ok", "failed", "oom") and any(as_float(value) > 1 for value in numeric):
        return FieldMapping(field, "status", "succeeded" if leaf.lower() in ("success", "ok") else "failed")
    return FieldMapping(field, "status")


def _is_bookkeeping(leaf: str, values: list[Any]) -> bool:
    """Whether a field is an id, a time of day, a unit or a position in a ranking."""
    texts = list(map(str, values))
    if field_names.IDENTIFIER.fullmatch(leaf):
        is_name = bool(re.fullmatch(r"(test.|run.)?id|sample|query", leaf, re.I)) and _are_names(texts)
        return not (is_name or _CONFIGURATION_ID.fullmatch(leaf))
    if leaf.lower() == "rank" and len(texts) > 2:
        return all(text.lstrip("#") == str(place) for place, text in enumerate(texts, 1))
    if field_names.UNIT_COLUMN.fullmatch(leaf):
        return any(map(units.canonical, texts))
    return bool(field_names.TIMESTAMP.fullmatch(leaf)) or all(map(_DATE_OR_TIME.match, texts))


def _are_names(texts: list[str]) -> bool:
    """Whether these are a few names that someone chose, such as `short` and `long`, and not ids or sentences."""
    return len(set(texts)) <= 50 and not any(
        len(text) > 30 or " " in text or _GENERATED_ID.fullmatch(text) for text in texts
    )


def _guess_text(field: str, values: list[Any]) -> FieldMapping:
    if condition := field_names.condition_of(field):
        return FieldMapping(field, "condition", condition)
    texts = list(map(str, values))
    is_link = all(re.match(r"!?\[[^\]]*\]\(", text) for text in texts)
    leaf = field.rpartition(".")[2]
    is_free_text = field_names.FREE_TEXT.fullmatch(leaf) and not (leaf.lower() == "prompt" and _are_names(texts))
    if is_link or is_free_text or any(len(text) > 120 for text in texts):
        return FieldMapping(field, "ignore")
    if all(re.fullmatch(r"(\d+ ?h ?)?\d+ ?m ?[\d.]+ ?s", text) for text in texts):
        return FieldMapping(field, "ignore", remark="It is a time in minutes and seconds, so it is not read.")
    if all(text.startswith("±") for text in texts):
        return FieldMapping(field, "ignore", remark="It is the spread of another value, so it is not read.")
    looks_measured = all(re.match(r"[<>≤≥~]? ?\d+(\.\d| ?[-–/→])", text) for text in texts)
    if field_names.metric_of(field, field_names.parse(field).unit) or (
        looks_measured and not field_names.is_setting(field) and (field_names.is_metric(field) or "°" in field)
    ):
        return FieldMapping(
            field, "ignore", remark=f"Its values, such as {safe(texts[0])!r}, are not numbers, so it is not read."
        )
    return FieldMapping(field, "condition", normalise_key(field))


def _guess_numeric(field: str, numeric: list[Any], has_lists: bool) -> FieldMapping:
    condition = field_names.condition_of(field)
    name = field_names.parse(field)
    if condition == "request_rate" and field_names.IN_RESULTS.search(field) and _are_measured_rates(numeric):
        return unregistered_metric(field, "", "it may be the rate that was reached, not the one that was set")
    unit = unit_of(numeric[0]) or name.unit or _registered_speed_unit(field)
    if not unit and _LENGTH.fullmatch(field) and all(as_float(value) % 1 == 0 for value in numeric):
        unit = "tokens" if max(map(as_float, numeric)) >= 32 else None  # smaller numbers may count prompts
    if not unit and _PHASE.fullmatch(field.rpartition(".")[2]) and are_round(numeric):
        unit = "tokens" if all(as_float(value) % 64 == 0 for value in numeric) else None  # not a rounded speed
    match = field_names.metric_of(field, unit)
    in_settings = field_names.is_setting(f"{field.rpartition('.')[0]}.")
    is_limit = match and match[0] in LENGTHS and name.stat == "max" and are_round(numeric)
    is_average = name.stat == "mean" and not field_names.TARGET.search(field)  # such as `mean_alpha`
    is_setting = in_settings or (field_names.is_setting(field) and not is_average and (not match or is_limit))
    if not has_lists and (condition or is_setting or field_names.request_count(field)):
        lengths = {length: metric for metric, length in LENGTHS.items()}
        if condition in lengths and len(set(map(str, numeric))) > 12 and not are_round(numeric):
            return FieldMapping(field, "measurement", lengths[condition], unit="tokens")
        if match and in_settings and name.stat == "value":
            condition = condition or LENGTHS.get(match[0])
        return FieldMapping(field, "condition", condition or normalise_key(field))
    if in_settings:
        return FieldMapping(field, "ignore")
    if match:
        metric, assumption = match
        mapping = FieldMapping(field, "measurement", metric, name.stat, unit or METRICS[metric].unit)
        return _with_assumptions(mapping, assumption, numeric, has_lists)
    is_named_result = field_names.METRIC_HINT.search(field) or _OUTCOME_RATE.search(field) or "°" in field
    if unit or name.stat != "value" or is_named_result or field_names.likely_metric(field):
        return unregistered_metric(
            field, unit or "", "its meaning is unknown" if unit else "its unit or meaning is unknown"
        )
    if has_lists:
        return FieldMapping(field, "ignore")
    return unregistered_metric(field, "", "its unit or meaning is unknown")


def _are_measured_rates(numeric: list[Any]) -> bool:
    return any(round(rate, 2) != rate for rate in map(as_float, numeric))


def _registered_speed_unit(field: str) -> str | None:
    """Return the unit of a field named exactly like a registered throughput. A time or a size has no usual unit."""
    name = field.rpartition(".")[2].lower()
    return METRICS[name].unit if name in METRICS and "throughput" in name else None


def _with_assumptions(mapping: FieldMapping, assumption: str, numeric: list[Any], has_lists: bool) -> FieldMapping:
    """Adjust a registered metric's mapping to the field's values, and state each assumption in its remark."""
    if mapping.name in LENGTHS and mapping.stat == "value" and not has_lists and are_round(numeric):
        remark = f"Taken as the condition {LENGTHS[mapping.name]}, since its values are round."
        return FieldMapping(mapping.field, "condition", LENGTHS[mapping.name], remark=remark)
    remarks = [f"Taken as {mapping.name}: {assumption}."] if assumption else []
    if assumption == known_names.PER_TOKEN:
        mapping = replace(mapping, caveat=_ASSUMED_PER_TOKEN)
    if mapping.unit in ("MB", "GB") and mapping.name != "model_bytes":
        finding = f"Its memory is written in {mapping.unit}, which was taken as a power of 1,000."
        finding += f" If a power of 1,024 was meant, it is {'5' if mapping.unit == 'MB' else '7'}% larger."
        remedy = (
            f"Map the field to confirm its unit. If cells say {mapping.unit} for {mapping.unit[0]}iB, correct them."
        )
        mapping = replace(mapping, caveat=TrialCaveat("assumed unit", finding, remedy, [mapping.name]))
    if mapping.unit == "ratio" and any(as_float(value) > 1 for value in numeric):
        mapping = replace(mapping, unit="%")
        remarks.append("Taken as percent, since it has values above 1.")
    if mapping.unit in _DECIMAL_BYTES:
        remarks.append(
            f"A {mapping.unit} is taken as {_DECIMAL_BYTES[mapping.unit]} bytes, not as a {mapping.unit[0].upper()}iB."
        )
    return replace(mapping, remark=" ".join(remarks))


def basis_of(mapping: FieldMapping) -> str | None:
    """Return the dataset that a guessed quality metric names. A field that the user has mapped has none."""
    return (
        field_names.dataset_of(mapping.field) if mapping.remark and mapping.name in ("perplexity", "accuracy") else None
    )


def unregistered_metric(field: str, unit: str, reason: str, example: str = "") -> FieldMapping:
    return FieldMapping(
        field,
        "measurement",
        unregistered_name(field, unit),
        "value",
        unit,
        f"Kept under its own name: {reason}.",
        example,
    )


def is_missing(value: Any) -> bool:
    text = str(value).strip()
    return text.lower() in numbers.BLANK or bool(numbers.NOT_FINITE.fullmatch(text) or FAILURE.fullmatch(text))


def _is_numeric(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, str) and holds_number(value.strip()))


def as_float(value: Any, default: float = 0) -> float:
    quantity = numbers.quantity(numbers.without_remark(str(value).strip()))
    return float(numbers.normalise(quantity.number) or default) if quantity else default


def are_round(numeric: list[Any]) -> bool:
    """Whether token counts look configured, like 128 or 500, rather than measured."""
    return all(size > 0 and (size == 1 or size % 16 == 0 or size % 50 == 0) for size in map(as_float, numeric))
