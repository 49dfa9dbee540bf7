import os
import shutil

import inferdeck
from inferdeck.api.studies import Catalog
from inferdeck.ingest import files
from inferdeck.ingest.formats import diffusion
from inferdeck.schemas.records import Options


def ingest(*paths, study=None, conditions=None):
    outcomes = Catalog().ingest(files.find(paths, study), Options(conditions or {}))
    return {outcome.name: outcome for outcome in outcomes}


def test_a_folder_is_one_study_and_a_bad_file_stops_nothing(fixtures):
    outcomes = ingest(fixtures, fixtures / "absent.json")
    assert {name for name, one in outcomes.items() if one.status == "refused"} == {"absent.json"}
    assert Catalog().studies().select("study", "sources").rows() == [("fixtures", 6)]
    assert {one.status for one in ingest(fixtures).values()} == {"already there", "skipped"}


def test_a_file_that_is_bad_half_way_leaves_nothing(fixtures, tmp_path):
    (tmp_path / "bad.json").write_text((fixtures / "own.txt").read_text().replace("2.75", '"high"'))
    ingest(tmp_path / "bad.json", fixtures / "phone.txt")
    assert inferdeck.query("SELECT DISTINCT source FROM results").rows() == [("phone.txt",)]


def test_a_reader_that_crashes_costs_only_its_file(fixtures, monkeypatch):
    monkeypatch.setattr(diffusion, "read", lambda document: 1 / 0)
    outcomes = ingest(fixtures)
    assert "bug in Inferdeck" in outcomes["diffusion.txt"].detail
    assert outcomes["own.txt"].status == "added"


def test_a_walk_passes_over_the_store_hidden_files_and_pipes(fixtures, home):
    ingest(fixtures / "own.txt")
    (home / ".git").mkdir()
    (home / "night").mkdir()
    for name in (".git/a", "night/b"):
        shutil.copy(fixtures / "own.txt", home / name)
    if hasattr(os, "mkfifo"):
        os.mkfifo(home / "pipe")
    assert list(ingest(home)) == ["night/b"]


def test_a_copy_and_a_second_file_of_one_name_are_kept_and_reported(fixtures, tmp_path):
    shutil.copy(fixtures / "own.txt", tmp_path / "copy.txt")
    shutil.copy(fixtures / "host.txt", tmp_path / "own.txt")
    ingest(fixtures / "own.txt", study="s")
    assert "same bytes as own.txt. The two count once" in ingest(tmp_path / "copy.txt", study="s")["copy.txt"].detail
    assert "both are kept" in ingest(tmp_path / "own.txt", study="s")["own.txt"].detail
    again = ingest(fixtures / "own.txt", study="s", conditions={"device": "x"})["own.txt"]
    assert (again.status, "`reread` changes" in again.detail) == ("already there", True)


def test_a_file_over_the_limit_is_refused(fixtures, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 100)
    assert "larger than the limit" in ingest(fixtures / "own.txt")["own.txt"].detail


def test_examples_load_once_and_stay_away():
    Catalog().load_examples()
    studies = Catalog().studies()
    assert studies["example"].all()
    assert studies["credits"].list.len().to_list() == [1, 1, 0, 0, 1, 1, 1, 1]  # our own runs on a CPU need none
    Catalog().remove(Catalog().sources(studies["study"].to_list()))
    Catalog().load_examples()
    assert Catalog().studies().is_empty()


def test_examples_stay_out_of_a_store_in_use(fixtures):
    ingest(fixtures / "own.txt")
    Catalog().load_examples()
    assert Catalog().studies()["study"].to_list() == ["own"]
