"""Builds a model without weights, and traces a request through the engine's own decoder and caches."""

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
    path = Path(reference).expanduser()
    on_hub = not path.exists()
    if on_hub and path.suffix == ".json":
        raise SpecError(f"There is no file {reference}.")
    if on_hub:
        path = hub.download(reference, ["config.json"], offline=False)
    if path.is_dir() and not (path / "config.json").is_file():
        raise SpecError(f"{reference} has no config.json, so it is not a transformers model.")
    return Checkpoint(reference, reference, path, on_hub)


class WeightlessModel:
    """A model as the engine would load it for an arm. The arm's cache plays no part until `trace`."""

    def __init__(self, checkpoint: Checkpoint, arm: Arm, target: Target) -> None:
        if method := quantization.stored_method(checkpoint):
            raise SpecError(
                f"{checkpoint.reference} is already quantised with {method}, whose kernels cannot be traced. "
                "Give the unquantised model, with int8 or int4 weights if you want them quantised."
            )
        if arm.attention not in ("auto", "eager", "sdpa"):
            raise SpecError(f"{arm.attention} cannot be traced. Only sdpa and eager attention can.")
        settings = loading.ModelSettings(checkpoint.reference, arm.dtype, arm.weights, arm.attention)
        device = Device(torch.device(target))
        self.target = target
        self.dtype = settings.precision(checkpoint, device)
        self.module = loading.build_on_meta(checkpoint, settings, device).eval().requires_grad_(False)
        dtype = loading.DTYPES[self.dtype]
        _keep_in_fp32(self.module, dtype)
        if arm.weights != "stored":
            quantized.quantize(self.module, arm.weights)
        experts = (weight.nbytes for name, weight in self.module.named_parameters() if "experts" in name)
        self._loaded = Traced(
            weights=storage_bytes(self.module),
            kv_cache=0,
            increment=0,
            quantizing=2 * quantized.largest_matrix(self.module) * dtype.itemsize,
            merging=2 * max(experts, default=0),
            is_int8=arm.weights == "int8",
        )

    @property
    def has_state_layers(self) -> bool:
        return any(getattr(CachePolicy().create_cache(self.module.config, 1), "is_linear", ()))

    def trace(self, arm: Arm, workload: Workload) -> Traced:
        """Trace the prefill and the first and last decode steps. The steps between need no more than the last."""
        is_offloaded = arm.kv_cache == "offloaded"
        policy = CachePolicy("retained" if is_offloaded else arm.kv_cache, arm.window or 0, arm.keep_first or 0)
        decoder, tracer = Decoder(self.module, Device(META), policy), Tracer()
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

        with torch.no_grad(), kernels.imitating(self.target), tracer:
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
        return replace(self._loaded, kv_cache=storage_bytes(decoder.cache), increment=increment)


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
