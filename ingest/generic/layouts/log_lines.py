"""Splits one line of a log into its label and its pairs, such as `ttft=40ms`, `Mean TTFT: 40 ms` and `tg 44 tok/s`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ....schemas import stats, units
from ... import field_names
from ...parsing import numbers
from ...parsing.numbers import NUMBER
from ...parsing.tables import holds_number
from .headings import without_counters

MAX_STRAY_WORDS = 4  # outside a line's pairs; enough for a logger's name and level, but not for a sentence
WARM_UP = re.compile(r"(?<!post[ -])(?<!after[ -])(?<!\bno[ -])(?<!without )(?<!excluding )\bwarm[ _-]?up\b", re.I)

_UNIT = r"%|[A-Za-zµ][A-Za-z/-]*+"
_PAIR = re.compile(
    rf"""(?<![\w./-])(?P<key>[A-Za-z_][\w./%-]*(?: ?[(\[][\w/%]+[)\]])?) *(?:=|:(?!\w*[/:\\])) *(?![\w./-]+ *=)"""
    rf"""(?:(?P<number>{NUMBER})(?P<unit> ?(?:{_UNIT})(?![\w/]| *[=:]))?(?![^\s,;|)\]])"""
    rf"""|"(?P<quoted>[^"]*)"|'(?P<single>[^']*)'|(?P<word>[^\s,;|]+))"""
)
_QUANTITY = re.compile(
    rf"(?:(?<![\w./-])(?P<key>[A-Za-z][\w/]{{0,30}}+) ++)?(?<![\w.,])(?P<value>{NUMBER} ?(?P<unit>{_UNIT}))(?!\w)"
)
_KEY = r"(?:export )?(?P<key>[A-Za-z_][\w./% ()\[\]-]{0,60}?)"
_SINGLE_PAIR = re.compile(_KEY + r"\** *[=:]\** *(?P<value>[^=]{1,120}?)(?:[,;]|(?<=/s)\.|(?<=/sec)\.)?\s*")
_ALIGNED_PAIR = re.compile(_KEY + rf"(?:\s\s|\t|\.{{3}})[\s.]*+(?P<value>{NUMBER} ?(?:{_UNIT})?)\s*")
_LEVEL = r"(?:INFO|DEBUG|WARN(?:ING)?)\b"
_PREFIX = re.compile(
    rf"(?:[\[(]?\d(?:[\d:.,/+ -]|(?<=\d)[TZ]){{6,}}[\])]?|\[[^\]]{{0,60}}\]|{_LEVEL}(?::[\w.]+:)?"
    r"|(?:[a-z][\w.]{0,60}: ){2}(?=[A-Za-z])"  # a module and a function
    rf"|[\w.]{{1,60}} [-|] (?={_LEVEL})|(?i:testing|running|benchmarking) (?:with )?(?=\w+ ?=)"
    r"|[-*•|:,\s\u2139\u2190-\u2bff\ufe0f\U0001f300-\U0001faff])+"
)
_TAG = re.compile(rf"\[(?!{_LEVEL})([A-Za-z][^\]:]{{0,60}})\]", re.I)  # such as [int8], but not [main.py:12]
_LABELLED_SPEED = re.compile(rf"(?P<label>[^:=|]{{1,60}}): +(?P<rest>{NUMBER} ?(?P<unit>{_UNIT}) *[|,;])")
_WORDS_BEFORE = re.compile(r"(?:[A-Za-z][\w-]* ){1,4}$")
_STAGE = re.compile(r"\b(?:prefill|decode|total)\b", re.I)  # before a line's pairs
_MEASURED = re.compile(r"(?<![\w.])\d+\.\d+ ?(?:ms|s|secs?|seconds)\b")  # in a label, it would split repeats
_DECORATION = re.compile(r"^\s*={2,}| (?:={2,}+|-{2,}+)\s*+$")
_TIME = rf"(?P<time>{NUMBER} ?(?:ms|s|secs?|seconds))(?![\w/])"
# Sentences that scripts print, and the pairs that they mean.
_PHRASES = (
    (re.compile(rf"\bgenerated (\d+) (?:new )?tokens in {_TIME}", re.I), r"output_tokens=\1, elapsed=\g<time>"),
    (re.compile(rf"(?:^|(?<=[:|,] ))(\d+) tokens in {_TIME}", re.I), r"tokens=\1, elapsed=\g<time>"),
    (
        re.compile(rf"(?:^|(?<=[:|,] ))(?:completed|finished|done) in {_TIME}(?= \([\d.]+ ?tok)", re.I),
        r"elapsed=\g<time>",
    ),
    (re.compile(rf"^(?:iter(?:ation)?|run|trial) \d+(?:/\d+)?: +{_TIME}", re.I), r"elapsed=\g<time>"),
    (re.compile(r"(elapsed=[^(]{1,30}) \(([\d.]++ ?tok[\w/]++)\)"), r"\1, \2"),
)
_COMMAND = re.compile(r"\b(?:repro|cmd|command): .*", re.I)


class LogLine(NamedTuple):
    label: str  # what precedes the pairs, without timestamps and counters: a configuration's name, or `Median`
    pairs: dict[str, str]


class _Span(NamedTuple):
    start: int
    end: int
    key: str
    value: str


def parse(line: str) -> LogLine:
    line = _DECORATION.sub("", line.replace("**", ""))
    match = _PREFIX.match(line)
    prefix = match[0] if match else ""
    line = _COMMAND.sub("", line[len(prefix) :])
    for phrase, pairs_meant in _PHRASES if "=" not in line else ():
        line = phrase.sub(pairs_meant, line)
    tags = " ".join(_TAG.findall(prefix))
    if (named := _LABELLED_SPEED.match(line)) and _names_configuration(named["label"], named["unit"]):
        tags, line = f"{tags} {named['label']}", line[named.start("rest") :]
    spans = list(_pairs(line))
    single = len(spans) < 2 and (_SINGLE_PAIR.fullmatch(line) or _aligned_pair(line))
    if single and holds_number(single["value"]):
        return _single_line(tags, single)
    spans = sorted([*spans, *_quantities(line, spans)])
    if single and len(spans) < 2:
        return _single_line(tags, single)
    stray = _blanked(line, spans)
    if not spans or len(re.findall(r"[A-Za-z]{2,}[\w./-]*", stray)) > MAX_STRAY_WORDS:
        return LogLine("", {})
    label = f"{tags} {line[: spans[0].start]}"
    pairs = {"stage": stage[0].lower()} if (stage := _STAGE.search(line, 0, spans[0].start)) else {}
    label = "warm-up" if WARM_UP.search(f"{tags} {stray}") else _STAGE.sub("", label) if pairs else label
    for span in spans:
        pairs[span.key] = span.value
    return LogLine(without_counters(_MEASURED.sub("", label).rstrip("( ")), pairs)


def _names_configuration(label: str, unit: str) -> bool:
    """Whether the text before a speed names what ran, as in `8 threads: 11 tok/s | TTFT: 12 s`."""
    is_name = field_names.is_metric(label) or field_names.likely_metric(label) or _STAGE.search(label)
    return units.canonical(unit) == "tokens/s" and not is_name


def _single_line(tags: str, match: re.Match[str]) -> LogLine:
    key, value = match["key"], re.sub(r"\s+←(?!.*warm).*", "", match["value"]).strip("'\"")
    if key.count(" ") >= 7 or numbers.without_remark(value).count(" ") >= 6:
        return LogLine("", {})
    is_warm_up = holds_number(value) and WARM_UP.search(f"{tags} {value}")
    return LogLine("warm-up" if is_warm_up else without_counters(tags), {key: value})


def _aligned_pair(line: str) -> re.Match[str] | None:
    """Match `Mean TTFT (ms)    14.0`, where only spaces set the value off."""
    match = _ALIGNED_PAIR.fullmatch(line)
    return match if match and field_names.is_result(match["key"]) else None


def _pairs(line: str) -> Iterator[_Span]:
    position = 0
    for pair in _PAIR.finditer(line):
        if pair["number"]:
            unit = pair["unit"] or ""
            value = pair["number"] + (unit if units.canonical(unit.strip()) or not unit.startswith(" ") else "")
        else:
            value = pair["quoted"] or pair["single"] or pair["word"] or ""
        if not (position == 0 and _is_label(pair, line)):
            start = _key_start(line, position, pair.start(), pair["key"])
            yield _Span(start, pair.end(), line[start : pair.end("key")], value)
            position = pair.end()


def _is_label(pair: re.Match[str], line: str) -> bool:
    """Whether this is no pair, but a label before the first one, as in `int8: ttft 40 ms`."""
    following = _QUANTITY.match(line, pair.start("word")) if pair["word"] else None
    return bool(following and following["key"] and field_names.is_metric(following["key"]))


def _key_start(line: str, position: int, start: int, key: str) -> int:
    """Return where a key of several words starts, such as `p99 TTFT`. The words before it may be a label instead."""
    before = _WORDS_BEFORE.search(line, max(position, start - 60), start)
    if not before:
        return start
    if position and re.fullmatch(r"\s*[,;|\t]\s*|  +", line[position : before.start()]):
        return before.start()
    for word in re.finditer(r"\S+", before[0]):
        longer = line[before.start() + word.start() : start] + key
        is_name = field_names.likely_metric(longer) or field_names.condition_of(longer) or stats.canonical(word[0])
        if is_name or word[0].lower() == "tokens":
            return before.start() + word.start()
    return start


def _quantities(line: str, pairs: list[_Span]) -> Iterator[_Span]:
    """Yield the results outside the pairs: a name, a number and a unit, or a speed whose unit is its name."""
    rest = _blanked(line, pairs)
    for match in _QUANTITY.finditer(rest):
        unit, key = units.canonical(match["unit"]), match["key"]
        named = key and unit and (field_names.metric_of(key, unit) or field_names.METRIC_HINT.search(key))
        if named and unit != "tokens" and key.lower() not in ("model", "weights", "total"):
            start = _key_start(rest, 0, match.start(), key)
            yield _Span(start, match.end(), rest[start : match.end("key")], match["value"])
        elif unit in ("tokens/s", "requests/s"):
            # In `Prompt: 300 tokens, 600 tokens/s`, both values are the prompt's.
            counts = (pair for pair in pairs if line[pair.end : match.start("value")].strip() in (",", "("))
            name = next((f"{pair.key} {unit}" for pair in counts if pair.value.endswith("tokens")), unit)
            yield _Span(match.start("value"), match.end(), name, match["value"])


def _blanked(line: str, spans: list[_Span]) -> str:
    parts, position = [], 0
    for span in spans:
        parts += [line[position : span.start], "|" * (span.end - max(span.start, position))]
        position = span.end
    return "".join(parts) + line[position:]
