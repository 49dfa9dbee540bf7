"""A table of facts beside a frozen model. Measures memory, time and answer quality, with and without a KV cache."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ....schemas.records import Trial
from ....schemas.specs import generation as generation_spec
from ....schemas.specs.base import SpecError
from ....schemas.specs.planner_cache import Arm, Spec, Workload
from ...engines.transformers import checkpoints, devices, loading, prefixes
from ...engines.transformers.decoding import Decoder
from ...meters.records import measured
from ...meters.tensor_sizes import storage_bytes
from ...prompts import texts
from .. import generation
from . import facts, quality, training
from .fact_table import Table, name_code
from .frozen_model import FrozenModel
from .planner import Planner

NO_PLANNER_NOTE = "The facts are only in the planner cache, never in a prompt, so an arm without it can only guess."


@dataclass(frozen=True)
class LoadedArm:
    loaded: loading.LoadedModel
    text: texts.TokenizedText
    evaluation: quality.Evaluation
    planner: Planner | None
    note: str


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    """Also trains the planner if it is not cached, so that training never happens in a measured process."""
    settings = loading.ModelSettings(spec.model, spec.dtype)
    checkpoint = checkpoints.find(spec.model)
    for workload in spec.workloads:
        checkpoint.require_request(workload.prompt_len, workload.output_len)
    checkpoint.require_context(quality.UNRELATED_TOKENS, "Scoring unrelated text")
    text = texts.tokenize(checkpoint.tokenizer, spec.text)
    if len(text.ids) <= quality.UNRELATED_TOKENS:
        raise SpecError(f"{text.name} has {len(text.ids):,} tokens, and scoring needs {quality.UNRELATED_TOKENS + 1}.")
    skeleton = loading.build_skeleton(spec, settings)
    FrozenModel(skeleton)  # raises if the model has no final norm
    facts.value_tokens(checkpoint.tokenizer)  # raises if the vocabulary is too small
    if arm.kv_cache == "retained":
        prefixes.require_cache(Decoder(skeleton, devices.choose(spec.device)))
    conditions = loading.check_model(spec, settings)
    if arm.planner:
        path = training.weights_path(spec)
        if not training.load_saved(path):
            training.train_and_save(loading.load_model(spec, settings), spec.seed, path)
    return conditions | {"dataset": text.name, "kv_cache": arm.kv_cache}


def load(spec: Spec, arm: Arm) -> LoadedArm:
    loaded = loading.load_model(spec, loading.ModelSettings(spec.model, spec.dtype))
    text = texts.tokenize(loaded.checkpoint.tokenizer, spec.text)
    slots = max(workload.prompt_len for workload in spec.workloads)
    evaluation = quality.prepare(
        FrozenModel(loaded.model), loaded.checkpoint.tokenizer, text, slots, spec.questions, spec.seed
    )
    if not arm.planner:
        return LoadedArm(loaded, text, evaluation, None, NO_PLANNER_NOTE)
    path = training.weights_path(spec)
    saved = training.load_saved(path)
    if not saved:
        raise SpecError(f"The trained planner, {path}, is missing. Run again to retrain it.")
    note = f"The planner's router and layer were trained on synthetic facts in {saved.training_summary}."
    return LoadedArm(loaded, text, evaluation, saved.planner.to_device(loaded.device.torch_device), note)


@torch.inference_mode()
def measure(spec: Spec, arm: Arm, loaded_arm: LoadedArm, workload: Workload) -> Iterator[Trial | str]:
    loaded, planner = loaded_arm.loaded, loaded_arm.planner
    slots = workload.prompt_len
    frozen = loaded_arm.evaluation.frozen
    stored_facts = loaded_arm.evaluation.facts[:slots]
    tokenizer = loaded.checkpoint.tokenizer
    table = Table(slots if planner else 0)
    for fact in stored_facts if planner else ():
        table.write(fact)
    yield loaded_arm.note

    # The prompt ends in a question. `generation` measures its time and memory, so the two experiments are comparable.
    prompt = (loaded_arm.text.passages(1, slots)[0] + facts.question(tokenizer, stored_facts[0], 0))[-slots:]
    arm_spec = generation_spec.Arm(name=arm.name, kv_cache=arm.kv_cache)
    timed_workload = generation_spec.Workload(prompt_len=slots, output_len=workload.output_len)
    shared_settings = spec.model_dump(include={"experiment", "model", "warmups", "iterations"})
    timed_spec = generation_spec.Spec(**shared_settings, arms=[arm_spec], workloads=[timed_workload])
    timed_arm = generation.LoadedArm(loaded, texts.TokenizedText(loaded_arm.text.name, prompt), Trial({}), [])
    with planner_attached(frozen, planner, table, stored_facts[0].entity) if planner else nullcontext():
        *notes, trial = generation.measure(timed_spec, arm_spec, timed_arm, timed_workload)
    assert isinstance(trial, Trial)
    yield from notes

    planner_bytes = storage_bytes([planner, table])  # only added on a CPU: a GPU's allocator counts them itself
    measurements = [
        replace(measurement, value=measurement.value + planner_bytes)
        if measurement.metric == "tensor_peak"
        else measurement
        for measurement in trial.measurements
    ]
    measurements += measured(planner_cache_bytes=storage_bytes(table))
    measurements += quality.measure(loaded_arm.evaluation, slots, planner, table)
    conditions = trial.conditions | {"p_cache_slots": str(len(table.valid))}
    yield replace(trial, conditions=conditions, measurements=measurements)


def planner_attached(frozen: FrozenModel, planner: Planner, table: Table, entity: str) -> AbstractContextManager[None]:
    """In this block, each forward pass looks up the entity in the table and injects the fact at its last position."""
    names = name_code(entity)[None]

    def inject(hidden: Tensor) -> Tensor:
        hidden[:, -1] = planner.inject(hidden[:, -1], table, names)[0]
        return hidden

    return frozen.intercepting(inject)
