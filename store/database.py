"""Short connections to the store, safe beside other threads and processes.

DuckDB lets processes share a file only while all of them read. So nobody keeps a connection: threads take turns
through a mutex, writers hold a lock file, and readers pass through that lock so that they cannot starve a writer.
"""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
import filelock

from ..schemas.errors import StoreError
from ..schemas.home import home
from .migrations import migrate, pending

if TYPE_CHECKING:
    import polars as pl

Connection = duckdb.DuckDBPyConnection

FILE_NAME = "inferdeck.duckdb"
WRITER_WAIT_S = 120.0  # for another Inferdeck process, which always lets go
HOLDER_WAIT_S = 5.0  # for whatever else has the file open, which may not
_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "storage_compatibility_version": "v1.4.0",  # so that older DuckDB clients can open the file
    "autoinstall_known_extensions": False,
    "enable_external_access": False,
}
# What a fault's own words hold, and what it means for a user.
_CAUSES = {
    ("no space left", "file too large", "quota exceeded"): "The disk is full. Free some space and try again.",
    ("permission denied", "read-only file system"): "You may not write there, or read it. Check its permissions.",
    ("with version number", "newer version of duckdb"): "A newer version wrote it. Upgrade Inferdeck.",
    ("not a valid duckdb", "corrupt", "checksum", "could not read enough", "serialization"): (
        "The file is damaged, or is no store. If it is your store, move it aside and restore a backup."
    ),
}
_mutex = threading.RLock()


def path() -> Path:
    return home() / FILE_NAME


@contextmanager
def reading() -> Iterator[Connection]:
    """A read-only connection. A store that does not exist yet reads as an empty one."""
    with _mutex, explained(f"Cannot read the store at {path()}"):
        if not path().exists():
            with scratch() as db:
                db.execute("BEGIN TRANSACTION READ ONLY")
                yield db
            return
        with _to_read() as db:
            if not pending(db):
                yield db
                return
        with writing():  # only to migrate
            pass
        with _to_read() as db:
            yield db


@contextmanager
def writing() -> Iterator[Connection]:
    """One transaction. An exception, or the end of the process, leaves the store as it was."""
    with _mutex, explained(f"Cannot write to the store at {path()}"):
        path().parent.mkdir(parents=True, exist_ok=True)
        with _lock(), _presence(shared=False), _connect(read_only=False) if path().exists() else _created() as db:
            migrate(db)
            db.begin()
            db.execute(
                "DELETE FROM core.meta WHERE key = 'backup'"
            )  # in use as a store, it must not be overwritten as one
            yield db
            db.commit()


@contextmanager
def scratch() -> Iterator[Connection]:
    """An empty store in memory."""
    with duckdb.connect(config=_CONFIG) as db:
        migrate(db)
        yield db


def opened(file: Path, *, read_only: bool = False) -> Connection:
    """DuckDB would take some names for addresses, and a CSV file for a database of one table."""
    if file.exists():
        with file.open("rb") as content:  # before DuckDB has it: closing a file drops this process's locks on it
            if content.read(12)[8:] != b"DUCK":
                raise OSError("It is not a valid DuckDB file.")
    return duckdb.connect(_spelled(file), read_only=read_only, config=_CONFIG)


def frame(db: Connection, sql: str, **parameters: object) -> "pl.DataFrame":
    import polars as pl

    answer = db.sql(sql, params=parameters or None)
    rows: pl.DataFrame = pl.DataFrame() if answer is None else answer.pl()
    return rows


@contextmanager
def explained(failure: str) -> Iterator[None]:
    try:
        yield
    except filelock.Timeout as error:
        raise StoreError(f"{failure}. Another Inferdeck command has held it for {WRITER_WAIT_S:g} seconds.") from error
    except (duckdb.Error, OSError) as error:
        cause = next(
            (f"{words} " for signs, words in _CAUSES.items() if any(s in str(error).lower() for s in signs)), ""
        )
        raise StoreError(f"{failure}. {cause}({error})") from error


@contextmanager
def _created() -> Iterator[Connection]:
    """Under another name until it is whole: DuckDB cannot open a file that it had only begun."""
    new = path().with_name(f"{FILE_NAME}.new")
    for leftover in (new, new.with_name(f"{new.name}.wal")):
        leftover.unlink(missing_ok=True)
    with opened(new) as db:
        yield db
        db.execute("CHECKPOINT")
    if (log := path().with_name(f"{FILE_NAME}.wal")).exists():  # of a store that was moved aside, so not this one's
        log.replace(path().with_name(f"{FILE_NAME}.old.wal"))
    new.replace(path())


def _spelled(file: Path) -> str:
    if re.search("[?\ud800-\udfff]", text := str(file.absolute())):
        raise OSError("DuckDB cannot use a path that has a question mark, or that is not UTF-8.")
    return text


def _lock() -> filelock.BaseFileLock:
    return filelock.FileLock(f"{path()}.lock", timeout=WRITER_WAIT_S)


@contextmanager
def _presence(*, shared: bool) -> Iterator[None]:
    """Readers mark the folder, so that a writer outwaits a backup or a long query, but not a notebook."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            folder = os.open(path().parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            deadline = time.monotonic() + WRITER_WAIT_S
            while True:
                try:
                    fcntl.flock(folder, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        raise filelock.Timeout(str(path())) from None
                    time.sleep(0.01)
                    continue
                except OSError:  # a network file system may have no such locks
                    pass
                break
        yield


@contextmanager
def _to_read() -> Iterator[Connection]:
    with ExitStack() as stack:
        lock = _lock()
        try:
            with suppress(OSError):  # a read-only folder takes no lock file
                lock.acquire()
            stack.enter_context(_presence(shared=True))
            db = stack.enter_context(_connect(read_only=True))
        finally:
            lock.release()
        yield db


def _connect(*, read_only: bool) -> Connection:
    deadline = time.monotonic() + HOLDER_WAIT_S
    while True:
        try:
            return duckdb.connect(_spelled(path()), read_only=read_only, config=_CONFIG)
        except duckdb.IOException as error:
            if not any(sign in str(error) for sign in ("set lock", "already open", "another process")):
                raise
            if time.monotonic() > deadline:
                raise StoreError(f"Another program has the store open; close it and try again. {error}") from error
            time.sleep(0.02)
