"""The same file, saved another way, reads the same or is refused with the cause."""

import pytest

from inferdeck.ingest.detection import read
from inferdeck.schemas.errors import RefusedError
from inferdeck.schemas.records import Source
from inferdeck.store import reads

NAMES = ["planner", "host", "phone", "diffusion", "atlas", "own"]
WAYS = {
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "after a log rotation": lambda text: bytes(4096) + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", NAMES)
def test_saved_another_way(fixtures, name, way):
    text = (fixtures / f"{name}.txt").read_text()
    assert read(WAYS[way](text)) == read(text.encode())


def test_windows_1252_is_read_and_noted(fixtures):
    reading = read((fixtures / "own.txt").read_text().replace("tiny", "café").encode("cp1252"))
    assert reading.trials[0].conditions["model"] == "café"
    assert "Windows-1252" in reading.notes[0]


def test_half_a_surrogate_pair_can_be_stored(fixtures):
    content = (fixtures / "own.txt").read_bytes().replace(b"tiny", rb"a\ud800")
    assert reads.results_of(Source("s", "f", content, read(content)))["conditions"][0]["model"] == "a?"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "empty"),
        (b"pub struct Runtime { pub step_ms: f64 }\nPrints a line a step if DIAG=1.", "holds no measurements"),
        (b'{"name": "x"}', "no known format"),
        (b'{"hidden_size": 4096, "rms_norm_eps": 1e-5}', "map it: --map"),
        (b"Q4_0\t1900\nQ8_0\t3200\n", "no header"),
        (b'{"format": "inferdeck.result/1",\n "trials": [{"cond', "Line 2, column 14: the JSON ends early"),
        (b'{"a": 1 "b": 2}', "broken JSON"),
        (b"[" * 100_000, "nested too deeply"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        (b"PK\x03\x04 and no more", "archive is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(content, cause):
    with pytest.raises(RefusedError, match=cause):
        read(content)
