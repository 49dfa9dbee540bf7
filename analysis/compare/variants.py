"""Variants in a comparison: which names are the same on both sides, and which only name the repeats.

A trial's *label* is its variant, with the conditions from its path that may be no more than a run's name.
"""

import polars as pl

from ...schemas.conditions import VARIANT, condition
from ...schemas.metrics import Metric
from ...schemas.path_tokens import terms
from ...schemas.tables import CONDITION, FROM_PATH, condition_keys, configuration_keys

AGREEING_SPREAD = 1.25  # the highest run over the lowest
MAX_EXACT_SPREAD = 0.01  # an exact metric whose repeats differ by more is tested like a timing: sampled text, say


def keys_in_labels(trials: pl.DataFrame) -> list[str]:
    """The conditions that only paths give and that may just name the repeats, as `build412` and `batch1` can."""
    keys = []
    for key in condition_keys(trials):
        entry, column = condition(key), CONDITION + key
        if key == VARIANT or FROM_PATH + key not in trials or entry.is_load or entry.is_hardware:
            continue
        stating = trials.drop_nulls(column)
        if not stating[FROM_PATH + key].fill_null(False).all():
            continue
        number = pl.col(column).cast(pl.String).cast(pl.Int64, strict=False)
        counts = (number.n_unique() > 1) & (number.max() - number.min() + 1 == number.n_unique())
        if entry.role == "setting" or (
            entry.role == "workload" and stating.select(counts.over("side").fill_null(False).all()).item()
        ):
            keys.append(key)
    return keys


def without_side_words(sides: pl.Series, names: pl.Series) -> pl.Series:
    """Each trial's name, without the words that only name its side: `old_long` and `new_long` are both `long`."""
    rows = pl.DataFrame({"side": sides, "name": names})
    distinct = rows.unique()
    by_side = {side: [terms(name) for name in group["name"]] for (side,), group in distinct.group_by("side")}
    names_side = {
        side: set.intersection(*map(set, own)).difference(
            *(name for other in by_side.keys() - {side} for name in by_side[other])
        )
        for side, own in by_side.items()
    }
    kept = [" ".join(term for term in terms(name) if term not in names_side[side]) for side, name in distinct.rows()]
    return rows.join(
        distinct.with_columns(kept=pl.Series(kept, dtype=pl.String)), ["side", "name"], maintain_order="left"
    )["kept"]


def labels_name_hardware(trials: pl.DataFrame) -> bool:
    """Whether both sides use the same labels for different devices. Then none of the labels names a repeat."""
    shared = trials.filter(pl.col("side").n_unique().over("label") > 1)
    for key in configuration_keys(shared):
        if condition(key).is_hardware:
            devices = shared.select("side", "label", CONDITION + key).drop_nulls().unique()
            follows_label = devices.n_unique(["side", "label"]) == devices.height
            if follows_label and devices.n_unique(["side", CONDITION + key]) > devices["side"].n_unique():
                return True
    return False


def are_repeats(members: pl.DataFrame, metric: Metric) -> pl.Series:
    """Whether the labels of each member's `point` only name its repeats, as `monday` and `tuesday` do.

    They do if each side's runs agree, and either at most one label has several, or no label is on both sides.
    `members` has each one's `side`, `label` and `value`.
    """
    value, label = pl.col("value").abs(), pl.col("label")
    spread = 1 + MAX_EXACT_SPREAD if metric.exact == "always" else AGREEING_SPREAD
    members = members.with_columns(
        is_shared=pl.col("side").n_unique().over("point", "label") > 1,
        is_single=pl.len().over("point", "side", "label") == 1,
    ).with_columns(any_shared=pl.col("is_shared").any().over("point"))
    agree = value.max() <= spread * value.min()
    has_one_series = label.filter(~pl.col("is_single")).n_unique() <= 1  # run1, run2 and retry
    is_one_system = (label.n_unique() == 1) | agree & (has_one_series | ~pl.col("any_shared").first())
    sides = members.select("point", poolable=is_one_system.over("point", "side").fill_null(False))
    return sides.select(pl.col("poolable").all().over("point")).to_series()
