"""Turns fields into a trial's measurements."""

from collections.abc import Mapping
from functools import lru_cache

from ...schemas import stats
from ...schemas.metrics import metric
from ...schemas.records import Measurement
from ..parsing.fields import Field

MetricTable = Mapping[str, tuple[str, str]]  # the field's key: (its metric, the unit that the file uses)


def drop_missing(*measurements: Measurement | None) -> list[Measurement]:
    return [measurement for measurement in measurements if measurement]


def measure_all(record: Field, table: MetricTable) -> list[Measurement]:
    """Return a measurement for each field of the table that the record has."""
    return drop_missing(*(record[key].measure(name, unit) for key, (name, unit) in table.items()))


def measure_statistics(record: Field, name: str, unit: str, basis: str | None = None) -> list[Measurement]:
    """Return the measurements in an object of one metric's statistics, such as {"avg": 3, "p99": 5}."""
    by_stat = ((stats.canonical(key), field) for key, field in record.members().items())
    return drop_missing(*(field.measure(name, unit, stat, basis) for stat, field in by_stat if stat))


def measure_prefixed(record: Field, table: MetricTable) -> list[Measurement]:
    """Return the measurements whose keys are a statistic followed by a key of the table, such as `p99_ttft_ms`."""
    keys = _prefixed_keys(tuple(record.names()))
    return drop_missing(*(record[key].measure(*table[rest], stat) for key, stat, rest in keys if rest in table))


@lru_cache(maxsize=64)  # records of one kind have the same keys
def _prefixed_keys(keys: tuple[str, ...]) -> list[tuple[str, str, str]]:
    """Return each key that starts with a statistic, with that statistic and the rest of the key."""
    parts = ((key, *key.lower().partition("_")) for key in keys)
    return [(key, stat, rest) for key, prefix, _, rest in parts if (stat := stats.canonical(prefix))]


def derived(
    name: str, value: float | None, formula: str, basis: str | None = None, stat: str = "value", raw: str | None = None
) -> Measurement | None:
    """Return a measurement that a reader calculated from other fields. `value` is in the metric's unit.

    `raw` lists the numbers that went in, for a trace to show.
    """
    if value is None:
        return None
    return Measurement(name, stat, value, metric(name).unit, "derived", formula, raw, basis=basis)
