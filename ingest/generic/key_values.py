"""The records of a `key=value` log: a line with several pairs is one, and so is a run of lines with one each."""

import re
from collections.abc import Iterator

from ...schemas import units
from .. import limits
from ..parsing.document import Document
from ..parsing.fields import Field, at_line
from ..parsing.numbers import NUMBER
from ..parsing.tables import is_figure
from . import field_names

MAX_LINE = 5000
MAX_STRAY_WORDS = 4  # beside a line's pairs: a logger's name and level, but not a sentence

_PAIR = re.compile(
    rf"""(?<![\w./-])(?P<key>[A-Za-z_][\w./%-]*(?: ?[(\[][\w/%]+[)\]])?) *(?:=|:(?!\w*[/:\\])) *(?![\w./-]+ *=)"""
    rf"""(?:(?P<number>{NUMBER})(?P<unit> ?(?:%|[A-Za-zµ][A-Za-z/]*)(?![\w/]| *[=:]))?(?![^\s,;|)\]])"""
    rf"""|"(?P<quoted>[^"]*)"|'(?P<single>[^']*)'|(?P<word>[^\s,;|]+))"""
)
_KEY = r"[-*\s]*(?:export )?(?P<key>[A-Za-z_][\w./% ()\[\]-]{0,50}?)"
_LONE = re.compile(_KEY + r"\** *[=:]\** *(?P<value>[^=]{1,120}?)[,;]?\s*")
_PREFIX = re.compile(r"(?:[\[(]?\d(?:[\d:.,/+ -]|(?<=\d)[TZ]){6,}[\])]?|\[[^\]]{0,60}\]|INFO|DEBUG|[-|:,\s])+")
_STAGE = re.compile(r"\b(?:prefill|decode|total|warm.?up)\b", re.I)  # before a line's pairs
_COMMAND = re.compile(r"\b(?:repro|cmd|command): .*", re.I)

Cells = dict[str, Field]


def records(document: Document) -> list[tuple[Field, Cells]]:
    lines = [(n, line) for n, line in enumerate(document.lines, 1) if line.strip() and len(line) < MAX_LINE]
    parsed = [(number, dict(_pairs(line))) for number, line in lines if not line.lstrip().startswith(("#", "//"))]
    tidy = all(pairs for _, pairs in parsed)
    found: list[tuple[Field, Cells]] = []
    block: Cells = {}
    count = 0
    for number, pairs in parsed:
        limits.NAMES.check(len(block))
        limits.CELLS.check(count := count + len(pairs) + len(block) * bool(pairs))
        cells = {key: at_line(document, number, value) for key, value in pairs.items()}
        measures = [key for key in cells if _measures(key, cells[key], tidy)]
        if len(cells) > 1 and measures:
            context = {key: cell for key, cell in block.items() if not _measures(key, cell, tidy)}
            found.append((at_line(document, number, None), context | cells))
            continue
        for key, cell in cells.items():
            if key in block:  # the next run starts here, under the same headings
                found += _closed(block, tidy)
                above = list(block)[: list(block).index(key)]
                block = {name: block[name] for name in above if not _measures(name, block[name], tidy)}
            if (
                tidy
                or key in measures
                or field_names.condition_of(key)
                or (field_names.parse(key).unit and len(cells) == 1)
            ):
                block[key] = cell
    return found + _closed(block, tidy)


def _closed(block: Cells, tidy: bool) -> list[tuple[Field, Cells]]:
    """In a file of nothing but pairs any number will do, since the user may know what it is."""
    figures = (cell for key, cell in block.items() if (is_figure(cell.value) if tidy else _measures(key, cell, tidy)))
    return [(cell.part(None), block) for cell in figures][:1]


def _measures(key: str, cell: Field, tidy: bool) -> bool:
    """Among other text, a unit is not enough: a log of loading a model is full of sizes, and of the GPU's `VRAM`."""
    if not is_figure(cell.value) or field_names.SETTING.search(key) or field_names.condition_of(key):
        return False
    unit = field_names.parse(key).unit or units.canonical(cell.value.lstrip("0123456789.,+- "))
    if field_names.metric_of(key, unit) or unit == "tokens/s" or field_names.is_result(key):
        return tidy or not re.fullmatch(r"(total )?vram|(model|file) size|kv( cache)?( size)?", key, re.I)
    return tidy and bool(unit or field_names.MEASURED.search(key))


def _pairs(line: str) -> Iterator[tuple[str, str]]:
    prefix = _PREFIX.match(line)
    line = _COMMAND.sub("", line[prefix.end() if prefix else 0 :])
    matches = list(_PAIR.finditer(line))
    if len(matches) < 2 and (lone := _LONE.fullmatch(line)):
        if lone["key"].count(" ") < 6 and lone["value"].count(" ") < 6:
            yield lone["key"], lone["value"].strip("'\"")
    elif len(re.findall(r"[A-Za-z]{2,}", _PAIR.sub(" ", line))) <= MAX_STRAY_WORDS:
        if matches and (stage := _STAGE.search(line, 0, matches[0].start())):
            yield "stage", stage[0].lower()
        for pair in matches:
            unit = pair["unit"] or ""
            kept = unit if units.canonical(unit.strip()) or not unit.startswith(" ") else ""
            yield (
                pair["key"],
                pair["number"] + kept if pair["number"] else pair["quoted"] or pair["single"] or pair["word"] or "",
            )
