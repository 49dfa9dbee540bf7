"""Variants in a comparison: which names are the same on both sides, and which only name the repeats."""

import polars as pl

from ...schemas.metrics import Metric
from ...schemas.path_tokens import terms
from ..points.variants import variant_names

AGREEING_SPREAD = 1.25  # the highest run over the lowest
MAX_EXACT_SPREAD = 0.01  # an exact metric whose repeats differ by more is tested like a timing: sampled text, say


def side_variants(trials: pl.DataFrame) -> pl.Series:
    """Each trial's variant, without the words that only name its `side`: `old_long` and `new_long` are both `long`."""
    rows = trials.select("side", name=variant_names(trials))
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


def are_repeats(members: pl.DataFrame, metric: Metric) -> pl.Series:
    """Whether the variants of each member's `point` only name its repeats, as `monday` and `tuesday` do.

    They do if each side's runs agree, and either each variant has one run, or no variant is on both sides.
    `members` has each one's `side`, `variant` and `value`.
    """
    value, variant = pl.col("value").abs(), pl.col("variant")
    spread = 1 + MAX_EXACT_SPREAD if metric.exact == "always" else AGREEING_SPREAD
    members = members.with_columns(
        is_shared=pl.col("side").n_unique().over("point", "variant") > 1,
        is_single=pl.len().over("point", "side", "variant") == 1,
    ).with_columns(any_shared=pl.col("is_shared").any().over("point"))
    agree = value.max() <= spread * value.min()
    is_one_system = (variant.n_unique() == 1) | agree & (pl.col("is_single").all() | ~pl.col("any_shared").first())
    sides = members.select("point", poolable=is_one_system.over("point", "side").fill_null(False))
    return sides.select(pl.col("poolable").all().over("point")).to_series()
