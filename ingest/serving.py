"""What readers of load tests share: failed requests, and conditions of load."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from ..schemas import stats
from ..schemas.metrics import TIME_FAMILIES, metric
from ..schemas.records import Measurement, Series, Trial
from .parsing.fields import Columns, Field, derived, measured, setting


def load(field: Field) -> str:
    """A request rate or a limit on concurrency. Tools write none, null or infinity for no limit."""
    text = setting(field) or "none"
    return "unlimited" if text.lower() in ("none", "inf", "infinity", "not set") else text


def prefixed(record: Field, table: Columns) -> list[Measurement]:
    """Statistics that stand before a name, as in `p99_ttft_ms`."""
    found = []
    for key in record.names():
        word, _, rest = key.lower().partition("_")
        if rest in table and (stat := stats.canonical(word)):
            found.append(record[key].measure(*table[rest], stat))
    return measured(*found)


def with_errors(series: Series, failed: Sequence[bool], pointer: str | None = None) -> Series:
    """Failed requests keep their rows, with no figures and an `error_rate` of 1, whatever the tool wrote for them."""
    values = {
        name: [None if bad else value for value, bad in zip(column, failed, strict=True)]
        for name, column in series.values.items()
    }
    pointers = series.pointers | ({"error_rate": pointer} if pointer else {})
    return replace(series, values=values | {"error_rate": list(map(float, failed))}, pointers=pointers)


def outcome(trial: Trial, good: float | None, failed: float | None, formula: str) -> Trial:
    """The trial with its error rate and status. Zeros that stand for "nothing measured" are dropped."""
    rate = None
    if good is not None and failed is not None and min(good, failed) >= 0 and 0 < good + failed < math.inf:
        rate = failed / (good + failed)
    errors = measured(derived("error_rate", rate, formula))
    if good == 0:
        return Trial(trial.conditions, "failed", [m for m in trial.measurements if m.metric == "duration"] + errors)
    timed = {one.metric for one in trial.measurements if one.value > 0}
    kept = [one for one in trial.measurements if one.metric in timed or metric(one.metric).family not in TIME_FAMILIES]
    return replace(trial, status="partial" if rate else trial.status, measurements=kept + errors)


def counted_outcome(trial: Trial, failed: Sequence[bool], place: str) -> Trial:
    bad = sum(failed)
    return outcome(trial, len(failed) - bad, bad, f"{bad} failed / {len(failed)} requests, {place}")


def assignments(text: str) -> dict[str, str]:
    """The pairs of `a=1,b='x'`, as argparse, GuideLLM and lm-eval print their settings."""
    pairs = re.findall(r"""\b(\w+)=('[^']*'|"[^"]*"|[^,()\s]*)""", text)
    return {key: value.strip("'\"") for key, value in pairs}
