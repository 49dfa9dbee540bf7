"""Resolves the cells of a table that span several rows or columns, as a spreadsheet's merged cells do."""

from dataclasses import replace
from itertools import pairwise

from .. import field_names
from .document import Document
from .fields import Field
from .tables import Table, holds_number, split_cells


def join_headers(document: Document, table: Table) -> list[Table]:
    """Join a header of two rows: metrics above their statistics, or arms above their metrics, each as a table."""
    if not table.rows or table.delimiter not in ("|", ",", ";", "\t"):
        return [table]
    if table.delimiter == "|" and not any(map(holds_number, table.rows[0][1])):
        upper, lower, rows = list(table.header), table.rows[0][1], table.rows[1:]
    else:
        upper = split_cells(document.lines[table.line - 2].strip(" "), table.delimiter) if table.line > 1 else []
        lower, rows = table.header, table.rows
    if len(upper) != len(lower) or not any(upper[1:]):
        return [table]
    names = [name or top for top, name in zip(upper, lower, strict=True)]
    for index in range(1, len(upper)):
        upper[index] = upper[index] or upper[index - 1]
    if any(map(field_names.is_metric, upper)) and sum(map(field_names.is_statistic, lower)) > 1:
        header = [
            f"{top} {name}" if field_names.is_statistic(name) else name for top, name in zip(upper, names, strict=True)
        ]
        return [replace(table, header=header, rows=rows)]
    repeated = [index for index, name in enumerate(lower) if name and lower.count(name) > 1]
    arms = dict.fromkeys(upper[index] for index in repeated)
    if len(arms) < 2 or not all(arms):
        return [table]
    parts = []
    for arm in arms:
        columns = [index for index, top in enumerate(upper) if top == arm or top not in arms]
        arm_rows = [(line, [*(cells[index] for index in columns), arm]) for line, cells in rows]
        parts.append(replace(table, header=[*(names[index] for index in columns), "arm"], rows=arm_rows, units=[]))
    return parts


def fill_merged_cells(rows: list[Field]) -> None:
    """Fill the blank cells under a name that spans several rows, as a spreadsheet's merged cells leave them."""
    columns = [name for name in rows[0].value if name or rows[0].value[name]]
    labels = columns[: next((index for index, name in enumerate(columns) if field_names.is_metric(name)), -1)]
    # A blank model never means "none", so its column may be anywhere.
    never_blank = [name for name in columns if field_names.condition_of(name) in ("model", "device", "engine")]
    labels = list(dict.fromkeys([*(name for name in never_blank if not all(row.value[name] for row in rows)), *labels]))
    spanned = rows[1:]
    for name in labels:
        candidates = rows[1:] if name in never_blank else spanned
        spanned = [row for row in candidates if row.value[name] in ("", '"', "〃", "''")]
        if not spanned or not rows[0].value[name]:
            return
        lines = {row.line for row in spanned}
        filled = [rows[0].value[name]]
        for row in rows[1:]:
            filled.append(filled[-1] if row.line in lines else row.value[name])
        # Where names are repeated in full, or filling would make two rows alike, a blank means "none".
        written = ([row.value[label] for label in labels[: labels.index(name) + 1]] for row in rows)
        repeats = any(above == below and below[-1] for above, below in pairwise(written) if below[-1] not in '"〃')
        others = [[row.value[label] for label in labels if label != name] for row in rows]
        named = [(value, *rest) for value, rest in zip(filled, others, strict=True) if all(rest)]
        alike = len(set(named)) < len(named)
        if repeats or (alike and name not in never_blank):
            return
        for row, value in zip(rows, filled, strict=True):
            row.value[name] = value
        rows[0].document.note(f"Blank cells of {name or 'the first column'} were filled from the row above.")
