"""Measures the time, memory and NLL of one configuration of a causal model, each in a separate pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch

from ...schemas.conditions import format_value
from ...schemas.records import Series, Trial
from ...schemas.specs.base import SpecError
from ...schemas.specs.generation import Arm, Spec, Workload
from ..engines import failures
from ..engines.transformers import checkpoints, devices, loading, scoring
from ..engines.transformers.decoding import Decoder, generate
from ..engines.transformers.kv_caches import CachePolicy
from ..meters import allocator, host_memory
from ..meters.records import measured, sampled
from ..meters.tensor_sizes import storage_bytes
from ..prompts import texts

CACHE_NOTES = {
    "offloaded": "An offloaded cache is counted in full as KV cache, though most of it is in host memory.",
    "quantized": "The quantized cache is fp8. It takes its scale from the first tokens that it is given.",
    "window": "A window cache drops tokens after each forward pass, so the prefill attends to the whole prompt.",
}


@dataclass(frozen=True)
class LoadedArm:
    loaded: loading.LoadedModel
    text: texts.TokenizedText
    nll: Trial  # scored once, since it is the same for every workload
    notes: list[str]


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    settings = _model_settings(spec, arm)
    device = devices.choose(spec.device)
    if arm.kv_cache == "offloaded" and device.kind != "cuda":
        raise SpecError(f"{arm.name}: an offloaded cache needs CUDA, and the device is {device.kind}.")
    checkpoint = checkpoints.find(settings.model)
    for workload in spec.workloads:
        checkpoint.require_request(workload.prompt_len, workload.output_len)
    checkpoint.require_context(spec.nll_context, f"nll_context = {spec.nll_context}")
    text = texts.tokenize(checkpoint.tokenizer, spec.text)
    needed = spec.nll_passages * spec.nll_context + 1
    if len(text.ids) < needed:
        raise SpecError(f"{text.name} has {len(text.ids):,} tokens, and nll_passages × nll_context needs {needed:,}.")
    _check_cache(arm, Decoder(loading.build_skeleton(spec, settings), device, _cache_policy(arm)))
    conditions = {"dataset": text.name, "kv_cache": arm.kv_cache, "compile": format_value(arm.compile)}
    if arm.window:
        conditions |= {"window": format_value(arm.window), "keep_first": format_value(arm.keep_first or 0)}
    return loading.check_model(spec, settings) | conditions


def load(spec: Spec, arm: Arm) -> LoadedArm:
    loaded = loading.load_model(spec, _model_settings(spec, arm))
    text = texts.tokenize(loaded.checkpoint.tokenizer, spec.text)
    notes = [CACHE_NOTES[arm.kv_cache]] if arm.kv_cache in CACHE_NOTES else []
    if arm.weights != "stored" and loaded.device.kind != "cuda":
        notes.append("bitsandbytes is tuned for CUDA. Its speed on this device does not predict its speed there.")
    try:
        decoder = Decoder(loaded.model, loaded.device, _cache_policy(arm))
        nll = scoring.measure_nll(decoder, text, spec.nll_context, spec.nll_chunk, spec.nll_passages)
    except Exception as error:  # time and memory can still be measured
        nll = Trial({}, "partial")
        notes.append(f"{arm.name} has no NLL. {failures.log_and_summarize(error)}")
    return LoadedArm(loaded, text, nll, notes)


@torch.inference_mode()
def measure(spec: Spec, arm: Arm, loaded_arm: LoadedArm, workload: Workload) -> Iterator[Trial | str]:
    loaded = loaded_arm.loaded
    count = workload.output_len
    decoder = Decoder(loaded.model, loaded.device, _cache_policy(arm))
    prompt = torch.tensor(
        loaded_arm.text.passages(workload.batch_size, workload.prompt_len), device=loaded.device.torch_device
    )
    yield from loaded_arm.notes
    if prompt.numel() > len(loaded_arm.text.ids):
        yield f"{loaded_arm.text.name} is shorter than a batch of prompts, so the prompts repeat it."

    compile_time = None
    if arm.compile:
        try:
            compile_time = decoder.compile(prompt, workload.prompt_len + count)
        except Exception as error:
            if failures.is_out_of_memory(error):
                raise
            yield f"{arm.name} did not compile, and ran eagerly. {failures.log_and_summarize(error)}"
    if decoder.compiled and loaded.device.kind == "cuda":
        yield "Memory that a CUDA graph uses during a step counts as reserved, not as allocated."

    tracks_ram = host_memory.reset_peak()
    runs = []
    for _ in range(spec.warmups + spec.iterations):
        runs.append(generate(decoder, prompt, count))
        cache_bytes = storage_bytes(decoder.cache)
        if not decoder.compiled:
            decoder.end()  # freeing the cache is not part of the next request
    del runs[: spec.warmups]
    measurements = loaded.measurements(host_memory.peak() if tracks_ram else None)
    generate_once = partial(generate, decoder, prompt, count)
    measurements += allocator.measure(
        loaded.device.torch_device, generate_once, storage_bytes(loaded.model), reused=storage_bytes(decoder.cache)
    )
    measurements += measured(kv_cache_bytes=cache_bytes, compile_time=compile_time)

    requests = sampled("request", [run.metrics(workload.prompt_len) for run in runs])
    gaps = Series("token", {"itl": [gap for run in runs for gap in run.gaps]})
    conditions = {"compile": "failed"} if arm.compile and not decoder.compiled else {}
    nll = loaded_arm.nll
    yield Trial(conditions, nll.status, measurements + nll.measurements, [requests, gaps, *nll.series])


def _model_settings(spec: Spec, arm: Arm) -> loading.ModelSettings:
    return loading.ModelSettings(arm.model or spec.model, arm.dtype, arm.weights, arm.attention)


def _cache_policy(arm: Arm) -> CachePolicy:
    return CachePolicy(arm.kv_cache, arm.window or 0, arm.keep_first or 0)


def _check_cache(arm: Arm, decoder: Decoder) -> None:
    config = decoder.model.config
    try:
        if arm.kv_cache != "recompute" and decoder.cache_parameter not in decoder.forward_parameters:
            raise ValueError("the model has no KV cache")
        if arm.kv_cache == "window" and "position_ids" not in decoder.forward_parameters:
            raise ValueError("the model does not accept position_ids")
        decoder.begin(1)
    except (ValueError, ImportError) as error:
        raise SpecError(
            f"{arm.name}: a {arm.kv_cache} cache does not work with {config.model_type}: {error}."
        ) from error
