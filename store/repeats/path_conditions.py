"""Known tokens in a file's path are conditions, unless the file or the user says otherwise."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import polars as pl

from ...schemas.path_tokens import without_extension, words
from ...schemas.tables import CONDITION, FROM_PATH, distinct
from .files import File, fill_condition, spread, values_by_file

# One tool states these, and another leaves them to the file's name. So a name is searched for the stated values.
_SPELLED_OUT = ("model", "quant")


def with_path_conditions(trials: pl.DataFrame, files: Sequence[File]) -> pl.DataFrame:
    in_paths: dict[str, dict[int, str]] = defaultdict(dict)
    for file in files:
        for key, value in _conditions(file).items():
            in_paths[key][file.source] = value
    stated = values_by_file(trials, (key for key in {*in_paths, *_SPELLED_OUT} if CONDITION + key in trials))
    for key in _SPELLED_OUT:
        known = distinct(trials[CONDITION + key]) if key in stated else []
        in_paths[key] = _in_one_spelling(in_paths[key], known)
        if known:
            lacking = (file for file in files if file.source not in stated[key])
            in_paths[key] |= _find_values(lacking, known, in_paths[key])
    in_paths["quant"] = _quants_of_models(stated.get("model", {}) | in_paths["model"], in_paths["quant"])

    user_keys = {file.source: file.user_keys for file in files}
    for key, values in in_paths.items():
        taken = {
            source: value
            for source, value in values.items()
            if source not in stated.get(key, ()) and key not in user_keys[source]
        }
        if taken:
            column = spread(trials, taken)
            trials = fill_condition(trials, key, column).with_columns(
                pl.when(column.is_not_null()).then(True).alias(FROM_PATH + key)
            )
    return trials


def _conditions(file: File) -> dict[str, str]:
    """A key with two values, as in `fp16_vs_int8`, gives no condition. Of two dates, the last is the file's own."""
    conditions: dict[str, str] = {}
    ambiguous = set()
    for token in file.tokens:
        if token.key == "date":
            conditions["date"] = token.value
        elif token.key and conditions.setdefault(token.key, token.value).lower() != token.value.lower():
            ambiguous.add(token.key)
    return {key: value for key, value in conditions.items() if key not in ambiguous}


def _in_one_spelling(values: dict[int, str], known: Sequence[str]) -> dict[int, str]:
    """`q8_0` in a name is the `Q8_0` that another file states."""
    spellings = {value.lower(): value for value in (*values.values(), *known)}
    return {source: spellings[value.lower()] for source, value in values.items()}


def _find_values(files: Iterable[File], known: Sequence[str], tokens: dict[int, str]) -> dict[int, str]:
    """For each file whose name spells out a known value, the longest one, if it covers all the others."""
    by_words: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for value in known:
        by_words[tuple(words(without_extension(value.rpartition("/")[2]).removesuffix(".gguf")))].append(value)
    lengths = sorted({len(spelling) for spelling in by_words} - {0}, reverse=True)
    found = {}
    for file in files:
        # Other tokens do not count: `run_1` names no model, and `kv_fp8` no quantization.
        name = words(" ".join(token.text for token in file.tokens if token.kind != "mark" and not token.is_kv_cache))
        spans = (tuple(name[start : start + length]) for length in lengths for start in range(len(name) - length + 1))
        if matches := [span for span in spans if span in by_words]:
            others = {word for span in matches for word in span} | {*words(tokens.get(file.source, ""))}
            if others <= set(matches[0]) and len(by_words[matches[0]]) == 1:
                found[file.source] = by_words[matches[0]][0]
    return found


def _quants_of_models(models: dict[int, str | None], quants: dict[int, str]) -> dict[int, str]:
    """A quantization that is part of a model's name holds for every file of that model, whatever the file's name."""
    of_model = {
        model: quant for source, quant in quants.items() if quant.lower() in (model := models.get(source) or "").lower()
    }
    return {source: of_model[model] for source, model in models.items() if model in of_model} | quants
