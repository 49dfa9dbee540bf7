"""Works out how a model's weights will be quantised, and checks that they are once it has run."""

import importlib.util
from importlib.metadata import version
from typing import Any

import torch
from transformers import BitsAndBytesConfig
from transformers.quantizers.auto import AutoHfQuantizer

from ....schemas.specs.base import SpecError
from ...meters.tensor_sizes import tensors_in
from .checkpoints import Checkpoint
from .devices import Device

QUANTIZERS = {"int8": "bitsandbytes LLM.int8", "int4": "bitsandbytes NF4"}
PACKAGES = {"awq": "gptqmodel", "gptq": "optimum gptqmodel", "compressed-tensors": "compressed-tensors"}


def stored_method(checkpoint: Checkpoint) -> str | None:
    """Return the method that the checkpoint was quantised with, if any."""
    settings = _stored_settings(checkpoint)
    return str(settings.get("quant_method", "quantized")) if settings else None


def check(checkpoint: Checkpoint, weights: str, precision: str, device: Device) -> dict[str, str]:
    """Refuse weights that cannot load here, and return the conditions that describe them as they will be loaded."""
    method = stored_method(checkpoint)
    if weights == "stored":
        if not method:
            return {"quant": precision}
        return dequantized(method, precision) if _will_dequantize(checkpoint, method, device) else {"quant": method}
    if method:
        raise SpecError(f"{checkpoint.reference} is already quantised. Leave `weights` as 'stored'.")
    if not importlib.util.find_spec("bitsandbytes"):
        raise SpecError(f"{weights} weights need bitsandbytes: pip install bitsandbytes.")
    return {"quant": weights, "quantizer": f"{QUANTIZERS[weights]} {version('bitsandbytes')}"}


def dequantized(method: str, precision: str) -> dict[str, str]:
    return {"quant": precision, "dequantized_from": method}


def bitsandbytes_config(weights: str, dtype: torch.dtype) -> BitsAndBytesConfig:
    if weights == "int8":
        return BitsAndBytesConfig(load_in_8bit=True)
    return BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)


def is_quantized(model: Any) -> bool:
    """Whether any matrix is held as integers or 8-bit floats. Some methods dequantise at the first forward pass."""
    matrices = (tensor for tensor in tensors_in(model) if tensor.ndim > 1 and tensor.dtype != torch.bool)
    return any(not matrix.is_floating_point() or matrix.itemsize == 1 for matrix in matrices)


def _stored_settings(checkpoint: Checkpoint) -> dict[str, Any] | None:
    configs = (checkpoint.config, checkpoint.config.get_text_config())
    return next(filter(None, (getattr(config, "quantization_config", None) for config in configs)), None)


def _will_dequantize(checkpoint: Checkpoint, method: str, device: Device) -> bool:
    """Run the checks that transformers would run after the download. They also decide whether it dequantises."""
    try:
        quantizer = AutoHfQuantizer.from_config(dict(_stored_settings(checkpoint) or {}), pre_quantized=True)
        quantizer.validate_environment(device_map={"": device.torch_device}, weights_only=True)
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        if method in PACKAGES and isinstance(error, ImportError):
            reason = f"It needs {PACKAGES[method].replace(' ', ' and ')}: pip install {PACKAGES[method]}."
        raise SpecError(
            f"{checkpoint.reference} has {method} weights, which cannot be loaded here. {reason}"
        ) from error
    return bool(getattr(quantizer.quantization_config, "dequantize", False))
