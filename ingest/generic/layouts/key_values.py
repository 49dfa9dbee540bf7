"""Finds the records in a log: a line with several pairs, or consecutive lines with one pair each."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from ....schemas import stats, units
from ... import field_names, limits
from ...parsing import numbers
from ...parsing.document import Document
from ...parsing.fields import at_line
from ...parsing.tables import FAILURE, holds_number
from ..mapping import unit_of
from ..record import Cells, Heading, Record
from . import headings, log_lines
from .log_lines import LogLine

MAX_LINE = 5000
GROUPS = _ROWS, _BLOCKS = "rows", "blocks"  # lines that repeat the same keys, and the rest

_ONE_DIGIT = str.maketrans("23456789", "11111111")
_CONFIGURATION = re.compile(
    r"config(uration)?|mode|backend|setup|scenario|test(ing)?|case|experiment|strategy|precision|name|label|running"
    r"|benchmark(ing)?|workload|loading model",
    re.I,
)
_SIZE = re.compile(
    r"(total )?vram|(model |file )?size|kv( cache)?( size)?", re.I
)  # a model's loading log has these too


def find(document: Document) -> list[Record]:
    """Return the log's records, each with the headings and the label that it is under."""
    in_tables = {line for table in document.tables if table.delimiter == "|" for line, _ in table.rows}
    parsed = {
        number: LogLine("", {}) if number in in_tables else log_lines.parse(line)
        for number, line in enumerate(document.lines, 1)
        if line.strip() and len(line) < MAX_LINE and not line.lstrip().startswith(("#", "//"))
    }
    only_pairs = all(line.pairs for line in parsed.values())
    parsed = {number: line for number, line in parsed.items() if line.pairs and not _is_heading(line)}
    parsed = _split_keys_by_unit(parsed)
    paths = headings.paths_in_log(document.lines, parsed)
    for number, line in parsed.items():
        parsed[number], paths[number] = _named_by_heading(line, paths.get(number, ()))
    records = list(_records(document, parsed, paths, only_pairs))
    return _merge_parts(_without_summaries(_group_rows(records)))


def _split_keys_by_unit(parsed: dict[int, LogLine]) -> dict[int, LogLine]:
    """Make two fields of a key with two meanings, as in `prefill=510tok` and `prefill=1.2s`."""
    base_units: dict[str, dict[str, str]] = {}
    for key, value in {pair for line in parsed.values() for pair in line.pairs.items() if pair[1][-1:].isalpha()}:
        if unit := unit_of(value):
            base_units.setdefault(key, {})[value] = units.base_unit(unit)
    suffixes = {
        (key, value): {"ms": " time"}.get(unit, f" {unit}")
        for key, by_value in base_units.items()
        if len(set(by_value.values())) > 1
        for value, unit in by_value.items()
    }
    if not suffixes:
        return parsed
    return {
        number: LogLine(line.label, {key + suffixes.get((key, value), ""): value for key, value in line.pairs.items()})
        for number, line in parsed.items()
    }


def _is_heading(line: LogLine) -> bool:
    """Whether its one pair is an announcement, such as `Running benchmark: int8`."""
    return len(line.pairs) == 1 and any(
        re.match(r"(running|testing|benchmarking|evaluating) ", key, re.I) and not holds_number(value)
        for key, value in line.pairs.items()
    )


def _named_by_heading(line: LogLine, path: headings.Path) -> tuple[LogLine, headings.Path]:
    """Give a bare statistic, such as `P99: 990`, the name of the metric in its heading or its label."""
    if not any(map(stats.canonical, line.pairs)):
        return line, path
    label = "" if field_names.is_result(line.label) else line.label
    # `[Latency] P99` may be under `Request Latency (ms)`, which also has the unit.
    if path and field_names.is_result(path[-1].text) and (label == line.label or line.label in path[-1].text):
        name, path = path[-1].text, path[:-1]
    elif label != line.label:
        name = line.label
    else:
        return line, path
    pairs = {f"{name} {key}" if stats.canonical(key) else key: value for key, value in line.pairs.items()}
    return LogLine(label, pairs), path


def _records(
    document: Document, parsed: dict[int, LogLine], paths: dict[int, headings.Path], only_pairs: bool
) -> Iterator[Record]:
    varying = _varying_settings(document, parsed)
    block: Cells = {}
    results: set[str] = set()  # the keys of the block that are not settings
    stated_under: dict[str, headings.Path] = {}
    path: headings.Path = ()
    has_results = False
    cell_count = 0

    def close_block() -> Iterator[Record]:
        # In a file of nothing but pairs any number counts, since the user may be able to map it.
        firsts = (cell for key, cell in block.items() if key in results or (only_pairs and holds_number(cell.value)))
        if first := next(firsts, None):
            yield Record(_BLOCKS, first.with_value(None), dict(block), headings=path)

    for number, line in parsed.items():
        limits.NAMES.check(len(block))
        cell_count += len(line.pairs) + len(block)
        limits.CELLS.check(cell_count)
        cells = {key: at_line(document, number, value) for key, value in line.pairs.items()}
        leads = has_results and not line.label  # before any result, `VRAM: 24 GB` describes the machine
        measured = {
            key
            for index, (key, value) in enumerate(line.pairs.items())
            if _is_measurement(key, value.translate(_ONE_DIGIT), only_pairs)
            and (only_pairs or (leads and not index) or not _SIZE.fullmatch(key))
        }
        has_results = has_results or bool(measured)
        label = (Heading(line.label),) if line.label and measured else ()
        if (line_path := (*paths[number], *label)) != path:
            yield from close_block() if results else ()
            # A setting ends with the section that stated it, if that section had results of its own.
            block = {
                key: cell
                for key, cell in block.items()
                if key not in results and (key not in stated_under or _is_within(line_path, stated_under[key]))
            }
            path, results = line_path, set()
        if measured:
            stated_under |= {key: paths[cell.line] for key, cell in block.items() if _is_within(path, paths[cell.line])}
        if len(cells) > 1 and measured:
            settings = {key: cell for key, cell in block.items() if key not in results}
            yield Record(_ROWS, at_line(document, number, None), settings | cells, headings=path)
            continue
        for key, cell in cells.items():
            if key in block:  # a repeated key starts the next record, which keeps the settings above that key
                yield from close_block()
                above = list(block)[: list(block).index(key)]
                block, results = {name: block[name] for name in above if name not in results}, set()
            stated_under.pop(key, None)
            is_result = key in measured or (len(cells) == 1 and _is_other_result(key, cell.value))
            if is_result:  # the error above did not stop the run
                for error in [name for name in results if _is_error(name, block[name].value)]:
                    results.remove(error)
                    del block[error]
            is_result = is_result or (not results and bool(block) and _is_error(key, cell.value))
            is_listed = field_names.is_setting(key) and any(map(field_names.condition_of, cells))
            if only_pairs or is_result or is_listed or key in varying or field_names.condition_of(key):
                block[key] = cell
                results |= {key} if is_result else set()
    yield from close_block()


def _is_error(key: str, value: str) -> bool:
    return key.lower() == "error" and bool(FAILURE.fullmatch(value))


def _is_within(path: headings.Path, outer: headings.Path) -> bool:
    return path[: len(outer)] == outer


def _varying_settings(document: Document, parsed: dict[int, LogLine]) -> set[str]:
    """Return the unregistered settings that change within the log. Without them, its runs would count as repeats."""
    values: dict[str, set[str]] = {}
    for number, line in parsed.items():
        for key, value in line.pairs.items():
            is_title = len(line.pairs) == 1 and headings.is_underlined(document.lines, number - 1)
            if field_names.is_setting(key) or _CONFIGURATION.fullmatch(key) or (is_title and not holds_number(value)):
                values.setdefault(key, set()).add(value)
    return {key for key in values if len(values[key]) > 1}


@lru_cache(maxsize=1024)
def _is_measurement(key: str, value: str, only_pairs: bool) -> bool:
    """Whether a pair is a result. Among other text a unit is not enough: a model's loading log is full of sizes."""
    if field_names.is_setting(key) or field_names.condition_of(key):
        return False
    if not holds_number(value):
        return bool(FAILURE.fullmatch(value)) and field_names.is_result(key)
    unit = field_names.parse(key).unit or units.canonical(numbers.without_remark(value).lstrip("0123456789.,+- "))
    if field_names.metric_of(key, unit) or unit == "tokens/s" or field_names.is_result(key):
        return True
    if unit and re.search(
        r"(peak|max\w*).mem|duration|elapsed|time taken|(inference|generation|decode).time", key, re.I
    ):
        return True
    return only_pairs and bool(unit or field_names.METRIC_HINT.search(key))


def _is_other_result(key: str, value: str) -> bool:
    """Whether a line's one pair belongs to its run's results: a count of requests, or a value with a unit."""
    is_count = field_names.request_count(key) and holds_number(value)
    return bool(is_count or (field_names.parse(key).unit and not field_names.is_setting(key)))


def _group_rows(records: list[Record]) -> list[Record]:
    """Keep as rows the lines that repeat their neighbours' keys. Any other line is one part of a block."""
    grouped = []
    for _, same in groupby(records, lambda record: (record.group, set(_metric_names(record)))):
        run = list(same)
        grouped += run if len(run) > 1 else [run[0]._replace(group=_BLOCKS)]
    return grouped


def _without_summaries(records: list[Record]) -> list[Record]:
    """Leave out a line such as `Median: …` that follows its runs. With no runs above, its label is its statistic."""
    kept: list[Record] = []
    seen: Counter[tuple[headings.Path, str]] = Counter()
    for record in records:
        label = record.headings[-1].text if record.headings else ""
        stat = stats.canonical(re.sub(r" ?\(.*| (of|over|across) .*", "", label))
        names = _metric_names(record)
        if not stat:
            seen.update((record.headings, name.lower()) for name in names)
            kept.append(record)
        elif any(seen[record.headings[:-1], name.lower()] for name in names):
            record.location.document.note("Lines that summarise the runs above them are left out.")
        else:
            cells = {f"{name} {stat}" if name in names else name: cell for name, cell in record.cells.items()}
            kept.append(record._replace(group=_BLOCKS, cells=cells, headings=record.headings[:-1]))
    return kept


def _merge_parts(records: list[Record]) -> list[Record]:
    """Join consecutive blocks that describe one run: they measure different things, under the same settings."""
    labels = headings.labels(records)
    merged: list[Record] = []
    for record in records:
        last = merged[-1] if merged else None
        if (
            last
            and last.group == record.group == _BLOCKS
            and labels.get(last.headings) == labels.get(record.headings)
            and not any(log_lines.WARM_UP.search(heading.text) for heading in (*last.headings, *record.headings))
            and all(last.cells[key] is cell for key, cell in record.cells.items() if key in last.cells)
            and not _has_other_conditions(last, record)
        ):
            last.cells.update(record.cells)
            limits.NAMES.check(len(last.cells))
        else:
            merged.append(record)
    return merged


def _has_other_conditions(last: Record, record: Record) -> bool:
    """Whether the second block states a setting that the first one's results may not have been measured under."""
    return any(field_names.condition_of(key) or key == "stage" for key in record.cells.keys() - last.cells.keys())


def _metric_names(record: Record) -> list[str]:
    # Digits do not matter to the test, and without them its cache serves every row.
    forms = {name: cell.value.translate(_ONE_DIGIT) for name, cell in record.cells.items()}
    return [name for name, form in forms.items() if _is_measurement(name, form, only_pairs=True)]
