"""The fields of one table or array, with their values, for the guesses that compare fields."""

import math
from functools import cached_property

from ...schemas import units
from ...schemas.records import FieldMapping
from .. import field_names
from .mapping import as_float, is_missing, unit_of
from .record import Record

MAX_ROWS = 500  # that a guess is based on

Mappings = dict[str, FieldMapping]

TYPICAL = ("value", "mean", "median")


class Columns:
    """A sample of a group's records. `mappings` holds the guess for each of its fields, in the file's order."""

    def __init__(self, records: list[Record], mappings: Mappings) -> None:
        self.records = records[:MAX_ROWS]
        self.mappings = {name: mappings[name] for record in self.records for name in record.cells if name in mappings}
        self._numbers: dict[tuple[str, str], list[float]] = {}

    def texts(self, field: str) -> list[str]:
        """Return a field's value in each record, or empty text where it has none."""
        return [str(record.cells[field].value) if field in record.cells else "" for record in self.records]

    def numbers(self, field: str) -> list[float]:
        """Return a field's number in each record, in its base unit, or NaN where it has none."""
        key = (
            field,
            (self.mappings[field].unit or field_names.parse(field).unit or "") if field in self.mappings else "",
        )
        if key not in self._numbers:
            self._numbers[key] = [_in_base_unit(text, key[1]) for text in self.texts(field)]
        return self._numbers[key]

    def field_of(self, *names: str) -> str:
        """Return the field with a typical value of the first of these metrics or conditions that has one."""
        typical = [mapping for mapping in self.mappings.values() if mapping.stat in TYPICAL]
        typical.sort(key=lambda mapping: TYPICAL.index(mapping.stat))
        return next((mapping.field for name in names for mapping in typical if mapping.name == name), "")

    def values_of(self, *names: str) -> list[float]:
        return self.numbers(self.field_of(*names))

    @cached_property
    def loads(self) -> list[float]:
        """How many requests ran at once in each record, as far as it says."""
        counts = [as_float(text.lstrip("Cc"), math.nan) for text in self.texts(self.field_of("concurrency"))]
        sizes = zip(counts, self.values_of("batch_size"), strict=True)
        return [max(size for size in (1, *pair) if size >= 1) for pair in sizes]


def _in_base_unit(text: str, unit: str) -> float:
    if is_missing(text):
        return math.nan
    unit = unit_of(text) or unit
    return as_float(text, math.nan) * (units.factor(unit, units.base_unit(unit)) or 1)
