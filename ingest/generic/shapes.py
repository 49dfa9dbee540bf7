"""Finds the records in a file of unknown format, whatever shape its JSON, tables or log lines have."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ...schemas import stats
from .. import limits
from ..parsing.document import Document, normalise_key
from ..parsing.fields import Field
from ..parsing.records import find_objects, table_rows
from ..parsing.tables import Table, is_number
from . import field_names, key_values
from .key_values import Cells

MAX_DEPTH = 12
_UNNAMED = "stat"  # our name for the unnamed first column of pandas' `describe()`, which holds statistics

_FENCED_CODE = re.compile(r"^```(?:python|py|bash|sh|shell)\n[^`]*^```", re.MULTILINE)
_DECLARATION = re.compile(
    r"(?:(?:async )?def|class|fn|func|function) \w+.*[:{(]$|import [\w.{]+|from [\w.]+ import |#include|#!/|<!DOCTYPE"
    r"|(?:pub|let|const|var|export|package|using) \w+.*[=;,{]"
)
_STATEMENT = re.compile(r"\s*(?:return\b|(?:if|for|while) .*[:{]$|print\(|echo |[\w.]+ = [\w.]+\(.*\)|.*\);$|<\w+[ >])")
_SENTENCE = re.compile(r"(?:\b[a-z]+,? ){7}")
_SECTION_NAME = re.compile(
    r"prefill|decode|load\w*|warm.?up|generat\w+|prompt|input|output|total|gpu|cpu|latenc\w+|memory", re.I
)


class Record(NamedTuple):
    group: str  # the table or array that it is a row of
    location: Field
    cells: Cells  # by dotted name; a cell holds one value or a list of numbers
    nested: bool = False  # it is inside another JSON record


def find(document: Document) -> dict[str, list[Record]]:
    """Return the records by group. They come from the JSON, the tables or the log lines: whichever has most metrics."""
    groups: dict[str, list[Record]] = {}
    for record in _find_records(document):
        groups.setdefault(record.group, []).append(record)
    return {group: _merge_statistic_rows(records) for group, records in groups.items()}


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
        metrics = {f"{name} {stat}": cells.pop(name) for name in list(cells) if _is_metric(name)}
        key = tuple((name, str(cell.value)) for name, cell in cells.items())
        if key in merged and metrics.keys() & merged[key].cells.keys():  # another run starts
            merged[*key, len(merged)] = merged.pop(key)
        merged.setdefault(key, record._replace(cells=cells)).cells.update(metrics)
    return list(merged.values())


def _statistic_column(records: list[Record]) -> str | None:
    """Return the column that names a statistic in every row, and not always the same one."""
    for column in records[0].cells:
        if (
            len(records) > 1
            and not field_names.condition_of(column)
            and all(_statistic(column, record) for record in records)
            and len({_statistic(column, record) for record in records}) > 1
        ):
            return column
    return None


def _statistic(column: str, record: Record) -> str | None:
    text = str(record.cells[column].value).strip().lower() if column in record.cells else ""
    if "quantile" in column.lower() and re.fullmatch(r"0?\.\d+", text):
        return stats.canonical(f"p{float(text) * 100:g}")
    if re.search("percentile|quantile", column, re.I) or (text.endswith("%") and column == _UNNAMED):
        text = re.sub(r"^([\d.]+)(%|th)?$", r"p\1", text)
    return text if text == "count" else stats.canonical(text)


def _find_records(document: Document) -> list[Record]:
    from_json = _all_json_records(document)
    if document.scan.starts_as_json and (document.scan.only_json or document.scan.errors):
        return from_json
    lines = [line for line in _FENCED_CODE.sub("", document.text[:200_000]).split("\n") if line.strip()]
    if _is_code(lines):
        return []
    tables = [list(_table_records(document, table)) for table in document.tables]
    if _is_prose(lines):  # of prose, only a table of results is read
        return [record for table in tables if _has_results(table) for record in table]
    from_tables = [record for table in tables for record in table]
    from_pairs = []
    if _count_metrics(from_tables) < 50:
        from_pairs = [Record("", location, cells) for location, cells in key_values.find(document)]
    mostly_tables = len(lines) < 2 * len(from_tables) + 10
    candidates = (
        from_tables if mostly_tables or _has_results(from_tables) else [],
        from_json if _has_results(from_json) else [],
        from_pairs,
    )
    return max(candidates, key=lambda records: (_count_metrics(records), bool(records)))


def _all_json_records(document: Document) -> list[Record]:
    objects = find_objects(document)
    if objects and all(node.has("metric", "value") for node in objects):
        return _long_format_records("", objects)
    records = []
    cell_count = 0
    for node in objects:
        for record in _json_records(node, {}, ""):
            cell_count += len(record.cells)  # each record repeats the settings that it inherits
            limits.CELLS.check(cell_count)
            records.append(record)
    return records


def _is_prose(lines: list[str]) -> bool:
    return sum(bool(_SENTENCE.search(line[:400])) for line in lines) > len(lines) / 4


def _is_code(lines: list[str]) -> bool:
    declared = sum(bool(_DECLARATION.match(line)) for line in lines)
    return declared > 1 or declared + sum(bool(_STATEMENT.match(line[:200])) for line in lines) > len(lines) / 5


def _has_results(records: list[Record]) -> bool:
    return any(field_names.is_result(name) for record in records[:1000] for name in record.cells)


def _count_metrics(records: list[Record]) -> int:
    return sum(_is_metric(name) for record in records[:1000] for name in record.cells)


@lru_cache(maxsize=4096)
def _is_metric(name: str) -> bool:
    return bool(
        field_names.parse(name).unit or field_names.METRIC_HINT.search(name) or field_names.metric_of(name, None)
    )


def _table_records(document: Document, table: Table) -> Iterator[Record]:
    group = f"line {table.line}"
    header = [normalise_key(name) for name in table.header]
    label_column = header.index("metric") if "metric" in header else 0
    labels = [cells[label_column] for _, cells in table.rows]
    others = table.header[:label_column] + table.header[label_column + 1 :]
    transposed = not any(map(_is_metric, others)) and sum(map(_is_metric, labels)) > len(labels) / 2
    rows = table_rows(document, table)
    if "metric" in header and "value" in header:
        yield from _long_format_records(group, rows)
    elif transposed and len(set(labels)) == len(labels):
        yield from _transposed_records(group, rows, table.header[label_column])
    else:
        column_units = zip(table.header, table.units, strict=False)
        titles = {name: f"{name} ({unit})" for name, unit in column_units if unit and not field_names.parse(name).unit}
        titles |= {"": _UNNAMED} if not header[0] and "mean" in labels else {}
        for row in rows:
            cells = {titles.get(name, name): cell for name, cell in row.members().items()}
            yield Record(group, row, {name: cell for name, cell in cells.items() if name})


def _long_format_records(group: str, rows: list[Field]) -> list[Record]:
    """Read rows of `metric` and `value`, and perhaps `unit` and `stat`. Rows whose other cells match are one record."""
    records: list[Record] = []
    latest: dict[tuple[str, ...], Record] = {}
    for row in rows:
        other_cells = {
            column: cell
            for column, cell in row.members().items()
            if column and normalise_key(column) not in ("metric", "value", "unit", "stat")
        }
        key = tuple(str(cell.value) for cell in other_cells.values())
        name = " ".join(filter(None, (row[part].text() for part in ("metric", "stat", "unit"))))
        if key not in latest or name in latest[key].cells:
            latest[key] = Record(group, row, other_cells)
            records.append(latest[key])
        latest[key].cells[name] = row["value"]
    return records


def _transposed_records(group: str, rows: list[Field], label_column: str) -> Iterator[Record]:
    """Read a table that has a row for each metric, and a column for each statistic or each arm."""
    columns = [
        name for name in rows[0].members() if name != label_column and normalise_key(name) not in ("unit", "units")
    ]
    labelled = {f"{row[label_column].value} {row.at('unit', 'units').value or ''}".strip(): row for row in rows}
    if any(map(stats.canonical, columns)):
        yield Record(
            group, rows[0], {f"{name} {column}": row[column] for name, row in labelled.items() for column in columns}
        )
    else:
        for column in filter(None, columns):
            cells = {name: row[column] for name, row in labelled.items()}
            yield Record(group, rows[0], ({"arm": rows[0].with_value(column)} if len(columns) > 1 else {}) | cells)


def _json_records(node: Field, inherited: Cells, group: str, depth: int = 0) -> Iterator[Record]:
    """Yield an object's own record, then those of the arrays and arms in it, which inherit its settings."""
    cells: Cells = {}
    children: list[tuple[str, Field, Cells]] = []
    _flatten(node, "", cells, children, depth)
    columns = {name: cell for name, cell in cells.items() if isinstance(cell.value, list)}
    has_conditions = any(
        field_names.condition_of(name) or not all(map(_is_number_or_null, cell.value)) for name, cell in columns.items()
    )
    if has_conditions and len({len(cell.value) for cell in columns.values()}) == 1 and any(map(_is_metric, columns)):
        cells = {name: cell for name, cell in cells.items() if name not in columns}
        for row in zip(*(cell.rows() for cell in columns.values()), strict=True):
            row_cells = inherited | _settings(cells) | dict(zip(columns, row, strict=True))
            yield Record(f"{group}[]", row[0], row_cells, nested=depth > 0)
    yield Record(group, node, inherited | cells, nested=depth > 0)
    settings = inherited | _settings(cells) if children else {}
    for path, child, label in children:
        label = {f"{key}_{depth + 1}" if key in settings else key: cell for key, cell in label.items()}
        yield from _json_records(child, settings | label, f"{group}/{path}", depth + 1)


def _settings(cells: Cells) -> Cells:
    """Return the cells that describe the configuration, not the results."""
    scalars = {name: cell for name, cell in cells.items() if not isinstance(cell.value, list)}
    return {
        name: cell
        for name, cell in scalars.items()
        if field_names.condition_of(name)
        or field_names.SETTING.search(name)
        or not (_is_metric(name) or isinstance(cell.value, float))
    }


def _flatten(node: Field, path: str, cells: Cells, children: list[tuple[str, Field, Cells]], depth: int) -> None:
    """Add an object's values to `cells` under dotted names, and the records nested in it to `children`."""
    limits.NAMES.check(len(cells))
    members = node.members()
    if path and isinstance(unit := node["unit"].value, str):
        members = {f"{key} {unit}": field for key, field in members.items() if key == "value" or stats.canonical(key)}
    arms = _arm_keys(members)
    for key, field in members.items():
        name, value = f"{path}{key}", field.value
        if isinstance(value, dict | list) and depth > MAX_DEPTH:
            continue
        if key in arms:
            label = field_names.condition_of(path.rstrip(".s").removeprefix("by_")) or "arm"
            children.append((f"{path}*", field, {label: field.with_value(key)}))
        elif isinstance(value, dict):
            _flatten(field, f"{name}.", cells, children, depth + 1)
        elif isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            if all(row.has("metric", "value") for row in field.rows()):
                children += [
                    (name, field.with_value(record.cells), {}) for record in _long_format_records(name, field.rows())
                ]
            else:
                children += [(name, row, {}) for row in field.rows()]
        elif not isinstance(value, list) or (value and not any(isinstance(item, dict | list) for item in value)):
            cells[name] = field


def _arm_keys(members: Cells) -> set[str]:
    """Return the keys of sibling objects that hold the same metrics, as in {"fp16": {…}, "int8": {…}}."""
    arms = {
        key
        for key, field in members.items()
        if isinstance(field.value, dict)
        and not (_is_metric(key) or _SECTION_NAME.fullmatch(key) or field_names.SETTING.search(f"{key}."))
        and _has_metric_keys(field.value, 3)
    }
    shared = set.intersection(*(set(members[key].value) for key in arms)) if arms else set()
    failed = {key for key, field in members.items() if isinstance(field.value, dict) and field.has("error")}
    return arms | failed if len(arms) > 1 and shared else set()


def _has_metric_keys(value: dict[str, Any], depth: int) -> bool:
    inner = (member for member in value.values() if isinstance(member, dict))
    return any(map(_is_metric, value)) or (depth > 0 and any(_has_metric_keys(member, depth - 1) for member in inner))


def _is_number_or_null(value: Any) -> bool:
    return value is None or type(value) in (int, float) or (isinstance(value, str) and is_number(value))
