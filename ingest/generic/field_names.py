"""What a field's name says: its metric, statistic and unit, or the condition that it is."""

import re
from functools import lru_cache
from typing import NamedTuple

from ...schemas import stats, units
from ...schemas.conditions import REPLICATE, SYSTEM, WORKLOAD
from ...schemas.metrics import METRICS

_GPU = r"(?:vram|(?:gpu|cuda|device) (?:mem|memory|vram))"
_MEM = rf"(?:{_GPU}|mem|memory)"
_SPEED = r"(?: (?:throughput|speed|rate|tput))?"
# (pattern on the name's other words, metric, what had to be assumed). The unit must suit the metric too.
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
    (rf"(output|out)( tokens?)?{_SPEED}", "output_throughput", "the whole system's"),
    (rf"total( tokens?)?{_SPEED}", "total_throughput", ""),
    (r"(request )?(throughput|tput)|", "request_throughput", ""),
    (rf"(peak )?({_GPU} (increment|delta)|(incremental|delta) {_GPU})", "vram_increment", ""),
    (rf"{_GPU} baseline|baseline {_GPU}", "vram_baseline", ""),
    (rf"(peak )?({_MEM} (peak )?reserved|reserved( {_MEM})?)( peak)?", "vram_peak_reserved", ""),
    (rf"(peak )?({_MEM} (peak )?alloc(ated)?|alloc(ated)?( {_MEM})?)( peak)?", "vram_peak_allocated", ""),
    (rf"peak {_GPU}( usage)?|{_GPU} peak|gpu peak( mem| memory)?", "vram_peak_allocated", "allocated, not reserved"),
    (rf"{_GPU}( used| usage)?", "vram_used", "the whole GPU's"),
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
MEASURED = re.compile(
    r"ttft|tpot|itl\b|latenc|throughput|speed|tok\w*.(per.)?s(ec|\b)|tps\b|ppl|perplex|loss|score|acc(ur|\b)|mem(ory|\b|_)|vram|"
    r"time\b|elapsed|duration|energy|power(?![a-z])|cost|bleu|rouge|\bf1",
    re.I,
)
IDENTIFIER = re.compile(r"(.*[\W_])?(id|idx|index|uuid|hash|sha\d*|commit)|request|req|i|#|no\.?|unnamed: \d+", re.I)
CLOCK = re.compile(r"(.*[\W_])?(timestamp|ts|datetime|created|(start|end)(ed)?(.?time)?|at)([\W_](ns|ms|s|utc))?", re.I)
TEXT = re.compile(
    r"(.*[\W_])?(prompt|output|response|text|completion|question|answer|notes?|comments?|description|message|msg|cmd"
    r"|command|repro|url|finish.reason|traceback)",
    re.I,
)
STATUS = re.compile(r"(http.)?status(.code)?|(error|err|exception)(.(code|msg|message))?|success|ok|failed|oom", re.I)

MAX_NAME = 300  # characters that are searched for a meaning
_RESULT = re.compile(r"ttft|tpot|latenc|throughput|perplexity|ppl\b|vram|(peak|delta|baseline).(mem|[mg]i?b)", re.I)
_WORD = re.compile(r"p\d+(?:\.\d+)?(?![a-z])|%|/|[^\W_]+")
_COMPILED = [(re.compile(pattern), name, assumed) for pattern, name, assumed in _METRICS]


class Name(NamedTuple):
    stat: str
    unit: str | None
    phrases: tuple[str, ...]  # its other words: all of them, then without the groups that it is nested in


@lru_cache(maxsize=4096)
def parse(field: str) -> Name:
    """`avg_ttft_ms`, `TTFT p99 (s)` and `ttft_s.p50` each have a statistic, a unit and the phrase `ttft`."""
    words = _words(field)
    unit = None
    for size in (3, 1):  # tokens / s, then ms
        for start in range(len(words) - size, -1, -1):
            written = "".join("/" if word == "per" else word for word in words[start : start + size])
            beside = words[max(0, start - 1) : start] + words[start + size : start + size + 1]
            lettered = written in ("w", "j", "min", "token", "byte") or (written in ("s", "us") and start == 0)
            if not unit and not lettered and "/" not in beside and "per" not in beside[:1] and units.canonical(written):
                unit, words = units.canonical(written), words[:start] + words[start + size :]
    found = [word for word in words if stats.canonical(word)]
    if len(found) == 1 or (found and found[0] != "max"):
        words.remove(found[0])
    stat = stats.canonical(found[0]) if found else None
    if stat == "max" and re.search(r"mem|vram|rss|ram\b|alloc|reserved", " ".join(words)):
        stat, words = None, ["peak", *words]
    words = [word for word in words if word not in _FILLER]
    inner = [word for index, word in enumerate(words) if word not in _GROUPS or 0 < index < len(words) - 1]
    outer = words[1:] if words[:1] and words[0] in _GROUPS else words
    return Name(stat or "value", unit, tuple(dict.fromkeys(" ".join(some) for some in (words, outer, inner or words))))


@lru_cache(maxsize=4096)
def metric_of(field: str, unit: str | None) -> tuple[str, str] | None:
    """The metric that a name with this unit means, and what was assumed. Without a unit, only one that needs none."""
    name = parse(field)
    for phrase in name.phrases:
        for pattern, found, assumed in _COMPILED:
            own = METRICS[found].unit
            needs_none = own in ("", "ratio", "nats", "nats/token", "bits/byte")
            if (units.factor(unit, own) if unit else needs_none) and pattern.fullmatch(phrase):
                return found, assumed
    return None


def is_result(field: str) -> bool:
    """Whether a name is a benchmark's beyond doubt. Among other text, no less will do."""
    name = parse(field)
    return bool(metric_of(field, name.unit) or name.unit == "tokens/s" or _RESULT.search(field))


def likely_metric(field: str) -> str | None:
    """The metric that a name would mean if it had a unit."""
    phrase = parse(field).phrases[0]
    return next((name for pattern, name, _ in _COMPILED if phrase and pattern.fullmatch(phrase)), None)


@lru_cache(maxsize=4096)
def condition_of(field: str) -> str | None:
    """The registered condition that a name means."""
    parts = field.split(".")
    for words in (" ".join(_words(".".join(parts[-2:]))), " ".join(_words(parts[-1]))):
        for key, pattern in _CONDITIONS.items():
            if re.fullmatch(pattern, words.removesuffix(" tokens") if " len" in words else words):
                return key.strip()
    return None


def _words(field: str) -> list[str]:
    text = re.sub(
        r"(?<=[a-z])(?<![KMGT]i)(?=[A-Z])(?!B\b)|(?<=\d)(?=[A-Z][a-z])|(?<=[A-Z]{3})(?=[A-Z][a-z])",
        " ",
        field[-MAX_NAME:],
    ).lower()
    text = re.sub(r"(\d+(?:\.\d+)?)(?:th|st)?[ _]percentile", r"p\1", text)
    return _WORD.findall(re.sub(r"std[ _]dev", "std", re.sub(r"p99_(9+)", r"p99.\1", text)))
