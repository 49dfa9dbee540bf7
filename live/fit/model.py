"""Builds a model without weights, and traces a request through the engine's own decoder and caches."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ...schemas.specs.base import SpecError
from ...schemas.specs.generation import Arm, Workload
from ..engines import hub
from ..engines.transformers import loading, quantization
from ..engines.transformers.checkpoints import Checkpoint
from ..engines.transformers.decoding import Decoder
from ..engines.transformers.devices import Device
from ..engines.transformers.kv_caches import CachePolicy
from ..meters.tensor_sizes import storage_bytes
from . import kernels, quantized
from .messages import Target
from .overheads import Traced
from .tracer import META, Tracer


def find_config(reference: str) -> Checkpoint:
    """Find a config file, a folder, `id` or `id@revision`. From the hub, only the config is fetched."""
    path = Path(os.path.expanduser(reference))  # noqa: PTH111 (`Path` raises for an unknown user)
    if path.suffix.lower() == ".gguf":
        raise SpecError(f"{reference} is for llama.cpp. Only the transformers engine's memory can be estimated.")
    if on_hub := not os.path.exists(path):  # noqa: PTH110 (`Path` raises for a name that is too long)
        if path.suffix.lower() == ".json":
            raise SpecError(f"There is no file {reference}.")
        path = hub.download(reference, ["config.json"], offline=False)
    file = path / "config.json" if path.is_dir() else path
    if not file.is_file() or file.suffix.lower() != ".json":
        raise SpecError(f"{reference} has no config.json, so it is not a transformers model.")
    checkpoint = Checkpoint(reference, reference, path, on_hub)
    config = checkpoint.config
    if config.is_encoder_decoder:
        raise SpecError(f"{reference} is an encoder-decoder model ({config.model_type}). Only causal ones are traced.")
    if method := quantization.stored_method(checkpoint):
        raise SpecError(
            f"{reference} is already quantised with {method}, whose kernels cannot be traced. "
            "Give the unquantised model, with int8 or int4 weights if you want them quantised."
        )
    return checkpoint


class WeightlessModel:
    """A model as the engine would load it for an arm. The arm's cache plays no part until `trace`."""

    def __init__(self, checkpoint: Checkpoint, arm: Arm, target: Target) -> None:
        if arm.attention not in ("auto", "eager", "sdpa"):
            raise SpecError(f"{arm.attention} cannot be traced. Only sdpa and eager attention can.")
        settings = loading.ModelSettings(checkpoint.reference, arm.dtype, arm.weights, arm.attention)
        device = Device(torch.device(target))
        self.checkpoint, self.target = checkpoint, target
        self.dtype = settings.precision(checkpoint, device)
        self.module = loading.build_on_meta(checkpoint, settings, device).eval().requires_grad_(False)
        dtype = loading.DTYPES[self.dtype]
        _keep_in_fp32(self.module, dtype)
        if arm.weights != "stored":
            quantized.quantize(self.module, arm.weights)
        self.expert_sizes = [
            weight.nbytes for name, weight in self.module.named_parameters() if "experts" in name and weight.ndim == 3
        ]
        self._loaded = Traced(
            weights=storage_bytes(self.module),
            kv_cache=0,
            increment=0,
            least_increment=0,
            quantizing=2 * quantized.largest_matrix(self.module) * dtype.itemsize,
            merging=2 * max(self.expert_sizes, default=0),
            is_int8=arm.weights == "int8",
        )

    @property
    def has_state_layers(self) -> bool:
        return any(isinstance(module, torch.nn.Conv1d) for module in self.module.get_decoder().modules())

    def trace(self, arm: Arm, workload: Workload, deadline: float, *, pads_every_mask: bool = False) -> Traced:
        with kernels.imitating(self.target, pads_every_mask=pads_every_mask):
            kv_cache, increment = self._trace_request(arm, workload, Tracer(deadline))
            least = increment
            if arm.weights == "int8":
                with quantized.without_outliers():
                    _, least = self._trace_request(arm, workload, Tracer(deadline))
        return replace(self._loaded, kv_cache=kv_cache, increment=increment, least_increment=least)

    def _trace_request(self, arm: Arm, workload: Workload, tracer: Tracer) -> tuple[int, int]:
        """Return the bytes of the final cache, and the peak above the weights.

        Only the prefill and the first and last decode steps run. The steps between need no more than the last.
        """
        is_offloaded = arm.kv_cache == "offloaded"
        policy = CachePolicy("retained" if is_offloaded else arm.kv_cache, arm.window or 0, arm.keep_first or 0)
        decoder = Decoder(self.module, Device(META), policy)
        if arm.kv_cache != "recompute" and decoder.cache_parameter not in decoder.forward_parameters:
            raise SpecError(f"A {self.module.config.model_type} model has no KV cache. Choose recompute.")
        total = workload.prompt_len + workload.output_len

        def feed(count: int) -> None:
            decoder.feed(torch.ones(workload.batch_size, count, dtype=torch.int64, device=META)).argmax(-1)

        def prefill(count: int) -> None:
            decoder.begin(total)
            if is_offloaded:
                _offload(decoder.cache, tracer)
            feed(count)

        with torch.no_grad(), kernels.replaying_scans(self.module, tracer), tracer:
            prefill(workload.prompt_len)
            if workload.output_len > 1:
                feed(1)
            if workload.output_len > 3:
                with tracer.unmeasured():
                    prefill(total - 3)
                    feed(1)  # until this step, a sliding window's view keeps the whole prefill alive
            if workload.output_len > 2:
                feed(1)
        increment = tracer.peak
        if is_offloaded:  # the layer in use and the one being fetched
            increment += 2 * max(map(storage_bytes, getattr(decoder.cache, "layers", ())), default=0)
        return storage_bytes(decoder.cache), increment


def _keep_in_fp32(module: Any, dtype: torch.dtype) -> None:
    """Loading keeps some weights in fp32, and building from a config does not."""
    for pattern, kept_dtype in module._get_dtype_plan(dtype).items():
        for name, weight in module.named_parameters():
            if re.search(pattern.replace("*", ".*"), name):
                weight.data = weight.data.to(kept_dtype)


def _offload(cache: Any, tracer: Tracer) -> None:
    """Make each layer's keys and values leave the device once they are updated. The real cache needs CUDA streams."""
    update = cache.update

    def update_and_offload(*states: Any, **options: Any) -> Any:
        keys_values = update(*states, **options)
        for tensor in keys_values:
            tracer.release(tensor)
        return keys_values

    cache.update = update_and_offload
