"""Counters in the names of repeats: `long0`, `long1` and `long2` count, while `c1`, `c2` and `c4` sweep a setting."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...schemas.path_tokens import Token

_NUMBERED = re.compile(r"([^\W\d]*|iter\D*)(\d{1,6})", re.IGNORECASE)
# After one of these words, a number says which or how many, even if it counts up from 1.
_NOT_A_REPEAT = re.compile(
    r"[vxo]|ver|version|[gcnt]pu|(gpu|core|thread|node|worker|user|client|replica|layer|slot|beam|step)s|node|cuda"
    r"|host|machine|server|device|card|rig|pc|model|llama|qwen|gemma|phi|config|cfg|setup|variant|arm|option|opt|level"
    r"|mode|stage|zero|tier|gen|[dep]p|fa|attn|mtp|spec|draft|eagle|np|ngl|parallel|epoch|ckpt|checkpoint",
    re.IGNORECASE,
)


class Path(NamedTuple):
    text: str
    tokens: list[Token]


class _Series(NamedTuple):
    """The numbers that follow one word."""

    word: str
    form: str  # `attached` to it, `separate` from it, `dated` after a timestamp, or `marked` as r3 is


def without_counters(paths: Mapping[int, Path]) -> dict[int, Path]:
    """The paths of some files, without the numbers that only count them."""
    shared = set.intersection(*({token.text for token in path.tokens} for path in paths.values()))
    numbered = {source: list(_numbered(path, shared)) for source, path in paths.items()}
    numbers: dict[_Series, set[int]] = defaultdict(set)
    for entries in numbered.values():
        for _, series, number in entries:
            numbers[series].add(number)
    # Beside a100_1, a100_2 and a100_4, the files h100_1 and h100_2 are a sweep too.
    sweeps = {series.form for series, seen in numbers.items() if {1, 2, 4} <= seen and 3 not in seen}
    counting = {series for series, seen in numbers.items() if series.form not in sweeps and _counts(series, seen)}

    remaining = dict(paths)
    for source, entries in numbered.items():
        if counters := {index: series for index, series, _ in entries if series in counting}:
            tokens = list(paths[source].tokens)
            for index, series in counters.items():
                text, start = tokens[index][:2]
                is_attached = series.form == "attached"
                tokens[index] = Token(text[: len(series.word)], start) if is_attached else Token(text, start, "mark")
            remaining[source] = Path(paths[source].text, tokens)
    return remaining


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
        return _Series("/", "separate")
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
