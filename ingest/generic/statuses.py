"""Detects whether a record of an unknown format says that its run or request failed."""

import re
from collections.abc import Mapping
from dataclasses import replace

from ...schemas.conditions import condition
from ...schemas.records import FieldMapping, Trial
from .. import field_names
from ..extract.conditions import condition_value
from ..extract.failures import with_error_rate
from ..parsing.document import normalise_key
from ..parsing.fields import Field
from ..parsing.tables import FAILURE
from .mapping import as_float, is_missing
from .record import Record

_NO = ("false", "0", "no", "n")
_SUCCESS_STATUS = re.compile(
    r"|none|nan|ok|success\w*|succeeded|complete\w*|done|finished|pass\w*|true|y(es)?|[01✅✓]|2\d\d\b.*"
)
_SUCCESS_RATE = re.compile(r"success.(rate|pct|%).{0,8}", re.I)
_FAILURE_STATUS = re.compile(
    r"^[45]\d\d\b|^false$|[❌✗]|error|exception|fail|kill|limit|refus|reject|cancel|abort|crash|time[d_ -]*out"
)


def failure(record: Record, mappings: Mapping[str, FieldMapping]) -> str | None:
    """Return `oom` or `failed` if a status field says so, or if a measurement holds text such as `OOM`."""
    for name, cell in record.cells.items():
        role = "count" if is_count(mappings[name]) else mappings[name].role
        match = None
        if role in ("status", "measurement") and isinstance(cell.value, str):
            match = FAILURE.fullmatch(cell.value)
        if match or (role == "status" and means_failure(name, cell)):
            return "oom" if (match and match["oom"]) or name.lower() == "oom" else "failed"
    return None


def is_blank_build(record: Record, mappings: Mapping[str, FieldMapping]) -> bool:
    """Whether a row has its own date or build, and only blanks for results. Else a gate would judge the one before."""
    values = [cell.value for name, cell in record.cells.items() if mappings[name].role == "measurement"]
    keys = (mappings[name].name for name in record.cells if name not in record.context)
    return (
        bool(values) and all(map(is_missing, values)) and any(condition(key).order in ("date", "build") for key in keys)
    )


def is_count(mapping: FieldMapping) -> bool:
    """Whether a status field counts the requests that succeeded or failed, which its name then says."""
    return mapping.role == "status" and bool(mapping.name)


def with_request_counts(trial: Trial, record: Record, mappings: Mapping[str, FieldMapping]) -> Trial:
    """Add the error rate and the status that follow from the record's counts of requests."""
    cells = {
        kind: cell
        for name, cell in record.cells.items()
        if (kind := mappings[name].name if is_count(mappings[name]) else field_names.request_count(name))
        and (kind == "sent" or is_count(mappings[name]))
        and not is_missing(cell.value)
    }
    counts = {kind: as_float(cell.value) for kind, cell in cells.items()}
    stated = [entry.value for entry in trial.measurements if entry.metric == "error_rate"]
    if len(counts) < 2 or stated:
        rates = (entry for entry in trial.measurements if _SUCCESS_RATE.fullmatch(entry.metric))
        has_failures = any(rate.value < 100 and (rate.value != 1 or rate.unit == "%") for rate in rates)
        return replace(trial, status="partial") if counts.get("failed") or any(stated) or has_failures else trial
    failed = counts["failed"] if "failed" in counts else counts["sent"] - counts["succeeded"]
    succeeded = counts["succeeded"] if "succeeded" in counts else counts["sent"] - failed
    formula = f"{failed:g} failed / {failed + succeeded:g} requests, from "
    return with_error_rate(
        trial, succeeded, failed, formula + " and ".join(f"({cell.pointer})" for cell in cells.values())
    )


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
