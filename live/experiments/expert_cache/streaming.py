"""Streams a model's routed experts from disk, through one cache that all layers share.

transformers' eager code still does the arithmetic. When it indexes `weights[expert]`, it gets that expert's slot.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ....schemas.specs.base import SpecError
from ....schemas.specs.expert_cache import Arm
from ...engines.transformers.checkpoints import Checkpoint
from ...engines.transformers.loading import LoadedModel
from . import disk
from .slots import Expert, Slots

Layer = dict[str, list[disk.Matrix]]  # by parameter name, each expert's matrix on disk


def _is_experts(module: nn.Module | None) -> bool:
    return hasattr(module, "has_gate")  # transformers sets it on every module of routed experts


def _matrices(module: nn.Module) -> dict[str, Tensor]:
    """Return the module's [experts, rows, columns] parameters. Biases are small, and stay in memory."""
    return {name: weights for name, weights in module.named_parameters(recurse=False) if weights.ndim == 3}


def expert_modules(model: nn.Module) -> dict[str, nn.Module]:
    return {name: module for name, module in model.named_modules() if _is_experts(module)}


def selected_experts(values: Any) -> Tensor | None:
    """Find the chosen experts, [tokens, top k], in a router's outputs or an expert module's inputs."""
    return next((value for value in values if isinstance(value, Tensor) and not value.is_floating_point()), None)


def expert_shapes(checkpoint: Checkpoint, skeleton: nn.Module) -> dict[str, dict[str, torch.Size]]:
    """Return the shapes of each layer's expert matrices. Raise a SpecError if one cache cannot serve the model."""
    layers = {
        path: {name: weights.shape for name, weights in _matrices(module).items()}
        for path, module in expert_modules(skeleton).items()
    }
    if not layers:
        raise SpecError(f"{checkpoint.reference} has no routed experts that transformers can run one by one.")
    if getattr(checkpoint.config, "quantization_config", None):
        raise SpecError(f"{checkpoint.reference} is stored quantised, and the cache reads only plain floats.")
    if len({tuple((name, shape[1:]) for name, shape in layer.items()) for layer in layers.values()}) > 1:
        raise SpecError(f"The experts of {checkpoint.reference} differ in size, so they cannot share slots.")
    return layers


def locate_experts(checkpoint: Checkpoint, skeleton: nn.Module) -> list[Layer]:
    layers = expert_shapes(checkpoint, skeleton)
    shapes = {f"{path}.{name}": shape for path, layer in layers.items() for name, shape in layer.items()}
    matrices = disk.locate(checkpoint, skeleton, shapes)
    return [{name: matrices[f"{path}.{name}"] for name in layer} for path, layer in layers.items()]


@contextmanager
def leaving_experts_on_disk() -> Iterator[None]:
    """Strip the expert parameters from any model built in this block, so that loading never reads them."""

    def strip(parent: nn.Module, name: str, module: nn.Module) -> None:
        for key in _matrices(module) if _is_experts(module) else ():
            delattr(module, key)
            setattr(module, key, torch.empty(0, 0, 0, device="cpu"))  # the model's initialiser expects it

    with nn.modules.module.register_module_module_registration_hook(strip):
        yield


class ExpertCache:
    """The slots' tensors and their loading. It hooks into a model that was loaded with its experts left on disk."""

    def __init__(self, loaded: LoadedModel, layers: list[Layer], arm: Arm, seed: int) -> None:
        self.layers = layers
        self.new_slots = partial(Slots, arm.slots or 0, arm.policy, seed)
        self.fetch_timer: Callable[[], AbstractContextManager[object]] = nullcontext  # set by StepRecorder
        self.clear()
        extents = [extent for layer in layers for experts in layer.values() for matrix in experts for extent in matrix]
        self.reader = disk.ExpertReader(
            extents, pinned=loaded.device.kind == "cuda", drops_page_cache=arm.page_cache == "dropped"
        )
        # Use zeros, since the pages of uninitialised memory would be mapped during a timed step.
        zeros = partial(torch.zeros, dtype=loaded.model.dtype, device=loaded.device.torch_device)
        self.tensors = {
            name: zeros(self.slots.count, sum(extent.shape[0] for extent in first), first[0].shape[1])
            for name, (first, *_) in layers[0].items()
        }
        for layer, module in enumerate(expert_modules(loaded.model).values()):
            module.register_forward_pre_hook(partial(self._queue_experts, layer), with_kwargs=True)
            for name in self.tensors:
                setattr(module, name, _CachedWeights(self, layer, name))

    def clear(self) -> None:
        self.slots = self.new_slots()
        self.counts = Counter[str]()
        self.groups: list[list[Expert]] = []  # every group of experts fetched so far; the last is in use
        self.waiting: list[Expert] = []

    def slot(self, expert: Expert) -> int:
        """Return the expert's slot, fetching further groups until it is resident."""
        while expert not in self.groups[-1]:  # experts run in ascending order, so that group is finished
            self._fetch()
        return self.slots.resident[expert]

    def _queue_experts(
        self, layer: int, module: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> None:
        picks = selected_experts([*arguments, *keywords.values()])
        assert picks is not None
        expert_count = len(next(iter(self.layers[layer].values())))  # higher indexes are no-op experts
        self.waiting = [(layer, number) for number in sorted(set(picks.flatten().tolist())) if number < expert_count]
        if self.waiting:
            self._fetch()

    def _fetch(self) -> None:
        """Load as many of the waiting experts as fit at once."""
        group, self.waiting = self.waiting[: self.slots.count], self.waiting[self.slots.count :]
        if not group:
            raise SpecError("This model does not run its experts one by one in order, as the cache needs.")
        with self.fetch_timer():
            missing = self.slots.admit(group)
            for layer, number in missing:
                for name, slots in self.tensors.items():
                    bytes_read = self.reader.read(
                        self.layers[layer][name][number], slots[self.slots.resident[layer, number]]
                    )
                    self.counts["expert_bytes_read"] += bytes_read
            if missing:
                self.reader.drop_page_cache()
        self.counts.update(expert_hits=len(group) - len(missing), expert_misses=len(missing))
        self.groups.append(group)


class _CachedWeights:
    """Replaces one layer's [experts, rows, columns] parameter. Indexing it returns the expert's slot."""

    def __init__(self, cache: ExpertCache, layer: int, name: str) -> None:
        self.cache, self.layer, self.name = cache, layer, name

    def __getitem__(self, number: Tensor | int) -> Tensor:
        return self.cache.tensors[self.name][self.cache.slot((self.layer, int(number)))]
