import duckdb
import pytest

import inferdeck
from inferdeck.api.studies import Catalog
from inferdeck.schemas.records import Edit, Options
from inferdeck.store import database, reads
from inferdeck.store.database import Database


@pytest.fixture
def edited(cli, stored, tmp_path):
    """A store with examples, a mapping, a name pattern, a typed condition and an edit of one trial."""
    (tmp_path / "tiny-q4.log").write_text("delta=512\n")
    options = ("--map", "delta=vram_increment:MiB", "--name-pattern", "{model}-{quant}")
    assert cli("ingest", tmp_path / "tiny-q4.log", *options)[0] == 0
    [row] = Catalog().sources(["fixtures"]).filter(name="diffusion.txt").to_dicts()
    source = Catalog().read_stored(row, Options())
    edit = Edit(1, source.reading.trials[1].measurements[0].pointer, {"note": "slow"})
    Catalog().set_options(row, Options({"site": "lab"}, edits=[edit]))


def switch_to_another_store(monkeypatch, tmp_path):
    monkeypatch.setenv("INFERDECK_HOME", str(tmp_path / "elsewhere"))


def test_restore_gives_back_everything_and_edits_survive_a_reread(cli, edited, contents, monkeypatch, tmp_path):
    before = contents()
    assert cli("backup", tmp_path / "all")[0] == 0
    switch_to_another_store(monkeypatch, tmp_path)
    assert "7 restored, 0 already there" in cli("restore", tmp_path / "all")[1]
    assert "0 restored, 7 already there" in cli("restore", tmp_path / "all")[1]
    assert contents() == before
    assert cli("reread")[0] == 0
    assert Catalog().load(["fixtures"]).condition_values["note"] == ["slow"]


def test_a_backup_of_one_study_adds_only_that_study_to_another_store(cli, edited, study, monkeypatch, tmp_path):
    sql = "SELECT * EXCLUDE trial FROM {} WHERE study = 'fixtures' ORDER BY ALL"
    sent = [inferdeck.query(sql.format(view)).rows() for view in ("results", "samples")]
    assert cli("backup", tmp_path / "one", "--study", "fixtures")[0] == 0
    assert b"tiny-q4" not in (tmp_path / "one").read_bytes()
    switch_to_another_store(monkeypatch, tmp_path)
    study(({}, {"ttft": [1, 2]}))
    assert cli("restore", tmp_path / "one")[0] == 0
    assert [inferdeck.query(sql.format(view)).rows() for view in ("results", "samples")] == sent
    assert inferdeck.query("SELECT value FROM samples WHERE study = 's' ORDER BY 1").rows() == [(1,), (2,)]
    assert (reads.mappings(Database.in_folder()), set(Catalog().studies()["study"])) == ({}, {"s", "fixtures"})


def test_restore_keeps_later_edits_unless_it_overwrites(cli, edited, tmp_path):
    cli("backup", tmp_path / "all")
    cli("reread", "--study", "fixtures", "--source", "diffusion.txt", "--set", "site=home")
    assert "keeps its own edits of 1 file, such as fixtures/diffusion.txt" in cli("restore", tmp_path / "all")[1]
    assert Catalog().load(["fixtures"]).condition_values["site"] == ["home"]
    cli("restore", tmp_path / "all", "--overwrite")
    assert Catalog().load(["fixtures"]).condition_values["site"] == ["lab"]
    assert Catalog().studies()["sources"].sum() == 7


@pytest.mark.parametrize("name", ["core.duckdb", "it's a.csv", "md:x"])
def test_a_backup_may_have_any_name(cli, stored, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [cli(command, name)[0] for command in ("backup", "backup", "restore")] == [0, 0, 0]


def test_a_backup_that_has_become_a_store_is_not_overwritten(cli, stored, study, home, tmp_path, monkeypatch):
    other = tmp_path / "elsewhere" / database.FILE_NAME
    other.parent.mkdir()
    cli("backup", other)
    switch_to_another_store(monkeypatch, tmp_path)
    study(({}, {"nll": 1}))
    monkeypatch.setenv("INFERDECK_HOME", str(home))
    assert "not a backup" in cli("backup", other)[2]


def test_reading_again_never_undoes_an_edit_made_meanwhile(cli, stored):
    listed = Catalog().sources(["fixtures"])
    cli("reread", "--study", "fixtures", "--source", "own.txt", "--set", "site=lab")
    outcomes = Catalog().reread(listed, Options())
    assert [outcome.name for outcome in outcomes if "edited it meanwhile" in outcome.detail] == ["own.txt"]
    assert Catalog().load(["fixtures"]).condition_values["site"] == ["lab"]


def test_only_an_earlier_backup_is_overwritten(cli, stored, contents, tmp_path):
    before = contents()
    (tmp_path / "notes").write_text("not a store")
    assert [cli("backup", tmp_path / "b")[0] for _ in range(2)] == [0, 0]
    for file, cause in (
        (tmp_path / "notes", "not a backup"),
        (Database.in_folder().path, "not a backup"),
        (tmp_path / "no" / "b", "Cannot write"),
    ):
        code, _, error = cli("backup", file)
        assert (code, cause in error) == (1, True)
    assert ((tmp_path / "notes").read_text(), contents()) == ("not a store", before)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "home", "notes"]


@pytest.mark.parametrize(
    "cause", ["no file", "damaged", "Cannot restore", "not an Inferdeck backup", "Upgrade Inferdeck", "itself"]
)
def test_a_bad_backup_is_refused_and_changes_nothing(cli, stored, study, contents, cause, tmp_path):
    file = tmp_path / "b.csv"
    cli("backup", file)
    cli("remove", "--study", "fixtures")
    study(({}, {"nll": 1}))
    if cause == "damaged":
        file.write_text("a,b\n1,2\n")
    elif cause == "Cannot restore":
        file.write_bytes(file.read_bytes()[:20_000])
    elif cause in ("not an Inferdeck backup", "Upgrade Inferdeck"):
        with duckdb.connect(file.rename(tmp_path / "b.duckdb")) as db:
            db.execute("UPDATE core.meta SET value = '99'" if "Upgrade" in cause else "DROP SCHEMA core CASCADE")
        file = tmp_path / "b.duckdb"
    else:
        file = Database.in_folder().path if cause == "itself" else tmp_path / "absent"
    before = contents()
    code, _, error = cli("restore", file)
    assert (code, cause in error, contents()) == (1, True, before), error
