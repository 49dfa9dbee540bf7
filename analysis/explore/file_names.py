"""What file names add to a layout: where a crashed run belongs, and which part of a variant only names the model."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from ...schemas.conditions import VARIANT
from ...schemas.path_tokens import Token, tokenize
from ...schemas.tables import (
    CONDITION,
    FROM_PATH,
    SOURCE,
    Tables,
    condition_column,
    configuration_keys,
    is_in,
)

SHOWN = "shown:"  # the prefix of the columns that hold conditions as a table or chart writes them
MAX_FILES, MAX_VALUES = 3000, 100  # beyond these, names are not searched for conditions

_MODEL, _VARIANT = CONDITION + "model", CONDITION + VARIANT
_FIELD = r"(?:[^_/]|_[^_/])+"  # the parts of a variant lie between `__` and `/`

Words = frozenset[str]


class _Mark(NamedTuple):
    """The words in the names of the finished files that have one value of a condition."""

    always: Words
    ever: Words


Marks = dict[str | None, _Mark]  # by value


@lru_cache(maxsize=2)
def model_fields(tables: Tables) -> dict[str, str]:
    """The fields that are in all the variants of one model and in no other's, each with that model."""
    if not (tables.varies("model") and tables.varies(VARIANT)):
        return {}
    pairs = tables.trials.select(model=_MODEL, variant=_VARIANT).drop_nulls("model").unique().cast(pl.String)
    fields = pairs.with_columns(variants=pl.len().over("model"), field=pl.col("variant").str.extract_all(_FIELD))
    fields = fields.explode("field").drop_nulls("field").unique()
    names_model = (pl.col("model").n_unique().over("field") == 1) & (pl.len().over("field") == pl.col("variants"))
    is_only_run = pl.col("variants") == 1  # then every field would pass
    return dict(fields.filter(names_model, ~is_only_run).select("field", "model").unique().sort("field").rows())


def with_shown_names(rows: pl.DataFrame, fields: Mapping[str, str]) -> pl.DataFrame:
    """Move the `model_fields` from the variant to the model, so that `glm__rocm` and `qwen__rocm` share a column."""
    if not fields or _MODEL not in rows or _VARIANT not in rows:
        return rows
    by_model = defaultdict(list)
    for field, name in fields.items():
        by_model[name].append(field)
    models = {model: f"{model} ({', '.join(own)})" for model, own in by_model.items()}

    def shorten(variant: str) -> str | None:
        parts = re.findall(f"(__|/)?({_FIELD})", variant)
        return "".join(gap + field for gap, field in parts if field not in fields).lstrip("_/") or None

    model, variant = condition_column(rows, "model"), condition_column(rows, VARIANT)
    shorter = {text: shorten(text) for text in rows[_VARIANT].drop_nulls().unique()}
    return rows.with_columns(
        model.replace(models).alias(SHOWN + "model"),
        pl.when(model.is_in(models)).then(variant.replace(shorter)).otherwise(variant).alias(SHOWN + VARIANT),
    )


@lru_cache(maxsize=2)
def placed_failures(tables: Tables) -> pl.DataFrame:
    """The failed trials, with the conditions that their names imply. `is_placed` says which gained any.

    A crash log seldom states its model or workload. It takes a value if its name has the words that mark the value in
    every finished file, and only if the finished files account for its whole name.
    """
    failed = tables.failed.with_columns(is_placed=False)
    finished = tables.trials.filter(~is_in(failed["trial"]))
    if failed.is_empty() or finished.is_empty() or tables.trials[SOURCE].n_unique() > MAX_FILES:
        return failed
    words = {name: _words(name) for name in tables.trials[SOURCE].unique()}
    keys = (key for key in configuration_keys(finished) if key != VARIANT)
    marks = {key: own for key in keys if (own := _marks(finished, key, words))}
    variants = set(finished.select(condition_column(finished, VARIANT).unique()).to_series())
    in_variants = frozenset[str]().union(*map(_words, filter(None, variants)))
    in_all = frozenset.intersection(*(words[name] for name in finished[SOURCE].unique()))

    implied: dict[str, dict[str, str | None]] = {}
    stated_keys = (condition_column(failed, key).alias(key) for key in (VARIANT, *marks))
    for name, variant, *own_values in failed.select(pl.col(SOURCE), *stated_keys).unique().rows():
        values = {key: match for key, own in marks.items() for match in _matches(own, words[name])}
        explained = in_all.union(*(marks[key][value].always for key, value in values.items()))
        if words[name] <= explained | in_variants:
            has_path_variant = variant and FROM_PATH + VARIANT in failed
            implied[name] = values | ({VARIANT: _without(variant, explained - in_variants)} if has_path_variant else {})
        # Its name fits no value of a condition that names give, so it must not pass for a run that finished.
        is_unknown = any(value is None and key not in values for key, value in zip(marks, own_values, strict=True))
        if is_unknown and implied.get(name, {}).get(VARIANT, variant) in variants:
            implied[name] = implied.get(name, {}) | {VARIANT: name}
    for key in {key for values in implied.values() for key in values}:
        by_file = {name: values[key] for name, values in implied.items() if key in values}
        file, stated = pl.col(SOURCE).cast(pl.String), condition_column(failed, key)
        value = file.replace_strict(by_file, default=None, return_dtype=pl.String)
        # A finished run's log may spell a value in another way than its path, which is all that a crash has.
        is_from_path = pl.col(FROM_PATH + key).fill_null(False) if FROM_PATH + key in failed else pl.lit(False)
        takes = file.is_in(list(by_file)) & (stated.is_null() | is_from_path) & stated.ne_missing(value)
        failed = failed.with_columns(
            pl.when(takes).then(value).otherwise(stated).alias(CONDITION + key), is_placed=pl.col("is_placed") | takes
        )
    return failed


def _words(name: str) -> Words:
    return frozenset(
        word for token, word in _tokens(name) if token.kind not in ("mark", "counter") and token.key != "date"
    )


def _tokens(name: str) -> Iterator[tuple[Token, str]]:
    """Each token with its word. A bare number's includes the word before it, since `t_4_n_8` is not `t_8_n_4`."""
    word = ""
    for token in tokenize(name):
        word = f"{word} {token.text}" if token.text.isdecimal() else token.text.lower()
        yield token, word


def _without(name: str, words: Words) -> str | None:
    """The name without these words, and without the separator before each."""
    tokens = list(_tokens(name))
    starts = [0, *(token.end for token, _ in tokens)]
    kept = (name[start : token.end] for start, (token, word) in zip(starts, tokens, strict=False) if word not in words)
    return ("".join(kept) + name[starts[-1] :]).lstrip("_-/. ") or None


def _marks(finished: pl.DataFrame, key: str, words: Mapping[str, Words]) -> Marks:
    """The words that mark each value of a condition, or nothing unless they give every finished file its own value."""
    files = finished.select(SOURCE, value=CONDITION + key).unique().cast(pl.String)
    files = files.filter(pl.col("value").is_not_null() | ~pl.col(SOURCE).is_duplicated())
    if files[SOURCE].is_duplicated().any() or not 1 < files["value"].n_unique() <= MAX_VALUES:
        return {}
    marks = {}
    for value, names in files.group_by("value").agg(SOURCE).rows():
        own = [words[name] for name in names]
        marks[value] = _Mark(frozenset.intersection(*own), frozenset.union(*own))
    return marks if all(_matches(marks, words[name]) == [value] for name, value in files.rows()) else {}


def _matches(marks: Marks, words: Words) -> list[str | None]:
    """The one value whose words a name has, if it has no word that marks another value and never goes with this."""
    marking = words & frozenset[str]().union(*(mark.always for mark in marks.values()))
    values = [value for value, mark in marks.items() if mark.always <= words and marking <= mark.ever]
    return values if len(values) == 1 else []
