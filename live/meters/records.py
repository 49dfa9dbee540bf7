"""Numbers, in the registry's units, as a trial's figures. Their pointer is their place in the result file."""

from collections.abc import Mapping, Sequence

from ...schemas.metrics import metric
from ...schemas.records import Measurement, Series


def measured(basis: str | None = None, /, **values: float | None) -> list[Measurement]:
    """None is left out."""
    return [
        Measurement(name, "value", value, metric(name).unit, "stated", "", basis=basis)
        for name, value in values.items()
        if value is not None
    ]


def sampled(kind: str, rows: Sequence[Mapping[str, float | None]], /, **labels: Sequence[str | None]) -> Series:
    """A series from each sample's numbers."""
    names = dict.fromkeys(name for row in rows for name in row)
    values = {name: [row.get(name) for row in rows] for name in names}
    return Series(kind, values, {key: list(column) for key, column in labels.items()})
