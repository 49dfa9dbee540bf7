"""Samples of every format that are cut, mangled, re-encoded or stretched are read or refused, and never crash."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ingest_samples import (
    SAMPLES,
    read_or_refused,
    zipped,
)

ENCODINGS = [
    bytes,
    lambda content: gzip.compress(content, mtime=0),
    lambda content: zipped(("a", content)),
    lambda content: content.replace(b"\n", b"\r\n"),
    lambda content: content.decode(errors="replace").encode("utf-16"),
    lambda content: content.decode(errors="replace").encode("cp1252", errors="replace"),
]
JUNK = st.binary(max_size=3) | st.sampled_from([b"-", b"e999", b"NaN", b"0", b'"', b"null", b"[]", b",", b"|", b"\n"])


def json_paths(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from json_paths(value[key], (*path, key))


@pytest.mark.parametrize("name", ["planner", "host", "phone", "own"])
def test_a_field_of_the_wrong_type_gives_a_reading_or_a_refusal(fixtures, name):
    text = (fixtures / f"{name}.txt").read_text()
    for *path, last in list(json_paths(json.loads(text)))[1:]:
        for wrong in (None, "", "x", [], [[]], {}, {"a": 1}, True, -1, 1.7e308, 10**400, float("nan")):
            parent = data = json.loads(text)
            for key in path:
                parent = parent[key]
            parent[last] = wrong
            read_or_refused(json.dumps(data).encode())


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=60)
@given(data=st.data())
def test_any_damage_gives_a_reading_or_a_refusal(name, data):
    def mangled(content):
        start = data.draw(st.integers(0, len(content)))
        end = data.draw(st.just(start) | st.integers(start, start + 8) | st.integers(start, len(content)))
        return content[:start] + data.draw(JUNK) + content[end:]

    content = data.draw(st.sampled_from(ENCODINGS))(mangled(mangled(SAMPLES[name])))
    read_or_refused(mangled(content) if data.draw(st.integers(0, 3)) == 3 else content)


@pytest.mark.slow
def test_a_long_line_is_read_or_refused():
    """Reading must stay linear in a line's length. A regex cannot be interrupted, so a child process does it."""
    script = Path(__file__).with_name("read_long_lines.py")
    child = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert child.returncode == 0, f"The last cases:\n{child.stdout[-200:]}\n{child.stderr}"
    assert all(name in child.stdout for name in SAMPLES)
