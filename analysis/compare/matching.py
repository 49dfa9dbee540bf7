"""Matching: which of the baseline's repeats stand against which of the candidate's."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import polars as pl

from ...schemas.conditions import is_system, is_workload, sort_keys, splits_points, value_order
from ...schemas.tables import CONDITION, concat_frames, condition_keys, is_in
from ..points.aggregation import Axis
from ..points.split import SPLIT, drop_workload_keys, label_conditions, split_by_keys
from ..points.table import Point, Points, describe_rows, group_members

SIDES = ("baseline", "candidate")

Side = Mapping[str, str]  # the conditions that its trials state


def match(axes: Sequence[Axis], sides: Sequence[Side], candidates: pl.Series) -> tuple[Points, list[str]]:
    """Split the sides together as if they were two metrics, ignoring the chosen conditions.

    Match n has the points 2n and 2n + 1, of which one may be absent. Each is of the one `axis` whose place it names.
    Also gives the conditions that tell matches apart.
    """
    if not axes:
        nothing = pl.DataFrame(schema={"point": pl.UInt32, "axis": pl.Int32, "repeat": pl.UInt32, "name": pl.String})
        return Points(nothing, nothing, {}), []
    chosen, frames, matches = list(dict.fromkeys(key for side in sides for key in side)), [], 0
    for place, axis in enumerate(axes):
        repeats = drop_workload_keys(axis.selection.repeats).with_columns(
            side=is_in(candidates).cast(pl.UInt32), axis=place
        )
        keys = [key for key in condition_keys(repeats) if splits_points(key) and key not in chosen]
        members = split_by_keys(repeats, keys, "side", lenient=is_system)
        frames.append(members.with_columns(match=pl.col("point").rank("dense") + matches))
        matches += members["point"].n_unique()
    members = concat_frames(frames).with_columns(point=2 * pl.col("match") + pl.col("side")).sort("point", "row")
    flags = [column for column in members.columns if column.startswith(SPLIT)]
    keys = [key for key in sorted(label_conditions(members), key=is_workload) if key not in chosen]
    agreed = {key: (pl.col(CONDITION + key).min() == pl.col(CONDITION + key).max()).over("match") for key in keys}
    agreed |= {key: pl.col("side").is_in([i for i, side in enumerate(sides) if key in side]) for key in chosen}
    members = members.drop(flags).with_columns(flag.alias(SPLIT + key) for key, flag in agreed.items())
    frame = group_members(members)
    names = describe_rows(frame, [key for key in (*chosen, *keys) if SPLIT + key in frame], SPLIT)
    points = Points(
        frame.with_columns(name=names, axis=members.filter(pl.col("point").is_first_distinct())["axis"]), members, {}
    )
    for place, axis in enumerate(axes):
        points = points.measured(axis, members.filter(axis=place))
    return points, keys


def differences(
    baseline: Iterable[Point], candidate: Iterable[Point], chosen: Collection[str]
) -> dict[str, tuple[str | None, str | None]]:
    """Each other condition in which the sides differ, with its value on each; None where a side does not state it."""
    values: dict[str, tuple[set[str], set[str]]] = {}
    for side, points in enumerate((baseline, candidate)):
        for point in points:
            for key, value in point.shared.items():
                values.setdefault(key, (set(), set()))[side].add(value)

    def spelled(mine: set[str]) -> str | None:
        return " and ".join(sorted(mine, key=value_order)) or None

    apart = (
        key for key, (ours, theirs) in values.items() if ours != theirs and splits_points(key) and key not in chosen
    )
    return {key: (spelled(values[key][0]), spelled(values[key][1])) for key in sort_keys(apart)}
