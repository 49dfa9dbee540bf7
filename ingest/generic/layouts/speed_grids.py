"""Finds the records in a table whose rows or columns are named like llama-bench's tests: `pp512`, `tg128 @ d4096`."""

import re
from collections.abc import Iterator

from ....schemas.records import TrialCaveat
from ... import field_names
from ...parsing.fields import Field
from ...parsing.tables import holds_number
from ..mapping import is_missing, unit_of
from ..record import Cells, Record

ASSUMED_SPEED = TrialCaveat(
    "assumed unit",
    "Its speeds have no unit. They were taken as tokens a second, since they are named like llama-bench's tests.",
    "Check them against the file.",
    ["prefill_throughput", "decode_throughput"],
)

_TEST = re.compile(r"(pp|tg) ?(\d+)(?: ?@ ?(?:d|depth)?[ =]?(\d+k?))?", re.I)
_FIELDS = {"pp": ("prompt_len", "prefill tok/s"), "tg": ("output_len", "decode tok/s")}


def records(group: str, rows: list[Field]) -> list[Record]:
    """Return a record for each speed, or none if the table is not of this kind."""
    return list(_by_column(group, rows)) or list(_by_row(group, rows))


def _by_column(group: str, rows: list[Field]) -> Iterator[Record]:
    """Read a column for each test. The other results of a row are a record of their own."""
    tests = [name for name in rows[0].names() if _TEST.fullmatch(name) and _holds_bare_numbers(rows, name)]
    for row in rows if tests else ():
        cells = {name or "arm": cell for name, cell in row.members().items() if name not in tests}
        settings = {name: cell for name, cell in cells.items() if not _is_result(name)}
        yield from (Record(group, row, settings | _cells(name, row[name])) for name in tests)
        if len(settings) < len(cells):
            yield Record(group, row, cells)


def _by_row(group: str, rows: list[Field]) -> Iterator[Record]:
    """Read a row for each test, and a column for each arm."""
    label, *columns = rows[0].names()
    arms = [name for name in columns if not field_names.is_difference(name)]
    are_arms = len(arms) > 1 and all(
        _holds_bare_numbers(rows, name) and not field_names.is_metric(name) for name in arms
    )
    are_arms = are_arms and not any(field_names.condition_of(name) or field_names.is_statistic(name) for name in arms)
    if are_arms and all(_TEST.fullmatch(row.value[label]) for row in rows):
        for row in rows:
            for arm in arms:
                yield Record(group, row, {"arm": row.with_value(arm)} | _cells(row.value[label], row[arm]))


def _is_result(name: str) -> bool:
    return field_names.is_metric(name) and field_names.parse(name).unit != "tokens"


def _holds_bare_numbers(rows: list[Field], column: str) -> bool:
    values = [row.value[column] for row in rows if not is_missing(row.value[column])]
    return bool(values) and all(holds_number(value) and not unit_of(value) for value in values)


def _cells(test: str, speed: Field) -> Cells:
    kind, length, depth = _TEST.findall(test)[0]
    length_name, speed_name = _FIELDS[kind.lower()]
    cells = {length_name: speed.with_value(length), "depth": speed.with_value(depth), speed_name: speed}
    return {name: cell for name, cell in cells.items() if cell.value}
