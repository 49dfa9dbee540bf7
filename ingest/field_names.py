"""Infers from a field's name its metric, statistic and unit, or the condition that it holds."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ..schemas import stats, units
from ..schemas.metrics import METRICS
from .known_names import CONDITION_NAMES, METRIC_NAMES, TASKS, TEXTS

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
    "percentiles",
    "breakdown",
    "distribution",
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
    "perf",
    "usage",
}

# Patterns that are plain strings are compiled on first use, since every ingest imports this module.
_SETTING = (
    r"(?i)(^|\.)(config\w*|settings|(\w+_)?(param(eter)?s|args|info|config)|arguments|env\w*|meta(data)?|options|hardware"
    r"|system)\."
    r"|(^|[\W_])(timeout|limit|threshold|budget|target|slo|sla|version|interval|temperature(?!.{0,3}(°|\bc\b|_c$))|top.[pk]|port|lr"
    r"|driver|warmup|coef|bits|bpw|threads|layers|ngl|gpus|tp|pp.size|dp|ctx|context|seq.?len\w*|params|rank|beams|requested"
    r"|gpu.memory.utilization|sparsity|(keep|prun\w+|compression|range).(ratio|rate)|alpha|dropout|penalty|fraction|stride|window"
    r"|(group|block|chunk|page).size|kv.(cache|memory).percentage|stagger|think.time|kv.(cache.)?d?type|gpu.count"
    r"|num.spec(ulative)?.(tokens|steps)|num.draft.tokens|draft.(max|len|k)"
    r"|(device|v?ram|gpu.mem(ory)?).total|total.(v?ram|gpu.mem(ory)?))($|[\W_])"
    r"|(^|\.)max(imum)?[ _](\w+[ _]){0,2}(len|length|size|tokens|seqs|requests)$"
)
TARGET = re.compile(r"(^|[\W_])(target|slo|sla|threshold|budget|goal)($|[\W_])", re.I)
QUANT = re.compile(r"(?<![a-z0-9])(i?q\d(_[a-z0-9]{1,3})+|b?fp?(4|8|16|32)|int[48]|nf4|awq|gptq)(?![a-z0-9])", re.I)
IN_RESULTS = re.compile(
    r"(^|\.)(metrics|stats|summary|quality\w*|scores|latency|throughput|timings?|counts|usage|errors)\.", re.I
)
INTERVAL = re.compile(r"\d\d ?% ?(ci|conf(idence|\.)? interval)|ci ?\(?\d\d ?%\)?", re.I)
UNIT_COLUMN = re.compile(r"(.*[\W_])?units?", re.I)
METRIC_HINT = re.compile(
    r"ttft|tpot|itl\b|latenc|throughput|speed|tok\w*.(per.)?s(ec|\b)|tps\b|ppl|perplex|loss|score|acc(ur|\b)|mem(ory|\b|_)|vram|"
    r"time\b|elapsed|duration|energy|power(?![a-z])|cost|bleu|rouge|\bf1",
    re.I,
)
IDENTIFIER = re.compile(
    r"(.*[\W_])?(id|idx|index|uuid|hash|sha\d*|commit)|request|req|sample|query|i|#|no\.?|unnamed: \d+", re.I
)
REQUEST_ID = re.compile(r"req(uest)?.?(id|idx|index)", re.I)
TIMESTAMP = re.compile(
    r"(.*[\W_])?(timestamp|ts|datetime|created|(start|end)(ed)?(.?time)?|at)([\W_](ns|ms|s|utc))?", re.I
)
FREE_TEXT = re.compile(
    r"(.*[\W_])?(prompt|output|response|text|completion|question|answer|notes?|remarks?|comments?|description|message|msg|cmd"
    r"|command|repro|url|reason|traceback|preview|(log|result|output|raw|json|csv)s?.(file|path|dir|stem))",
    re.I,
)
STATUS = re.compile(r"(http.)?status(.code)?|(error|err|exception)(.(code|msg|message))?|success|ok|failed|oom", re.I)

MAX_NAME = 300  # only this many characters, from the end of a name, are examined
_RESULT = re.compile(r"ttft|tpot|latenc|throughput|perplexity|ppl\b|vram|(peak|delta|baseline).(mem|[mg]i?b)", re.I)
_DIFFERENCE = (
    r"[δΔ∆]|(?<![a-z])(delta|diff(erence)?|change|speed.?up|slowdown|improvement|gain|reduction|savings?|regression"
    r"|relative|ratio|winner|gap to|vs\.?|versus)(?![a-z])"
)
# A value under one of these is not the run's own result, or is only that of a part of it.
_OTHER_SECTION = (
    r"(?i)base|ref|warm|cold|calib|target|slo|sla|expect|estimat|predict|theor|previous|old|best|worst|draft|embed|(?<!work)load"
    rf"|prefill|decode|cache|fail|error|std|var|{_DIFFERENCE}"
)
_PLAIN_SECTION = (
    r"(?i)((perf(ormance)?|streaming|aggregated?|overall|benchmarks?|inference|metrics?|results?|summary|stats|statistics"
    r"|measurements?|data|report|serving)[ _]?)+"
)
_PART = r"(?i)prefill|decode|load\w*|warm.?up|generat\w+|prompt|input|output|total|gpu|cpu|latenc\w+|memory"
_REQUEST_COUNTS = {
    "failed": r"(num |n |total )?(failed|errored|error) (requests|reqs|count)|(num|n|total) (failed|errors|failures)"
    r"|requests failed|errors|failures|(fail|failure) count",
    "succeeded": r"(num |n |total )?(successful|succeed(ed)?|success|completed|ok) (requests|reqs|count)"
    r"|(num|n|total) (success(ful|es)?|completed|ok)|requests (completed|succeeded|ok)|successes|completed|successful",
    "sent": r"(total|num|n|number of) (requests|prompts|reqs?)|requests( sent| total)?|sent",
}
_ABBREVIATIONS = (
    (r"(ttft|tpot|itl|e2e|lat)_?(50|90|95|99)(?!\d)", r"\1 p\2"),
    (r"(?<=[a-z]_)q(25|50|75|90|95|99)", r"p\1"),
    ("lat", "latency"),
    ("thr|thru|thpt|tput", "throughput"),
    (r"(input|prompt|output|completion|generated)[ _]tok(?:en)?s?[ _](?:count|num)", r"\1 tokens"),
    (r"^(?:n|num)_(gen|generated|prompt|in|out|input|output)$", r"\1 tokens"),
    ("^prompt_eval_count$", "prompt tokens"),
    ("^eval_count$", "output tokens"),
    (r"tokens[ _](generated)", r"\1 tokens"),
    (r"(input|prompt|output|completion) tokens per request", r"\1 tokens"),
    (r"(?:tok(?:en)?s?/s(?:ec)?|tps) ?/ ?(user|gpu|stream|req(?:uest)?)", r"per \1 tps"),
    (r"(per (?:user|gpu))(.{0,40})\1", r"\1\2"),
)
_CHINESE = (  # each word and its English, with a word before any that is a part of it
    "并发数 concurrency,并发 concurrency,模型 model,引擎 engine,框架 framework,量化 quant,显卡 gpu,硬件 hardware,"
    "数据集 dataset,首字延迟 ttft,首字时延 ttft,首token延迟 ttft,首 token 延迟 ttft,端到端 e2e,延迟 latency,"
    "时延 latency,吞吐量 throughput,吞吐率 throughput,吞吐 throughput,速度 speed,预填充 prefill,解码 decode,"
    "生成 generation,输入 input,输出 output,长度 length,请求 request,显存 vram,峰值 peak,占用 usage,大小 size,"
    "困惑度 perplexity,准确率 accuracy,平均 mean,均值 mean,中位数 median,聚合 aggregate"
)
_WORD = re.compile(r"p\d+(?:\.\d+)?(?![a-z])|%|/|[^\W_]+")
_PER_MANY_TOKENS = re.compile(r"(per|/) (\d*[km]|\d+|thousand|million) tok\w*")
_TIME_WORDS = frozenset(("time", "latency", "first", "last", "inter", "per", "duration", "ttft"))


class ParsedName(NamedTuple):
    stat: str
    unit: str | None
    phrases: tuple[str, ...]  # the remaining words: first all of them, then without the words in `_GROUPS`


@lru_cache(maxsize=4096)
def parse(field: str) -> ParsedName:
    """Split a name into a statistic, a unit and a phrase: `avg_ttft_ms` into `mean`, `ms` and `ttft`."""
    unit, words = _take_unit(_split_words(field))
    if (
        unit in ("ms", "s")
        and re.search(r"(?i)(?<![a-z])(ms|s|sec)(/|.per.)tok", field)
        and not {"tpot", "itl", "tbt"} & set(words)
    ):
        words += [] if "token" in words else ["per", "token"]
    stat_words = [word for word in words if stats.canonical(word)]
    percentiles = [word for word in stat_words if word[0] == "p"]
    if len(stat_words) == 2 and len(percentiles) == 1 and {"mean", "avg", "median"} & set(stat_words):
        words = [word for word in words if word not in stat_words or word in percentiles]  # its average over repeats
        stat_words = percentiles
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
    # `tok_s` is a rate, but `first_tok_s` is a time.
    is_time = not _TIME_WORDS.isdisjoint(words)
    for size in (3, 1) if is_time else (3, 2, 1):  # `tokens / s` first, then `ms`
        for start in range(len(words) - size, -1, -1):
            parts = ["/" if word == "per" else word for word in words[start : start + size]]
            text = re.sub("/sec(ond)?$", "/s", ("/" if size == 2 else "").join(parts))
            neighbours = words[max(0, start - 1) : start] + words[start + size : start + size + 1]
            is_power = text == "w" and "power" in words
            ordinary_word = text in ("w", "j", "min", "token", "byte") or (text in ("s", "us") and start == 0)
            ordinary_word = (ordinary_word and not is_power) or (size == 2 and parts[1] not in ("s", "sec"))
            is_divisor = _PER_MANY_TOKENS.fullmatch(" ".join(words[max(0, start - 2) : start + size]))
            part_of_rate = is_divisor or "/" in neighbours or "per" in neighbours[:1]
            if not ordinary_word and not part_of_rate and (unit := units.canonical(text)):
                is_after_in = start > 1 and words[start - 1] == "in" and unit not in ("tokens", "tokens/s")
                return unit, words[: start - is_after_in] + words[start + size :]
    return None, words


@lru_cache(maxsize=4096)
def metric_of(field: str, unit: str | None) -> tuple[str, str] | None:
    """Return the metric that a name means, and the assumption made. With no unit, only unitless metrics match."""
    for name, sections in _without_sections(field):  # `performance.avg_ttft_ms` means what `avg_ttft_ms` does
        match = _match_metric(name, unit)
        if match and (not match[1] or all(map(is_section, sections))):
            return match
    return None


def match_name(pattern: re.Pattern[str], field: str) -> re.Match[str] | None:
    """Match a whole name without its statistic, its unit and the plain sections that it is in."""
    names = (name for name, sections in _without_sections(field) if all(map(_is_plain_section, sections)))
    return next(filter(None, (pattern.fullmatch(parse(name).phrases[0]) for name in names)), None)


def _without_sections(field: str) -> Iterator[tuple[str, list[str]]]:
    """Yield a dotted name with ever more of its leading sections removed, and those sections."""
    parts = re.split(r"\.(?=[^\d\s])", field[-MAX_NAME:], maxsplit=8)
    for count in range(len(parts)):
        if count and re.search(_OTHER_SECTION, parts[count - 1]):
            return
        yield ".".join(parts[count:]), parts[:count]


def _is_plain_section(key: str) -> bool:
    return bool(re.fullmatch(_PLAIN_SECTION, key)) or key.lower() in _GROUPS


def _match_metric(field: str, unit: str | None) -> tuple[str, str] | None:
    for phrase in parse(field).phrases:
        for pattern, metric, assumption in METRIC_NAMES:
            metric_unit = METRICS[metric].unit
            unitless = metric_unit in ("", "ratio", "nats", "nats/token", "bits/byte")
            if (units.factor(unit, metric_unit) if unit else unitless) and re.fullmatch(pattern, phrase):
                return metric, assumption
    return None


@lru_cache(maxsize=4096)
def is_metric(field: str) -> bool:
    """Whether a name may be that of a measurement."""
    return bool(parse(field).unit or METRIC_HINT.search(field) or metric_of(field, None))


@lru_cache(maxsize=4096)
def is_setting(field: str) -> bool:
    """Whether a name is that of a setting that is not a registered condition."""
    return bool(re.search(_SETTING, field[-MAX_NAME:]))


def is_statistic(name: str) -> bool:
    """Whether a name is only a statistic, perhaps with a unit, as `Mean (ms)` is."""
    parsed = parse(name)
    return parsed.stat != "value" and not any(parsed.phrases)


def is_section(key: str) -> bool:
    """Whether a JSON key names a part of one run's results, such as `performance` or `decode`, and not an arm."""
    return bool(re.fullmatch(_PLAIN_SECTION, key[:MAX_NAME]) or re.fullmatch(_PART, key))


def is_difference(name: str, *, whole: bool = False) -> bool:
    """Whether a name is that of a comparison, such as `Δ` or `TTFT vs fp16`. If `whole`, it must begin as one."""
    if whole:
        return bool(re.match(rf"[% ]*({_DIFFERENCE})($|[ (%])", name, re.I))
    return bool(re.search(_DIFFERENCE, name, re.I)) and not is_setting(name)


@lru_cache(maxsize=4096)
def request_count(field: str) -> str | None:
    """Return `failed`, `succeeded` or `sent` if the name is that of such a count of requests."""
    words = " ".join(_split_words(field.rpartition(".")[2]))
    return next((kind for kind, pattern in _REQUEST_COUNTS.items() if re.fullmatch(pattern, words)), None)


def dataset_of(field: str) -> str | None:
    """Return the dataset in the name of a quality metric, such as `wikitext2_ppl` or `MMLU (%)`."""
    match = re.search(rf"\b(?:{TEXTS}|{TASKS})\b", parse(field).phrases[0])
    return match and match[0].replace(" ", "")


def stated_length(field: str) -> str | None:
    """Return the number of tokens in a name such as `pp512 t/s` or `Prompt (512) tok/s`."""
    match = re.search(r"(?i)\b(?:pp|tg|prefill )(\d+)|\((\d+)\)", field)
    return match and (match[1] or match[2])


@lru_cache(maxsize=4096)
def is_result(field: str) -> bool:
    """Whether a name certainly belongs to a benchmark result. This stricter test is for fields among other text."""
    name = parse(field)
    return bool(metric_of(field, name.unit) or name.unit == "tokens/s" or _RESULT.search(field))


@lru_cache(maxsize=4096)
def likely_metric(field: str) -> str | None:
    """Return the metric that a name would mean if it had a unit."""
    phrase = parse(field).phrases[0]
    return next((name for pattern, name, _ in METRIC_NAMES if phrase and re.fullmatch(pattern, phrase)), None)


@lru_cache(maxsize=4096)
def condition_of(field: str) -> str | None:
    """Return the registered condition that a name means, if any."""
    parts = field.split(".")
    for words in (" ".join(_split_words(".".join(parts[-2:]))), " ".join(_split_words(parts[-1]))):
        for key, pattern in CONDITION_NAMES.items():
            if re.fullmatch(pattern, words.removesuffix(" tokens") if " len" in words else words):
                return key.strip()
    return None


def _split_words(field: str) -> list[str]:
    text = re.sub(
        r"(?<=[a-z])(?<![KMGT]i)(?=[A-Z])(?!B\b)|(?<=\d)(?=[A-Z][a-z])|(?<=[A-Z]{3})(?=[A-Z][a-z])",
        " ",
        QUANT.sub(lambda match: match[0].lower().replace("_", ""), field[-MAX_NAME:]),  # the S of Q4_K_S is no unit
    ).lower()
    text = re.sub(r"(?<=prompt|ration) \(\d+\)| \(column \d+\)$", "", text)
    for entry in () if text.isascii() else _CHINESE.split(","):
        chinese, _, english = entry.rpartition(" ")
        text = text.replace(chinese, f" {english} ")
    for short, full in _ABBREVIATIONS:
        text = re.sub(rf"(?<![a-z])(?:{short})(?![a-z])", full, text)
    text = re.sub(r"(\d+(?:\.\d+)?)(?:th|st)?[ _]percentile", r"p\1", text)
    return _WORD.findall(re.sub(r"std[ _]dev", "std", re.sub(r"p99_(9+)", r"p99.\1", text)))
