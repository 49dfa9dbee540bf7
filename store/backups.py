"""A backup is a store of its own, in one file, with all of another's studies or some."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb

from ..schemas.errors import StoreError
from . import reads, writes
from .connection import Connection, explained, opened, path, reading, writing
from .migrations import migrate, pending

_NUMBERS = ("measurements", "series", "samples")


@dataclass(frozen=True)
class Copied:
    studies: list[str]
    sources: int
    already: int = 0  # that the store held too
    differing: Sequence[str] = ()  # those among them whose options differ


def save(file: Path, studies: Sequence[str] = ()) -> Copied:
    """The file appears whole or not at all. Only an earlier backup is ever overwritten."""
    if file.exists() and not _is_backup(file):
        raise StoreError(f"{file} exists and is not a backup, so it was left alone. Choose another name.")
    if studies:
        reads.require(studies)
    beside = partial(tempfile.TemporaryDirectory, dir=file.parent, prefix=f".{file.name}.")
    with reading() as store, explained(f"Cannot write {file}"), beside() as folder:
        part = Path(folder, "part")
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
    with _up_to_date(file) as backup, writing() as store:
        with explained(f"Cannot read {file}"):
            theirs = {row[:3]: row[3:] for row in backup.execute(listing).fetchall()}
        ours = {row[:3]: row[3:] for row in store.execute(listing).fetchall()}
        both = [key for key in theirs if key in ours]
        if overwrite:
            writes.delete(store, [ours[key][0] for key in both])
        new = [source for key, (source, _) in theirs.items() if overwrite or key not in ours]
        with explained(f"Cannot restore {file} into {path()}"):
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
    """A backup, or another store's file. An older one is migrated as a copy."""
    if not file.is_file():
        raise StoreError(f"There is no file named {file}.")
    if _is_the_store(file):
        raise StoreError(f"{file} is the store itself.")
    with explained(f"Cannot read {file}"), tempfile.TemporaryDirectory() as folder:
        with opened(file, read_only=True) as backup:
            if not backup.execute(
                "FROM duckdb_tables() WHERE schema_name = 'core' AND table_name = 'sources'"
            ).fetchall():
                raise StoreError(f"{file} is a DuckDB file, but no Inferdeck backup.")
            if not pending(backup):
                yield backup
                return
        for suffix in ("", ".wal"):
            if Path(f"{file}{suffix}").exists():
                shutil.copyfile(f"{file}{suffix}", Path(folder, f"copy{suffix}"))
        with opened(Path(folder, "copy")) as copy:
            migrate(copy)
            yield copy


def _is_the_store(file: Path) -> bool:
    return path().exists() and file.samefile(path())


def _is_backup(file: Path) -> bool:
    try:
        if not file.is_file() or _is_the_store(file):
            return False
        with opened(file, read_only=True) as db:
            return bool(db.execute("FROM core.meta WHERE key = 'backup'").fetchall())
    except (duckdb.Error, StoreError, OSError):
        return False
