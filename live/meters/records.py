"""Builds measurements and series from values in the registry's units.

Pointers are left empty: the reader fills them in with each value's place in the result file.
"""

from collections.abc import Mapping, Sequence

from ...schemas.metrics import METRICS, TIME_FAMILIES, metric
from ...schemas.records import Measurement, Series

TIMED_METRICS = [name for name, entry in METRICS.items() if entry.family in (*TIME_FAMILIES, "throughput", "cost")]


def measured(basis: str | None = None, /, **values: float | None) -> list[Measurement]:
    """Return a measurement for each value that is not None."""
    return [
        Measurement(name, "value", value, metric(name).unit, "stated", "", basis=basis)
        for name, value in values.items()
        if value is not None
    ]


def sampled(kind: str, rows: Sequence[Mapping[str, float | None]], /, **labels: Sequence[str | None]) -> Series:
    """Return a series with one sample for each row of metric values."""
    names = dict.fromkeys(name for row in rows for name in row)
    values = {name: [row.get(name) for row in rows] for name in names}
    return Series(kind, values, {key: list(column) for key, column in labels.items()})
