"""Reads the fields that a user or a script has added to a tool's record, by their names."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ...schemas import units
from ...schemas.conditions import splits_points
from ...schemas.records import Measurement
from .. import field_names
from ..parsing import numbers
from ..parsing.document import normalise_key
from ..parsing.fields import Field
from .conditions import condition_value
from .measurements import drop_missing

MAX_CONDITION = 100  # characters

_MANY_DECIMALS = re.compile(r"\d*\.\d{4}")
_NOT_SETTINGS = (field_names.TIMESTAMP, field_names.FREE_TEXT, field_names.IDENTIFIER, field_names.STATUS)


class AddedFields(NamedTuple):
    conditions: dict[str, str]
    measurements: list[Measurement]


def added_fields(record: Field, known: str, *, per_request: bool = False) -> AddedFields:
    """Read the scalar members whose keys do not match the regex `known`.

    With `per_request`, the record is one sample, so counters and numbers with unknown names are not conditions.
    """
    added = AddedFields({}, [])
    for key in record.names():
        if not key or re.fullmatch(known, normalise_key(key)):
            continue
        field = record[key]
        text = condition_value(field)
        if text is None or "\n" in text:
            continue
        quantity = numbers.quantity(text)
        if condition := field_names.condition_of(key) or (key.lower() == "commit" and "commit"):
            if splits_points(condition) or not per_request:
                added.conditions[condition] = text
        elif quantity and (measurement := _measurement(key, field, quantity)):
            added.measurements.extend(measurement)
        elif _is_setting(key, text, is_number=bool(quantity), per_request=per_request):
            added.conditions[normalise_key(key)] = text
    return added


def group_requests(requests: Iterable[Field], known: str) -> list[tuple[dict[str, str], list[Field]]]:
    """Group the records of single requests by the conditions among their fields that do not match `known`."""
    groups: dict[frozenset[tuple[str, str]], tuple[dict[str, str], list[Field]]] = {}
    for request in requests:
        conditions = added_fields(request, known, per_request=True).conditions
        groups.setdefault(frozenset(conditions.items()), (conditions, []))[1].append(request)
    return list(groups.values())


def _measurement(key: str, field: Field, quantity: numbers.Quantity) -> list[Measurement]:
    name = field_names.parse(key)
    unit = units.canonical(quantity.unit) if quantity.unit else name.unit
    match = field_names.metric_of(key, unit)
    if not match or (quantity.unit and not unit) or numbers.normalise(quantity.number) is None:
        return []
    metric, _ = match
    if not unit and metric != "perplexity":  # a bare accuracy may be a ratio or a percentage
        return []
    return drop_missing(field.with_value(quantity.number).measure(metric, unit or "", name.stat))


def _is_setting(key: str, text: str, *, is_number: bool, per_request: bool) -> bool:
    if len(text) > MAX_CONDITION or any(pattern.fullmatch(key) for pattern in _NOT_SETTINGS):
        return False
    if field_names.is_setting(key):
        return True
    if not is_number:
        return not (field_names.is_metric(key) and re.search(r"\d\.\d", text))  # such as `speed`: `41.5 to 43 tok/s`
    is_result = field_names.is_metric(key) or _MANY_DECIMALS.match(text)
    return not is_result and not per_request
