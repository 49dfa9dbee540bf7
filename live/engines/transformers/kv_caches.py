"""The kinds of KV cache that an arm can use."""

from dataclasses import dataclass
from typing import Any

import torch
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer, QuantizedCache, StaticCache

from ....schemas.specs.generation import KvCache


class WindowLayer(DynamicLayer):
    """Keeps only the first and the latest tokens. Tokens in one forward pass still attend to each other."""

    def __init__(self, first: int, latest: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.first, self.latest = first, latest

    def update(self, *states: Any, **options: Any) -> tuple[torch.Tensor, torch.Tensor]:
        keys_values = super().update(*states, **options)  # each [batch, heads, tokens, size]
        if keys_values[0].shape[-2] > self.first + self.latest:
            # Copy, because a slice would keep every token's memory alive.
            self.keys, self.values = (
                torch.cat([tensor[:, :, : self.first], tensor[:, :, -self.latest :]], -2) for tensor in keys_values
            )
        return keys_values


@dataclass(frozen=True)
class CachePolicy:
    kind: KvCache = "retained"
    window: int = 0
    keep_first: int = 0

    def create_cache(self, config: Any, capacity: int) -> Cache | None:
        """Return an empty cache for `capacity` tokens, or None if the policy is to recompute."""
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
