"""Finds the tables whose columns are lined up with spaces, as scripts and pandas print them."""

import re
from collections.abc import Sequence

from .. import field_names, limits
from .tables import FAILURE, Table, holds_number, normalise_numbers

MAX_LINE = 1000

_RULE = re.compile(r"[\s=_+─━═-]+")
_GAP = re.compile(r" {2,}|\t+")


def find(lines: Sequence[str]) -> list[Table]:
    """Return the tables whose header names a result. A row must split into as many cells as the header has."""
    tables: list[Table] = []
    table: Table | None = None
    header_line, header_text = 0, ""
    cell_count = 0
    for number, line in enumerate(lines, 1):
        text = re.sub(r"(?<=\d) +/ +(?=\d)", "/", line.strip()) if len(line) < MAX_LINE else ""
        if _RULE.fullmatch(text):
            continue
        words = text.split() if table or header_text else []
        has_value = any(holds_number(word) or FAILURE.fullmatch(word) for word in words)
        if table and has_value and (row := _fit(text, len(table.header))):
            table.rows.append((number, row))
            cell_count += len(row)
            limits.CELLS.check(cell_count)
        elif header_text and has_value and (table := _start(header_line, header_text, number, text)):
            tables.append(table)
        elif table and has_value and 2 * len(_GAP.split(text)) > len(table.header):
            table.skipped.append(number)
        else:
            table = None
        header_line, header_text = number, "" if table or re.search(r"[=:|,]", text) else text
    for table in tables:
        normalise_numbers(table)
    return tables


def _start(header_line: int, header_text: str, line: int, text: str) -> Table | None:
    """Return a table if this line is the first row under that header."""
    by_gaps = _GAP.split(header_text)
    # Single spaces separate names only if the names hold none, as in `model ttft_ms`.
    for header in (by_gaps, header_text.split()) if "_" in header_text else (by_gaps,):
        is_header = len(header) > 1 and not any(map(holds_number, header)) and any(map(field_names.is_result, header))
        if is_header and (row := _fit(text, len(header))):
            return Table(header_line, header, " ", [(line, row)])
        if is_header and text.startswith("0 ") and (row := _fit(text, len(header) + 1)):  # pandas' index
            return Table(header_line, ["", *header], " ", [(line, row)])
    return None


def _fit(text: str, width: int) -> list[str] | None:
    by_gaps = _GAP.split(text)
    if len(by_gaps) == width:
        return by_gaps
    # Narrow columns may be one space apart. But if a name may hold the space, a missing cell would shift the values.
    words = text.split()
    names_are_whole = all(all(map(holds_number, cell.split()[1:])) for cell in by_gaps) or len(by_gaps) == 1
    return words if len(words) == width and names_are_whole else None
