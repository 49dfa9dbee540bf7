"""Tests on a whole log: whether it holds results, and why its program stopped."""

import re
from collections.abc import Iterable

from ...schemas.records import Trial, TrialCaveat
from ..parsing.fields import Field
from .failures import crash_status

_RESULT = re.compile(
    r"(?:ttft|tpot|latency|throughput|perplexity|ppl|_tps|tok_s)\w{0,12}(?: \([\w/]{1,10}\))?[\"']? ?[:=,|] *\d"
    r"|\d ?(?:tok(?:en)?s?/s|t/s\b|tokens per sec)",
    re.I,
)
# What a dying program or its shell prints, from the most to the least informative.
_CAUSES = tuple(
    map(
        re.compile,
        (
            r"(?i)(?:error|failed)\W.{0,200}out ?of ?(?:device|host)? ?memory|OutOfMemoryError|failed to allocate"
            r"|allocation of size \d+ failed",
            r"^ *what\(\): |GGML_ASSERT\(|\b(?:CUDA|ROCm|HIP) error: |^(?:HW Exception|Memory access fault) by GPU",
            r"(?:^|\] |\) )[\w.]{0,100}(?:Error|Exception): \S",
            r"error loading model|failed to (?:load model|create context)|terminate called|ggml_print_backtrace",
            r"Segmentation fault|\(core dumped\)|Illegal instruction|(?:^|\d +)Killed\b|\bfailed \(exit",
        ),
    )
)
_WARNING = re.compile(r"\b(?:WARN(?:ING)?|DEBUG)\b|[Ww]arning:")


def holds_results(lines: Iterable[str]) -> bool:
    """Whether any of these lines states a latency, a speed or a perplexity."""
    return any(map(_RESULT.search, lines))


def crash_cause(lines: list[Field]) -> Field | None:
    """Return the line that best says why the program died, if any does. A warning never does."""
    matches = (line for cause in _CAUSES for line in lines if cause.search(line.value[:500]))
    return next((line for line in matches if not _WARNING.search(line.value[:200])), None)


def crashed_trial(conditions: dict[str, str], lines: list[Field]) -> Trial:
    """Return the trial of a run that printed these lines and no result."""
    if cause := crash_cause(lines):
        finding = f"The run crashed at {cause.pointer}: {' '.join(cause.value.split())[:200]}"
    else:
        finding = "The run stopped before it printed a result, and its log gives no cause."
    lines[0].document.note(finding)
    caveat = TrialCaveat("crash", finding, "Fix the cause, and run it again.")
    return Trial(conditions, crash_status(cause.value if cause else ""), caveats=[caveat])
