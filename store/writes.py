"""Every change to the store. Each is one transaction."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import polars as pl

from ..schemas.errors import StoreError
from ..schemas.records import Source, Trial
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
    chosen = "SELECT source FROM core.sources SEMI JOIN doomed USING (study, name, sha256)"
    trials = f"SELECT trial FROM core.trials WHERE source IN ({chosen})"
    with writing() as db:
        db.register("doomed", doomed)
        for table in ("samples", "series", "measurements"):
            db.execute(f"DELETE FROM core.{table} WHERE trial IN ({trials})")
        for table in ("trials", "sources"):
            db.execute(f"DELETE FROM core.{table} WHERE source IN ({chosen})")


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
    [(source_id, trial_id)] = db.execute(
        "SELECT (SELECT coalesce(max(source), 0) FROM core.sources), (SELECT coalesce(max(trial), 0) FROM core.trials)"
    ).fetchall()

    rows: _Rows = {table: [] for table in _TABLES}
    receipts = []
    now = datetime.now(UTC).replace(tzinfo=None)
    for source in sources:
        study, name, reading = source.study, source.name, source.reading
        sha256 = hashlib.sha256(source.content).hexdigest()
        options = json.dumps({"set": source.conditions}, sort_keys=True)
        if (study, name, sha256) in options_of:
            differs = options_of[study, name, sha256] != options
            remark = "It keeps the conditions it was added with; remove it first to change them." if differs else None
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
        stored = (source_id, study, name, sha256, len(source.content), zlib.compress(source.content, 1))
        rows["sources"].append(
            (*stored, reading.reader, reading.version, options, reading.notes, reading.credit, source.example, now)
        )
        for trial in reading.trials:
            trial_id += 1
            rows["trials"].append((trial_id, source_id, trial.conditions, trial.status))
            _add_numbers(rows, trial_id, trial)

    for table, types in _TABLES.items():
        if rows[table]:
            columns = zip(zip(*rows[table], strict=True), types, strict=True)
            db.register("incoming", pl.DataFrame([pl.Series(f"c{i}", list(c), t) for i, (c, t) in enumerate(columns)]))
            db.execute(f"INSERT INTO core.{table} SELECT * FROM incoming")
    return receipts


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
