"""Checks that a model can load, loads it onto a device, and describes it as conditions."""

import copy
import importlib
import logging
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from transformers import MODEL_FOR_MASKED_LM_MAPPING, AutoModelForCausalLM

from ....schemas.records import Measurement
from ....schemas.specs.base import Spec, SpecError
from ...meters import host_memory, nvml
from ...meters.records import measured
from ...meters.tensor_sizes import storage_bytes
from . import attention, checkpoints, devices, multimodal, quantization, remote_code
from .checkpoints import Checkpoint
from .devices import Device

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class ModelSettings:
    """Which model to load, and how."""

    model: str
    dtype: str = "auto"
    weights: str = "stored"
    attention: str = "auto"
    auto_class: Any = AutoModelForCausalLM

    def precision(self, checkpoint: Checkpoint, device: Device) -> str:
        """Resolve `auto` to the checkpoint's dtype on a GPU, and to fp32 on a CPU, where half precision is slow."""
        if self.dtype != "auto":
            return self.dtype
        config = checkpoint.config
        stored = None if device.kind == "cpu" else config.dtype or config.get_text_config().dtype
        return next((name for name, dtype in DTYPES.items() if dtype == stored), "fp32")

    def from_pretrained_options(self, checkpoint: Checkpoint, device: Device) -> dict[str, Any]:
        options = {"dtype": DTYPES[self.precision(checkpoint, device)], "trust_remote_code": remote_code.allowed}
        return options | ({} if self.attention == "auto" else {"attn_implementation": self.attention})


@dataclass(frozen=True)
class LoadedModel:
    model: Any
    checkpoint: Checkpoint
    device: Device
    precision: str
    load_time: float  # ms
    load_ram_peak: int | None
    load_vram_peak: int | None  # as the driver counts it

    def measurements(self, ram_peak: int | None) -> list[Measurement]:
        """Return the load time, the size of the weights, and the higher of `ram_peak` and the peak while loading."""
        highest = max(self.load_ram_peak, ram_peak) if self.load_ram_peak and ram_peak else None
        return measured(load_time=self.load_time, model_bytes=storage_bytes(self.model), ram_peak=highest)


def build_skeleton(spec: Spec, settings: ModelSettings) -> Any:
    """Build the model without weights, which shows whether it can load before anything large is downloaded."""
    return build_on_meta(checkpoints.find(settings.model), settings, devices.choose(spec.device))


def build_on_meta(checkpoint: Checkpoint, settings: ModelSettings, device: Device) -> Any:
    """Build the model as it would be loaded for `device`, with tensors that have shapes but no data."""
    config = checkpoint.config
    auto_class = multimodal.text_auto_class(settings.auto_class, config)
    if type(config) not in auto_class._model_mapping and auto_class.__name__ not in getattr(config, "auto_map", {}):
        raise SpecError(f"{settings.model} is a {config.model_type} model, which {auto_class.__name__} cannot load.")
    masked = type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
    if masked and auto_class is AutoModelForCausalLM:
        raise SpecError(
            f"{settings.model} is not causal: a {config.model_type} model sees the tokens that it predicts."
        )
    try:
        with torch.device("meta"), multimodal.leaving_out_towers(config):
            return auto_class.from_config(copy.deepcopy(config), **settings.from_pretrained_options(checkpoint, device))
    except Exception as error:
        raise checkpoint.load_error("model", error) from error


def check_model(spec: Spec, settings: ModelSettings) -> dict[str, str]:
    """Reject a model that cannot load, download its weights, and return its conditions and the environment's."""
    device = devices.choose(spec.device)
    checkpoint = checkpoints.find(settings.model)
    skeleton = build_skeleton(spec, settings)
    precision = settings.precision(checkpoint, device)
    weights = quantization.check(checkpoint, settings.weights, precision, device)
    checkpoint.fetch_weights()
    return {
        "model": checkpoint.name,
        "model_revision": checkpoint.revision,
        **weights,
        "dtype": precision,
        "attention": skeleton.config._attn_implementation,
        "engine": "transformers",
        "engine_version": transformers.__version__,
        "torch_version": str(torch.__version__),
        **device.conditions(),
        **({"remote_code": "allowed"} if remote_code.allowed else {}),
    }


def load_model(spec: Spec, settings: ModelSettings, **extra_options: Any) -> LoadedModel:
    """Load a model that `check_model` has downloaded, and time it. `extra_options` go to `from_pretrained`."""
    device = devices.choose(spec.device)
    checkpoint = checkpoints.find(settings.model, offline=True)
    options = settings.from_pretrained_options(checkpoint, device)
    options |= {"device_map": {"": device.torch_device}, "use_safetensors": True}
    options["use_kernels"] = False  # otherwise transformers swaps in kernels from the hub
    if settings.weights != "stored":
        options["quantization_config"] = quantization.bitsandbytes_config(settings.weights, options["dtype"])
    auto_class = multimodal.text_auto_class(settings.auto_class, checkpoint.config)
    attention.disable_cudnn()
    transformers.utils.logging.disable_progress_bar()
    torch.manual_seed(spec.seed)
    # Trigger lazy imports and the device's start-up now, so that the load time excludes them.
    auto_class._model_mapping.get(type(checkpoint.config), None)
    if "quantization_config" in options:
        logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # it would log a cast at every timed matmul
        importlib.import_module("bitsandbytes")
    torch.zeros(1, device=device.torch_device)

    with nvml.watch(device.torch_device) as observation, multimodal.leaving_out_towers(checkpoint.config):
        start = device.now()
        model, loading_info = auto_class.from_pretrained(
            checkpoint.folder, output_loading_info=True, **(options | extra_options)
        )
        elapsed = device.now() - start
    if missing := sorted(loading_info["missing_keys"]):
        raise SpecError(f"{settings.model} is missing weights, which would be left random: {', '.join(missing[:3])}.")
    model.eval().requires_grad_(False)
    precision = settings.precision(checkpoint, device)
    return LoadedModel(model, checkpoint, device, precision, elapsed, host_memory.peak(), observation.process_bytes)
