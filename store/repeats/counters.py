"""Counters in the names of repeats: `long0`, `long1` and `long2` count, while `c1`, `c2` and `c4` sweep a setting."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import polars as pl

from ...schemas.conditions import splits_points
from ...schemas.metrics import METRICS
from ...schemas.path_tokens import Token
from ...schemas.tables import CONDITION, condition_keys
from ..database import Connection, fetch_frame

MIN_CLIMB = 1.4  # the last number's throughput over the first's, from which a series is a sweep
MAX_SWEEP = 16  # steps of one

_NUMBERED = re.compile(r"([^\W\d]*|iter\D*)(\d{1,6})", re.IGNORECASE)
# After one of these words, a number says which or how many, even if it counts up from 1.
_NOT_A_REPEAT = re.compile(
    "|".join(
        (
            r"[vxo]|ver|version|gen|model|llama|qwen|gemma|phi|epoch|ckpt|checkpoint",  # what ran
            r"[gcnt]pu|cuda|node|host|machine|server|device|card|rig|pc|dgx|m|gaudi|graviton|inf|trn",  # on what
            r"(gpu|core|thread|node|worker|user|client|replica|instance|stream|layer|slot|beam|step|token|seq)s",
            r"[dept]p|np|ngl|parallel|conc|concurrency|batch|bs|qps|rate|k|temp|temperature",
            r"fa|flash|attn|attention|mtp|spec|draft|eagle|lora|eager|caching|prefill|zero",  # a feature's setting
            r"config|cfg|setup|variant|arm|option|opt|level|mode|stage|tier|case|scenario|exp|experiment",
        )
    ),
    re.IGNORECASE,
)

Throughputs = Mapping[int, tuple[int, float]]  # by file, a hash of what it states, and its mean throughput


class Path(NamedTuple):
    text: str
    tokens: list[Token]


class _Series(NamedTuple):
    """The numbers that follow one word."""

    word: str
    form: str  # `attached` to it, `separate` from it, `dated` after a timestamp, or `marked` as r3 is


class _Number(NamedTuple):
    source: int
    position: int  # of its token in the path
    value: int


def without_counters(paths: Mapping[int, Path], throughputs: Callable[[], Throughputs]) -> dict[int, Path]:
    """The paths of some files, without the numbers that only count them."""
    first = next(iter(paths.values()))
    shared = {token.text for token in first.tokens}
    for path in paths.values():
        shared &= {token.text for token in path.tokens}
    numbers: dict[_Series, list[_Number]] = defaultdict(list)
    for source, path in paths.items():
        for position, series, value in _numbered(path, shared):
            numbers[series].append(_Number(source, position, value))
    values = {series: {number.value for number in own} for series, own in numbers.items()}
    # Beside a100_1, a100_2 and a100_4, the files h100_1 and h100_2 are a sweep too.
    sweeps = {series.form for series, seen in values.items() if {1, 2, 4} <= seen and 3 not in seen}

    remaining = dict(paths)
    for series, seen in values.items():
        if series.form in sweeps or not _counts(series, seen):
            continue
        if series.form != "marked" and 1 < len(seen) <= MAX_SWEEP and _climbs(numbers[series], paths, throughputs()):
            continue
        for source, position, _ in numbers[series]:
            tokens = remaining[source].tokens.copy()
            text, start = tokens[position][:2]
            is_attached = series.form == "attached"
            tokens[position] = Token(text[: len(series.word)], start) if is_attached else Token(text, start, "mark")
            remaining[source] = Path(paths[source].text, tokens)
    return remaining


def read_throughputs(db: Connection, trials: pl.DataFrame) -> Throughputs:
    names = tuple(name for name, entry in METRICS.items() if entry.family == "throughput")
    sql = f"""SELECT trial, geomean(value) AS throughput, bit_xor(hash(metric, stat)) AS metrics
              FROM core.measurements SEMI JOIN loaded_trials USING (trial)
              WHERE metric IN {names} AND stat IN ('value', 'mean', 'median') AND value > 0 GROUP BY trial"""
    stated = pl.struct("metrics", *(CONDITION + key for key in condition_keys(trials) if splits_points(key))).hash()
    by_file = trials.join(fetch_frame(db, sql), on="trial").select("source", "throughput", stated=stated)
    by_file = by_file.group_by("source").agg(pl.col("stated").sum(), pl.col("throughput").mean())
    return {source: (stated, throughput) for source, stated, throughput in by_file.iter_rows()}


def _climbs(numbers: Iterable[_Number], paths: Mapping[int, Path], throughputs: Throughputs) -> bool:
    """Whether the throughput of otherwise equal files mostly climbs with the number: it counts GPUs or clients."""
    groups: dict[tuple[object, ...], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for source, position, value in numbers:
        if source in throughputs:
            stated, throughput = throughputs[source]
            tokens = paths[source].tokens
            others = (token.text for token in tokens[:position] + tokens[position + 1 :] if token.kind == "word")
            groups[stated, *others][value].append(throughput)
    curves = [[fmean(group[value]) for value in sorted(group)] for group in groups.values() if len(group) > 1]
    climbing = sum(curve[-1] >= MIN_CLIMB * curve[0] and all(a < b for a, b in pairwise(curve)) for curve in curves)
    return 2 * climbing > len(curves)


def _numbered(path: Path, shared: set[str]) -> Iterator[tuple[int, _Series, int]]:
    """The position, series and number of each token that could be a counter: `r3`, or one that ends a name."""
    is_last, next_start = True, len(path.text)
    for index in reversed(range(len(path.tokens))):
        token = path.tokens[index]
        is_last, next_start = is_last or "/" in path.text[token.end : next_start], token.start
        if token.kind == "counter" and (match := _NUMBERED.fullmatch(token.text)):
            yield index, _Series(match[1].lower(), "marked"), int(match[2])
        elif token.kind == "word" and is_last:
            is_last = token.text in shared
            if match := _NUMBERED.fullmatch(token.text):
                yield index, _series(path, index, match[1]), int(match[2])


def _series(path: Path, index: int, letters: str) -> _Series:
    if letters:
        return _Series(letters.lower(), "attached")
    before = path.tokens[index - 1]
    if not index or "/" in path.text[before.end : path.tokens[index].start]:
        is_named_by_folder = index and _NOT_A_REPEAT.fullmatch(before.text)  # gpus/2
        return _Series(before.text.lower() if is_named_by_folder else "/", "separate")
    if before.key == "date":
        return _Series("", "dated")
    return _Series(before.text.lower() if before.kind == "word" else "", "separate")


def _counts(series: _Series, numbers: set[int]) -> bool:
    low, high = min(numbers), max(numbers)
    if series.form == "marked":  # a few may be missing
        return high - low + 1 <= 1.25 * len(numbers) and (low <= 9 or len(numbers) > 1)
    if _NOT_A_REPEAT.fullmatch(series.word) or series.word.isdecimal():  # or a version: 6_4_1
        return False
    if series.form == "attached" and high <= 1:  # cache0 and cache1 are a switch
        return False
    return (
        low <= (2 if series.form == "dated" else 1)
        and high - low + 1 <= 1.25 * len(numbers)
        and numbers != {0, 1, 2, 4}
    )
