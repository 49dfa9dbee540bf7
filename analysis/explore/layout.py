"""Which conditions a table needs as columns, and which rows belong together when one condition is spread across."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from ...schemas.conditions import LOCATIONS, NUMBER, VARIANT, condition, is_workload
from ..points.names import MAIN_KEYS
from ..points.point_frame import join_names
from .configurations import NAME, UNSTATED, Configurations
from .file_names import SHOWN

MAX_STATED = 6  # values of a condition, for a sentence to say what goes with each


@dataclass(frozen=True)
class Layout:
    """The conditions other than those `across`, by their use."""

    identity: list[str]  # configurations that agree on these belong together, and differ in those `across`
    columns: list[str]  # the identity, and what else is worth showing beside it
    followers: dict[str, str]  # each only repeats another condition, so it is stated once
    loose: list[str]  # settings that differ between configurations that belong together

    @property
    def naming(self) -> list[str]:
        """The columns that a sentence needs to name a group."""
        return [key for key in self.columns if key in (*self.identity, VARIANT) or _must_match(key)]


def lay_out(rows: Configurations, across: Sequence[str] = ()) -> Layout:
    """Group the configurations so that no two of a group have the same values of the conditions `across`."""
    others = [key for key in rows.keys if key not in across]
    followers = {key: leader for key in others for leader in across if _goes_with(rows, key, leader)}
    identity = [key for key in others if key not in followers]
    if rows.distinct([*identity, *across]) < rows.frame.height:  # a failed run lacks a follower
        identity, followers = others, {}
    loose = []
    for key in sorted(identity, key=lambda key: (_must_match(key), rows.counts[key], -others.index(key))):
        rest = [other for other in identity if other != key]
        is_implied = rows.determine(rest, key)
        may_differ = bool(across) and not _must_match(key)
        if (is_implied or may_differ) and rows.distinct([*rest, *across]) == rows.frame.height:
            identity = rest
            loose += [] if is_implied else [key]
    columns = [key for key in others if key not in followers and key not in loose]
    loose += [key for key in columns if key not in identity and not rows.determine(identity, key)]
    columns = [key for key in columns if key not in loose]
    for key in sorted(columns, key=lambda key: (rows.counts[key], -others.index(key))):
        if leader := next((other for other in columns if other != key and _repeats(rows, key, other)), None):
            followers[key] = leader
            columns.remove(key)
    return Layout(identity, columns, followers, loose)


def follower_notes(rows: Configurations, layout: Layout) -> Iterator[str]:
    """Say what each condition without a column of its own is."""
    for key, leader in layout.followers.items():
        label, leader_label = condition(key).label, condition(leader).label
        if _is_part_of(rows, key, leader):
            yield f"{label} is in the value of {leader_label}."
            continue
        pairs = rows.frame.drop_nulls("point").select(SHOWN + key, SHOWN + leader).unique().sort(SHOWN + leader)
        groups = pairs.cast(pl.String).group_by(SHOWN + key, maintain_order=True).agg(SHOWN + leader)
        values = (
            f"{value or UNSTATED} for {', '.join(text or UNSTATED for text in leaders[:MAX_STATED])}"
            + (" and others" if len(leaders) > MAX_STATED else "")
            for value, leaders in groups.head(MAX_STATED).rows()
        )
        more = max(0, groups.height - MAX_STATED)
        yield f"{label} goes with {leader_label}: {join_names(values, MAX_STATED, more)}."


def differences(rows: Configurations, layout: Layout, across: Sequence[str]) -> list[str]:
    """The conditions that differ within a group, other than those `across` and other names for them."""
    followers = (
        key
        for key, leader in layout.followers.items()
        if leader in across and not is_one_to_one(rows, key, leader) and not _is_part_of(rows, key, leader)
    )
    return [*followers, *layout.loose]


def labels(keys: Sequence[str]) -> str:
    """`Model, Engine and Device`."""
    names = [condition(key).label for key in keys]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def is_one_to_one(rows: Configurations, key: str, other: str) -> bool:
    """Whether a condition is only another name for the other. Two pairs of names could be so by chance."""
    if condition(key).role == "system" and key != "arm":  # three models are never only names for three batch sizes
        return False
    if rows.counts[key] != rows.counts[other] or not rows.determine([other], key):
        return False
    return rows.counts[key] > 2 or all(map(NUMBER.fullmatch, rows.frame[SHOWN + key].drop_nulls().unique()))


def _must_match(key: str) -> bool:
    """Whether configurations that differ in this are never put side by side."""
    return condition(key).role in ("workload", "system") or condition(key).is_hardware


def _goes_with(rows: Configurations, key: str, leader: str) -> bool:
    """Whether a condition changes only with the one that is spread across, and so is a part of that change."""
    if rows.counts[key] > rows.counts[leader] or key == NAME:
        return False
    if is_workload(leader):
        is_related = is_workload(key) or condition(key).describes_traffic
        return rows.determine([leader], key) if is_related else is_one_to_one(rows, key, leader)
    if is_workload(key) or (key == "model" and leader not in (*MAIN_KEYS, VARIANT, *LOCATIONS)):
        return False
    if key == "model" and condition(leader).defines_quality and rows.counts[key] < rows.counts[leader]:
        return False  # a model with several quantizations of its own is not another model's quantization
    return rows.determine([leader], key)


def _repeats(rows: Configurations, key: str, leader: str) -> bool:
    """Whether a column adds nothing to the `leader`'s that a sentence could not say."""
    if rows.counts[key] > rows.counts[leader] or (is_workload(key) and not is_workload(leader)):
        return False
    is_brief = rows.counts[leader] <= MAX_STATED and key not in (*MAIN_KEYS, VARIANT, NAME)
    if is_workload(key) and rows.counts[leader] == rows.frame.height:  # the shapes of a short table are all needed
        is_brief = False
    return (is_brief or _is_part_of(rows, key, leader)) and rows.determine([leader], key)


def _is_part_of(rows: Configurations, key: str, leader: str) -> bool:
    """Whether each value is the leader's own, or a name within it."""
    pairs = rows.frame.select(part=SHOWN + key, whole=SHOWN + leader).unique().drop_nulls("part").cast(pl.String)
    part, whole = pl.col("part").str.to_lowercase(), pl.col("whole").str.to_lowercase()
    is_name = (part.str.len_chars() > 2) & part.cast(pl.Float64, strict=False).is_null()
    is_within = (part == whole) | (is_name & whole.str.contains(part, literal=True))
    return bool(pairs.select(is_within.fill_null(False).all()).item())
