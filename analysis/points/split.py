"""Splitting: which repeats, of which metrics, belong to the same point.

A repeat may join several points, so the result has a row for each *member*: a repeat's columns, its `point`, and for
each key that divided anything, whether that key is part of its point's label.
"""

from collections.abc import Callable, Sequence
from functools import cache

import polars as pl

from ...schemas.conditions import SYSTEM, is_system, is_workload, splits_points
from ...schemas.errors import ViewError
from ...schemas.metrics import WORKLOAD_FREE
from ...schemas.tables import CONDITION, SOURCE, STUDY, condition_keys

SPLIT = "split:"
MAX_JOINED = 2_000_000

_POINT, _VALUE = pl.col("point"), pl.col("value")


def split(repeats: pl.DataFrame, keys: Sequence[str], apart: Sequence[str] = ()) -> pl.DataFrame:
    """Go through the keys, splitting a group wherever its trials state different values.

    The studies in `apart` start as a group of their own.
    """
    repeats = drop_workload_keys(repeats)
    members = _related(split_by_keys(repeats, keys, "metric", apart))
    if members.height > repeats.height:
        members = _without_leftovers(members)
    members = members.with_columns(point=_POINT.rank("dense") - 1)
    # Two workloads with a model each are not split by model, but their labels must still name it.
    return members.with_columns(
        pl.lit(True).alias(SPLIT + key) for key in label_conditions(members) if key in SYSTEM and key in keys
    )


def label_conditions(members: pl.DataFrame) -> list[str]:
    """The conditions that split something off, and those that say what ran if several did."""
    return [
        key
        for key in condition_keys(members)
        if (SPLIT + key in members and (members[SPLIT + key] & members[CONDITION + key].is_not_null()).any())
        or (key in SYSTEM and members[CONDITION + key].drop_nulls().n_unique() > 1)
    ]


def drop_workload_keys(repeats: pl.DataFrame) -> pl.DataFrame:
    """A model's size is no different in a prefill test, so it must not split a point or name its workload."""
    loaded = ~pl.col("metric").is_in(WORKLOAD_FREE)
    return repeats.with_columns(
        pl.when(loaded).then(CONDITION + key) for key in condition_keys(repeats) if is_workload(key)
    )


def split_by_keys(
    repeats: pl.DataFrame,
    keys: Sequence[str],
    party: str,
    apart: Sequence[str] = (),
    lenient: Callable[[str], bool] = lambda _: False,
) -> pl.DataFrame:
    """A repeat that lacks a key joins every part, unless others of its `party` state it.

    A `lenient` key with one value for each party does not split a group, and only silence about it can.
    """
    members = repeats.select(
        pl.col(party).rank("dense").alias("party"),
        file=pl.col(STUDY).to_physical().cast(pl.UInt64) * 2**32 + pl.col(SOURCE).to_physical(),
        row=pl.int_range(pl.len(), dtype=pl.UInt32),
        point=pl.col(STUDY).cast(pl.String).is_in(list(apart)).cast(pl.UInt32),
    )
    for key in keys:
        if CONDITION + key in repeats and (codes := repeats[CONDITION + key].to_physical()).n_unique() > 1:
            members = members.with_columns(value=codes.cast(pl.UInt32).gather(members["row"]))
            if lenient(key):
                alike = (_VALUE.min() == _VALUE.max()).over("point", "party").all().over("point")
                members = members.with_columns(value=pl.when(alike).then(_VALUE * 0).otherwise(_VALUE))
            members = _divide(members, key).drop("value")
    members = members.sort("point", "row")
    return repeats[members["row"]].hstack(members.drop("party", "file"))


def _divide(members: pl.DataFrame, key: str) -> pl.DataFrame:
    has, divides = _VALUE.is_not_null(), (_VALUE.min() != _VALUE.max()).over("point")
    patchy = members["value"].has_nulls()
    if patchy:
        # Within one file, silence is a statement: a baseline beside its variant. Across files it may be a terser tool.
        silent = (has.any() & ~has.all()).over("point", "party", "file")
        divides = divides.fill_null(False) | silent.any().over("point")
    members = members.with_columns(divides=divides)
    if not members["divides"].any():
        return members.drop("divides")
    apart = 2**32 - 1
    members = members.with_columns(part=pl.when("divides").then(_VALUE.fill_null(apart)).otherwise(apart))
    if patchy:  # one tool's speed joins another's perplexity
        members = members.with_columns(joins=pl.col("divides") & ~has.any().over("point", "party"))
        joining, staying = members.filter("joins"), members.filter(~pl.col("joins"))
        parts = staying.select("point", "part").unique()
        if joining.join(parts.group_by("point").len(), on="point")["len"].cast(pl.Int64).sum() > MAX_JOINED:
            raise ViewError(
                f"Some trials do not state {key}, and joining them to each of its values would make over "
                f"{MAX_JOINED:,} pairs. Filter, or name the conditions to split by."
            )
        members = pl.concat([staying, joining.drop("part").join(parts, on="point")], how="diagonal").drop("joins")
    return members.with_columns(
        (pl.col("part") != apart).alias(SPLIT + key),
        point=(_POINT.cast(pl.UInt64) * 2**32 + pl.col("part")).rank("dense"),
    ).drop("divides", "part")


def _related(members: pl.DataFrame) -> pl.DataFrame:
    """Undo a join of strangers: metrics whose trials each say what ran, but have no condition in common."""
    keys = list(filter(splits_points, condition_keys(members)))
    if not keys or members["metric"].n_unique() < 2 or not all(members[CONDITION + key].has_nulls() for key in keys):
        return members

    @cache
    def clusters(masks: tuple[str, ...]) -> list[int]:
        """Each metric's cluster, given which keys each states."""
        found: list[set[str]] = []
        homes = []
        for mask in masks:
            mine = {key for key, mark in zip(keys, mask, strict=True) if mark == "1"}
            homes.append(next((i for i, theirs in enumerate(found) if _may_join(mine, theirs)), len(found)))
            found += [set()] * (homes[-1] == len(found))
            found[homes[-1]] |= mine
        return homes

    marks = (pl.col(CONDITION + key).is_not_null().any().cast(pl.UInt8) for key in keys)
    said = members.group_by("point", "metric", maintain_order=True).agg(marks)
    said = said.select("point", "metric", mask=pl.concat_str(CONDITION + key for key in keys))
    masks = said.group_by("point", maintain_order=True).agg("mask")["mask"].to_list()
    said = said.select("point", "metric", cluster=pl.Series([i for mine in masks for i in clusters(tuple(mine))]))
    members = members.join(said, on=["point", "metric"], maintain_order="left")
    point = _POINT.cast(pl.UInt64) * 2**32 + pl.col("cluster").cast(pl.UInt64)
    return members.with_columns(point=point.rank("dense")).drop("cluster").sort("point", "row")


def _may_join(ours: set[str], theirs: set[str]) -> bool:
    return not any(map(is_system, ours)) or not any(map(is_system, theirs)) or bool(ours & theirs)


def _without_leftovers(members: pl.DataFrame) -> pl.DataFrame:
    """A repeat that joined every part may be alone in some. Drop each group that a fuller one contains."""
    shared = members.select("point", "row").with_columns(shared=pl.col("row").is_duplicated())
    if not shared.select(pl.col("shared").all().over("point").any()).item():
        return members
    groups = shared.group_by("point", maintain_order=True).agg(pl.col("row").filter("shared"), pl.len())
    homes: dict[int, list[set[int]]] = {}
    dropped = []
    for point, rows, size in groups.sort("len", descending=True, maintain_order=True).iter_rows():
        mine = set(rows)
        if len(mine) == size and any(mine <= home for home in min((homes.get(row, []) for row in mine), key=len)):
            dropped.append(point)
        else:
            for row in mine:
                homes.setdefault(row, []).append(mine)
    return members.filter(~_POINT.is_in(dropped))
