"""Every change to the store. Each is one transaction."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import polars as pl

from ..schemas.errors import StoreError
from ..schemas.records import Options, Source, Trial
from .connection import Connection, writing

_MAP = pl.Map(pl.String, pl.String)
_INT, _FLOAT, _TEXT = pl.Int64, pl.Float64, pl.String
# The column types of each table, in the schema's order.
_TABLES: dict[str, list[Any]] = {
    "sources": [
        *(_INT, _TEXT, _TEXT, _TEXT, _INT, pl.Binary),
        *(_TEXT, _INT, _TEXT, pl.List(_TEXT), _TEXT, pl.Boolean, pl.Datetime),
    ],
    "trials": [_INT, _INT, _MAP, _TEXT],
    "measurements": [_INT, _TEXT, _TEXT, _FLOAT, *[_TEXT] * 6],
    "series": [_INT, _INT, *[_TEXT] * 5],
    "samples": [_INT, _INT, _TEXT, _INT, _FLOAT, _INT, _MAP],
}
_Rows = dict[str, list[tuple[Any, ...]]]


@dataclass(frozen=True)
class Receipt:
    added: bool
    remark: str | None = None  # about a file that the study already holds


def add(sources: Sequence[Source]) -> list[Receipt]:
    """Store the sources. The same bytes under the same name in the same study add nothing."""
    with writing() as db:
        return insert(db, sources)


def add_examples(sources: Sequence[Source]) -> None:
    """Store the examples if the store is empty and has never held them."""
    with writing() as db:
        if wants_examples(db):
            insert(db, sources)
            db.execute("INSERT INTO core.meta VALUES ('examples_loaded', 'true')")


def wants_examples(db: Connection) -> bool:
    used = "SELECT 1 FROM core.meta WHERE key = 'examples_loaded' UNION ALL SELECT 1 FROM core.sources LIMIT 1"
    return not db.execute(used).fetchall()


def remove(sources: Sequence[tuple[str, str, str]]) -> None:
    """Remove sources, given as (study, name, SHA-256). Row numbers are reused, so a stale one could hit another."""
    doomed = pl.DataFrame(sources, schema=dict.fromkeys(("study", "name", "sha256"), _TEXT), orient="row")
    with writing() as db:
        db.register("doomed", doomed)
        found = db.execute("SELECT source FROM core.sources SEMI JOIN doomed USING (study, name, sha256)").fetchall()
        _delete(db, [source for (source,) in found])


def renew(sources: Sequence[Source]) -> list[bool]:
    """Replace stored sources' readings and options. For each, whether it was still in the store."""
    rows: _Rows = {table: [] for table in _TABLES}
    with writing() as db:
        held = db.execute(
            "SELECT study, name, sha256, source, example, added_utc, options FROM core.sources"
        ).fetchall()
        kept = {row[:3]: row[3:] for row in held}
        found = [kept.get((one.study, one.name, hashlib.sha256(one.content).hexdigest())) for one in sources]
        trial_id = _highest(db, "trial")
        for source, old in zip(sources, found, strict=True):
            if old:
                trial_id = _add_source(rows, replace(source, example=old[1]), old[0], trial_id, old[2])
        _delete(db, [old[0] for old in found if old])
        _append(db, rows)
        _remember(db, [one for one, old in zip(sources, found, strict=True) if old and _remapped(one, old[3])])
    return [old is not None for old in found]


def rename_study(old: str, new: str) -> None:
    if not new.strip():
        raise StoreError("A study needs a name.")
    with writing() as db:
        names = {name for (name,) in db.execute("SELECT DISTINCT study FROM core.sources").fetchall()}
        if old not in names:
            raise StoreError(f"There is no study named {old}.")
        if new.strip() in names - {old}:
            raise StoreError(f"A study named {new.strip()} exists already. Choose another name.")
        db.execute("UPDATE core.sources SET study = ? WHERE study = ?", [new.strip(), old])


def insert(db: Connection, sources: Sequence[Source]) -> list[Receipt]:
    held = db.execute(
        "SELECT study, name, sha256, options FROM core.sources WHERE study IN (SELECT unnest(?::VARCHAR[]))",
        [list({source.study for source in sources})],
    ).fetchall()
    options_of = {(study, name, sha256): options for study, name, sha256, options in held}
    name_of = {(study, sha256): name for study, name, sha256, _ in held}
    names = {(study, name) for study, name, _, _ in held}
    source_id, trial_id = _highest(db, "source"), _highest(db, "trial")

    rows: _Rows = {table: [] for table in _TABLES}
    receipts = []
    now = datetime.now(UTC).replace(tzinfo=None)
    for source in sources:
        study, name = source.study, source.name
        sha256 = hashlib.sha256(source.content).hexdigest()
        options = source.options.as_json()
        if (study, name, sha256) in options_of:
            differs = options_of[study, name, sha256] != options
            remark = "It keeps the options it was added with; `reread` changes them." if differs else None
            receipts.append(Receipt(False, remark))
            continue
        if (study, sha256) in name_of:
            receipts.append(Receipt(True, f"It has the same bytes as {name_of[study, sha256]}; both count as runs."))
        elif (study, name) in names:
            receipts.append(Receipt(True, "The study has another file of this name; both are kept."))
        else:
            receipts.append(Receipt(True))
        options_of[study, name, sha256], name_of[study, sha256] = options, name
        names.add((study, name))

        source_id += 1
        trial_id = _add_source(rows, source, source_id, trial_id, now)
    _append(db, rows)
    _remember(db, sources)
    return receipts


def _highest(db: Connection, key: str) -> int:
    return int(db.execute(f"SELECT coalesce(max({key}), 0) FROM core.{key}s").fetchall()[0][0])


def _delete(db: Connection, sources: list[int]) -> None:
    chosen = "source IN (SELECT unnest(?::BIGINT[]))"
    for table in ("samples", "series", "measurements"):
        db.execute(f"DELETE FROM core.{table} WHERE trial IN (SELECT trial FROM core.trials WHERE {chosen})", [sources])
    for table in ("trials", "sources"):
        db.execute(f"DELETE FROM core.{table} WHERE {chosen}", [sources])


def _remapped(source: Source, options: str) -> bool:
    """An old file's mapping must not displace a newer one just because it is read again."""
    return source.options.mapping != Options.from_json(options).mapping


def _remember(db: Connection, sources: Sequence[Source]) -> None:
    layouts = (source.reading.layout for source in sources)
    for shape, mapping in {one.shape: one.mapping for one in layouts if one and one.mapping}.items():
        db.execute("INSERT OR REPLACE INTO core.mappings VALUES (?, ?)", [shape, json.dumps(mapping)])


def _add_source(rows: _Rows, source: Source, source_id: int, trial_id: int, added: datetime) -> int:
    """Gives the last trial's number."""
    content, reading = source.content, source.reading
    stored = (source.study, source.name, hashlib.sha256(content).hexdigest(), len(content), zlib.compress(content, 1))
    read = (reading.reader, reading.version, source.options.as_json(), reading.notes, reading.credit)
    rows["sources"].append((source_id, *stored, *read, source.example, added))
    for trial in reading.trials:
        trial_id += 1
        rows["trials"].append((trial_id, source_id, trial.conditions, trial.status))
        _add_numbers(rows, trial_id, trial)
    return trial_id


def _append(db: Connection, rows: _Rows) -> None:
    for table, types in _TABLES.items():
        if rows[table]:
            columns = zip(zip(*rows[table], strict=True), types, strict=True)
            db.register("incoming", pl.DataFrame([pl.Series(f"c{i}", list(c), t) for i, (c, t) in enumerate(columns)]))
            db.execute(f"INSERT INTO core.{table} SELECT * FROM incoming")


def _add_numbers(rows: _Rows, trial_id: int, trial: Trial) -> None:
    rows["measurements"] += [(trial_id, *vars(measurement).values()) for measurement in trial.measurements]
    for number, series in enumerate(trial.series):
        for name, values in series.values.items():
            pointer = series.pointers.get(name, series.pointer)
            rows["series"].append(
                (trial_id, number, name, series.kind, pointer, series.raw_units.get(name), series.basis)
            )
            for position, value in enumerate(values):
                if value is not None:
                    labels = {key: found[position] for key, found in series.labels.items() if found[position]}
                    line = series.lines[position] if series.lines else None
                    rows["samples"].append((trial_id, number, name, position, value, line, labels))
