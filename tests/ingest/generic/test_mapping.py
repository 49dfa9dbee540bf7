"""Guessed, typed and remembered field mappings."""

import pytest
from ingest_samples import (
    query_column,
    read_trials,
    values_of,
)

from inferdeck.ingest.detection import read
from inferdeck.ingest.generic.mapping import parse_mapping
from inferdeck.schemas.errors import RefusedError
from inferdeck.schemas.records import Options
from inferdeck.store.database import Database


def read_notes(text):
    return " ".join(read(text.encode()).notes)


def test_a_mapping_is_remembered_for_files_with_the_same_fields(cli, tmp_path):
    for name, text in {"a": "t=1\nppl=5", "b": "PPL=6\nt=2", "c": "t=3\nnll=1"}.items():
        (tmp_path / name).write_text(text)
    assert "did nothing for gone" in cli("ingest", tmp_path / "a", "--map", "t=ttft:s", "--map", "gone=nll")[2]
    cli("ingest", tmp_path / "b", tmp_path / "c")
    assert query_column("SELECT value FROM results WHERE metric = 'ttft' ORDER BY 1") == [1000, 2000]
    assert "remembered" in cli("inspect", tmp_path / "b")[1]
    assert cli("inspect", tmp_path / "a", "--map", "t=ttft:MiB")[0] == 2


def test_every_assumption_is_noted():
    assert "--map 'ttft=ttft:UNIT'" in read_notes("ttft=0.2")
    assert "1,000,000 bytes" in read_notes("model_size_mb=5")
    assert "another field may be ttft too" in read_notes("ttft_ms=200\nttft_s=0.3")
    assert "decimal point" in read_notes("model;ttft_ms\na;1.234\n")
    with pytest.raises(RefusedError, match="Line 2: 1,234 may have decimals or thousands"):
        read(b"model;ttft_ms\na;1,234\n")


def test_the_users_mapping_overrides_the_guess():
    text = "gpu,t,ppl,n\nx,2,5,0.5\n"
    mapping = ("T=ttft:p99:s", "ppl=ignore", "n=condition:dropout", "gpu=condition")
    assert read_trials(text, *mapping) == [({"gpu": "x", "dropout": "0.5"}, {"ttft:p99": 2000})]
    assert read_trials("size=2 MB", "size=model_bytes:MiB") == [({}, {"model_bytes": 2e6})]
    with pytest.raises(RefusedError, match="t needs a unit"):
        read_trials(text, "t=ttft")
    with pytest.raises(RefusedError, match="t and n are both mapped to ttft"):
        read_trials(text, "t=ttft:s", "n=ttft:s")


def test_a_unit_in_a_cell_wins_over_a_remembered_one():
    remembered = {"first": "ttft:s", "size": "vram_used:GB"}
    [trial] = read(b"model,first,size\na,85 ms,900 MB\n", lookup=lambda shape: remembered).trials
    assert values_of(trial) == {"ttft": 85, "vram_used": 9e8}


def test_a_heading_leaves_the_shape_and_a_stored_mapping_as_they_were():
    table = "| batch | a | b |\n|-|-|-|\n| 1 | 2.5 | 3.5 |\n| 2 | 4.5 | 5.5 |\n"
    assert read_trials(f"## TTFT (ms)\n{table}", "a=tpot:ms", "b=ignore")[0] == ({"batch_size": "1"}, {"tpot": 2.5})
    table = "quant,ttft_ms\nint8,5\n"
    assert read(f"A\n{table}\nB\n{table}".encode()).layout.shape == read(table.encode()).layout.shape


def test_only_assumptions_that_could_change_a_decision_are_caveats():
    def caveats(text, *mapping):
        [trial] = read(text.encode(), Options(mapping=parse_mapping(mapping))).trials
        return {caveat.kind: caveat.metrics for caveat in trial.caveats}

    assert caveats("m,latency_ms,peak_vram_gib,gen tok/s\na,1,2,3\n") == {}
    assert caveats("m,vram_gb,ttft_ms,ms/token\na,1,~2,3\n") == {
        "assumed unit": ["vram_used"],
        "estimate": ["ttft"],
        "assumed metric": ["tpot"],
    }
    assert caveats("m,vram_gb\na,1\n", "vram_gb=vram_used:GiB") == {}


def test_a_mapping_that_an_older_reader_remembered_under_another_shape_still_applies(cli, tmp_path):
    for name, delta in {"old": 12, "new": 13}.items():
        (tmp_path / name).write_text(f"q=a, mem delta={delta}, ttft_ms=5\n")
    cli("ingest", tmp_path / "old", "--map", "delta=vram_increment:MiB")
    with Database.in_folder().writing() as db:
        db.execute(
            "UPDATE core.mappings SET shape = 'of the last words', mapping = ?", ['{"delta": "vram_increment:MiB"}']
        )
    assert "vram_increment" not in cli("inspect", tmp_path / "new")[1]
    with Database.in_folder().writing() as db:
        db.execute("UPDATE core.sources SET reader_version = 1, options = replace(options, 'mem delta', 'delta')")
    cli("ingest", tmp_path / "new")
    assert query_column("SELECT value / 2^20 FROM results WHERE metric = 'vram_increment' ORDER BY 1") == [12, 13]
