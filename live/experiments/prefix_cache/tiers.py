"""A store of KV prefixes in two tiers, each with a budget in bytes. An entry is in one tier at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ....schemas.specs.prefix_cache import Eviction
from ...engines.transformers.devices import Device
from ...engines.transformers.prefixes import Prefix, can_crop


@dataclass
class Tier:
    name: str
    budget: int
    entries: list[Prefix] = field(default_factory=list)  # the least recently used first

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries)


@dataclass
class StoreMetrics:
    """The store's peak sizes and traffic over some requests. Each field is named after its metric."""

    device_cache_bytes: int
    host_cache_bytes: int
    spill_bytes: int = 0
    spill_time: float = 0
    restore_bytes: int = 0
    restore_time: float = 0
    evictions: int = 0


class PrefixStore:
    """Evicts before it inserts, so no budget is ever exceeded. The current request's cache is in neither tier."""

    def __init__(self, device: Device, device_budget: int, host_budget: int, eviction: Eviction) -> None:
        self.device = device
        self.victim_index = {"lru": 0, "mru": -1}[eviction]
        self.device_tier = Tier("device", device_budget)
        self.host_tier = Tier("host", host_budget)
        self.metrics = StoreMetrics(0, 0)
        self.served_from = "none"  # the tier of the latest `find`

    def take_metrics(self) -> StoreMetrics:
        """Return the metrics since the last call, and reset them."""
        taken, self.metrics = self.metrics, StoreMetrics(self.device_tier.size, self.host_tier.size)
        return taken

    def find(self, prompt: Sequence[int]) -> Prefix | None:
        """Return the longest stored prefix of the prompt, on the device. On a tie, the device tier wins."""
        matches = (
            (entry.reusable_length(prompt), tier, entry)
            for tier in (self.device_tier, self.host_tier)
            for entry in tier.entries
        )
        best = max(matches, key=lambda match: match[0], default=None)
        self.served_from = "none"
        if not best or not best[0]:
            return None
        count, tier, entry = best
        self.served_from = tier.name
        if count == len(entry.ids):  # a partial match, such as a shared prefix, does not count as a use
            tier.entries.remove(entry)
            tier.entries.append(entry)
        if tier is self.device_tier:
            return entry.crop(count)
        start = self.device.now()
        restored = (entry.crop(count) if can_crop(entry.cache) else entry).copy(self._to_device)
        self.metrics.restore_time += self.device.now() - start
        self.metrics.restore_bytes += restored.size
        return restored

    def put(self, prefix: Prefix) -> None:
        """Store a prefix that is on the device, replacing any entry with the same tokens."""
        for tier in (self.device_tier, self.host_tier):
            tier.entries = [entry for entry in tier.entries if entry.ids != prefix.ids]
        if prefix.size > self.device_tier.budget:
            self._spill(prefix)
            return
        while self.device_tier.size + prefix.size > self.device_tier.budget:
            self._spill(self.device_tier.entries.pop(self.victim_index))
        self.device_tier.entries.append(prefix)
        self.metrics.device_cache_bytes = max(self.metrics.device_cache_bytes, self.device_tier.size)

    def _spill(self, prefix: Prefix) -> None:
        if prefix.size > self.host_tier.budget:
            self.metrics.evictions += 1
            return
        while self.host_tier.size + prefix.size > self.host_tier.budget:
            self.host_tier.entries.pop(self.victim_index)
            self.metrics.evictions += 1
        start = self.device.now()
        spilled = prefix.copy(self._to_host)
        self.metrics.spill_time += self.device.now() - start
        self.metrics.spill_bytes += spilled.size
        self.host_tier.entries.append(spilled)
        self.metrics.host_cache_bytes = max(self.metrics.host_cache_bytes, self.host_tier.size)

    def _to_host(self, tensor: Tensor) -> Tensor:
        pinned = self.device.kind == "cuda"
        return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=pinned).copy_(tensor, non_blocking=pinned)

    def _to_device(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device.torch_device, copy=True, non_blocking=self.device.kind == "cuda")
