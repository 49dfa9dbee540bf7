"""A file reads the same in any encoding and with any line ends."""

import pytest

from inferdeck.ingest.detection import read

FIXTURE_NAMES = ["planner", "host", "phone", "diffusion", "atlas", "own"]
FILE_ENCODINGS = {
    "utf-8 with a BOM": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 with no BOM": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "after a log rotation": lambda text: bytes(4096) + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("encoding", FILE_ENCODINGS)
@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_encoding_and_line_ends_do_not_change_the_reading(fixtures, name, encoding):
    text = (fixtures / f"{name}.txt").read_text()
    assert read(FILE_ENCODINGS[encoding](text)) == read(text.encode())


def test_windows_1252_is_read_and_noted(fixtures):
    reading = read((fixtures / "own.txt").read_text().replace("tiny", "café").encode("cp1252"))
    assert reading.trials[0].conditions["model"] == "café"
    assert "Windows-1252" in reading.notes[0]
