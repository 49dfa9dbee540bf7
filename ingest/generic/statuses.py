"""Detects whether a record of an unknown format says that its run or request failed."""

import re
from collections.abc import Mapping

from ...schemas.records import FieldMapping
from ..extract.conditions import condition_value
from ..parsing.document import normalise_key
from ..parsing.fields import Field
from ..parsing.tables import FAILURE
from .shapes import Record

_NO = ("false", "0", "no", "n")
_SUCCESS_STATUS = re.compile(
    r"|none|nan|ok|success\w*|succeeded|complete\w*|done|finished|pass\w*|true|y(es)?|[01]|2\d\d\b.*"
)
_FAILURE_STATUS = re.compile(
    r"^[45]\d\d\b|^false$|error|exception|fail|kill|limit|refus|reject|cancel|abort|crash|time[d_ -]*out"
)


def failure(record: Record, mappings: Mapping[str, FieldMapping]) -> str | None:
    """Return `oom` or `failed` if a status field says so, or if a measurement holds text such as `OOM`."""
    for name, cell in record.cells.items():
        role = mappings[name].role
        match = None
        if role in ("status", "measurement") and isinstance(cell.value, str):
            match = FAILURE.fullmatch(cell.value)
        if match or (role == "status" and means_failure(name, cell)):
            return "oom" if (match and match["oom"]) or name.lower() == "oom" else "failed"
    return None


def means_failure(name: str, cell: Field) -> bool:
    """Whether the value of this status field means a failure."""
    text = (condition_value(cell) or "").lower()
    kind = normalise_key(name.rpartition(".")[2])
    if kind in ("success", "ok"):
        return text in _NO
    if kind in ("oom", "failed") or re.match("err|exception", kind):  # any other text in it is an error message
        return text not in ("", "none", "nan", "ok", "success", *_NO)
    if _SUCCESS_STATUS.fullmatch(text):
        return False
    if FAILURE.match(text) or _FAILURE_STATUS.search(text):
        return True
    cell.document.note(f"{name} is {text[:40]!r} in some records, which was not taken as a failure.")
    return False
