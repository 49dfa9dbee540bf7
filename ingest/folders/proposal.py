"""Proposes a name pattern: the names are cut into parts that line up, and each part that varies gets a key."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import dropwhile, pairwise
from typing import NamedTuple

from ...schemas.conditions import REPLICATE
from ...schemas.errors import InferdeckError
from ...schemas.path_tokens import Token, tokenize
from ...schemas.records import Source
from .. import overrides

Column = list[str]  # one part of every name

_SEPARATORS = ("__", "--", "_", "-", " ", ".")  # those that divide larger parts come first
_KEY_OF_VALUES = {
    "device": re.compile(r"\b(rtx|gtx|[ahbl]\d{2,3}s?\b|g[bh]200|mi\d{3}|pro ?6000|v100|t4\b|m[1-5] ?(pro|max|ultra))"),
    "backend": re.compile(r"\b(cuda|rocm|vulkan|metal|sycl|opencl|cpu\b)"),
    "engine": re.compile(r"\b(vllm|sglang|tgi|trt|tensorrt|llama ?cpp|ollama|lmdeploy|mlx|transformers)"),
    "model": re.compile(r"\b\d+b\b|llama|qwen|mi[sx]tral|gemma|\bphi|deepseek|\bglm|\bgpt|smol"),
}
_NUMBERED = re.compile(r"([A-Za-z]*[-_]?)(\d+(?:\.\d+)?)")


class NamedFile(NamedTuple):
    name: str
    reader: str
    conditions: Sequence[Mapping[str, str]]  # of its trials


def have_words_to_name(names: Iterable[str]) -> bool:
    """Whether the names differ in more than conditions and marks of a repeat. If not, no pattern is needed."""
    return len({tuple(token.text for token in tokenize(name) if token.kind == "word") for name in names}) > 1


def propose(files: Sequence[NamedFile]) -> str | None:
    """A pattern that names what differs in the files' names, or None if that would tell nothing new."""
    if not have_words_to_name(file.name for file in files):
        return None
    lengths = [len(tokenize(file.name)) for file in files]
    usual_length, count = Counter(lengths).most_common(1)[0]
    groups = [files]
    if 0.75 * len(files) <= count < len(files):  # a stray `summary.csv` must not hide how the others are built
        groups.append([file for file, length in zip(files, lengths, strict=True) if length == usual_length])
    patterns = [_pattern(group, files) for group in reversed(groups)]
    return max(filter(None, patterns), key=lambda pattern: pattern.count("{"), default=None)


def propose_for_sources(sources: Sequence[Source]) -> str | None:
    """The same, for files that have been read and not yet stored."""
    return propose(
        [
            NamedFile(source.name, source.reading.reader, [trial.conditions for trial in source.reading.trials])
            for source in sources
        ]
    )


def _pattern(files: Sequence[NamedFile], all_files: Sequence[NamedFile]) -> str | None:
    """The pattern of these files' names, if it takes the right values from them and none from the other files."""
    pattern, tells_more = "", False
    columns: dict[str, Column] = {}
    for column in _columns([overrides.stem(file.name) for file in files]):
        if len(set(column)) == 1:
            pattern += column[0]
            continue
        prefix, key, is_known = _field(column, pattern, files)
        if key == "part" or key in columns:
            key = f"part{1 + sum(name.startswith('part') for name in columns)}"
        separator = pattern.rpartition("}")[2] if "}" in pattern else ""
        pattern += f"{prefix}{{{key}}}"
        if key == "_":
            if separator:  # only a pattern's first field may hold the separator, as a date with its time does
                pattern += f"{separator}{{_}}" * min(text.count(separator) for text in column)
        else:
            columns[key] = [text.removeprefix(prefix) for text in column]
            tells_more |= not is_known
    pattern = re.sub(r"^(\{_\}/)+", "", pattern)
    try:
        overrides.parse_pattern(pattern)
    except InferdeckError:
        return None
    wanted = {file.name: {key: column[row] for key, column in columns.items()} for row, file in enumerate(files)}
    is_right = all(
        overrides.conditions_from_path(pattern, file.name) == wanted.get(file.name, {}) for file in all_files
    )
    return pattern if tells_more and is_right else None


def _columns(stems: Column) -> list[Column]:
    """The parts of the paths, from the first folder that differs. Folders count only if all are equally deep."""
    paths = [stem.split("/") for stem in stems]
    if len(set(map(len, paths))) > 1:
        paths = [path[-1:] for path in paths]
    *folders, names = (list(component) for component in zip(*paths, strict=True))
    return _joined([*map(_split, dropwhile(lambda folder: len(set(folder)) == 1, folders)), _split(names)], "/")


def _split(texts: Column) -> list[Column]:
    """Cut the texts at separators that all have equally often, or else cut off a first or last token that all share."""
    tokens = [tokenize(text) for text in texts]
    if len(set(texts)) == 1 or not all(tokens):
        return [texts]
    for separator in _SEPARATORS:
        rows = [_cut(text, own, separator) for text, own in zip(texts, tokens, strict=True)]
        count = min(map(len, rows))
        if count > 1 and all(len(row) == count for row in rows):
            return _joined([_split(list(column)) for column in zip(*rows, strict=True)], separator)
        if count > 1 and len(separator) > 1:  # some names go on: the start of the last part shows where it begins
            *columns, last = (list(column) for column in zip(*(row[:count] for row in rows), strict=True))
            start = re.sub(r"\d+$", "", os.path.commonprefix(last))  # noqa: RUF071 (they are not paths)
            rest = [separator.join(row[count - 1 :]).removeprefix(start) for row in rows]
            return _joined([*map(_split, columns), [[start] * len(rows), rest]], separator)
    if min(map(len, tokens)) > 1:
        for end, (left, right) in ((0, (0, 1)), (-1, (-2, -1))):
            cuts = [
                (text[: own[left].end], text[own[left].end : own[right].start], text[own[right].start :])
                for text, own in zip(texts, tokens, strict=True)
            ]
            heads, gaps, tails = (list(column) for column in zip(*cuts, strict=True))
            if len({_kind(own[end]) for own in tokens}) == len(set(gaps)) == 1:
                return [*_split(heads), gaps, *_split(tails)]
    return [texts]


def _cut(text: str, tokens: Sequence[Token], separator: str) -> list[str]:
    """Split at a separator, but not within a token such as `Q4_K_M`."""
    cuts = [left.end for left, right in pairwise(tokens) if text[left.end : right.start] == separator]
    return [text[start + len(separator) : end] for start, end in pairwise([-len(separator), *cuts, len(text)])]


def _joined(groups: Sequence[list[Column]], separator: str) -> list[Column]:
    between = [separator] * len(groups[0][0])
    return [column for group in groups for column in (between, *group)][1:]


def _kind(token: Token) -> str:
    return token.text if token.kind == "word" else f"{token.kind}:{token.key}"


def _field(column: Column, before: str, files: Sequence[NamedFile]) -> tuple[str, str, bool]:
    """The text in front of a varying part's value, its key or `_`, and whether paths give that key anyway."""
    tokens = [tokenize(text) for text in column]
    stated = {key for file in files for trial in file.conditions for key in trial}
    if all(token.kind in ("mark", "counter") or token.key == "date" for own in tokens for token in own):
        return "", "_", True
    if all(len(own) == 1 and own[0].key and own[0].key == tokens[0][0].key for own in tokens):
        key = tokens[0][0].key
        prefixes = {text.removesuffix(own[0].value) for text, own in zip(column, tokens, strict=True)}
        return (prefixes.pop(), "_" if key in stated else key, True) if len(prefixes) == 1 else ("", "_", True)
    numbered = [match for text in column if (match := _NUMBERED.fullmatch(text))]
    prefixes = {match[1] for match in numbered}
    prefix = prefixes.pop() if len(prefixes) == 1 and len(numbered) == len(column) else None
    if prefix == "" and before.endswith(("{device}_x_", "{device}-x-")):
        return "", "gpus", False
    if prefix is not None and prefix[-1:] in ("", "-", "_") and _is_counter({float(match[2]) for match in numbered}):
        return "", "_", True
    if len({text.count("__") + text.count("--") for text in column}) > 1:  # parts that only some names have
        return "", "_", True
    plain = [re.sub(r"[\W_]+", " ", text.lower()) for text in set(column)]
    for key, values in _KEY_OF_VALUES.items():
        if sum(bool(values.search(text)) for text in plain) > len(plain) * 2 / 3:
            # A pattern overrides the file, so it may only make the file's own value more precise.
            own_values = [frozenset(trial.get(key) for trial in file.conditions) for file in files]
            refines = key != "model" and _determines(column, own_values) and not _determines(own_values, column)
            return "", key if key not in stated or refines else "_", False
    readers = [file.reader for file in files]
    if len(set(readers)) > 1 and _determines(column, readers):  # as a condition, a tool's name would prevent joins
        return "", "_", True
    if len({_identity(file) for file in files}) == len(files) == len(set(column)):  # only a title for each file
        return "", "_", True
    if prefix and (key := prefix.lower().strip("-_")) and key not in stated:
        return prefix, key, False
    return "", "part", False


def _is_counter(numbers: set[float]) -> bool:
    return min(numbers) <= 1 and len(numbers) == 1 + max(numbers) - min(numbers)


def _identity(file: NamedFile) -> Hashable:
    """All that tells a file from others without its name."""
    pairs = (pair for trial in file.conditions for pair in trial.items() if pair[0] not in REPLICATE)
    return frozenset(pairs)


def _determines(causes: Sequence[Hashable], effects: Sequence[Hashable]) -> bool:
    return len(set(zip(causes, effects, strict=True))) == len(set(causes))
