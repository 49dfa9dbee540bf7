"""A mixture of experts behind a cache of slots: throughput, the parts of a step and memory, each in its own pass."""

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
from ...engines.transformers import checkpoints, loading, scoring
from ...engines.transformers.decoding import Decoder, Generated, generate
from ...meters import allocator, host_memory
from ...meters.records import measured, sampled
from ...meters.tensor_sizes import held_bytes
from ...prompts import texts
from . import disk, streaming
from .step_timing import Recorder
from .streaming import ExpertCache

NOTES = {
    "resident": "Like the cached arms, the resident control runs the library's eager experts, not its fastest.",
    "warm": "With a warm page cache, a miss reads from the system's RAM if the file fits. No figure counts that RAM.",
    "dropped": "With the page cache dropped, a miss reads from the disk, which may have a cache of its own.",
}
PASSES = "Steps are timed in a pass that waits for the device around each part. Throughput is from one that does not."


@dataclass(frozen=True)
class Subject:
    loaded: loading.Loaded
    cache: ExpertCache | None
    text: texts.Text
    nll: Trial  # the same for every workload, so scored once


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    recipe, checkpoint = _recipe(spec), checkpoints.find(spec.model)
    skeleton = loading.skeleton(spec, recipe)
    total = sum(next(iter(layer.values()))[0] for layer in streaming.shapes_of(checkpoint, skeleton).values())
    if arm.slots and arm.slots > total:
        raise SpecError(f"{arm.name} has {arm.slots:,} slots, and {checkpoint.name} only {total:,} routed experts.")
    if arm.page_cache == "dropped" and not disk.CAN_DROP:
        raise SpecError(f"{arm.name}: this system cannot drop a file from its page cache.")
    checkpoint.require_context(spec.nll_context, f"nll_context = {spec.nll_context}")
    text, needed = texts.tokenized(checkpoint.tokenizer, spec.text), spec.nll_context + 1
    for one in spec.workloads:
        checkpoint.require_request(one.prompt_len, one.output_len)
        needed = max(needed, (spec.requests + 1) * one.batch_size * one.prompt_len)
    if len(text.ids) < needed:  # a prompt that came twice would flatter the cache
        raise SpecError(f"{text.name} has {len(text.ids):,} tokens, and the prompts and the NLL need {needed:,}.")
    conditions = loading.check(spec, recipe) | {"arm": arm.policy, "mode": "eager", "dataset": text.name}
    if arm.slots:
        streaming.layout(checkpoint, skeleton)
        conditions |= {"cache_slots": format_value(arm.slots), "page_cache": arm.page_cache}
    return conditions


def load(spec: Spec, arm: Arm) -> Subject:
    recipe, cache = _recipe(spec), None
    with streaming.leaving_experts_on_disk() if arm.slots else nullcontext():
        loaded = loading.load(spec, recipe, experts_implementation="eager")
    if arm.slots:
        layers = streaming.layout(loaded.checkpoint, loading.skeleton(spec, recipe))
        cache = ExpertCache(loaded, layers, arm, spec.seed)
    text = texts.tokenized(loaded.checkpoint.tokenizer, spec.text)
    nll = scoring.nll(Decoder(loaded.model, loaded.device), text, spec.nll_context, spec.nll_chunk)
    return Subject(loaded, cache, text, nll)


@torch.inference_mode()
def measure(spec: Spec, arm: Arm, subject: Subject, workload: Workload) -> Iterator[Trial | str]:
    loaded, count = subject.loaded, workload.output_len
    decoder = Decoder(loaded.model, loaded.device)
    rows = subject.text.rows((spec.requests + 1) * workload.batch_size, workload.prompt_len)
    earlier, *prompts = torch.tensor(rows, device=loaded.device.torch_device).split(workload.batch_size)
    yield from (NOTES[arm.page_cache if arm.slots else arm.policy], PASSES)

    def serve(prompt: Tensor, count: int = count) -> Generated:
        run = generate(decoder, prompt, count)
        decoder.end()  # freeing the KV cache is not part of the next request
        return run

    def start_afresh() -> None:
        """Both passes find the cache as one other request left it, so they make the same look-ups and misses."""
        if subject.cache:
            subject.cache.clear()
        serve(earlier, 2)

    watching_ram = host_memory.reset_peak()
    start_afresh()
    runs = [serve(prompt) for prompt in prompts]
    figures = loaded.figures(host_memory.peak() if watching_ram else None)

    start_afresh()
    recorder = Recorder(loaded, subject.cache)
    with recorder.watching():
        for prompt in prompts:
            serve(prompt)
    steps = recorder.trial(count)
    del recorder  # it holds the routers' inputs
    if not any(one.metric == "experts_predicted" for one in steps.measurements):
        yield "How well experts can be predicted is not measured: it takes two routers in a row that pick them."

    memory = allocator.measure(
        loaded.device.torch_device, partial(generate, decoder, prompts[0], count), held_bytes(loaded.model)
    )
    # The slots are taken at loading, so an increment would hide the very memory that the arms differ in.
    figures += [one for one in memory if not one.metric.endswith("_increment")]
    figures += measured(kv_cache_bytes=held_bytes(decoder.cache)) + steps.measurements + subject.nll.measurements
    requests = sampled("request", [run.figures(workload.prompt_len) for run in runs])
    gaps = Series("token", {"itl": [gap for run in runs for gap in run.gaps]})
    yield Trial({}, "ok", figures, [requests, gaps, *steps.series, *subject.nll.series])


def _recipe(spec: Spec) -> loading.Recipe:
    return loading.Recipe(spec.model, spec.dtype)
