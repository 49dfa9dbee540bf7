"""Works out what a bare `tok/s` measures, and the unit of a bare `latency`, from the numbers beside them."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from statistics import median
from types import MappingProxyType
from typing import NamedTuple

from ...schemas import units
from ...schemas.metrics import METRICS
from ...schemas.records import FieldMapping, TrialCaveat
from .. import field_names
from .columns import TYPICAL, Columns, Mappings
from .mapping import LENGTHS, unregistered_metric

TOLERANCE = 0.03  # for rounding, and for a mean of ratios against a ratio of means
MAX_SPEEDS = 20  # fields that are examined

_OUTPUT, _DECODE, _PREFILL, _TOTAL = (f"{kind}_throughput" for kind in ("output", "decode", "prefill", "total"))
# Reasons to keep a speed under its own name.
_ONE_REQUEST = "the speed of one request among several"
_NOT_GENERATION = "perhaps not the speed of generation"
_BARE_SPEED = re.compile(
    r"((throughput|speed|rate|tokens?|inference|system|aggregated?|agg|overall|e2e|end to end|effective|batch|wall"
    r"|(output (token )?(throughput )?|out )?"
    r"(?P<each>user|per (request|req|user|stream)|/ (user|req|stream))( output| out)?)\b ?)*"
)
_BARE_COUNT = re.compile(r"(n|num|total|(total )?(out|output|completion|generated|decoded|gen|new)( total)?|)")
_WHOLE_TIME = re.compile(r"((total|elapsed|inference|time|taken|duration|wall|clock|run|runtime)\b ?)*")
_DECODE_TIME = re.compile(r"(total )?(decode|decoding|eval)( time| duration| latency)?")
_GENERATION_TIME = re.compile(r"(total |e2e )?(gen|generation|generate)( time| duration| latency)?")
_WHOLE = re.compile("e2e|end.to.end|wall|effective|overall|system|agg|total|output", re.I)
_SEQUENCE = re.compile(r"seq(uence)?.?len(gth)?", re.I)
# Beside these words, a speed may be that of something other than generation.
_OTHER_WORK = re.compile(r"(?i)prefill|\b(pp|tg) ?\d|prompt.(proc|eval)|^(pp|prompt)$|train|embed|encod")
_TRAINING = re.compile(r"(?i)(?<![a-z])(loss|lr|epochs?)(?![a-z])")
_ASSUMED = {
    _OUTPUT: "It may leave out the wait for the first token, count the prompt, or be the speed of one request.",
    _DECODE: "It may include the wait for the first token.",
}


class _Formula(NamedTuple):
    """One way in which a script may have computed a speed."""

    metric: str  # empty if the tokens may or may not include the prompt
    tokens: list[float]
    milliseconds: list[float]
    fields: Mapping[str, str] = MappingProxyType({})  # the metrics that its fields of unknown meaning then are


def name_speeds(columns: Columns) -> Mappings:
    """Give a registered metric to each token rate that the file explains, and correct the names that it contradicts."""
    by_phrase: dict[tuple[str, ...], list[FieldMapping]] = {}
    for mapping in filter(_is_open_speed, columns.mappings.values()):
        by_phrase.setdefault(field_names.parse(mapping.field).phrases, []).append(mapping)
    changed = columns.mappings  # in place: each decision narrows the next, so the names that say most go first
    for statistics in sorted(by_phrase.values(), key=lambda entries: not _WHOLE.search(entries[0].field))[:MAX_SPEEDS]:
        typical = min(statistics, key=lambda entry: field_names.parse(entry.field).stat not in TYPICAL)
        formula = _best_formula(columns, typical)
        name = (formula and formula.metric) or _likeliest(columns, typical)
        if formula and not formula.metric and name == _ONE_REQUEST:
            name = _OUTPUT
        taken = {mapping.name for mapping in changed.values()}
        for entry in statistics:
            if name in (_ONE_REQUEST, _NOT_GENERATION):
                changed[entry.field] = unregistered_metric(entry.field, entry.unit, f"it is {name}", entry.example)
            elif name and name not in taken:
                changed[entry.field] = _as_speed(entry, name, is_checked=bool(formula and formula.metric))
        for field, part in formula.fields.items() if formula else ():
            if part not in taken:
                changed[field] = _as_metric(columns.mappings[field], part, f"{typical.field} was computed from it")
    return changed


def name_totals(columns: Columns) -> Mappings:
    """Keep counts of tokens under their own names if they are sums over a run's requests."""
    counts = [
        mapping
        for name, mapping in columns.mappings.items()
        if mapping.role != "ignore" and not field_names.condition_of(name) and field_names.parse(name).stat == "value"
        if field_names.metric_of(name, "tokens")
        and mapping.name in ("input_tokens", "output_tokens", *LENGTHS.values())
    ]
    limit = next((name for name in columns.mappings if field_names.condition_of(name) == "output_len"), "")
    rates = [name for name, mapping in columns.mappings.items() if mapping.unit == "tokens/s"][:MAX_SPEEDS]
    whole_runs = [_product(columns.numbers(rate), columns.values_of("duration")) for rate in rates]
    for tokens in (columns.numbers(count.field) for count in counts if count.name.startswith("output")):
        if any(count > 1.5 * most for count, most in zip(tokens, columns.numbers(limit), strict=True)) or any(
            abs(_median_ratio(whole_run, tokens) / 1000 - 1) < TOLERANCE for whole_run in whole_runs
        ):
            reason = "it is a sum over several requests"
            return {count.field: unregistered_metric(count.field, "tokens", reason, count.example) for count in counts}
    return {}


def name_time_units(columns: Columns) -> Mappings:
    """Give a unit to the latencies that have none, if the record's rates allow only seconds or only milliseconds."""
    fields: dict[str, list[str]] = {}
    for name, mapping in columns.mappings.items():
        match = mapping.role == "measurement" and not mapping.unit and field_names.metric_of(name, "ms")
        if match and match[0] in ("e2e", "tpot", "itl", "ttft"):
            fields.setdefault(match[0], []).append(name)
    if not fields:
        return {}
    bare = (name for name, mapping in columns.mappings.items() if is_bare_speed(mapping))
    speed = columns.field_of(_DECODE, _OUTPUT) or next(bare, "")
    per_token = _intervals(columns.numbers(speed))
    e2e = _product(columns.values_of("output_tokens", "output_len"), per_token)
    if columns.field_of("request_throughput") and columns.field_of("concurrency"):
        e2e = _intervals(columns.values_of("request_throughput"))
    most_requests = max(columns.loads)
    if not columns.field_of("concurrency", "batch_size") and _median(per_token) < 1:
        most_requests = 1000  # one request rarely has a token every millisecond
    changed: Mappings = {}
    for name, least in {"e2e": e2e, "tpot": per_token, "itl": per_token, "ttft": []}.items():
        if name not in fields:
            continue
        typical = min(fields[name], key=lambda field: field_names.parse(field).stat in ("std", "min", "max"))
        values = columns.numbers(typical)
        if name == "ttft":  # up to the whole latency, from a 500th of it or from 5 ms
            whole = changed.get(fields.get("e2e", [""])[0])
            scale = units.factor(whole.unit, "ms") or 1 if whole else 1
            ratio = _median_ratio(values, columns.numbers(whole.field if whole else columns.field_of("e2e"))) / scale
            low, high = 0 if _median(values) >= 5 else 0.002, 1.0
        else:  # a rate may be that of all the requests that ran at once
            ratio, low, high = _median_ratio(values, least), 0.2, 5 * most_requests
        possible = [unit for unit, scale in (("ms", 1), ("s", 1000)) if low <= ratio * scale <= high]
        if len(possible) == 1:
            finding = f"Its {METRICS[name].label} has no unit. Only {possible[0]} fits the other values."
            caveat = TrialCaveat("assumed unit", finding, "Map the field to confirm its unit.", [name])
            for field in fields[name]:
                mapping = _as_metric(columns.mappings[field], name, f"only {possible[0]} fits the other values")
                changed[field] = replace(mapping, unit=possible[0], caveat=caveat)
    return changed


def is_bare_speed(mapping: FieldMapping) -> bool:
    """Whether a field is a token rate whose name does not say of which tokens."""
    return mapping.unit == "tokens/s" and bool(field_names.match_name(_BARE_SPEED, mapping.field))


def _is_open_speed(mapping: FieldMapping) -> bool:
    """Whether a field is a token rate whose name does not settle which."""
    if mapping.role != "measurement" or (mapping.field.lower().endswith(mapping.name) and mapping.name in METRICS):
        return False
    if mapping.name in METRICS:
        return mapping.name == _TOTAL or (mapping.name in (_OUTPUT, _DECODE) and bool(mapping.remark))
    may_be_tokens = not mapping.unit and "throughput" in mapping.field.lower()
    return is_bare_speed(replace(mapping, unit="tokens/s") if may_be_tokens else mapping)


def _best_formula(columns: Columns, mapping: FieldMapping) -> _Formula | None:
    """Return the formula that gives this speed. Only rows with several requests at once can tell some apart."""
    is_loaded = max(columns.loads) > 1
    speeds = [
        speed if load > 1 or not is_loaded else math.nan
        for speed, load in zip(columns.numbers(mapping.field), columns.loads, strict=True)
    ]
    best, least_error = None, TOLERANCE
    for formula in _formulas(columns, _rises(columns, columns.numbers(mapping.field))):
        ratios = map(_divide, _product(speeds, formula.milliseconds), formula.tokens)
        error = _median(abs(ratio / 1000 - 1) for ratio in ratios)
        if error < least_error:
            best, least_error = formula, error - 0.002  # a later formula must fit better than rounding explains
    return best


def _formulas(columns: Columns, rises: bool | None) -> Iterator[_Formula]:
    ones = [1.0] * len(columns.records)
    prompts, ttft = columns.values_of("input_tokens", "prompt_len"), columns.values_of("ttft", "prefill_time")
    per_reply = list(filter(None, map(columns.field_of, ("output_tokens", "output_len"))))
    # Among rows of prefill or training, a bare count of tokens need not be the reply's.
    counts = [*per_reply, *([] if _may_be_other_work(columns) else _unnamed(columns, _BARE_COUNT, "tokens"))]
    times = [*filter(None, map(columns.field_of, ("e2e", "duration"))), *_unnamed(columns, _WHOLE_TIME, "ms")]
    decode_times = _unnamed(columns, _DECODE_TIME, "ms")
    # Without a TTFT, a script times the whole call of `generate`.
    has_ttft = columns.field_of("ttft", "prefill_time", "prefill_throughput")
    (decode_times if has_ttft else times).extend(_unnamed(columns, _GENERATION_TIME, "ms"))
    for count in counts:
        tokens, is_total = columns.numbers(count), "total" in count.lower()
        is_one_request = not (is_total or _is_loaded(columns) or columns.field_of("duration"))
        reply = {count: "output_tokens"} if is_one_request and count not in per_reply else {}
        for time in times:
            whole, time_name = columns.numbers(time), columns.mappings[time].name
            parts = reply | ({time: "e2e"} if is_one_request and time_name not in METRICS else {})
            if _is_loaded(columns) and time_name == "e2e" and count in per_reply and not rises:
                yield _Formula(_ONE_REQUEST, tokens, whole)  # if it rises, the count is that of a whole batch
            elif abs(_median_ratio(tokens, _sum(prompts, columns.values_of("output_tokens"))) - 1) < 1e-6:
                yield _Formula(_TOTAL, tokens, whole)
            elif field_names.parse(count).phrases[0] == "total":
                yield _Formula(_TOTAL if _counts_prompt(columns, count, counts) else "", tokens, whole)
            else:
                yield _Formula(_OUTPUT, tokens, whole, parts)
            yield _Formula(_OUTPUT, _product(tokens, columns.loads), whole)
            yield _Formula(_TOTAL, _product(_sum(tokens, prompts), columns.loads), whole, parts)
            decoding = _sum(whole, [-wait for wait in ttft])
            yield from (_Formula(_DECODE, [n - first for n in tokens], decoding, parts) for first in (0, 1))
        for decoding in map(columns.numbers, decode_times):
            yield from (_Formula(_DECODE, [n - first for n in tokens], decoding, reply) for first in (0, 1))
    per_request = _intervals(columns.values_of("request_throughput"))
    for tokens in map(columns.numbers, per_reply):
        yield _Formula(_OUTPUT, tokens, per_request)
        yield _Formula(_TOTAL, _sum(tokens, prompts), per_request)
    for gap in filter(None, map(columns.field_of, ("tpot", "itl"))):
        if not columns.mappings[gap].caveat:  # or it may itself be the whole time over the tokens
            yield _Formula(_DECODE, ones, columns.numbers(gap))
    lengths = [prompts, *(columns.numbers(name) for name in columns.mappings if _SEQUENCE.fullmatch(name))]
    for whole in map(columns.numbers, [*times, columns.field_of("ttft", "prefill_time")]):
        yield from (
            _Formula(_PREFILL, _product(tokens, columns.loads), whole) for tokens in lengths[: 1 if per_reply else 2]
        )


def _counts_prompt(columns: Columns, total: str, counts: list[str]) -> bool:
    """Whether `total_tokens` is more than the replies alone account for."""
    requests = next((name for name in columns.mappings if field_names.request_count(name) in ("sent", "succeeded")), "")
    replies = [
        _product(columns.numbers(count), columns.numbers(requests) if requests else columns.loads)
        if columns.mappings[count].name in ("output_tokens", "output_len")
        else columns.numbers(count)
        for count in counts
        if count != total
    ]
    has_prompt = columns.field_of("input_tokens", "prompt_len") or len(counts) > 2
    excess = min((_median_ratio(columns.numbers(total), tokens) for tokens in replies), default=0)
    return bool(has_prompt) and excess > 1.001 and bool(excess % 1 or requests or not _is_loaded(columns))


def _is_loaded(columns: Columns) -> bool:
    """Whether requests may have overlapped. Their rate times their latency is how many ran at once."""
    at_once = _median(_product(columns.values_of("request_throughput"), columns.values_of("e2e"))) / 1000
    is_serial = abs(at_once - 1) < 2 * TOLERANCE
    return max(columns.loads) > 1 or (bool(columns.field_of("request_rate", "request_throughput")) and not is_serial)


def _intervals(rates: list[float]) -> list[float]:
    """Return the milliseconds between events at these rates a second."""
    return [_divide(1000, rate) for rate in rates]


def _likeliest(columns: Columns, mapping: FieldMapping) -> str | None:
    """Return the metric to assume for a speed that no formula gives, or None to leave it as it is."""
    speeds = columns.numbers(mapping.field)
    over_decoding = _median_ratio(speeds, columns.values_of(_DECODE))
    if mapping.name == _TOTAL:  # with the prompt, it would be above the decoding speed
        return _OUTPUT if over_decoding <= 1 and not _is_loaded(columns) else None
    is_named = mapping.name in METRICS
    most = _product(columns.values_of("request_throughput"), columns.values_of("output_len"))
    if not mapping.unit:
        return None
    if not is_named and (_may_be_other_work(columns) or _median_ratio(speeds, most) > 1.2):
        return _NOT_GENERATION
    match = field_names.match_name(_BARE_SPEED, mapping.field)
    if match and match["each"] and (_is_loaded(columns) or "user" in match["each"]):
        return None
    if not _is_loaded(columns):
        if is_named or over_decoding > 1 + TOLERANCE:
            return None
        is_counterpart = columns.field_of(_PREFILL) or _median_ratio(speeds, columns.values_of(_OUTPUT)) >= 1
        is_whole = columns.field_of(_DECODE) or _WHOLE.search(mapping.field)
        return _DECODE if is_counterpart and not is_whole else _OUTPUT
    if (rises := _rises(columns, speeds)) is not None:
        return _OUTPUT if rises else None if mapping.name == _DECODE else _ONE_REQUEST
    # A statistic, or a value in a request's own row, is more likely to be of requests than of runs.
    has_ids = any(map(field_names.REQUEST_ID.fullmatch, columns.mappings))
    return None if is_named or has_ids or field_names.parse(mapping.field).stat != "value" else _OUTPUT


def _rises(columns: Columns, speeds: list[float]) -> bool | None:
    """Whether a speed grows with the load, as a system's does, or falls, as a request's does. None if neither shows."""
    loads = columns.values_of("request_rate") if max(columns.loads) == 1 else columns.loads
    by_load: dict[float, list[float]] = {}
    for load, speed in zip(loads, speeds, strict=True):
        if math.isfinite(load + speed):
            by_load.setdefault(load, []).append(speed)
    if len(by_load) < 2:
        return None
    first, *later = (median(by_load[load]) for load in sorted(by_load))
    return True if max(later) > 1.15 * first else False if later[-1] < 0.9 * first else None


def _may_be_other_work(columns: Columns) -> bool:
    conditions = (name for name, mapping in columns.mappings.items() if mapping.role == "condition")
    texts = {text for name in conditions for text in columns.texts(name)}
    texts |= {heading.text for record in columns.records for heading in record.headings if not heading.is_title}
    is_scoring = columns.field_of("perplexity") and any(map(_SEQUENCE.fullmatch, columns.mappings))
    if any(map(_TRAINING.search, columns.mappings)) or (is_scoring and not columns.field_of("ttft", "output_len")):
        return True
    return any(_OTHER_WORK.search(text) for text in texts if "chunked" not in text.lower())


def _unnamed(columns: Columns, pattern: re.Pattern[str], unit: str) -> list[str]:
    """Return the first few fields of unknown meaning that have this base unit and such a name."""
    return [
        name
        for name, mapping in columns.mappings.items()
        if mapping.role == "measurement" and mapping.name not in METRICS and field_names.match_name(pattern, name)
        if units.base_unit(mapping.unit) == unit
    ][:4]


def _as_speed(mapping: FieldMapping, name: str, *, is_checked: bool) -> FieldMapping:
    if is_checked:
        return _as_metric(mapping, name, "the tokens and times beside it give that value")
    finding = f"Its {METRICS[name].label.lower()} is a token rate that the file does not define. {_ASSUMED[name]}"
    caveat = TrialCaveat("assumed metric", finding, "Map the field to confirm or correct its metric.", [name])
    return replace(_as_metric(mapping, name, "its name does not say which rate it is"), caveat=caveat)


def _as_metric(mapping: FieldMapping, name: str, reason: str) -> FieldMapping:
    stat, unit = field_names.parse(mapping.field).stat, mapping.unit or METRICS[name].unit
    return replace(mapping, name=name, stat=stat, unit=unit, remark=f"Taken as {name}: {reason}.")


def _divide(top: float, bottom: float) -> float:
    return top / bottom if bottom else math.nan


def _product(left: list[float], right: list[float]) -> list[float]:
    return [a * b for a, b in zip(left, right, strict=True)]


def _sum(left: list[float], right: list[float]) -> list[float]:
    return [a + b for a, b in zip(left, right, strict=True)]


def _median(values: Iterable[float]) -> float:
    return median(list(filter(math.isfinite, values)) or [math.nan])


def _median_ratio(tops: list[float], bottoms: list[float]) -> float:
    return _median(map(_divide, tops, bottoms))
