"""A file as text. Encodings, line ends and terminal colours are dealt with here, before any reader."""

import codecs
import json
import re
from functools import cached_property
from typing import Any

from ..schemas.errors import RefusedError

_MARKS = (  # UTF-32's mark begins with UTF-16's, so it goes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ANSI = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\[\]])')


class Document:
    """The text of a file, and the notes that readers make about it."""

    def __init__(self, content: bytes) -> None:
        self.notes: list[str] = []
        self.credit: str | None = None
        self.json_fault: str | None = None
        text = self._decode(content).replace("\r\n", "\n").replace("\r", "\n")
        self.text = _ANSI.sub("", text.lstrip("\ufeff")).strip("\x1a\0")
        if self.text.count("\0") > len(self.text) // 500 + 1:  # a crash or a log rotation leaves a few in real text
            raise RefusedError("It is binary, not text.")
        self.text = self.text.replace("\0", "\ufffd")

    def note(self, text: str) -> None:
        self.notes.append(text)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def json(self) -> Any:
        """The parsed text, or None. If it starts like JSON but is not, `json_fault` says where it breaks."""
        if not _JSON_START.match(self.text):
            return None
        try:
            data = json.loads(self.text)
            if _SURROGATE.search(self.text):  # half a surrogate pair is legal JSON but cannot be stored
                data = json.loads(json.dumps(data, ensure_ascii=False).encode(errors="replace"))
        except json.JSONDecodeError as error:
            cut = error.pos >= len(self.text.rstrip()) or error.msg.startswith("Unterminated")
            cause = "the JSON ends early, so the file was probably cut off" if cut else f"broken JSON ({error.msg})"
            if not (error.msg == "Extra data" and _JSON_START.match(self.text, error.pos)):  # JSON lines are not broken
                self.json_fault = f"Line {error.lineno}, column {error.colno}: {cause}."
        except (RecursionError, ValueError):
            self.json_fault = "Its JSON is nested too deeply, or holds a number too long to read."
        else:
            return data
        return None

    def _decode(self, content: bytes) -> str:
        if content.startswith((b"\x1f\x8b", b"PK\x03\x04")):
            raise RefusedError("It is a compressed archive. Unpack it and add the files inside.")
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
