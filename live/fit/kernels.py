"""Allocates what the target device's kernels would. On the meta device, torch and transformers choose other ones."""

import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.integrations import moe

from .messages import Target
from .tracer import Tracer

MAX_FLASH_HEAD_SIZE = 256
MASK_ALIGNMENT = 8  # elements, in CUDA's memory-efficient attention
H100 = (3.35e12, True)  # its bandwidth in bytes/s, and that it has a grouped matmul. They decide how experts run.


@contextmanager
def imitating(target: Target, *, pads_every_mask: bool) -> Iterator[None]:
    """CUDA copies a mask whose length is not aligned. With `pads_every_mask`, no length needs less than a shorter."""
    expert_strategies = {"meta": lambda _: H100} if target == "cuda" else {}
    with (
        patch("torch.nn.functional.scaled_dot_product_attention", partial(_attention, target, pads_every_mask)),
        patch.dict(getattr(moe, "_DEVICE_STRATEGIES", {}), expert_strategies),  # transformers 5.17 has no such choice
        patch.object(PreTrainedModel, "warn_if_padding_and_no_attention_mask", lambda *_: None),  # it reads the tokens
    ):
        yield


@contextmanager
def replaying_scans(model: torch.nn.Module, tracer: Tracer) -> Iterator[None]:
    """Trace a state-space scan in one layer only. Without its kernel, it is a Python loop over the prompt."""
    with ExitStack() as patches:
        for file in {sys.modules[type(module).__module__] for module in model.modules()}:
            for name, function in inspect.getmembers(file, inspect.isfunction):
                stands_in_for_kernel = hasattr(function, "__wrapped__") and function.__module__ == file.__name__
                if stands_in_for_kernel and re.search("scan|chunk", name):
                    patches.enter_context(patch.object(file, name, tracer.replaying(function)))
        yield


def _attention(
    target: Target,
    pads_every_mask: bool,
    query: Tensor,  # [batch, heads, tokens, size], as are the key and the value
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Tensor:
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = query.new_empty(attn_mask.shape)  # every back end takes an additive mask
    if not _has_fused_kernel(target, query, key, value, attn_mask):
        math = torch.ops.aten._scaled_dot_product_attention_math
        output: Tensor = math(query, key, value, attn_mask, dropout_p, is_causal, **options)[0]
        return output
    if target == "cuda" and attn_mask is not None and (pads_every_mask or attn_mask.shape[-1] % MASK_ALIGNMENT):
        attn_mask = torch.nn.functional.pad(attn_mask, (0, -attn_mask.shape[-1] % MASK_ALIGNMENT))
    batch, heads, tokens, _ = query.shape
    return query.new_empty(batch, tokens, heads, value.shape[-1]).transpose(1, 2)


def _has_fused_kernel(target: Target, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    """Whether torch can avoid the whole matrix of scores. The engine leaves cuDNN out of the prefill."""
    size, value_size = query.shape[-1], value.shape[-1]
    if query.ndim != 4:
        return False
    if target == "cpu":
        return size == value_size
    flash = mask is None and query.itemsize == 2 and size == value_size <= MAX_FLASH_HEAD_SIZE
    is_aligned = not (size * query.itemsize % 16 or value_size * query.itemsize % 16)
    return flash or (is_aligned and query.shape[1] == key.shape[1])
