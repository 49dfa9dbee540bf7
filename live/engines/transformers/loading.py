"""Loading a checkpoint onto a device, and the conditions that say what was loaded."""

import copy
import importlib.util
import logging
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import torch
import transformers
from transformers import MODEL_FOR_MASKED_LM_MAPPING, AutoModelForCausalLM, BitsAndBytesConfig

from ....schemas.records import Measurement
from ....schemas.specs.base import Spec, SpecError
from ...meters import host_memory
from ...meters.records import measured
from ...meters.tensor_sizes import held_bytes
from . import checkpoints, devices, remote_code
from .checkpoints import Checkpoint
from .devices import Device

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
QUANTIZERS = {"int8": "bitsandbytes LLM.int8", "int4": "bitsandbytes NF4"}


@dataclass(frozen=True)
class Recipe:
    """How to load a model."""

    model: str
    dtype: str = "auto"
    weights: str = "stored"
    attention: str = "auto"
    kind: Any = AutoModelForCausalLM

    def precision(self, checkpoint: Checkpoint, device: Device) -> str:
        """Half precision is several times slower than fp32 on most CPUs, so there it must be asked for."""
        if self.dtype != "auto":
            return self.dtype
        stored = None if device.kind == "cpu" else checkpoint.config.dtype
        return next((name for name, dtype in DTYPES.items() if dtype == stored), "fp32")

    def options(self, checkpoint: Checkpoint, device: Device) -> dict[str, Any]:
        options = {"dtype": DTYPES[self.precision(checkpoint, device)], "trust_remote_code": remote_code.allowed}
        return options | ({} if self.attention == "auto" else {"attn_implementation": self.attention})


@dataclass(frozen=True)
class Loaded:
    model: Any
    checkpoint: Checkpoint
    device: Device
    load_time: float
    load_ram: int | None

    def figures(self, ram_peak: int | None) -> list[Measurement]:
        """The load time, the size of the weights, and the higher of the RAM peaks of loading and of the work."""
        highest = max(self.load_ram, ram_peak) if self.load_ram and ram_peak else None
        return measured(load_time=self.load_time, model_bytes=held_bytes(self.model), ram_peak=highest)


def skeleton(spec: Spec, recipe: Recipe) -> Any:
    """The model without its weights: enough to learn, before any download, whether it can be built."""
    checkpoint, device = checkpoints.find(recipe.model), devices.choose(spec.device)
    config = checkpoint.config
    if type(config) not in recipe.kind._model_mapping and recipe.kind.__name__ not in getattr(config, "auto_map", {}):
        raise SpecError(f"{recipe.model} is a {config.model_type} model, which {recipe.kind.__name__} cannot load.")
    masked = type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
    if masked and recipe.kind is AutoModelForCausalLM:
        raise SpecError(f"{recipe.model} is not causal: a {config.model_type} model sees the tokens that it predicts.")
    try:
        with torch.device("meta"):
            return recipe.kind.from_config(copy.deepcopy(config), **recipe.options(checkpoint, device))
    except Exception as error:
        raise checkpoint.refusal("model", error) from error


def check(spec: Spec, recipe: Recipe) -> dict[str, str]:
    """Refuse a model that cannot load, fetch its weights, and give its conditions and the environment's."""
    device, checkpoint = devices.choose(spec.device), checkpoints.find(recipe.model)
    attention, precision = skeleton(spec, recipe).config._attn_implementation, recipe.precision(checkpoint, device)
    stored = getattr(checkpoint.config, "quantization_config", None)
    weights = {"quant": str(stored.get("quant_method", "quantized")) if stored else precision}
    if recipe.weights != "stored":
        if stored:
            raise SpecError(f"{recipe.model} is stored quantised already, so its weights must stay as stored.")
        if not importlib.util.find_spec("bitsandbytes"):
            raise SpecError(f"{recipe.weights} weights need bitsandbytes: pip install bitsandbytes.")
        weights = {"quant": recipe.weights, "quantizer": f"{QUANTIZERS[recipe.weights]} {version('bitsandbytes')}"}
    checkpoint.fetch_weights()
    return {
        "model": checkpoint.name,
        "model_revision": checkpoint.revision,
        **weights,
        "dtype": precision,
        "attention": attention,
        "engine": "transformers",
        "engine_version": transformers.__version__,
        "torch_version": str(torch.__version__),
        **device.conditions(),
        **({"remote_code": "allowed"} if remote_code.allowed else {}),
    }


def load(spec: Spec, recipe: Recipe, **more: Any) -> Loaded:
    """Load what `check` fetched. `more` goes to `from_pretrained`."""
    device, checkpoint = devices.choose(spec.device), checkpoints.find(recipe.model, offline=True)
    options = recipe.options(checkpoint, device) | {"device_map": {"": device.torch_device}, "use_safetensors": True}
    options["use_kernels"] = False  # the library would otherwise swap in kernels from the hub where it finds them
    if recipe.weights == "int8":
        options["quantization_config"] = BitsAndBytesConfig(load_in_8bit=True)
    if recipe.weights == "int4":
        nf4 = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": options["dtype"]}
        options["quantization_config"] = BitsAndBytesConfig(load_in_4bit=True, **nf4)
    transformers.utils.logging.disable_progress_bar()
    torch.manual_seed(spec.seed)
    # Imports and the device's start-up are not part of loading.
    recipe.kind._model_mapping.get(type(checkpoint.config), None)
    if "quantization_config" in options:
        logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # it would log a cast at every timed matmul
        importlib.import_module("bitsandbytes")
    torch.zeros(1, device=device.torch_device)

    start = device.now()
    model, report = recipe.kind.from_pretrained(checkpoint.folder, output_loading_info=True, **(options | more))
    elapsed = device.now() - start
    if missing := sorted(report["missing_keys"]):
        raise SpecError(f"{recipe.model} lacks weights, which would be random: {', '.join(missing[:3])}.")
    return Loaded(model.eval().requires_grad_(False), checkpoint, device, elapsed, host_memory.peak())
