"""Masked-diffusion decoding with refill rounds, against its controls. One judge scores them all, after the timing."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from transformers import AutoModelForMaskedLM

from ....schemas.conditions import format_value
from ....schemas.records import Trial
from ....schemas.specs.base import SpecError
from ....schemas.specs.diffusion import Arm, Spec, Workload
from ...engines import failures
from ...engines.transformers import checkpoints, loading
from ...meters import allocator, host_memory
from ...meters.records import measured, sampled
from ...meters.tensor_sizes import held_bytes
from ...prompts import texts
from . import judging, passages
from .sampling import Sampler, frame

NOTES = (
    "NLL is a judge model's score of the generated text. It rewards repetition: read it with distinct-2.",
    "Time and throughput are for a whole batch.",
)
RECONSTRUCTION = "The decoding is a reconstruction. Unless trained for diffusion, the denoiser understates the method."


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    judge = checkpoints.find(spec.judge)
    for workload in spec.workloads:
        chosen = passages.choose(spec, workload, offline=False)
        longest = max(len(passages.located(judge, one.prompt + one.real)[0]) for one in chosen)
        judge.require_context(longest, "Judging a text")
        if arm.method != "real text":
            _check_generator(spec, arm, workload, chosen[0])
    loading.check(spec, judging.recipe(spec))
    conditions = {"arm": arm.method, "dataset": texts.name(spec.text)}
    if arm.method == "real text":
        return conditions
    conditions |= {key: format_value(getattr(arm, key)) for key in arm.settings if key != "model"}
    conditions |= loading.check(spec, _recipe(spec, arm)) | {"top_k": format_value(spec.top_k)}
    if conditions["model_revision"] == judge.revision:
        raise SpecError(f"{arm.name} generates with the judge, which would favour its own text. Choose another judge.")
    return conditions


def load(spec: Spec, arm: Arm) -> loading.Loaded | None:
    return None if arm.method == "real text" else loading.load(spec, _recipe(spec, arm))


def measure(spec: Spec, arm: Arm, loaded: loading.Loaded | None, workload: Workload) -> Iterator[Trial | str]:
    yield from NOTES
    if arm.K:
        yield RECONSTRUCTION
    chosen = passages.choose(spec, workload)
    if loaded:
        tokenizer = loaded.checkpoint.tokenizer
        prompts = [one.prompt_ids(tokenizer, workload.prompt_len) for one in chosen]
        tokens, cost = _generate(spec, arm, loaded, workload, torch.tensor(prompts, device=loaded.device.torch_device))
        written = [passages.spelled(tokenizer, *pair) for pair in zip(prompts, tokens, strict=True)]
    else:
        tokens, written, cost = [one.real_ids for one in chosen], [one.real for one in chosen], Trial({})
    try:
        quality = judging.judged(spec, [one.prompt for one in chosen], written)
    except Exception as error:  # time, memory and diversity still stand
        quality = Trial({}, "partial")
        yield f"{arm.name} has no NLL. {failures.log_and_summarize(error)}"
    figures = cost.measurements + quality.measurements + judging.diversity(tokens)
    yield Trial({}, quality.status, figures, cost.series + quality.series)


@torch.inference_mode()
def _generate(
    spec: Spec, arm: Arm, loaded: loading.Loaded, workload: Workload, prompts: Tensor
) -> tuple[list[list[int]], Trial]:
    """Every text's tokens, and what making them cost."""
    batches, count, now = prompts.split(workload.batch_size), workload.output_len, loaded.device.now
    # Each call of a denoiser has the same shape, so one warms it up and shows its peak.
    brief = arm.model_copy(update={"K": 1, "R": None}) if arm.K else arm
    sample = partial(Sampler(loaded, spec.top_k, spec.seed).generate, brief, batches[0], count)
    watching_ram = host_memory.reset_peak()
    sample()

    sampler, tokens, requests = Sampler(loaded, spec.top_k, spec.seed), [], []
    for batch in batches:
        start = now()
        drawn = sampler.generate(arm, batch, count)
        elapsed = now() - start
        requests.append({"e2e": elapsed, "output_throughput": drawn.numel() / elapsed * 1000})
        tokens += drawn.tolist()
    figures = loaded.figures(host_memory.peak() if watching_ram else None) + measured(model_calls=sampler.calls)
    figures += allocator.measure(loaded.device.torch_device, sample, held_bytes(loaded.model))
    return tokens, Trial({}, "ok", figures, [sampled("request", requests)])


def _recipe(spec: Spec, arm: Arm) -> loading.Recipe:
    if arm.method == "ar":
        return loading.Recipe(arm.model or spec.ar_model, spec.dtype)
    return loading.Recipe(arm.model or spec.model, spec.dtype, kind=AutoModelForMaskedLM)


def _check_generator(spec: Spec, arm: Arm, workload: Workload, first: passages.Passage) -> None:
    recipe = _recipe(spec, arm)
    loading.skeleton(spec, recipe)
    checkpoint = checkpoints.find(recipe.model)
    tokenizer = checkpoint.tokenizer
    if arm.K and tokenizer.mask_token_id is None:
        raise SpecError(f"The tokenizer of {recipe.model} has no mask token, so the model cannot be a denoiser.")
    first.prompt_ids(tokenizer, workload.prompt_len)
    needed = workload.prompt_len + workload.output_len + sum(map(len, frame(tokenizer)))
    what = f"A prompt of {workload.prompt_len:,} tokens with {workload.output_len:,} generated"
    checkpoint.require_context(needed, what)
    if needed > (limit := tokenizer.model_max_length):  # RoBERTa's configuration claims two positions too many
        raise SpecError(f"{what} needs a context of {needed:,} tokens, and {checkpoint.name} has {limit:,}.")
