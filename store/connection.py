"""Short connections to the store, safe beside other threads and processes.

DuckDB lets processes share a file only while all of them read. So nobody keeps a connection: threads take turns
through a mutex, writers hold a lock file, and readers pass through that lock so that they cannot starve a writer.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import filelock
import polars as pl

from ..schemas.errors import StoreError
from ..schemas.home import home
from .migrations import migrate, pending

Connection = duckdb.DuckDBPyConnection

FILE_NAME = "inferdeck.duckdb"
WRITER_WAIT_S = 120.0  # for another Inferdeck process, which always lets go
HOLDER_WAIT_S = 5.0  # for whatever else has the file open, which may not
_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "storage_compatibility_version": "v1.4.0",  # so that older DuckDB clients can open the file
    "autoinstall_known_extensions": False,
    "enable_external_access": False,
}
_mutex = threading.RLock()


def path() -> Path:
    return home() / FILE_NAME


@contextmanager
def reading() -> Iterator[Connection]:
    """A read-only connection. A store that does not exist yet reads as an empty one."""
    with _mutex, _explained():
        if not path().exists():
            with scratch() as db:
                db.execute("BEGIN TRANSACTION READ ONLY")
                yield db
            return
        with _connect_to_read() as db:
            if not pending(db):
                yield db
                return
        with writing():  # only to migrate
            pass
        with _connect_to_read() as db:
            yield db


@contextmanager
def writing() -> Iterator[Connection]:
    """One transaction. An exception, or the end of the process, leaves the store as it was."""
    with _mutex, _explained():
        path().parent.mkdir(parents=True, exist_ok=True)
        with _lock(), _connect(read_only=False) as db:
            migrate(db)
            db.begin()
            yield db
            db.commit()


@contextmanager
def scratch() -> Iterator[Connection]:
    """An empty store in memory."""
    with duckdb.connect(config=_CONFIG) as db:
        migrate(db)
        yield db


def frame(db: Connection, sql: str, **parameters: object) -> pl.DataFrame:
    answer = db.sql(sql, params=parameters or None)
    rows: pl.DataFrame = pl.DataFrame() if answer is None else answer.pl()
    return rows


def _lock() -> filelock.BaseFileLock:
    return filelock.FileLock(f"{path()}.lock", timeout=WRITER_WAIT_S)


def _connect_to_read() -> Connection:
    lock = _lock()
    with suppress(OSError):  # a read-only folder takes no lock file
        lock.acquire()
    try:
        return _connect(read_only=True)
    finally:
        lock.release()


def _connect(*, read_only: bool) -> Connection:
    deadline = time.monotonic() + HOLDER_WAIT_S
    while True:
        try:
            return duckdb.connect(path(), read_only=read_only, config=_CONFIG)
        except duckdb.IOException as error:
            if not any(sign in str(error) for sign in ("lock", "already open", "another process")):
                raise
            if time.monotonic() > deadline:
                raise StoreError(f"Another program has the store open; close it and try again. {error}") from error
            time.sleep(0.02)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError) as error:
        raise StoreError(f"Cannot use the store at {path()}: {error}") from error
