"""A backup is a store of its own, in one file, with all of another's studies or some."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb

from ..schemas.errors import StoreError
from . import reads, writes
from .database import Connection, explained, opened, path, reading, writing
from .migrations import migrate

_UNFINISHED = ".inferdeck-backup-"
_NUMBERS = ("measurements", "series", "samples")


@dataclass(frozen=True)
class Copied:
    studies: list[str]
    sources: int
    already: int = 0  # that the store held too
    differing: Sequence[str] = ()  # those among them whose options differ


def save(file: Path, studies: Sequence[str] = ()) -> Copied:
    """The file appears whole or not at all. Only an earlier backup is ever overwritten."""
    if studies:
        reads.require(studies)
    with explained(f"Cannot write {file}"):
        if (file := file.resolve()).exists() and not _is_backup(file):
            raise StoreError(f"{file} exists and is not a backup, so it was left alone. Choose another name.")
        for folder in file.parent.glob(f"{_UNFINISHED}*"):
            if time.time() - folder.stat().st_mtime > 24 * 3600:  # its backup was killed
                shutil.rmtree(folder, ignore_errors=True)
    beside = partial(tempfile.TemporaryDirectory, dir=file.parent, prefix=_UNFINISHED)
    with reading() as store, explained(f"Cannot write {file}"), beside() as name:
        part = Path(name, "part")
        with opened(part) as backup:
            migrate(backup)
            chosen = "SELECT source, study FROM core.sources WHERE len($1::VARCHAR[]) = 0 OR list_contains($1, study)"
            found = store.execute(chosen, [list(studies)]).fetchall()
            if not found:
                raise StoreError("The store is empty, so there is nothing to back up.")
            backup.begin()
            _copy(store, backup, [source for source, _ in found], settings=not studies)
            backup.execute("INSERT INTO core.meta VALUES ('backup', 'true'); COMMIT; CHECKPOINT")
        with part.open("rb+") as written:
            os.fsync(written.fileno())
        part.replace(file)
    return Copied(sorted({study for _, study in found}), len(found))


def restore(file: Path, *, overwrite: bool = False) -> Copied:
    """Add what the store lacks, in one transaction. With `overwrite`, the backup's state of a file wins."""
    listing = "SELECT study, name, sha256, source, options FROM core.sources"
    with writing() as store, explained(f"Cannot restore {file}"), _up_to_date(file) as backup:
        theirs = {row[:3]: row[3:] for row in backup.execute(listing).fetchall()}
        ours = {row[:3]: row[3:] for row in store.execute(listing).fetchall()}
        both = [key for key in theirs if key in ours]
        if overwrite:
            writes.delete(store, [ours[key][0] for key in both])
        new = [source for key, (source, _) in theirs.items() if overwrite or key not in ours]
        _copy(backup, store, new, settings=True, overwrite=overwrite)
    differing = [f"{key[0]}/{key[1]}" for key in both if ours[key][1] != theirs[key][1] and not overwrite]
    return Copied(sorted({key[0] for key in theirs}), len(new), len(theirs) - len(new), differing)


def _copy(
    origin: Connection, target: Connection, sources: list[int], *, settings: bool, overwrite: bool = False
) -> None:
    """Rows are numbered on from the target's last. They stream, so a store need not fit in memory."""
    source, trial = (f"{key} + {writes.highest(target, key)} AS {key}" for key in ("source", "trial"))
    chosen = "source IN (SELECT unnest($1::BIGINT[]))"
    theirs = f"SELECT trial FROM core.trials WHERE {chosen}"
    queries = {
        "sources": f"SELECT * REPLACE ({source}) FROM core.sources WHERE {chosen}",
        "trials": f"SELECT * REPLACE ({source}, {trial}) FROM core.trials WHERE {chosen}",
    } | {table: f"SELECT * REPLACE ({trial}) FROM core.{table} t WHERE t.trial IN ({theirs})" for table in _NUMBERS}
    for table, sql in queries.items():
        target.register(
            "copied", origin.sql(sql, params=[sources]).to_arrow_reader(100 if table == "sources" else 100_000)
        )
        target.execute(f"INSERT INTO core.{table} BY NAME FROM copied")
    for table, sql in (("mappings", ""), ("meta", "WHERE key = 'examples_loaded'")) if settings else ():
        for row in origin.execute(f"FROM core.{table} {sql}").fetchall():
            target.execute(f"INSERT OR {'REPLACE' if overwrite else 'IGNORE'} INTO core.{table} VALUES (?, ?)", row)


@contextmanager
def _up_to_date(file: Path) -> Iterator[Connection]:
    """A copy of a backup, or of another store's file, migrated. Only a writer may call it."""
    if not file.is_file():
        raise StoreError(f"There is no file named {file}.")
    if _is_the_store(file):
        raise StoreError(f"{file} is the store itself.")
    copies = {Path(f"{file}{suffix}"): Path(f"{path()}.restoring{suffix}") for suffix in ("", ".wal")}
    try:
        for original, copy in copies.items():
            copy.unlink(missing_ok=True)
            if original.exists():
                shutil.copyfile(original, copy)
        with opened(copies[file]) as backup:
            if not backup.execute(
                "FROM duckdb_tables() WHERE schema_name = 'core' AND table_name = 'sources'"
            ).fetchall():
                raise StoreError(f"{file} is a DuckDB file, but no Inferdeck backup.")
            migrate(backup)
            yield backup
    finally:
        for copy in copies.values():
            copy.unlink(missing_ok=True)


def _is_the_store(file: Path) -> bool:
    return path().exists() and file.samefile(path())


def _is_backup(file: Path) -> bool:
    try:
        if not file.is_file() or _is_the_store(file):
            return False
        with opened(file, read_only=True) as db:
            catalog = db.execute("SELECT current_database()").fetchall()[0][0].replace('"', '""')  # it may be `core`
            return bool(db.execute(f"FROM \"{catalog}\".core.meta WHERE key = 'backup'").fetchall())
    except (duckdb.Error, StoreError, OSError):
        return False
