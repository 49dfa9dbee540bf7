"""Finds a tool's records in a file by their keys. A record is a JSON object or a table's row."""

import re
from functools import lru_cache

from ...schemas.errors import RefusedError
from . import numbers
from .document import Document, normalise_key
from .fields import Field, Row, at_line, root
from .tables import Table

_STATISTIC = re.compile(r"(median|std(.?dev)?|min(imum)?|max(imum)?|count|p\d\d(\.\d+)?):?", re.I)
_FOOTER = re.compile(r"((grand )?totals?|sum|average|avg|mean|aggregated):?", re.I)


def find_records(document: Document, *keys: str) -> list[Field]:
    """Return the JSON objects and the table rows that have all these keys."""
    objects = find_objects(document, *keys)
    if not document.tables:
        return objects
    return objects + [row for table in find_tables(document, *keys) for row in table_rows(document, table)]


def has_records(document: Document, *keys: str) -> bool:
    """Whether any JSON object or table has all these keys. It is cheaper than `find_records`."""
    return bool(find_objects(document, *keys) or (document.tables and find_tables(document, *keys)))


def find_objects(document: Document, *keys: str) -> list[Field]:
    """Return the JSON objects that have all these keys: the file itself, its lines, or the items of its array."""
    if not _folded(keys) <= document.keys:
        return []
    objects = []
    for line, index, value in document.objects:
        outermost = root(document) if document.json is not None else at_line(document, line, value)
        field = outermost if index is None else outermost.child(str(index), value)
        if field.has(*keys):
            objects.append(field)
    return objects


def find_tables(document: Document, *columns: str) -> list[Table]:
    """Return the tables that have all these columns."""
    return [table for table in document.tables if _folded(columns) <= set(map(normalise_key, table.header))]


@lru_cache(maxsize=256)  # every reader asks for its own keys, in every file
def _folded(keys: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(normalise_key, keys))


def table_rows(document: Document, table: Table) -> list[Field]:
    """Return a table's rows, without those that summarise the others, such as `Total`."""
    _report_ambiguous_number(document, table)
    document.note_skipped(table.skipped, "row")
    columns: dict[str, int] = {}
    for index, name in enumerate(table.header):
        columns[f"{name} (column {index + 1})" if name in columns else name] = index
    first_label = next(filter(None, table.rows[0][1]), "") if table.rows else ""
    numbered = first_label.isdecimal()  # where rows have names, `max` may be a setting and P40 a GPU
    only_statistics = _FOOTER.fullmatch(first_label) or _STATISTIC.fullmatch(first_label)
    rows: list[Field] = []
    for line, cells in table.rows:
        label = next(filter(None, cells), "")
        if not only_statistics and (_FOOTER.fullmatch(label) or (numbered and _STATISTIC.fullmatch(label))):
            document.note(f"Left out line {line}: {label!r} summarises the rows above it.")
        else:
            rows.append(Row({name: cells[index] for name, index in columns.items()}, f"line {line}", document, line))
    return rows


def _report_ambiguous_number(document: Document, table: Table) -> None:
    """Note how a number such as 1,234 was read, or refuse the file if neither reading is the likelier."""
    if not table.ambiguous:
        return
    problem = f"Line {table.ambiguous.line}: {numbers.describe_ambiguous(table.ambiguous.text)}"
    if "." in table.ambiguous.text:
        document.note(f"{problem} The point was read as a decimal point.")
    elif table.delimiter in (",", "|"):
        document.note(f"{problem} The comma was read as a thousands separator.")
    else:
        raise RefusedError(f"{problem} Save the file without separators, and with decimal points.")
