"""The Atlas engine's step log (ATLAS_DS41_DIAG=1): a trial for each mode and cache size, with steps as samples."""

import re
from typing import NamedTuple

from ...schemas.conditions import PHASE, phase_basis
from ...schemas.records import Series, Trial
from ..extract.conditions import as_conditions
from ..extract.measurements import derived, drop_missing
from ..parsing.document import Document
from ..parsing.fields import at_line

NAME, VERSION = "atlas-steps", 1

_START = re.compile(r"DS41 step(?: \((?:eager|graph)\))?: \d")
_STEP = re.compile(
    (
        r"DS41 step(?: \((?P<mode>eager|graph)\))?: (?P<tokens>\d+) tok pos (?P<pos>\d+): "
        r"total (?P<total>#) ms = attn (?P<attn>#) \+ engram (?P<engram>#) "
        r"\+ moe\(route (?P<route>#) fetch (?P<fetch>#) compute (?P<compute>#)\) ms; "
        r"experts hit (?P<hit>\d+) miss (?P<miss>\d+) read (?P<read>#) GiB; "
        r"cache (?P<resident>\d+)/(?P<slots>\d+) resident"
    )
    .replace("#", r"\d+(?:\.\d+)?")
    .replace(" ", r"\s+")
)
METRIC_FIELDS = {
    "total": ("step_time", "ms"),
    "attn": ("step_attention", "ms"),
    "engram": ("step_engram", "ms"),
    "route": ("step_route", "ms"),
    "fetch": ("step_fetch", "ms"),
    "compute": ("step_compute", "ms"),
    "hit": ("expert_hits", "count"),
    "miss": ("expert_misses", "count"),
    "read": ("expert_bytes_read", "GiB"),
    "resident": ("experts_resident", "count"),
}


class _Step(NamedTuple):
    line: int
    phase: str
    request: str | None
    values: dict[str, float | None]


def recognises(document: Document) -> bool:
    return bool(_STEP.search(document.text))


def read(document: Document) -> list[Trial]:
    runs: dict[tuple[str | None, str], list[_Step]] = {}
    skipped = []
    request = 0
    for number, line in enumerate(document.lines, 1):
        if match := _STEP.search(line):
            starts_request = float(match["pos"]) == 0
            request += starts_request
            # A long prompt may be prefilled in several chunks, of which only the first is at position 0.
            phase = "prefill" if starts_request or float(match["tokens"]) > 1 else "decode"
            values = {
                name: at_line(document, number, match[key]).convert(name, unit)
                for key, (name, unit) in METRIC_FIELDS.items()
            }
            step = _Step(number, phase, str(request) if request else None, values)
            runs.setdefault((match["mode"], match["slots"]), []).append(step)
        elif _START.search(line):
            skipped.append(number)
    document.note_skipped(skipped, "step")
    document.note("Times are whole milliseconds, and a step's parts do not add up to its total.")
    if len({mode for mode, _ in runs}) > 1:
        document.note(
            "Eager and graph steps are timed differently, so they are separate trials, each on its own basis."
        )
    return [_trial(mode, slots, steps) for (mode, slots), steps in runs.items()]


def _trial(mode: str | None, slots: str, steps: list[_Step]) -> Trial:
    series = Series(
        "step",
        {name: [step.values[name] for step in steps] for name, _ in METRIC_FIELDS.values()},
        {PHASE: [step.phase for step in steps], "request": [step.request for step in steps]},
        pointer=f"lines {steps[0].line} to {steps[-1].line}",
        basis=mode and f"{mode} mode",
        lines=[step.line for step in steps],
        raw_units=dict(METRIC_FIELDS.values()),
    )
    decoding = [step.values for step in steps if step.phase == "decode"]
    hits, misses = (sum(values[name] or 0 for values in decoding) for name in ("expert_hits", "expert_misses"))
    rate = hits / (hits + misses) if hits + misses else None
    formula = f"{hits:.0f} hits / ({hits:.0f} hits + {misses:.0f} misses), {series.pointer}"
    measurements = drop_missing(derived("cache_hit_rate", rate, formula, phase_basis("decode", "step")))
    return Trial(as_conditions(engine="atlas", mode=mode, cache_slots=slots), "ok", measurements, [series])
