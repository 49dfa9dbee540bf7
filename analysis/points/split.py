"""Step 2, split: which repeats, of which metrics, belong to the same point.

A repeat may join several points, so the result has a row for each *member*: a repeat's columns, its `point`, and for
each key that split anything, whether that key is part of its point's name.
"""

from collections.abc import Callable, Sequence
from functools import cache

import polars as pl

from ...schemas.conditions import SYSTEM, VARIANT, condition, is_system, is_workload
from ...schemas.errors import ViewError
from ...schemas.metrics import METRICS
from ...schemas.tables import (
    CONDITION,
    COPY_RANK,
    FROM_PATH,
    RUN,
    SOURCE,
    STUDY,
    condition_keys,
    configuration_keys,
    is_in,
)
from .variants import with_point_variants

SPLIT = "split:"
MAX_JOINED = 2_000_000
MAX_STRAY = 20_000  # pairs that such a join may make in a small part of a study
MAX_CROSSED = 3  # systems of one metric that may each be shown with more than as many systems of another

_POINT, _VALUE = pl.col("point"), pl.col("value")
_NO_VALUE = 2**32 - 1  # the part for repeats that do not state the key


def split(
    repeats: pl.DataFrame, keys: Sequence[str], separate_studies: Sequence[str] = (), variants: Sequence[pl.Series] = ()
) -> pl.DataFrame:
    """Go through the keys, splitting a group wherever its trials state different values.

    The `separate_studies` start as a group of their own. The `variants` are those of `variant_parts`.
    """
    repeats = drop_workload_keys(repeats)
    members = split_by_keys(repeats, keys, "metric", separate_studies, variants=variants)
    members = without_copies(_separate_unrelated_metrics(members), "point", "metric")
    if members["row"].is_duplicated().any():
        members = _drop_contained_points(members)
    members = members.with_columns(point=_POINT.rank("dense") - 1)
    if variants:
        members = with_point_variants(members)
    # Two workloads with a model each are not split by model, but their points' names must still say which.
    members = members.with_columns(
        pl.lit(True).alias(SPLIT + key) for key in naming_keys(members) if key in SYSTEM and key in keys
    )
    if variants and _needs_variant(members):
        members = members.with_columns(pl.lit(True).alias(SPLIT + VARIANT))
    return members


def without_copies(members: pl.DataFrame, *group: str) -> pl.DataFrame:
    """Keep the fullest trial of each run in each group."""
    if RUN not in members:
        return members
    return members.filter(pl.col(COPY_RANK) == pl.col(COPY_RANK).min().over(*group, RUN))


def _needs_variant(members: pl.DataFrame) -> bool:
    """Whether the points' names must have the variant: it split some, or says what ran where nothing else does."""
    keys = naming_keys(members)
    if VARIANT in keys:
        return True
    variant = CONDITION + VARIANT
    systems = [CONDITION + key for key in keys if is_system(key)]
    workloads = [CONDITION + key for key in keys if is_workload(key)]
    named = members.drop_nulls(variant)
    follows_system = named.n_unique([*systems, variant]) <= (named.n_unique(systems) if systems else 1)
    names_a_workload = named.n_unique([*systems, variant, *workloads]) == named.n_unique([*systems, variant])
    return not (follows_system or names_a_workload)


def naming_keys(members: pl.DataFrame) -> list[str]:
    """The conditions that name points: those that split something off, and the system conditions that vary."""
    return [
        key
        for key in condition_keys(members)
        if (SPLIT + key in members and (members[SPLIT + key] & members[CONDITION + key].is_not_null()).any())
        or (key in SYSTEM and members[CONDITION + key].drop_nulls().n_unique() > 1)
    ]


def drop_workload_keys(repeats: pl.DataFrame) -> pl.DataFrame:
    """Remove the workload from the repeats of a metric that does not depend on it, such as a model's size."""
    independent = [name for name, entry in METRICS.items() if not entry.depends_on_workload]
    keeps = ~pl.col("metric").is_in(independent)
    return repeats.with_columns(
        pl.when(keeps).then(CONDITION + key) for key in condition_keys(repeats) if is_workload(key)
    )


def split_by_keys(
    repeats: pl.DataFrame,
    keys: Sequence[str],
    join_across: str,
    separate_studies: Sequence[str] = (),
    may_differ: Callable[[str], bool] = lambda _: False,
    variants: Sequence[pl.Series] = (),
) -> pl.DataFrame:
    """Split repeats into groups. The column `join_across` says what kind each is: its metric, or its compared side.

    A repeat that lacks a key joins every part, unless others of its kind state the key. A key that `may_differ`
    does not split a group in which each kind has one value of it. The `variants` are split by in place of that key.
    """
    members = repeats.select(
        kind=pl.col(join_across).rank("dense"),
        file=pl.col(STUDY).to_physical().cast(pl.UInt64) * 2**32 + pl.col(SOURCE).to_physical(),
        row=pl.int_range(pl.len(), dtype=pl.UInt32),
        point=pl.col(STUDY).cast(pl.String).is_in(list(separate_studies)).cast(pl.UInt32),
        is_quality=pl.col(join_across).is_in([name for name, entry in METRICS.items() if entry.family == "quality"]),
        systems=pl.lit(1, pl.UInt32),  # how many systems of another kind the repeat has joined
        lacked=pl.lit(None, pl.String),  # the key that made them many
    )
    columns = [(key, repeats[CONDITION + key]) for key in keys if CONDITION + key in repeats and key != VARIANT]
    for key, column in (*columns, *((VARIANT, part) for part in variants)):
        if (codes := column.to_physical()).n_unique() > 1:
            rows, has_paths = members["row"], key != VARIANT and FROM_PATH + key in repeats
            in_path = repeats[FROM_PATH + key].is_not_null().gather(rows) if has_paths else False
            members = members.with_columns(value=codes.cast(pl.UInt32).gather(rows), in_path=in_path)
            if may_differ(key):
                one_for_each_kind = (_VALUE.min() == _VALUE.max()).over("point", "kind").all().over("point")
                members = members.with_columns(value=pl.when(one_for_each_kind).then(_VALUE * 0).otherwise(_VALUE))
            members = _split_by_value(members, key).drop("value", "in_path")
    members = members.sort("point", "row")
    return repeats[members["row"]].hstack(members.drop("kind", "file", "is_quality", "systems", "lacked"))


def _split_by_value(members: pl.DataFrame, key: str) -> pl.DataFrame:
    has_value = _VALUE.is_not_null()
    splits = (_VALUE.min() != _VALUE.max()).over("point")
    some_missing = members["value"].has_nulls()
    may_join = ~pl.col("is_quality") if condition(key).defines_quality else pl.lit(True)
    if some_missing:
        # A missing key forms its own group within a file: a baseline beside its variant. Across files, it may only
        # mean that one tool reports less.
        mixed_file = (has_value.any() & ~has_value.all()).over("point", "kind", "file")
        mixed_paths = (pl.col("in_path").any() & ~has_value.all()).over("point", "kind")  # run_fp8 beside run
        stays_apart = (~may_join & ~has_value.any().over("point", "kind")) & has_value.any().over("point")
        splits = splits.fill_null(False) | (mixed_file | mixed_paths | stays_apart).any().over("point")
    members = members.with_columns(splits=splits)
    if not members["splits"].any():
        return members.drop("splits")
    members = members.with_columns(part=pl.when("splits").then(_VALUE.fill_null(_NO_VALUE)).otherwise(_NO_VALUE))
    if some_missing:  # this is how one tool's perplexity joins another's speed at each concurrency
        members = members.with_columns(joins=pl.col("splits") & may_join & ~has_value.any().over("point", "kind"))
        joining, staying = members.filter("joins"), members.filter(~pl.col("joins"))
        parts = staying.select("point", "part").unique()
        joining = joining.join(parts.group_by("point").len("parts"), on="point")
        if joining["parts"].cast(pl.Int64).sum() > MAX_JOINED:
            raise ViewError(
                f"Some trials do not state {key}, and joining them to each of its values would make over "
                f"{MAX_JOINED:,} pairs. Filter, or name the conditions to split by."
            )
        if is_system(key):
            _refuse_crossing(joining, staying, key)
            joining = joining.with_columns(
                systems=pl.col("systems") * pl.col("parts"),
                lacked=pl.when(pl.col("systems") <= MAX_CROSSED).then(pl.lit(key)).otherwise("lacked"),
            )
        members = pl.concat([staying, joining.drop("part", "parts").join(parts, on="point")], how="diagonal").drop(
            "joins"
        )
    in_name = pl.col("part") != _NO_VALUE
    return members.with_columns(
        (in_name | pl.col(SPLIT + key) if SPLIT + key in members else in_name).alias(SPLIT + key),
        point=(_POINT.cast(pl.UInt64) * 2**32 + pl.col("part")).rank("dense"),
    ).drop("splits", "part")


def _refuse_crossing(joining: pl.DataFrame, staying: pl.DataFrame, key: str) -> None:
    """Refuse to pair each of many systems of one kind with each of many of another: most such pairs never ran.

    A few stray files do not cost a mixed folder its whole answer. Their joins have a note.
    """
    systems = pl.col("systems")
    spreading = joining.filter(systems <= MAX_CROSSED, systems * pl.col("parts") > MAX_CROSSED)
    crossed = staying.filter(systems > MAX_CROSSED, _VALUE.is_not_null(), is_in(spreading["point"], "point"))
    if crossed.is_empty():
        return
    everything = pl.concat([joining.select("kind", "row"), staying.select("kind", "row")])
    is_most = all(
        2 * rows["row"].n_unique() > everything.filter(is_in(rows["kind"].unique(), "kind"))["row"].n_unique()
        for rows in (spreading, crossed)
    )
    if is_most or crossed.height > MAX_STRAY:
        other = crossed["lacked"][0]
        raise ViewError(
            f"Every {other} of one metric's files would be joined with every {key} of another's, since they do not "
            f"share {' or '.join(dict.fromkeys([other, key]))}. Give both the same values of it, with --set or a name "
            f"pattern. Or filter on one {key}, or name the conditions to split by."
        )


def _separate_unrelated_metrics(members: pl.DataFrame) -> pl.DataFrame:
    """Do not merge metrics whose trials each say what ran, but that share no condition key."""
    keys = [key for key in configuration_keys(members) if key != VARIANT]
    if not keys or members["metric"].n_unique() < 2 or not all(members[CONDITION + key].has_nulls() for key in keys):
        return members

    @cache
    def clusters(masks: tuple[str, ...]) -> list[int]:
        """The cluster of each of a point's metrics. A mask has a 1 for each key that the metric's trials state."""
        cluster_keys: list[set[str]] = []
        indices = []
        for mask in masks:
            stated = {key for key, bit in zip(keys, mask, strict=True) if bit == "1"}
            index = next((i for i, other in enumerate(cluster_keys) if _may_join(stated, other)), len(cluster_keys))
            if index == len(cluster_keys):
                cluster_keys.append(set())
            cluster_keys[index] |= stated
            indices.append(index)
        return indices

    bits = (pl.col(CONDITION + key).is_not_null().any().cast(pl.UInt8) for key in keys)
    metrics = members.group_by("point", "metric", maintain_order=True).agg(bits)
    metrics = metrics.select("point", "metric", mask=pl.concat_str(CONDITION + key for key in keys))
    masks_by_point = metrics.group_by("point", maintain_order=True).agg("mask")["mask"].to_list()
    cluster = pl.Series([index for masks in masks_by_point for index in clusters(tuple(masks))])
    metrics = metrics.select("point", "metric", cluster=cluster)
    members = members.join(metrics, on=["point", "metric"], maintain_order="left")
    point = _POINT.cast(pl.UInt64) * 2**32 + pl.col("cluster").cast(pl.UInt64)
    return members.with_columns(point=point.rank("dense")).drop("cluster").sort("point", "row")


def _may_join(keys: set[str], other_keys: set[str]) -> bool:
    return not any(map(is_system, keys)) or not any(map(is_system, other_keys)) or bool(keys & other_keys)


def _drop_contained_points(members: pl.DataFrame) -> pl.DataFrame:
    """A repeat that joined every part may be alone in some. Drop each point whose repeats are all in a larger one."""
    rows = members.select("point", "row").with_columns(shared=pl.col("row").is_duplicated())
    if not rows.select(pl.col("shared").all().over("point").any()).item():
        return members
    points = rows.group_by("point", maintain_order=True).agg(pl.col("row").filter("shared"), pl.len())
    kept_by_row: dict[int, list[set[int]]] = {}
    dropped = []
    for point, row_list, size in points.sort("len", descending=True, maintain_order=True).iter_rows():
        shared_rows = set(row_list)
        overlapping = (kept_by_row.get(row, []) for row in shared_rows)
        if len(shared_rows) == size and any(shared_rows <= kept for kept in min(overlapping, key=len)):
            dropped.append(point)
        else:
            for row in shared_rows:
                kept_by_row.setdefault(row, []).append(shared_rows)
    return members.filter(~_POINT.is_in(dropped))
