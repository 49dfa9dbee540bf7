"""A mixture of experts behind an expert cache. Throughput, step breakdown and memory are three separate passes."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from ....schemas.conditions import format_value
from ....schemas.records import Series, Trial
from ....schemas.specs.base import SpecError
from ....schemas.specs.expert_cache import Arm, Spec, Workload
from ...engines.transformers import checkpoints, loading, metering, scoring
from ...engines.transformers.decoding import Decoder, Generation, generate
from ...meters import allocator, host_memory, nvml
from ...meters.records import measured, sampled
from ...meters.tensor_sizes import storage_bytes
from ...prompts import texts
from . import disk, streaming
from .step_timing import StepRecorder
from .streaming import ExpertCache

NOTES = {
    "resident": "Like the cached arms, the resident control runs transformers' eager experts, not its fastest ones.",
    "warm": "With a warm page cache, a miss reads from the system's RAM if the file fits. No metric counts that RAM.",
    "dropped": "With the page cache dropped, a miss reads from the disk, which may have a cache of its own.",
}
TIMING_NOTE = "Step times come from a pass that synchronises around each part. Throughput is from one that does not."


@dataclass(frozen=True)
class LoadedArm:
    loaded: loading.LoadedModel
    cache: ExpertCache | None
    text: texts.TokenizedText
    nll: Trial  # scored once, since it is the same for every workload


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    settings = _model_settings(spec)
    checkpoint = checkpoints.find(spec.model)
    skeleton = loading.build_skeleton(spec, settings)
    expert_count = sum(
        next(iter(layer.values()))[0] for layer in streaming.expert_shapes(checkpoint, skeleton).values()
    )
    if arm.slots and arm.slots > expert_count:
        raise SpecError(
            f"{arm.name} has {arm.slots:,} slots, and {checkpoint.name} only {expert_count:,} routed experts."
        )
    if arm.page_cache == "dropped" and not disk.CAN_DROP_PAGE_CACHE:
        raise SpecError(f"{arm.name}: this system cannot drop a file from its page cache.")
    checkpoint.require_context(spec.nll_context, f"nll_context = {spec.nll_context}")
    text = texts.tokenize(checkpoint.tokenizer, spec.text)
    needed = spec.nll_context + 1
    for workload in spec.workloads:
        checkpoint.require_request(workload.prompt_len, workload.output_len)
        needed = max(needed, (spec.requests + 1) * workload.batch_size * workload.prompt_len)
    if len(text.ids) < needed:  # a repeated prompt would inflate the hit rate
        raise SpecError(f"{text.name} has {len(text.ids):,} tokens, and the prompts and the NLL need {needed:,}.")
    conditions = loading.check_model(spec, settings) | {"arm": arm.policy, "mode": "eager", "dataset": text.name}
    if arm.slots:
        streaming.locate_experts(checkpoint, skeleton)
        conditions |= {"cache_slots": format_value(arm.slots), "page_cache": arm.page_cache}
    return conditions


def load(spec: Spec, arm: Arm) -> LoadedArm:
    settings = _model_settings(spec)
    cache = None
    with streaming.leaving_experts_on_disk() if arm.slots else nullcontext():
        loaded = loading.load_model(spec, settings, experts_implementation="eager")
    if arm.slots:
        layers = streaming.locate_experts(loaded.checkpoint, loading.build_skeleton(spec, settings))
        cache = ExpertCache(loaded, layers, arm, spec.seed)
    text = texts.tokenize(loaded.checkpoint.tokenizer, spec.text)
    nll = scoring.measure_nll(Decoder(loaded.model, loaded.device), text, spec.nll_context, spec.nll_chunk)
    return LoadedArm(loaded, cache, text, nll)


@torch.inference_mode()
def measure(spec: Spec, arm: Arm, loaded_arm: LoadedArm, workload: Workload) -> Iterator[Trial | str]:
    loaded = loaded_arm.loaded
    count = workload.output_len
    decoder = Decoder(loaded.model, loaded.device)
    rows = loaded_arm.text.passages((spec.requests + 1) * workload.batch_size, workload.prompt_len)
    warm_up_prompt, *prompts = torch.tensor(rows, device=loaded.device.torch_device).split(workload.batch_size)
    yield from (NOTES[arm.page_cache if arm.slots else arm.policy], TIMING_NOTE)

    def serve(prompt: Tensor, count: int = count) -> Generation:
        run = generate(decoder, prompt, count)
        decoder.end()  # freeing the KV cache is not part of the next request
        return run

    def reset_cache() -> None:
        """Empty the cache and warm it with one request, so that both passes have the same hits and misses."""
        if loaded_arm.cache:
            loaded_arm.cache.clear()
        serve(warm_up_prompt, 2)

    tracks_ram = host_memory.reset_peak()
    reset_cache()
    with nvml.watch(loaded.device.torch_device) as timed:
        runs = [serve(prompt) for prompt in prompts]
    measurements = loaded.measurements(host_memory.peak() if tracks_ram else None)

    reset_cache()
    recorder = StepRecorder(loaded, loaded_arm.cache)
    with recorder.recording():
        for prompt in prompts:
            serve(prompt)
    steps = recorder.trial(count)
    del recorder  # it holds the routers' inputs
    if not any(measurement.metric == "experts_predicted" for measurement in steps.measurements):
        yield "experts_predicted is not measured: it needs two consecutive routers that return their chosen experts."

    memory = metering.measure_memory(loaded, partial(generate, decoder, prompts[0], count))
    # The slots are allocated at load time, so an increment would leave out the memory in which the arms differ.
    measurements += [measurement for measurement in memory if measurement.metric not in allocator.INCREMENT_METRICS]
    measurements += (
        measured(kv_cache_bytes=storage_bytes(decoder.cache)) + steps.measurements + loaded_arm.nll.measurements
    )
    requests = sampled("request", [run.metrics(workload.prompt_len) for run in runs])
    gaps = Series("token", {"itl": [gap for run in runs for gap in run.gaps]})
    trial = Trial({}, "ok", measurements, [requests, gaps, *steps.series, *loaded_arm.nll.series])
    yield from metering.report(loaded, trial, timed, sum(run.tokens.numel() for run in runs))


def _model_settings(spec: Spec) -> loading.ModelSettings:
    return loading.ModelSettings(spec.model, spec.dtype)
