"""A user's own SQL. It can change nothing, and reach neither a file nor the network."""

import io
import os
import subprocess
import sys
import threading
from pathlib import Path

import duckdb
import polars as pl

from ..schemas.errors import StoreError
from .database import AlreadyOpenError, Connection, Database, fetch_frame, in_memory

MAX_SECONDS = 10.0
MAX_ROWS = 5000
MAX_BYTES = 50_000_000
MAX_MEMORY = "2GB"
_TIMED_OUT = 124  # the exit status of a child process
# A script may set its time zone, threads or ordering, but no setting that touches files, extensions or the lock.
_UNSAFE = "allow|lock|disabled|external|file|path|director|log|profil|extension|secret|http|output|temp|python"
_PRIVATE = ("content_zlib", "options", "folder")  # no view shows them, and a read-only dashboard hides originals


def run(database: Database, sql: str) -> pl.DataFrame:
    """All of the query's rows."""
    try:
        return _run_here(database, sql)
    except AlreadyOpenError:  # restricting the notebook's open database would restrict the notebook's own queries too
        return _run_in_child(database, sql)


def run_limited(database: Database, sql: str) -> tuple[pl.DataFrame, bool]:
    """For a visitor to the dashboard: the first rows, as a table can show them, and whether there are more.

    It runs in a child process, on a copy of the store. So it holds no lock, can always be stopped, and cannot crash
    the dashboard.
    """
    rows = _run_in_child(database, sql, str(MAX_ROWS + 1), str(MAX_SECONDS))
    return rows.head(MAX_ROWS), rows.height > MAX_ROWS


def _run_here(database: Database, sql: str) -> pl.DataFrame:
    with database.reading(private=True) as db:
        safe_settings = "SELECT list(name) FROM duckdb_settings() WHERE NOT regexp_matches(name, ?)"
        db.execute(f"SET allowed_configs = {db.execute(safe_settings, [_UNSAFE]).fetchall()[0][0]}")
        _forbid_files(db)
        try:
            return fetch_frame(db, sql)
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise StoreError(f"The query failed. {error}") from error


def _run_in_child(database: Database, sql: str, *limits: str) -> pl.DataFrame:
    command = [sys.executable, "-P", "-m", __name__, str(database.path), *limits]
    child = subprocess.run(command, input=sql.encode(errors="replace"), capture_output=True)
    if child.returncode == _TIMED_OUT:
        raise StoreError(f"The query was stopped after {MAX_SECONDS:g} seconds. `inferdeck sql` has no limit.")
    if child.returncode:
        raise StoreError(child.stderr.decode(errors="replace").strip() or "The query failed. Its process was killed.")
    return pl.read_ipc(io.BytesIO(child.stdout))


def _forbid_files(db: Connection) -> None:
    """External access is already off, but DuckDB exempts the store's own files from that."""
    db.execute("SET disabled_filesystems = 'LocalFileSystem'; SET lock_configuration = true")


def _run_on_copy(database: Database, sql: str, max_rows: int, seconds: float) -> pl.DataFrame:
    with in_memory() as db:
        with database.reading() as store:
            listing = "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'core' AND table_name != 'meta'"
            for (table,) in store.execute(listing).fetchall():
                public = store.sql(f"SELECT COLUMNS(lambda name: name NOT IN {_PRIVATE}) FROM core.{table}")
                db.register("copied", public.to_arrow_table())
                db.execute(f"INSERT INTO core.{table} BY NAME FROM copied")
                db.unregister("copied")
        db.execute(f"SET memory_limit = '{MAX_MEMORY}'; SET enable_progress_bar = false")
        _forbid_files(db)
        # Started only now, so that a busy machine or a large store does not use up the query's time.
        deadline = threading.Timer(seconds, os._exit, [_TIMED_OUT])
        deadline.daemon = True
        deadline.start()
        if any(statement.type == duckdb.StatementType.TRANSACTION for statement in db.extract_statements(sql)):
            raise StoreError("The query failed. It is read-only, so it cannot begin or end a transaction.")
        db.execute("BEGIN TRANSACTION READ ONLY")
        if (relation := db.sql(sql)) is None:
            return pl.DataFrame()
        rows: pl.DataFrame = relation.limit(max_rows).pl()
        as_text = [name for name, dtype in rows.schema.items() if dtype.is_nested() or dtype in (pl.Binary, pl.Object)]
        rows = rows.with_columns(
            pl.Series(name, [None if cell is None else str(cell) for cell in rows[name].to_list()]) for name in as_text
        )
    if rows.estimated_size() > MAX_BYTES:
        raise StoreError(f"The query failed. Its rows take over {MAX_BYTES // 10**6} MB. Select less.")
    return rows


def _child_main(path: str, *limits: str) -> None:
    """Read SQL from stdin, and write its rows to stdout as Arrow."""
    database, sql = Database(Path(path)), sys.stdin.buffer.read().decode()
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # DuckDB draws a slow query's progress bar there
    try:
        rows = _run_on_copy(database, sql, int(limits[0]), float(limits[1])) if limits else _run_here(database, sql)
        with output:
            output.write(rows.write_ipc(None).getvalue())
    except StoreError as error:
        sys.exit(str(error))
    except (duckdb.Error, pl.exceptions.PolarsError) as error:
        sys.exit(f"The query failed. {error}")


if __name__ == "__main__":
    _child_main(*sys.argv[1:])
