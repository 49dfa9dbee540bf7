import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import inferdeck
from inferdeck.api.studies import Catalog
from inferdeck.schemas.errors import StoreError
from inferdeck.schemas.records import Reading, Source, Trial
from inferdeck.store import database, migrations, reads
from inferdeck.store.database import Database


def test_the_views_have_their_documented_columns_even_before_a_store_exists(home):
    trial_columns = ["study", "source", "trial", "conditions"]
    result_columns = ["status", "metric", "stat", "value", "unit", "origin", "pointer", "raw", "raw_unit", "basis"]
    assert inferdeck.query("FROM results").columns == trial_columns + result_columns
    sample_columns = ["kind", "position", "metric", "value", "labels", "pointer", "basis"]
    assert inferdeck.query("FROM samples").columns == trial_columns + sample_columns
    assert not home.exists()


def test_each_sample_has_its_own_pointer(stored):
    sql = """SELECT value, pointer FROM samples WHERE metric IN ('ttft', 'step_time')
             AND (labels['reuse'] = 'hit' OR labels['turn'] = '2' OR conditions['mode'] = 'graph') ORDER BY 1"""
    assert inferdeck.query(sql).rows() == [
        (60, "line 6"),
        (150.5, "/trials/0/series/0/values/ttft/2"),
        (180.5, "/0/samples/1/firstCallbackMs"),
    ]


def test_a_failed_trial_with_no_measurements_has_a_row(study):
    study(({"model": "a"}, {}, {"status": "oom"}))
    assert inferdeck.query("SELECT status, metric FROM results").rows() == [("oom", None)]


def test_read_gives_the_rows_that_ingest_would(fixtures):
    frame = inferdeck.read(fixtures / "planner.txt")
    assert Catalog().studies().is_empty()
    inferdeck.Store().ingest(fixtures / "planner.txt")
    assert frame.to_dicts() == inferdeck.query("FROM results ORDER BY trial, metric, stat").to_dicts()


@pytest.mark.parametrize("sql", ["DROP VIEW results", "DELETE FROM core.sources", "COPY (FROM results) TO '{}'"])
def test_a_query_changes_nothing(stored, sql, tmp_path):
    with pytest.raises(StoreError, match="The query failed"):
        inferdeck.query(sql.format(tmp_path / "out.csv"))
    assert inferdeck.query("SELECT count(DISTINCT source) FROM results").item() == 6
    assert not (tmp_path / "out.csv").exists()


def test_the_original_comes_back_byte_for_byte(stored, fixtures):
    for name, sha256 in Catalog().sources(["fixtures"]).select("name", "sha256").rows():
        assert Catalog().original(sha256) == (fixtures / name).read_bytes()


def test_each_of_many_originals_comes_back_under_its_own_name():
    rng = random.Random(0)
    reading = Reading("inferdeck", 1, [Trial({}, "oom")], [])
    contents = {str(index): rng.randbytes(17 * 2**20 if index == 7 else 500) for index in range(5000)}
    Catalog().add([Source("s", name, content, reading) for name, content in contents.items()])
    hashes = dict(Catalog().sources(["s"]).select("name", "sha256").rows())
    originals = reads.originals(Database.in_folder(), list(hashes.values()))
    assert [name for name, content in contents.items() if originals[hashes[name]] != content] == []


def test_removing_a_source_takes_all_its_rows_and_no_others(stored):
    kept = inferdeck.query("FROM samples WHERE source = 'atlas.txt' ORDER BY ALL").to_dicts()
    sources = Catalog().sources(["fixtures"])
    Catalog().remove(sources[1:])
    assert inferdeck.query("FROM samples ORDER BY ALL").to_dicts() == kept
    Catalog().remove(sources[:1])
    for table in ("sources", "trials", "measurements", "series", "samples"):
        assert inferdeck.query(f"FROM core.{table}").is_empty()


def test_renaming_never_merges(stored, study):
    study(({}, {"nll": 1}))
    with pytest.raises(StoreError, match="exists already"):
        Catalog().rename_study("s", "fixtures")
    Catalog().rename_study("s", "it's new")
    assert set(Catalog().studies()["study"]) == {"fixtures", "it's new"}


def test_a_failed_write_changes_nothing(stored):
    with pytest.raises(RuntimeError), Database.in_folder().writing() as db:
        db.execute("DELETE FROM core.sources")
        raise RuntimeError
    assert Catalog().studies()["sources"].item() == 6


def test_an_older_store_is_migrated_on_first_read(stored, monkeypatch):
    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, "ALTER TABLE core.sources ADD later INT DEFAULT 7"])
    assert inferdeck.query("SELECT sum(later) FROM core.sources").item() == 42


def test_a_failed_migration_leaves_the_older_store(stored, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "STEPS", [*migrations.STEPS, "DROP VIEW results", "not sql"])
        with pytest.raises(StoreError):
            reads.studies(Database.in_folder())
    assert inferdeck.query("FROM results").height


def test_a_newer_store_is_refused_unchanged(stored):
    with duckdb.connect(Database.in_folder().path) as db:
        db.execute("UPDATE core.meta SET value = '99' WHERE key = 'version'")
    before = Database.in_folder().path.read_bytes()
    for use in (Catalog().studies, lambda: Catalog().rename_study("fixtures", "b")):
        with pytest.raises(StoreError, match="Upgrade Inferdeck"):
            use()
    assert Database.in_folder().path.read_bytes() == before


def test_a_store_held_by_a_notebook_is_explained(stored, monkeypatch):
    monkeypatch.setattr(database, "OTHER_PROGRAM_WAIT_S", 0.1)
    hold = "import duckdb, sys; db = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); input()"
    command = [sys.executable, "-c", hold, Database.in_folder().path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as notebook:
        notebook.stdout.readline()
        with pytest.raises(StoreError, match="Another program has the store open"):
            Catalog().rename_study("fixtures", "b")
        notebook.communicate(b"\n")


def test_processes_and_threads_share_a_new_store(fixtures):
    command = [sys.executable, "-c", "from inferdeck.cli.main import main; main()", "ingest", fixtures / "own.txt"]
    writers = [subprocess.Popen([*command, "--study", name], stdout=subprocess.DEVNULL) for name in "aabb"]

    def browse(_):
        while any(writer.poll() is None for writer in writers):
            assert set(Catalog().studies()["trials"]) <= {2}

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(browse, range(2)))
    assert [writer.returncode for writer in writers] == [0] * 4
    assert sorted(Catalog().studies().select("study", "sources").rows()) == [("a", 1), ("b", 1)]
