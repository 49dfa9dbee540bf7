"""Sends the same prompts three times to a store of KV prefixes that spills from the device to host memory."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial

import torch

from ....schemas.conditions import format_value
from ....schemas.records import Measurement, Trial
from ....schemas.specs.base import SpecError
from ....schemas.specs.prefix_cache import Arm, Spec, Workload
from ...engines.transformers import checkpoints, devices, loading, metering, prefixes
from ...engines.transformers.decoding import Decoder
from ...engines.transformers.prefixes import Prefix, PrefixedGeneration
from ...meters import host_memory, nvml
from ...meters.records import measured, sampled
from ...prompts import texts
from ...prompts.revisits import PASSES
from .tiers import PrefixStore

SHARED_MEMORY_NOTES = {
    "cpu": "On a CPU both tiers are RAM. Spills and restores are copies within RAM, with no PCIe transfer.",
    "mps": "On Apple silicon both tiers are the same RAM. Spills and restores are copies, with no PCIe transfer.",
}


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    settings = loading.ModelSettings(spec.model, spec.dtype)
    checkpoint = checkpoints.find(spec.model)
    text = texts.tokenize(checkpoint.tokenizer, spec.text)
    for workload in spec.workloads:
        checkpoint.require_request(workload.prompt_len, workload.output_len)
        build_prompts(text, workload)  # raises if the text has too few different tokens
    prefixes.require_cache(Decoder(loading.build_skeleton(spec, settings), devices.choose(spec.device)))
    conditions = {"dataset": text.name, "kv_cache": "retained", "eviction": arm.eviction}
    return loading.check_model(spec, settings) | conditions


def load(spec: Spec, arm: Arm) -> loading.LoadedModel:
    return loading.load_model(spec, loading.ModelSettings(spec.model, spec.dtype))


@torch.inference_mode()
def measure(spec: Spec, arm: Arm, loaded: loading.LoadedModel, workload: Workload) -> Iterator[Trial | str]:
    device = loaded.device
    decoder = Decoder(loaded.model, device)
    prompts = build_prompts(texts.tokenize(loaded.checkpoint.tokenizer, spec.text), workload)
    entry_bytes, can_crop = _warm_up(decoder, prompts[0], workload.output_len)
    unit_bytes = entry_bytes if spec.budget_unit == "prompts" else 2**20
    new_store = partial(
        PrefixStore, device, int(arm.device_budget * unit_bytes), int(arm.host_budget * unit_bytes), arm.eviction
    )
    memory = _measure_memory(loaded, new_store(), prompts, workload.output_len)
    store = new_store()
    budgets = {"device_kv_capacity_bytes": store.device_tier.budget, "host_kv_capacity_bytes": store.host_tier.budget}
    if can_crop:
        budgets["kv_capacity"] = store.device_tier.budget * (workload.prompt_len - 1) // entry_bytes  # tokens
    else:
        yield prefixes.SNAPSHOT_NOTE
    if device.kind in SHARED_MEMORY_NOTES:
        yield SHARED_MEMORY_NOTES[device.kind]
    if entry_bytes > max(store.device_tier.budget, store.host_tier.budget) > 0:
        yield f"{arm.name} cannot cache one prompt of {workload.prompt_len:,} tokens ({entry_bytes / 2**20:,.2f} MiB)."

    cold_replies: list[list[int]] = []
    for pass_name, visit in PASSES.items():
        tracks_ram = host_memory.reset_peak()
        with nvml.watch(device.torch_device) as timed:
            served = [serve(decoder, store, prompt, workload.output_len) for prompt in prompts]
        results, tiers = zip(*served, strict=True)
        reuse = ["hit" if result.cached else "miss" for result in results]
        labels = {
            "reuse": reuse,
            "tier": tiers,
            "path": list(map(_path_label, results)),
            "visit": [visit] * len(prompts),
        }
        measurements = loaded.measurements(host_memory.peak() if tracks_ram else None) + memory[pass_name]
        measurements += measured(cache_hit_rate=reuse.count("hit") / len(reuse), **asdict(store.take_metrics()))
        conditions = {"pass": pass_name} | {key: format_value(value) for key, value in budgets.items()}
        requests = sampled("request", [result.metrics() for result in results], **labels)
        trial, runs = Trial(conditions, "ok", measurements, [requests]), [result.generation for result in results]
        yield from metering.report(loaded, trial, timed, len(prompts) * workload.output_len, runs)
        replies = [result.ids for result in results]
        cold_replies = cold_replies or replies
        if replies != cold_replies:
            yield f"In {arm.name}, some replies of {pass_name} differ from the cold pass. Rounding can cause this."


def serve(decoder: Decoder, store: PrefixStore, prompt: list[int], count: int) -> tuple[PrefixedGeneration, str]:
    """Serve one request, and return it with the tier that it hit. Storing its prefix happens after its timing."""
    result = prefixes.generate_from_prefix(decoder, prompt, count, store.find, keep_tokens=len(prompt) - 1)
    decoder.end()
    assert result.kept
    store.put(_store_entry(result.kept, prompt))
    return PrefixedGeneration(result.generation, result.prompt_len, result.cached, None), store.served_from


def build_prompts(text: texts.TokenizedText, workload: Workload) -> list[list[int]]:
    """Build prompts that start with `shared_len` common tokens and then differ from the very next token."""
    shared = workload.shared_len or 0
    distinct_tokens = len(set(text.ids))
    if distinct_tokens < workload.prompts:
        raise SpecError(
            f"{text.name} has {distinct_tokens:,} different tokens, too few to start {workload.prompts:,} prompts."
        )
    [shared_prefix] = text.passages(1, shared)
    prompts: dict[int, list[int]] = {}  # by their first token after the shared prefix
    start = shared
    while len(prompts) < workload.prompts:
        while text.ids[start % len(text.ids)] in prompts:
            start += 1
        passage = [text.ids[(start + offset) % len(text.ids)] for offset in range(workload.prompt_len - shared)]
        prompts[passage[0]] = shared_prefix + passage
        start += len(passage)
    return list(prompts.values())


def _measure_memory(
    loaded: loading.LoadedModel, store: PrefixStore, prompts: list[list[int]], count: int
) -> dict[str, list[Measurement]]:
    """Run every pass, untimed, on a store of its own. Return each one's memory, whose increment includes the store."""
    decoder = Decoder(loaded.model, loaded.device)
    counted_tiers = [store.device_tier, store.host_tier] if loaded.device.kind == "cpu" else [store.device_tier]

    def serve_all() -> None:
        for prompt in prompts:
            serve(decoder, store, prompt, count)

    return {
        name: metering.measure_memory(loaded, serve_all, sum(tier.size for tier in counted_tiers)) for name in PASSES
    }


def _store_entry(kept: Prefix, prompt: list[int]) -> Prefix:
    """Copy the prompt's part of the cache. A view would keep the reply's memory alive."""
    return kept.crop(len(prompt) - 1).copy() if prefixes.can_crop(kept.cache) else kept


def _warm_up(decoder: Decoder, prompt: list[int], count: int) -> tuple[int, bool]:
    """Run a miss, a spill and a restore. Return the bytes of one entry, and whether it can be cropped."""
    store = PrefixStore(decoder.device, 0, 2**62, "lru")
    for _ in range(2):
        serve(decoder, store, prompt, count)
    [entry] = store.host_tier.entries
    return entry.size, prefixes.can_crop(entry.cache)


def _path_label(result: PrefixedGeneration) -> str:
    if not result.cached:
        return "root"
    return "whole_prompt" if result.cached == result.prompt_len - 1 else "shared_prefix"
