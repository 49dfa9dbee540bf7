"""The planner cache: a bounded table of facts, in host memory."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

CODE_WIDTH = 128  # a slot's vector is four codes of this width, in the order of its ids
ENTITY, RELATION, VALUE, METADATA = range(4)
STATE = "state"  # the metadata of a true fact; training also uses "rumour"


@dataclass(frozen=True)
class Fact:
    entity: str
    relation: int
    value: int  # a token id
    metadata: str = STATE

    @property
    def ids(self) -> list[int]:
        return [name_id(self.entity), self.relation, self.value, name_id(self.metadata)]

    @property
    def vector(self) -> Tensor:
        return torch.cat(
            [name_code(name) for name in (self.entity, f"#{self.relation}", f"={self.value}", self.metadata)]
        )


def name_id(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])


@lru_cache(4096)
def name_code(name: str) -> Tensor:
    """Hash a whole name to a unit vector. Hashing its parts would give similar names similar codes."""
    digest = hashlib.shake_256(name.encode()).digest(CODE_WIDTH)
    return torch.nn.functional.normalize(torch.tensor(list(digest), dtype=torch.float32) - 127.5, dim=0)


class Table:
    """Each slot is 2,048 bytes of vector and 53 of bookkeeping."""

    def __init__(self, slots: int) -> None:
        self.vectors = torch.zeros(slots, 4 * CODE_WIDTH)
        self.ids = torch.zeros(slots, 4, dtype=torch.int64)
        self.valid, self.current, self.permanent = (torch.zeros(slots, dtype=torch.bool) for _ in range(3))
        self.confidence, self.importance = (torch.zeros(slots) for _ in range(2))
        self.clock = torch.zeros(slots, dtype=torch.int64)
        self.kind, self.source = (torch.zeros(slots, dtype=torch.uint8) for _ in range(2))  # only their size counts

    def write(
        self, fact: Fact, *, importance: float = 0.5, confidence: float = 1, permanent: bool = False
    ) -> int | None:
        """Store a fact and return its slot, or None if every slot holds another permanent fact.

        A fact replaces one with the same entity and relation. A full table evicts its least important, then oldest,
        fact.
        """
        ids = torch.tensor(fact.ids)
        same_key = self.valid & (self.ids[:, :VALUE] == ids[:VALUE]).all(1)
        if same_key.any():
            slot = _first_true(same_key)
            importance = max(importance, self.importance[slot].item())
            permanent = permanent or bool(self.permanent[slot])
        elif not self.valid.all():
            slot = _first_true(~self.valid)
        elif not self.permanent.all():
            least_important = ~self.permanent & (self.importance == self.importance[~self.permanent].min())
            slot = _first_true(least_important & (self.clock == self.clock[least_important].min()))
        else:
            return None
        self.vectors[slot], self.ids[slot], self.clock[slot] = fact.vector, ids, self.clock.max() + 1
        self.valid[slot], self.current[slot], self.permanent[slot] = True, True, permanent
        self.confidence[slot], self.importance[slot] = confidence, importance
        return slot

    def features(self, names: Tensor, relations: Tensor) -> Tensor:
        """Return the router's inputs, [queries, slots, 4], from name codes and each relation's probability."""
        columns = (
            names @ self.vectors[:, :CODE_WIDTH].T,
            relations[:, self.ids[:, RELATION]],
            (self.ids[:, METADATA] == name_id(STATE)).float(),
            self.current.float(),
        )
        return torch.stack(torch.broadcast_tensors(*columns), -1)


def _first_true(mask: Tensor) -> int:
    return int(mask.nonzero()[0])
