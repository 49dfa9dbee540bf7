"""Keeps values that cannot be true out of a trial, and marks those that they put in doubt, for every reader."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace

from ...schemas.conditions import as_number
from ...schemas.metrics import TIME_FAMILIES, metric
from ...schemas.records import FAILURES, Implausible, Measurement, Trial, TrialCaveat

Note = Callable[[str], None]

_NEVER_ZERO = ("ttft", "ttft_visible", "prefill_time", "e2e", "tpot", "model_bytes", "ram_peak", "power")
_ZERO_WITHOUT_GPU = ("vram_process", "vram_peak_allocated", "vram_peak_reserved")
_NEED_STREAMING = ("ttft", "tpot", "itl", "decode_throughput")
_CENTRES = ("value", "mean", "median")
_SPREADS = ("std", "stderr")


def drop_zeros(trial: Trial, note: Note) -> Trial:
    """Treat a zero that stands for "not measured" as missing. A trial of nothing but zeros has failed."""
    if trial.series:
        trial = _drop_zero_samples(trial, note)
    zeros = [entry for entry in trial.measurements if entry.value == 0 and entry.stat not in _SPREADS]
    if not zeros or trial.status in FAILURES:
        return trial
    if _is_all_zeros(trial):
        note(f"The run at {zeros[0].pointer} has only zeros, so it counts as failed.")
        return replace(trial, status="failed", measurements=[])
    for entry in zeros:
        if entry.metric in _NEVER_ZERO:
            trial = _drop_zero(trial, entry, note)
        elif entry.metric in _ZERO_WITHOUT_GPU and entry.stat in _CENTRES:
            finding = "Its GPU memory is 0, so either it ran without a GPU or its memory was not measured."
            caveat = TrialCaveat(Implausible.ZERO_MEMORY, finding, "Check the run.", list(_ZERO_WITHOUT_GPU))
            trial = _marked(trial, caveat)
    return trial


def check_first_token(trial: Trial, note: Note) -> Trial:
    """Check that the first token came before the last."""
    centres = [entry for entry in trial.measurements if entry.metric in ("ttft", "e2e") and entry.stat in _CENTRES]
    e2e = {(entry.stat, entry.basis): entry.value for entry in centres if entry.metric == "e2e"}
    shares = [
        entry.value / total
        for entry in centres
        if entry.metric == "ttft" and (total := e2e.get((entry.stat, entry.basis)))
    ]
    if not shares or min(shares) < 0.999:
        return trial
    if min(shares) > 1.05:
        finding = "Its TTFT is longer than its end-to-end time, so one has another unit or meaning."
        remedy = "Check both against the file."
        return _marked(trial, TrialCaveat(Implausible.TTFT_ABOVE_LATENCY, finding, remedy, ["ttft", "e2e"]))
    tokens = _output_tokens(trial)
    if tokens is not None and tokens < 2:
        return trial
    finding = "Its TTFT equals its end-to-end time, as it does when replies are not streamed."
    if tokens is not None:
        note("TTFT equals the end-to-end time, so replies were not streamed. TTFT and decoding speed are not read.")
        trial = _without(trial, _NEED_STREAMING)
    caveat = TrialCaveat(Implausible.NOT_STREAMED, finding, "Measure with streaming on.", list(_NEED_STREAMING))
    return _marked(trial, caveat)


def check_token_time(trial: Trial) -> Trial:
    """Check that TPOT is one request's. Some tools divide the run's time by the tokens of all concurrent requests."""
    means = {entry.metric: entry.value for entry in trial.measurements if entry.stat in ("value", "mean")}
    tpot, throughput = means.get("tpot"), means.get("output_throughput")
    if not tpot or not throughput or not math.isclose(tpot * throughput, 1000, rel_tol=0.02):
        return trial
    tokens = _output_tokens(trial)
    if not tokens or "e2e" not in means or "ttft" not in means or means["e2e"] - means["ttft"] < 1.5 * tpot * tokens:
        return trial
    finding = "Its TPOT is the inverse of the whole system's throughput, and too short for its end-to-end time."
    remedy = "Use the end-to-end time or the inter-token latency."
    return _marked(trial, TrialCaveat(Implausible.SYSTEM_TPOT, finding, remedy, ["tpot"]))


def _is_all_zeros(trial: Trial) -> bool:
    """Whether it states a speed and at least one more result, and all are zero."""
    results = [entry for entry in trial.measurements if metric(entry.metric).family != "counts"]
    has_speed = any(metric(entry.metric).family in (*TIME_FAMILIES, "throughput") for entry in results)
    return has_speed and len(results) > 1 and not trial.series and not any(entry.value for entry in results)


def _drop_zero(trial: Trial, zero: Measurement, note: Note) -> Trial:
    label = metric(zero.metric).label
    note(f"{label} is 0 in some records. That is impossible, so it counts as missing there.")
    stats = (zero.stat, "mean") if zero.stat == "median" else (zero.stat,)  # then half of what was averaged is 0
    kept = [entry for entry in trial.measurements if entry.metric != zero.metric or entry.stat not in stats]
    trial = replace(trial, measurements=kept)
    others = any(entry.metric == zero.metric and entry.value for entry in kept)
    if zero.stat == "median" and others:
        finding = f"Its median {label} is 0, so at least half of its requests returned nothing or were not timed."
        return _marked(trial, TrialCaveat(Implausible.ZERO_LATENCY, finding, "Check the replies, and run it again."))
    if others and zero.metric != "tpot":  # a reply of one token has no TPOT, which tools write as 0
        finding = f"Some of its requests have a {label} of 0, which lowers its statistics."
        return _marked(trial, TrialCaveat(Implausible.ZERO_LATENCY, finding, "Check the replies.", [zero.metric]))
    return trial


def _drop_zero_samples(trial: Trial, note: Note) -> Trial:
    all_series = []
    for series in trial.series:
        names = [name for name, column in series.values.items() if name in _NEVER_ZERO and 0 in column]
        for name in names:
            note(f"{metric(name).label} is 0 in some samples. That is impossible, so it counts as missing there.")
        columns = {name: [value or None for value in series.values[name]] for name in names}
        all_series.append(replace(series, values=series.values | columns) if names else series)
    return replace(trial, series=all_series)


def _output_tokens(trial: Trial) -> float | None:
    """Return the length of a typical reply, if the trial tells."""
    values = {entry.metric: entry.value for entry in trial.measurements if entry.stat in _CENTRES}
    if "output_tokens" in values:
        return values["output_tokens"]
    if values.get("output_throughput") and values.get("request_throughput"):
        return values["output_throughput"] / values["request_throughput"]
    return as_number(trial.conditions.get("output_len", ""))


def _without(trial: Trial, names: Collection[str]) -> Trial:
    measurements = [entry for entry in trial.measurements if entry.metric not in names]
    all_series = [
        replace(series, values=values)
        for series in trial.series
        if (values := {name: column for name, column in series.values.items() if name not in names})
    ]
    return replace(trial, measurements=measurements, series=all_series)


def _marked(trial: Trial, caveat: TrialCaveat) -> Trial:
    """Add the caveat, unless the trial has one of its kind for the same metrics."""
    if any((other.kind, other.metrics) == (caveat.kind, caveat.metrics) for other in trial.caveats):
        return trial
    return replace(trial, caveats=[*trial.caveats, caveat])
