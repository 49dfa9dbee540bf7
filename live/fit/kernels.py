"""Allocates what the target device's kernels would. On the meta device, torch and transformers choose other ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from transformers.integrations import moe

from .messages import Target

MAX_FLASH_HEAD_SIZE = 256
MASK_ALIGNMENT = 8  # elements, in CUDA's memory-efficient attention
H100 = (3.35e12, True)  # its bandwidth in bytes/s, and that it has a grouped matmul. They decide how experts run.


@contextmanager
def imitating(target: Target) -> Iterator[None]:
    expert_strategies = {"meta": lambda _: H100} if target == "cuda" else {}
    with (
        patch("torch.nn.functional.scaled_dot_product_attention", partial(_attention, target)),
        patch.dict(getattr(moe, "_DEVICE_STRATEGIES", {}), expert_strategies),  # transformers 5.17 has no such choice
    ):
        yield


def _attention(
    target: Target,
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
    if target == "cuda" and attn_mask is not None and (padding := -attn_mask.shape[-1] % MASK_ALIGNMENT):
        attn_mask = torch.nn.functional.pad(attn_mask, (0, padding))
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
