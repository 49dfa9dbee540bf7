"""Masked-diffusion decoding with refill rounds, and its controls. One judge model scores every arm after timing."""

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
from ...engines.transformers import checkpoints, loading, metering
from ...meters import host_memory, nvml
from ...meters.records import measured, sampled
from ...prompts import texts
from . import judging, passages
from .sampling import Sampler, special_tokens

NOTES = (
    "NLL is a judge model's score of the generated text. It rewards repetition: read it with distinct-2.",
    "Time and throughput are for a whole batch.",
)
RECONSTRUCTION_NOTE = (
    "The decoding method is a reconstruction. A denoiser that was not trained for diffusion understates its quality."
)


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    judge = checkpoints.find(spec.judge)
    for workload in spec.workloads:
        selected = passages.choose(spec, workload, offline=False)
        longest = max(
            len(passages.tokenize_with_offsets(judge, passage.prompt + passage.real)[0]) for passage in selected
        )
        judge.require_context(longest, "Judging a text")
        if arm.method != "real text":
            _check_generator(spec, arm, workload, selected[0])
    loading.check_model(spec, judging.model_settings(spec))
    conditions = {"arm": arm.method, "dataset": texts.dataset_name(spec.text)}
    if arm.method == "real text":
        return conditions
    conditions |= {key: format_value(getattr(arm, key)) for key in arm.settings if key != "model"}
    conditions |= loading.check_model(spec, _model_settings(spec, arm)) | {"top_k": format_value(spec.top_k)}
    if conditions["model_revision"] == judge.revision:
        raise SpecError(f"{arm.name} generates with the judge, which would favour its own text. Choose another judge.")
    return conditions


def load(spec: Spec, arm: Arm) -> loading.LoadedModel | None:
    return None if arm.method == "real text" else loading.load_model(spec, _model_settings(spec, arm))


def measure(spec: Spec, arm: Arm, loaded: loading.LoadedModel | None, workload: Workload) -> Iterator[Trial | str]:
    yield from NOTES
    if arm.K:
        yield RECONSTRUCTION_NOTE
    selected = passages.choose(spec, workload)
    if loaded:
        tokenizer = loaded.checkpoint.tokenizer
        prompts = [passage.prompt_ids(tokenizer, workload.prompt_len) for passage in selected]
        prompt_ids = torch.tensor(prompts, device=loaded.device.torch_device)
        tokens, cost, timed = _generate(spec, arm, loaded, workload, prompt_ids)
        continuations = [passages.decode_continuation(tokenizer, *pair) for pair in zip(prompts, tokens, strict=True)]
    else:
        tokens = [passage.real_ids for passage in selected]
        continuations = [passage.real for passage in selected]
        cost = Trial({})
    try:
        quality = judging.score_texts(spec, [passage.prompt for passage in selected], continuations)
    except Exception as error:  # time, memory and diversity are still valid
        quality = Trial({}, "partial")
        yield f"{arm.name} has no NLL. {failures.log_and_summarize(error)}"
    measurements = cost.measurements + quality.measurements + judging.diversity(tokens)
    trial = Trial({}, quality.status, measurements, cost.series + quality.series)
    yield from metering.report(loaded, trial, timed, sum(map(len, tokens))) if loaded else [trial]


@torch.inference_mode()
def _generate(
    spec: Spec, arm: Arm, loaded: loading.LoadedModel, workload: Workload, prompts: Tensor
) -> tuple[list[list[int]], Trial, nvml.Observation]:
    """Return every text's generated tokens, a trial with their time and memory, and what NVML saw meanwhile."""
    batches = prompts.split(workload.batch_size)
    count = workload.output_len
    now = loaded.device.now
    # Every denoiser call has the same shape, so a single step is enough to warm up and to measure peak memory.
    one_step_arm = arm.model_copy(update={"K": 1, "R": None}) if arm.K else arm
    sample = partial(Sampler(loaded, spec.top_k, spec.seed).generate, one_step_arm, batches[0], count)
    tracks_ram = host_memory.reset_peak()
    sample()

    sampler = Sampler(loaded, spec.top_k, spec.seed)
    tokens, requests = [], []
    with nvml.watch(loaded.device.torch_device) as timed:
        for batch in batches:
            start = now()
            generated = sampler.generate(arm, batch, count)
            elapsed = now() - start
            requests.append({"e2e": elapsed, "output_throughput": generated.numel() / elapsed * 1000})
            tokens += generated.tolist()
    measurements = loaded.measurements(host_memory.peak() if tracks_ram else None) + measured(model_calls=sampler.calls)
    measurements += metering.measure_memory(loaded, sample)
    return tokens, Trial({}, "ok", measurements, [sampled("request", requests)]), timed


def _model_settings(spec: Spec, arm: Arm) -> loading.ModelSettings:
    if arm.method == "ar":
        return loading.ModelSettings(arm.model or spec.ar_model, spec.dtype)
    return loading.ModelSettings(arm.model or spec.model, spec.dtype, auto_class=AutoModelForMaskedLM)


def _check_generator(spec: Spec, arm: Arm, workload: Workload, passage: passages.Passage) -> None:
    settings = _model_settings(spec, arm)
    loading.build_skeleton(spec, settings)
    checkpoint = checkpoints.find(settings.model)
    tokenizer = checkpoint.tokenizer
    if arm.K and tokenizer.mask_token_id is None:
        raise SpecError(f"The tokenizer of {settings.model} has no mask token, so the model cannot be a denoiser.")
    passage.prompt_ids(tokenizer, workload.prompt_len)
    needed = workload.prompt_len + workload.output_len + sum(map(len, special_tokens(tokenizer)))
    purpose = f"A prompt of {workload.prompt_len:,} tokens with {workload.output_len:,} generated"
    checkpoint.require_context(needed, purpose)
    limit = tokenizer.model_max_length  # checked as well, since RoBERTa's configuration claims two positions too many
    if needed > limit:
        raise SpecError(f"{purpose} needs a context of {needed:,} tokens, and {checkpoint.name} has {limit:,}.")
