"""One trial from Python values. It is stored as a result file of its own, so it is traced like any other."""

import json
import secrets
from collections.abc import Iterable, Mapping, Set
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

from ..ingest.files import InputFile
from ..ingest.overrides import parse_conditions
from ..ingest.pipeline import read_source
from ..schemas import units
from ..schemas.errors import InferdeckError, RefusedError
from ..schemas.metrics import METRICS, metric
from ..schemas.records import FAILURES, STATUSES, Options, Source
from ..schemas.result_file import FORMAT
from ..schemas.stats import is_stat
from .arguments import condition_value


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
    series: dict[tuple[str, int], dict[str, Any]] = {}  # lists of one kind and length are the same samples
    for key, value in values.items():
        if isinstance(value, list):
            kind = metric(key).sample_kind
            entry = series.setdefault((kind, len(value)), {"kind": kind, "values": {}, "raw_units": {}})
            entry["values"][key], entry["raw_units"][key] = _samples(key, value)

    now = datetime.now(UTC)
    trial = {
        "conditions": parse_conditions(
            f"{key}={condition_value(key, value, 'conditions')}" for key, value in conditions.items()
        ),
        "status": status,
        "measurements": measurements,
        "series": list(series.values()),
    }
    # With its time and a random suffix, logging the same values twice makes two trials.
    content = json.dumps({"format": FORMAT, "logged": now.isoformat(), "trials": [trial]}, indent=1).encode()
    file = InputFile(study, f"log-{now:%Y%m%d-%H%M%S}-{secrets.token_hex(4)}.json", lambda: content)
    try:
        return read_source(file, Options())
    except RefusedError as error:
        raise InferdeckError(f"Cannot log this trial. {error}") from error


def _plain(value: Any) -> Any:
    """Python's own numbers and lists in place of those of NumPy, torch and Polars, and durations as text."""
    numpy_kind = getattr(getattr(value, "dtype", None), "kind", "")
    if numpy_kind in ("m", "M"):  # `tolist` would give bare nanoseconds
        value = value.astype("timedelta64[us]" if numpy_kind == "m" else str)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, timedelta):
        return f"{value / timedelta(milliseconds=1)} ms"
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray | Mapping | Set):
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


def _samples(key: str, values: list[object]) -> tuple[list[float | None], str]:
    """The samples and their unit. None is a sample with no value, such as a failed request's."""
    if ":" in key:
        raise InferdeckError(f"Cannot log a list as {key}. Give one number, or log the samples without a statistic.")
    quantities = [None if value is None else _convert(key, *_quantity(key, value)) for value in values]
    sample_units = {unit for _, unit in filter(None, quantities)}
    if len(sample_units) != 1:
        problem = "its values are in different units" if sample_units else "it has no numbers"
        raise InferdeckError(f"Cannot log the list for {key}: {problem}.")
    return [quantity and quantity[0] for quantity in quantities], sample_units.pop()


def _convert(name: str, number: float, unit: str) -> tuple[float, str]:
    """Convert to the metric's unit or, for an unregistered metric, to the registry's unit for what it measures."""
    target = metric(name, units.base_unit(unit)).unit
    return number * (units.factor(unit, target) or 1), target


def _quantity(key: str, value: object) -> tuple[float, str]:
    """A value's number and unit. A bare number is in the registry's unit."""
    entry, failure = metric(key.partition(":")[0]), f"Cannot log {key}={value!r}"
    is_number = isinstance(value, Real | Decimal) and not isinstance(value, bool)
    quantity = units.parse_quantity(str(value)) if is_number or isinstance(value, str) else None
    if quantity is None:
        raise InferdeckError(f"{failure}. Give a finite number, text such as '7.9 GiB', or a list of those.")
    number, typed_unit = quantity
    if entry.name in METRICS:
        unit = units.match_unit(typed_unit, entry.unit)
        advice = f"Use {', '.join(units.convertible_to(entry.unit))}." if entry.unit else "Give the number alone."
    else:
        unit, advice = units.canonical(typed_unit) if typed_unit else "", "Give the number alone."
    if unit is None:
        raise InferdeckError(f"{failure}: {typed_unit} is not a unit of {entry.name}. {advice}")
    if entry.unit == "bytes" and not typed_unit and 0 < abs(number) < 2**20 and not entry.name.endswith("_bytes"):
        raise InferdeckError(f"{failure}: that few bytes is probably a mistake. Give its unit, as in '{value} GiB'.")
    low, high = entry.valid_range
    if not low <= _convert(entry.name, number, unit)[0] <= high:
        bounds = f"from {low:g} to {high:g}" if entry.unit == "ratio" else f"finite, and {low:g} or more"
        raise InferdeckError(f"{failure}: {entry.name} must be {bounds}.")
    return (number, unit) if entry.name in METRICS else _convert(entry.name, number, unit)
