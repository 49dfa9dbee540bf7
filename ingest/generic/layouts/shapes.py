"""Finds the records in a file of unknown format, whatever shape its JSON, tables or log lines have."""

import re
from collections.abc import Iterator

from ....schemas import stats, units
from ....schemas.conditions import as_number
from ... import field_names
from ...field_names import is_metric
from ...parsing import aligned
from ...parsing.document import Document
from ..mapping import unit_of
from ..record import Record
from . import headings, json_shapes, key_values, prometheus, table_shapes
from .table_shapes import UNNAMED, IsMapped

_FENCED_CODE = re.compile(r"^```(?:python|py|bash|sh|shell)\n[^`]*^```", re.MULTILINE)
_DECLARATION = re.compile(
    r"(?:(?:async )?def|class|fn|func|function) \w+.*[:{(]$|import [\w.{]+|from [\w.]+ import |#include|#!/|<!DOCTYPE"
    r"|(?:pub|let|const|var|export|package|using) \w+.*[=;,{]"
)
_STATEMENT = re.compile(
    r"\s*(?:return\b|(?:if|for|while) .*[:{]$|print\(|echo |[\w.]+ = [\w.]+\(.*\)|.*\);$"
    r"|<(?!(?:b|i|em|strong)>)\w+[ >])"
)
_SENTENCE = re.compile(r"(?:\b[a-z]+,? ){7}")
_WARM_UP_LABEL = re.compile(r"warm[ _-]?up(?:[ _-]?(?:runs?|phase|#?\d+))?", re.I)
_WARM_UP_FLAG = re.compile(r"(?:is.)?warm.?up", re.I)


def find(document: Document, is_mapped: IsMapped) -> dict[str, list[Record]]:
    """Return the records by group. They come from the JSON, the tables or the log lines: whichever has most metrics."""
    groups: dict[str, list[Record]] = {}
    for record in headings.with_sections(_without_warm_up(_find_records(document, is_mapped))):
        groups.setdefault(record.group, []).append(record)
    return {group: _merge_statistic_rows(_with_units(records)) for group, records in groups.items()}


def _merge_statistic_rows(records: list[Record]) -> list[Record]:
    """Merge rows that each hold one statistic, as in a table of percentiles, into one record for each run."""
    column = _statistic_column(records)
    if column is None:
        return records
    merged: dict[tuple[object, ...], Record] = {}
    for record in records:
        stat = _statistic(column, record)
        if stat == "count":
            continue
        cells = {name: cell for name, cell in record.cells.items() if name != column}
        metrics = {f"{name} {stat}": cells.pop(name) for name in list(cells) if is_metric(name)}
        key = (record.headings, *((name, str(cell.value)) for name, cell in cells.items()))
        if key in merged and metrics.keys() & merged[key].cells.keys():  # another run starts
            merged[*key, len(merged)] = merged.pop(key)
        merged.setdefault(key, record._replace(cells=cells)).cells.update(metrics)
    return list(merged.values())


def _statistic_column(records: list[Record]) -> str | None:
    """Return the column that names a statistic in every row, and not always the same one."""
    for column in records[0].cells:
        if (
            len(records) > 1
            and not (field_names.condition_of(column) or re.search("prompt|id", column, re.I))  # p1, p2 are prompts
            and all(_statistic(column, record) for record in records)
            and len({_statistic(column, record) for record in records}) > 1
        ):
            return column
    return None


def _statistic(column: str, record: Record) -> str | None:
    text = str(record.cells[column].value).strip().lower() if column in record.cells else ""
    if "quantile" in column.lower() and re.fullmatch(r"0?\.\d+", text):
        return stats.canonical(f"p{float(text) * 100:g}")
    if re.search("percentile|quantile", column, re.I) or (text.endswith("%") and column == UNNAMED):
        text = re.sub(r"^([\d.]+)(%|th)?$", r"p\1", text)
    return text if text == "count" else stats.canonical(text)


def _find_records(document: Document, is_mapped: IsMapped) -> list[Record]:
    if document.suffix == "prom" or re.match(r"# (HELP|TYPE) [\w:]+ ", document.text):
        return prometheus.find(document)
    from_json = json_shapes.find(document)
    if document.scan.starts_as_json and (document.scan.only_json or document.scan.errors):
        return from_json
    if is_code(document):
        return []
    lines = _first_lines(document)
    tables = table_shapes.find(document, document.tables, is_mapped)
    if not any(map(_has_results, tables)):
        tables = table_shapes.find(document, aligned.find(document.lines), is_mapped) or tables
    if _is_prose(lines):  # of prose, only a table of results is read
        return [record for table in tables if _has_results(table) for record in table]
    if any(map(_has_results, tables)):  # then the others describe the models or the machines
        tables = [
            table for table in tables if _count_metrics(table) or is_mapped(list(table[0].cells) if table else [])
        ]
    from_tables = [record for table in tables for record in table]
    from_pairs = key_values.find(document) if _count_metrics(from_tables) < 50 else []
    mostly_tables = len(lines) < 2 * len(from_tables) + 10
    candidates = (
        from_tables if mostly_tables or _has_results(from_tables) else [],
        from_json if _has_results(from_json) else [],
        from_pairs,
    )
    return max(candidates, key=lambda records: (_count_metrics(records), bool(records)))


def _without_warm_up(records: list[Record]) -> list[Record]:
    """Leave out the records that are marked as warm-up, unless there are no others."""
    measured = [record for record in records if not _is_warm_up(record)]
    if measured and len(measured) < len(records):
        records[0].location.document.note(f"Left out {units.plural(len(records) - len(measured), 'warm-up run')}.")
    return measured or records


def _is_warm_up(record: Record) -> bool:
    for name, cell in record.cells.items():
        if isinstance(cell.value, str) and cell.value[:1] in ("w", "W") and _WARM_UP_LABEL.fullmatch(cell.value):
            return True
        if name[-2:] == "up" and _WARM_UP_FLAG.fullmatch(name) and str(cell.value).lower() in ("true", "yes"):
            return any(is_metric(name) for name in record.cells)
    return any(_WARM_UP_LABEL.fullmatch(heading.text) for heading in record.headings)


def _with_units(records: list[Record]) -> list[Record]:
    """Write the unit from a column such as `unit` or `ttft_unit` after the value that it belongs to."""
    names = list(dict.fromkeys(name for record in records[:100] for name in record.cells))
    for column in filter(field_names.UNIT_COLUMN.fullmatch, names):
        stem = re.sub(r"(?i)[\W_]?units?$", "", column).lower()
        bare = [name for name in names if name != column and is_metric(name) and not field_names.parse(name).unit]
        owners = [name for name in bare if stem in name.lower()]
        if not stem and len(set(map(field_names.likely_metric, owners))) > 1:
            owners = [name for name in owners if names.index(name) == names.index(column) - 1]
        for record in (record for record in records if column in record.cells):
            unit = str(record.cells[column].value).strip()
            for name in owners if units.canonical(unit) else ():
                if (cell := record.cells.get(name)) and as_number(str(cell.value)) is not None:
                    record.cells[name] = cell.with_value(f"{cell.value} {unit}")
    return records


def _first_lines(document: Document) -> list[str]:
    return [line for line in _FENCED_CODE.sub("", document.text[:200_000]).split("\n") if line.strip()]


def _is_prose(lines: list[str]) -> bool:
    return sum(bool(_SENTENCE.search(line[:400])) for line in lines) > len(lines) / 4


def is_code(document: Document) -> bool:
    lines = _first_lines(document)
    declared = sum(bool(_DECLARATION.match(line)) for line in lines)
    return declared > 1 or declared + sum(bool(_STATEMENT.match(line[:200])) for line in lines) > len(lines) / 5


def _has_results(records: list[Record]) -> bool:
    return any(field_names.is_result(name) for record in records[:1000] for name in _names_with_units(record))


def _count_metrics(records: list[Record]) -> int:
    return sum(is_metric(name) for record in records[:1000] for name in _names_with_units(record))


def _names_with_units(record: Record) -> Iterator[str]:
    """Yield the record's names. `Decode` only shows itself to be a result with the unit in its cell."""
    for name, cell in record.cells.items():
        unit = None if is_metric(name) else unit_of(cell.value)
        yield f"{name} ({unit})" if unit and field_names.metric_of(name, unit) else name
