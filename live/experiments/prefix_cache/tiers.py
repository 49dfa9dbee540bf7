"""A store of KV prefixes in two tiers, each with a budget in bytes. An entry is in one tier at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ....schemas.specs.prefix_cache import Eviction
from ...engines.transformers.devices import Device
from ...engines.transformers.prefixes import Prefix, can_cut


@dataclass
class Tier:
    name: str
    budget: int
    entries: list[Prefix] = field(default_factory=list)  # the least recently used first

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries)


@dataclass
class Traffic:
    """What the store did over some requests. The fields are metrics."""

    device_cache_bytes: int
    host_cache_bytes: int
    spill_bytes: int = 0
    spill_time: float = 0
    restore_bytes: int = 0
    restore_time: float = 0
    evictions: int = 0


class Store:
    """Room is made before an entry arrives. The cache of the request being answered is in neither tier."""

    def __init__(self, device: Device, device_budget: int, host_budget: int, eviction: Eviction) -> None:
        self.device, self.victim = device, {"lru": 0, "mru": -1}[eviction]
        self.near, self.far = Tier("device", device_budget), Tier("host", host_budget)
        self.traffic = Traffic(0, 0)
        self.served_from = "none"  # the tier of the latest `find`

    def take_traffic(self) -> Traffic:
        """The traffic since it was last taken."""
        taken, self.traffic = self.traffic, Traffic(self.near.size, self.far.size)
        return taken

    def find(self, prompt: Sequence[int]) -> Prefix | None:
        """The longest stored prefix of the prompt, on the device, for the caller to use up. The device wins a tie."""
        offers = ((entry.serves(prompt), tier, entry) for tier in (self.near, self.far) for entry in tier.entries)
        best = max(offers, key=lambda offer: offer[0], default=None)
        self.served_from = "none"
        if not best or not best[0]:
            return None
        count, tier, entry = best
        self.served_from = tier.name
        if count == len(entry.ids):  # lending an opening that others have too does not make an entry recent
            tier.entries.remove(entry)
            tier.entries.append(entry)
        if tier is self.near:
            return entry.cut(count)
        start = self.device.now()
        restored = (entry.cut(count) if can_cut(entry.cache) else entry).copy(self._to_device)
        self.traffic.restore_time += self.device.now() - start
        self.traffic.restore_bytes += restored.size
        return restored

    def put(self, prefix: Prefix) -> None:
        """Keep a prefix that is on the device, in place of any entry with the same tokens."""
        for tier in (self.near, self.far):
            tier.entries = [entry for entry in tier.entries if entry.ids != prefix.ids]
        if prefix.size > self.near.budget:
            self._spill(prefix)
            return
        while self.near.size + prefix.size > self.near.budget:
            self._spill(self.near.entries.pop(self.victim))
        self.near.entries.append(prefix)
        self.traffic.device_cache_bytes = max(self.traffic.device_cache_bytes, self.near.size)

    def _spill(self, prefix: Prefix) -> None:
        if prefix.size > self.far.budget:
            self.traffic.evictions += 1
            return
        while self.far.size + prefix.size > self.far.budget:
            self.far.entries.pop(self.victim)
            self.traffic.evictions += 1
        start = self.device.now()
        spilled = prefix.copy(self._to_host)
        self.traffic.spill_time += self.device.now() - start
        self.traffic.spill_bytes += spilled.size
        self.far.entries.append(spilled)
        self.traffic.host_cache_bytes = max(self.traffic.host_cache_bytes, self.far.size)

    def _to_host(self, tensor: Tensor) -> Tensor:
        pinned = self.device.kind == "cuda"
        return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=pinned).copy_(tensor, non_blocking=pinned)

    def _to_device(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device.torch_device, copy=True, non_blocking=self.device.kind == "cuda")
