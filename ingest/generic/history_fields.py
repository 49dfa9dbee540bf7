"""Recognises the fields that place a run in a history: its date, its build number or its commit."""

import re
from collections.abc import Sequence

from ..parsing.document import normalise_key

MAX_RUNS_A_DAY = 50  # more distinct times than this are those of single requests

_BUILD = re.compile(r"(build|night|nightly|pipeline)([\W_]?(id|no|num|number))?|(ci|jenkins)[\W_]?build", re.I)
_COMMIT = re.compile(r"sha|rev|revision", re.I)
_DATE = re.compile(
    r"timestamp|ts|time|day|night|datetime|(created|started|committed)([\W_]?at)?"
    r"|(run|build|test|commit|nightly|bench(mark)?)[\W_]?(date|time(stamp)?|at)",
    re.I,
)
_DAY = re.compile(r"20\d\d[-/]?[01]\d[-/]?[0-3]\d(?!\d)")
_EPOCH = re.compile(r"(1[5-9]\d{8})(\d{3}|\.\d+)?")  # seconds or milliseconds since 1970


def condition_of(name: str, texts: Sequence[str]) -> str | None:
    """The condition that a field with these values gives, if it is one of those."""
    if _DATE.fullmatch(name) and _are_dates_of_runs(set(texts)):
        return "date"
    if _BUILD.fullmatch(name) and all(text.isdecimal() for text in texts):
        return normalise_key(name)
    if _COMMIT.fullmatch(name) and all(re.fullmatch(r"[0-9a-f]{7,40}", text) for text in texts):
        return "commit"
    return None


def _are_dates_of_runs(times: set[str]) -> bool:
    """Whether they are one moment, or a few on each of several days. A log of requests has many within hours."""
    days: set[object] = set()
    for time in times:
        if epoch := _EPOCH.fullmatch(time):
            days.add(int(epoch[1]) // 86_400)
        elif day := _DAY.match(time):
            days.add(day[0])
        else:
            return False
    return len(times) == len(days) or (len(days) > 2 and len(times) <= MAX_RUNS_A_DAY * len(days))
