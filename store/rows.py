"""Sources as rows of the store's tables, gathered and then inserted a table at a time."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import polars as pl

from ..schemas.records import Series, Source
from .database import Connection

_COLUMNS = {  # a source's bytes are added once they are compressed
    "sources": "source study name sha256 size reader reader_version options notes credit example added_utc folder",
    "trials": "trial source conditions status",
    "measurements": "trial metric stat value unit origin pointer raw raw_unit basis",
    "series": "trial series metric kind pointer raw_unit basis length",
    "caveats": "trial kind finding remedy metrics",
}
_DTYPES: dict[str, Any] = {  # of the columns that are not text
    **dict.fromkeys(("source", "size", "reader_version", "trial", "series", "length"), pl.Int64),
    **{"value": pl.Float64, "example": pl.Boolean, "metrics": pl.List(pl.String)},
}
_FROM_JSON = {  # Polars is slow to take many Python lists and dictionaries
    "sources": "* REPLACE (notes::JSON::VARCHAR[] AS notes)",
    "trials": "* REPLACE (conditions::JSON::MAP(VARCHAR, VARCHAR) AS conditions)",
}
_measurement_row = attrgetter(*_COLUMNS["measurements"].split()[1:])
_SMALL_FILE = 2**15  # clearing zlib's usual tables would take longer than compressing it
_LARGE_FILE = 16 * 2**20  # a larger one is mostly digits, and looking for repeats in them costs more than it saves
_SAMPLES_AT_ONCE = 500_000


class _SampleColumn(NamedTuple):
    """One metric's samples in one series."""

    trial: int
    series_number: int
    metric: str
    series: Series

    @property
    def values(self) -> list[float | None]:
        return self.series.values[self.metric]


@dataclass
class Rows:
    last_trial: int
    tables: dict[str, list[tuple[Any, ...]]] = field(default_factory=lambda: {table: [] for table in _COLUMNS})
    contents: list[bytes] = field(default_factory=list)
    samples_by_labels: dict[tuple[str, ...], list[_SampleColumn]] = field(default_factory=dict)

    def add(self, source: Source, number: int, sha256: str, added: datetime, folder: str | None) -> None:
        reading = source.reading
        identity = (number, source.study, source.name, sha256, len(source.content))
        how_read = (
            reading.reader,
            reading.version,
            source.options.as_json(),
            json.dumps(reading.notes),
            reading.credit,
        )
        self.tables["sources"].append((*identity, *how_read, source.example, added.isoformat(), folder))
        self.contents.append(source.content)
        for trial in reading.trials:
            self.last_trial += 1
            self.tables["trials"].append((self.last_trial, number, json.dumps(trial.conditions), trial.status))
            self.tables["measurements"] += [(self.last_trial, *_measurement_row(entry)) for entry in trial.measurements]
            self.tables["caveats"] += [(self.last_trial, *vars(entry).values()) for entry in trial.caveats]
            for series_number, series in enumerate(trial.series):
                for name, values in series.values.items():
                    key = (self.last_trial, series_number, name)
                    trace = (series.pointers.get(name, series.pointer), series.raw_units.get(name))
                    self.tables["series"].append(
                        (*key, series.kind, *trace, series.basis, series.length or len(values))
                    )
                    self.samples_by_labels.setdefault(tuple(sorted(series.labels)), []).append(
                        _SampleColumn(*key, series)
                    )

    def insert(self, db: Connection) -> None:
        with ThreadPoolExecutor(1) as background:
            compressed = background.submit(lambda: list(map(_compress, self.contents)))
            for labels, columns in self.samples_by_labels.items():
                start = count = 0
                for end, column in enumerate(columns, 1):
                    count += len(column.values)
                    if count >= _SAMPLES_AT_ONCE or end == len(columns):
                        _insert_samples(db, labels, columns[start:end])
                        start, count = end, 0
            for table, rows in reversed(self.tables.items()):  # sources last, once they are compressed
                if rows:
                    by_column = zip(_COLUMNS[table].split(), zip(*rows, strict=True), strict=True)
                    frame = pl.DataFrame(
                        [pl.Series(name, values, _DTYPES.get(name, pl.String)) for name, values in by_column]
                    )
                    if table == "sources":
                        frame = frame.with_columns(pl.Series("content_zlib", compressed.result(), pl.Binary))
                    _insert(db, table, frame, _FROM_JSON.get(table, "*"))


def digest(source: Source) -> str:
    return hashlib.sha256(source.content).hexdigest()


def _compress(content: bytes) -> bytes:
    strategy = zlib.Z_HUFFMAN_ONLY if len(content) > _LARGE_FILE else zlib.Z_DEFAULT_STRATEGY
    compressor = zlib.compressobj(1, memLevel=8 if len(content) > _SMALL_FILE else 4, strategy=strategy)
    return compressor.compress(content) + compressor.flush()


def _insert(db: Connection, table: str, rows: pl.DataFrame, columns: str, parameters: Sequence[str] = ()) -> None:
    db.register("incoming", rows.__arrow_c_stream__())  # given the frame itself, DuckDB would import PyArrow
    db.execute(f"INSERT INTO core.{table} BY NAME SELECT {columns} FROM incoming", parameters)
    db.unregister("incoming")


def _insert_samples(db: Connection, labels: Sequence[str], columns: list[_SampleColumn]) -> None:
    lengths = pl.Series([len(column.values) for column in columns])
    rows = pl.DataFrame([column[:3] for column in columns], ["trial", "series", "metric"], orient="row")
    rows = rows.with_columns(position=pl.int_ranges(0, lengths, dtype=pl.Int32)).explode("position")
    line: pl.Expr | pl.Series = pl.lit(None, pl.Int32)
    if any(column.series.lines for column in columns):
        lines = (column.series.lines or repeat(None, len(column.values)) for column in columns)
        line = pl.Series(list(chain.from_iterable(lines)), dtype=pl.Int32)
    rows = rows.drop_nulls("position").with_columns(
        *(
            pl.Series(
                f"label{i}", list(chain.from_iterable(column.series.labels[key] for column in columns)), pl.String
            )
            for i, key in enumerate(labels)
        ),
        value=pl.Series(list(chain.from_iterable(column.values for column in columns)), dtype=pl.Float64),
        line=line,
    )
    pairs = ", ".join(f"(${i + 1}::VARCHAR, label{i})" for i in range(len(labels)))
    label_map = f"map_from_entries(list_filter([{pairs}], lambda pair: pair[2] != ''))" if labels else "MAP {}"
    selected = f"trial, series, metric, position, value, line, {label_map} AS labels"
    _insert(db, "samples", rows.drop_nulls("value"), selected, labels)
