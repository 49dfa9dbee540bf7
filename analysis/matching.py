"""Matching: which of the baseline's repeats stand against which of the candidate's."""

from collections.abc import Collection
from dataclasses import dataclass

from ..schemas.conditions import PLACES, in_order, is_system, tells_apart, value_order
from .repeats import Repeat, stated_by
from .split import split

SIDES = ("baseline", "candidate")


@dataclass(frozen=True)
class Match:
    conditions: dict[str, str]  # those that split it off
    baseline: list[Repeat]
    candidate: list[Repeat]

    @property
    def sides(self) -> tuple[list[Repeat], list[Repeat]]:
        return self.baseline, self.candidate


def match(baseline: list[Repeat], candidate: list[Repeat], chosen: Collection[str]) -> list[Match]:
    """Split the sides together as if they were two metrics, ignoring the chosen conditions. A side may end empty."""
    matches = [Match({}, baseline, candidate)]
    for key in in_order(key for key in stated_by(baseline + candidate) if tells_apart(key) and key not in chosen):
        matches = [part for whole in matches for part in _divide(whole, key)]
    return matches


def differences(
    baseline: list[Repeat], candidate: list[Repeat], chosen: Collection[str]
) -> dict[str, tuple[str | None, str | None]]:
    """Each other condition in which the sides differ, with its value on each; None where a side does not state it."""
    ours, theirs = stated_by(baseline), stated_by(candidate)

    def spelled(values: Collection[str]) -> str | None:
        return " and ".join(sorted(values, key=value_order)) or None

    return {
        key: (spelled(ours.get(key, ())), spelled(theirs.get(key, ())))
        for key in in_order([*ours, *theirs])
        if tells_apart(key) and key not in chosen and ours.get(key) != theirs.get(key)
    }


def _divide(whole: Match, key: str) -> list[Match]:
    values = [{repeat.conditions.get(key) for repeat in side} for side in whole.sides]
    if len(values[0] | values[1]) < 2:
        return [whole]
    one_a_side = is_system(key) and all(len(side - {None}) <= 1 for side in values)
    stand_ins: dict[Repeat, Repeat] = {}
    for name, side in zip(SIDES, whole.sides, strict=True):
        for repeat in side:
            conditions = {other: repeat.conditions[other] for other in (*PLACES, key) if other in repeat.conditions}
            if one_a_side and key in conditions:  # it is listed with the pair, so only silence about it can split
                conditions[key] = ""
            stand_ins[Repeat(repeat.trial, name, conditions)] = repeat
    return [
        Match(whole.conditions | label, *([stand_ins[one] for one in part if one.metric == name] for name in SIDES))
        for label, part in split(list(stand_ins), [key])
    ]
