"""MLPerf LoadGen's summary: a trial for each summary in the file."""

import re

from ...schemas import stats
from ...schemas.records import Trial
from ..extract.conditions import as_conditions, condition_value
from ..extract.measurements import drop_missing
from ..parsing.document import Document
from ..parsing.fields import Field, at_line

NAME, VERSION = "mlperf", 2

TITLE = "mlperf results summary"
LATENCIES = {
    "latency": "e2e",
    "first token latency": "ttft",
    "time to output token": "tpot",
    "time per output token": "tpot",
}
RATES = {
    **dict.fromkeys(
        ("completed samples per second", "samples per second", "qps w/ loadgen overhead"),
        ("request_throughput", "requests/s"),
    ),
    **dict.fromkeys(
        ("completed tokens per second", "tokens per second", "tps w/ loadgen overhead"),
        ("output_throughput", "tokens/s"),
    ),
}

# `ttft_latency (ns)` and `tpot_latency (ns)` do not match: they are limits, not results.
_LATENCY = re.compile(rf"(?:(min|max|mean)|([\d.]+) percentile) ({'|'.join(LATENCIES)}) \(ns\)")


def recognises(document: Document) -> bool:
    return document.mentions(TITLE) and any(line.strip().lower().endswith(TITLE) for line in document.lines)


def read(document: Document) -> list[Trial]:
    blocks: list[dict[str, Field]] = []
    for number, line in enumerate(document.lines, 1):
        label, colon, value = line.partition(":")
        if line.strip().lower().endswith(TITLE):
            blocks.append({})
        elif blocks and colon and number < len(document.lines):  # an unfinished last line may have lost digits
            blocks[-1].setdefault(" ".join(label.lower().split()), at_line(document, number, value.strip()))
    return [_trial(Field(block, "", document)) for block in blocks]


def _trial(block: Field) -> Trial:
    document = block.document
    scenario = block["scenario"].text() or ""
    measurements = [block[key].measure(name, unit) for key, (name, unit) in RATES.items()]
    for label, field in block.members().items():
        if (match := _LATENCY.fullmatch(label)) and (stat := stats.canonical(match[1] or f"p{match[2]}")):
            measurements.append(field.measure(LATENCIES[match[3]], "ns", stat))
    valid = (block["result is"].text() or "").upper() != "INVALID"
    if not valid:
        document.note(
            f"LoadGen calls the run at {block['result is'].pointer} INVALID. It has the condition valid=false."
        )
    if not block.has("samples_per_query"):
        document.note("The summary is cut off. Its complete lines were read.")
    kind = scenario.lower().replace(" ", "")
    if kind == "offline":
        document.note("Offline sends every request at once, so its latency includes the whole queue.")
    request_rate, concurrency = {  # as each scenario is defined
        "server": (condition_value(block["target_qps"]), "unlimited"),
        "offline": ("unlimited", "unlimited"),
        "singlestream": ("unlimited", "1"),
        "multistream": ("unlimited", condition_value(block["samples_per_query"])),
    }.get(kind, (None, None))
    conditions = as_conditions(
        cohort=scenario or None,
        mode=block["mode"],
        request_rate=request_rate,
        concurrency=concurrency,
        valid=None if valid else "false",
    )
    return Trial(conditions, "ok" if valid else "partial", drop_missing(*measurements))
