"""Finds the Markdown, CSV and TSV tables in a text, among titles, empty rows and log lines."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from ...schemas import units
from .. import field_names, limits
from . import numbers

# What people write in a cell, instead of a value, when a run failed.
FAILURE = re.compile(
    r"(?P<oom>.*(?:\boom\b|out ?of ?memory).*)|fail(?:ed|ure)?|error|crash(?:ed)?|time[d ]*out|traceback\b.*",
    re.I | re.S,
)
PERCENTILE = re.compile(r"\d+(\.\d+)?%")  # as the name of a column
SAMPLE_LINES = 300  # lines that decide the delimiter
MAX_CELL_LINES = 500

_MARKDOWN_RULE = re.compile(r"[\s:+]*-[\s:+-]*")
_BOX_DRAWING_BARS = str.maketrans("│┃", "||")
csv.field_size_limit(2**30)  # a cell may hold a whole traceback


class AmbiguousNumber(NamedTuple):
    line: int
    text: str


@dataclass
class Table:
    line: int  # of the header
    header: list[str]
    delimiter: str
    rows: list[tuple[int, list[str]]] = field(default_factory=list)  # each with its line
    skipped: list[int] = field(default_factory=list)  # lines that have numbers but do not fit the header
    units: list[str] = field(default_factory=list)  # from a row of units under the header
    ambiguous: AmbiguousNumber | None = None  # the first number like 1,234, if no other shows the decimal mark


def find(lines: Sequence[str]) -> list[Table]:
    """Return every table in order, with its numbers rewritten to have a decimal point and no separators."""
    _check_size(lines, "|")
    tables = _scan(lines, "|")
    taken = {number for table in tables for number in (table.line, *(line for line, _ in table.rows))}
    rest = ["" if number in taken else line for number, line in enumerate(lines, 1)] if taken else lines
    scores = {delimiter: _count_cells(rest, delimiter) for delimiter in "\t;,"}
    best = max(scores, key=scores.__getitem__)
    if scores[best]:
        _check_size(rest, best)
    tables += _scan(rest, best) if scores[best] else _single_column(lines)
    for table in tables:
        if lines[-1].strip() and table.rows and table.rows[-1][0] == len(lines) - 1 and not table.skipped:
            table.skipped.append(len(lines))
        normalise_numbers(table)
    return sorted(tables, key=lambda table: table.line)


def lacks_header(lines: Sequence[str]) -> bool:
    """Whether the text is rows of numbers with no column names above them."""
    first = list(islice(filter(str.strip, lines), 20))
    for delimiter in "\t;,|":
        rows = [split_cells(line, delimiter) for line in first]
        if len({len(row) for row in rows}) == 1 and all(any(map(is_number, row)) for row in rows):
            return True
    return False


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with or without a known unit."""
    if len(cell) < 80 and cell.isascii() and cell.replace(".", "", 1).isdigit():
        return True
    quantity = numbers.quantity(cell)
    return bool(
        quantity and (not quantity.unit or units.canonical(quantity.unit)) and numbers.normalise(quantity.number)
    )


def holds_number(cell: str) -> bool:
    """Whether a cell is a number, perhaps with a remark beside it."""
    return len(cell) < numbers.MAX_REMARKED and _holds_number(cell)


@lru_cache(maxsize=4096)
def _holds_number(cell: str) -> bool:
    return is_number(numbers.without_remark(cell))


def is_only_header(lines: Sequence[str]) -> bool:
    """Whether the text is a line of column names with no row under it."""
    first = list(islice((line for line in lines if line.strip("|:-+,; \t")), 2))
    rows = [split_cells(first[0].strip(), delimiter) for delimiter in "\t;,|"] if len(first) == 1 else []
    return any(_is_header(cells) and _has_field_names(cells) and not any(map(is_number, cells)) for cells in rows)


def _check_size(lines: Sequence[str], delimiter: str) -> None:
    """Refuse too many cells before any line is split."""
    if sum(map(len, lines)) > limits.CELLS.maximum:
        rows = [line for line in lines if delimiter in line]
        limits.CELLS.check_characters("\n".join(rows) + "\n", delimiter + "\n")


def _count_cells(lines: Sequence[str], delimiter: str) -> int:
    """Count the cells that this delimiter finds in a sample of the lines. The right one finds the most."""
    sample = [*islice((line for line in lines if delimiter in line or line.startswith('"')), SAMPLE_LINES), ""]
    return sum(len(table.header) * len(table.rows) for table in _scan(sample, delimiter))


def _scan(lines: Sequence[str], delimiter: str) -> list[Table]:
    tables: list[Table] = []
    pending: Table | None = None  # a header, which becomes a table once a row follows it
    previous: tuple[int, list[str]] = (0, [])
    cell_count = 0
    ruled_until = 0  # the last line so far of a Markdown table, in which a row needs no number
    for number, cells, complete in _split(lines, delimiter):
        last = tables[-1] if tables else None
        if all(cell in ("", "-") for cell in cells) and (delimiter != "|" or (last and last.rows and not pending)):
            continue
        if delimiter == "|" and _MARKDOWN_RULE.fullmatch("".join(cells)):
            if last and ruled_until == number - 1 and last.rows and any(map(holds_number, previous[1])):
                ruled_until = number  # a line between the rows of a grid
            elif previous[0] == number - 1 and len(previous[1]) == len(cells):
                if last and last.rows and last.rows[-1][0] == previous[0]:
                    last.rows.pop()
                tables.append(Table(*previous, delimiter))
                pending = None
                ruled_until = number
        elif last and ruled_until == number - 1 and complete and _continues_markdown(cells, last):
            if not last.rows and _is_units_row(cells, last):
                last.units = _as_units(cells)
            elif any(cells[1:]):
                last.rows.append((number, cells))
            ruled_until = number
        elif not any(map(_holds_values, cells)) or (not last and not pending and _names_percentiles(cells)):
            if pending and not pending.rows and _is_units_row(cells, pending):
                pending.units = _as_units(cells)
            elif last and not pending and [cell.lower() for cell in cells] == [cell.lower() for cell in last.header]:
                pass  # a repeated header
            elif (
                (table := pending or last)
                and complete
                and _is_row_without_numbers(cells, table, previous[0] == number - 1)
            ):
                table.rows.append((number, cells))
            elif _is_header(cells):
                pending = Table(number, cells, delimiter)
        elif (
            pending
            and (row := _fit_to_header(cells, pending, complete))
            and len(cells) >= len(_trim_end(pending.header))
        ):
            pending.rows.append((number, row))
            tables.append(pending)
            pending = None
        elif last and (row := _fit_to_header(cells, last, complete)):
            last.rows.append((number, row))
            cell_count += len(row)
            limits.CELLS.check(cell_count)
            pending = None
        elif (table := last or pending) and (not complete or 2 * len(cells) >= len(table.header)):
            table.skipped.append(number)
        previous = number, cells
    return tables


def _split(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str], bool]]:
    """For each line that has cells, yield its number, its cells, and whether it is known to be complete."""
    index = 0
    while index < len(lines):
        line, number = lines[index], index + 1
        index += 1
        if delimiter == "|":
            line = line.strip().lstrip("> ")
            line = line if line.isascii() else line.translate(_BOX_DRAWING_BARS)
            if "|" in line and any(cells := split_cells(line, "|")):
                yield number, cells, line.endswith("|") or not line.startswith("|")
        elif delimiter in line or (line.startswith('"') and line.count('"') % 2):
            if line.count('"') % 2 and (line.startswith('"') or f'{delimiter}"' in line):  # a cell with line breaks
                ahead = range(index, min(index + MAX_CELL_LINES, len(lines)))
                if end := next((i + 1 for i in ahead if lines[i].count('"') % 2), None):
                    line, index = "\n".join(lines[number - 1 : end]), end
            if delimiter in line and any(cells := split_cells(line, delimiter)):
                cut_off = index == len(lines) and (
                    line.count('"') % 2 or len(cells) < len(split_cells(lines[-2], delimiter))
                )
                yield number, cells, not cut_off


def split_cells(line: str, delimiter: str) -> list[str]:
    if delimiter == "|":
        return [cell.strip().strip("*`").strip() for cell in re.split(r"(?<!\\)\|", line.removeprefix("|").rstrip("|"))]
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if '"' in line else None
    except csv.Error:
        cells = None
    return [cell.strip() for cell in cells or line.split(delimiter)]


def _trim_end(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _fit_to_header(cells: list[str], table: Table, complete: bool) -> list[str] | None:
    """Pad or trim a row to the header's width, as spreadsheets add and drop empty cells. None if it cannot fit."""
    width = len(table.header)
    short = len(cells) < (width if table.delimiter == "|" else len(_trim_end(table.header)) // 2 + 1)
    if len(cells) < width and table.rows and not FAILURE.fullmatch(cells[-1]):
        short = short or any(map(is_number, table.rows[0][1][len(cells) :]))  # any of its values may be the missing one
    if not complete or short or any(cells[len(_trim_end(table.header)) :]):
        return None
    return (cells + [""] * width)[:width]


def _is_header(cells: list[str]) -> bool:
    names = [cell for cell in cells if cell]
    is_prose = any(len(name) > 80 or name.count(" ") > 7 or re.search(r"[{}]|\S ?[=:] *\d", name) for name in names)
    return len(names) >= max(2, len(_trim_end(cells)) / 2) and not is_prose


def _names_percentiles(cells: list[str]) -> bool:
    """Whether the only numbers in a line are rising percentages, as in a header that ends `50%,90%,99%`."""
    values = list(filter(_holds_values, cells))
    levels = [float(cell[:-1]) for cell in values if PERCENTILE.fullmatch(cell)]
    return len(levels) == len(values) > 2 and levels == sorted(set(levels)) and _has_field_names(cells)


def _is_row_without_numbers(cells: list[str], table: Table, adjacent: bool) -> bool:
    """Whether these cells are a data row such as `int4, OOM, N/A`, rather than the next table's header."""
    missing = [
        cell
        for cell in cells[1:]
        if cell.lower() in numbers.BLANK or numbers.NOT_FINITE.fullmatch(cell) or FAILURE.fullmatch(cell)
    ]
    text_value = table.header[-1].lower() == "value" and cells[-1].lower() != "value"  # such as `Model, llama`
    # Such as `b, skipped, skipped`.
    text_for_numbers = adjacent and _has_field_names(table.header) and not _has_field_names(cells)
    return (
        len(cells) == len(table.header)
        and (text_value or text_for_numbers or any(missing))
        and all(table.header[1 : len(_trim_end(cells))])
    )


def _has_field_names(cells: list[str]) -> bool:
    """Whether any cell looks like the name of a metric or a condition."""
    return any(
        field_names.METRIC_HINT.search(cell) or field_names.parse(cell).unit or field_names.condition_of(cell)
        for cell in cells
    )


def _is_units_row(cells: list[str], table: Table) -> bool:
    filled = [cell.strip("()[]") for cell in cells if cell.lower() not in numbers.BLANK]
    return len(cells) == len(table.header) and 2 * sum(map(bool, map(units.canonical, filled))) > len(filled)


def _holds_values(cell: str) -> bool:
    """Whether a cell is a number, a bound such as `<40`, or several values such as `171 / 279`."""
    return holds_number(cell) or bool(re.fullmatch(r"[<>] ?[\d.]++|[\d.]++(?: ?/ ?[\d.]++)+", cell))


def _as_units(cells: list[str]) -> list[str]:
    return [units.canonical(cell.strip("()[]")) or "" for cell in cells]


def _continues_markdown(cells: list[str], table: Table) -> bool:
    """Whether the line after a Markdown table's row is another row, and not the header of a table that follows."""
    is_header = not any(map(holds_number, cells)) and _has_field_names(cells[1:]) and not _is_units_row(cells, table)
    return len(cells) == len(table.header) and not is_header


def _single_column(lines: Sequence[str]) -> list[Table]:
    """Return the text as a table if it is one name above a column of numbers."""
    cells = ((number, line.strip().strip('"')) for number, line in enumerate(lines, 1) if line.strip())
    line, name = next(cells, (0, ""))
    table = Table(line, [name], "")
    for number, cell in cells:
        if is_number(cell) or cell.lower() in numbers.BLANK or numbers.NOT_FINITE.fullmatch(cell):
            table.rows.append((number, [cell]))
        elif cell != name:
            return []
    return [table] if table.rows and len(name) < 60 and not is_number(name) and not re.search("[\t,;]", name) else []


def normalise_numbers(table: Table) -> None:
    """Rewrite the table's numbers in place. The decimal mark is the column's, or else the table's."""
    marks_sought = ",. " if table.delimiter == "|" else ", "  # only people write `1.930` for thousands
    cells = (cell for _, row in table.rows for cell in row)
    if table.delimiter != ";" and not any(map(re.compile(f"[{marks_sought}]").search, cells)):
        return
    columns = [
        [numbers.quantity(numbers.without_remark(row[i])) for _, row in table.rows] for i in range(len(table.header))
    ]
    marks = [numbers.decimal_mark(quantity.number for quantity in column if quantity) for column in columns]
    table_mark = max(".,", key=marks.count) if any(marks) else None
    for index, (column, evident_mark) in enumerate(zip(columns, marks, strict=True)):
        column_mark = evident_mark or numbers.mark_among_whole([quantity.number for quantity in column if quantity])
        for (line, row), quantity in zip(table.rows, column, strict=True):
            # `0,1` may be a list of devices.
            if not quantity or (table_mark == "." and column_mark == "," and len(quantity.number) <= 3):
                continue
            if (
                not (column_mark or table_mark)
                and ("," in quantity.number or table.delimiter == ";")
                and numbers.is_ambiguous(quantity.number)
            ):
                table.ambiguous = table.ambiguous or AmbiguousNumber(line, quantity.number)
            for part in filter(None, (quantity.number, quantity.spread)):
                row[index] = row[index].replace(
                    part, numbers.normalise(part, column_mark or table_mark or ".") or part, 1
                )
