"""nvidia-smi's CSV: a trial for each GPU, with each poll as a sample."""

import re
from dataclasses import replace

from ...schemas import units
from ...schemas.records import Measurement, Series, Trial
from ..parsing import fields, numbers
from ..parsing.document import Document
from ..parsing.fields import Field, measured, stated
from ..parsing.tables import Table

NAME, VERSION = "nvidia-smi", 1

_USED = re.compile(r"(?:gpu[._ ])?mem(?:ory)?[._ ]used(?:[_ ]*[\[(]?([MG]i?B)[\])]?)?", re.I)
_TOTAL = re.compile(r"(?:gpu[._ ])?mem(?:ory)?[._ ]total(?:[_ ]*[\[(]?([MG]i?B)[\])]?)?", re.I)
# A header that someone typed counts only if every column is one of the tool's.
_OWN = re.compile(r"time|date|index|name|uuid|gpu|mem|util|power|temp|clock|fan|pstate|pci|driver|$", re.I)


def recognises(document: Document) -> bool:
    return bool(_tables(document))


def read(document: Document) -> list[Trial]:
    document.note("nvidia-smi counts the whole GPU, other processes included, and a peak between two polls is missed.")
    trials = []
    for table in _tables(document):
        gpus: dict[tuple[str | None, str | None], list[Field]] = {}
        for row in fields.rows(document, table):
            which = row.at("index", "gpu_index", "gpu", "gpu_id", "pci.bus_id", "uuid", "gpu_uuid").text()
            gpus.setdefault((which, row.at("name", "gpu_name").text()), []).append(row)
        for (which, name), rows in gpus.items():
            stamps = [row.at("timestamp").value for row in rows]
            if which is None and all(stamps) and len({stamp[:-2] for stamp in stamps}) < 0.6 * len(stamps):
                document.note("Rows share timestamps, so several GPUs may be mixed. Add `index` to the query.")
            trials.append(_trial(table, rows, stated(device=name, gpu=which if len(gpus) > 1 else None)))
    return trials


def _tables(document: Document) -> list[Table]:
    polled = [table for table in document.tables if any(map(_USED.fullmatch, table.header))]
    return [t for t in polled if all(map(_OWN.match, t.header)) or any("memory.used" in n.lower() for n in t.header)]


def _trial(table: Table, rows: list[Field], conditions: dict[str, str]) -> Trial:
    used = _column(table, rows, _USED, "vram_used")
    found = measured(*used)
    if not found:
        rows[0].document.note("Its memory is N/A, as on machines with unified memory.")
        return Trial(conditions)
    peak, least = (choose(found, key=lambda one: one.value) for choose in (max, min))
    # The peak is the trial's figure: a median over polls would mostly describe an idle GPU.
    ends = [replace(one, stat=stat) for stat, one in (("value", peak), ("max", peak), ("min", least))]
    series = Series(
        "step",
        {"vram_used": [one.value if one else None for one in used]},
        raw_units={"vram_used": peak.raw_unit or ""},
    )
    capacity = measured(*_column(table, rows[:1], _TOTAL, "vram_capacity"))
    return Trial(conditions, "ok", ends + capacity, [fields.located(rows, series, {})])


def _column(table: Table, rows: list[Field], pattern: re.Pattern[str], name: str) -> list[Measurement | None]:
    heading = next(filter(None, map(pattern.fullmatch, table.header)), None)
    if not heading:
        return []
    usual = "GiB" if (heading[1] or "M")[0] in "Gg" else "MiB"  # the tool writes MiB, whatever a typed header says
    cells = [(row[heading[0]], numbers.quantity(row[heading[0]].value)) for row in rows]
    return [
        cell.part(found.number).measure(name, units.canonical(found.unit or "") or usual)
        if found and (not found.unit or found.unit.lower().endswith("ib"))
        else None
        for cell, found in cells
    ]
