"""A file as text. Compression, encodings, line ends and terminal colours are dealt with here, before any reader."""

import codecs
import io
import re
import unicodedata
from functools import cached_property, lru_cache
from typing import Any

from ...schemas.errors import RefusedError
from ...schemas.units import plural
from .. import limits
from . import archives, json_scan, numbers, tables

_MARKS = (  # UTF-32's mark begins with UTF-16's, so it goes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ANSI = re.compile(r"\x1b(?:\[[0-9;:?]*[A-Za-z]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([AB0])")
_STAMP = re.compile(r"^(?:\d{4}-\d\d-\d\dT[\d:.]+Z|\[\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\])(?: |$)", re.MULTILINE)
_WIDE = re.compile("[\\u00a0\\uff0e\\uff10-\\uff19\\uff21-\\uff3a\\uff41-\\uff5a]")  # spaces, digits and letters
_SEPARATED = re.compile(r"(?<![\w.,])\d+(?:[.,]\d+)+(?![\w.,]*\d)")


@lru_cache(maxsize=4096)
def fold(key: str) -> str:
    """A key or a column's name, whatever its case and spacing."""
    return key.strip().lower().replace(" ", "_")


class Document:
    """The text of a file, the JSON and the tables in it, and the notes that readers make about it."""

    def __init__(self, content: bytes) -> None:
        self.notes: list[str] = []
        self.credit: str | None = None
        text = self._decode(archives.unpacked(content, self.note))
        if "\r" in text:
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
        text = text.replace("\ufeff", "")
        self.text = (_ANSI.sub("", text) if "\x1b" in text else text).strip("\x1a\0")
        if (
            "\0" in self.text and self.text.count("\0") > len(self.text) // 500 + 1
        ):  # a crash or a log rotation leaves a few in real text
            raise RefusedError("It is binary, not text.")
        self.text = self.text.replace("\0", "\ufffd")
        limits.LINES.check(self.text.count("\n"))
        limits.VALUES.check_marks(self.text, ",")
        if not self.text.isascii():
            self.text = unicodedata.normalize(
                "NFC", _WIDE.sub(lambda wide: unicodedata.normalize("NFKC", wide[0]), self.text)
            )
        if len(_STAMP.findall(head := self.text[:20_000])) > 0.8 * head.count("\n"):  # as CI and Docker save a log
            self.text = _STAMP.sub("", self.text)

    def note(self, text: str) -> None:
        self.notes.append(text)

    def mentions(self, *phrases: str) -> bool:
        """Whether it is a log with one of these lower-case phrases in it."""
        return not self.scan.pure and any(phrase in self._lower for phrase in phrases)

    @cached_property
    def lines(self) -> list[str]:
        lines = self.text.split("\n")
        if len(self.text) > limits.MAX_LINE:
            parsed = {line for line, _ in self.scan.values}
            for index in (index for index, line in enumerate(lines) if len(line) > limits.MAX_LINE):
                lines[index] = ""
                if index + 1 not in parsed and not self.scan.pure:
                    self.note(
                        f"Line {index + 1} is over the limit of {limits.MAX_LINE:,} characters, so it was skipped."
                    )
        return lines

    @cached_property
    def scan(self) -> json_scan.Scan:
        return json_scan.scan(self.text)

    @cached_property
    def json(self) -> Any:
        """The file's one JSON value, whatever noise surrounds it, or None."""
        values = self.scan.values
        return values[0][1] if len(values) == 1 else None

    @cached_property
    def objects(self) -> list[tuple[str, dict[str, Any]]]:
        """The JSON objects that stand alone or in an outermost array, each with its pointer."""
        found = []
        for line, value in self.scan.values:
            place = "" if self.json is not None else f"line {line}"
            if isinstance(value, list):
                found += [(f"{place}{', ' * bool(place)}/{i}", row) for i, row in enumerate(value)]
            else:
                found.append((place, value))
        return [(place, row) for place, row in found if isinstance(row, dict)]

    @cached_property
    def keys(self) -> set[str]:
        """The folded keys of `objects`, which rule most readers out at once."""
        return set(map(fold, set().union(*(row for _, row in self.objects))))

    @cached_property
    def tables(self) -> list[tables.Table]:
        return [] if self.scan.pure else tables.find(self.lines)

    @cached_property
    def decimal_mark(self) -> str | None:
        return numbers.decimal_mark(found[0] for found in _SEPARATED.finditer(self.text, 0, 2**20))

    def note_broken_json(self) -> None:
        if faults := self.scan.faults:
            kept = f"Kept the {plural(self.scan.kept, 'complete row')} before it." if self.scan.kept else ""
            self.note(f"{faults[0][1]} {kept or 'What is incomplete there was skipped.'}")
            for _, cause in faults[1:]:
                self.note(cause)

    @cached_property
    def _lower(self) -> str:
        return self.text.lower()

    def _decode(self, content: bytes) -> str:
        if content.startswith(b"PAR1"):
            return _parquet_as_json(content)
        encoding = next((name for mark, name in _MARKS if content.startswith(mark)), None)
        if encoding is None and content[:2].count(0) == 1:  # UTF-16 with no mark
            encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
        try:
            return content.decode(encoding or "utf-8")
        except UnicodeDecodeError as error:
            if encoding or error.reason == "unexpected end of data":
                return content.decode(encoding or "utf-8", errors="replace")
            self.note("The file is not UTF-8, so it was read as Windows-1252.")
            return content.decode("cp1252", errors="replace")


def _parquet_as_json(content: bytes) -> str:
    import polars as pl
    import pyarrow.parquet as pq

    try:
        file = pl.scan_parquet(io.BytesIO(content)).select(pl.exclude(pl.Binary))
        # It may be thousands of times smaller than its contents.
        limits.CELLS.check(file.select(pl.len()).collect().item() * len(file.collect_schema()))
        footer = pq.ParquetFile(io.BytesIO(content)).metadata
        groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
        limits.VALUES.check(
            sum(group.column(index).num_values for group in groups for index in range(group.num_columns))
        )
        if (
            sum(group.total_byte_size for group in groups) > limits.MAX_BYTES
            or (frame := file.collect()).estimated_size() > limits.MAX_BYTES
        ):
            raise RefusedError(f"Unpacked, it is larger than the limit of {limits.MAX_BYTES // 2**20} MiB.")
        return frame.write_json()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        raise RefusedError(f"The Parquet file is damaged or cut off: {error}") from error
