"""The trained parts: the router, and the gated layer that translates a slot into the model's hidden state."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .fact_table import CODE_WIDTH, Table
from .facts import RELATIONS

INITIAL_GATE_BIAS = -4.0  # nearly closed


@dataclass(frozen=True)
class Route:
    slot: Tensor  # [queries]: the best-scoring slot, whether accepted or not
    accepted: Tensor


class Planner(nn.Module):
    """Always in fp32, whatever the model's dtype. The router stays in host memory, with the table."""

    # Buffer and submodule names are the keys of saved planners.
    centre: Tensor  # the mean of the normalised hidden states
    spread: Tensor  # their standard deviation
    reach: Tensor  # the median norm of a hidden state
    threshold: Tensor  # the router's score above which a route is accepted

    def __init__(self, width: int) -> None:
        super().__init__()
        self.name_head = nn.Linear(width, CODE_WIDTH)
        self.relation_head = nn.Linear(width, RELATIONS + 1)  # the last is "no question"
        self.router = nn.Linear(4, 1)
        self.translation = nn.Sequential(nn.Linear(4 * CODE_WIDTH, 256), nn.GELU(), nn.Linear(256, width))
        self.gate = nn.Linear(width, 1)
        nn.init.zeros_(self.gate.weight)
        nn.init.constant_(self.gate.bias, INITIAL_GATE_BIAS)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("reach", torch.ones(()))
        self.register_buffer("threshold", torch.zeros(()))

    def to_device(self, device: torch.device) -> "Planner":
        self.to(device).router.cpu()
        return self

    def standardize(self, hidden: Tensor) -> Tensor:
        return (nn.functional.normalize(hidden.float(), dim=-1) - self.centre) / self.spread

    def route(self, hidden: Tensor, table: Table, names: Tensor | None) -> Route:
        """Choose a slot for each query. `names` are the entities' codes; if None, they are predicted from `hidden`."""
        standardized = self.standardize(hidden)
        if names is None:
            names = nn.functional.normalize(self.name_head(standardized), dim=-1).cpu()
        scores = self.router(table.features(names, self.relation_head(standardized).softmax(-1).cpu()))[..., 0]
        best, slot = scores.masked_fill(~table.valid, -torch.inf).max(1)
        return Route(slot, best > self.threshold.cpu())

    def translate(self, vectors: Tensor) -> Tensor:
        translated: Tensor = self.translation(vectors * CODE_WIDTH**0.5)
        return translated

    def add(self, hidden: Tensor, vectors: Tensor) -> Tensor:
        gate: Tensor = self.gate(self.standardize(hidden)).sigmoid()
        return hidden + (gate * self.reach * self.translate(vectors)).to(hidden.dtype)

    def inject(self, hidden: Tensor, table: Table, names: Tensor | None) -> tuple[Tensor, Route]:
        """Add the routed fact to each row of [queries, width]. A row whose route is rejected stays bit-identical."""
        route = self.route(hidden, table, names)
        injected = self.add(hidden, table.vectors[route.slot].to(hidden.device))
        return torch.where(route.accepted[:, None].to(hidden.device), injected, hidden), route
