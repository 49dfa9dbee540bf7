"""A model whose routed experts come from disk, through one cache for all layers.

The library's eager code still does the arithmetic. Where it asks for `weights[expert]`, it is handed a slot.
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
from ...engines.transformers.loading import Loaded
from . import disk
from .slots import Expert, Slots

Layer = dict[str, list[disk.Matrix]]  # for each of an expert's matrices, where every expert has it


def _is_experts(module: nn.Module | None) -> bool:
    return hasattr(module, "has_gate")  # the library sets it on every module of routed experts


def _matrices(module: nn.Module) -> dict[str, Tensor]:
    """Each [experts, rows, columns]. Biases are small, and stay in memory."""
    return {name: weights for name, weights in module.named_parameters(recurse=False) if weights.ndim == 3}


def experts_of(model: nn.Module) -> dict[str, nn.Module]:
    return {name: module for name, module in model.named_modules() if _is_experts(module)}


def picks_in(arguments: Any) -> Tensor | None:
    """The chosen experts, [tokens, picks], among what a router gives or what the experts are given."""
    return next((one for one in arguments if isinstance(one, Tensor) and not one.is_floating_point()), None)


def shapes_of(checkpoint: Checkpoint, skeleton: nn.Module) -> dict[str, dict[str, torch.Size]]:
    """The matrices of each layer of experts. Refuses a model that one cache cannot serve."""
    layers = {
        path: {name: weights.shape for name, weights in _matrices(module).items()}
        for path, module in experts_of(skeleton).items()
    }
    if not layers:
        raise SpecError(f"{checkpoint.given} has no routed experts that transformers can run one by one.")
    if getattr(checkpoint.config, "quantization_config", None):
        raise SpecError(f"{checkpoint.given} is stored quantised, and the cache reads only plain floats.")
    if len({tuple((name, shape[1:]) for name, shape in layer.items()) for layer in layers.values()}) > 1:
        raise SpecError(f"The experts of {checkpoint.given} differ in size, so they cannot share slots.")
    return layers


def layout(checkpoint: Checkpoint, skeleton: nn.Module) -> list[Layer]:
    layers = shapes_of(checkpoint, skeleton)
    shapes = {f"{path}.{name}": shape for path, layer in layers.items() for name, shape in layer.items()}
    found = disk.locate(checkpoint, skeleton, shapes)
    return [{name: found[f"{path}.{name}"] for name in layer} for path, layer in layers.items()]


@contextmanager
def leaving_experts_on_disk() -> Iterator[None]:
    """A model that is built in here has no parameters for its experts, so loading it never reads them."""

    def strip(parent: nn.Module, name: str, module: nn.Module) -> None:
        for key in _matrices(module) if _is_experts(module) else ():
            delattr(module, key)
            setattr(module, key, torch.empty(0, 0, 0, device="cpu"))  # for the model's initialiser to find

    with nn.modules.module.register_module_module_registration_hook(strip):
        yield


class ExpertCache:
    """Attaches itself to a model that was loaded with its experts left on disk."""

    def __init__(self, loaded: Loaded, layers: list[Layer], arm: Arm, seed: int) -> None:
        self.layers, self.new_slots = layers, partial(Slots, arm.slots or 0, arm.policy, seed)
        self.fetching: Callable[[], AbstractContextManager[object]] = nullcontext  # a timer, in the pass for steps
        self.clear()
        extents = [one for layer in layers for experts in layer.values() for matrix in experts for one in matrix]
        self.reader = disk.Reader(extents, pinned=loaded.device.kind == "cuda", dropping=arm.page_cache == "dropped")
        # Zeros rather than empty memory, whose pages would be mapped in a timed step.
        zeros = partial(torch.zeros, dtype=loaded.model.dtype, device=loaded.device.torch_device)
        self.tensors = {
            name: zeros(self.slots.count, sum(one.shape[0] for one in first), first[0].shape[1])
            for name, (first, *_) in layers[0].items()
        }
        for layer, module in enumerate(experts_of(loaded.model).values()):
            module.register_forward_pre_hook(partial(self._plan, layer), with_kwargs=True)
            for name in self.tensors:
                setattr(module, name, _Weights(self, layer, name))

    def clear(self) -> None:
        self.slots = self.new_slots()
        self.counts = Counter[str]()
        self.groups: list[list[Expert]] = []  # every look-up so far; the last is in use
        self.waiting: list[Expert] = []

    def slot(self, expert: Expert) -> int:
        while expert not in self.groups[-1]:  # the model takes experts in rising order, so it is done with that group
            self._fetch()
        return self.slots.held[expert]

    def _plan(self, layer: int, module: nn.Module, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        picks = picks_in([*arguments, *named.values()])
        assert picks is not None
        stored = len(next(iter(self.layers[layer].values())))  # a higher number is an expert that does nothing
        self.waiting = [(layer, number) for number in sorted(set(picks.flatten().tolist())) if number < stored]
        if self.waiting:
            self._fetch()

    def _fetch(self) -> None:
        """Bring in as many of the waiting experts as fit at once."""
        group, self.waiting = self.waiting[: self.slots.count], self.waiting[self.slots.count :]
        if not group:
            raise SpecError("This model does not run its experts one by one in order, as the cache needs.")
        with self.fetching():
            missing = self.slots.admit(group)
            for layer, number in missing:
                for name, slots in self.tensors.items():
                    read = self.reader.read(self.layers[layer][name][number], slots[self.slots.held[layer, number]])
                    self.counts["expert_bytes_read"] += read
            if missing:
                self.reader.forget()
        self.counts.update(expert_hits=len(group) - len(missing), expert_misses=len(missing))
        self.groups.append(group)


class _Weights:
    """Stands in for one layer's [experts, rows, columns] parameter."""

    def __init__(self, cache: ExpertCache, layer: int, name: str) -> None:
        self.cache, self.layer, self.name = cache, layer, name

    def __getitem__(self, number: Tensor | int) -> Tensor:
        return self.cache.tensors[self.name][self.cache.slot((self.layer, int(number)))]
