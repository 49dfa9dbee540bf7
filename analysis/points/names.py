"""Short names for points: what ran, then its workload, without the parts that repeat another."""

from collections.abc import Mapping, Sequence

import polars as pl

from ...schemas.conditions import CONDITIONS, NUMBER, SWITCH_VALUES, VARIANT, is_system, is_workload
from .point_frame import Points, describe_rows
from .split import SPLIT

MAIN_KEYS = ("model", "quant", "arm")  # they say best what ran
LONG_NAME = 60  # characters

_MODEL, _QUANT, _VARIANT = SPLIT + "model", SPLIT + "quant", SPLIT + VARIANT
_OWNER = r"^.*/"  # of a model, or the folder of its file
_TITLE_FOLDER = r"^[^/]{12,}/"  # a long outermost folder names an experiment, and not a system


def in_words(conditions: Mapping[str, str]) -> str:
    """A name such as `int8 · batch size 4`. A word stands alone, and a number or a switch gets its label."""
    return " · ".join(dict.fromkeys(_part(key, value) for key, value in conditions.items()))


def label_in_sentence(key: str) -> str:
    """A registered condition's label in lower case, but for an acronym. Any other key stays as its file wrote it."""
    if key not in CONDITIONS:
        return key
    label = CONDITIONS[key].label
    return label if label[1].isupper() else label[0].lower() + label[1:]


def find_linked(points: Points, linked: str) -> str | None:
    """The name of the one point that a link means. Older links wrote `prompt_len=512`, and a model with its owner."""
    if linked in points.frame["name"]:
        return linked
    wanted = {_part(*part.split("=", 1)) if "=" in part else part for part in linked.split(" · ")}
    columns = [_parts_in_words(key, points.frame[SPLIT + key]).cast(pl.String) for key in points.keys]
    parts = pl.concat_list(pl.col("name").str.split(" · "), *columns)
    matches = points.frame.filter(parts.list.contains(pl.lit(part)) for part in wanted)
    return matches["name"].item() if matches.height == 1 else None


def short_names(frame: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
    """A name for each row, from the conditions that split it. Rows that differ in those get different names."""
    keys = sorted((key for key in keys if not _follows_variant(frame, key, keys)), key=is_workload)
    parts = frame.select(pl.int_range(pl.len()), *(_parts_in_words(key, frame[SPLIT + key]) for key in keys))
    names = describe_rows(parts, keys, SPLIT)
    if "model" in keys:
        parts = _without_repeated_parts(parts)
        names = _where_distinct(describe_rows(parts, keys, SPLIT), names)
    is_long = names.str.len_chars() > LONG_NAME
    if VARIANT in keys and is_long.any():
        parts = parts.with_columns(pl.col(_VARIANT).cast(pl.String).str.replace(_TITLE_FOLDER, ""))
        names = _where_distinct(describe_rows(parts, keys, SPLIT).zip_with(is_long, names), names)
    return names


def _part(key: str, value: str) -> str:
    if not NUMBER.fullmatch(value) and value.lower() not in SWITCH_VALUES:
        return value
    return f"{label_in_sentence(key)} {value}" if key in CONDITIONS else f"{key}={value}"


def _parts_in_words(key: str, column: pl.Series) -> pl.Series:
    if key not in CONDITIONS:  # `describe_rows` writes these, and there may be a hundred thousand
        return column
    values = column.drop_nulls().unique().sort().cast(pl.String)
    return pl.Series(column.name, [_part(key, value) for value in values], pl.String).gather(column.rank("dense") - 1)


def _follows_variant(frame: pl.DataFrame, key: str, keys: Sequence[str]) -> bool:
    """Whether a detail adds nothing to a name with the variant, as the device string of each back end does not."""
    if VARIANT not in keys or not is_system(key) or key in (*MAIN_KEYS, VARIANT) or frame[_VARIANT].has_nulls():
        return False
    stating = frame.select(_VARIANT, SPLIT + key).drop_nulls()
    return stating.n_unique() == stating[_VARIANT].n_unique()


def _without_repeated_parts(parts: pl.DataFrame) -> pl.DataFrame:
    """Drop a model's owner, a quantization that is in the model's name, and a model that is in the variant."""
    model = pl.col(_MODEL).cast(pl.String)
    if parts.select(model.str.replace(_OWNER, "").n_unique() == model.n_unique()).item():
        parts = parts.with_columns(model.str.replace(_OWNER, ""))
    if _VARIANT in parts:
        is_repeated = _has(_VARIANT, model.str.head(4)) & (model.n_unique().over(_VARIANT) == 1)
        variant = pl.col(_VARIANT).cast(pl.String)
        in_place_of_model = pl.when(is_repeated).then(variant).otherwise(model).alias(_MODEL)
        parts = parts.with_columns(in_place_of_model, pl.when(~is_repeated).then(variant))
    if _QUANT in parts:
        parts = parts.with_columns(pl.when(~_has(_MODEL, pl.col(_QUANT).cast(pl.String))).then(_QUANT))
    return parts


def _has(column: str, text: pl.Expr) -> pl.Expr:
    whole = pl.col(column).cast(pl.String).str.to_lowercase()
    return whole.str.contains(text.str.to_lowercase(), literal=True).fill_null(False)


def _where_distinct(shorter: pl.Series, names: pl.Series) -> pl.Series:
    """The shorter name of each row, unless it would stand for several names."""
    is_distinct = pl.col("name").n_unique().over("shorter") == 1
    rows = pl.DataFrame({"shorter": shorter, "name": names})
    return rows.select(pl.when(is_distinct).then("shorter").otherwise("name")).to_series()
