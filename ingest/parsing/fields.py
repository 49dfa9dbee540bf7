"""What readers share: a value that knows where in the file it stands, and turns into a measurement."""

import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from ...schemas import stats, units
from ...schemas.conditions import format_value
from ...schemas.errors import RefusedError
from ...schemas.metrics import TIME_FAMILIES, metric
from ...schemas.records import Measurement, Series
from . import numbers
from .document import Document, fold
from .tables import Table

Columns = Mapping[str, tuple[str, str]]  # field: (metric, unit)

_LARGEST = sys.float_info.max
_PERPLEXITIES = ("perplexity", "word_perplexity")
_STATISTIC = re.compile(r"(median|std(.?dev)?|min(imum)?|max(imum)?|count|p\d\d(\.\d+)?):?", re.I)
_FOOTER = re.compile(r"((grand )?totals?|sum|average|avg|mean):?", re.I)


@dataclass(eq=False)
class Field:
    """A value with its pointer. A missing key gives an empty field; a wrong type is refused, naming the place."""

    value: Any
    pointer: str
    document: Document

    def __getitem__(self, key: str) -> "Field":
        """A member, whatever its letter case."""
        members = self.value if type(self.value) is dict else self._as(dict, "an object")
        key = key if key in members else self._folded.get(fold(key), key)
        value = members.get(key)
        return value if isinstance(value, Field) else Field(value, self._place(key), self.document)

    def at(self, *paths: str) -> "Field":
        """The first of these dotted paths that has a value, since versions of a tool keep it in different places."""
        for path in paths if isinstance(self.value, dict) else ():
            first, _, rest = path.partition(".")
            found = self[path]
            if found.value is None and rest:
                found = self[first].at(rest)
            if found.value not in (None, ""):
                return found
        return Field(None, self.pointer, self.document)

    def has(self, *keys: str) -> bool:
        return isinstance(self.value, dict) and all(key in self.value or fold(key) in self._folded for key in keys)

    def rows(self) -> list["Field"]:
        return [Field(row, self._place(str(i)), self.document) for i, row in enumerate(self._as(list, "a list"))]

    @property
    def line(self) -> int:
        """Where it stands in a log or a table, or 0 in a file that is one JSON value."""
        return int(self.pointer[5:].partition(",")[0]) if self.pointer.startswith("line ") else 0

    def members(self) -> dict[str, "Field"]:
        return {key: self[key] for key in self.names()}

    def names(self) -> list[str]:
        return list(self._as(dict, "an object"))

    def required(self) -> "Field":
        if self.value is None:
            raise RefusedError(f"{self.pointer} is missing.")
        return self

    def text(self) -> str | None:
        if isinstance(self.value, dict | list):
            raise self.wrong("text or a number")
        return None if self.value is None else format_value(self.value) or None

    def number(self) -> float | None:
        """The value as a number. Infinity and NaN are missing, with a note."""
        if type(self.value) is float and math.isfinite(self.value):
            return self.value
        if self.value is None or (isinstance(self.value, str) and self.value.strip().lower() in numbers.BLANK):
            return None
        if isinstance(self.value, bool):
            raise self.wrong("a number")
        try:
            number = float(self._plain(self.value.strip()) if isinstance(self.value, str) else self.value)
        except (TypeError, ValueError, OverflowError):
            raise self.wrong("a number") from None
        if not math.isfinite(number):
            self.document.note(f"{self.pointer} is {number}, so it counts as missing.")
            return None
        return number

    def amount(self, name: str, unit: str) -> float | None:
        """The number, written in `unit`, in the metric's own unit."""
        own, factor, low, high = _scale(name, unit)
        if factor is None:
            known = ", ".join(filter(None, units.convertible_to(own))) or "none"
            raise RefusedError(f"{self.pointer}: {unit!r} is not a unit of {name}. Its units: {known}.")
        if (number := self.number()) is None:
            return None
        if not low <= number * factor <= high:
            cannot = f"{name}{' (0 to 1)' * (own == 'ratio')} cannot be"
            self.document.note(f"{self.pointer} is {self.value}, which {cannot}, so it counts as missing.")
            return None
        return number * factor

    def amounts(self, name: str, unit: str) -> list[float | None]:
        """A list of numbers, in the metric's own unit."""
        values, (_, factor, low, high) = self._as(list, "a list"), _scale(name, unit)
        if factor and values and {int, float}.issuperset(map(type, values)):
            with suppress(OverflowError):
                scale = float(factor)
                found = [value * scale for value in values]
                if low <= min(found) and max(found) <= high and math.isfinite(sum(found)):  # a NaN shows in the sum
                    return found
        return [row.amount(name, unit) for row in self.rows()]

    def statistics(self, name: str, unit: str, basis: str | None = None) -> list[Measurement]:
        """An object of statistics, such as {"avg": 3, "p99": 5}."""
        named = ((stats.canonical(key), field) for key, field in self.members().items())
        return measured(*(field.measure(name, unit, stat, basis) for stat, field in named if stat))

    def part(self, value: Any) -> "Field":
        """Some of this field's text, or another spelling of it, in the same place."""
        return Field(value, self.pointer, self.document)

    def measure(self, name: str, unit: str, stat: str = "value", basis: str | None = None) -> Measurement | None:
        value = self.amount(name, unit)
        if value is None:
            return None
        return Measurement(
            name, stat, value, _scale(name, unit)[0], "stated", self.pointer, str(self.value), unit, basis
        )

    def wrong(self, expected: str) -> RefusedError:
        found = repr(self.value)
        return RefusedError(f"{self.pointer} should be {expected}, but is {found[:60]}{'…' * (len(found) > 60)}.")

    def _plain(self, text: str) -> str:
        if "," not in text and " " not in text and text.isascii():
            return text
        if numbers.is_ambiguous(text) and not self.document.decimal_mark:
            raise RefusedError(_doubt(f"{self.pointer} should be a number, but {text}"))
        mark = (self.document.decimal_mark or ".") if numbers.is_ambiguous(text) else "."
        return (numbers.quantity(text) and numbers.plain(text, mark)) or text.replace("∞", "inf")

    def _place(self, key: str) -> str:
        step = key.replace("~", "~0").replace("/", "~1") if "/" in key or "~" in key else key
        if not self.pointer:
            return "/" + step
        return f"{self.pointer}{', ' * ('/' not in self.pointer)}/{step}"

    @cached_property
    def _folded(self) -> dict[str, str]:
        return _spellings(tuple(self.value or ()))

    def _as(self, kind: type, expected: str) -> Any:
        if self.value is not None and not isinstance(self.value, kind):
            raise self.wrong(expected)
        return self.value or kind()


@lru_cache(maxsize=64)  # records of one kind have the same keys
def _spellings(keys: tuple[str, ...]) -> dict[str, str]:
    return {fold(key): key for key in keys}


@lru_cache(maxsize=1024)
def _scale(name: str, unit: str) -> tuple[str, float | None, float, float]:
    """A metric's own unit, the factor from `unit` to it, and the lowest and the highest value that it can have."""
    entry = metric(name, unit)
    # Tools write -1 for "not measured". A memory increment can truly be negative.
    unsigned = entry.family in (*TIME_FAMILIES, "throughput", "memory") and not name.endswith("_increment")
    low, high = (
        (0, 1) if entry.unit == "ratio" else (1 if name in _PERPLEXITIES else 0 if unsigned else -_LARGEST, _LARGEST)
    )
    return entry.unit, units.factor(unit, entry.unit), low, high


def root(document: Document) -> Field:
    return Field(document.json, "", document)


class Row(Field):
    """A table's row, by column."""

    def _place(self, key: str) -> str:
        return f"{self.pointer}, {key}"


def at_line(document: Document, number: int, value: Any) -> Field:
    return Field(value, f"line {number}", document)


def objects(document: Document, *keys: str) -> list[Field]:
    """The JSON objects that have all these keys: the file itself, its lines, or the rows of its array."""
    if not document.keys.issuperset(map(fold, keys)):
        return []
    return [field for place, row in document.objects if (field := Field(row, place, document)).has(*keys)]


def tables(document: Document, *columns: str) -> list[Table]:
    """The tables that have all these columns."""
    return [table for table in document.tables if set(map(fold, table.header)).issuperset(map(fold, columns))]


def rows(document: Document, table: Table) -> list[Field]:
    if table.doubt and "." in table.doubt:
        document.note(f"{_doubt(table.doubt)} The point was read as a decimal point.")
    elif table.doubt and table.delimiter in (",", "|"):
        document.note(f"{_doubt(table.doubt)} The comma was read as a separator of thousands.")
    elif table.doubt:
        raise RefusedError(f"{_doubt(table.doubt)} Save the file without separators, and with decimal points.")
    note_skipped(document, table.skipped, "row")
    names: dict[str, int] = {}
    for index, name in enumerate(table.header):
        names[f"{name} (column {index + 1})" if name in names else name] = index
    found: list[Field] = []
    first = next(filter(None, table.rows[0][1]), "") if table.rows else ""
    numbered = first.isdecimal()  # among names, `max` may be a setting and P40 a card
    of_statistics = _FOOTER.fullmatch(first) or _STATISTIC.fullmatch(first)
    for line, cells in table.rows:
        label = next(filter(None, cells), "")
        if not of_statistics and (_FOOTER.fullmatch(label) or (numbered and _STATISTIC.fullmatch(label))):
            document.note(f"Left out line {line}: {label!r} sums up the rows above it.")
        else:
            found.append(Row({name: cells[index] for name, index in names.items()}, f"line {line}", document))
    return found


def records(document: Document, *keys: str) -> list[Field]:
    """The JSON objects and the table rows that have all these keys."""
    return objects(document, *keys) + [row for table in tables(document, *keys) for row in rows(document, table)]


def holds(document: Document, *keys: str) -> bool:
    """Whether `records` would find any, at less cost."""
    return bool(objects(document, *keys) or tables(document, *keys))


def settings(record: Field, skip: str = "$^") -> dict[str, str]:
    """A record's plain members as conditions under their own names, except those that match `skip`."""
    found = {}
    for key in _unskipped(tuple(record.value), skip) if isinstance(record.value, dict) else ():
        if not isinstance((field := record[key]).value, dict | list):
            found[fold(key)] = setting(field)
    return stated(**found)


@lru_cache(maxsize=64)
def _unskipped(keys: tuple[str, ...], skip: str) -> list[str]:
    return [key for key in keys if key and not re.fullmatch(skip, fold(key))]


def setting(field: Field) -> str | None:
    """A value with one spelling, whether it stood in JSON, a table or a log: `8.0` is `8`, and `True` is `true`."""
    if type(field.value) is int:
        return str(field.value)
    text = None if isinstance(field.value, dict | list) else field.text()
    if text is None or (text.lower() in numbers.BLANK and text != "none"):
        return None
    return text.lower() if text.lower() in ("true", "false") else re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def stated(**fields: Field | str | None) -> dict[str, str]:
    """Conditions, leaving out those that the file does not state."""
    texts = {key: field.text() if isinstance(field, Field) else field for key, field in fields.items()}
    return {key: text for key, text in texts.items() if text is not None}


def measured(*measurements: Measurement | None) -> list[Measurement]:
    return [measurement for measurement in measurements if measurement]


def measure_all(record: Field, table: Columns) -> list[Measurement]:
    """A record's measurements, from a table of field: (metric, unit)."""
    return measured(*(record[key].measure(name, unit) for key, (name, unit) in table.items()))


def derived(name: str, value: float | None, formula: str, basis: str | None = None) -> Measurement | None:
    if value is None:
        return None
    return Measurement(name, "value", value, metric(name).unit, "derived", formula, basis=basis)


def requests(array: Field, table: Columns, **labels: Sequence[str | None]) -> Series:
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


def sampled(rows: Sequence[Field], table: Columns, kind: str = "request") -> Series:
    """A series from records that are a log's blocks, JSON lines, a table's rows or a whole array."""
    values = {name: [row.at(key).amount(name, unit) for row in rows] for key, (name, unit) in table.items()}
    return located(rows, Series(kind, values, raw_units=dict(table.values())), {table[key][0]: key for key in table})


def located(rows: Sequence[Field], series: Series, keys: Mapping[str, str]) -> Series:
    """The series with the places of its samples, given a record for each. `keys` names each metric's field."""
    if rows[0].line:
        return replace(series, pointer=f"lines {rows[0].line} to {rows[-1].line}", lines=[row.line for row in rows])
    array = rows[0].pointer.rpartition("/")[0]
    if [row.pointer for row in rows] == [f"{array}/{i}" for i in range(len(rows))]:
        place = f"{array}/*"
    else:  # a sample's position is not its row's, so name the rows
        place = rows[0].pointer if len(rows) == 1 else f"{{{', '.join(row.pointer for row in rows[:3])}, …}}[*]"
    pointers = {name: f"{place}/{key.replace('.', '/')}" for name, key in keys.items()}
    return replace(series, pointer=place, pointers=pointers)


def note_skipped(document: Document, lines: Iterable[int], what: str) -> None:
    """Say which lines of a log began like a row but could not be read."""
    if numbers := [str(line) for line in lines]:
        shown = ", ".join(numbers[:10]) + (" and more" if len(numbers) > 10 else "")
        document.note(f"Skipped {units.plural(len(numbers), what)}, cut off or malformed: line {shown}.")


def _doubt(place: str) -> str:
    return f"{place} may have decimals or thousands, and no other number in the file tells which."
