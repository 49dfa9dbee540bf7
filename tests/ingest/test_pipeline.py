import json
import os
import shutil
from pathlib import Path

import pytest

import inferdeck
from inferdeck.ingest import pipeline
from inferdeck.ingest.formats import diffusion
from inferdeck.store import reads, writes

CONVERTED = sorted(path for path in pipeline.EXAMPLES.glob("*/*.json") if path.parent.name != "quantization")
ORIGINALS = Path(__file__).parents[3] / "shared" / "corpus" / "founding"


def ingest(*paths, study=None, conditions=None):
    outcomes = pipeline.ingest(pipeline.find(paths, study), conditions or {})
    return {outcome.name: outcome for outcome in outcomes}


def test_a_folder_is_one_study_and_a_bad_file_stops_nothing(fixtures):
    outcomes = ingest(fixtures, fixtures / "absent.json")
    assert {name for name, one in outcomes.items() if one.status == "refused"} == {"README.md", "absent.json"}
    assert reads.studies().select("study", "sources").rows() == [("fixtures", 6)]
    assert {one.status for one in ingest(fixtures).values()} == {"already there", "refused"}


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


def test_twins_are_kept_and_pointed_out(fixtures, tmp_path):
    shutil.copy(fixtures / "own.txt", tmp_path / "copy.txt")
    shutil.copy(fixtures / "host.txt", tmp_path / "own.txt")
    ingest(fixtures / "own.txt", study="s")
    assert "same bytes as own.txt" in ingest(tmp_path / "copy.txt", study="s")["copy.txt"].detail
    assert "both are kept" in ingest(tmp_path / "own.txt", study="s")["own.txt"].detail
    again = ingest(fixtures / "own.txt", study="s", conditions={"device": "x"})["own.txt"]
    assert (again.status, "`reread` changes" in again.detail) == ("already there", True)


def test_a_file_over_the_limit_is_refused(fixtures, monkeypatch):
    monkeypatch.setattr(pipeline, "MAX_BYTES", 100)
    assert "larger than the limit" in ingest(fixtures / "own.txt")["own.txt"].detail


def test_examples_load_once_and_stay_away():
    pipeline.load_examples()
    studies = reads.studies()
    assert studies["study"][0] == "example-quantization"
    assert studies["example"].all()
    assert studies["credits"].list.len().to_list() == [0, 1, 1, 1, 1]  # the first is our own
    writes.remove(reads.sources(studies["study"].to_list()).select("study", "name", "sha256").rows())
    pipeline.load_examples()
    assert reads.studies().is_empty()


def test_examples_stay_out_of_a_store_in_use(fixtures):
    ingest(fixtures / "own.txt")
    pipeline.load_examples()
    assert reads.studies()["study"].to_list() == ["own"]


@pytest.mark.skipif(not ORIGINALS.is_dir(), reason="the published originals are not part of the project")
@pytest.mark.parametrize("path", CONVERTED, ids=lambda path: path.stem)
def test_an_example_has_its_originals_figures_and_none_of_its_prose(path):
    [original] = ORIGINALS.glob(f"{path.stem}.*")
    assert pipeline.read_file(path, {}).reading.trials == pipeline.read_file(original, {}).reading.trials
    assert not any(note[-40:] in original.read_text() for note in json.loads(path.read_text())["notes"])
