"""Name patterns and edited conditions, and how they survive reading a file again."""

import json

import pytest
from ingest_samples import (
    JOIN_OPTIONS,
    WALKTHROUGH,
    points_by_quant,
)

import inferdeck
from inferdeck.api.studies import Catalog
from inferdeck.ingest import overrides
from inferdeck.ingest.detection import read
from inferdeck.ingest.formats.llama_cpp import llama_bench
from inferdeck.schemas.errors import InferdeckError
from inferdeck.schemas.records import Options
from inferdeck.schemas.tables import conditions_of

BENCH = WALKTHROUGH / "tiny-1b-bench-F16.json"


def edit_conditions(changes):
    [row] = Catalog().sources(["s"]).to_dicts()
    source = Catalog().read_stored(row, Options.from_json(row["options"]))
    trials = source.reading.trials
    options = overrides.with_edits(
        source.options, trials, [trial.conditions | change for trial, change in zip(trials, changes, strict=True)]
    )
    Catalog().set_options(row, options)


@pytest.mark.parametrize(
    ("pattern", "path", "named"),
    [
        ("{model}-{_}-{quant}", "/a-b/qwen2.5-3b-ppl-Q4_K_M.log", {"model": "qwen2.5-3b", "quant": "Q4_K_M"}),
        ("{model}-{quant}", "qwen2.5-F16", {"model": "qwen2.5", "quant": "F16"}),
        ("{model}-{quant}", "a-b.json.gz", {"model": "a", "quant": "b"}),
        ("{device}/run_c{concurrency}", "/x/h100/run_c8.json", {"device": "h100", "concurrency": "8"}),
        ("{model}-{quant}", "a-b/plain.log", {}),
        ("{device}/{model}", "plain.log", {}),
        ("{model}-{_}-{quant}", "a-b.log", {}),
    ],
)
def test_a_name_pattern_takes_conditions_from_the_path(pattern, path, named):
    assert overrides.conditions_from_path(overrides.parse_pattern(pattern), path) == named


@pytest.mark.parametrize("pattern", ["model", "{a}{b}", "{a}-{a}", "{a", "{}", "{study}", "{api_key}"])
def test_an_invalid_name_pattern_is_refused(pattern):
    with pytest.raises(InferdeckError):
        overrides.parse_pattern(pattern)


def test_a_name_that_does_not_match_is_read_and_noted(cli):
    reading = json.loads(cli("inspect", BENCH, "--name-pattern", "{a}+{b}", "--json")[1])
    assert "does not match" in reading["notes"][0]
    assert reading["trials"][0]["conditions"]["model"] == "tiny-1b"


def test_edits_stay_with_their_trial_when_a_reader_changes(cli, monkeypatch):
    cli("ingest", BENCH, "--study", "s", "--name-pattern", "{arm}-bench-{_}")
    edit_conditions([{"device": "", "note": "slow"}, {"device": ""}])
    old = llama_bench.read
    monkeypatch.setattr(llama_bench, "read", lambda document: old(document)[::-1])
    monkeypatch.setattr(llama_bench, "VERSION", 2)
    assert cli("reread")[0] == 0
    first, second = map(conditions_of, Catalog().load(["s"]).trials.to_dicts())
    assert (first.get("note"), second["note"], second["prompt_len"], second["arm"]) == (None, "slow", "512", "tiny-1b")
    assert "device" not in first | second
    assert Catalog().sources(["s"])["reader_version"].to_list() == [2]

    before = inferdeck.query("FROM results")
    monkeypatch.setattr(llama_bench, "read", lambda document: old(document)[1:])
    status, _, errors = cli("reread")
    assert (status, "no longer found" in errors) == (1, True)
    assert inferdeck.query("FROM results").equals(before)


def test_reread_adds_options_and_keeps_earlier_ones(cli):
    cli("ingest", WALKTHROUGH, "--set", "site=lab")
    assert cli("reread", "--study", "walkthrough", *JOIN_OPTIONS)[0] == cli("reread")[0] == 0
    assert len(points_by_quant(cli, "walkthrough", "vram_increment", "nll", "--where", "site=lab")) == 4
    assert cli("reread", "--set", "site=all")[0] == 2


def test_the_note_about_a_missing_model_goes_once_the_user_names_it():
    log = b"Final estimate: PPL = 8.0 +/- 0.1\n"
    assert "does not name its model" in read(log).notes[0]
    assert read(log, Options(conditions={"model": "tiny"})).notes == []
