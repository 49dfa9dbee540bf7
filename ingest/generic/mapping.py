"""What each field of an unknown format is read as: our guess from its name and values, or the user's word."""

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
from ..parsing.document import fold
from ..parsing.tables import FAILURE, is_figure
from . import field_names

ROLES = ("measurement", "condition", "status", "ignore")
SAMPLE = 2000  # values that a guess looks at
UNITLESS = " (no unit)"  # keeps a bare `ttft` apart from the registry's, which is in ms

_LENGTHS = {"input_tokens": "prompt_len", "output_tokens": "output_len"}
_DECIMAL = {"kB": "1,000", "MB": "1,000,000", "GB": "1,000,000,000"}
_REQUESTS, _TOTAL = re.compile(r"(requests|num.prompts)$", re.I), re.compile("total|wall", re.I)
_CLOCK = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{2,4}\b|\d\d?:\d\d")


def parse_mapping(pairs: Sequence[str]) -> dict[str, str]:
    """A user's `FIELD=METRIC:UNIT` pairs."""
    mapping = {}
    for pair in pairs:
        field, _, target = (part.strip() for part in pair.rpartition("="))
        if not field or not target:
            raise InferdeckError(f"{pair!r} is no mapping. Write FIELD=METRIC:UNIT, such as delta=vram_increment:MiB.")
        mapping[field] = written(parse_target(field, target))
    return mapping


def parse_target(field: str, target: str) -> FieldMapping:
    name, *rest = (part.strip() for part in target.split(":"))
    if name in ROLES[1:]:
        if name == "condition" and rest and is_secret(rest[0]):
            raise RefusedError(f"{rest[0]!r} looks like a secret, and secrets never become conditions.")
        return FieldMapping(field, name, rest[0] if rest and name == "condition" else "")
    named = [part for part in rest if stats.is_stat(part) or stats.canonical(part)]
    stat = named[0] if named and (len(rest) > 1 or named[0] != "min") else ""  # `min` alone is minutes
    if stat:
        rest.remove(stat)
    if not name or len(rest) > 1:
        raise RefusedError(f"{field}: {target!r} is not METRIC:UNIT, METRIC:STAT:UNIT, condition:KEY or ignore.")
    unit, own = "".join(rest), METRICS[name].unit if name in METRICS else None
    if unit and own is not None and not units.factor(unit, own):
        if not units.factor(units.canonical(unit) or unit, own):
            known = ", ".join(filter(None, units.convertible_to(own))) or "none"
            raise RefusedError(f"{field}: {unit!r} is not a unit of {name}. Its units: {known}.")
        unit = units.canonical(unit) or unit
    return FieldMapping(field, "measurement", name, stats.canonical(stat) or stat or "value", unit)


def written(use: FieldMapping) -> str:
    """The use as `--map` takes it."""
    if use.role == "measurement":
        return ":".join(filter(None, (use.name, use.stat.removeprefix("value"), use.unit)))
    return f"condition:{use.name}" if use.role == "condition" and use.name else use.role


def mapped(guessed: FieldMapping, target: str) -> FieldMapping:
    """The user's word on a field. A unit that they leave out is the one in its name or values."""
    use = replace(parse_target(guessed.field, target), example=guessed.example)
    if use.role == "condition":
        return replace(use, name=use.name or fold(use.field))
    if use.role == "measurement" and not use.unit and use.name in METRICS:
        own = METRICS[use.name].unit
        if units.factor(guessed.unit, own):
            return replace(use, unit=guessed.unit)
        if own in ("ms", "bytes"):
            raise RefusedError(f"{use.field} needs a unit to be {use.name}: {', '.join(units.convertible_to(own))}.")
        return replace(use, unit=own)
    return use


def guess(field: str, values: Sequence[Any]) -> FieldMapping:
    flat = [one for value in values[:SAMPLE] for one in (value[:SAMPLE] if isinstance(value, list) else [value])]
    given = [value for value in flat if not _is_gap(value)]
    # The first value's unit is the field's, unless its name has one and some values rely on that.
    named = bool(field_names.parse(field).unit)
    if any(map(unit_of, given)):
        given.sort(key=lambda value: not _is_figure(value) or bool(unit_of(value)) == named)
    use = _guess(field, given, listed=any(isinstance(value, list) for value in values))
    return replace(use, example="" if is_secret(field) else str(next(iter(given), ""))[:40])


def in_context(uses: dict[str, FieldMapping]) -> dict[str, FieldMapping]:
    """Beside a count or a rate of requests, a total time is the whole run's."""
    if not any(use.name == "request_throughput" or _REQUESTS.search(use.field) for use in uses.values()):
        return uses
    remark = "Taken as duration: the whole run's time, since requests are counted beside it."
    totals = (use for use in uses.values() if use.name == "e2e" and use.stat == "value" and _TOTAL.search(use.field))
    return uses | {use.field: replace(use, name="duration", remark=remark) for use in totals}


def without_twins(uses: list[FieldMapping], chosen: set[str]) -> list[FieldMapping]:
    """Two fields of a record cannot both be one metric or condition. Those that the user chose stay."""
    claims = Counter((use.role, use.name, use.stat) for use in uses)
    first: dict[tuple[str, str, str], str] = {}
    for use in (use for use in uses if use.field in chosen and use.name):
        if (other := first.setdefault((use.role, use.name, use.stat), use.field)) != use.field:
            raise RefusedError(f"{other} and {use.field} are both mapped to {use.name}. Map one of them otherwise.")
    return [
        use
        if claims[use.role, use.name, use.stat] == 1 or use.field in chosen or use.role in ("status", "ignore")
        else replace(use, name=fold(use.field))
        if use.role == "condition"
        else _open(use.field, use.unit, f"another field may be {use.name} too", use.example)
        for use in uses
    ]


def own_name(field: str, unit: str = "") -> str:
    """A colon would read as the start of a statistic, and a registered name would claim the registry's unit."""
    return field.replace(":", " ") + (f" ({unit})" if unit else UNITLESS) * (field.lower() in METRICS)


def unit_of(value: Any) -> str | None:
    found = numbers.quantity(value) if isinstance(value, str) else None
    return units.canonical(found.unit) if found and found.unit else None


def _guess(field: str, given: list[Any], *, listed: bool) -> FieldMapping:
    leaf, key = field.rpartition(".")[2], field_names.condition_of(field)
    figures = [value for value in given if _is_figure(value)]
    if field_names.STATUS.fullmatch(leaf):
        counts = leaf.lower() in ("success", "ok", "failed", "oom") and any(_size(value) > 1 for value in figures)
        if counts or any(_size(value) % 1 or unit_of(value) for value in figures):
            return _open(field, unit_of(figures[0]) or "", "it is a count or a rate, not a yes or a no")
        return FieldMapping(field, "status")
    if is_secret(leaf):
        return FieldMapping(
            field, "ignore", remark="It looks like a secret, so it is not read. The stored original has it."
        )
    if not given or (not key and field_names.IDENTIFIER.fullmatch(leaf)) or (listed and len(figures) < len(given)):
        return FieldMapping(field, "ignore")
    if field_names.CLOCK.fullmatch(leaf) or all(_CLOCK.match(str(value)) for value in given):
        return FieldMapping(field, "ignore")
    if len(figures) * 2 < len(given) or not figures:
        if not key and (field_names.TEXT.fullmatch(leaf) or any(len(str(value)) > 120 for value in given)):
            return FieldMapping(field, "ignore")
        if not key and field_names.metric_of(field, field_names.parse(field).unit):
            return FieldMapping(
                field, "ignore", remark=f"Its values, such as {given[0]!r}, are not numbers, so it is not read."
            )
        return FieldMapping(field, "condition", key or fold(field))

    name = field_names.parse(field)
    unit = unit_of(figures[0]) or name.unit
    found = field_names.metric_of(field, unit)
    if not listed and (key or (field_names.SETTING.search(field) and not found)):
        lengths = {length: metric for metric, length in _LENGTHS.items()}
        if key in lengths and len(set(map(str, figures))) > 12 and not _are_round(figures):
            return FieldMapping(field, "measurement", lengths[key], unit="tokens")
        return FieldMapping(field, "condition", key or fold(field))
    if found and not field_names.SETTING.search(f"{field.rpartition('.')[0]}."):
        return _known(
            FieldMapping(field, "measurement", found[0], name.stat, unit or METRICS[found[0]].unit),
            found[1],
            figures,
            listed,
        )
    if unit or name.stat != "value" or field_names.MEASURED.search(field) or field_names.likely_metric(field):
        return _open(field, unit or "", "its meaning is open" if unit else "its unit or meaning is open")
    if listed:
        return FieldMapping(field, "ignore")
    if all(_size(value) % 1 == 0 for value in figures) and len(set(map(str, figures))) <= 12:
        return FieldMapping(
            field, "condition", fold(field), remark="Taken as a condition, since its values are whole numbers."
        )
    return _open(field, "", "its unit or meaning is open")


def _known(use: FieldMapping, assumed: str, figures: list[Any], listed: bool) -> FieldMapping:
    if use.name in _LENGTHS and use.stat == "value" and not listed and _are_round(figures):
        remark = f"Taken as the condition {_LENGTHS[use.name]}, since its values are round."
        return FieldMapping(use.field, "condition", _LENGTHS[use.name], remark=remark)
    remarks = [f"Taken as {use.name}: {assumed}."] if assumed else []
    if use.unit == "ratio" and any(_size(value) > 1 for value in figures):
        use = replace(use, unit="%")
        remarks.append("Taken as percent, since it has values above 1.")
    if use.unit in _DECIMAL:
        remarks.append(f"A {use.unit} is taken as {_DECIMAL[use.unit]} bytes, not as a {use.unit[0].upper()}iB.")
    return replace(use, remark=" ".join(remarks))


def _open(field: str, unit: str, why: str, example: str = "") -> FieldMapping:
    return FieldMapping(
        field, "measurement", own_name(field, unit), "value", unit, f"Kept under its own name: {why}.", example
    )


def _is_gap(value: Any) -> bool:
    text = str(value).strip()
    return text.lower() in numbers.BLANK or bool(numbers.NOT_FINITE.fullmatch(text) or FAILURE.fullmatch(text))


def _is_figure(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, str) and is_figure(value.strip()))


def _size(value: Any) -> float:
    found = numbers.quantity(str(value).strip())
    return float(numbers.plain(found.number) or 0) if found else 0


def _are_round(figures: list[Any]) -> bool:
    """Lengths that were asked for, unlike those that happened."""
    return all(size == 1 or size % 16 == 0 or size % 50 == 0 for size in map(_size, figures))
