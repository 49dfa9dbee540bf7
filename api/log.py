"""One trial from Python values. It is stored as a result file of its own, so it is traced like any other."""

import json
import secrets
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from numbers import Real
from typing import Any

from ..ingest.files import InputFile
from ..ingest.overrides import parse_conditions
from ..ingest.pipeline import read_source
from ..schemas import units
from ..schemas.conditions import format_value
from ..schemas.errors import InferdeckError, RefusedError
from ..schemas.metrics import METRICS, metric
from ..schemas.records import FAILURES, STATUSES, Options, Source
from ..schemas.result import FORMAT
from ..schemas.stats import is_stat


def logged_trial(study: str, metrics: Mapping[str, object], conditions: Mapping[str, object], status: str) -> Source:
    """The source for one trial. Anything that would not be stored exactly as given raises an error that names it."""
    if status not in STATUSES:
        raise InferdeckError(f"{status!r} is not a status. Use one of {', '.join(STATUSES)}.")
    if not isinstance(metrics, Mapping) or not (metrics or status in FAILURES):
        raise InferdeckError(f"Cannot log {metrics!r}. Give at least one metric, as in {{'ttft': '98 ms'}}.")
    if not isinstance(conditions, Mapping):
        raise InferdeckError(f"Cannot log the conditions {conditions!r}. Give a dict, as in {{'build': '412'}}.")
    values = {_metric_key(key): _plain(value) for key, value in metrics.items()}
    measurements = [_measurement(key, value) for key, value in values.items() if not isinstance(value, list)]
    series: dict[tuple[str, int], dict[str, list[float | None]]] = {}  # lists of one length are the same samples
    for key, value in values.items():
        if isinstance(value, list):
            series.setdefault((metric(key).sample_kind, len(value)), {})[key] = _samples(key, value)

    now = datetime.now(UTC)
    trial = {
        "conditions": {key: value for item in conditions.items() for key, value in _condition(*item).items()},
        "status": status,
        "measurements": measurements,
        "series": [{"kind": kind, "values": columns} for (kind, _), columns in series.items()],
    }
    # With its time and a random suffix, logging the same values twice makes two trials.
    content = json.dumps({"format": FORMAT, "logged": now.isoformat(), "trials": [trial]}, indent=1).encode()
    file = InputFile(study, f"log-{now:%Y%m%d-%H%M%S}-{secrets.token_hex(4)}.json", lambda: content)
    try:
        return read_source(file, Options())
    except RefusedError as error:
        raise InferdeckError(f"Cannot log this trial. {error}") from error


def _plain(value: Any) -> Any:
    """Python's own numbers and lists, in place of those of NumPy, torch and Polars."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | set | frozenset):
        return list(map(_plain, value))
    return value


def _metric_key(key: object) -> str:
    name, has_stat, stat = key.partition(":") if isinstance(key, str) else ("", "", "")
    if not name or name != name.strip() or (has_stat and not is_stat(stat)):
        raise InferdeckError(f"Cannot log {key!r}. A key is a metric, or a metric and a statistic such as ttft:p99.")
    return str(key)


def _measurement(key: str, value: object) -> dict[str, object]:
    name, _, stat = key.partition(":")
    number, unit = _quantity(key, value)
    return {"metric": name, "stat": stat or "value", "value": number, "unit": unit}


def _samples(key: str, values: list[object]) -> list[float | None]:
    """The samples in the registry's unit. None is a sample with no value, such as a failed request's."""
    if ":" in key:
        raise InferdeckError(f"Cannot log a list as {key}. Give one number, or log the samples without a statistic.")
    if all(value is None for value in values):
        raise InferdeckError(f"Cannot log {key}={values!r}: the list has no numbers.")
    samples: list[float | None] = []
    for value in values:
        if value is None:
            samples.append(None)
            continue
        number, unit = _quantity(key, value)
        if (factor := units.factor(unit, metric(key).unit)) is None:
            raise InferdeckError(f"Cannot log {key}={value!r}: samples of an unregistered metric take no unit.")
        samples.append(number * factor)
    return samples


def _quantity(key: str, value: object) -> tuple[float, str]:
    """A value's number and unit. A bare number is in the registry's unit."""
    entry, failure = metric(key.partition(":")[0]), f"Cannot log {key}={value!r}"
    is_number = isinstance(value, Real | Decimal) and not isinstance(value, bool)
    quantity = units.parse_quantity(str(value)) if is_number or isinstance(value, str) else None
    if quantity is None:
        raise InferdeckError(f"{failure}. Give a finite number, text such as '7.9 GiB', or a list of those.")
    number, typed_unit = quantity
    if entry.name not in METRICS:
        if (unit := units.canonical(typed_unit) if typed_unit else "") is None:
            raise InferdeckError(f"{failure}: {typed_unit} is not a known unit. Give the number alone.")
        return number, unit
    if (unit := units.match_unit(typed_unit, entry.unit)) is None:
        advice = f"Use {', '.join(units.convertible_to(entry.unit))}." if entry.unit else "Give the number alone."
        raise InferdeckError(f"{failure}: {typed_unit} is not a unit of {entry.name}. {advice}")
    if entry.unit == "bytes" and not typed_unit and abs(number) < 2**20 and not number.is_integer():
        raise InferdeckError(f"{failure}: a bare number is in bytes. Give its unit, as in '{value} GiB'.")
    low, high = entry.valid_range
    if not low <= number * (units.factor(unit, entry.unit) or 1) <= high:
        bounds = f"from {low:g} to {high:g}" if entry.unit == "ratio" else f"finite, and {low:g} or more"
        raise InferdeckError(f"{failure}: {entry.name} must be {bounds}.")
    return number, unit


def _condition(key: object, value: object) -> dict[str, str]:
    value = _plain(value)
    if not isinstance(key, str) or "=" in key or not isinstance(value, str | int | float) or value != value:
        raise InferdeckError(f"Cannot log the condition {key}={value!r}. Give it text, a number, True or False.")
    return parse_conditions([f"{key}={format_value(value)}"])
