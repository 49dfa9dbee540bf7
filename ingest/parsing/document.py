"""Turns a file into clean text, handling compression, encodings, line ends and terminal colours for every reader."""

import codecs
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from ...schemas.errors import NoResultsError, RefusedError
from ...schemas.notes import SkippedLineNote
from ...schemas.units import plural
from .. import limits
from . import archives, conversions, json_scan, numbers, tables

_BYTE_ORDER_MARKS = (  # UTF-32's mark begins with UTF-16's, so it goes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONVERSIONS = {"yaml": conversions.yaml_as_json, "yml": conversions.yaml_as_json, "toml": conversions.toml_as_json}
_ANSI = re.compile(r"\x1b(?:\[[0-9;:?]*[A-Za-z]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([AB0])")
_TIMESTAMP = re.compile(r"^(?:\d{4}-\d\d-\d\dT[\d:.]+Z|\[\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\])(?: |$)", re.MULTILINE)
_FULL_WIDTH = re.compile("[\\u00a0\\uff0e\\uff10-\\uff19\\uff21-\\uff3a\\uff41-\\uff5a]")  # spaces, digits and letters
_NUMBER_WITH_SEPARATOR = re.compile(r"(?<![\w.,])\d+(?:[.,]\d+)+(?![\w.,]*\d)")


@lru_cache(maxsize=4096)
def normalise_key(key: str) -> str:
    """Normalise a key or a column name, so that letter case and spaces do not matter."""
    return key.strip().lower().replace(" ", "_")


class JsonObject(NamedTuple):
    line: int  # where the outermost JSON value starts
    array_index: int | None  # its index, if that value is an array
    value: dict[str, Any]


class Document:
    """The text of a file, the JSON and the tables in it, and the notes that readers make about it."""

    def __init__(self, content: bytes, name: str = "") -> None:
        self.suffix = name.lower().removesuffix(".gz").rpartition(".")[2]  # it chooses the parser of YAML and TOML
        self.notes: list[str] = []
        self.credit: str | None = None
        self.text = _clean(self._decode(archives.unpack(content, self.note)))
        if convert := _CONVERSIONS.get(self.suffix):
            self.text = convert(self.text)

    def note(self, text: str) -> None:
        self.notes.append(text)

    def note_skipped(self, lines: Sequence[int], noun: str) -> None:
        """Note the lines that began like a row, step or block but could not be read."""
        if lines:
            listed = ", ".join(map(str, lines[:10])) + (" and more" if len(lines) > 10 else "")
            self.note(f"Skipped {plural(len(lines), noun)}, cut off or malformed: line {listed}.")

    def mentions(self, *phrases: str) -> bool:
        """Whether the file is a log, not pure JSON, that contains one of these lower-case phrases."""
        return not self.scan.only_json and any(phrase in self._lower for phrase in phrases)

    @cached_property
    def lines(self) -> list[str]:
        """The lines of the text. A line over the length limit is replaced by an empty one."""
        lines = self.text.split("\n")
        if len(self.text) > limits.MAX_LINE:
            json_lines = {line for line, _ in self.scan.values}
            for index in (index for index, line in enumerate(lines) if len(line) > limits.MAX_LINE):
                lines[index] = ""
                if index + 1 not in json_lines and not self.scan.only_json:
                    limit = f"the limit of {limits.MAX_LINE:,} characters"
                    self.note(SkippedLineNote(f"Line {index + 1} is over {limit}, so it was skipped."))
        return lines

    @cached_property
    def scan(self) -> json_scan.Scan:
        return json_scan.scan(self.text)

    @cached_property
    def json(self) -> Any:
        """The file's JSON value if it has exactly one, even among log lines. Otherwise None."""
        values = self.scan.values
        return values[0][1] if len(values) == 1 else None

    @cached_property
    def objects(self) -> list[JsonObject]:
        """The outermost JSON objects, and the objects in an outermost array."""
        objects = []
        for line, value in self.scan.values:
            if isinstance(value, dict):
                objects.append(JsonObject(line, None, value))
            elif isinstance(value, list):
                objects += [JsonObject(line, index, row) for index, row in enumerate(value) if isinstance(row, dict)]
        return objects

    @cached_property
    def keys(self) -> set[str]:
        """The folded keys of all `objects`. Most readers can reject the file by these alone."""
        return set(map(normalise_key, set().union(*(entry.value for entry in self.objects))))

    @cached_property
    def tables(self) -> list[tables.Table]:
        return [] if self.scan.only_json else tables.find(self.lines)

    @cached_property
    def decimal_mark(self) -> str | None:
        """The decimal mark that the file's unambiguous numbers use, if it has any."""
        return numbers.decimal_mark(match[0] for match in _NUMBER_WITH_SEPARATOR.finditer(self.text, 0, 2**20))

    def note_broken_json(self) -> None:
        """Note each JSON error, and what was recovered."""
        if not self.scan.errors:
            return
        first, *others = self.scan.errors
        if self.scan.recovered_rows:
            self.note(f"{first.message} Kept the {plural(self.scan.recovered_rows, 'complete row')} before it.")
        else:
            self.note(f"{first.message} The incomplete part was skipped.")
        for error in others:
            self.note(error.message)

    @cached_property
    def _lower(self) -> str:
        return self.text.lower()

    def _decode(self, content: bytes) -> str:
        if content.startswith(b"PAR1"):
            return conversions.parquet_as_json(content)
        if content.startswith(b"PK") and archives.is_workbook(content):
            return conversions.workbook_as_tables(content, self.note)
        if self.suffix == "xls" and content.startswith(b"\xd0\xcf\x11\xe0"):
            raise RefusedError("It is an Excel 97 file. Save it as .xlsx or CSV.")
        encoding = next((name for mark, name in _BYTE_ORDER_MARKS if content.startswith(mark)), None)
        if encoding is None and content[:2].count(0) == 1:  # UTF-16 with no byte order mark
            encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
        try:
            return content.decode(encoding or "utf-8")
        except UnicodeDecodeError as error:
            if encoding or error.reason == "unexpected end of data":
                return content.decode(encoding or "utf-8", errors="replace")
            self.note("The file is not UTF-8, so it was read as Windows-1252.")
            return content.decode("cp1252", errors="replace")


def _clean(text: str) -> str:
    """Normalise line ends and Unicode, and remove terminal colours and CI timestamps. Refuse a binary file."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\ufeff", "")
    if "\x1b" in text:
        text = _ANSI.sub("", text)
    text = text.strip("\x1a\0")
    # A crash or a log rotation leaves a few NUL characters in real text.
    if "\0" in text and text.count("\0") > len(text) // 500 + 1:
        raise NoResultsError("It is binary, not text.")
    text = text.replace("\0", "\ufffd")
    limits.LINES.check(text.count("\n"))
    limits.VALUES.check_characters(text, ",")
    if not text.isascii():
        text = _FULL_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
        text = unicodedata.normalize("NFC", text)
    head = text[:20_000]
    if len(_TIMESTAMP.findall(head)) > 0.8 * head.count("\n"):  # CI and Docker put one on every line
        text = _TIMESTAMP.sub("", text)
    return text
