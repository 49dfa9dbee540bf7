"""Infers from a field's name its metric, statistic and unit, or the condition that it holds."""

import re
from functools import lru_cache
from typing import NamedTuple

from ...schemas import stats, units
from ...schemas.conditions import REPLICATE, SYSTEM, WORKLOAD
from ...schemas.metrics import METRICS

_GPU = r"(?:vram|(?:gpu|cuda|device) (?:mem|memory|vram))"
_MEM = rf"(?:{_GPU}|mem|memory)"
_SPEED = r"(?: (?:throughput|speed|rate|tput))?"
# (pattern for the name without its statistic and unit, metric, assumption to note). The unit must suit the metric too.
_METRICS = [
    (r"ttfts?( latency| time)?|(time to )?(first|1st) token( latency| time)?", "ttft", ""),
    (r"tpot( latency)?|time per output token", "tpot", ""),
    (r"itl( latency)?|tbt|inter ?token( latency)?", "itl", "the gap between chunks, though some tools mean TPOT by it"),
    (r"(e2e|e2el|end to end|request)( latency| time)|e2el?|end to end|ttlt|response time", "e2e", ""),
    (r"latency|latencies|total (latency|time)|wall( time| clock)?", "e2e", "the time from a request to its last token"),
    (r"(prefill|prompt eval|prompt processing)( time| latency| duration)?", "prefill_time", ""),
    (r"(model )?(load|loading)( time| duration)?", "load_time", ""),
    (rf"(decode|decoding|tg|eval){_SPEED}", "decode_throughput", ""),
    (rf"(gen|generation){_SPEED}", "decode_throughput", "the speed after the first token"),
    (rf"(prefill|prompt|pp|prompt eval|prompt processing){_SPEED}", "prefill_throughput", ""),
    (
        rf"(output|out)( tokens?)?{_SPEED}",
        "output_throughput",
        "the throughput of the whole system, not of one request",
    ),
    (rf"total( tokens?)?{_SPEED}", "total_throughput", ""),
    (r"(request )?(throughput|tput)|", "request_throughput", ""),
    (rf"(peak )?({_GPU} (increment|delta)|(incremental|delta) {_GPU})", "vram_increment", ""),
    (rf"{_GPU} baseline|baseline {_GPU}", "vram_baseline", ""),
    (rf"(peak )?({_MEM} (peak )?reserved|reserved( {_MEM})?)( peak)?", "vram_peak_reserved", ""),
    (rf"(peak )?({_MEM} (peak )?alloc(ated)?|alloc(ated)?( {_MEM})?)( peak)?", "vram_peak_allocated", ""),
    (rf"peak {_GPU}( usage)?|{_GPU} peak|gpu peak( mem| memory)?", "vram_peak_allocated", "allocated, not reserved"),
    (rf"{_GPU}( used| usage)?", "vram_used", "the memory in use on the whole GPU"),
    (r"peak (ram|rss|cpu mem(ory)?)|(ram|rss) peak", "ram_peak", ""),
    (r"(model|weights?|file|disk) size|model|weights", "model_bytes", ""),
    (r"kv( cache)?( size)?", "kv_cache_bytes", ""),
    (r"ppl|perplexity|token perplexity", "perplexity", ""),
    (r"word (ppl|perplexity)", "word_perplexity", ""),
    (r"nll( nats)?|negative log likelihood", "nll", ""),
    (r"bpb|bits per byte", "bits_per_byte", ""),
    (r"kld?|kl div(ergence)?", "kl_divergence", ""),
    (r"acc|accuracy|exact match", "accuracy", ""),
    (r"(error|failure) rate", "error_rate", ""),
    (r"(num |n )?(in|input|prompt)( len| length| count)?", "input_tokens", ""),
    (r"(num |n )?(out|output|completion|generated|gen|new)( len| length| count)?", "output_tokens", ""),
    (r"cached|cache read", "cached_tokens", ""),
    *((name.removesuffix("_bytes").replace("_", " "), name, "") for name in METRICS if name != "duration"),
]
_CONDITIONS = {
    "model": "mod|model (name|id|path)|llm",
    "quant": "quanti[sz]ation( (method|type|scheme))?|quant (method|type|scheme)",
    "engine": "framework|runtime",
    "device": "gpu( name| type)?|hardware|hw|device name",
    "arm": "variant|scheme|method",
    "prompt_len": "(prompt|input|in) (len|length|size)|isl",
    "output_len": "(output|out|gen|generation) (len|length)|osl|max (new|output) tokens|max tokens",
    "batch_size": "batch|bs|bsz|batchsize",
    "concurrency": "conc|max concurrency|(num )?(concurrent )?(users|clients)|concurrent requests",
    "request_rate": "(target|offered) (qps|rps|rate)",
    "dataset": "dataset name",
    "repetition": "rep|repeat|trial|iteration|iter",
    "run": "run (id|number|idx|index)",
} | {f"{key} ": key.replace("_", " ") for key in (*WORKLOAD, *SYSTEM, *REPLICATE)}
# Words that add nothing to a name.
_FILLER = {
    "results",
    "result",
    "metrics",
    "metric",
    "summary",
    "stats",
    "statistics",
    "value",
    "values",
    "of",
    "quantiles",
}
# Words that may only name the JSON object around a field, as in `latency.ttft_ms`.
_GROUPS = {
    "latency",
    "latencies",
    "timing",
    "timings",
    "throughput",
    "memory",
    "quality",
    "percentiles",
    "perf",
    "usage",
}

SETTING = re.compile(
    r"(^|\.)(config\w*|settings|param(eter)?s|args|arguments|env\w*|meta(data)?|options|hardware|system)\."
    r"|(^|[\W_])(timeout|limit|threshold|budget|target|slo|sla|version|interval|temperature|top.[pk]|port|lr|warmup"
    r"|coef|bits|bpw|threads|layers|ngl|gpus|tp|pp.size|dp|ctx|context|seq.?len\w*|params|rank|beams|gpu.memory.utilization)($|[\W_])",
    re.I,
)
METRIC_HINT = re.compile(
    r"ttft|tpot|itl\b|latenc|throughput|speed|tok\w*.(per.)?s(ec|\b)|tps\b|ppl|perplex|loss|score|acc(ur|\b)|mem(ory|\b|_)|vram|"
    r"time\b|elapsed|duration|energy|power(?![a-z])|cost|bleu|rouge|\bf1",
    re.I,
)
IDENTIFIER = re.compile(r"(.*[\W_])?(id|idx|index|uuid|hash|sha\d*|commit)|request|req|i|#|no\.?|unnamed: \d+", re.I)
TIMESTAMP = re.compile(
    r"(.*[\W_])?(timestamp|ts|datetime|created|(start|end)(ed)?(.?time)?|at)([\W_](ns|ms|s|utc))?", re.I
)
FREE_TEXT = re.compile(
    r"(.*[\W_])?(prompt|output|response|text|completion|question|answer|notes?|comments?|description|message|msg|cmd"
    r"|command|repro|url|finish.reason|traceback)",
    re.I,
)
STATUS = re.compile(r"(http.)?status(.code)?|(error|err|exception)(.(code|msg|message))?|success|ok|failed|oom", re.I)

MAX_NAME = 300  # only this many characters, from the end of a name, are examined
_RESULT = re.compile(r"ttft|tpot|latenc|throughput|perplexity|ppl\b|vram|(peak|delta|baseline).(mem|[mg]i?b)", re.I)
_WORD = re.compile(r"p\d+(?:\.\d+)?(?![a-z])|%|/|[^\W_]+")
_METRIC_PATTERNS = [(re.compile(pattern), name, assumed) for pattern, name, assumed in _METRICS]


class ParsedName(NamedTuple):
    stat: str
    unit: str | None
    phrases: tuple[str, ...]  # the remaining words: first all of them, then without the words in `_GROUPS`


@lru_cache(maxsize=4096)
def parse(field: str) -> ParsedName:
    """Split a name into a statistic, a unit and a phrase: `avg_ttft_ms` into `mean`, `ms` and `ttft`."""
    unit, words = _take_unit(_split_words(field))
    stat_words = [word for word in words if stats.canonical(word)]
    if len(stat_words) == 1 or (stat_words and stat_words[0] != "max"):
        words.remove(stat_words[0])
    stat = stats.canonical(stat_words[0]) if stat_words else None
    if stat == "max" and re.search(r"mem|vram|rss|ram\b|alloc|reserved", " ".join(words)):
        stat = None  # `max_memory` is a peak, not a statistic of samples
        words = ["peak", *words]
    words = [word for word in words if word not in _FILLER]
    without_prefix = words[1:] if words and words[0] in _GROUPS else words
    without_ends = [word for index, word in enumerate(words) if word not in _GROUPS or 0 < index < len(words) - 1]
    phrases = dict.fromkeys(map(" ".join, (words, without_prefix, without_ends or words)))
    return ParsedName(stat or "value", unit, tuple(phrases))


def _take_unit(words: list[str]) -> tuple[str | None, list[str]]:
    """Return the last unit among the words, and the other words."""
    for size in (3, 1):  # `tokens / s` first, then `ms`
        for start in range(len(words) - size, -1, -1):
            text = "".join("/" if word == "per" else word for word in words[start : start + size])
            neighbours = words[max(0, start - 1) : start] + words[start + size : start + size + 1]
            ordinary_word = text in ("w", "j", "min", "token", "byte") or (text in ("s", "us") and start == 0)
            part_of_rate = "/" in neighbours or "per" in neighbours[:1]
            if not ordinary_word and not part_of_rate and (unit := units.canonical(text)):
                return unit, words[:start] + words[start + size :]
    return None, words


@lru_cache(maxsize=4096)
def metric_of(field: str, unit: str | None) -> tuple[str, str] | None:
    """Return the metric that a name means, and the assumption made. With no unit, only unitless metrics match."""
    name = parse(field)
    for phrase in name.phrases:
        for pattern, metric, assumption in _METRIC_PATTERNS:
            metric_unit = METRICS[metric].unit
            unitless = metric_unit in ("", "ratio", "nats", "nats/token", "bits/byte")
            if (units.factor(unit, metric_unit) if unit else unitless) and pattern.fullmatch(phrase):
                return metric, assumption
    return None


def is_result(field: str) -> bool:
    """Whether a name certainly belongs to a benchmark result. This stricter test is for fields among other text."""
    name = parse(field)
    return bool(metric_of(field, name.unit) or name.unit == "tokens/s" or _RESULT.search(field))


def likely_metric(field: str) -> str | None:
    """Return the metric that a name would mean if it had a unit."""
    phrase = parse(field).phrases[0]
    return next((name for pattern, name, _ in _METRIC_PATTERNS if phrase and pattern.fullmatch(phrase)), None)


@lru_cache(maxsize=4096)
def condition_of(field: str) -> str | None:
    """Return the registered condition that a name means, if any."""
    parts = field.split(".")
    for words in (" ".join(_split_words(".".join(parts[-2:]))), " ".join(_split_words(parts[-1]))):
        for key, pattern in _CONDITIONS.items():
            if re.fullmatch(pattern, words.removesuffix(" tokens") if " len" in words else words):
                return key.strip()
    return None


def _split_words(field: str) -> list[str]:
    text = re.sub(
        r"(?<=[a-z])(?<![KMGT]i)(?=[A-Z])(?!B\b)|(?<=\d)(?=[A-Z][a-z])|(?<=[A-Z]{3})(?=[A-Z][a-z])",
        " ",
        field[-MAX_NAME:],
    ).lower()
    text = re.sub(r"(\d+(?:\.\d+)?)(?:th|st)?[ _]percentile", r"p\1", text)
    return _WORD.findall(re.sub(r"std[ _]dev", "std", re.sub(r"p99_(9+)", r"p99.\1", text)))
