"""Matching: which of the baseline's repeats are compared with which of the candidate's."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import polars as pl

from ...schemas.conditions import VARIANT, is_system, is_workload, sort_keys, splits_points, value_order
from ...schemas.tables import (
    CONDITION,
    concat_frames,
    condition_keys,
    configuration_keys,
    distinct,
    is_in,
    ordered_enum,
)
from ..points.aggregation import Axis
from ..points.names import short_names
from ..points.point_frame import Points, as_dicts, group_members
from ..points.split import SPLIT, drop_workload_keys, naming_keys, split_by_keys, without_copies
from .variants import are_repeats, labels_name_hardware


class Side(StrEnum):
    BASELINE = "baseline"
    CANDIDATE = "candidate"

    @property
    def other(self) -> "Side":
        return Side.CANDIDATE if self is Side.BASELINE else Side.BASELINE


Sides = Mapping[Side, Mapping[str, str]]  # for each side, the conditions that choose its trials
Differences = dict[str, tuple[str | None, str | None]]  # a condition's value on each side; None where it is not stated


@dataclass(frozen=True)
class Matching:
    points: Points  # the frame also has each point's `match`, `match_name`, `side` and `axis`, an index into the axes
    keys: list[str]  # the conditions that tell matches apart

    @cached_property
    def matches(self) -> pl.DataFrame:
        """A row for each configuration on each axis: its number as a `pair`, `axis`, `name`, and conditions.

        `baseline` and `candidate` are its points, of which one may be null.
        """
        frame = self.points.frame
        columns = [SPLIT + key for key in self.keys if SPLIT + key in frame]
        baselines, candidates = (
            frame.filter(side=side.value).select("axis", *columns, **{side: "point"}, pair="match", name="match_name")
            for side in Side
        )
        both = baselines.join(candidates, on=["pair", "axis"], how="full", coalesce=True).sort("pair")
        is_longer = pl.col("name_right").str.len_chars() > pl.col("name").str.len_chars()  # one side may state less
        name = pl.when(is_longer).then("name_right").otherwise(pl.coalesce("name", "name_right")).alias("name")
        conditions = (pl.coalesce(f"{column}_right", column).alias(column) for column in columns)
        return both.select(pl.col("pair").cast(pl.UInt32), "axis", *Side, name, *conditions)


def match_sides(axes: Sequence[Axis], sides: Sides, trials: pl.DataFrame, in_labels: Sequence[str]) -> Matching:
    """Split both sides together as if they were two metrics, ignoring the conditions that choose the sides.

    `trials` has each trial's `side`, `variant` and `label`. The keys `in_labels` split only as part of the label.
    """
    if not axes:
        numbers = {"point": pl.UInt32, "axis": pl.Int32, "repeat": pl.UInt32, "match": pl.UInt32}
        empty = pl.DataFrame(schema=numbers | dict.fromkeys(("name", "match_name", "side"), pl.String))
        return Matching(Points(empty, empty, {}), [])
    chosen = list(dict.fromkeys(key for conditions in sides.values() for key in conditions))
    frames, match_count = [], 0
    may_pool = not labels_name_hardware(trials)
    for index, axis in enumerate(axes):
        repeats = drop_workload_keys(axis.selection.repeats).with_columns(axis=index)
        repeats = repeats.join(trials.select("trial", "side", "variant", "label"), on="trial", maintain_order="left")
        keys = [key for key in configuration_keys(repeats) if key not in (*chosen, *in_labels)]
        members = _split_by_label(
            split_by_keys(repeats, keys, "side", may_differ=is_system), axis, in_labels, may_pool=may_pool
        )
        frames.append(members.with_columns(match=pl.col("point").rank("dense") + match_count))
        match_count += members["point"].n_unique()
    members = concat_frames(frames).sort("match", "side", "row")
    members = members.with_columns(point=pl.struct("match", "side").rle_id().cast(pl.UInt32))

    if CONDITION + VARIANT in members and VARIANT not in chosen:
        members = members.with_columns(ordered_enum(_variant_of_match(members)).alias(CONDITION + VARIANT))

    keys = [key for key in sorted(naming_keys(members), key=is_workload) if key not in chosen]
    in_name = {key: (pl.col(CONDITION + key).min() == pl.col(CONDITION + key).max()).over("match") for key in keys}
    in_name |= {key: pl.col("side").is_in([side.value for side in Side if key in sides[side]]) for key in chosen}
    members = members.drop(column for column in members.columns if column.startswith(SPLIT))
    members = members.with_columns(flag.alias(SPLIT + key) for key, flag in in_name.items())
    frame = group_members(members)
    frame = frame.with_columns(
        *members.filter(pl.col("point").is_first_distinct()).select("match", "side", "axis"),
        match_name=short_names(frame, [key for key in keys if SPLIT + key in frame]),
        name=short_names(frame, [key for key in (*chosen, *keys) if SPLIT + key in frame]),
    )
    points = Points(frame, members, {})
    for index, axis in enumerate(axes):
        points = points.with_axis(axis, members.filter(axis=index))
    return Matching(points, keys)


def _split_by_label(members: pl.DataFrame, axis: Axis, keys: Sequence[str], *, may_pool: bool) -> pl.DataFrame:
    """Split each group by label, unless its labels only name repeats. `pooled_variants` says where they do."""
    if members["label"].n_unique() < 2:
        return without_copies(members, "point", "side").with_columns(pooled_variants=False)
    runs = without_copies(members, "point", "side")
    values = runs.select("point", "side", "label", value=axis.selection.values(axis.stat).gather(runs["repeat"]))
    is_pooled = is_in(runs["point"].filter(are_repeats(values, axis.metric) & may_pool), "point")
    varies = {key: pl.col(CONDITION + key).n_unique().over("point", "side") > 1 for key in keys}
    members = members.with_columns(
        (~is_pooled).alias(SPLIT + VARIANT),
        *((~is_pooled & varies[key]).alias(SPLIT + key) for key in keys),
        point=pl.struct("point", pl.when(~is_pooled).then("label")).rank("dense"),
    )
    members = without_copies(members, "point", "side")
    return members.with_columns(pooled_variants=pl.col("label").n_unique().over("point", "side") > 1)


def _variant_of_match(members: pl.DataFrame) -> pl.Series:
    """The variant that both sides of each member's match share: as they spell it, or else its words."""
    spelled, words = pl.col(CONDITION + VARIANT).cast(pl.String), pl.col("variant")
    is_whole = spelled.str.replace_all(r"[\W_]", "").str.to_lowercase() == words.str.replace_all(r"[\W_]", "")
    name = pl.when(is_whole.all().over("match")).then(spelled.first().over("match")).otherwise(words.replace("", None))
    return members.select(pl.when(words.n_unique().over("match") == 1).then(name)).to_series()


def conditions_of_matches(matches: pl.DataFrame) -> list[dict[str, str]]:
    return as_dicts(
        matches, SPLIT, [column.removeprefix(SPLIT) for column in matches.columns if column.startswith(SPLIT)]
    )


def differences(baseline: Points, candidate: Points, chosen: Collection[str]) -> Differences:
    """Each condition in which the sides differ, other than the `chosen` ones."""
    before, after = (
        {key: _join_values(distinct(side.frame[CONDITION + key])) for key in condition_keys(side.frame)}
        for side in (baseline, candidate)
    )
    keys = (key for key in {*before, *after} if before.get(key) != after.get(key))
    return {
        key: (before.get(key), after.get(key)) for key in sort_keys(keys) if splits_points(key) and key not in chosen
    }


def _join_values(values: Iterable[str]) -> str:
    return " and ".join(sorted(values, key=value_order))
