"""Time, memory and NLL of one way of running a causal model, each in a pass of its own."""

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
from ..engines.transformers.kv_caches import Policy
from ..meters import allocator, host_memory
from ..meters.records import measured, sampled
from ..meters.tensor_sizes import held_bytes
from ..prompts import texts

NOTES = {
    "offloaded": "An offloaded cache is counted in full as KV cache, though most of it is in host memory.",
    "quantized": "The quantized cache is fp8. It takes its scale from the first tokens that it is given.",
    "window": "A window cache drops tokens after each forward pass, so a prompt still sees all of itself.",
}


@dataclass(frozen=True)
class Subject:
    loaded: loading.Loaded
    text: texts.Text
    nll: Trial  # the same for every workload, so scored once
    notes: list[str]


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    recipe, device = _recipe(spec, arm), devices.choose(spec.device)
    if arm.kv_cache == "offloaded" and device.kind != "cuda":
        raise SpecError(f"{arm.name}: an offloaded cache needs CUDA, and the device is {device.kind}.")
    checkpoint = checkpoints.find(recipe.model)
    for one in spec.workloads:
        checkpoint.require_request(one.prompt_len, one.output_len)
    checkpoint.require_context(spec.nll_context, f"nll_context = {spec.nll_context}")
    text, needed = texts.tokenized(checkpoint.tokenizer, spec.text), spec.nll_passages * spec.nll_context + 1
    if len(text.ids) < needed:
        raise SpecError(f"{text.name} has {len(text.ids):,} tokens, and nll_passages × nll_context needs {needed:,}.")
    _check_cache(arm, Decoder(loading.skeleton(spec, recipe), device, _policy(arm)))
    conditions = {"dataset": text.name, "kv_cache": arm.kv_cache, "compile": format_value(arm.compile)}
    if arm.window:
        conditions |= {"window": format_value(arm.window), "keep_first": format_value(arm.keep_first or 0)}
    return loading.check(spec, recipe) | conditions


def load(spec: Spec, arm: Arm) -> Subject:
    loaded = loading.load(spec, _recipe(spec, arm))
    text = texts.tokenized(loaded.checkpoint.tokenizer, spec.text)
    notes = [NOTES[arm.kv_cache]] if arm.kv_cache in NOTES else []
    if arm.weights != "stored" and loaded.device.kind != "cuda":
        notes.append("bitsandbytes is tuned for CUDA. Its speed on this device says nothing about its speed there.")
    try:
        decoder = Decoder(loaded.model, loaded.device, _policy(arm))
        nll = scoring.nll(decoder, text, spec.nll_context, spec.nll_chunk, spec.nll_passages)
    except Exception as error:  # time and memory may still be had
        nll = Trial({}, "partial")
        notes.append(f"{arm.name} has no NLL. {failures.log_and_summarize(error)}")
    return Subject(loaded, text, nll, notes)


@torch.inference_mode()
def measure(spec: Spec, arm: Arm, subject: Subject, workload: Workload) -> Iterator[Trial | str]:
    loaded, count = subject.loaded, workload.output_len
    decoder = Decoder(loaded.model, loaded.device, _policy(arm))
    prompt = torch.tensor(
        subject.text.rows(workload.batch_size, workload.prompt_len), device=loaded.device.torch_device
    )
    yield from subject.notes
    if prompt.numel() > len(subject.text.ids):
        yield f"{subject.text.name} is shorter than a batch of prompts, so the prompts repeat it."

    compile_time = None
    if arm.compile:
        try:
            compile_time = decoder.compile(prompt, workload.prompt_len + count)
        except Exception as error:
            if failures.is_out_of_memory(error):
                raise
            yield f"{arm.name} did not compile, and ran eagerly. {failures.log_and_summarize(error)}"
    if decoder.compiled and loaded.device.kind == "cuda":
        yield "What a CUDA graph uses inside a step shows in reserved memory, not in allocated memory."

    watching_ram = host_memory.reset_peak()
    runs = []
    for _ in range(spec.warmups + spec.iterations):
        runs.append(generate(decoder, prompt, count))
        cache_bytes = held_bytes(decoder.cache)
        if not decoder.compiled:
            decoder.end()  # freeing the cache is not part of the next request
    del runs[: spec.warmups]
    figures = loaded.figures(host_memory.peak() if watching_ram else None)
    once = partial(generate, decoder, prompt, count)
    figures += allocator.measure(
        loaded.device.torch_device, once, held_bytes(loaded.model), reused=held_bytes(decoder.cache)
    )
    figures += measured(kv_cache_bytes=cache_bytes, compile_time=compile_time)

    requests = sampled("request", [run.figures(workload.prompt_len) for run in runs])
    gaps = Series("token", {"itl": [gap for run in runs for gap in run.gaps]})
    conditions = {"compile": "failed"} if arm.compile and not decoder.compiled else {}
    nll = subject.nll
    yield Trial(conditions, nll.status, figures + nll.measurements, [requests, gaps, *nll.series])


def _recipe(spec: Spec, arm: Arm) -> loading.Recipe:
    return loading.Recipe(arm.model or spec.model, arm.dtype, arm.weights, arm.attention)


def _policy(arm: Arm) -> Policy:
    return Policy(arm.kv_cache, arm.window or 0, arm.keep_first or 0)


def _check_cache(arm: Arm, decoder: Decoder) -> None:
    config = decoder.model.config
    try:
        if arm.kv_cache != "recompute" and decoder.cache_name not in decoder.takes:
            raise ValueError("the model takes no cache")
        if arm.kv_cache == "window" and "position_ids" not in decoder.takes:
            raise ValueError("the model takes no positions")
        decoder.begin(1)
    except (ValueError, ImportError) as error:
        raise SpecError(f"{arm.name}: a {arm.kv_cache} cache does not suit {config.model_type}: {error}.") from error
