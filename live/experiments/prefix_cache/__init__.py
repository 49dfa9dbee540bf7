"""The same prompts three times over, against a store of prefixes that spills from the device to host memory."""

from collections.abc import Iterator
from dataclasses import asdict

import torch

from ....schemas.conditions import format_value
from ....schemas.records import Trial
from ....schemas.specs.base import SpecError
from ....schemas.specs.prefix_cache import Arm, Spec, Workload
from ...engines.transformers import checkpoints, devices, loading, prefixes
from ...engines.transformers.decoding import Decoder
from ...engines.transformers.prefixes import Answer, Prefix
from ...meters import host_memory
from ...meters.records import measured, sampled
from ...prompts import texts
from ...prompts.revisits import PASSES
from .tiers import Store

ONE_MEMORY = {
    "cpu": "On a CPU both tiers are RAM. Spills and restores are real copies, but they cross no bus.",
    "mps": "On Apple silicon both tiers are the same RAM. Spills and restores are real copies, but they cross no bus.",
}


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    recipe, checkpoint = loading.Recipe(spec.model, spec.dtype), checkpoints.find(spec.model)
    text = texts.tokenized(checkpoint.tokenizer, spec.text)
    for one in spec.workloads:
        checkpoint.require_request(one.prompt_len, one.output_len)
        prompts_of(text, one)
    prefixes.require_cache(Decoder(loading.skeleton(spec, recipe), devices.choose(spec.device)))
    return loading.check(spec, recipe) | {"dataset": text.name, "kv_cache": "retained", "eviction": arm.eviction}


def load(spec: Spec, arm: Arm) -> loading.Loaded:
    return loading.load(spec, loading.Recipe(spec.model, spec.dtype))


@torch.inference_mode()
def measure(spec: Spec, arm: Arm, loaded: loading.Loaded, workload: Workload) -> Iterator[Trial | str]:
    device, decoder = loaded.device, Decoder(loaded.model, loaded.device)
    prompts = prompts_of(texts.tokenized(loaded.checkpoint.tokenizer, spec.text), workload)
    size, can_cut = _warm_up(decoder, prompts[0], workload.output_len)
    unit = size if spec.budget_unit == "prompts" else 2**20
    store = Store(device, int(arm.device_budget * unit), int(arm.host_budget * unit), arm.eviction)
    budgets = {"device_kv_capacity_bytes": store.near.budget, "host_kv_capacity_bytes": store.far.budget}
    if can_cut:
        budgets["kv_capacity"] = store.near.budget * (workload.prompt_len - 1) // size  # tokens
    else:
        yield prefixes.SNAPSHOTS
    if device.kind in ONE_MEMORY:
        yield ONE_MEMORY[device.kind]
    if size > max(store.near.budget, store.far.budget) > 0:
        yield f"{arm.name} can keep no prompt of {workload.prompt_len:,} tokens, which takes {size / 2**20:,.2f} MiB."

    first: list[list[int]] = []
    for name, visit in PASSES.items():
        watching_ram = host_memory.reset_peak()
        answers, tiers = zip(*(serve(decoder, store, prompt, workload.output_len) for prompt in prompts), strict=True)
        reuse = ["hit" if one.cached else "miss" for one in answers]
        labels = {"reuse": reuse, "tier": tiers, "path": list(map(_path, answers)), "visit": [visit] * len(prompts)}
        figures = loaded.figures(host_memory.peak() if watching_ram else None)
        figures += measured(cache_hit_rate=reuse.count("hit") / len(reuse), **asdict(store.take_traffic()))
        conditions = {"pass": name} | {key: format_value(value) for key, value in budgets.items()}
        yield Trial(conditions, "ok", figures, [sampled("request", [one.figures() for one in answers], **labels)])
        replies = [one.ids for one in answers]
        first = first or replies
        if replies != first:
            yield f"In {arm.name}, some replies of {name} differ from the cold ones, as rounding can make them."


def serve(decoder: Decoder, store: Store, prompt: list[int], count: int) -> tuple[Answer, str]:
    """One request, and the tier that served it. Storing its prefix, and so any spill, follows its last token."""
    answer = prefixes.answer(decoder, prompt, count, store.find, boundary=len(prompt) - 1)
    decoder.end()
    assert answer.kept
    store.put(_entry(answer.kept, prompt))
    return Answer(answer.generated, answer.prompt_len, answer.cached, None), store.served_from


def prompts_of(text: texts.Text, workload: Workload) -> list[list[int]]:
    """Passages that differ from their first token on, after the opening that they share."""
    shared = workload.shared_len or 0
    if (kinds := len(set(text.ids))) < workload.prompts:
        raise SpecError(f"{text.name} has {kinds:,} different tokens, too few to start {workload.prompts:,} prompts.")
    [opening], passages, start = text.rows(1, shared), dict[int, list[int]](), shared
    while len(passages) < workload.prompts:
        while text.ids[start % len(text.ids)] in passages:
            start += 1
        passage = [text.ids[(start + offset) % len(text.ids)] for offset in range(workload.prompt_len - shared)]
        passages[passage[0]] = opening + passage
        start += len(passage)
    return list(passages.values())


def _entry(kept: Prefix, prompt: list[int]) -> Prefix:
    """The prompt's part, in memory of its own: a view would keep the reply's alive."""
    return kept.cut(len(prompt) - 1).copy() if prefixes.can_cut(kept.cache) else kept


def _warm_up(decoder: Decoder, prompt: list[int], count: int) -> tuple[int, bool]:
    """A miss, a spill and a restore. Gives the bytes of one entry, and whether it can be cut."""
    store = Store(decoder.device, 0, 2**62, "lru")
    for _ in range(2):
        serve(decoder, store, prompt, count)
    [entry] = store.far.entries
    return entry.size, prefixes.can_cut(entry.cache)


def _path(answer: Answer) -> str:
    return (
        "root" if not answer.cached else "whole_prompt" if answer.cached == answer.prompt_len - 1 else "shared_prefix"
    )
