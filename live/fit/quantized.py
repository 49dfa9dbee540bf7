"""Layers that allocate what bitsandbytes' do on CUDA. Its own cannot run on the meta device."""

from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D
from transformers.quantizers.base import HfQuantizer
from transformers.quantizers.quantizers_utils import should_convert_module

from .tracer import META

NF4_BLOCK = 64  # weights for each fp32 scale
NF4_FUSED_ROWS = 4  # up to here a fused kernel always runs. Beyond, it depends on the card.


class QuantizedLinear(nn.Module):
    def __init__(self, inputs: int, outputs: int, bias: Tensor | None, weight_bytes: int, scales: int) -> None:
        super().__init__()
        self.in_features, self.out_features, self.bias = inputs, outputs, bias
        self.weight = torch.empty(weight_bytes, dtype=torch.int8, device=META)
        self.scales = torch.empty(scales, dtype=torch.float32, device=META)


class Int4Linear(QuantizedLinear):
    def __init__(self, inputs: int, outputs: int, bias: Tensor | None) -> None:
        super().__init__(inputs, outputs, bias, inputs * outputs // 2, inputs * outputs // NF4_BLOCK)

    def forward(self, x: Tensor) -> Tensor:
        if x.numel() <= NF4_FUSED_ROWS * self.in_features:
            return x.new_empty(*x.shape[:-1], self.out_features)
        return nn.functional.linear(x, x.new_empty(self.out_features, self.in_features))


class Int8Linear(QuantizedLinear):
    outlier_share = 0.8  # of the input's columns. It depends on the weights: fitted to one model with random ones.

    def __init__(self, inputs: int, outputs: int, bias: Tensor | None) -> None:
        super().__init__(inputs, outputs, bias, inputs * outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        """LLM.int8 multiplies most columns as integers, and dequantises the weights of those with outliers."""
        shape, outliers = (*x.shape[:-1], self.out_features), int(self.in_features * self.outlier_share)
        held = [torch.empty_like(x, dtype=torch.int8), x.new_empty(*x.shape[:-1], outliers)]
        columns = self.weight.new_empty(self.out_features, outliers)
        held.append((columns * self.scales[:, None] * 1.0).to(x.dtype))
        del columns
        return x.new_empty(shape, dtype=torch.int32).to(torch.float16).to(x.dtype)


def quantize(model: Any, weights: str) -> None:
    """Replace the layers that transformers would. The output layer and fused experts stay as they are."""
    layer_class = Int8Linear if weights == "int8" else Int4Linear
    kept = HfQuantizer.get_modules_to_not_convert(model, None, model._keep_in_fp32_modules)
    for name, module in list(model.named_modules()):
        if not should_convert_module(name, kept):
            continue
        if type(module) is nn.Linear:
            model.set_submodule(name, layer_class(module.in_features, module.out_features, module.bias))
        elif isinstance(module, Conv1D):
            model.set_submodule(name, layer_class(module.nx, module.nf, module.bias))


def without_outliers() -> AbstractContextManager[object]:
    return patch.object(Int8Linear, "outlier_share", 0)


def largest_matrix(model: Any) -> int:
    """Return the elements of the largest quantised matrix, or 0."""
    layers = (module for module in model.modules() if isinstance(module, QuantizedLinear))
    return max((layer.in_features * layer.out_features for layer in layers), default=0)
