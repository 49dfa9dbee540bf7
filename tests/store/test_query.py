"""What a user's SQL may do. Every file and server here is created by the test."""

import socket

import pytest

import inferdeck
from inferdeck.api.studies import Catalog
from inferdeck.schemas.errors import StoreError
from inferdeck.store import query
from inferdeck.store.database import Database


def test_sql_reaches_no_file_and_no_network_and_cannot_unlock_itself(study, tmp_path):
    study(({}, {"nll": 1}))
    (tmp_path / "private.csv").write_text("a\n1\n")
    store, refusals = Database.in_folder().path, []
    with socket.create_server(("127.0.0.1", 0)) as server:
        for sql in (
            f"FROM '{tmp_path}/private.csv'",
            f"FROM glob('{tmp_path}/*')",
            f"FROM read_blob('{store}')",
            f"COPY (SELECT 1) TO '{store}.wal.recovery' (FORMAT csv)",
            f"ATTACH '{tmp_path}/other.duckdb'",
            f"FROM read_csv('http://127.0.0.1:{server.getsockname()[1]}/a.csv')",
            f"CALL enable_logging(storage = 'file', storage_path = '{tmp_path}/log')",
            f"SET profiling_output = '{tmp_path}/profile'",
            "SET lock_configuration = false",
            "RESET disabled_filesystems",
        ):
            with pytest.raises(StoreError, match="The query failed") as refusal:
                inferdeck.query(sql)
            refusals.append(refusal)  # a traceback that is kept must not keep the store locked
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert {path.name for path in tmp_path.rglob("*")} == {"private.csv", "home", store.name, f"{store.name}.lock"}
    assert study(({}, {"nll": 2})).trials.height == 2


def test_a_query_may_change_harmless_settings(study):
    study(({}, {"nll": 1}))
    sql = "SET threads = 1; SET integer_division = true; SET VARIABLE n = 7; SELECT getvariable('n') / 2"
    assert inferdeck.query(sql).item() == 3


def test_only_the_page_has_a_limit_on_rows(study):
    study(({"arm": "a"}, {"ttft": list(range(1, 6001))}))
    assert inferdeck.query("FROM samples").height == 6000
    rows, is_truncated = Catalog().query_limited("SELECT conditions, value FROM samples ORDER BY value DESC")
    assert (rows.height, is_truncated, rows.row(0)) == (query.MAX_ROWS, True, ("{'arm': 'a'}", 6000))


def test_a_query_from_the_page_cannot_read_originals_or_write(study, tmp_path):
    study(({}, {"nll": 1}))
    assert Catalog().query_limited("SELECT content_zlib FROM core.sources")[0].rows() == [(None,)]
    for sql in ("DROP VIEW results", "COMMIT; DROP VIEW results", f"FROM glob('{tmp_path}/*')"):
        with pytest.raises(StoreError, match="The query failed"):
            Catalog().query_limited(sql)


def test_an_endless_query_is_stopped(monkeypatch):
    monkeypatch.setattr(query, "MAX_SECONDS", 0.2)
    with pytest.raises(StoreError, match="was stopped after"):
        Catalog().query_limited("SELECT sum(hash(range)) FROM range(1000000000000000)")
