"""The JSON in a text: one value, one on each line, values among a log's lines, or the complete rows of a cut one."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

from .. import limits

MAX_FAULTS = 200  # each costs a pass over the text before it

_START = re.compile(r'\{\s*"|\[\s*\{\s*"|^\[\s*[\[\]]|\A\s*\{\s*\}')
_FIRST = re.compile(r'\s*(\{\s*["}]|\[\s*[{\[\]])')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SPACE = re.compile(r"[\s,]*")
_KEY = re.compile(r'[\s,]*("(?:[^"\\]|\\.)*")\s*:\s*')
_decode = json.JSONDecoder().raw_decode


@dataclass
class Scan:
    values: list[tuple[int, Any]] = field(default_factory=list)  # each with the line where it starts
    faults: list[tuple[int, str]] = field(default_factory=list)  # of values that start a line: the line, the cause
    kept: int = 0  # complete rows of values that break off
    leads: bool = False  # the text starts as JSON
    pure: bool = False  # and holds nothing else


def scan(text: str) -> Scan:
    found = Scan(leads=bool(_FIRST.match(text)))
    found.pure = found.leads
    position = counted = failures = 0
    if _START.search(text):
        limits.CONTAINERS.check_marks(text, "{[" if found.leads else "{")  # a log's lines may open with [
    line = 1
    while failures < MAX_FAULTS and (match := _START.search(text, position)):
        start = match.end() - len(match[0].lstrip())
        found.pure = found.pure and _SPACE.fullmatch(text, position, start) is not None
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, position = _decode(text, start)
        except json.JSONDecodeError as error:
            failures += 1
            value, position = _recover(text, start, line, error, found)
        except RecursionError:
            limits.NESTING.check(math.inf)
        except ValueError:
            found.faults.append((line, "Its JSON holds a number too long to read."))
            return found
        if value is not None:
            limits.NESTING.check(_depth(value) if position - start > 2 * limits.NESTING.most else 0)
            if text.find("\\", start, position) >= 0 and _SURROGATE.search(text, start, position):
                # Half a surrogate pair is legal JSON but cannot be stored.
                value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
            found.values.append((line, value))
    if failures == MAX_FAULTS:
        found.faults.append((line, f"Too much of its JSON is broken, so none after line {line} was read."))
    found.pure = found.pure and _SPACE.fullmatch(text, position) is not None
    return found


def _depth(value: Any) -> int:
    """A list that starts with a number is taken to hold nothing else: a million would take long to look through."""
    depth, level = 0, [value]
    while level and depth <= limits.NESTING.most:
        inside = (
            one.values() if type(one) is dict else one
            for one in level
            if one and (type(one) is dict or type(one[0]) not in (int, float))
        )
        depth, level = depth + 1, [item for items in inside for item in items if type(item) in (dict, list)]
    return depth


def _recover(text: str, start: int, line: int, error: json.JSONDecodeError, found: Scan) -> tuple[Any, int]:
    """What is complete of a broken value, and where to look for the next."""
    cut = error.msg.startswith("Unterminated") or "\n" not in text[error.pos :].rstrip()
    cut = cut and (error.msg.startswith("Unterminated") or not re.search(r"[\]}]", text[error.pos :]))
    before = text[text.rfind("\n", 0, start) + 1 : start]
    if before.strip():  # a brace in a log's prose
        return None, text.find("\n", start) % (len(text) + 1)
    cause = "the JSON ends early, so the file was probably cut off" if cut else f"broken JSON ({error.msg})"
    found.faults.append((line, f"Line {error.lineno}, column {error.colno}: {cause}."))
    value, rows, end = _complete_rows(text, start) if cut or text[start] == "[" else (None, 0, start)
    found.kept += rows
    if cut and (rows or error.lineno == line):
        return (value if rows else None), len(text)
    if text[start] == "[":
        return (value if rows else None), max(end, start + 1)
    sibling = re.compile(rf"^[ \t]{{0,{len(before)}}}(?=[\[{{])", re.MULTILINE).search(text, start + 1)
    return None, sibling.end() if sibling else len(text)


def _complete_rows(text: str, start: int, depth: int = 0) -> tuple[Any, int, int]:
    """A value up to the list of objects in which it breaks off: the value, that list's length, and where it ends."""
    position = start + 1
    if text.startswith("[", start):
        rows: list[Any] = []
        while (space := _SPACE.match(text, position)) and text.startswith("{", space.end()):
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
