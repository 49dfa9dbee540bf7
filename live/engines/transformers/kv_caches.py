"""The kinds of KV cache."""

from dataclasses import dataclass
from typing import Any

import torch
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer, QuantizedCache, StaticCache


class WindowLayer(DynamicLayer):
    """Keeps the first and the latest tokens. Those that arrive together still all see one another."""

    def __init__(self, first: int, latest: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.first, self.latest = first, latest

    def update(self, *states: Any, **options: Any) -> tuple[torch.Tensor, torch.Tensor]:
        seen = super().update(*states, **options)  # each [batch, heads, tokens, size]
        if seen[0].shape[-2] > self.first + self.latest:
            # A copy, since a slice would keep every token's memory.
            self.keys, self.values = (torch.cat([x[:, :, : self.first], x[:, :, -self.latest :]], -2) for x in seen)
        return seen


@dataclass(frozen=True)
class Policy:
    kind: str = "retained"
    window: int = 0
    keep_first: int = 0

    def new(self, config: Any, capacity: int) -> Cache | None:
        """An empty cache for `capacity` tokens, or None if nothing is kept."""
        if self.kind == "recompute":
            return None
        if self.kind == "static":
            return StaticCache(config, max_cache_len=capacity)
        if self.kind == "quantized":
            return QuantizedCache("fp8", config)
        cache = DynamicCache(config=config, offloading=self.kind == "offloaded")
        if self.kind == "window":
            if any(type(layer) is not DynamicLayer for layer in cache.layers):
                raise ValueError("it needs a model whose layers all have full attention")
            cache.layers = [WindowLayer(self.keep_first, self.window) for _ in cache.layers]
        return cache
