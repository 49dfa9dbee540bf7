"""Files beyond the limits, and samples of every format cut, mangled, re-encoded and stretched."""

import gzip
import io
import json
import random
import re
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from inferdeck.ingest import limits
from inferdeck.ingest.detection import read
from inferdeck.ingest.formats import READERS
from inferdeck.schemas.errors import RefusedError
from inferdeck.schemas.records import Source
from inferdeck.schemas.result import as_document
from inferdeck.store import reads

FOLDERS = Path(__file__).parent / "tools", Path(__file__).parents[1] / "fixtures"
SAMPLES = {
    path.name: path.read_bytes() for folder in FOLDERS for path in sorted(folder.iterdir()) if path.stem != "README"
}
SAMPLES["rows.parquet"] = (pl.DataFrame({"ttft_ms": [1.5, 2.5]}).write_parquet(file := io.BytesIO()), file.getvalue())[
    1
]
OWN = '{"format": "inferdeck.result/1", "trials": [%s]}'


def zipped(*members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members:
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


ENCODINGS = [
    bytes,
    lambda content: gzip.compress(content, mtime=0),
    lambda content: zipped(("a", content)),
    lambda content: content.replace(b"\n", b"\r\n"),
    lambda content: content.decode(errors="replace").encode("utf-16"),
    lambda content: content.decode(errors="replace").encode("cp1252", errors="replace"),
]
JUNK = some.binary(max_size=3) | some.sampled_from(
    [b"-", b"e999", b"NaN", b"0", b'"', b"null", b"[]", b",", b"|", b"\n"]
)


def places(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*path, key))


def read_or_refused(content):
    try:
        reading = read(content)
    except RefusedError as error:
        assert str(error)
    else:
        assert json.loads(json.dumps(as_document(reading), allow_nan=False, ensure_ascii=False).encode())["trials"]


@pytest.mark.parametrize("name", ["planner", "host", "phone", "own"])
def test_any_field_of_any_type(fixtures, name):
    text = (fixtures / f"{name}.txt").read_text()
    for *path, last in list(places(json.loads(text)))[1:]:
        for wrong in (None, "", "x", [], [[]], {}, {"a": 1}, True, -1, 1.7e308, 10**400, float("nan")):
            parent = data = json.loads(text)
            for key in path:
                parent = parent[key]
            parent[last] = wrong
            read_or_refused(json.dumps(data).encode())


def test_every_format_has_a_sample():
    found = {name for content in SAMPLES.values() for name in read(content).reader.split(" + ")}
    assert found == {"inferred", *(reader.NAME for reader in READERS)}


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=60)
@given(data=some.data())
def test_any_damage_gives_a_reading_or_a_refusal(name, data):
    def mangled(content):
        start = data.draw(some.integers(0, len(content)))
        end = data.draw(some.just(start) | some.integers(start, start + 8) | some.integers(start, len(content)))
        return content[:start] + data.draw(JUNK) + content[end:]

    content = data.draw(some.sampled_from(ENCODINGS))(mangled(mangled(SAMPLES[name])))
    read_or_refused(mangled(content) if data.draw(some.integers(0, 3)) == 3 else content)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_sample_is_stored_as_it_was_read(name):
    reading = read(SAMPLES[name])
    stored = reads.results_of(Source("s", name, b"", reading)).drop_nulls("metric")
    assert sorted(stored["value"]) == sorted(one.value for trial in reading.trials for one in trial.measurements)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_long_line_is_read_or_refused(name):
    """Work that grew with the square of these lines would take hours."""
    content, draw = SAMPLES[name], random.Random(name)
    for unit in (b" ", b"1", b"a", b"1,", b"a=", b"[", None):
        place = draw.choice([found.start() for found in re.finditer(rb"\b", content)])
        unit = unit or content[max(0, place - 20) : place].replace(b"\n", b" ") or b"x"
        read_or_refused(content[:place] + unit * (200_000 // len(unit)) + content[place:])


def test_marks_in_quotes_count_toward_no_limit(monkeypatch):
    for name in ("CONTAINERS", "VALUES"):
        monkeypatch.setattr(limits, name, replace(getattr(limits, name), maximum=50))
    assert read(json.dumps({"ttft_ms": 1, "response": '{[a, \\"' * 10 + "{[," * 60}).encode()).trials


def test_an_overlong_line_costs_only_itself():
    reading = read(b"." * (limits.MAX_LINE + 1) + b"\n" + SAMPLES["llama-perplexity.log"])
    assert reading.trials[0].measurements
    assert "Line 1 is over the limit of 1,000,000 characters, so it was skipped." in reading.notes
    with pytest.raises(RefusedError, match="Line 1 is over the limit"):
        read(b"." * (limits.MAX_LINE + 1))


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("NESTING", '{"a": ' * 120 + "1" + "}" * 120),
        ("TRIALS", OWN % ", ".join(['{"status": "oom"}'] * 101)),
        ("TRIALS", '{"completed": 1, "duration": 1, "total_input_tokens": 1}\n' * 101),
        ("TRIALS", "model,ppl\n" + "a,2.5\n" * 101),
        ("CELLS", "model,ppl\n" + "a,2.5\n" * 60),
        ("CELLS", json.dumps({"a": "x", "b": "y", "rows": [{"ppl": 2.5}] * 40})),
        ("NAMES", json.dumps({f"t{index}_ms": 1.5 for index in range(101)})),
        ("NAMES", OWN % json.dumps({"status": "oom", "conditions": {f"k{index}": 1 for index in range(101)}})),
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


def test_members_of_an_archive_never_reach_the_disk(cli, tmp_path, monkeypatch):
    (work := tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(work)
    names, content = ["../up.json", str(tmp_path / "absolute.json"), "plain.json"], SAMPLES["vllm.json"]
    Path("x.zip").write_bytes(zipped(*((name, content) for name in names)))
    with tarfile.open("x.tar", "w") as archive:
        link = tarfile.TarInfo("link.json")
        link.type, link.linkname = tarfile.SYMTYPE, str(FOLDERS[0] / "vllm.json")
        archive.addfile(link)
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    cli("ingest", ".")
    assert {path.name for path in tmp_path.rglob("*") if path.is_file() and path.parent.name != "home"} == {
        "x.zip",
        "x.tar",
    }
    stored = {Path(name).name for name in reads.sources(["b"])["name"]}
    assert stored == {"absolute.json", "plain.json"}
