"""A table of facts beside a frozen model: its memory and time with and without the KV cache, and its answers."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ....schemas.records import Trial
from ....schemas.specs import generation as plain
from ....schemas.specs.base import SpecError
from ....schemas.specs.planner_cache import Arm, Spec, Workload
from ...engines.transformers import checkpoints, devices, loading, prefixes
from ...engines.transformers.decoding import Decoder
from ...meters.records import measured
from ...meters.tensor_sizes import held_bytes
from ...prompts import texts
from .. import generation
from . import facts, quality, training
from .frozen_model import Frozen
from .planner import Planner
from .table import Table, code

UNTOLD = "The facts are only in the planner cache, never in a prompt, so an arm without it can only guess."


@dataclass(frozen=True)
class Subject:
    loaded: loading.Loaded
    text: texts.Text
    exam: quality.Exam
    planner: Planner | None
    note: str


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    """Training happens here, so that it leaves no trace in a measured process."""
    recipe, checkpoint = loading.Recipe(spec.model, spec.dtype), checkpoints.find(spec.model)
    for one in spec.workloads:
        checkpoint.require_request(one.prompt_len, one.output_len)
    checkpoint.require_context(quality.PROSE, "Scoring unrelated text")
    text = texts.tokenized(checkpoint.tokenizer, spec.text)
    if len(text.ids) <= quality.PROSE:
        raise SpecError(f"{text.name} has {len(text.ids):,} tokens, and scoring needs {quality.PROSE + 1}.")
    skeleton = loading.skeleton(spec, recipe)
    Frozen(skeleton)
    facts.values(checkpoint.tokenizer)
    if arm.kv_cache == "retained":
        prefixes.require_cache(Decoder(skeleton, devices.choose(spec.device)))
    conditions = loading.check(spec, recipe)
    if arm.planner and not training.saved(path := training.place(spec)):
        training.train_and_save(loading.load(spec, recipe), spec.seed, path)
    return conditions | {"dataset": text.name, "kv_cache": arm.kv_cache}


def load(spec: Spec, arm: Arm) -> Subject:
    loaded = loading.load(spec, loading.Recipe(spec.model, spec.dtype))
    text = texts.tokenized(loaded.checkpoint.tokenizer, spec.text)
    slots = max(one.prompt_len for one in spec.workloads)
    exam = quality.prepare(Frozen(loaded.model), loaded.checkpoint.tokenizer, text, slots, spec.questions, spec.seed)
    if not arm.planner:
        return Subject(loaded, text, exam, None, UNTOLD)
    if not (saved := training.saved(path := training.place(spec))):
        raise SpecError(f"The trained planner, {path}, has gone. Run again to train it anew.")
    note = f"The planner's router and layer were trained on synthetic facts in {saved[1]}."
    return Subject(loaded, text, exam, saved[0].placed(loaded.device.torch_device), note)


@torch.inference_mode()
def measure(spec: Spec, arm: Arm, subject: Subject, workload: Workload) -> Iterator[Trial | str]:
    loaded, planner, slots = subject.loaded, subject.planner, workload.prompt_len
    frozen, known, tokenizer = subject.exam.frozen, subject.exam.facts[:slots], loaded.checkpoint.tokenizer
    table = Table(slots if planner else 0)
    for fact in known if planner else ():
        table.write(fact)
    yield subject.note

    # The prompt ends in a question. Its time and memory are taken as in `generation`, so the two can be compared.
    prompt = (subject.text.rows(1, slots)[0] + facts.question(tokenizer, known[0], 0))[-slots:]
    way = plain.Arm(name=arm.name, kv_cache=arm.kv_cache)
    task = plain.Workload(prompt_len=slots, output_len=workload.output_len)
    runs = spec.model_dump(include={"experiment", "model", "warmups", "iterations"})
    timed = generation.Subject(loaded, texts.Text(subject.text.name, prompt), Trial({}), [])
    with consulting(frozen, planner, table, known[0].entity) if planner else nullcontext():
        [trial] = generation.measure(plain.Spec(**runs, arms=[way], workloads=[task]), way, timed, task)
    assert isinstance(trial, Trial)

    beside = held_bytes([planner, table])  # a GPU's allocator counts what it holds of them itself
    figures = [replace(m, value=m.value + beside) if m.metric == "tensor_peak" else m for m in trial.measurements]
    figures += measured(planner_cache_bytes=held_bytes(table))
    figures += quality.grades(subject.exam, slots, planner, table)
    yield Trial({"p_cache_slots": str(len(table.valid))}, "ok", figures, trial.series)


def consulting(frozen: Frozen, planner: Planner, table: Table, entity: str) -> AbstractContextManager[None]:
    """Meanwhile each forward pass asks the table about the entity, at its last position."""
    names = code(entity)[None]

    def consult(hidden: Tensor) -> Tensor:
        hidden[:, -1] = planner.inject(hidden[:, -1], table, names)[0]
        return hidden

    return frozen.changed(consult)
