"""The tables in a text: Markdown, CSV and their kin, among titles, empty rows and a log's other lines."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from ...schemas import units
from .. import limits
from ..generic import field_names
from . import numbers

FAILURE = re.compile(
    r"(?P<oom>.*(?:\boom\b|out ?of ?memory).*)|fail(?:ed|ure)?|error|crash(?:ed)?|time[d ]*out|traceback\b.*",
    re.I | re.S,
)
SAMPLE = 300  # lines that decide the delimiter
MAX_CELL_LINES = 500

_RULE = re.compile(r"[\s:+]*-[\s:+-]*")
_BARS = str.maketrans("│┃", "||")
csv.field_size_limit(2**30)  # a cell may hold a whole traceback


@dataclass
class Table:
    line: int
    header: list[str]
    delimiter: str
    rows: list[tuple[int, list[str]]] = field(default_factory=list)  # each with its line
    skipped: list[int] = field(default_factory=list)  # lines that have figures but not the header's cells
    units: list[str] = field(default_factory=list)  # a row of them under the header
    doubt: str | None = None  # a number such as 1,234 that nothing in the table explains


def find(lines: Sequence[str]) -> list[Table]:
    """Every table, in order. Its numbers come without separators, and with a decimal point."""
    tables = _scan(lines, "|")
    taken = {number for table in tables for number in (table.line, *(line for line, _ in table.rows))}
    rest = ["" if number in taken else line for number, line in enumerate(lines, 1)] if taken else lines
    scores = {delimiter: _score(rest, delimiter) for delimiter in "\t;,"}
    best = max(scores, key=scores.__getitem__)
    tables += _scan(rest, best) if scores[best] else _lone_column(lines)
    for table in tables:
        if lines[-1].strip() and table.rows and table.rows[-1][0] == len(lines) - 1 and not table.skipped:
            table.skipped.append(len(lines))
        _settle_numbers(table)
    return sorted(tables, key=lambda table: table.line)


def lacks_header(lines: Sequence[str]) -> bool:
    """Whether the text is rows of figures with no names above them."""
    first = list(islice(filter(str.strip, lines), 20))
    for delimiter in "\t;,|":
        rows = [_cells(line, delimiter) for line in first]
        if len({len(row) for row in rows}) == 1 and all(any(map(is_figure, row)) for row in rows):
            return True
    return False


def is_figure(cell: str) -> bool:
    found = numbers.quantity(cell)
    return bool(found and (not found.unit or units.canonical(found.unit)) and numbers.plain(found.number))


def _score(lines: Sequence[str], delimiter: str) -> int:
    sample = [*islice((line for line in lines if delimiter in line), SAMPLE), ""]
    return sum(len(table.header) * len(table.rows) for table in _scan(sample, delimiter))


def _scan(lines: Sequence[str], delimiter: str) -> list[Table]:
    tables: list[Table] = []
    heading: Table | None = None  # it becomes a table once a row, or Markdown's rule, follows
    previous: tuple[int, list[str]] = (0, [])
    count = 0
    for number, cells, whole in _split(lines, delimiter):
        last = tables[-1] if tables else None
        if all(cell in ("", "-") for cell in cells) and (delimiter != "|" or (last and last.rows and not heading)):
            continue
        if delimiter == "|" and _RULE.fullmatch("".join(cells)):
            if previous[0] == number - 1 and len(previous[1]) == len(cells):
                if last and last.rows and last.rows[-1][0] == previous[0]:
                    last.rows.pop()
                tables.append(Table(*previous, delimiter))
                heading = None
        elif not any(map(is_figure, cells)):
            if heading and not heading.rows and _is_units(cells, heading):
                heading.units = [units.canonical(cell.strip("()[]")) or "" for cell in cells]
            elif last and not heading and [cell.lower() for cell in cells] == [cell.lower() for cell in last.header]:
                pass
            elif (home := heading or last) and whole and _is_empty_row(cells, home, previous[0] == number - 1):
                home.rows.append((number, cells))
            elif _is_header(cells):
                heading = Table(number, cells, delimiter)
        elif heading and (row := _fit(cells, heading, whole)) and len(cells) >= len(_trimmed(heading.header)):
            heading.rows.append((number, row))
            tables.append(heading)
            heading = None
        elif last and (row := _fit(cells, last, whole)):
            last.rows.append((number, row))
            limits.CELLS.check(count := count + len(row))
            heading = None
        elif (home := last or heading) and (not whole or 2 * len(cells) >= len(home.header)):
            home.skipped.append(number)
        previous = number, cells
    return tables


def _split(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str], bool]]:
    """Each line that has cells: its number, its cells, and whether it is known to be whole."""
    index = 0
    while index < len(lines):
        line, number = lines[index], index + 1
        index += 1
        if delimiter == "|":
            line = line.strip().lstrip("> ")
            line = line if line.isascii() else line.translate(_BARS)
            if "|" in line and any(cells := _cells(line, "|")):
                yield number, cells, line.endswith("|") or not line.startswith("|")
        elif delimiter in line:
            if line.count('"') % 2 and (line.startswith('"') or f'{delimiter}"' in line):  # a cell with line breaks
                ahead = range(index, min(index + MAX_CELL_LINES, len(lines)))
                if end := next((i + 1 for i in ahead if lines[i].count('"') % 2), None):
                    line, index = "\n".join(lines[number - 1 : end]), end
            if any(cells := _cells(line, delimiter)):
                cut = index == len(lines) and (line.count('"') % 2 or len(cells) < len(_cells(lines[-2], delimiter)))
                yield number, cells, not cut


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == "|":
        return [cell.strip().strip("*`").strip() for cell in re.split(r"(?<!\\)\|", line.removeprefix("|").rstrip("|"))]
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if '"' in line else None
    except csv.Error:
        cells = None
    return [cell.strip() for cell in cells or line.split(delimiter)]


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _fit(cells: list[str], table: Table, whole: bool) -> list[str] | None:
    """The cells under the table's header. Spreadsheets add and drop empty ones at the end."""
    width = len(table.header)
    short = len(cells) < (width if table.delimiter == "|" else len(_trimmed(table.header)) // 2 + 1)
    if len(cells) < width and table.rows and not FAILURE.fullmatch(cells[-1]):
        short = short or any(map(is_figure, table.rows[0][1][len(cells) :]))  # it may lack any of its figures
    if not whole or short or any(cells[len(_trimmed(table.header)) :]):
        return None
    return (cells + [""] * width)[:width]


def _is_header(cells: list[str]) -> bool:
    given = [cell for cell in cells if cell]
    wordy = any(len(name) > 80 or name.count(" ") > 7 or re.search(r"[{}]|\S ?[=:] *\d", name) for name in given)
    return len(given) >= max(2, len(_trimmed(cells)) / 2) and not wordy


def _is_empty_row(cells: list[str], table: Table, adjoining: bool) -> bool:
    """A row with no figures, such as `int4, OOM, N/A`, and not the next header."""
    gaps = [
        cell
        for cell in cells[1:]
        if cell.lower() in numbers.BLANK or numbers.NOT_FINITE.fullmatch(cell) or FAILURE.fullmatch(cell)
    ]
    listing = table.header[-1].lower() == "value" and cells[-1].lower() != "value"  # Model, llama
    excused = adjoining and _names_figures(table.header) and not _names_figures(cells)  # b, skipped, skipped
    return (
        len(cells) == len(table.header)
        and (listing or excused or any(gaps))
        and all(table.header[1 : len(_trimmed(cells))])
    )


def _names_figures(cells: list[str]) -> bool:
    return any(
        field_names.MEASURED.search(cell) or field_names.parse(cell).unit or field_names.condition_of(cell)
        for cell in cells
    )


def _is_units(cells: list[str], table: Table) -> bool:
    given = [cell.strip("()[]") for cell in cells if cell.lower() not in numbers.BLANK]
    return len(cells) == len(table.header) and 2 * sum(map(bool, map(units.canonical, given))) > len(given)


def _lone_column(lines: Sequence[str]) -> list[Table]:
    cells = ((number, line.strip().strip('"')) for number, line in enumerate(lines, 1) if line.strip())
    line, name = next(cells, (0, ""))
    table = Table(line, [name], "")
    for number, cell in cells:
        if is_figure(cell) or cell.lower() in numbers.BLANK or numbers.NOT_FINITE.fullmatch(cell):
            table.rows.append((number, [cell]))
        elif cell != name:
            return []
    return [table] if table.rows and len(name) < 60 and not is_figure(name) and not re.search("[\t,;]", name) else []


def _settle_numbers(table: Table) -> None:
    if table.delimiter != ";" and not any("," in cell or " " in cell for _, row in table.rows for cell in row):
        return
    columns = [[numbers.quantity(row[i]) for _, row in table.rows] for i in range(len(table.header))]
    marks = [numbers.decimal_mark(one.number for one in column if one) for column in columns]
    usual = max(".,", key=marks.count) if any(marks) else None
    for index, (column, own) in enumerate(zip(columns, marks, strict=True)):
        for (line, row), one in zip(table.rows, column, strict=True):
            if not one or (usual == "." and own == "," and len(one.number) <= 3):  # 0,1 may be a list of devices
                continue
            if (
                not (own or usual)
                and ("," in one.number or table.delimiter == ";")
                and numbers.is_ambiguous(one.number)
            ):
                table.doubt = table.doubt or f"Line {line}: {one.number}"
            for part in filter(None, one[:2]):
                row[index] = row[index].replace(part, numbers.plain(part, own or usual or ".") or part, 1)
