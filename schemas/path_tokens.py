"""A file's path as tokens: conditions such as `conc64`, marks of a repeat such as `run3`, and other words."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Literal, NamedTuple

from .conditions import DATE, LOCATIONS, is_secret
from .dates import EPOCH

Kind = Literal[
    "condition",  # it gives a key and a value
    "mark",  # it tells repeats apart, or says nothing: run3, a UUID, a hash, (1)
    "counter",  # a mark if the other names count along with it. Alone, r8 may be a rate or a rank.
    "word",
]


class Token(NamedTuple):
    text: str
    start: int  # in the path
    kind: Kind = "word"
    key: str = ""  # of a condition
    value: str = ""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_kv_cache(self) -> bool:
        """Whether it is the KV cache's format, such as `kv_fp8`, and so says nothing of the weights."""
        return bool(_KV_CACHE.fullmatch(self.text))


# What a name calls each condition, in front of its number.
_PREFIXES = {
    "concurrency": r"(?:max[-_]?)?conc(?:urrency|urrent)?",
    "prompt_len": r"isl|(?:in|input|prompt)[-_]?(?:len|length|tokens)|in|input",
    "output_len": r"osl|(?:out|output|gen)[-_]?(?:len|length|tokens)|out|output",
    "batch_size": r"bsz?|batch(?:[-_]?size)?",
    "request_rate": r"qps|rps|(?:request|req)[-_]?rate",
    "num_prompts": r"num[-_]?prompts",
    "tp": r"tp|tensor[-_]?parallel(?:[-_]?size)?",
    "gpus": r"(?:n|num[-_]?)?gpus",
    "build": r"build",
}
_WORD = r"[^\W_]+(?:(?<=\d)\.\d[^\W_]*)*"  # 4.5 and Qwen2.5 are one word each
_END = r"(?![^\W_]|(?<=\d)\.\d)"
_NUMBER = r"\d{1,7}(?:\.\d+)?"
_FORMAT = r"(?:nv|mx)?fp(?:4|6|8|16|32)|b?f16|f32|int[2348]|nf4|w\d{1,2}a\d{1,2}|[2-8]bit|awq|gptq|bnb|exl[23]|hqq"
_QUANT = rf"(?:ud-)?[it]?q[1-8](?:_(?:[01k]|x{{0,2}}[sml]|nl){_END}){{1,2}}|(?:{_FORMAT})(?:[-_](?:{_FORMAT}){_END})*"
_KV_CACHE = re.compile(rf"(?:kv|cache|ct[kv])[-_]?(?:{_QUANT})", re.IGNORECASE)
_DAY = r"20\d\d(?:[-_.]\d\d[-_.]\d\d|\d{4})"
_TIME = r"(?:[01]\d|2[0-3])(?:[-_:.h]?[0-5]\d[-_:.m]?[0-5]\ds?(?:[.,]\d+)?|[-:h][0-5]\d)(?:z|\+\d\d:?\d\d)?"
_DATE = rf"(?P<day>{_DAY})(?:[-_t ]?(?P<time>{_TIME}))?"
_REPEAT = r"(?:re)?run|rep|repeat|repetition|replicate|trial|seed|round|attempt|try|take|job|slurm|pid"
_MARKS = (
    r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}",  # a UUID
    rf"(?:{_REPEAT})[-_ #]?(?!{_DAY})\d+",
    r"(?<=\()\d{1,3}(?=\))|(?<= )copy(?: \d+)?",  # what browsers and file managers add
    r"\d{5}-of-\d{5}",  # a shard of a model's weights
    r"tmp[a-z0-9_]{8}|tmp\.[a-z0-9]{10}",  # from Python's tempfile, and from mktemp
    r"\d\d[-_.]\d\d[-_.]20\d\d",  # a date whose day and month could be either way round
    r"^(?:[01]\d|2[0-3])-[0-5]\d-[0-5]\d$",  # a time of day as a whole name, as in Hydra's 2026-01-02/03-04-05
)
_TOKEN = re.compile(
    r"(?=[^\W_])(?:"  # separators are passed over at once
    + "|".join(
        f"(?:{pattern}){_END}"
        for pattern in (
            rf"(?P<key>[a-z][a-z0-9_]*)=(?P<value>{_QUANT}|{_DAY}|-?{_NUMBER}|{_WORD}"
            rf"(?:-(?!\w+=|(?:{_REPEAT})\d|{_DAY}){_WORD}{_END})*)",
            f"(?P<epoch>{EPOCH.pattern})",
            # The number in nightly_8_gpus is no night's.
            rf"night(?:ly(?=[-_ #]?\d+$))?[-_ #]?(?!{_DAY})(?P<night>\d{{1,5}})",
            # Other dotted numbers, such as the v0.3 of a model's name, are not the version of what ran.
            r"(?P<version>^v\d+\.\d+$|(?:^v?|v)\d{1,3}\.\d+\.\d+(?:\.?(?:rc|post|dev)\d+)?)",
            f"(?P<mark>{'|'.join(_MARKS)})",
            _DATE,
            *(rf"(?:{prefix})[-_]?(?P<{key}>{_NUMBER}|inf)(?![-_.]\d\d[-_.]\d\d)" for key, prefix in _PREFIXES.items()),
            rf"(?P<qps>{_NUMBER}|inf)(?:qps|rps)",
            r"(?P<gpu_count>\d{1,3})gpus?",
            r"(?:commit|sha|git)[-_]?(?P<commit>[0-9a-f]{7,40})",
            _KV_CACHE.pattern,
            f"(?P<quant>{_QUANT})",
            r"(?P<counter>(?<!deepseek[-_])(?-i:r)\d{1,3}|iter(?:ation)?[-_]?\d+)",
            r"(?P<hex>[0-9a-f]{7,})",
            _WORD,
        )
    )
    + ")",
    re.IGNORECASE,
)
_ENDS_IN_PREFIX = {key: re.compile(rf"(?:^|_)({prefix})$", re.IGNORECASE) for key, prefix in _PREFIXES.items()}
_ENDS_IN_REPEAT = re.compile(rf"(?:^|_)({_REPEAT})$", re.IGNORECASE)
# Hexadecimal by chance: a GPU's name, a batch size with a concurrency, or a word.
_NOT_A_HASH = re.compile(r"a?\d000ada|([ab][1-8]00)+|b\d{1,3}c\d{1,3}|c\d{1,3}b\d{1,3}|[a-f]{7}", re.IGNORECASE)
_BARE_LENGTH = re.compile(r"(in|out)(put)?([-_]\d+|\d|[0-2]\d)", re.IGNORECASE)
_HASH_FOLDER = re.compile(rf"(?<![^/])(?=\d*[a-f])[0-9a-f]{{7,40}}/(?=(.*[\W_])?({_REPEAT}|r)[-_]?\d)", re.IGNORECASE)
_TWO_DIGITS = re.compile(r"\d\d")
_EXTENSION = re.compile(
    r"(\.(jsonl?|ndjson|[ct]sv|te?xt|log|md|(std)?(out|err)|ya?ml|toml|sse|parquet|t?gz|tar|zip))+$", re.IGNORECASE
)


def tokenize(path: str) -> list[Token]:
    """The tokens of a path, in order. Separators and file extensions are in no token."""
    tokens: list[Token] = []
    offset = 0
    for component in path.split("/"):
        tokens += _tokenize_component(component, offset)
        offset += len(component) + 1
    if "/" in path:
        tokens = _with_hash_folders(path, tokens)
    if len(dates := [token for token in tokens if token.key == DATE]) > 1:
        tokens = _with_best_dates(tokens, dates)
    keys = {token.key for token in tokens}
    if ("prompt_len" in keys) != ("output_len" in keys):  # alone, out_2 is the second output
        return [Token(token.text, token.start) if _BARE_LENGTH.fullmatch(token.text) else token for token in tokens]
    return tokens


def without_extension(name: str) -> str:
    """The name without the extensions that result files and archives have. Any other ending is part of the name."""
    return _EXTENSION.sub("", name)


def words(text: str) -> list[str]:
    """The words of a name or of a condition's value, in lower case."""
    return re.findall(_WORD, text.lower())


def terms(name: str) -> list[str]:
    """The words of a name in lower case, each with the numbers that follow it: `gpu_2` is not `ctx_2`."""
    return [re.sub("[- ]", "_", term) for term in re.findall(rf"{_WORD}(?:[-_ ]\d+{_END})*", name.lower())]


@lru_cache(maxsize=4096)  # files share their folders
def _tokenize_component(component: str, offset: int) -> tuple[Token, ...]:
    tokens: list[Token] = []
    for match in _TOKEN.finditer(without_extension(component)):
        if match.lastgroup == "value":
            tokens += _key_and_value(match, offset + match.start())
        else:
            tokens.append(_token(match, offset + match.start()))
    return tuple(tokens)


def _with_hash_folders(path: str, tokens: list[Token]) -> list[Token]:
    """A hash is no mark of a repeat if its folder numbers its own repeats: `9f8e7d6/run1` is a commit's first run."""
    for folder in _HASH_FOLDER.finditer(path):
        tokens = [Token(token.text, token.start) if token.start == folder.start() else token for token in tokens]
    return tokens


def _with_best_dates(tokens: list[Token], dates: list[Token]) -> list[Token]:
    """Beside a day, a night's number is only a mark, and so is a long number, which may be a job's."""
    if not any(re.match(_DAY, token.text) for token in dates):
        return tokens
    others = [token for token in dates if token.text[0] == "1" or token.value.startswith("night")]
    return [Token(token.text, token.start, "mark") if token in others else token for token in tokens]


def _token(match: re.Match[str], start: int) -> Token:
    text, group = match[0], match.lastgroup
    if group is None:
        return Token(text, start)
    if group in ("day", "time"):
        iso = _iso_date(match["day"], match["time"])
        return Token(text, start, "condition", "date", iso) if iso else Token(text, start, _hex_kind(text))
    if group == "epoch":
        return Token(text, start, "condition", DATE, f"{datetime.fromtimestamp(int(text[:10]), UTC):%Y-%m-%dT%H:%M:%S}")
    if group == "night":
        return Token(text, start, "condition", DATE, f"night {int(match[group])}")
    if group == "version":
        return Token(text, start, "condition", "version", text)
    if group == "hex":
        return Token(text, start, _hex_kind(text))
    if group in ("mark", "counter"):
        return Token(text, start, "mark" if group == "mark" else "counter")
    key = {"qps": "request_rate", "gpu_count": "gpus"}.get(group, group)
    return Token(text, start, "condition", key, match[group] if key in ("quant", "commit") else _number(match[group]))


def _key_and_value(match: re.Match[str], start: int) -> Iterator[Token]:
    """The token of `key=value`. In `bench_conc=8` the key is the known ending, and `bench` is a word."""
    key, value, skipped = match["key"], match["value"], 0
    if ending := _ENDS_IN_REPEAT.search(key):
        key, skipped = ending[1], ending.start(1)
    for known, pattern in _ENDS_IN_PREFIX.items():
        if ending := pattern.search(match["key"]):
            key, value, skipped = known, _number(value), ending.start(1)
    yield from _tokenize_component(match[0][:skipped], start)
    text, start, key = match[0][skipped:], start + skipped, key.lower()
    if key == "date" and re.fullmatch(_DAY, value):
        value = _iso_date(value, None) or value
    if key in LOCATIONS or is_secret(key):
        yield Token(text, start)
    elif re.fullmatch(_REPEAT, key):
        yield Token(text, start, "mark")
    else:
        yield Token(text, start, "condition", key, value)


def _hex_kind(text: str) -> Kind:
    """A hash or a serial number is a mark. A round number, such as a context of 1048576, is a word."""
    is_round = text.isdecimal() and len(text) < 8 and (int(text) % 1000 == 0 or int(text) % 1024 == 0)
    return "word" if is_round or _NOT_A_HASH.fullmatch(text) else "mark"


@lru_cache(maxsize=1024)
def _number(text: str) -> str:
    """A number as readers write it: `4.0` is `4`, `008` is `8`, and `inf` is `unlimited`."""
    return "unlimited" if text.lower() == "inf" else re.sub(r"^0+(?=\d)|\.0+$", "", text)


def _iso_date(day: str, time: str | None) -> str | None:
    try:
        iso = date.fromisoformat("".join(_TWO_DIGITS.findall(day))).isoformat()
    except ValueError:
        return None
    return f"{iso}T{':'.join(_TWO_DIGITS.findall(time.partition('+')[0])[:3])}" if time else iso
