"""Backup and restore. A backup is a store of its own, in one file, with all of another's studies or some."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from ..schemas.errors import StoreError
from ..schemas.records import Options
from . import reads, writes
from .database import Connection, Database, as_store_error, open_file
from .migrations import migrate

_TEMPORARY_PREFIX = ".inferdeck-backup-"


@dataclass(frozen=True)
class Copied:
    studies: list[str]
    sources: int
    already_there: int = 0  # sources that the store held too
    differing: Sequence[str] = ()  # those among them whose options differ


def save(database: Database, file: Path, studies: Sequence[str] = ()) -> Copied:
    """Write a backup, which appears whole or not at all. Only an earlier backup is ever overwritten."""
    if studies:
        reads.require_studies(database, studies)
    failure = f"Cannot write {file}"
    with as_store_error(failure):
        file = file.resolve()
        if file.exists() and not _is_backup(database, file):
            raise StoreError(f"{file} exists and is not a backup, so it was left alone. Choose another name.")
        for leftover in file.parent.glob(f"{_TEMPORARY_PREFIX}*"):
            if time.time() - leftover.stat().st_mtime > 24 * 3600:  # its backup was killed
                shutil.rmtree(leftover, ignore_errors=True)
    with (
        database.reading() as store,
        as_store_error(failure),
        tempfile.TemporaryDirectory(dir=file.parent, prefix=_TEMPORARY_PREFIX) as folder,
    ):
        unfinished = Path(folder, "part")
        with open_file(unfinished) as backup:
            migrate(backup)
            sql = "SELECT source, study FROM core.sources WHERE len($1::VARCHAR[]) = 0 OR list_contains($1, study)"
            study_of = dict(store.execute(sql, [list(studies)]).fetchall())
            if not study_of:
                raise StoreError("The store is empty, so there is nothing to back up.")
            backup.begin()
            _copy(store, backup, list(study_of), settings=not studies)
            _copy_study_options(store, backup, overwrite=False)
            backup.execute("INSERT INTO core.meta VALUES ('backup', 'true'); COMMIT; CHECKPOINT")
        with unfinished.open("rb+") as written:
            os.fsync(written.fileno())
        unfinished.replace(file)
    return Copied(sorted(set(study_of.values())), len(study_of))


def restore(database: Database, file: Path, *, overwrite: bool = False) -> Copied:
    """Add what the store lacks, in one transaction. With `overwrite`, the backup's version of a file wins."""
    with (
        database.writing() as store,
        as_store_error(f"Cannot restore {file}"),
        _migrated_copy(database, file) as backup,
    ):
        backed_up, stored = writes.stored_sources(backup), writes.stored_sources(store)
        in_both = [key for key in backed_up if key in stored]
        if overwrite:
            writes.delete(store, [stored[key].number for key in in_both])
        new = [source.number for key, source in backed_up.items() if overwrite or key not in stored]
        _copy(backup, store, new, settings=True, overwrite=overwrite)
        _copy_study_options(backup, store, overwrite=overwrite)
    differing = [
        f"{key[0]}/{key[1]}" for key in in_both if stored[key].options != backed_up[key].options and not overwrite
    ]
    return Copied(sorted({key[0] for key in backed_up}), len(new), len(backed_up) - len(new), differing)


def _copy(
    origin: Connection, target: Connection, sources: list[int], *, settings: bool, overwrite: bool = False
) -> None:
    """Copy sources, numbering them on from the target's last. Rows stream, so a store need not fit in memory."""
    source, trial = (f"{key} + {writes.last_number(target, key)} AS {key}" for key in ("source", "trial"))
    chosen = "source IN (SELECT unnest($1::BIGINT[]))"
    chosen_trials = f"SELECT trial FROM core.trials WHERE {chosen}"
    queries = {
        "sources": f"SELECT * REPLACE ({source}) FROM core.sources WHERE {chosen}",
        "trials": f"SELECT * REPLACE ({source}, {trial}) FROM core.trials WHERE {chosen}",
    }
    for table in ("measurements", "series", "samples", "caveats"):
        queries[table] = f"SELECT * REPLACE ({trial}) FROM core.{table} t WHERE t.trial IN ({chosen_trials})"
    for table, sql in queries.items():
        batch_rows = 100 if table == "sources" else 100_000
        target.register("copied", origin.sql(sql, params=[sources]).to_arrow_reader(batch_rows))
        target.execute(f"INSERT INTO core.{table} BY NAME FROM copied")
    if settings:
        for table, where in (("mappings", ""), ("meta", "WHERE key = 'examples_loaded'")):
            for row in origin.execute(f"FROM core.{table} {where}").fetchall():
                target.execute(f"INSERT OR {'REPLACE' if overwrite else 'IGNORE'} INTO core.{table} VALUES (?, ?)", row)


def _copy_study_options(origin: Connection, target: Connection, *, overwrite: bool) -> None:
    """Copy what each of the target's studies gives to later files, unless it has options of its own."""
    sql = "SELECT study FROM core.sources EXCEPT SELECT study FROM core.studies WHERE NOT ?"
    wanted = {study for (study,) in target.execute(sql, [overwrite]).fetchall()}
    for study, options in origin.execute("SELECT study, options FROM core.studies").fetchall():
        if study in wanted:
            writes.set_study_options(target, study, Options.from_json(options))


@contextmanager
def _migrated_copy(database: Database, file: Path) -> Iterator[Connection]:
    """A copy of a backup, or of another store's file, at today's schema. The caller must hold the writer's lock."""
    if not file.is_file():
        raise StoreError(f"There is no file named {file}.")
    if _is_the_store(database, file):
        raise StoreError(f"{file} is the store itself.")
    copies = {Path(f"{file}{suffix}"): database.with_suffix(f".restoring{suffix}") for suffix in ("", ".wal")}
    try:
        for original, copy in copies.items():
            copy.unlink(missing_ok=True)
            if original.exists():
                shutil.copyfile(original, copy)
        with open_file(copies[file]) as backup:
            has_sources = "FROM duckdb_tables() WHERE schema_name = 'core' AND table_name = 'sources'"
            if not backup.execute(has_sources).fetchall():
                raise StoreError(f"{file} is a DuckDB file, but not an Inferdeck backup.")
            migrate(backup)
            yield backup
    finally:
        for copy in copies.values():
            copy.unlink(missing_ok=True)


def _is_the_store(database: Database, file: Path) -> bool:
    return database.path.exists() and file.samefile(database.path)


def _is_backup(database: Database, file: Path) -> bool:
    try:
        if not file.is_file() or _is_the_store(database, file):
            return False
        with open_file(file, read_only=True) as db:
            catalog = db.execute("SELECT current_database()").fetchall()[0][0].replace('"', '""')  # it may be `core`
            return bool(db.execute(f"FROM \"{catalog}\".core.meta WHERE key = 'backup'").fetchall())
    except (duckdb.Error, StoreError, OSError):
        return False
