import gzip
from pathlib import Path

import pytest

import inferdeck
from inferdeck.store.database import Database


@pytest.fixture
def stored(fixtures):
    inferdeck.Store().ingest(sorted(fixtures.glob("*.txt")), "fixtures")


@pytest.fixture
def released(home):
    """released(1) replaces the test's store with one written at schema version 1."""

    def place(version):
        home.mkdir(exist_ok=True)
        packed = Path(__file__).parent / "released" / f"schema-{version}.duckdb.gz"
        Database.in_folder().path.write_bytes(gzip.decompress(packed.read_bytes()))

    return place


@pytest.fixture
def contents():
    """contents() returns every row of every table, except the store's metadata."""
    tables = ("sources", "trials", "measurements", "series", "samples", "mappings")
    return lambda: {table: inferdeck.query(f"FROM core.{table} ORDER BY ALL").rows() for table in tables}
