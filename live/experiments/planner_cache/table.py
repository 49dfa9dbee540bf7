"""The planner cache: a bounded table of facts, in host memory."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

PART = 128  # a slot's vector is four codes of this width, in the order of its ids
ENTITY, RELATION, VALUE, METADATA = range(4)
STATE = "state"  # the metadata of a fact that holds, as against a rumour


@dataclass(frozen=True)
class Fact:
    entity: str
    relation: int
    value: int  # a token id
    metadata: str = STATE

    @property
    def ids(self) -> list[int]:
        return [identity(self.entity), self.relation, self.value, identity(self.metadata)]

    @property
    def vector(self) -> Tensor:
        return torch.cat([code(name) for name in (self.entity, f"#{self.relation}", f"={self.value}", self.metadata)])


def identity(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])


@lru_cache(4096)
def code(name: str) -> Tensor:
    """A unit vector from the whole name. Hashing its parts would let a similar name pass for it."""
    digest = hashlib.shake_256(name.encode()).digest(PART)
    return torch.nn.functional.normalize(torch.tensor(list(digest), dtype=torch.float32) - 127.5, dim=0)


class Table:
    """Each slot is 2,048 bytes of vector and 53 of bookkeeping."""

    def __init__(self, slots: int) -> None:
        self.vectors = torch.zeros(slots, 4 * PART)
        self.ids = torch.zeros(slots, 4, dtype=torch.int64)
        self.valid, self.current, self.permanent = (torch.zeros(slots, dtype=torch.bool) for _ in range(3))
        self.confidence, self.importance = (torch.zeros(slots) for _ in range(2))
        self.clock = torch.zeros(slots, dtype=torch.int64)
        self.kind, self.source = (torch.zeros(slots, dtype=torch.uint8) for _ in range(2))  # for the writer's use

    def write(
        self, fact: Fact, *, importance: float = 0.5, confidence: float = 1, permanent: bool = False
    ) -> int | None:
        """Gives the fact's slot, or None if every slot holds another fact for good."""
        ids = torch.tensor(fact.ids)
        same = self.valid & (self.ids[:, :VALUE] == ids[:VALUE]).all(1)
        if same.any():
            slot = _first(same)
            importance, permanent = (
                max(importance, self.importance[slot].item()),
                permanent or bool(self.permanent[slot]),
            )
        elif not self.valid.all():
            slot = _first(~self.valid)
        elif not self.permanent.all():
            least = ~self.permanent & (self.importance == self.importance[~self.permanent].min())
            slot = _first(least & (self.clock == self.clock[least].min()))
        else:
            return None
        self.vectors[slot], self.ids[slot], self.clock[slot] = fact.vector, ids, self.clock.max() + 1
        self.valid[slot], self.current[slot], self.permanent[slot] = True, True, permanent
        self.confidence[slot], self.importance[slot] = confidence, importance
        return slot

    def features(self, names: Tensor, relations: Tensor) -> Tensor:
        """What the router sees, [queries, slots, 4], given name codes and the probability of each relation."""
        columns = (
            names @ self.vectors[:, :PART].T,
            relations[:, self.ids[:, RELATION]],
            (self.ids[:, METADATA] == identity(STATE)).float(),
            self.current.float(),
        )
        return torch.stack(torch.broadcast_tensors(*columns), -1)


def _first(chosen: Tensor) -> int:
    return int(chosen.nonzero()[0])
