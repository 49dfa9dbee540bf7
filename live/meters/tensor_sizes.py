"""Counts the bytes of the tensors in a model or a cache."""

from collections.abc import Iterator

import torch

# Objects whose class is from one of these may keep tensors in their attributes.
_SEARCHED_MODULES = ("transformers.cache_utils", "bitsandbytes", "inferdeck")


def storage_bytes(container: object) -> int:
    """Sum the tensors' storages, each once. A view counts its whole storage, and tied weights count one copy."""
    storages = {tensor.untyped_storage() for tensor in tensors_in(container)}
    return sum(storage.nbytes() for storage in storages)


def tensors_in(container: object, seen: set[int] | None = None) -> Iterator[torch.Tensor]:
    """Yield every tensor in a model, a cache, a dict, a list or a tuple."""
    seen = set() if seen is None else seen
    if id(container) in seen:
        return
    seen.add(id(container))
    if isinstance(container, torch.Tensor) and (
        container.ndim or container.is_floating_point()
    ):  # skip integer scalars
        yield container
    children: list[object] = []
    if isinstance(container, dict):
        children = list(container.values())
    elif isinstance(container, list | tuple):
        children = list(container)
    elif isinstance(container, torch.nn.Module | torch.Tensor) or type(container).__module__.startswith(
        _SEARCHED_MODULES
    ):
        children = list(
            getattr(container, "__dict__", {}).values()
        )  # bitsandbytes keeps its scales beside the parameters
    for child in children:
        yield from tensors_in(child, seen)
