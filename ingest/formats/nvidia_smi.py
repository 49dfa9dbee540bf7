"""nvidia-smi's CSV: a trial for each GPU, with each poll as a sample."""

import re

from ...schemas import units
from ...schemas.records import Measurement, Trial
from .. import field_names
from ..extract.conditions import as_conditions
from ..extract.measurements import drop_missing
from ..extract.series import polled_memory
from ..parsing import numbers
from ..parsing.document import Document
from ..parsing.fields import Field
from ..parsing.records import table_rows
from ..parsing.tables import Table

NAME, VERSION = "nvidia-smi", 2

_USED = re.compile(r"(?:gpu[._ ])?mem(?:ory)?[._ ]used(?:[_ ]*[\[(]?([MG]i?B)[\])]?)?", re.I)
_TOTAL = re.compile(r"(?:gpu[._ ])?mem(?:ory)?[._ ]total(?:[_ ]*[\[(]?([MG]i?B)[\])]?)?", re.I)
# A hand-written header is recognised only if every column is one that nvidia-smi has.
_KNOWN_COLUMN = re.compile(r"time|date|index|name|uuid|gpu|mem|util|power|temp|clock|fan|pstate|pci|driver|$", re.I)


def recognises(document: Document) -> bool:
    return bool(_tables(document))


def read(document: Document) -> list[Trial]:
    document.note("nvidia-smi counts the whole GPU, other processes included, and a peak between two polls is missed.")
    trials = []
    for table in _tables(document):
        gpus: dict[tuple[str | None, str | None], list[Field]] = {}
        for row in table_rows(document, table):
            gpu_id = row.at("index", "gpu_index", "gpu", "gpu_id", "pci.bus_id", "uuid", "gpu_uuid").text()
            gpus.setdefault((gpu_id, row.at("name", "gpu_name").text()), []).append(row)
        for (gpu_id, name), rows in gpus.items():
            timestamps = [row.at("timestamp").value for row in rows]
            if (
                gpu_id is None
                and all(timestamps)
                and len({timestamp[:-2] for timestamp in timestamps}) < 0.6 * len(timestamps)
            ):
                document.note("Rows share timestamps, so several GPUs may be mixed. Add `index` to the query.")
            trials.append(_trial(table, rows, as_conditions(device=name, gpu=gpu_id if len(gpus) > 1 else None)))
    return trials


def _tables(document: Document) -> list[Table]:
    candidates = [table for table in document.tables if any(map(_USED.fullmatch, table.header))]
    return [
        table
        for table in candidates
        if all(map(_KNOWN_COLUMN.match, table.header))
        or (any("memory.used" in name.lower() for name in table.header) and not any(map(_is_users, table.header)))
    ]


def _is_users(column: str) -> bool:
    """Whether a column names a configuration or a result, so that the rows are not one run's polls."""
    return not _KNOWN_COLUMN.match(column) and bool(field_names.condition_of(column) or field_names.is_result(column))


def _trial(table: Table, rows: list[Field], conditions: dict[str, str]) -> Trial:
    used = _column(table, rows, _USED, "vram_used")
    return polled_memory(conditions, rows, used, drop_missing(*_column(table, rows[:1], _TOTAL, "vram_capacity")))


def _column(table: Table, rows: list[Field], pattern: re.Pattern[str], name: str) -> list[Measurement | None]:
    heading = next(filter(None, map(pattern.fullmatch, table.header)), None)
    if not heading:
        return []
    default_unit = (
        "GiB" if (heading[1] or "M")[0] in "Gg" else "MiB"
    )  # the tool's units are binary, even if labelled MB
    cells = [(row[heading[0]], numbers.quantity(row[heading[0]].value)) for row in rows]
    return [
        cell.with_value(quantity.number).measure(name, units.canonical(quantity.unit or "") or default_unit)
        if quantity and (not quantity.unit or quantity.unit.lower().endswith("ib"))
        else None
        for cell, quantity in cells
    ]
