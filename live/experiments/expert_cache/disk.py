"""Where each expert's bytes are in a checkpoint, and reading just those.

A memory map would keep what it has read resident, and safetensors' own reader takes a whole fused tensor.
"""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key

from ....schemas.specs.base import SpecError
from ...engines.transformers.checkpoints import Checkpoint

DTYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
CAN_DROP = hasattr(os, "posix_fadvise")
_STACKING = ("MergeModulelist", "Concatenate")  # the conversions that leave each expert's rows as they are


@dataclass(frozen=True)
class Extent:
    """Some rows of one expert's matrix, or a whole tensor."""

    file: Path
    offset: int
    stored: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * DTYPES[self.stored].itemsize


Matrix = list[Extent]  # one above the other: a gate and an up projection may be stored apart


def locate(checkpoint: Checkpoint, model: Any, shapes: Mapping[str, Sequence[int]]) -> dict[str, list[Matrix]]:
    """For each of the model's [experts, rows, columns] parameters, each expert's matrix. The library maps the names."""
    rules = get_model_conversion_mapping(model)
    renamings = [rule for rule in rules if isinstance(rule, WeightRenaming)]
    converters = [rule for rule in rules if isinstance(rule, WeightConverter)]
    pieces: dict[str, dict[tuple[int, int], Extent]] = {name: {} for name in shapes}  # by expert, then by part
    for key, extent in _tensors(checkpoint):
        name, pattern = rename_source_key(key, renamings, converters, model.base_model_prefix, dict(shapes))
        if name not in shapes or extent.stored not in DTYPES:
            continue
        if pattern is None:  # fused
            one = replace(extent, shape=extent.shape[1:])
            pieces[name] |= {(i, 0): replace(one, offset=one.offset + i * one.size) for i in range(extent.shape[0])}
            continue
        rule = next(rule for rule in converters if pattern in rule.source_patterns)
        if all(type(operation).__name__ in _STACKING for operation in rule.operations):
            pieces[name][int(re.findall(r"\.(\d+)\.", key)[-1]), rule.source_patterns.index(pattern)] = extent

    found: dict[str, list[Matrix]] = {}
    for name, (experts, rows, columns) in shapes.items():
        parts = sorted({part for _, part in pieces[name]})
        found[name] = [[pieces[name][i, j] for j in parts if (i, j) in pieces[name]] for i in range(experts)]
        for matrix in found[name]:
            if sum(one.shape[0] for one in matrix) != rows or any(one.shape[1:] != (columns,) for one in matrix):
                raise SpecError(
                    f"{checkpoint.given} does not store {name} as plain floats, fused or an expert at a time, "
                    "so its experts cannot be read one by one."
                )
    return found


def _tensors(checkpoint: Checkpoint) -> Iterator[tuple[str, Extent]]:
    files, index = [checkpoint.folder / "model.safetensors"], checkpoint.folder / "model.safetensors.index.json"
    try:
        if not files[0].is_file():
            files = [index.with_name(name) for name in set(json.loads(index.read_bytes())["weight_map"].values())]
        for path in files:
            with safe_open(path, "pt"), path.open("rb") as file:  # the first checks the header against the file
                header = json.loads(file.read(length := int.from_bytes(file.read(8), "little")))
            header.pop("__metadata__", None)
            for key, one in header.items():
                yield key, Extent(path, 8 + length + one["data_offsets"][0], one["dtype"], tuple(one["shape"]))
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise checkpoint.refusal("weights file", error) from error


class Reader:
    """Reads through one buffer in host memory, converting to the slot's precision on the way."""

    def __init__(self, extents: Sequence[Extent], *, pinned: bool, dropping: bool) -> None:
        self.buffer = torch.zeros(max(extent.size for extent in extents), dtype=torch.uint8, pin_memory=pinned)
        self.view = self.buffer.numpy().data
        self.files = {path: path.open("rb") for path in {extent.file for extent in extents}}
        self.dropping = dropping
        if dropping:
            for file in self.files.values():
                os.fdatasync(file.fileno())  # pages of a fresh download cannot be dropped until they are written
            self._advise(os.POSIX_FADV_RANDOM)  # no reading ahead
            self.forget()
        else:
            for extent in extents:
                self._fill(extent)

    def read(self, matrix: Matrix, slot: Tensor) -> int:
        """Gives the bytes read."""
        for extent, rows in zip(matrix, slot.split([extent.shape[0] for extent in matrix]), strict=True):
            self._fill(extent)
            rows.copy_(self.buffer[: extent.size].view(DTYPES[extent.stored]).view(extent.shape))
        return sum(extent.size for extent in matrix)

    def forget(self) -> None:
        """If dropping, take these files, and no others, out of the system's page cache."""
        if self.dropping:
            self._advise(os.POSIX_FADV_DONTNEED)

    def _advise(self, advice: int) -> None:
        for file in self.files.values():
            os.posix_fadvise(file.fileno(), 0, 0, advice)

    def _fill(self, extent: Extent) -> None:
        file = self.files[extent.file]
        file.seek(extent.offset)
        if file.readinto(self.view[: extent.size]) < extent.size:
            raise SpecError(f"{extent.file} has been cut short since it was opened.")
