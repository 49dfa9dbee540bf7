"""What file names add to a layout: where a crashed run belongs, and which part of a variant only names the model."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

import polars as pl

from ...schemas.conditions import VARIANT, splits_points
from ...schemas.path_tokens import tokenize
from ...schemas.tables import CONDITION, FROM_PATH, SOURCE, Tables, condition_column, condition_keys, is_in

SHOWN = "shown:"  # the prefix of the columns that hold conditions as a table or chart writes them
MAX_FILES, MAX_VALUES = 3000, 100  # beyond these, names are not searched for conditions

_MODEL, _VARIANT = CONDITION + "model", CONDITION + VARIANT
_FIELD = r"(?:[^_/]|_[^_/])+"  # the parts of a variant lie between `__` and `/`

Words = frozenset[str]
Signatures = dict[str | None, Words]  # for each value of a condition, the words that all its files' names have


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
    for field, model in fields.items():
        by_model[model].append(field)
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
    every finished file, and only if such values account for its whole name.
    """
    finished = with_shown_names(tables.trials.filter(~is_in(tables.failed["trial"])), model_fields(tables))
    variant = SHOWN + VARIANT if SHOWN + VARIANT in finished else _VARIANT
    columns = {key: CONDITION + key for key in condition_keys(finished) if splits_points(key)}
    columns |= {VARIANT: variant} if VARIANT in columns else {}
    failed = tables.failed.with_columns(is_placed=False)
    if failed.is_empty() or tables.trials[SOURCE].n_unique() > MAX_FILES:
        return failed
    words = {name: _words(name) for name in tables.trials[SOURCE].unique()}
    signatures = {key: own for key, column in columns.items() if (own := _signatures(finished, column, words))}
    common = frozenset.intersection(*(words[name] for name in finished[SOURCE].unique())) if signatures else frozenset()

    implied = {}
    for name in failed[SOURCE].unique():
        values = {key: match for key, own in signatures.items() for match in _matches(own, words[name])}
        if words[name] <= common.union(*(signatures[key][value] for key, value in values.items())):
            implied[name] = values
    for key in signatures:
        by_file = {name: values.get(key) for name, values in implied.items()}
        value = pl.col(SOURCE).cast(pl.String).replace_strict(by_file, default=None, return_dtype=pl.String)
        own = condition_column(failed, key)
        # A finished run's log may spell a value in another way than its path, which is all that a crash has.
        is_from_path = pl.col(FROM_PATH + key).fill_null(False) if FROM_PATH + key in failed else pl.lit(False)
        takes = value.is_not_null() & (own.is_null() | (is_from_path & (own != value)))
        failed = failed.with_columns(
            pl.when(takes).then(value).otherwise(own).alias(CONDITION + key), is_placed=pl.col("is_placed") | takes
        )
    return _with_whole_variants(failed, model_fields(tables), tables.failed) if variant != _VARIANT else failed


def _with_whole_variants(failed: pl.DataFrame, fields: Mapping[str, str], stated: pl.DataFrame) -> pl.DataFrame:
    """Put the model's field back before a variant that was taken without it, as the finished runs have it."""
    prefixes = {model: f"{field}__" for field, model in fields.items()}
    prefix = condition_column(failed, "model").replace_strict(prefixes, default="", return_dtype=pl.String)
    variant = condition_column(failed, VARIANT)
    was_taken = variant.ne_missing(pl.lit(stated[_VARIANT].cast(pl.String)))
    return failed.with_columns(pl.when(was_taken).then(prefix + variant).otherwise(variant).alias(_VARIANT))


def _words(name: str) -> Words:
    tokens = (token for token in tokenize(name) if token.kind not in ("mark", "counter") and token.key != "date")
    return frozenset(token.text.lower() for token in tokens)


def _signatures(finished: pl.DataFrame, column: str, words: Mapping[str, Words]) -> Signatures:
    """The words that mark each value of a condition, or nothing unless they give every finished file its own value."""
    files = finished.select(SOURCE, column).unique().cast(pl.String)
    files = files.filter(pl.col(column).is_not_null() | ~pl.col(SOURCE).is_duplicated())
    if files[SOURCE].is_duplicated().any() or not 1 < files[column].n_unique() <= MAX_VALUES:
        return {}
    signatures: Signatures = {}
    for name, value in files.rows():
        signatures[value] = signatures.get(value, words[name]) & words[name]
    return signatures if all(_matches(signatures, words[name]) == [value] for name, value in files.rows()) else {}


def _matches(signatures: Signatures, words: Words) -> list[str | None]:
    """The value whose words a name has, or none. Of several, one must have all the words of the others."""
    present = {value: marks for value, marks in signatures.items() if marks <= words}
    all_marks = frozenset[str]().union(*present.values())
    fullest = [value for value, marks in present.items() if marks == all_marks]
    return fullest if len(fullest) == 1 else []
