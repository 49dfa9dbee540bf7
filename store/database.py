"""The store's DuckDB file, and short connections to it that are safe beside other threads and processes."""

import re
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import duckdb
import filelock
import polars as pl

from ..schemas.data_folder import home
from ..schemas.errors import StoreError
from . import locks
from .migrations import migrate, pending

Connection = duckdb.DuckDBPyConnection

FILE_NAME = "inferdeck.duckdb"
OTHER_PROGRAM_WAIT_S = 5.0  # for a program that is not Inferdeck, which may never close the file
_Config = dict[str, str | bool | int | float | list[str]]
_CONFIG: _Config = {
    "storage_compatibility_version": "v1.4.0",  # so that older DuckDB clients can open the file
    "autoinstall_known_extensions": False,
    "enable_external_access": False,
}
# Phrases in an error from DuckDB or the operating system, and what the error means for a user.
_CAUSES = {
    ("no space left", "file too large", "quota exceeded"): "The disk is full. Free some space and try again.",
    ("permission denied", "read-only file system"): "Access to it was denied. Check its permissions.",
    ("with version number", "newer version of duckdb"): "A newer version wrote it. Upgrade Inferdeck.",
    ("not a valid duckdb", "corrupt", "checksum", "could not read enough", "serialization"): (
        "The file is damaged, or is not a store. If it is your store, move it aside and restore a backup."
    ),
}
# One for all stores, since two paths may lead to the same file.
_thread_lock = threading.RLock()


class AlreadyOpenError(StoreError):
    """Other code in this process, such as a notebook's, has a DuckDB connection of its own to the store."""


@dataclass(frozen=True)
class Database:
    """A store's file. It keeps no connection open, so any number of these can exist at once."""

    path: Path

    @classmethod
    def in_folder(cls, folder: str | PathLike[str] | None = None) -> "Database":
        """The store of a data folder, by default $INFERDECK_HOME. Nothing is created until the first write."""
        return cls((home() if folder is None else Path(folder)).absolute() / FILE_NAME)

    @contextmanager
    def reading(self, *, private: bool = False) -> Iterator[Connection]:
        """A read-only connection. A store that does not exist yet reads as an empty one.

        A `private` connection may change DuckDB's settings, so it never shares a notebook's open database.
        """
        with _thread_lock, as_store_error(f"Cannot read the store at {self.path}"):
            if not self.path.exists():
                with in_memory() as db:
                    db.execute("BEGIN TRANSACTION READ ONLY")
                    yield db
                return
            with self._reader(private) as db:
                if not pending(db):
                    yield db
                    return
            with self.writing():  # only to migrate
                pass
            with self._reader(private) as db:
                yield db

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction. An exception, or the end of the process, leaves the store as it was."""
        with _thread_lock, as_store_error(f"Cannot write to the store at {self.path}"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with (
                locks.writer_lock(self.path),
                locks.folder_lock(self.path.parent, shared=False),
                self._connect(read_only=False) if self.path.exists() else self._create() as db,
            ):
                migrate(db)
                # Closing the connection checkpoints anyway. A commit that does so itself need not write the log first.
                db.execute("SET checkpoint_threshold = '1KiB'")
                db.begin()
                # A backup that is in use as a store must not be overwritten by the next backup.
                db.execute("DELETE FROM core.meta WHERE key = 'backup'")
                yield db
                db.commit()

    def erase_deleted_rows(self) -> None:
        """Replace the file with a copy of its live rows. DuckDB only marks a deleted row, and leaves its bytes."""
        failure = f"The removal is done, but its bytes stay in {self.path} until the next removal"
        with (
            _thread_lock,
            as_store_error(failure),
            locks.writer_lock(self.path),
            locks.folder_lock(self.path.parent, shared=False),
        ):
            file = self.path.resolve()  # a link to the store must still lead to it
            copy, copy_log = Path(f"{file}.new"), Path(f"{file}.new.wal")
            try:
                for leftover in (copy, copy_log):
                    leftover.unlink(missing_ok=True)
                copy_path = _checked_path(copy).replace("'", "''")
                with self._connect(read_only=False, config=_CONFIG | {"enable_external_access": True}) as db:
                    db.execute("CHECKPOINT")  # empties the write-ahead log, which must not outlive its file
                    catalog = db.execute("SELECT current_database()").fetchall()[0][0].replace('"', '""')
                    db.execute(f"ATTACH '{copy_path}' AS live_rows")
                    shutil.copymode(file, copy)
                    db.execute(f'COPY FROM DATABASE "{catalog}" TO live_rows; CHECKPOINT live_rows')
                copy.replace(file)
            finally:
                for leftover in (copy, copy_log):
                    leftover.unlink(missing_ok=True)

    def with_suffix(self, suffix: str) -> Path:
        """A file beside the store's, such as its `.wal`."""
        return self.path.with_name(self.path.name + suffix)

    @contextmanager
    def _create(self) -> Iterator[Connection]:
        """Write under another name until the file is complete: DuckDB cannot open one that it had only begun."""
        for leftover in (".new", ".new.wal"):
            self.with_suffix(leftover).unlink(missing_ok=True)
        with open_file(self.with_suffix(".new")) as db:
            yield db
            db.execute("CHECKPOINT")
        if self.with_suffix(".wal").exists():  # it belongs to a store that was moved aside
            self.with_suffix(".wal").replace(self.with_suffix(".old.wal"))
        self.with_suffix(".new").replace(self.path)

    @contextmanager
    def _reader(self, private: bool) -> Iterator[Connection]:
        with ExitStack() as stack:
            lock = locks.writer_lock(self.path)
            try:
                with suppress(OSError):  # a read-only folder takes no lock file
                    lock.acquire()
                stack.enter_context(locks.folder_lock(self.path.parent, shared=True))
                db = stack.enter_context(self._connect_to_read(private))
            finally:
                lock.release()
            yield db

    def _connect_to_read(self, private: bool) -> Connection:
        """Join a notebook's open database, if there is one. Opening the file again would drop that one's lock."""
        try:
            return self._connect(read_only=True)
        except AlreadyOpenError:
            if not private:
                with suppress(duckdb.ConnectionException):
                    return duckdb.connect(_checked_path(self.path), read_only=True)
            raise

    def _connect(self, *, read_only: bool, config: _Config = _CONFIG) -> Connection:
        deadline = time.monotonic() + OTHER_PROGRAM_WAIT_S
        while True:
            try:
                return duckdb.connect(_checked_path(self.path), read_only=read_only, config=config)
            except duckdb.ConnectionException as error:
                raise AlreadyOpenError(
                    f"This Python process has its own DuckDB connection to {self.path}. Close it and try again."
                ) from error
            except duckdb.IOException as error:
                if not any(phrase in str(error) for phrase in ("set lock", "already open", "another process")):
                    raise
                if time.monotonic() > deadline:
                    raise StoreError(f"Another program has the store open; close it and try again. {error}") from error
                time.sleep(0.02)


@contextmanager
def in_memory() -> Iterator[Connection]:
    """An empty store in memory."""
    with duckdb.connect(config=_CONFIG) as db:
        migrate(db)
        yield db


def open_file(file: Path, *, read_only: bool = False) -> Connection:
    """Open or create a DuckDB file. Left to itself, DuckDB would open a CSV file as a database of one table."""
    if file.exists():
        with file.open("rb") as content:  # before DuckDB opens it: closing a file drops this process's locks on it
            if content.read(12)[8:] != b"DUCK":
                raise OSError("It is not a valid DuckDB file.")
    return duckdb.connect(_checked_path(file), read_only=read_only, config=_CONFIG)


def fetch_frame(db: Connection, sql: str, **parameters: object) -> pl.DataFrame:
    relation = db.sql(sql, params=parameters or None)
    rows: pl.DataFrame = pl.DataFrame() if relation is None else relation.pl()
    return rows


@contextmanager
def as_store_error(failure: str) -> Iterator[None]:
    """Turn errors from DuckDB and the operating system into a StoreError that starts with `failure`."""
    try:
        yield
    except filelock.Timeout as error:
        raise StoreError(f"{failure}. Another Inferdeck command has held it for {locks.WAIT_S:g} seconds.") from error
    except (duckdb.Error, OSError) as error:
        text = str(error).lower()
        cause = next((f"{cause} " for phrases, cause in _CAUSES.items() if any(map(text.count, phrases))), "")
        raise StoreError(f"{failure}. {cause}({error})") from error


def _checked_path(file: Path) -> str:
    """The absolute path, since DuckDB takes some relative names for URLs."""
    path = str(file.absolute())
    if re.search("[?\ud800-\udfff]", path):
        raise OSError("DuckDB cannot use a path that has a question mark, or that is not UTF-8.")
    return path
