"""Finds the JSON in a text: one value, JSON lines, values among log lines, or the complete rows of a cut-off file."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .. import limits

MAX_ERRORS = 200  # each costs a pass over the text before it

_VALUE_START = re.compile(r'\{\s*"|\[\s*\{\s*"|^\[\s*[\[\]]|\A\s*\{\s*\}')
_STARTS_AS_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[{\[\]])')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SEPARATORS = re.compile(r"[\s,]*")
_KEY = re.compile(r'[\s,]*("(?:[^"\\]|\\.)*")\s*:\s*')
_decode = json.JSONDecoder().raw_decode


class JsonError(NamedTuple):
    line: int  # where the broken value starts
    message: str


@dataclass
class Scan:
    """The JSON that was found in a text."""

    values: list[tuple[int, Any]] = field(default_factory=list)  # each with the line where it starts
    spans: list[tuple[int, int]] = field(default_factory=list)  # where each value starts and ends in the text
    errors: list[JsonError] = field(default_factory=list)  # only for values that start a line
    recovered_rows: int = 0  # complete rows that were kept from broken values
    starts_as_json: bool = False
    only_json: bool = False  # the text holds nothing but JSON


def scan(text: str) -> Scan:
    result = Scan(starts_as_json=bool(_STARTS_AS_JSON.match(text)))
    result.only_json = result.starts_as_json
    position = counted_to = failures = 0
    if _VALUE_START.search(text):
        limits.CONTAINERS.check_characters(
            text, "{[" if result.starts_as_json else "{"
        )  # a log's lines may open with [
    line = 1
    while failures < MAX_ERRORS and (match := _VALUE_START.search(text, position)):
        start = match.end() - len(match[0].lstrip())
        result.only_json = result.only_json and _SEPARATORS.fullmatch(text, position, start) is not None
        line += text.count("\n", counted_to, start)
        counted_to = start
        try:
            value, position = _decode(text, start)
        except json.JSONDecodeError as error:
            failures += 1
            value, position = _recover(text, start, line, error, result)
        except RecursionError:
            limits.NESTING.check(math.inf)
        except ValueError:
            result.errors.append(JsonError(line, "Its JSON holds a number too long to read."))
            return result
        if value is not None:
            limits.NESTING.check(_depth(value) if position - start > 2 * limits.NESTING.maximum else 0)
            if text.find("\\", start, position) >= 0 and _SURROGATE.search(text, start, position):
                # Half a surrogate pair is legal JSON but cannot be stored.
                value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
            result.values.append((line, value))
            result.spans.append((start, position))
    if failures == MAX_ERRORS:
        result.errors.append(JsonError(line, f"Too much of its JSON is broken, so none after line {line} was read."))
    result.only_json = result.only_json and _SEPARATORS.fullmatch(text, position) is not None
    return result


def _depth(value: Any) -> int:
    """Return how deeply a value is nested. To save time, a list that starts with a number is not searched."""
    depth, level = 0, [value]
    while level and depth <= limits.NESTING.maximum:
        contents = (
            container.values() if type(container) is dict else container
            for container in level
            if container and (type(container) is dict or type(container[0]) not in (int, float))
        )
        level = [item for items in contents for item in items if type(item) in (dict, list)]
        depth += 1
    return depth


def _recover(text: str, start: int, line: int, error: json.JSONDecodeError, result: Scan) -> tuple[Any, int]:
    """Record the error. Return the complete part of the broken value, and the position to continue from."""
    rest = text[error.pos :]
    cut_off = error.msg.startswith("Unterminated") or ("\n" not in rest.rstrip() and not re.search(r"[\]}]", rest))
    prefix = text[text.rfind("\n", 0, start) + 1 : start]
    if prefix.strip():  # only a brace in a log message
        line_end = text.find("\n", start)
        return None, line_end if line_end >= 0 else len(text)
    cause = "the JSON ends early, so the file was probably cut off" if cut_off else f"broken JSON ({error.msg})"
    result.errors.append(JsonError(line, f"Line {error.lineno}, column {error.colno}: {cause}."))
    value, rows, end = _complete_rows(text, start) if cut_off or text[start] == "[" else (None, 0, start)
    result.recovered_rows += rows
    if cut_off and (rows or error.lineno == line):
        return (value if rows else None), len(text)
    if text[start] == "[":
        return (value if rows else None), max(end, start + 1)
    sibling = re.compile(rf"^[ \t]{{0,{len(prefix)}}}(?=[\[{{])", re.MULTILINE).search(text, start + 1)
    return None, sibling.end() if sibling else len(text)


def _complete_rows(text: str, start: int, depth: int = 0) -> tuple[Any, int, int]:
    """Parse a value that breaks off inside a list of objects. Return it, the number of complete rows, and its end."""
    position = start + 1
    if text.startswith("[", start):
        rows: list[Any] = []
        while (space := _SEPARATORS.match(text, position)) and text.startswith("{", space.end()):
            try:
                row, position = _decode(text, space.end())
            except ValueError:
                break
            rows.append(row)
        return rows, len(rows), position
    members = {}
    while depth < 8 and text.startswith("{", start) and (key := _KEY.match(text, position)):
        try:
            members[_decode(key[1])[0]], position = _decode(text, key.end())
        except ValueError:
            value, count, position = _complete_rows(text, key.end(), depth + 1)
            return members | {key[1][1:-1]: value}, count, position
    return None, 0, position
