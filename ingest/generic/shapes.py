"""Where the records are in a file of no known format."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ...schemas import stats
from .. import limits
from ..parsing import fields
from ..parsing.document import Document, fold
from ..parsing.fields import Field
from ..parsing.tables import Table, is_figure
from . import field_names, key_values
from .key_values import Cells

MAX_DEPTH = 12
_UNNAMED = "stat"  # the first column, where it has no name and holds statistics, as pandas describes a frame

_FENCED = re.compile(r"^```(?:python|py|bash|sh|shell)\n[^`]*^```", re.MULTILINE)
_DECLARATION = re.compile(
    r"(?:(?:async )?def|class|fn|func|function) \w+.*[:{(]$|import [\w.{]+|from [\w.]+ import |#include|#!/|<!DOCTYPE"
    r"|(?:pub|let|const|var|export|package|using) \w+.*[=;,{]"
)
_STATEMENT = re.compile(r"\s*(?:return\b|(?:if|for|while) .*[:{]$|print\(|echo |[\w.]+ = [\w.]+\(.*\)|.*\);$|<\w+[ >])")
_SENTENCE = re.compile(r"(?:\b[a-z]+,? ){7}")
_PART = re.compile(
    r"prefill|decode|load\w*|warm.?up|generat\w+|prompt|input|output|total|gpu|cpu|latenc\w+|memory", re.I
)


class Record(NamedTuple):
    group: str  # the table or array that it is a row of
    place: Field
    cells: Cells  # by dotted name; a cell holds one value or a list of numbers


def find(document: Document) -> dict[str, list[Record]]:
    """By group, the records of the JSON, the tables or the `key=value` lines: whichever name the most measurements."""
    groups: dict[str, list[Record]] = {}
    for record in _records(document):
        groups.setdefault(record.group, []).append(record)
    return {group: _by_statistic(records) for group, records in groups.items()}


def _by_statistic(records: list[Record]) -> list[Record]:
    """Rows that are each a statistic, as in a table of percentiles, describe one run and are not its requests."""
    for column in (name for name in records[0].cells if len(records) > 1 and not field_names.condition_of(name)):
        if (
            all(_statistic(column, record) for record in records)
            and len({_statistic(column, one) for one in records}) > 1
        ):
            merged: dict[tuple[object, ...], Record] = {}
            for record in (one for one in records if _statistic(column, one) != "count"):
                cells = {name: cell for name, cell in record.cells.items() if name != column}
                figures = {
                    f"{name} {_statistic(column, record)}": cells.pop(name) for name in list(cells) if _is_metric(name)
                }
                key = tuple((name, str(cell.value)) for name, cell in cells.items())
                if key in merged and figures.keys() & merged[key].cells.keys():  # another run starts
                    merged[*key, len(merged)] = merged.pop(key)
                merged.setdefault(key, record._replace(cells=cells)).cells.update(figures)
            return list(merged.values())
    return records


def _statistic(column: str, record: Record) -> str | None:
    text = str(record.cells[column].value).strip().lower() if column in record.cells else ""
    if "quantile" in column.lower() and re.fullmatch(r"0?\.\d+", text):
        return stats.canonical(f"p{float(text) * 100:g}")
    if re.search("percentile|quantile", column, re.I) or (text.endswith("%") and column == _UNNAMED):
        text = re.sub(r"^([\d.]+)(%|th)?$", r"p\1", text)
    return text if text == "count" else stats.canonical(text)


def _records(document: Document) -> list[Record]:
    objects = [Field(row, place, document) for place, row in document.objects]
    if objects and all(one.has("metric", "value") for one in objects):
        found = _long("", objects)
    else:
        found, count = [], 0
        for record in (record for one in objects for record in _nested(one, {}, "")):
            limits.CELLS.check(count := count + len(record.cells))  # each repeats the settings above it
            found.append(record)
    if document.scan.leads and (document.scan.pure or document.scan.faults):
        return found
    lines = [line for line in _FENCED.sub("", document.text[:200_000]).split("\n") if line.strip()]
    if _is_code(lines):
        return []
    tables = [list(_rows(document, table)) for table in document.tables]
    tabled = [record for table in tables for record in table]
    if sum(bool(_SENTENCE.search(line[:400])) for line in lines) > len(lines) / 4:  # prose may only quote a table
        return [record for table in tables if _are_results(table) for record in table]
    paired = [Record("", place, cells) for place, cells in key_values.records(document)] if _weight(tabled) < 50 else []
    alone = len(lines) < 2 * len(tabled) + 10
    choices = (tabled if alone or _are_results(tabled) else [], found if _are_results(found) else [], paired)
    return max(choices, key=lambda records: (_weight(records), bool(records)))


def _is_code(lines: list[str]) -> bool:
    declared = sum(bool(_DECLARATION.match(line)) for line in lines)
    return declared > 1 or declared + sum(bool(_STATEMENT.match(line[:200])) for line in lines) > len(lines) / 5


def _are_results(records: list[Record]) -> bool:
    return any(field_names.is_result(name) for record in records[:1000] for name in record.cells)


def _weight(records: list[Record]) -> int:
    return sum(_is_metric(name) for record in records[:1000] for name in record.cells)


@lru_cache(maxsize=4096)
def _is_metric(name: str) -> bool:
    return bool(field_names.parse(name).unit or field_names.MEASURED.search(name) or field_names.metric_of(name, None))


def _rows(document: Document, table: Table) -> Iterator[Record]:
    group, header = f"line {table.line}", [fold(name) for name in table.header]
    first = header.index("metric") if "metric" in header else 0
    labels = [cells[first] for _, cells in table.rows]
    others = table.header[:first] + table.header[first + 1 :]
    turned = not any(map(_is_metric, others)) and sum(map(_is_metric, labels)) > len(labels) / 2
    rows = fields.rows(document, table)
    if "metric" in header and "value" in header:
        yield from _long(group, rows)
    elif turned and len(set(labels)) == len(labels):
        yield from _turned(group, rows, table.header[first])
    else:
        below = zip(table.header, table.units, strict=False)
        titles = {name: f"{name} ({unit})" for name, unit in below if unit and not field_names.parse(name).unit}
        titles |= {"": _UNNAMED} if not header[0] and "mean" in labels else {}
        for row in rows:
            cells = {titles.get(name, name): cell for name, cell in row.members().items()}
            yield Record(group, row, {name: cell for name, cell in cells.items() if name})


def _long(group: str, rows: list[Field]) -> list[Record]:
    """Rows of metric and value, with perhaps a unit and a statistic: a record for each set of other cells."""
    records: list[Record] = []
    latest: dict[tuple[str, ...], Record] = {}
    for row in rows:
        rest = {
            k: cell for k, cell in row.members().items() if k and fold(k) not in ("metric", "value", "unit", "stat")
        }
        key = tuple(str(cell.value) for cell in rest.values())
        name = " ".join(filter(None, (row[part].text() for part in ("metric", "stat", "unit"))))
        if key not in latest or name in latest[key].cells:
            latest[key] = Record(group, row, rest)
            records.append(latest[key])
        latest[key].cells[name] = row["value"]
    return records


def _turned(group: str, rows: list[Field], first: str) -> Iterator[Record]:
    """A row for each metric, and a column for each statistic or for each thing measured."""
    columns = [name for name in rows[0].members() if name != first and fold(name) not in ("unit", "units")]
    labelled = {f"{row[first].value} {row.at('unit', 'units').value or ''}".strip(): row for row in rows}
    if any(map(stats.canonical, columns)):
        yield Record(group, rows[0], {f"{name} {one}": row[one] for name, row in labelled.items() for one in columns})
    else:
        for one in filter(None, columns):
            cells = {name: row[one] for name, row in labelled.items()}
            yield Record(group, rows[0], ({"arm": rows[0].part(one)} if len(columns) > 1 else {}) | cells)


def _nested(node: Field, inherited: Cells, group: str, depth: int = 0) -> Iterator[Record]:
    """An object's own record, and those of the arrays and keyed objects in it, which inherit its settings."""
    cells: Cells = {}
    children: list[tuple[str, Field, Cells]] = []
    _flatten(node, "", cells, children, depth)
    columns = {name: cell for name, cell in cells.items() if isinstance(cell.value, list)}
    keyed = any(
        field_names.condition_of(name) or not all(map(_is_number, cell.value)) for name, cell in columns.items()
    )
    if keyed and len({len(cell.value) for cell in columns.values()}) == 1 and any(map(_is_metric, columns)):
        cells = {name: cell for name, cell in cells.items() if name not in columns}
        for row in zip(*(cell.rows() for cell in columns.values()), strict=True):
            yield Record(f"{group}[]", row[0], inherited | _settings(cells) | dict(zip(columns, row, strict=True)))
    yield Record(group, node, inherited | cells)
    above = inherited | _settings(cells) if children else {}
    for path, child, label in children:
        label = {f"{key}_{depth + 1}" if key in above else key: cell for key, cell in label.items()}
        yield from _nested(child, above | label, f"{group}/{path}", depth + 1)


def _settings(cells: Cells) -> Cells:
    plain = {name: cell for name, cell in cells.items() if not isinstance(cell.value, list)}
    return {
        name: cell
        for name, cell in plain.items()
        if field_names.condition_of(name)
        or field_names.SETTING.search(name)
        or not (_is_metric(name) or isinstance(cell.value, float))
    }


def _flatten(node: Field, path: str, cells: Cells, children: list[tuple[str, Field, Cells]], depth: int) -> None:
    limits.NAMES.check(len(cells))
    members = node.members()
    if path and isinstance(unit := node["unit"].value, str):
        members = {f"{key} {unit}": field for key, field in members.items() if key == "value" or stats.canonical(key)}
    arms = _arms(members)
    for key, field in members.items():
        name, value = f"{path}{key}", field.value
        if isinstance(value, dict | list) and depth > MAX_DEPTH:
            continue
        if key in arms:
            label = field_names.condition_of(path.rstrip(".s").removeprefix("by_")) or "arm"
            children.append((f"{path}*", field, {label: field.part(key)}))
        elif isinstance(value, dict):
            _flatten(field, f"{name}.", cells, children, depth + 1)
        elif isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            if all(row.has("metric", "value") for row in field.rows()):
                children += [(name, field.part(record.cells), {}) for record in _long(name, field.rows())]
            else:
                children += [(name, row, {}) for row in field.rows()]
        elif not isinstance(value, list) or (value and not any(isinstance(one, dict | list) for one in value)):
            cells[name] = field


def _arms(members: Cells) -> set[str]:
    """The keys of objects that hold the same measurements, as in {"fp16": {…}, "int8": {…}}."""
    arms = {
        key
        for key, field in members.items()
        if isinstance(field.value, dict)
        and not (_is_metric(key) or _PART.fullmatch(key) or field_names.SETTING.search(f"{key}."))
        and _names_metrics(field.value, 3)
    }
    shared = set.intersection(*(set(members[key].value) for key in arms)) if arms else set()
    failed = {key for key, field in members.items() if isinstance(field.value, dict) and field.has("error")}
    return arms | failed if len(arms) > 1 and shared else set()


def _names_metrics(value: dict[str, Any], depth: int) -> bool:
    inner = (one for one in value.values() if isinstance(one, dict))
    return any(map(_is_metric, value)) or (depth > 0 and any(_names_metrics(one, depth - 1) for one in inner))


def _is_number(value: Any) -> bool:
    return value is None or type(value) in (int, float) or (isinstance(value, str) and is_figure(value))
