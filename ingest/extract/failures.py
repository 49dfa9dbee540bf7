"""Turns failed requests and crashed runs into an error rate and a status."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from ...schemas.metrics import TIME_FAMILIES, metric
from ...schemas.records import Series, Trial, TrialCaveat
from .measurements import derived, drop_missing

_ZERO_TTFT = TrialCaveat(
    "zero latency",
    "Its TTFT is 0, so its TPOT includes the wait for the first token.",
    "Check that replies are streamed.",
    ["tpot"],
)
_OUT_OF_MEMORY = re.compile(r"out ?of ?(?:device|host)? ?memory|failed to allocate|allocation of size \d+ failed", re.I)


def crash_status(output: str) -> str:
    """Return the status of a run that did not finish, from its log or traceback."""
    return "oom" if _OUT_OF_MEMORY.search(output) else "failed"


def mark_failed_requests(series: Series, failed: Sequence[bool], pointer: str | None = None) -> Series:
    """Give each failed request an `error_rate` of 1 and no other value, whatever the tool wrote for it."""
    values = {
        name: [None if is_failed else value for value, is_failed in zip(column, failed, strict=True)]
        for name, column in series.values.items()
    }
    pointers = series.pointers | ({"error_rate": pointer} if pointer else {})
    return replace(series, values=values | {"error_rate": list(map(float, failed))}, pointers=pointers)


def with_error_rate(trial: Trial, succeeded: float | None, failed: float | None, formula: str) -> Trial:
    """Add the error rate and status that follow from these counts of requests.

    Latencies whose statistics are all zero are dropped, since tools write zero for "nothing measured".
    """
    rate = counts = None
    if (
        succeeded is not None
        and failed is not None
        and min(succeeded, failed) >= 0
        and 0 < succeeded + failed < math.inf
    ):
        rate = failed / (succeeded + failed)
        counts = f"{failed:.12g} failed, {succeeded:.12g} succeeded"
    error_rate = drop_missing(derived("error_rate", rate, formula, raw=counts))
    if succeeded == 0:
        duration = [measurement for measurement in trial.measurements if measurement.metric == "duration"]
        return Trial(trial.conditions, "failed", duration + error_rate)
    nonzero = {measurement.metric for measurement in trial.measurements if measurement.value > 0}
    kept = [
        measurement
        for measurement in trial.measurements
        if measurement.metric in nonzero or metric(measurement.metric).family not in TIME_FAMILIES
    ]
    lacks_ttft = (
        "tpot" in nonzero and "ttft" not in nonzero and any(entry.metric == "ttft" for entry in trial.measurements)
    )
    caveats = [*trial.caveats, _ZERO_TTFT] if lacks_ttft else trial.caveats
    return replace(trial, status="partial" if rate else trial.status, measurements=kept + error_rate, caveats=caveats)


def with_counted_error_rate(trial: Trial, failed: Sequence[bool], pointer: str) -> Trial:
    """Add the error rate and status, given whether each request failed."""
    count = sum(failed)
    return with_error_rate(trial, len(failed) - count, count, f"{count} failed / {len(failed)} requests, {pointer}")
