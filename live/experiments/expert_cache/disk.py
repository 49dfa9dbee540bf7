"""Locates each expert's bytes in a checkpoint, and reads only those.

A memory map would keep what it has read resident, and safetensors' own reader loads a whole fused tensor.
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
CAN_DROP_PAGE_CACHE = hasattr(os, "posix_fadvise")
_STACKING_OPERATIONS = ("MergeModulelist", "Concatenate")  # the conversions that leave each expert's rows as they are


@dataclass(frozen=True)
class Extent:
    """A contiguous range of a weights file: some rows of one expert's matrix, or a whole tensor."""

    file: Path
    offset: int
    dtype: str  # safetensors' name, such as BF16
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * DTYPES[self.dtype].itemsize


Matrix = list[Extent]  # stacked by rows, since the gate and up projections may be stored separately


def locate(checkpoint: Checkpoint, model: Any, shapes: Mapping[str, Sequence[int]]) -> dict[str, list[Matrix]]:
    """Locate each expert's matrix, for each of the model's [experts, rows, columns] parameters.

    Checkpoint keys are mapped to parameter names with transformers' own conversion rules.
    """
    rules = get_model_conversion_mapping(model)
    renamings = [rule for rule in rules if isinstance(rule, WeightRenaming)]
    converters = [rule for rule in rules if isinstance(rule, WeightConverter)]
    pieces: dict[str, dict[tuple[int, int], Extent]] = {name: {} for name in shapes}  # by expert, then by part
    for key, extent in _tensor_extents(checkpoint):
        name, pattern = rename_source_key(key, renamings, converters, model.base_model_prefix, dict(shapes))
        if name not in shapes or extent.dtype not in DTYPES:
            continue
        if pattern is None:  # all experts are fused in one tensor
            first = replace(extent, shape=extent.shape[1:])
            pieces[name] |= {
                (i, 0): replace(first, offset=first.offset + i * first.size) for i in range(extent.shape[0])
            }
            continue
        rule = next(rule for rule in converters if pattern in rule.source_patterns)
        if all(type(operation).__name__ in _STACKING_OPERATIONS for operation in rule.operations):
            pieces[name][int(re.findall(r"\.(\d+)\.", key)[-1]), rule.source_patterns.index(pattern)] = extent

    matrices: dict[str, list[Matrix]] = {}
    for name, (experts, rows, columns) in shapes.items():
        parts = sorted({part for _, part in pieces[name]})
        matrices[name] = [[pieces[name][i, j] for j in parts if (i, j) in pieces[name]] for i in range(experts)]
        for matrix in matrices[name]:
            if sum(extent.shape[0] for extent in matrix) != rows or any(
                extent.shape[1:] != (columns,) for extent in matrix
            ):
                raise SpecError(
                    f"{checkpoint.reference} does not store {name} as plain floats, fused or an expert at a time, "
                    "so its experts cannot be read one by one."
                )
    return matrices


def _tensor_extents(checkpoint: Checkpoint) -> Iterator[tuple[str, Extent]]:
    files = [checkpoint.folder / "model.safetensors"]
    index = checkpoint.folder / "model.safetensors.index.json"
    try:
        if not files[0].is_file():
            files = [index.with_name(name) for name in set(json.loads(index.read_bytes())["weight_map"].values())]
        for path in files:
            with safe_open(path, "pt"), path.open("rb") as file:  # safe_open validates the header
                header_bytes = int.from_bytes(file.read(8), "little")
                header = json.loads(file.read(header_bytes))
            header.pop("__metadata__", None)
            for key, entry in header.items():
                yield (
                    key,
                    Extent(path, 8 + header_bytes + entry["data_offsets"][0], entry["dtype"], tuple(entry["shape"])),
                )
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise checkpoint.load_error("weights file", error) from error


class ExpertReader:
    """Reads experts through one buffer in host memory, converting them to the slot's dtype."""

    def __init__(self, extents: Sequence[Extent], *, pinned: bool, drops_page_cache: bool) -> None:
        self.buffer = torch.zeros(max(extent.size for extent in extents), dtype=torch.uint8, pin_memory=pinned)
        self.view = self.buffer.numpy().data
        self.files = {path: path.open("rb") for path in {extent.file for extent in extents}}
        self.drops_page_cache = drops_page_cache
        if drops_page_cache:
            for file in self.files.values():
                os.fdatasync(file.fileno())  # pages of a fresh download cannot be dropped until they are written
            self._advise(os.POSIX_FADV_RANDOM)  # no reading ahead
            self.drop_page_cache()
        else:
            for extent in extents:  # warm the page cache
                self._read_into_buffer(extent)

    def read(self, matrix: Matrix, slot: Tensor) -> int:
        """Read a matrix into a slot, and return the number of bytes read."""
        for extent, rows in zip(matrix, slot.split([extent.shape[0] for extent in matrix]), strict=True):
            self._read_into_buffer(extent)
            rows.copy_(self.buffer[: extent.size].view(DTYPES[extent.dtype]).view(extent.shape))
        return sum(extent.size for extent in matrix)

    def drop_page_cache(self) -> None:
        """Drop these files, and no others, from the system's page cache, if the arm asks for that."""
        if self.drops_page_cache:
            self._advise(os.POSIX_FADV_DONTNEED)

    def _advise(self, advice: int) -> None:
        for file in self.files.values():
            os.posix_fadvise(file.fileno(), 0, 0, advice)

    def _read_into_buffer(self, extent: Extent) -> None:
        file = self.files[extent.file]
        file.seek(extent.offset)
        if file.readinto(self.view[: extent.size]) < extent.size:
            raise SpecError(f"{extent.file} has been truncated since it was opened.")
