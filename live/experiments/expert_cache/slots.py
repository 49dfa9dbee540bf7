"""Which expert is in which slot: the policies, and the best that any policy could have done."""

import math
import random
from collections.abc import Collection, Sequence
from itertools import islice

Expert = tuple[int, int]  # its layer, and its number there
OLDEST = 0.05


class Slots:
    def __init__(self, count: int, policy: str, seed: int) -> None:
        self.count, self.policy, self.random = count, policy, random.Random(seed)
        self.held: dict[Expert, int] = {}  # the least recently used comes first

    def admit(self, group: Sequence[Expert]) -> list[Expert]:
        """Give a slot to each of these experts, which are in use together. Gives those that must be read."""
        missing = [expert for expert in group if expert not in self.held]
        using = {expert: self.held.pop(expert) for expert in group if expert in self.held}  # out of a victim's reach
        for expert in missing:
            taken = len(self.held) + len(using)
            using[expert] = taken if taken < self.count else self.held.pop(self._victim())
        self.held |= {expert: using[expert] for expert in group}
        return missing

    def _victim(self) -> Expert:
        among = 1 if self.policy == "lru" else math.ceil(OLDEST * self.count)
        return self.random.choice(list(islice(self.held, among)))


def optimal_misses(groups: Sequence[Sequence[Expert]], counted: Collection[int], count: int) -> int:
    """The fewest misses in the `counted` groups that `count` slots allow: Belady's rule, evicting the latest needed.

    An expert whose next use is not counted is read again for nothing, so it goes first.
    """
    upcoming: dict[Expert, float] = {}
    next_uses = []
    for index in reversed(range(len(groups))):
        next_uses.append({expert: upcoming.get(expert, math.inf) for expert in groups[index]})
        upcoming |= dict.fromkeys(groups[index], index if index in counted else math.inf)
    held: dict[Expert, float] = {}
    misses = 0
    for index, group in enumerate(reversed(next_uses)):
        absent = [expert for expert in group if held.pop(expert, None) is None]
        misses += len(absent) * (index in counted)
        if len(held) + len(group) > count:
            held = {expert: held[expert] for expert in sorted(held, key=held.__getitem__)[: count - len(group)]}
        held |= group
    return misses
