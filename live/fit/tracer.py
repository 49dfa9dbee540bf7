"""Runs torch code on the meta device, where tensors have shapes but no data, and counts the bytes they would hold."""

import time
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

META = torch.device("meta")
MAX_KNOWN_ELEMENTS = 2**23


class NeedsValuesError(Exception):
    """The code read the values of a tensor that has none."""


class OutOfTimeError(Exception):
    """The trace passed its deadline."""


class _Recipe:
    """How to make another tensor like this one, with a storage as large."""

    def __init__(self, tensor: Tensor) -> None:
        self.shape, self.stride, self.dtype = tensor.shape, tensor.stride(), tensor.dtype
        self.elements = tensor.untyped_storage().nbytes() // tensor.itemsize

    def allocate(self) -> Tensor:
        return torch.empty(self.elements, dtype=self.dtype, device=META).as_strided(self.shape, self.stride)


class Tracer(TorchDispatchMode):
    """Counts the storages that are created inside it, for as long as each lives.

    Models branch on positions and lengths. So small integer tensors that do not derive from the weights are also
    computed for real, on the CPU.
    """

    def __init__(self, deadline: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.deadline = deadline  # by `time.monotonic`
        self.allocated = self.peak = 0
        self._sizes: dict[int, tuple[int, object]] = {}  # by the storage's id: its bytes, and a weak reference
        self._values: dict[int, torch.UntypedStorage] = {}
        self._recipes: dict[Hashable, _Recipe] = {}  # meta kernels are slow, and each layer repeats the same calls

    @contextmanager
    def unmeasured(self) -> Iterator[None]:
        """What this block frees again does not count toward the peak."""
        peak = self.peak
        yield
        self.peak = max(peak, self.allocated)

    def release(self, tensor: Tensor) -> None:
        """Stop counting a tensor, as if it had moved to another device."""
        self._free(id(tensor.untyped_storage()))

    def replaying(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a slow function of tensors, so that a call with shapes it has seen only repeats that call's memory."""
        calls: dict[Hashable, tuple[int, Any]] = {}  # the peak above the start, and the result's recipe

        def replay(*args: Any, **kwargs: Any) -> Any:
            inputs: list[Tensor] = []
            call = _describe((*args, *kwargs.items()), inputs)
            if call in calls:
                rise, recipe = calls[call]
                self.peak = max(self.peak, self.allocated + rise)
                return tree_map_only(_Recipe, _Recipe.allocate, recipe)
            start, earlier_peak, self.peak = self.allocated, self.peak, self.allocated
            result = function(*args, **kwargs)
            if all(_is_new(leaf, inputs) for leaf in tree_leaves(result) if isinstance(leaf, Tensor)):
                calls[call] = self.peak - start, tree_map_only(Tensor, _Recipe, result)
            self.peak = max(self.peak, earlier_peak)
            return result

        return replay

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if time.monotonic() > self.deadline:
            raise OutOfTimeError
        if func.is_view:
            return func(*args, **kwargs)
        inputs: list[Tensor] = []
        call = (func, _describe((*args, *kwargs.items()), inputs))
        is_known = all(not tensor.is_meta or id(tensor.untyped_storage()) in self._values for tensor in inputs)
        if recipe := self._recipes.get(call):
            result = recipe.allocate()
        else:
            try:
                result = _KERNELS.get(func, func)(*args, **kwargs)
            except (RuntimeError, NotImplementedError) as error:
                if not _reads_values(func, kwargs):
                    raise
                if not is_known:
                    raise NeedsValuesError(func.__name__) from error
                return self._run_for_values(func, args, kwargs)
            if _is_new(result, inputs):
                self._recipes[call] = _Recipe(result)
        outputs = [result] if isinstance(result, Tensor) else tree_leaves(result)
        outputs = [tensor for tensor in outputs if isinstance(tensor, Tensor) and tensor.is_meta]
        existing = {id(tensor.untyped_storage()) for tensor in inputs}
        for tensor in outputs:
            if id(tensor.untyped_storage()) not in existing:
                self._count(tensor)
        if is_known and outputs and all(map(_is_worth_knowing, outputs)):
            values = tree_leaves(self._run_on_cpu(func, args, kwargs))
            if not func._schema.is_mutable:
                for tensor, value in zip(outputs, values, strict=True):
                    self._remember(tensor, value)
        elif func._schema.is_mutable:
            for tensor in outputs:
                self._values.pop(id(tensor.untyped_storage()), None)
        return result

    def _count(self, tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        key, size = id(storage), storage.nbytes()
        if key not in self._sizes:
            self._sizes[key] = size, weakref.ref(storage, lambda _: self._free(key))
            self.allocated += size
            self.peak = max(self.peak, self.allocated)

    def _free(self, key: int) -> None:
        self.allocated -= self._sizes.pop(key, (0,))[0]
        self._values.pop(key, None)

    def _remember(self, tensor: Tensor, value: Tensor) -> None:
        if (key := id(tensor.untyped_storage())) in self._sizes and key not in self._values:
            self._values[key] = torch.UntypedStorage(tensor.untyped_storage().nbytes())
            self._value_of(tensor).copy_(value)

    def _value_of(self, tensor: Tensor) -> Tensor:
        if not tensor.is_meta:
            return tensor
        storage = self._values[id(tensor.untyped_storage())]
        return torch.empty(0, dtype=tensor.dtype).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())

    def _run_on_cpu(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        args, kwargs = tree_map_only(Tensor, self._value_of, (args, kwargs))
        return func(*args, **(kwargs | {"device": torch.device("cpu")} if "device" in kwargs else kwargs))

    def _run_for_values(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Run an operator that has no meta kernel, because its result or its shape depends on values."""

        def to_meta(value: Tensor) -> Tensor:
            tensor = torch.empty_like(value, device=META)
            self._count(tensor)
            self._remember(tensor, value)
            return tensor

        result = self._run_on_cpu(func, args, kwargs)
        return result if "device" in kwargs else tree_map_only(Tensor, to_meta, result)


def _describe(argument: Any, tensors: list[Tensor]) -> Hashable:
    """Return all of an argument that a meta kernel can see, and append its tensors to `tensors`."""
    if isinstance(argument, Tensor):
        tensors.append(argument)
        return argument.shape, argument.stride(), argument.dtype, argument.is_meta
    if isinstance(argument, list | tuple):
        return tuple([_describe(item, tensors) for item in argument])
    return repr(argument)  # 1 == 1.0, but they promote differently


def _is_new(result: Any, inputs: list[Tensor]) -> bool:
    if not isinstance(result, Tensor) or not result.is_meta:
        return False
    return all(result.untyped_storage() is not tensor.untyped_storage() for tensor in inputs)


def _is_worth_knowing(tensor: Tensor) -> bool:
    return not tensor.is_floating_point() and tensor.ndim <= 2 and tensor.numel() <= MAX_KNOWN_ELEMENTS


def _reads_values(func: Any, kwargs: dict[str, Any]) -> bool:
    tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    return bool(tags.intersection(func.tags)) or kwargs.get("device") == torch.device("cpu")


def _grouped_mm(rows: Tensor, experts: Tensor, *_: Any, **__: Any) -> Tensor:
    return rows.new_empty(rows.shape[0], experts.shape[-1])


# The meta kernel takes only bf16, whereas the real ones take any float.
_KERNELS: dict[Any, Callable[..., Tensor]] = {torch.ops.aten._grouped_mm.default: _grouped_mm}
