"""The trained parts: the router, and the gated layer that translates a slot into the model's hidden state."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .facts import RELATIONS
from .table import PART, Table

CLOSED = -4.0  # the gate's first bias


@dataclass(frozen=True)
class Route:
    slot: Tensor  # [queries]: the best, whether accepted or not
    accepted: Tensor


class Planner(nn.Module):
    """In fp32, whatever the model is in. The router stays in host memory, beside the table."""

    centre: Tensor
    spread: Tensor
    reach: Tensor
    threshold: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.name_head = nn.Linear(width, PART)
        self.relation_head = nn.Linear(width, RELATIONS + 1)  # the last is "no question"
        self.router = nn.Linear(4, 1)
        self.translation = nn.Sequential(nn.Linear(4 * PART, 256), nn.GELU(), nn.Linear(256, width))
        self.gate = nn.Linear(width, 1)
        nn.init.zeros_(self.gate.weight)
        nn.init.constant_(self.gate.bias, CLOSED)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("reach", torch.ones(()))  # the usual length of a hidden state
        self.register_buffer("threshold", torch.zeros(()))

    def placed(self, where: torch.device) -> "Planner":
        self.to(where).router.cpu()
        return self

    def standard(self, hidden: Tensor) -> Tensor:
        return (nn.functional.normalize(hidden.float(), dim=-1) - self.centre) / self.spread

    def route(self, hidden: Tensor, table: Table, names: Tensor | None) -> Route:
        """`names` are the entities' codes, if the caller gives them. Otherwise they come from the hidden states."""
        seen = self.standard(hidden)
        if names is None:
            names = nn.functional.normalize(self.name_head(seen), dim=-1).cpu()
        scores = self.router(table.features(names, self.relation_head(seen).softmax(-1).cpu()))[..., 0]
        best, slot = scores.masked_fill(~table.valid, -torch.inf).max(1)
        return Route(slot, best > self.threshold.cpu())

    def translate(self, vectors: Tensor) -> Tensor:
        translated: Tensor = self.translation(vectors * PART**0.5)
        return translated

    def add(self, hidden: Tensor, vectors: Tensor) -> Tensor:
        opening: Tensor = self.gate(self.standard(hidden)).sigmoid()
        return hidden + (opening * self.reach * self.translate(vectors)).to(hidden.dtype)

    def inject(self, hidden: Tensor, table: Table, names: Tensor | None) -> tuple[Tensor, Route]:
        """[queries, width]. A rejected row is passed on as it came, bit for bit."""
        route = self.route(hidden, table, names)
        added = self.add(hidden, table.vectors[route.slot].to(hidden.device))
        return torch.where(route.accepted[:, None].to(hidden.device), added, hidden), route
