"""Converts the formats that a library parses into text that every reader knows: JSON, or tab-separated tables."""

import csv
import io
import json
import math
import re
import zipfile
from collections.abc import Callable

from ...schemas.errors import RefusedError
from .. import limits
from . import archives

_CELL_REFERENCE = rb"""\br\s*=\s*["']([A-Za-z]{1,7})(\d{1,10})["']"""
_SHARED_STRING_CELL = rb"""\bt\s*=\s*["']s["'][^<]{0,200}<(?:\w+:)?v>\s*(\d{1,10})"""


def parquet_as_json(content: bytes) -> str:
    import polars as pl
    import pyarrow.parquet as pq

    try:
        file = pl.scan_parquet(io.BytesIO(content)).select(pl.exclude(pl.Binary))
        # Check the sizes before loading: a Parquet file may be thousands of times smaller than its contents.
        limits.CELLS.check(file.select(pl.len()).collect().item() * len(file.collect_schema()))
        footer = pq.ParquetFile(io.BytesIO(content)).metadata
        groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
        limits.VALUES.check(
            sum(group.column(index).num_values for group in groups for index in range(group.num_columns))
        )
        limits.check_unpacked(sum(group.total_byte_size for group in groups))
        frame = file.collect()
        limits.check_unpacked(frame.estimated_size())
        return frame.write_json()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        raise RefusedError(f"The Parquet file is damaged or cut off: {error}") from error


def workbook_as_tables(content: bytes, note: Callable[[str], None]) -> str:
    """Return the visible sheets as tab-separated text. If there are several, each is under its name as a heading."""
    import fastexcel

    content = _checked_workbook(content)
    try:
        workbook = fastexcel.read_excel(content)
        sheets = [
            workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in workbook.sheet_names
        ]
        frames = {sheet.name: sheet.to_polars() for sheet in sheets if sheet.visible == "visible" and sheet.width}
    except fastexcel.FastExcelError as error:
        raise RefusedError(f"The Excel file is damaged or cut off: {str(error).splitlines()[0]}") from error
    if hidden := [sheet.name for sheet in sheets if sheet.visible != "visible"]:
        note(f"Hidden sheets are not read: {', '.join(hidden)}.")
    text = io.StringIO()
    line = 1
    for name, frame in frames.items():
        if len(frames) > 1:
            text.write(f"# {name}\n")
            note(f"Row 1 of the sheet {name} is line {line + 1} in pointers.")
        rows = ([" ".join((cell or "").split()) for cell in row] for row in frame.iter_rows())
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
        line += frame.height + 1
    return text.getvalue()


def yaml_as_json(text: str) -> str:
    """Every scalar stays text, since YAML's own typing would turn a commit such as 0012345 into an octal number."""
    import yaml

    limits.MARKUP.check(len(text))
    loader = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
    try:
        _check_yaml(text, loader)
        documents = list(yaml.load_all(text, loader))
    except yaml.YAMLError as error:
        raise RefusedError(f"The YAML is broken or cut off: {' '.join(str(error).split())}") from error
    merged = json.loads(json.dumps(documents[0] if len(documents) == 1 else documents), object_hook=_merge_yaml_keys)
    return json.dumps(merged) if documents else ""


def toml_as_json(text: str) -> str:
    import tomllib

    limits.MARKUP.check(len(text))
    if re.search(rf"(?:\.[^.,=\n]++){{{limits.NESTING.maximum}}}", text):  # a dotted key takes quadratic memory
        limits.NESTING.check(math.inf)
    try:
        return json.dumps(tomllib.loads(text), default=str) if text.strip() else ""
    except ValueError as error:
        raise RefusedError(f"The TOML is broken or cut off: {error}.") from error
    except RecursionError:
        limits.NESTING.check(math.inf)
        raise


def _checked_workbook(content: bytes) -> bytes:
    """Unpack a workbook within the limits and pack it again, so that the parser sees only what was checked."""
    parts = {name: load() for name, load in archives.zip_members(zipfile.ZipFile(io.BytesIO(content)))}
    _check_sheets(parts)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        while parts:
            archive.writestr(*parts.popitem())
    return file.getvalue()


def _check_sheets(parts: dict[str, bytes]) -> None:
    """Check what the sheets will expand to. A sheet is loaded as a full grid, and each cell copies its string."""
    shared = b"".join(xml for name, xml in parts.items() if name.lower().endswith("sharedstrings.xml"))
    limits.CELLS.check(shared.count(b"si>") / 2)
    string_sizes = list(map(len, re.split(rb"<(?:\w+:)?si\b", shared)[1:]))
    cells = size = 0
    for xml in parts.values():
        limits.CELLS.check(xml.count(b"c>"))
        columns = rows = 0
        for letters, digits in map(re.Match.groups, re.finditer(_CELL_REFERENCE, xml)):
            column = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters.upper())))
            columns, rows = max(columns, column), max(rows, int(digits))
        cells += columns * rows
        limits.CELLS.check(cells)
        indices = (int(match[1]) for match in re.finditer(_SHARED_STRING_CELL, xml))
        size += sum(string_sizes[index] for index in indices if index < len(string_sizes))
        limits.check_unpacked(size)


def _check_yaml(text: str, loader: type) -> None:
    """Check the depth, and the size once every alias is expanded, before any value is built."""
    import yaml

    size = 0
    anchored: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, loader):
        if isinstance(event, yaml.AliasEvent):
            size += anchored.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = len(event.value) + 1
            size += len(event.value) + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, size))
            limits.NESTING.check(len(open_collections))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            anchored[anchor] = size - start
        limits.MARKUP.check(size)


def _merge_yaml_keys(members: dict[str, object]) -> dict[str, object]:
    """Apply YAML's `<<: *defaults`, which the untyped loader leaves as a key."""
    merged = members.pop("<<", [])
    for defaults in merged if isinstance(merged, list) else [merged]:
        if isinstance(defaults, dict):
            members = defaults | members
    return members
