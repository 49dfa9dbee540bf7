"""Whether a record of an unknown format says that its run, or its request, failed."""

import re
from collections.abc import Mapping

from ...schemas.records import FieldMapping
from ..parsing.document import fold
from ..parsing.fields import Field, setting
from ..parsing.tables import FAILURE
from .shapes import Record

_NO = ("false", "0", "no", "n")
_GOOD = re.compile(r"|none|nan|ok|success\w*|succeeded|complete\w*|done|finished|pass\w*|true|y(es)?|[01]|2\d\d\b.*")
_BAD = re.compile(r"^[45]\d\d\b|^false$|error|exception|fail|kill|limit|refus|reject|cancel|abort|crash|time[d_ -]*out")


def failure(record: Record, found: Mapping[str, FieldMapping]) -> str | None:
    """`oom` or `failed`, if a status says so or a word stands in the place of a figure."""
    for name, cell in record.cells.items():
        role = found[name].role
        word = (
            FAILURE.fullmatch(cell.value) if role in ("status", "measurement") and isinstance(cell.value, str) else None
        )
        if word or (role == "status" and fails(name, cell)):
            return "oom" if (word and word["oom"]) or name.lower() == "oom" else "failed"
    return None


def fails(name: str, cell: Field) -> bool:
    text, kind = (setting(cell) or "").lower(), fold(name.rpartition(".")[2])
    if kind in ("success", "ok"):
        return text in _NO
    if kind in ("oom", "failed") or re.match("err|exception", kind):  # whatever it holds is the fault
        return text not in ("", "none", "nan", "ok", "success", *_NO)
    if _GOOD.fullmatch(text):
        return False
    if not (bad := bool(FAILURE.match(text) or _BAD.search(text))):
        cell.document.note(f"{name} is {text[:40]!r} in places, which was taken as no failure.")
    return bad
