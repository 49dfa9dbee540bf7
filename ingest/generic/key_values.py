"""Finds the records in a `key=value` log: a line with several pairs, or consecutive lines with one pair each."""

import re
from collections.abc import Iterator

from ...schemas import units
from .. import limits
from ..parsing.document import Document
from ..parsing.fields import Field, at_line
from ..parsing.numbers import NUMBER
from ..parsing.tables import is_number
from . import field_names

MAX_LINE = 5000
MAX_STRAY_WORDS = 4  # outside a line's pairs; enough for a logger's name and level, but not for a sentence

_PAIR = re.compile(
    rf"""(?<![\w./-])(?P<key>[A-Za-z_][\w./%-]*(?: ?[(\[][\w/%]+[)\]])?) *(?:=|:(?!\w*[/:\\])) *(?![\w./-]+ *=)"""
    rf"""(?:(?P<number>{NUMBER})(?P<unit> ?(?:%|[A-Za-zµ][A-Za-z/]*)(?![\w/]| *[=:]))?(?![^\s,;|)\]])"""
    rf"""|"(?P<quoted>[^"]*)"|'(?P<single>[^']*)'|(?P<word>[^\s,;|]+))"""
)
_KEY = r"[-*\s]*(?:export )?(?P<key>[A-Za-z_][\w./% ()\[\]-]{0,50}?)"
_SINGLE_PAIR = re.compile(_KEY + r"\** *[=:]\** *(?P<value>[^=]{1,120}?)[,;]?\s*")
_PREFIX = re.compile(r"(?:[\[(]?\d(?:[\d:.,/+ -]|(?<=\d)[TZ]){6,}[\])]?|\[[^\]]{0,60}\]|INFO|DEBUG|[-|:,\s])+")
_STAGE = re.compile(r"\b(?:prefill|decode|total|warm.?up)\b", re.I)  # before a line's pairs
_COMMAND = re.compile(r"\b(?:repro|cmd|command): .*", re.I)

Cells = dict[str, Field]


def find(document: Document) -> list[tuple[Field, Cells]]:
    """Return each record's location and cells."""
    lines = [(n, line) for n, line in enumerate(document.lines, 1) if line.strip() and len(line) < MAX_LINE]
    parsed = [(number, dict(_parse_pairs(line))) for number, line in lines if not line.lstrip().startswith(("#", "//"))]
    only_pairs = all(pairs for _, pairs in parsed)
    records: list[tuple[Field, Cells]] = []
    block: Cells = {}
    cell_count = 0
    for number, pairs in parsed:
        limits.NAMES.check(len(block))
        if pairs:
            cell_count += len(pairs) + len(block)
        limits.CELLS.check(cell_count)
        cells = {key: at_line(document, number, value) for key, value in pairs.items()}
        measurement_keys = [key for key in cells if _is_measurement(key, cells[key], only_pairs)]
        if len(cells) > 1 and measurement_keys:
            context = {key: cell for key, cell in block.items() if not _is_measurement(key, cell, only_pairs)}
            records.append((at_line(document, number, None), context | cells))
            continue
        for key, cell in cells.items():
            if key in block:  # a repeated key starts the next record, which keeps the settings above that key
                records += _block_as_record(block, only_pairs)
                above = list(block)[: list(block).index(key)]
                block = {name: block[name] for name in above if not _is_measurement(name, block[name], only_pairs)}
            if (
                only_pairs
                or key in measurement_keys
                or field_names.condition_of(key)
                or (field_names.parse(key).unit and len(cells) == 1)
            ):
                block[key] = cell
    return records + _block_as_record(block, only_pairs)


def _block_as_record(block: Cells, only_pairs: bool) -> list[tuple[Field, Cells]]:
    """Return the block as one record, or as none if it has no measurement.

    In a file of nothing but pairs any number counts, since the user may be able to map it.
    """
    for key, cell in block.items():
        if is_number(cell.value) if only_pairs else _is_measurement(key, cell, only_pairs):
            return [(cell.with_value(None), block)]
    return []


def _is_measurement(key: str, cell: Field, only_pairs: bool) -> bool:
    """Whether a pair is a result. Among other text a unit is not enough: a model's loading log is full of sizes."""
    if not is_number(cell.value) or field_names.SETTING.search(key) or field_names.condition_of(key):
        return False
    unit = field_names.parse(key).unit or units.canonical(cell.value.lstrip("0123456789.,+- "))
    if field_names.metric_of(key, unit) or unit == "tokens/s" or field_names.is_result(key):
        return only_pairs or not re.fullmatch(r"(total )?vram|(model|file) size|kv( cache)?( size)?", key, re.I)
    return only_pairs and bool(unit or field_names.METRIC_HINT.search(key))


def _parse_pairs(line: str) -> Iterator[tuple[str, str]]:
    prefix = _PREFIX.match(line)
    line = _COMMAND.sub("", line[prefix.end() if prefix else 0 :])
    matches = list(_PAIR.finditer(line))
    if len(matches) < 2 and (single := _SINGLE_PAIR.fullmatch(line)):
        if single["key"].count(" ") < 6 and single["value"].count(" ") < 6:
            yield single["key"], single["value"].strip("'\"")
    elif len(re.findall(r"[A-Za-z]{2,}", _PAIR.sub(" ", line))) <= MAX_STRAY_WORDS:
        if matches and (stage := _STAGE.search(line, 0, matches[0].start())):
            yield "stage", stage[0].lower()
        for pair in matches:
            unit = pair["unit"] or ""
            suffix = unit if units.canonical(unit.strip()) or not unit.startswith(" ") else ""
            yield (
                pair["key"],
                pair["number"] + suffix if pair["number"] else pair["quoted"] or pair["single"] or pair["word"] or "",
            )
