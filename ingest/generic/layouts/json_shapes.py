"""Finds the records in JSON of an unknown format: rows of arrays, keyed arms, and parallel lists."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ....schemas import stats
from ... import field_names, limits
from ...field_names import is_metric
from ...parsing.document import Document
from ...parsing.fields import Field
from ...parsing.records import find_objects
from ...parsing.tables import is_number
from ..record import Cells, Record
from .headings import as_condition
from .table_shapes import long_format_records

MAX_DEPTH = 12


def find(document: Document) -> list[Record]:
    """Return the records of all the JSON in the file."""
    objects = find_objects(document)
    if objects and all(node.has("metric", "value") for node in objects):
        return long_format_records("", objects)
    records = []
    cell_count = 0
    for node in objects:
        for record in _json_records(node, {}, ""):
            cell_count += len(record.cells)  # each record repeats the settings that it inherits
            limits.CELLS.check(cell_count)
            records.append(record)
    return records


def _json_records(node: Field, inherited: Cells, group: str, depth: int = 0) -> Iterator[Record]:
    """Yield an object's own record, then those of the arrays and arms in it, which inherit its settings."""
    cells: Cells = {}
    children: list[tuple[str, Field, Cells]] = []
    _flatten(node, "", cells, children, depth)
    columns = {name: cell for name, cell in cells.items() if isinstance(cell.value, list)}
    has_conditions = any(
        field_names.condition_of(name) or not all(map(_is_number_or_null, cell.value)) for name, cell in columns.items()
    )
    if has_conditions and len({len(cell.value) for cell in columns.values()}) == 1 and any(map(is_metric, columns)):
        cells = {name: cell for name, cell in cells.items() if name not in columns}
        for row in zip(*(cell.rows() for cell in columns.values()), strict=True):
            row_cells = inherited | _settings(cells) | dict(zip(columns, row, strict=True))
            yield Record(f"{group}[]", row[0], row_cells, nested=depth > 0)
    yield Record(group, node, inherited | cells, nested=depth > 0, inherited=inherited.keys() - cells.keys())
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
        or field_names.is_setting(name)
        or not (
            is_metric(name) or field_names.request_count(name) in ("succeeded", "failed") or _is_measured(name, cell)
        )
    }


def _flatten(node: Field, path: str, cells: Cells, children: list[tuple[str, Field, Cells]], depth: int) -> None:
    """Add an object's values to `cells` under dotted names, and the records nested in it to `children`."""
    limits.NAMES.check(len(cells))
    members = node.members()
    if path and isinstance(unit := node["unit"].value, str):
        members = {f"{key} {unit}": field for key, field in members.items() if key == "value" or stats.canonical(key)}
    arms = _arm_keys(members) if any(isinstance(field.value, dict) for field in members.values()) else set()
    for key, field in members.items():
        name, value = f"{path}{key}", field.value
        if isinstance(value, dict | list) and depth > MAX_DEPTH:
            continue
        if key in arms:
            label = field_names.condition_of(path.rstrip(".s").removeprefix("by_")) or "arm"
            label, text = (label == "arm" and as_condition(key)) or (label, key)  # such as `batch_8`
            children.append((f"{path}*", field, {label: field.with_value(text)}))
        elif isinstance(value, dict):
            _flatten(field, f"{name}.", cells, children, depth + 1)
        elif isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            if all(row.has("metric", "value") for row in field.rows()):
                children += [
                    (name, field.with_value(record.cells), {}) for record in long_format_records(name, field.rows())
                ]
            else:
                children += [(name, row, {}) for row in field.rows()]
        elif not isinstance(value, list) or (value and not any(isinstance(item, dict | list) for item in value)):
            cells[name] = field


def _is_measured(name: str, cell: Field) -> bool:
    """Whether it is a fraction, or any number among the results."""
    if type(cell.value) is int:
        return bool(field_names.IN_RESULTS.search(name))
    return isinstance(cell.value, float) or (
        isinstance(cell.value, str) and bool(re.fullmatch(r"\d+\.\d+", cell.value))
    )


def _arm_keys(members: Cells) -> set[str]:
    """Return the keys of sibling objects that hold the same metrics, as in {"fp16": {…}, "int8": {…}}."""
    objects = {key: field.value for key, field in members.items() if isinstance(field.value, dict)}
    candidates = {
        key: {name for name, member in value.items() if is_metric(name) or _has_metric_keys(member, 2)}
        for key, value in objects.items()
        if _has_metric_keys(value, 3)
        and not field_names.is_section(key)
        and not field_names.is_setting(f"{key}.")
        and not field_names.is_difference(key.replace("_", " "), whole=True)
    }
    uses = Counter(name for names in candidates.values() for name in names)
    arms = {
        key
        for key, names in candidates.items()
        if field_names.QUANT.fullmatch(key) or any(uses[name] > 1 for name in names)
    }
    if all(map(is_metric, arms)):  # though one arm's name may look like a metric's, as `low_latency` does
        arms = set()
    failed = {key for key in objects if members[key]["error"].value or members[key].has("status")}
    failed = {key for key in failed if not field_names.is_section(key) and not _has_metric_keys(objects[key], 3)}
    if failed and len(candidates) == 1:
        arms = set(candidates)
    return arms | failed if arms and (len(arms | failed) > 1 or any(map(field_names.QUANT.fullmatch, arms))) else set()


def _has_metric_keys(value: Any, depth: int) -> bool:
    if isinstance(value, list):
        return bool(value) and depth > 0 and _has_metric_keys(value[0], depth - 1)
    if not isinstance(value, dict):
        return False
    return any(map(is_metric, value)) or (
        depth > 0 and any(_has_metric_keys(item, depth - 1) for item in value.values())
    )


def _is_number_or_null(value: Any) -> bool:
    return value is None or type(value) in (int, float) or (isinstance(value, str) and is_number(value))
