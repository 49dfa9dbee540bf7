"""Ollama's `--verbose` text and its API's replies: a trial for each model, with each reply as a sample."""

import re

from ...schemas import units
from ...schemas.conditions import as_number
from ...schemas.records import Trial, TrialCaveat
from ..extract.added_fields import group_requests
from ..extract.series import series_from_records
from ..parsing.document import Document, normalise_key
from ..parsing.fields import Field, at_line
from ..parsing.numbers import NUMBER
from ..parsing.records import find_records

NAME, VERSION = "ollama", 2

KEYS = ("eval_count", "eval_duration")
REQUEST = {
    "total_duration": ("e2e", "ns"),
    "load_duration": ("load_time", "ns"),
    "prompt_eval_duration": ("prefill_time", "ns"),
    "prompt_eval_count": ("input_tokens", "tokens"),
    "eval_count": ("output_tokens", "tokens"),
    "prompt_eval_rate": ("prefill_throughput", "tokens/s"),
    "eval_rate": ("decode_throughput", "tokens/s"),
}
OWN_FIELDS = "|".join((*REQUEST, "eval_duration|done(_reason)?|thinking"))
MAX_UNACCOUNTED = 0.2  # of the total time
MIN_NANOSECONDS = 1e5  # no token is generated faster, so a smaller duration is in a script's own unit

_LINE = re.compile(r"((?:total|load|(?:prompt )?eval) (?:duration|count|rate)): +(\S+)( tok)?", re.I)
_GO_DURATION = re.compile(rf"({NUMBER})(h|ms|m|s|[µμu]s|ns)", re.I)
_MODEL = re.compile(r"(?:ollama run(?: --\S+)* |^\W*model(?:_name)? *[=:] *)(\w[\w./:-]*)", re.I)


def recognises(document: Document) -> bool:
    return bool(_replies(document)) or (document.mentions("eval rate:") and document.mentions("eval duration:"))


def read(document: Document) -> list[Trial]:
    document.note("Ollama's total time includes loading the model, and a cached prompt inflates its prefill speed.")
    groups = group_requests((*map(_with_rates, _replies(document)), *_printed_replies(document)), OWN_FIELDS)
    return [_trial({"engine": "ollama"} | conditions, replies) for conditions, replies in groups]


def _replies(document: Document) -> list[Field]:
    records = find_records(document, *KEYS)
    durations = (as_number(str(record["eval_duration"].value)) for record in records)
    return [] if any(duration and duration < MIN_NANOSECONDS for duration in durations) else records


def _trial(conditions: dict[str, str], replies: list[Field]) -> Trial:
    series = series_from_records(replies, REQUEST)
    for name, phase in (("prefill_throughput", "prompt_eval"), ("decode_throughput", "eval")):
        if name in series.pointers:
            pointer = series.pointer
            series.pointers[name] = f"{pointer}/{phase}_count / {pointer}/{phase}_duration"
    return Trial(conditions, "ok", [], [series], _unaccounted_time(replies))


def _unaccounted_time(replies: list[Field]) -> list[TrialCaveat]:
    """Return a caveat if much of the total time is in none of the phases, whose speeds then look too high."""
    phases = ("load_duration", "prompt_eval_duration", "eval_duration")
    total = sum(reply["total_duration"].number() or 0 for reply in replies)
    timed = [reply for reply in replies if reply["total_duration"].number()]
    gap = total - sum(reply[phase].number() or 0 for reply in timed for phase in phases)
    if not all(map(replies[0].has, phases)) or not gap > max(MAX_UNACCOUNTED * total, 2e8 * len(timed)):
        return []
    finding = f"{gap / 1e9:,.1f} s of its {total / 1e9:,.1f} s are in neither loading, prefill nor decoding."
    remedy = "Its speeds leave that time out, so check them against the end-to-end time."
    return [
        TrialCaveat("unaccounted time", finding, remedy, ["prefill_time", "prefill_throughput", "decode_throughput"])
    ]


def _with_rates(reply: Field) -> Field:
    """Add the prefill and decode rates, which the API gives only as counts and durations."""
    rates = {}
    for phase in ("prompt_eval", "eval"):
        count, ns = reply[f"{phase}_count"].number(), reply[f"{phase}_duration"].number()
        rates[f"{phase}_rate"] = count / ns * 1e9 if count and ns else None
    return reply.with_value(reply.members() | rates)


def _printed_replies(document: Document) -> list[Field]:
    blocks: list[Field] = []
    model = None
    for number, text in enumerate(document.lines if document.mentions("eval rate:") else (), 1):
        if match := _LINE.search(text[-100:]):
            key = normalise_key(match[1])
            if not blocks or key in blocks[-1].value or key == "total_duration":
                blocks.append(at_line(document, number, {"model": model}))
            value = (
                _nanoseconds(at_line(document, number, match[2])) if key.endswith("duration") else match[3] and match[2]
            )
            blocks[-1].value[key] = at_line(document, number, value)
        elif model_match := _MODEL.search(text[:300]):
            model = model_match[1]
    document.note_skipped([block.line for block in blocks if not block.value.get("eval_rate")], "block")
    return [block for block in blocks if block.value.get("eval_rate")]


def _nanoseconds(field: Field) -> float | None:
    """Parse a Go duration, such as 736.1ms or 1m23.5s."""
    parts = _GO_DURATION.findall(field.value[:100])
    if not field.value.lower().endswith("s") or not parts:
        return None
    ms_per_unit = {"h": 3.6e6, "m": 6e4}
    factors = (
        ms_per_unit.get(unit.lower()) or units.factor(units.canonical(unit) or "", "ms") or 0 for _, unit in parts
    )
    return 1e6 * sum(
        (field.with_value(number).number() or 0) * factor for (number, _), factor in zip(parts, factors, strict=True)
    )
