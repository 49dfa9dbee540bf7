"""Sources as rows of the store's tables, gathered and then inserted a table at a time."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, repeat
from typing import Any

from ..schemas.records import Series, Source
from .database import Connection

_COLUMNS = {  # a source's bytes go apart
    "sources": "source study name sha256 size reader reader_version options notes credit example added_utc",
    "trials": "trial source conditions status",
    "measurements": "trial metric stat value unit origin pointer raw raw_unit basis",
    "series": "trial series metric kind pointer raw_unit basis length",
}
_TYPES = {  # of those that are not text
    **dict.fromkeys(("source", "size", "reader_version", "trial", "series", "length"), "BIGINT"),
    **{"value": "DOUBLE", "example": "BOOLEAN", "notes": "VARCHAR[]", "conditions": "MAP(VARCHAR, VARCHAR)"},
}
_LARGE = 16 * 2**20  # from here on, a file is mostly digits, and looking for repeats in them costs more than it saves
_SAMPLES_AT_ONCE = 500_000

_Column = tuple[int, int, str, Series]  # a trial, its series' number, a metric, and the series


@dataclass
class Rows:
    trial: int  # the last number given
    tables: dict[str, list[tuple[Any, ...]]] = field(default_factory=lambda: {table: [] for table in _COLUMNS})
    contents: list[bytes] = field(default_factory=list)
    columns: dict[tuple[str, ...], list[_Column]] = field(default_factory=dict)  # by the labels that they have

    def add(self, source: Source, number: int, sha256: str, added: datetime) -> None:
        reading = source.reading
        stored = (source.study, source.name, sha256, len(source.content))
        self.contents.append(source.content)
        read = (reading.reader, reading.version, source.options.as_json(), reading.notes, reading.credit)
        self.tables["sources"].append((number, *stored, *read, source.example, added.isoformat()))
        for trial in reading.trials:
            self.trial += 1
            self.tables["trials"].append((self.trial, number, trial.conditions, trial.status))
            self.tables["measurements"] += [(self.trial, *vars(one).values()) for one in trial.measurements]
            for place, series in enumerate(trial.series):
                for name in series.values:
                    length = series.length or len(series.values[name])
                    about = (series.kind, series.pointers.get(name, series.pointer), series.raw_units.get(name))
                    self.tables["series"].append((self.trial, place, name, *about, series.basis, length))
                    self.columns.setdefault(tuple(sorted(series.labels)), []).append((self.trial, place, name, series))

    def insert(self, db: Connection) -> None:
        with ThreadPoolExecutor(1) as beside:
            packed = beside.submit(lambda: list(map(_packed, self.contents)))
            for labels, columns in self.columns.items():
                start = count = 0
                for end, (_, _, name, series) in enumerate(columns, 1):
                    count += len(series.values[name])
                    if count >= _SAMPLES_AT_ONCE or end == len(columns):
                        _insert_samples(db, labels, columns[start:end])
                        start, count = end, 0
        for table, rows in self.tables.items():
            if rows:
                _insert(db, table, rows, packed.result() if table == "sources" else [])


def digest(source: Source) -> str:
    return hashlib.sha256(source.content).hexdigest()


def _packed(content: bytes) -> bytes:
    packer = zlib.compressobj(1, strategy=zlib.Z_HUFFMAN_ONLY if len(content) > _LARGE else zlib.Z_DEFAULT_STRATEGY)
    return packer.compress(content) + packer.flush()


def _insert(db: Connection, table: str, rows: list[tuple[Any, ...]], contents: list[bytes]) -> None:
    """Columns travel as JSON, which is quicker than importing Polars, but for large files' bytes."""
    lists = [f"unnest(?::JSON::{_TYPES.get(name, 'VARCHAR')}[]) AS {name}" for name in _COLUMNS[table].split()]
    values, beside = list(map(json.dumps, zip(*rows, strict=True))), ""
    if sum(map(len, contents)) > _LARGE // 8:
        import polars as pl

        db.register("contents", pl.DataFrame({"content_zlib": contents}).__arrow_c_stream__())
        contents.clear()
        beside = "POSITIONAL JOIN contents"
    elif contents:
        lists.append("from_hex(unnest(?::JSON::VARCHAR[])) AS content_zlib")
        values.append(json.dumps([content.hex() for content in contents]))
    db.execute(f"INSERT INTO core.{table} BY NAME FROM (SELECT {', '.join(lists)}) {beside}", values)


def _insert_samples(db: Connection, labels: Sequence[str], columns: list[_Column]) -> None:
    import polars as pl

    lengths = [len(series.values[name]) for _, _, name, series in columns]
    heads = pl.DataFrame([column[:3] for column in columns], ["trial", "series", "metric"], orient="row")
    rows = heads.with_columns(position=pl.int_ranges(0, pl.Series(lengths), dtype=pl.Int32)).explode("position")
    lines = (one.lines or repeat(None, length) for (*_, one), length in zip(columns, lengths, strict=True))
    rows = rows.drop_nulls("position").with_columns(
        *(
            pl.Series(f"label{i}", list(chain.from_iterable(one.labels[key] for *_, one in columns)), pl.String)
            for i, key in enumerate(labels)
        ),
        value=pl.Series(list(chain.from_iterable(one.values[name] for _, _, name, one in columns)), dtype=pl.Float64),
        line=pl.Series(list(chain.from_iterable(lines)), dtype=pl.Int32)
        if any(one.lines for *_, one in columns)
        else pl.lit(None, pl.Int32),
    )
    pairs = ", ".join(f"(${i + 1}::VARCHAR, label{i})" for i in range(len(labels)))
    stated = f"map_from_entries(list_filter([{pairs}], lambda pair: pair[2] != ''))" if labels else "MAP {}"
    db.register("incoming", rows.drop_nulls("value").__arrow_c_stream__())
    db.execute(
        f"INSERT INTO core.samples SELECT trial, series, metric, position, value, line, {stated} FROM incoming", labels
    )
    db.unregister("incoming")
