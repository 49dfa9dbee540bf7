"""What readers share: a value that knows where in the file it stands, and turns into a measurement."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..schemas import units
from ..schemas.conditions import spell
from ..schemas.errors import RefusedError
from ..schemas.metrics import TIME_FAMILIES, metric
from ..schemas.records import Measurement, Series
from .document import Document

_BLANK = ("", "n/a", "na", "null", "none", "-")


@dataclass(frozen=True)
class Field:
    """A value with its pointer. A missing key gives an empty field; a wrong type is refused, naming the place."""

    value: Any
    pointer: str
    document: Document

    def __getitem__(self, key: str) -> "Field":
        step = key.replace("~", "~0").replace("/", "~1")
        return Field(self._as(dict, "an object").get(key), f"{self.pointer}/{step}", self.document)

    def rows(self) -> list["Field"]:
        return [Field(row, f"{self.pointer}/{i}", self.document) for i, row in enumerate(self._as(list, "a list"))]

    def members(self) -> dict[str, "Field"]:
        return {key: self[key] for key in self._as(dict, "an object")}

    def required(self) -> "Field":
        if self.value is None:
            raise RefusedError(f"{self.pointer} is missing.")
        return self

    def text(self) -> str | None:
        if isinstance(self.value, dict | list):
            raise self.wrong("text or a number")
        return None if self.value is None else spell(self.value) or None

    def number(self) -> float | None:
        """The value as a number. Infinity and NaN are missing, with a note."""
        if self.value is None or (isinstance(self.value, str) and self.value.strip().lower() in _BLANK):
            return None
        if isinstance(self.value, bool):
            raise self.wrong("a number")
        try:
            number = float(self.value)
        except (TypeError, ValueError, OverflowError):
            raise self.wrong("a number") from None
        if not math.isfinite(number):
            self.document.note(f"{self.pointer} is {number}, so it counts as missing.")
            return None
        return number

    def amount(self, name: str, unit: str) -> float | None:
        """The number, written in `unit`, in the metric's own unit."""
        entry = metric(name, unit)
        factor = units.factor(unit, entry.unit)
        if factor is None:
            known = ", ".join(filter(None, units.spellings(entry.unit))) or "none"
            raise RefusedError(f"{self.pointer}: {unit!r} is not a unit of {name}. Its units: {known}.")
        number = self.number()
        if number is None:
            return None
        number *= factor
        # Tools write -1 for "not measured". A memory increment can truly be negative.
        unsigned = entry.family in (*TIME_FAMILIES, "throughput", "memory") and not name.endswith("_increment")
        if math.isinf(number) or (unsigned and number < 0) or (entry.unit == "ratio" and not 0 <= number <= 1):
            limits = " (0 to 1)" if entry.unit == "ratio" else ""
            self.document.note(
                f"{self.pointer} is {self.value}, which {name}{limits} cannot be, so it counts as missing."
            )
            return None
        return number

    def measure(self, name: str, unit: str, stat: str = "value", basis: str | None = None) -> Measurement | None:
        value = self.amount(name, unit)
        if value is None:
            return None
        own_unit = metric(name, unit).unit
        return Measurement(name, stat, value, own_unit, "stated", self.pointer, str(self.value), unit, basis)

    def wrong(self, expected: str) -> RefusedError:
        found = repr(self.value)
        return RefusedError(f"{self.pointer} should be {expected}, but is {found[:60]}{'…' * (len(found) > 60)}.")

    def _as(self, kind: type, expected: str) -> Any:
        if self.value is not None and not isinstance(self.value, kind):
            raise self.wrong(expected)
        return self.value or kind()


def root(document: Document) -> Field:
    return Field(document.json, "", document)


def stated(**fields: Field | str | None) -> dict[str, str]:
    """Conditions, leaving out those that the file does not state."""
    texts = {key: field.text() if isinstance(field, Field) else field for key, field in fields.items()}
    return {key: text for key, text in texts.items() if text is not None}


def measured(*measurements: Measurement | None) -> list[Measurement]:
    return [measurement for measurement in measurements if measurement]


def measure_all(record: Field, table: Mapping[str, tuple[str, str]]) -> list[Measurement]:
    """A record's measurements, from a table of field: (metric, unit)."""
    return measured(*(record[key].measure(name, unit) for key, (name, unit) in table.items()))


def derived(name: str, value: float | None, formula: str, basis: str | None = None) -> Measurement | None:
    if value is None:
        return None
    return Measurement(name, "value", value, metric(name).unit, "derived", formula, basis=basis)


def requests(array: Field, table: Mapping[str, tuple[str, str]], **labels: Sequence[str | None]) -> Series:
    """A series from an array of request records, and a table of field: (metric, unit)."""
    rows = array.rows()
    return Series(
        "request",
        {name: [row[key].amount(name, unit) for row in rows] for key, (name, unit) in table.items()},
        {key: list(values) for key, values in labels.items() if any(values)},
        array.pointer,
        pointers={name: f"{array.pointer}/*/{key}" for key, (name, _) in table.items()},
        raw_units=dict(table.values()),
    )


def note_skipped(document: Document, lines: Iterable[int], what: str) -> None:
    """Say which lines of a log began like a row but could not be read."""
    if numbers := [str(line) for line in lines]:
        shown = ", ".join(numbers[:10]) + (" and more" if len(numbers) > 10 else "")
        document.note(f"Skipped {units.counted(len(numbers), what)}, cut off or malformed: line {shown}.")
