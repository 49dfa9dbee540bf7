"""Assigns experts to cache slots under an eviction policy, and computes the optimal policy's misses."""

import math
import random
from collections.abc import Collection, Sequence
from itertools import islice

Expert = tuple[int, int]  # (layer, index within the layer)
OLDEST_FRACTION = 0.05  # `random oldest` evicts from this share of the slots


class Slots:
    def __init__(self, count: int, policy: str, seed: int) -> None:
        self.count = count
        self.policy = policy
        self.random = random.Random(seed)
        self.resident: dict[Expert, int] = {}  # each expert's slot, least recently used first

    def admit(self, group: Sequence[Expert]) -> list[Expert]:
        """Give a slot to each of a group of experts that are used together. Return those that must be read."""
        missing = [expert for expert in group if expert not in self.resident]
        # Experts in use leave `resident` until the end, so that none of them can be evicted.
        in_use = {expert: self.resident.pop(expert) for expert in group if expert in self.resident}
        for expert in missing:
            filled = len(self.resident) + len(in_use)
            in_use[expert] = filled if filled < self.count else self.resident.pop(self._victim())
        self.resident |= {expert: in_use[expert] for expert in group}
        return missing

    def _victim(self) -> Expert:
        candidates = 1 if self.policy == "lru" else math.ceil(OLDEST_FRACTION * self.count)
        return self.random.choice(list(islice(self.resident, candidates)))


def optimal_misses(groups: Sequence[Sequence[Expert]], counted: Collection[int], count: int) -> int:
    """Return the fewest misses that `count` slots allow in the groups whose indexes are in `counted`.

    This is Belady's rule: evict the expert whose next use is furthest away. An expert whose next use is not counted can
    be read again at no cost, so it is evicted first.
    """
    upcoming: dict[Expert, float] = {}
    next_uses = []
    for index in reversed(range(len(groups))):
        next_uses.append({expert: upcoming.get(expert, math.inf) for expert in groups[index]})
        upcoming |= dict.fromkeys(groups[index], index if index in counted else math.inf)
    resident: dict[Expert, float] = {}
    misses = 0
    for index, group in enumerate(reversed(next_uses)):
        absent = [expert for expert in group if resident.pop(expert, None) is None]
        if index in counted:
            misses += len(absent)
        if len(resident) + len(group) > count:
            resident = {
                expert: resident[expert] for expert in sorted(resident, key=resident.__getitem__)[: count - len(group)]
            }
        resident |= group
    return misses
