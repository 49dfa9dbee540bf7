"""`Field`: a value in a file together with its location, so that every measurement and error can point to it."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from ...schemas import units
from ...schemas.conditions import format_value
from ...schemas.errors import RefusedError
from ...schemas.metrics import metric
from ...schemas.records import Measurement
from . import numbers
from .document import Document, normalise_key


@dataclass(eq=False, slots=True)
class Field:
    """A value and its location. A missing key gives a field whose value is None. A wrong type refuses the file."""

    value: Any
    pointer: str
    document: Document
    line: int = 0  # 0 in a file that is one JSON value
    parent: str | None = None  # the pointer of the JSON array or object that holds it, if any
    key: str = ""  # its index or key in `parent`
    _key_index: dict[str, str] | None = None

    def __getitem__(self, key: str) -> "Field":
        """Return the member with this key, ignoring letter case."""
        members = self.value if type(self.value) is dict else self._as(dict, "an object")
        if key not in members:
            key = self._keys_by_folded().get(normalise_key(key), key)
        value = members.get(key)
        return value if isinstance(value, Field) else self.child(key, value)

    def at(self, *paths: str) -> "Field":
        """Return the first of these dotted paths that has a value. Versions of a tool keep it in different places."""
        if isinstance(self.value, dict):
            for path in paths:
                first, _, rest = path.partition(".")
                field = self[path]
                if field.value is None and rest:
                    field = self[first].at(rest)
                if field.value not in (None, ""):
                    return field
        return self.with_value(None)

    def has(self, *keys: str) -> bool:
        """Whether it is an object with all these keys."""
        if not isinstance(self.value, dict):
            return False
        missing = set(keys).difference(self.value)
        return not missing or all(map(self._keys_by_folded().__contains__, map(normalise_key, missing)))

    def rows(self) -> list["Field"]:
        """Return the items of a list."""
        return [self.child(str(index), row) for index, row in enumerate(self._as(list, "a list"))]

    def members(self) -> dict[str, "Field"]:
        """Return the members of an object, by key."""
        members = self._as(dict, "an object").items()
        return {key: value if isinstance(value, Field) else self.child(key, value) for key, value in members}

    def names(self) -> list[str]:
        """Return the keys of an object."""
        return list(self._as(dict, "an object"))

    def child(self, key: str, value: Any) -> "Field":
        """Return a field for `value`, located under this one at `key`."""
        step = key.replace("~", "~0").replace("/", "~1") if "/" in key or "~" in key else key
        starts_path = self.parent is None and self.pointer  # as in `line 7, /ttft`
        pointer = f"{self.pointer}, /{step}" if starts_path else f"{self.pointer}/{step}"
        return Field(value, pointer, self.document, self.line, self.pointer, key)

    def with_value(self, value: Any) -> "Field":
        """Return a field at the same location with another value, such as a part of this one's text."""
        return Field(value, self.pointer, self.document, self.line, self.parent, self.key)

    def required(self) -> "Field":
        """Return this field, or refuse the file if it is missing."""
        if self.value is None:
            raise RefusedError(f"{self.pointer} is missing.")
        return self

    def text(self) -> str | None:
        """Return the value as text, or None if it is missing or empty."""
        if isinstance(self.value, dict | list):
            raise self.invalid("text or a number")
        return None if self.value is None else format_value(self.value) or None

    def number(self) -> float | None:
        """Return the value as a number. Infinity and NaN count as missing, with a note."""
        if type(self.value) is float and math.isfinite(self.value):
            return self.value
        if self.value is None or (isinstance(self.value, str) and self.value.strip().lower() in numbers.BLANK):
            return None
        if isinstance(self.value, bool):
            raise self.invalid("a number")
        try:
            number = float(self._normalise(self.value.strip()) if isinstance(self.value, str) else self.value)
        except (TypeError, ValueError, OverflowError):
            raise self.invalid("a number") from None
        if not math.isfinite(number):
            self.document.note(f"{self.pointer} is {number}, so it counts as missing.")
            return None
        return number

    def convert(self, name: str, unit: str) -> float | None:
        """Convert the number from `unit` to the unit of the metric `name`. An impossible value counts as missing."""
        metric_unit, factor, lowest, highest = _conversion(name, unit)
        if factor is None:
            allowed = ", ".join(filter(None, units.convertible_to(metric_unit))) or "none"
            raise RefusedError(f"{self.pointer}: {unit!r} is not a unit of {name}. Its units: {allowed}.")
        if (number := self.number()) is None:
            return None
        if not lowest <= number * factor <= highest:
            label = f"{name} (0 to 1)" if metric_unit == "ratio" else name
            self.document.note(f"{self.pointer} is {self.value}, which {label} cannot be, so it counts as missing.")
            return None
        return number * factor

    def convert_list(self, name: str, unit: str) -> list[float | None]:
        """Convert each number of a list, as `convert` does."""
        values = self._as(list, "a list")
        _, factor, lowest, highest = _conversion(name, unit)
        if factor and values and {int, float}.issuperset(map(type, values)):  # then no item needs a `Field`
            with suppress(OverflowError):
                scale = float(factor)
                converted = [value * scale for value in values]
                # A NaN can pass `min` and `max`, but it shows in the sum.
                if lowest <= min(converted) and max(converted) <= highest and math.isfinite(sum(converted)):
                    return converted
        return [row.convert(name, unit) for row in self.rows()]

    def measure(self, name: str, unit: str, stat: str = "value", basis: str | None = None) -> Measurement | None:
        """Return the number, written in `unit`, as a measurement of the metric `name`, or None if it is missing."""
        metric_unit, factor, lowest, highest = _conversion(name, unit)
        is_plain = factor and type(self.value) is float and lowest <= self.value * factor <= highest
        value = self.value * factor if is_plain else self.convert(name, unit)
        if value is None:
            return None
        return Measurement(name, stat, value, metric_unit, "stated", self.pointer, str(self.value), unit, basis)

    def invalid(self, expected: str) -> RefusedError:
        """Return the error to raise when the value is not what was expected."""
        text = repr(self.value)
        shown = f"{text[:60]}…" if len(text) > 60 else text
        return RefusedError(f"{self.pointer} should be {expected}, but is {shown}.")

    def _normalise(self, text: str) -> str:
        """Rewrite a number with separators or a decimal comma so that `float` accepts it."""
        if "," not in text and " " not in text and text.isascii():
            return text
        mark = self.document.decimal_mark if numbers.is_ambiguous(text) else "."
        if not mark:
            raise RefusedError(f"{self.pointer} should be a number, but {numbers.describe_ambiguous(text)}")
        return (numbers.quantity(text) and numbers.normalise(text, mark)) or text.replace("∞", "inf")

    def _keys_by_folded(self) -> dict[str, str]:
        if self._key_index is None:  # `cached_property` would take a lock, which slows every reader
            self._key_index = _index_keys(tuple(self.value or ()))
        return self._key_index

    def _as(self, kind: type, expected: str) -> Any:
        if self.value is not None and not isinstance(self.value, kind):
            raise self.invalid(expected)
        return self.value or kind()


class Row(Field):
    """A table's row. Its cells have pointers such as `line 7, avg_ts`."""

    def child(self, key: str, value: Any) -> Field:
        return Field(value, f"{self.pointer}, {key}", self.document, self.line)


def root(document: Document) -> Field:
    """Return the file's one JSON value."""
    return Field(document.json, "", document)


def at_line(document: Document, line: int, value: Any) -> Field:
    """Return a field for a value that was read from this line."""
    return Field(value, f"line {line}", document, line)


@lru_cache(maxsize=64)  # records of one kind have the same keys
def _index_keys(keys: tuple[str, ...]) -> dict[str, str]:
    return {normalise_key(key): key for key in keys}


class _Conversion(NamedTuple):
    metric_unit: str
    factor: float | None  # None if the written unit measures something else
    lowest: float  # the range that the metric can have
    highest: float


@lru_cache(maxsize=1024)
def _conversion(name: str, unit: str) -> _Conversion:
    entry = metric(name, unit)
    return _Conversion(entry.unit, units.factor(unit, entry.unit), *entry.valid_range)
