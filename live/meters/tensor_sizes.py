"""Counting the bytes that a model or a cache holds."""

from collections.abc import Iterator

import torch

_HOLDERS = ("transformers.cache_utils", "bitsandbytes", "inferdeck")  # whose objects may hide tensors in attributes


def held_bytes(holder: object) -> int:
    """Storage, counted once: a view costs all that it keeps alive, and tied weights cost one copy."""
    storages = {tensor.untyped_storage() for tensor in within(holder)}
    return sum(storage.nbytes() for storage in storages)


def within(holder: object, seen: set[int] | None = None) -> Iterator[torch.Tensor]:
    """Every tensor that a model, a cache or a container holds."""
    seen = set() if seen is None else seen
    if id(holder) in seen:
        return
    seen.add(id(holder))
    if isinstance(holder, torch.Tensor) and (holder.ndim or holder.is_floating_point()):  # not a counter
        yield holder
    parts: list[object] = []
    if isinstance(holder, dict):
        parts = list(holder.values())
    elif isinstance(holder, list | tuple):
        parts = list(holder)
    elif isinstance(holder, torch.nn.Module | torch.Tensor) or type(holder).__module__.startswith(_HOLDERS):
        parts = list(getattr(holder, "__dict__", {}).values())  # bitsandbytes keeps its scales beside the parameters
    for part in parts:
        yield from within(part, seen)
