"""rocm-smi's `--showmeminfo vram`, as CSV, JSON or text: a trial for each GPU, with each poll as a sample."""

import re

from ...schemas.records import Trial
from ..extract.conditions import as_conditions
from ..extract.logs import holds_results
from ..extract.measurements import drop_missing
from ..extract.series import polled_memory
from ..parsing.document import Document
from ..parsing.fields import Field, at_line
from ..parsing.records import find_objects, find_tables, table_rows

NAME, VERSION = "rocm-smi", 1

USED, TOTAL = "VRAM Total Used Memory (B)", "VRAM Total Memory (B)"

_CARD = re.compile(r"card\d+")
_LINE = re.compile(r"GPU\[(\d+)\]\s{0,20}: (VRAM Total (?:Used )?Memory \(B\)): (\d+)\s*$", re.I)


def recognises(document: Document) -> bool:
    if find_tables(document, USED) or _saved_polls(document):
        return True
    # A benchmark's log often starts with one poll, which is not its result.
    return bool(_printed_polls(document)) and not holds_results(document.lines)


def read(document: Document) -> list[Trial]:
    document.note("rocm-smi counts the whole GPU, other processes included, and a peak between two polls is missed.")
    rows = [row for table in find_tables(document, USED) for row in table_rows(document, table)]
    gpus: dict[str | None, list[Field]] = {}
    for gpu, poll in [(row["device"].text(), row) for row in rows] + _saved_polls(document) + _printed_polls(document):
        gpus.setdefault(gpu, []).append(poll)
    trials = []
    for gpu, polls in gpus.items():
        used = [poll[USED].measure("vram_used", "B") for poll in polls]
        capacity = drop_missing(polls[0][TOTAL].measure("vram_capacity", "B"))
        conditions = as_conditions(device=polls[0].at("Card Series", "Device Name"), gpu=gpu if len(gpus) > 1 else None)
        trials.append(polled_memory(conditions, polls, used, capacity))
    return trials


def _saved_polls(document: Document) -> list[tuple[str | None, Field]]:
    cards = sorted(filter(_CARD.fullmatch, document.keys))
    return [(card, poll[card]) for card in cards for poll in find_objects(document, card) if poll[card].has(USED)]


def _printed_polls(document: Document) -> list[tuple[str | None, Field]]:
    polls: list[tuple[str | None, Field]] = []
    totals: dict[str, Field] = {}
    for number, text in enumerate(document.lines if document.mentions(USED.lower()) else (), 1):
        if match := _LINE.search(text[-200:]):
            value = at_line(document, number, match[3])
            if "used" in match[2].lower():
                polls.append((f"card{match[1]}", value.with_value({USED: value, TOTAL: totals.get(match[1])})))
            else:
                totals[match[1]] = value
    return polls
