"""Finds the records in a table of an unknown format: its rows, its columns, or each of its cells."""

import re
from collections.abc import Callable, Iterator, Sequence

from ....schemas import stats
from ....schemas.records import TrialCaveat
from ... import field_names
from ...field_names import is_metric
from ...parsing import numbers
from ...parsing.document import Document, normalise_key
from ...parsing.fields import Field
from ...parsing.records import table_rows
from ...parsing.spans import fill_merged_cells, join_headers
from ...parsing.tables import FAILURE, PERCENTILE, Table, holds_number
from ..record import Cells, Record
from . import headings, speed_grids

UNNAMED = "stat"  # our name for the unnamed first column of pandas' `describe()`, which holds statistics

IsMapped = Callable[[Sequence[str]], bool]  # whether the user has a mapping for a table with these columns

_UNIT_COLUMNS = ("unit", "units")
_COUNT = re.compile(r"(.*[\W_])?(tokens?|runs|n|count|size|len(gth)?|requests|samples|rank|steps|#|no\.?)", re.I)
_DIRECTION = re.compile(r"[,(—–-]? ?\b(?:lower|higher) is better\)?|^table \w+[.:]? ?|^[\d.]+ ", re.I)
_PAIRS = {
    r"(isl|in(put)?|prompt)( len\w*| tokens)? ?/ ?(osl|out(put)?|gen)( len\w*| tokens)?": ["prompt_len", "output_len"],
    r"tokens \(?in ?/ ?out\)?": ["input_tokens", "output_tokens"],
    r"(ok|success\w*|completed) ?/ ?(fail|err)\w*": ["successes", "failures"],
    r"(ok|success\w*|completed) ?/ ?(total|sent)": ["successes", "total_requests"],
}
_STAGE = re.compile(r"prefill|decode|total|load|prompt|generation", re.I)


def find(document: Document, tables: Sequence[Table], is_mapped: IsMapped) -> list[list[Record]]:
    """Return each table's records, with the headings that they are under."""
    places = headings.places_of_rows(document, tables)
    tables = [
        part for table in tables for part in ([table] if is_mapped(table.header) else join_headers(document, table))
    ]
    return [list(_table_records(document, table, places, is_mapped)) for table in tables if table.rows]


def _table_records(
    document: Document, table: Table, places: dict[int, headings.Place], is_mapped: IsMapped
) -> Iterator[Record]:
    group = f"line {table.line}"
    all_rows = _without_differences(table_rows(document, table))
    by_place: dict[int, list[Field]] = {}
    for row in all_rows:
        by_place.setdefault(id(places[row.line]), []).append(row)
    header = [normalise_key(name) for name in table.header]
    label_column = _label_column(table)
    for rows in by_place.values():
        caveats = _number_caveats(table)
        path, context = places[rows[0].line]
        fill_merged_cells(rows)
        if not is_mapped(table.header) and (records := speed_grids.records(group, rows)):
            caveats += (speed_grids.ASSUMED_SPEED,)
        elif "metric" in header and "value" in header:
            records = long_format_records(group, rows)
        elif label_column is not None and not (is_mapped(table.header) and label_column != table.header[0]):
            records = list(_transposed_records(group, rows, label_column))
        elif (name := _metric_of_cells(rows, path)) and not is_mapped(table.header):
            records = list(_cell_records(group, rows, name))
            path = tuple(heading for heading in path if heading.text != name)
        else:
            records = list(_row_records(group, rows, table))
        yield from (record._replace(headings=path, context=context, caveats=caveats) for record in records)


def _number_caveats(table: Table) -> tuple[TrialCaveat, ...]:
    """A table with semicolons comes from a locale in which 1.234 may well be a thousand and more."""
    if not table.ambiguous or table.delimiter != ";":
        return ()
    finding = f"In its file, {numbers.describe_ambiguous(table.ambiguous.text)} It was read as a decimal."
    return (TrialCaveat("ambiguous number", finding, "Save the file without thousands separators."),)


def _without_differences(rows: list[Field]) -> list[Field]:
    """Leave out a row such as `Speedup`, which compares the rows above it."""
    kept = rows[:1]
    for row in rows[1:]:
        label = next(filter(None, row.value.values()), "")
        if len(rows) > 2 and field_names.is_difference(label, whole=True):
            row.document.note(f"Left out line {row.line}: {label!r} compares other rows.")
        else:
            kept.append(row)
    return kept


def _row_records(group: str, rows: list[Field], table: Table) -> Iterator[Record]:
    column_units = zip(table.header, table.units, strict=False)
    titles = {name: f"{name} ({unit})" for name, unit in column_units if unit and not field_names.parse(name).unit}
    titles |= {name: f"p{name[:-1]}" for name in table.header if PERCENTILE.fullmatch(name)}
    if not table.header[0] and (labels := [row.value[""] for row in rows if row.value[""]]):
        if "mean" in labels:
            titles[""] = UNNAMED
        elif not all(map(holds_number, labels)):  # numbers there are pandas' index
            titles[""] = "arm"
    paired = {name: parts for name in table.header if (parts := _paired_names(name) or _paired_statistics(name))}
    for row in rows:
        cells: Cells = {}
        for name, cell in row.members().items():
            values = cell.value.split("/") if name in paired else ()
            if values and len(values) == len(paired[name]):
                cells |= {part: cell.with_value(text.strip()) for part, text in zip(paired[name], values, strict=True)}
            elif title := titles.get(name, name):
                cells[title] = cell
        yield Record(group, row, cells)


def _paired_names(name: str) -> list[str]:
    """Split a name such as `ISL / OSL` or `ok/failed` into its two fields."""
    return next((parts for pattern, parts in _PAIRS.items() if re.fullmatch(pattern, name, re.I)), [])


def _paired_statistics(name: str) -> list[str]:
    """Split a name such as `TTFT p50/p99 (ms)` into one for each statistic."""
    match = re.search(r"\b[\w.]{2,7}(?: ?/ ?[\w.]{2,7})+\b", name[: field_names.MAX_NAME])
    parts = [part.strip() for part in match[0].split("/")] if match else []
    return [name.replace(match[0], part) for part in parts] if match and all(map(stats.canonical, parts)) else []


def long_format_records(group: str, rows: list[Field]) -> list[Record]:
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
        parts = (row[part].text() or "" for part in ("metric", "stat", "unit"))
        name = " ".join(part for part in parts if part not in numbers.BLANK)
        if key not in latest or name in latest[key].cells:
            latest[key] = Record(group, row, other_cells)
            records.append(latest[key])
        latest[key].cells[name] = row["value"]
    return records


def _label_column(table: Table) -> str | None:
    """Return the column that names a metric in each row, if the table has a row for each metric."""
    header = [normalise_key(name) for name in table.header]
    index = header.index("metric") if "metric" in header else 0
    labels = [cells[index] for _, cells in table.rows[:1000]]
    others = table.header[:index] + table.header[index + 1 :]
    # A statistic's column may give the unit, as in `Mean (ms)`. Under `Metric`, `low latency` is an arm's name.
    columns = [name for name in others if not field_names.is_statistic(name) and not field_names.is_difference(name)]
    columns = [name for name in columns if not field_names.INTERVAL.fullmatch(name)]
    is_column_of_metric = (lambda name: bool(field_names.parse(name).unit)) if header[index] == "metric" else is_metric
    names_metrics = sum(map(is_metric, labels)) > len(labels) / 2 or sum(map(field_names.is_result, labels)) > 1
    return table.header[index] if names_metrics and not any(map(is_column_of_metric, columns)) else None


def _transposed_records(group: str, rows: list[Field], label_column: str) -> Iterator[Record]:
    """Read a table that has a row for each metric, and a column for each statistic or each arm."""
    names = rows[0].names()
    keys = [name for name in names[: names.index(label_column)] if name]
    columns = [
        name
        for name in names[len(keys) :]
        if name and name != label_column and normalise_key(name) not in _UNIT_COLUMNS and _holds_values(rows, name)
    ]
    statistics = list(filter(field_names.is_statistic, columns))
    blocks: list[dict[str, Field]] = []
    for above, row in zip([None, *rows], rows, strict=False):
        label = f"{row[label_column].value} {row.at(*_UNIT_COLUMNS).value or ''}".strip()
        if not above or label in blocks[-1] or any(row.value[key] != above.value[key] for key in keys):
            blocks.append({})
        blocks[-1][label] = row
    for labelled in blocks:
        first = next(iter(labelled.values()))
        settings = {key: first[key] for key in keys}
        if statistics:
            cells = {f"{name} {column}": row[column] for name, row in labelled.items() for column in statistics}
            yield Record(group, first, settings | cells)
            continue
        for column in columns:
            arm = _arm(first, column) if len(columns) > 1 else {}
            if field_names.condition_of(label_column) and column.isdecimal():  # as in `Concurrency | 1 | 2 | 4`
                arm = {label_column: first.with_value(column)}
            yield Record(group, first, settings | arm | {name: row[column] for name, row in labelled.items()})


def _holds_values(rows: list[Field], column: str) -> bool:
    """Whether a column holds results, and not differences, targets or remarks."""
    if field_names.INTERVAL.fullmatch(column):
        return False
    cells = [row.value[column] for row in rows if row.value[column].lower() not in numbers.BLANK]
    values = [numbers.without_remark(cell) for cell in cells if holds_number(cell)]
    is_signed = bool(values) and all(value[0] in "+-−" for value in values)
    if is_signed or field_names.is_difference(column) or field_names.TARGET.search(column):
        cause = "It holds differences or targets, not results."
        rows[0].document.note(f"The column {column} is not read. {cause}")
        return False
    return bool(values) or any(map(FAILURE.fullmatch, cells))


def _arm(row: Field, column: str) -> Cells:
    key, value = headings.as_condition(column) or ("arm", column)
    return {key: row.with_value(value)}


def _metric_of_cells(rows: list[Field], path: headings.Path) -> str | None:
    """Return the heading or the corner cell that names the metric of all the cells, if no column names one."""
    corner, *others = rows[0].names()
    if any(is_metric(name) and not field_names.is_difference(name) for name in others):
        return None
    names = [heading.text for heading in reversed(path[-2:])]
    if is_metric(corner):
        names = [] if any(holds_number(row.value[corner]) for row in rows) else [corner]
    name = next((text for text in names if text.count(" ") < 10 and field_names.is_result(text)), None)
    has_duplicates = any(name.endswith(f"(column {index})") for index, name in enumerate(others, 2))
    return name if name and not has_duplicates and len(_value_columns(rows)) > 1 else None


def _value_columns(rows: list[Field]) -> list[str]:
    """Return the numeric columns, after the first, that are named after something other than a setting or a count."""
    return [
        name
        for name in rows[0].names()[1:]
        if name
        and (
            headings.as_condition(name)
            or not (field_names.condition_of(name) or field_names.is_setting(name) or _COUNT.fullmatch(name))
        )
        and _holds_values(rows, name)
    ]


def _cell_records(group: str, rows: list[Field], heading: str) -> Iterator[Record]:
    """Read a table of one metric, with a column for each arm, statistic or stage."""
    name = _DIRECTION.sub("", heading).strip()
    columns = _value_columns(rows)
    rows[0].document.note(f"The cells under {', '.join(columns[:10])} were taken as {name}.")
    is_one_run = all(stats.canonical(column) for column in columns) or any(map(_STAGE.fullmatch, columns))
    for row in rows:
        cells = row.members()
        settings = {
            "row" if key == heading or not key else key: cell
            for key, cell in cells.items()
            if key not in columns and not field_names.is_difference(key)
        }
        if is_one_run:
            yield Record(group, row, settings | {f"{column} {name}": cells[column] for column in columns})
        else:
            yield from (Record(group, row, settings | _arm(row, column) | {name: cells[column]}) for column in columns)
