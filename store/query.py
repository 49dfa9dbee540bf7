"""A user's own SQL. It can change nothing, and reach neither a file nor the network."""

import io
import os
import subprocess
import sys
import threading

import duckdb
import polars as pl

from ..schemas.errors import StoreError
from .database import Connection, frame, reading, scratch

MAX_SECONDS = 10.0
MAX_ROWS = 5000
MAX_BYTES = 50_000_000
MEMORY = "2GB"
_TIMED_OUT = 124
# A script may set its time zone, threads or ordering, but nothing that touches files, extensions or the lock.
_REACHES_OUT = "allow|lock|disabled|external|file|path|director|log|profil|extension|secret|http|output|temp|python"
_PRIVATE = ("content_zlib", "options")  # the views show neither, and a read-only dashboard gives out no originals


def answer(sql: str) -> pl.DataFrame:
    """All of the query's rows."""
    with reading() as db:
        harmless = "SELECT list(name) FROM duckdb_settings() WHERE NOT regexp_matches(name, ?)"
        db.execute(f"SET allowed_configs = {db.execute(harmless, [_REACHES_OUT]).fetchall()[0][0]}")
        _seal(db)
        try:
            return frame(db, sql)
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise StoreError(f"The query failed. {error}") from error


def limited(sql: str) -> tuple[pl.DataFrame, bool]:
    """For a visitor: the first rows, as a table can show them, and whether there are more.

    It runs in a process of its own, on a copy. So it holds nobody up, can always be stopped, and cannot take the
    dashboard down with it.
    """
    command = [sys.executable, "-P", "-m", __name__, str(MAX_ROWS + 1), str(MAX_SECONDS)]
    done = subprocess.run(command, input=sql.encode(errors="replace"), capture_output=True)
    if done.returncode == _TIMED_OUT:
        raise StoreError(f"The query was stopped after {MAX_SECONDS:g} seconds. `inferdeck sql` has no limit.")
    if done.returncode:
        raise StoreError(
            f"The query failed. {done.stderr.decode(errors='replace').strip() or 'Its process was ended.'}"
        )
    rows = pl.read_ipc(io.BytesIO(done.stdout))
    return rows.head(MAX_ROWS), rows.height > MAX_ROWS


def _seal(db: Connection) -> None:
    """External access is already off, but DuckDB exempts the store's own files from that."""
    db.execute("SET disabled_filesystems = 'LocalFileSystem'; SET lock_configuration = true")


def _on_a_copy(sql: str, most: int, seconds: float) -> pl.DataFrame:
    with scratch() as db:
        with reading() as store:
            listing = "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'core' AND table_name != 'meta'"
            for (table,) in store.execute(listing).fetchall():
                public = store.sql(f"SELECT COLUMNS(lambda name: name NOT IN {_PRIVATE}) FROM core.{table}")
                db.register("copied", public.to_arrow_table())
                db.execute(f"INSERT INTO core.{table} BY NAME FROM copied")
                db.unregister("copied")
        db.execute(f"SET memory_limit = '{MEMORY}'; SET enable_progress_bar = false")
        _seal(db)
        # Started only now, so that a busy machine or a large store does not use up the query's time.
        deadline = threading.Timer(seconds, os._exit, [_TIMED_OUT])
        deadline.daemon = True
        deadline.start()
        if any(one.type == duckdb.StatementType.TRANSACTION for one in db.extract_statements(sql)):
            raise StoreError("It is read-only, so it cannot begin or end a transaction.")
        db.execute("BEGIN TRANSACTION READ ONLY")
        if (found := db.sql(sql)) is None:
            return pl.DataFrame()
        rows: pl.DataFrame = found.limit(most).pl()
        odd = [name for name, kind in rows.schema.items() if kind.is_nested() or kind in (pl.Binary, pl.Object)]
        rows = rows.with_columns(
            pl.Series(name, [None if cell is None else str(cell) for cell in rows[name].to_list()]) for name in odd
        )
    if rows.estimated_size() > MAX_BYTES:
        raise StoreError(f"Its rows take over {MAX_BYTES // 10**6} MB. Select less.")
    return rows


if __name__ == "__main__":
    try:
        table = _on_a_copy(sys.stdin.buffer.read().decode(), int(sys.argv[1]), float(sys.argv[2]))
        sys.stdout.buffer.write(table.write_ipc(None).getvalue())
    except (StoreError, duckdb.Error, pl.exceptions.PolarsError) as error:
        sys.exit(str(error))
