"""Known tokens in a file's path are conditions, unless the file or the user says otherwise."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from ...schemas.path_tokens import Token, without_extension, words
from ...schemas.tables import CONDITION, FROM_PATH, condition_column, distinct, is_in
from .files import Files, fill_condition, spread, values_by_file

# One tool states these, and another leaves them to the file's name. So a name is searched for the stated values.
_SPELLED_OUT = ("model", "quant")


def with_path_conditions(trials: pl.DataFrame, files: Files) -> pl.DataFrame:
    def is_stated(key: str) -> pl.Expr:
        return is_in(trials.filter(condition_column(trials, key).is_not_null())["source"], "source")

    in_paths = _conditions(files)
    for key in _SPELLED_OUT:
        known = distinct(trials[CONDITION + key]) if CONDITION + key in trials else []
        in_paths[key] = _in_one_spelling(in_paths[key], known)
        if known:
            lacking = files._replace(tokens=files.tokens.filter(~is_stated(key)))
            in_paths[key] = _find_values(lacking, known, in_paths[key]).fill_null(in_paths[key])
    models = in_paths["model"]
    if CONDITION + "model" in trials and in_paths["quant"].count():
        models = models.fill_null(spread(files.frame, values_by_file(trials, ["model"])).cast(pl.String))
    in_paths["quant"] = _quants_of_models(models, in_paths["quant"])

    for key, values in in_paths.items():
        taken = files.frame.with_columns(value=values).drop_nulls("value")
        taken = taken.filter(~is_stated(key), ~pl.col("user_keys").list.contains(key))
        if taken.height:
            column = spread(trials, taken.select("source", "value"))
            trials = fill_condition(trials, key, column).with_columns(
                pl.when(column.is_not_null()).then(True).alias(FROM_PATH + key)
            )
    return trials


def _conditions(files: Files) -> dict[str, pl.Series]:
    """For each key, each file's value.

    A key with two values, as in `fp16_vs_int8`, gives no condition. Of two dates, the last is the file's own.
    """
    conditions = defaultdict(lambda: pl.repeat(None, files.frame.height, dtype=pl.String, eager=True))
    for (key,), tokens in files.tokens.filter(pl.col("key") != "").partition_by("key", as_dict=True).items():
        if key == "date":
            tokens = tokens.unique("source", keep="last")
        else:
            is_new = pl.struct("source", pl.col("value").str.to_lowercase()).is_first_distinct()
            tokens = tokens.filter(is_new).unique("source", keep="none")
        conditions[key] = spread(files.frame, tokens.select("source", "value"))
    return conditions


def _in_one_spelling(values: pl.Series, known: Sequence[str]) -> pl.Series:
    """`q8_0` in a name is the `Q8_0` that another file states."""
    last_first = values.drop_nulls().reverse().unique(maintain_order=True).to_list()
    spellings = {value.lower(): value for value in (*reversed(last_first), *known)}
    return values.replace({value: spellings[value.lower()] for value in last_first})


def _find_values(files: Files, known: Sequence[str], from_tokens: pl.Series) -> pl.Series:
    """For each file whose name spells out a known value, the longest one, if it covers all the others."""
    by_words: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for value in known:
        by_words[tuple(words(without_extension(value.rpartition("/")[2]).removesuffix(".gguf")))].append(value)
    lengths = sorted({len(spelling) for spelling in by_words} - {0}, reverse=True)

    def find(text: str, from_token: str) -> str | None:
        name = words(text)
        spans = (tuple(name[start : start + length]) for length in lengths for start in range(len(name) - length + 1))
        if matches := [span for span in spans if span in by_words]:
            others = {word for span in matches for word in span} | {*words(from_token)}
            if others <= set(matches[0]) and len(by_words[matches[0]]) == 1:
                return by_words[matches[0]][0]
        return None

    # Other tokens do not count: `run_1` names no model, and `kv_fp8` no quantization.
    tokens = files.tokens.filter(pl.col("kind") != "mark")
    kv_caches = [text for text in tokens["text"].unique() if Token(text, 0).is_kv_cache]
    texts = tokens.filter(~pl.col("text").is_in(kv_caches)).group_by("source").agg(pl.col("text").str.join(" "))
    names = pl.DataFrame({"text": spread(files.frame, texts), "from_token": from_tokens.fill_null("")})
    found = names.drop_nulls().unique()
    found = found.with_columns(value=pl.Series([find(*row) for row in found.iter_rows()], dtype=pl.String))
    return names.join(found, on=names.columns, how="left", maintain_order="left")["value"]


def _quants_of_models(models: pl.Series, quants: pl.Series) -> pl.Series:
    """A quantization that is part of a model's name holds for every file of that model, whatever the file's name."""
    is_in_name = models.str.to_lowercase().str.contains(quants.str.to_lowercase(), literal=True)
    of_model = pl.DataFrame({"model": models, "quant": quants}).filter(is_in_name).unique("model", keep="last")
    return quants.fill_null(models.replace_strict(*of_model, default=None, return_dtype=pl.String))
