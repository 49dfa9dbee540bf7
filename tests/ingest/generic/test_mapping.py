"""Guessed, typed and remembered field mappings."""

import pytest
from ingest_samples import (
    query_column,
    read_trials,
)

from inferdeck.ingest.detection import read
from inferdeck.schemas.errors import RefusedError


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
