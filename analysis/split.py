"""Splitting: which repeats, of which metrics, belong to the same point."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..schemas.conditions import SYSTEM, is_system, is_workload, tells_apart, value_order
from ..schemas.metrics import WORKLOAD_FREE
from .repeats import Repeat, stated_by

Group = tuple[dict[str, str], list[Repeat]]  # the conditions that split it off, and its repeats


def split(repeats: list[Repeat], keys: Sequence[str]) -> list[Group]:
    """Go through the keys, splitting a group wherever its trials state different values."""
    repeats = [_unloaded(repeat) if repeat.metric in WORKLOAD_FREE else repeat for repeat in repeats]
    groups: list[Group] = [({}, repeats)] if repeats else []
    for key in keys:
        groups = [part for group in groups for part in _divide(group, key)]
    groups = _without_leftovers([part for group in groups for part in _related(group)])
    # Two workloads with a model each are not split by model, but their labels must still name it.
    used = {key for label, _ in groups for key in label}
    used |= {key for key, values in stated_by(repeats).items() if key in SYSTEM and len(values) > 1}
    return [_labelled(group, [key for key in keys if key in used]) for group in groups]


def _unloaded(repeat: Repeat) -> Repeat:
    """A model's size is no different in a prefill test, so it must not split a point or name its workload."""
    return replace(repeat, conditions={key: value for key, value in repeat.conditions.items() if not is_workload(key)})


def _labelled(group: Group, keys: list[str]) -> Group:
    label, repeats = group
    values = stated_by(repeats)
    named = (key for key in keys if key in label or (key in SYSTEM and len(values.get(key, ())) == 1))
    return {key: min(values[key]) for key in named}, repeats


def _divide(group: Group, key: str) -> list[Group]:
    label, repeats = group
    parts: dict[str, list[Repeat]] = {}
    lacking = []
    for repeat in repeats:
        if key in repeat.conditions:
            parts.setdefault(repeat.conditions[key], []).append(repeat)
        else:
            lacking.append(repeat)
    # Within one file, silence is a statement: a baseline beside its variant. Across files it may be a terser tool.
    speaking = {_origin(repeat) for part in parts.values() for repeat in part}
    if len(parts) < 2 and not any(_origin(repeat) in speaking for repeat in lacking):
        return [group]
    stating = {name for name, _, _ in speaking}
    joining = [repeat for repeat in lacking if repeat.metric not in stating]  # one tool's speed, another's perplexity
    apart = [repeat for repeat in lacking if repeat.metric in stating]
    groups = [(label | {key: value}, parts[value] + joining) for value in sorted(parts, key=value_order)]
    return [*groups, (label, apart + joining)] if apart else groups


def _origin(repeat: Repeat) -> tuple[str, str, str]:
    return repeat.metric, repeat.conditions["study"], repeat.conditions["source"]


def _related(group: Group) -> Iterator[Group]:
    """Undo a join of strangers: metrics whose trials each say what ran, but have no condition in common."""
    label, repeats = group
    by_metric: dict[str, list[Repeat]] = {}
    for repeat in repeats:
        by_metric.setdefault(repeat.metric, []).append(repeat)
    clusters: list[list[Repeat]] = []
    for mine in by_metric.values():
        if home := next((cluster for cluster in clusters if _may_join(cluster, mine)), None):
            home += mine
        else:
            clusters.append(mine)
    for cluster in clusters:
        keys = stated_by(cluster)
        yield {key: value for key, value in label.items() if key in keys}, cluster


def _may_join(first: list[Repeat], second: list[Repeat]) -> bool:
    ours, theirs = stated_by(first).keys(), stated_by(second).keys()
    anonymous = not any(map(is_system, ours)) or not any(map(is_system, theirs))
    return anonymous or any(map(tells_apart, ours & theirs))


def _without_leftovers(groups: list[Group]) -> list[Group]:
    """A repeat that joined every part may be alone in some. Drop each group that a fuller one contains."""
    homes: dict[Repeat, list[set[Repeat]]] = {}
    kept = set()
    for index in sorted(range(len(groups)), key=lambda index: -len(groups[index][1])):
        members = set(groups[index][1])
        if not any(members <= home for home in min((homes.get(repeat, []) for repeat in members), key=len)):
            kept.add(index)
            for repeat in members:
                homes.setdefault(repeat, []).append(members)
    return [group for index, group in enumerate(groups) if index in kept]
