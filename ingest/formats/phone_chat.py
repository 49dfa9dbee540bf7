"""OpenWeights-iOS chat runs: a trial for each conversation, with its turns as samples."""

from ...schemas.records import Series, Trial
from ..extract.conditions import as_conditions
from ..extract.measurements import derived, drop_missing
from ..extract.series import series_from_array
from ..parsing.document import Document
from ..parsing.fields import Field, root

NAME, VERSION = "phone-chat", 1

TURN = {
    "firstCallbackMs": ("ttft", "ms"),
    "streamTokensPerSecond": ("decode_throughput", "tokens/s"),
    "totalPromptTokens": ("input_tokens", "tokens"),
    "cachedTokens": ("cached_tokens", "tokens"),
    "generatedTokens": ("output_tokens", "tokens"),
    "peakFootprintBytes": ("ram_request_peak", "bytes"),
}
STEADY_REPLY = 8  # tokens; the study takes throughput only from replies this long


def recognises(document: Document) -> bool:
    first = document.json[0] if isinstance(document.json, list) and document.json else None
    return isinstance(first, dict) and {"runtime", "samples"} <= first.keys() and '"firstCallbackMs"' in document.text


def read(document: Document) -> list[Trial]:
    document.note("Memory is the process's footprint, not VRAM. Peak RAM is the highest of loading and the turns.")
    document.note("The peak while loading may depend more on run order than on the engine, so compare the repeats.")
    document.note("Accuracy grades recall in a strict format: a right answer in a code fence or with a label fails.")
    return [_trial(run) for run in root(document).rows()]


def _trial(run: Field) -> Trial:
    turns = run["samples"].rows()
    conditions = as_conditions(
        cohort=run["cohort"], model=run["model"], engine=run["runtime"], repetition=run["repetition"], run=run["run"]
    )
    series = series_from_array(
        run["samples"],
        TURN,
        turn=[turn["turn"].text() for turn in turns],
        thermal=[_thermal(turn) for turn in turns],
        reply=[_reply_length_label(turn["generatedTokens"].number()) for turn in turns],
        cache_policy=[turn["cachePolicy"].text() for turn in turns],
    )
    probes = Series(
        "request",
        {"accuracy": [_grade(turn["memoryProbePassed"]) for turn in turns]},
        series.labels,
        series.pointer,
        basis="strict-format recall",
        pointers={"accuracy": f"{series.pointer}/*/memoryProbePassed"},
    )
    load = run["loadPeakFootprintBytes"].measure("ram_load_peak", "bytes")
    # Without the footprint while loading, the peak is unknown: that footprint is often several times that of any turn.
    peak = load and derived(
        "ram_peak",
        max([load.value, *filter(None, series.values["ram_request_peak"])]),
        f"max({load.pointer}, {series.pointers['ram_request_peak']})",
    )
    status = "ok" if turns else "failed"
    return Trial(conditions, status, drop_missing(peak, load), [series, probes])


def _thermal(turn: Field) -> str | None:
    states = (turn["thermalStart"].number(), turn["thermalEnd"].number())
    return "warm" if any(states) else None if None in states else "nominal"


def _reply_length_label(tokens: float | None) -> str | None:
    if tokens is None:
        return None
    return f"{STEADY_REPLY}+ tokens" if tokens >= STEADY_REPLY else f"under {STEADY_REPLY} tokens"


def _grade(probe: Field) -> float | None:
    return float(probe.value) if isinstance(probe.value, bool) else probe.convert("accuracy", "ratio")
