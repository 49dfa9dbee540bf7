"""Lists the numbers of a file that its trials do not hold.

It needs no help from the reader: it finds every number in the file, and asks whether any stored value points to it.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from ...schemas import units
from ...schemas.conditions import is_secret
from ...schemas.metrics import metric
from ...schemas.records import Layout, Series, Trial, Unused
from ...schemas.safe_text import mask_secrets, safe
from .. import field_names
from ..parsing import numbers
from ..parsing.document import Document, normalise_key
from ..parsing.fields import Field, at_line, root
from ..parsing.tables import holds_number

MAX_VALUES = 5  # shown for each field
MAX_NAME = 100
MAX_POINTER_WORDS = 20

# Not a part of a name, a date, a time or a version.
_NUMBER_IN_TEXT = re.compile(
    r"(?<![\w.,:/#^-])-?\d++(?:[.,]\d++)*+(?:e[-+]?\d+)?(?![-:_]\d)|(?<=[A-Za-z][:,])\d++(?:\.\d++)?(?![-:_]\d)"
)
# Progress bars, counters of runs, ordinals and hashes.
_NOT_A_VALUE = re.compile(
    r"^.*\d%\|.*|\b(?:run|trial|iter|iteration|request) #?\d+\b(?![.,]\d)"
    r"|\[\d+/\d+\]|\b\d+(?:st|nd|rd|th)\b|\b\d+[a-f]+\d[\da-f]{3,}\b",
    re.I,
)
_LEADING_NUMBER = re.compile(r"[<>≤≥]? ?[-+−]?\d[\d.,]*+(?:(?![\w:/-])|/[\d.]+$)")
_SWITCHES = {"true": "1", "on": "1", "false": "0", "off": "0"}
_ALIASES = {"prompt_len": "input isl pp", "output_len": "gen osl tg completion new", "flash_attn": "fa"}
_WORD = re.compile(r"[a-z]{2,}")


class _Number(NamedTuple):
    name: str  # its field or column, or its line's text
    pointer: str
    line: int  # 0 in a file that is one JSON value
    text: str
    size: int = 1  # a JSON list of numbers is taken as a whole
    in_text: bool = False


@dataclass
class _Stored:
    """What the trials hold, indexed by where it came from."""

    pointers: set[str] = field(default_factory=set)
    by_line: set[tuple[int, str]] = field(default_factory=set)  # a line, and a value as the file wrote it there
    in_cells: set[tuple[int, str]] = field(default_factory=set)  # the same, where the pointer also names a column
    values: set[str] = field(default_factory=set)
    condition_keys: dict[str, set[str]] = field(default_factory=dict)  # by value
    unclaimed: dict[str, set[str | None]] = field(default_factory=dict)  # conditions that no field is named after
    samples: set[tuple[int, str]] = field(
        default_factory=set
    )  # the line where a sample's record starts, and its digits
    sample_lines: list[int] = field(default_factory=list)
    key_of_field: dict[str, str] = field(default_factory=dict)  # the condition that the generic reader made of it


def find_unused(document: Document, trials: list[Trial], layout: Layout | None) -> list[Unused]:
    """Return the unused numbers by field, starting with those that look like results."""
    fields = layout.fields if layout else []
    stored = _index(trials)
    stored.key_of_field = {mapping.field: mapping.name for mapping in fields if mapping.role == "condition"}
    groups: dict[str, list[_Number]] = {}
    for number in _numbers(document):
        if not _is_stored(number, stored):
            key = re.sub(r"[\d\s.]+", " ", number.name) if number.in_text else number.name
            groups.setdefault(key, []).append(number)
    statuses = {mapping.field for mapping in fields if mapping.role == "status" and not mapping.name}
    unused = [
        Unused(
            safe(group[0].name)[:MAX_NAME],
            sum(number.size for number in group),
            [safe(number.text) for number in group[:MAX_VALUES]],
            safe(group[0].pointer),
        )
        for group in groups.values()
        if group[0].name not in statuses and not _is_renamed_condition(group, stored)
    ]
    return sorted(unused, key=lambda entry: not field_names.METRIC_HINT.search(entry.name))


def _numbers(document: Document) -> Iterator[_Number]:
    """Yield every number of the file: those in its JSON, then in its tables, then in its other lines."""
    for line, value in document.scan.values:
        yield from _json_numbers(root(document) if document.json is not None else at_line(document, line, value), "")
    if document.scan.only_json and not document.scan.errors:
        return
    lines = _lines_outside_json(document)
    for table in document.tables:
        for line, cells in table.rows:
            if lines[line - 1].strip():
                lines[line - 1] = ""
                for column, cell in zip(table.header, cells, strict=True):
                    if _starts_with_number(cell) and not is_secret(column):
                        label = cells[0] if table.header[0].lower() == "metric" else column
                        yield _Number(label or "(unnamed column)", f"line {line}, {column}", line, cell)
        lines[table.line - 1] = ""
    for line, text in enumerate(lines, 1):
        masked = mask_secrets(" ".join(text.split()))
        name = masked[: 2 * MAX_NAME]
        for match in _NUMBER_IN_TEXT.finditer(_NOT_A_VALUE.sub(" ", masked)):
            for part in match[0].split(",") if _value_of(match[0]) is None else [match[0]]:
                if _value_of(part) is not None:
                    yield _Number(name, f"line {line}", line, part, in_text=True)


def _starts_with_number(text: str) -> bool:
    """Whether it is a number, or short text such as `<40` or `12 to 14`, but not a date or a name."""
    return holds_number(text) or (len(text) < 60 and bool(_LEADING_NUMBER.match(text)))


def _lines_outside_json(document: Document) -> list[str]:
    parts, position = [], 0
    for start, end in document.scan.spans:
        parts += [document.text[position:start], "\n" * document.text.count("\n", start, end)]
        position = end
    return ("".join(parts) + document.text[position:]).split("\n")


def _json_numbers(node: Field, name: str) -> Iterator[_Number]:
    value = node.value
    if isinstance(value, dict):
        for key, member in value.items():
            if not is_secret(key):
                yield from _json_numbers(node.child(key, member), f"{name}.{key}" if name else key)
    elif isinstance(value, list) and value and {int, float, type(None)}.issuperset(map(type, value)):
        if present := [item for item in value if item is not None]:
            yield _Number(name, f"{node.pointer}/*", node.line, str(present[0]), len(present))
    elif isinstance(value, list):
        for row in node.rows():
            yield from _json_numbers(row, name)
    elif type(value) in (int, float) or (isinstance(value, str) and _starts_with_number(value)):
        yield _Number(name, node.pointer, node.line, str(value))


def _index(trials: list[Trial]) -> _Stored:
    stored = _Stored()
    for key, text in {condition for trial in trials for condition in trial.conditions.items()}:
        stored.unclaimed.setdefault(key, set()).add(_value_of(text))
        for part in {_SWITCHES.get(text, text), *_NUMBER_IN_TEXT.findall(text)}:
            stored.condition_keys.setdefault(_value_of(part) or part, set()).add(key)
    for trial in trials:
        for entry in trial.measurements:
            if entry.origin == "derived":
                stored.pointers.update(_pointers_in(entry.pointer))
            elif entry.origin == "stated" and (value := _value_of(entry.raw)):
                stored.values.add(value)
                line = re.fullmatch(r"line (\d+)(, .*)?", entry.pointer)
                if line:
                    (stored.in_cells if line[2] else stored.by_line).add((int(line[1]), value))
                if not line or line[2]:
                    stored.pointers.add(entry.pointer)
        for series in trial.series:
            _index_series(series, stored)
    stored.sample_lines = sorted({line for line, _ in stored.samples})
    return stored


def _index_series(series: Series, stored: _Stored) -> None:
    for name, column in series.values.items():
        pointer = series.pointers.get(name, series.pointer)
        if not series.lines and "[*]" not in pointer:
            stored.pointers.update(_pointers_in(pointer))
            continue
        unit = series.raw_units.get(name, metric(name).unit)
        scale = units.factor(unit, metric(name, unit).unit) or 1
        for line, value in zip(series.lines or [0] * len(column), column, strict=False):
            if value is not None:
                stored.samples.add((line, _digits(value / scale)))


def _pointers_in(formula: str) -> Iterator[str]:
    """Yield every part of a formula that could be a pointer. A key may hold spaces, so its end is not certain."""
    ends = [match.start() + 1 for match in re.finditer(r"[^\s](?=[\s)]|, (?!/)|$)", formula)]
    for start in re.finditer(r"(?<![^\s(])(?:/|line \d)", formula):
        first = bisect_left(ends, start.end() + (start[0] == "/"))
        yield from (formula[start.start() : end] for end in ends[first : first + MAX_POINTER_WORDS])


def _is_stored(number: _Number, stored: _Stored) -> bool:
    if number.pointer in stored.pointers:
        return True
    value = _value_of(number.text)
    if not value and "/" in number.text:  # such as 128 / 512
        return all(_is_stored(number._replace(text=part.strip()), stored) for part in number.text.split("/"))
    if (number.line, value) in stored.by_line or (number.in_text and (number.line, value) in stored.in_cells):
        return True
    # A log's sample may take several lines, and a reader may have changed its unit by a power of ten.
    position = bisect_right(stored.sample_lines, number.line)
    start = stored.sample_lines[position - 1] if number.in_text and position else number.line
    if value and (start, _digits(float(value))) in stored.samples:
        return True
    if any(pattern in stored.pointers for pattern in _with_wildcard(number.pointer)):
        return True
    if number.size == 1 and not number.line and value in stored.values and len(value.strip("0.")) > 4:
        return True  # the same value stated twice, as `median` and `p50`
    keys = stored.condition_keys.get(value or number.text, set()) | stored.condition_keys.get(number.text, set())
    named = [key for key in keys if key == stored.key_of_field.get(number.name) or _is_named_after(key, number)]
    for key in named:
        stored.unclaimed.pop(key, None)
    return bool(named)


def _is_renamed_condition(group: list[_Number], stored: _Stored) -> bool:
    """Whether a field has just the values of a condition that came from no other, as `ngl` has of `n_gpu_layers`."""
    values = {_value_of(number.text) for number in group}
    is_distinctive = None not in values and values not in ({"0"}, {"1"})
    return not group[0].in_text and is_distinctive and values in stored.unclaimed.values()


def _with_wildcard(pointer: str) -> Iterator[str]:
    """Yield the pointer with each of its indices in turn replaced by `*`, as a series would write it."""
    for index in re.finditer(r"(?<=/)\d+(?=/|$)", pointer):
        pattern = f"{pointer[: index.start()]}*{pointer[index.end() :]}"
        yield from (pattern, pattern.removesuffix("/*"))


def _is_named_after(key: str, number: _Number) -> bool:
    """Whether a condition with this number's value came from it. Conditions have no pointers, so names must tell."""
    if key in ("section", "arm") and number.in_text:
        return True
    if key in _stated_conditions(number.name):
        return True
    name = number.name.lower()
    is_known = not number.in_text and key in (field_names.condition_of(number.name), normalise_key(number.name))
    return is_known or not set(_WORD.findall(f"{key.lower()} {_ALIASES.get(key, '')}")).isdisjoint(_WORD.findall(name))


@lru_cache(maxsize=256)
def _stated_conditions(name: str) -> set[str | None]:
    """Return the conditions that a line such as `GPU: A100 80GB` or a column such as `ISL / OSL` states."""
    label = re.split("[=:]", name)[0].strip("-*# ")
    return {field_names.condition_of(part) for part in label.split("/")[:4]}


def _digits(value: float) -> str:
    return f"{value:.8e}".partition("e")[0]


def _value_of(text: Any) -> str | None:
    """Return one spelling for each value, so that `1,200.0 ms` equals `1200`."""
    if isinstance(text, str) and text.isascii() and text.replace(".", "", 1).isdigit():
        return f"{float(text):.9g}"
    quantity = numbers.quantity(numbers.without_remark(str(text).strip()))
    number = quantity and numbers.normalise(quantity.number)
    return f"{float(number):.9g}" if number else None
