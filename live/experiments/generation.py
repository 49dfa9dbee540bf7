"""Measures the time, memory and NLL of one configuration of a causal model, each in a separate pass."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch

from ...schemas.conditions import format_value
from ...schemas.records import Series, Trial
from ...schemas.specs.base import SpecError
from ...schemas.specs.generation import Arm, Spec, Workload
from ..engines import failures, likelihood
from ..engines.transformers import checkpoints, devices, loading, metering, scoring
from ..engines.transformers.decoding import Decoder, Generation, generate
from ..engines.transformers.kv_caches import CachePolicy
from ..meters import bandwidth, host_memory, nvml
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
    likelihood.require_tokens(text, spec.nll_context, spec.nll_passages)
    _check_cache(arm, Decoder(loading.build_skeleton(spec, settings), device, _cache_policy(arm)))
    conditions = {"dataset": text.name, "kv_cache": arm.kv_cache}
    conditions |= {"compile": format_value(arm.compile), "cuda_graph": format_value(arm.cuda_graph)}
    if arm.window:
        conditions |= {"window": format_value(arm.window), "keep_first": format_value(arm.keep_first or 0)}
    return loading.check_model(spec, settings) | conditions


def load(spec: Spec, arm: Arm) -> LoadedArm:
    _require_cuda_for_graph(spec, arm)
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

    device_bandwidth = bandwidth.of_device(loaded.device.torch_device)
    capacity = workload.prompt_len + count
    backend = decoder.attention_backend(prompt, capacity)
    first_cache_bytes = storage_bytes(decoder.cache)
    decoder.end()
    conditions = {"attention_backend": backend} if backend else {}
    measurements = []
    if arm.cuda_graph and count > 1:
        measurements += measured(capture_time=_capture_and_check(decoder, prompt, count))
    if arm.compile:
        try:
            measurements += measured(compile_time=decoder.compile(prompt, capacity))
        except Exception as error:
            if failures.is_out_of_memory(error):
                raise
            conditions["compile"] = "failed"
            yield f"{arm.name} did not compile, and ran eagerly. {failures.log_and_summarize(error)}"
    if decoder.fixed_step and loaded.device.kind == "cuda":
        yield "Memory that a CUDA graph uses during a step counts as reserved, not as allocated."

    def serve() -> Generation:
        run = generate(decoder, prompt, count)
        if not decoder.fixed_step:
            decoder.end()  # freeing the cache is not part of the next request
        return run

    tracks_ram = host_memory.reset_peak()
    for _ in range(spec.warmups):
        serve()
    with nvml.watch(loaded.device.torch_device) as timed:
        runs = [serve() for _ in range(spec.iterations)]
    measurements += loaded.measurements(host_memory.peak() if tracks_ram else None)
    generate_once = partial(generate, decoder, prompt, count)
    measurements += metering.measure_memory(loaded, generate_once, reused=storage_bytes(decoder.cache))
    cache_bytes = storage_bytes(decoder.cache)
    decoder.end()
    measurements += measured(kv_cache_bytes=cache_bytes)

    gaps = [gap for run in runs for gap in run.gaps]
    weight_bytes = bandwidth.weights_read_per_step(loaded.model, workload.batch_size)
    if gaps and weight_bytes and device_bandwidth:
        step_bytes = weight_bytes + (first_cache_bytes + cache_bytes) / 2
        measurements.append(bandwidth.utilization(step_bytes, statistics.median(gaps), device_bandwidth))
    requests = sampled("request", [run.metrics(workload.prompt_len) for run in runs])
    nll = loaded_arm.nll
    series = [requests, Series("token", {"itl": list(gaps)}), *nll.series]
    trial = Trial(conditions, nll.status, measurements + nll.measurements, series)
    yield from metering.report(loaded, trial, timed, sum(run.tokens.numel() for run in runs), runs)


def _require_cuda_for_graph(spec: Spec, arm: Arm) -> None:
    if arm.cuda_graph and (kind := devices.choose(spec.device).kind) != "cuda":
        raise failures.SettingFailedError("cuda_graph", f"A CUDA graph needs CUDA, and the device is {kind}.")


def _capture_and_check(decoder: Decoder, prompt: torch.Tensor, count: int) -> float:
    """Capture the decode step, check that replaying it gives the eager step's tokens, and return the capture's ms."""
    eager_tokens = generate(decoder, prompt, count).tokens
    try:
        capture_time = decoder.capture(prompt, prompt.shape[1] + count)
        has_same_tokens = torch.equal(generate(decoder, prompt, count).tokens, eager_tokens)
    except Exception as error:
        if failures.is_out_of_memory(error):
            raise
        cause = f"The decode step could not be captured. {failures.log_and_summarize(error)}"
        raise failures.SettingFailedError("cuda_graph", cause) from error
    if not has_same_tokens:
        raise failures.SettingFailedError("cuda_graph", "The replayed step gave other tokens than the eager step.")
    return capture_time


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
