"""The kinds of KV cache that an arm can use."""

from dataclasses import dataclass
from typing import Any

import torch
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer, StaticCache

from ....schemas.specs.generation import KvCache

FP8 = torch.float8_e4m3fn
FP8_MAX = torch.finfo(FP8).max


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


class Fp8Layer(DynamicLayer):
    """Keeps keys and values in fp8, each with one scale, which the first tokens set."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.scales: list[torch.Tensor] = []

    def update(self, *states: Any, **options: Any) -> tuple[torch.Tensor, torch.Tensor]:
        keys, values = states[:2]
        is_first = not self.scales
        if is_first:
            largest = (tensor.abs().amax().float() for tensor in (keys, values))
            self.scales = [(value / FP8_MAX).clamp(min=torch.finfo(torch.float32).tiny) for value in largest]
        key_scale, value_scale = self.scales
        all_keys, all_values = super().update(_to_fp8(keys, key_scale), _to_fp8(values, value_scale))
        if is_first:
            return keys, values
        return (all_keys.float() * key_scale).to(keys.dtype), (all_values.float() * value_scale).to(values.dtype)


def _to_fp8(states: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    """Later tokens may exceed the scale. e4m3 has no infinity, so on CUDA an unclamped cast would give NaN."""
    return (states.float() / scale).clamp_(-FP8_MAX, FP8_MAX).to(FP8)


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
        cache = DynamicCache(config=config, offloading=self.kind == "offloaded")
        if self.kind in ("window", "quantized"):
            if any(type(layer) is not DynamicLayer for layer in cache.layers):
                raise ValueError("it needs a model whose layers all have full attention")
            cache.layers = [
                WindowLayer(self.keep_first, self.window) if self.kind == "window" else Fp8Layer() for _ in cache.layers
            ]
        return cache
