"""Files beyond the limits."""

import gzip
import json
import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest
from ingest_samples import (
    SAMPLES,
)

from inferdeck.ingest import limits
from inferdeck.ingest.detection import read
from inferdeck.ingest.parsing import tables
from inferdeck.schemas.errors import RefusedError

OWN_FORMAT = '{"format": "inferdeck.result/1", "trials": [%s]}'


def test_brackets_and_commas_in_strings_count_toward_no_limit(monkeypatch):
    for name in ("CONTAINERS", "VALUES"):
        monkeypatch.setattr(limits, name, replace(getattr(limits, name), maximum=50))
    assert read(json.dumps({"ttft_ms": 1, "response": '{[a, \\"' * 10 + "{[," * 60}).encode()).trials


def test_an_overlong_line_is_skipped_and_the_rest_is_read():
    reading = read(b"." * (limits.MAX_LINE + 1) + b"\n" + SAMPLES["llama-perplexity.log"])
    assert reading.trials[0].measurements
    assert "Line 1 is over the limit of 1,000,000 characters, so it was skipped." in reading.notes
    with pytest.raises(RefusedError, match="Line 1 is over the limit"):
        read(b"." * (limits.MAX_LINE + 1))


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("NESTING", '{"a": ' * 120 + "1" + "}" * 120),
        ("TRIALS", OWN_FORMAT % ", ".join(['{"status": "oom"}'] * 101)),
        ("TRIALS", '{"completed": 1, "duration": 1, "total_input_tokens": 1}\n' * 101),
        ("TRIALS", "model,ppl\n" + "a,2.5\n" * 101),
        ("CELLS", "model,ppl\n" + "a,2.5\n" * 60),
        ("CELLS", json.dumps({"a": "x", "b": "y", "rows": [{"ppl": 2.5}] * 40})),
        ("NAMES", json.dumps({f"t{index}_ms": 1.5 for index in range(101)})),
        ("NAMES", OWN_FORMAT % json.dumps({"status": "oom", "conditions": {f"k{index}": 1 for index in range(101)}})),
    ],
    ids=lambda value: value[:12],
)
def test_each_limit_is_named(monkeypatch, limit, content):
    monkeypatch.setattr(limits, limit, lower := replace(getattr(limits, limit), maximum=100))
    with pytest.raises(RefusedError, match=f"limit of 100 {lower.noun}"):
        read(content.encode())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_small_files_that_would_fill_the_memory_are_refused_under_a_cap(tmp_path):
    bombs = {
        "500 MiB": gzip.compress(bytes(2**24)) * 200,
        "lines": gzip.compress(b"a\n" * 2**23) * 8,
        "JSON objects and arrays": gzip.compress(b'[{"a": 1}') + gzip.compress(b",{}" * 2**22) * 6,
        "values": gzip.compress(b'{"ttft_ms": [0') + gzip.compress(b",0.1" * 2**22) * 10,
        "levels of JSON": b'{"a": ' * 100_000,
    }
    for index, content in enumerate(bombs.values()):
        (tmp_path / f"{index}.gz").write_bytes(content)
    pl.select(ttft_ms=pl.repeat(1.5, 20_000_000)).write_parquet(tmp_path / "9.parquet")
    cap = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)); "
    command = [sys.executable, "-c", f"{cap}from inferdeck.cli.main import main; main()", "ingest", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    for line, cause in zip(done.stderr.splitlines(), [*bombs, "cells"], strict=True):
        assert "limit of" in line and cause in line


def test_too_many_cells_are_refused_before_the_table_is_split(monkeypatch):
    monkeypatch.setattr(limits, "CELLS", replace(limits.CELLS, maximum=10_000))
    split = []
    monkeypatch.setattr(tables, "split_cells", lambda line, delimiter: split.append(line) or line.split(delimiter))
    with pytest.raises(RefusedError, match="limit of 10,000 cells"):
        read(b"model,ppl\n" + b"a,2.5\n" * 5000)
    assert len(split) < 1000
