"""Measures how the planner cache affects answers about held-out names, and the NLL of unrelated text."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ....schemas.records import Measurement
from ....schemas.specs.base import SpecError
from ...engines.failures import NOT_FINITE
from ...meters.records import measured
from ...prompts import texts
from . import facts
from .fact_table import Fact, Table, name_code
from .frozen_model import FrozenModel
from .planner import Planner, Route

UNRELATED_TOKENS = 256
BATCH = 128  # rows at a time, which bounds the memory of the router's scores and the logits
NAME_GIVEN = "name given"
NAME_GUESSED = "name guessed from the hidden state"


@dataclass(frozen=True)
class Probe:
    """Hidden states, the target token after each, and the name code that a caller would pass. All in host memory."""

    states: Tensor
    targets: Tensor
    names: Tensor

    def first(self, count: int) -> "Probe":
        return Probe(self.states[:count], self.targets[:count], self.names[:count])


@dataclass(frozen=True)
class Evaluation:
    frozen: FrozenModel
    facts: list[Fact]  # a table of n slots holds the first n, in order
    stored: Probe  # questions about facts in the table
    absent: Probe  # questions about names that are not in it
    unrelated: Probe  # ordinary text
    unrelated_basis: str
    values_fingerprint: str


def prepare(
    frozen: FrozenModel, tokenizer: Any, text: texts.TokenizedText, slots: int, questions: int, seed: int
) -> Evaluation:
    tokens = facts.value_tokens(tokenizer)
    stored_facts = facts.generate(facts.names().held_out, slots, tokens, seed)
    absent = [Fact(name, index % facts.RELATIONS, 0) for index, name in enumerate(facts.names().absent[:questions])]

    def probe(queried: list[Fact]) -> Probe:
        rows = [facts.question(tokenizer, fact, index // facts.RELATIONS) for index, fact in enumerate(queried)]
        names = torch.stack([name_code(fact.entity) for fact in queried])
        return Probe(frozen.last_states(rows).cpu(), torch.tensor([fact.value for fact in queried]), names)

    ids = text.ids[: UNRELATED_TOKENS + 1]
    # The hardest case: the caller passes a name that is in the table, although the text asks no question.
    unrelated = Probe(
        frozen.states([ids[:-1]])[0].cpu(),
        torch.tensor(ids[1:]),
        name_code(stored_facts[0].entity).expand(len(ids) - 1, -1),
    )
    basis = f"unrelated text ({text.name}, {len(ids) - 1} tokens, ids {texts.fingerprint(ids)})"
    return Evaluation(
        frozen,
        stored_facts,
        probe(stored_facts[:questions]),
        probe(absent),
        unrelated,
        basis,
        texts.fingerprint(tokens),
    )


def measure(evaluation: Evaluation, slots: int, planner: Planner | None, table: Table) -> Iterator[Measurement]:
    """Measure quality once for each routing mode, on separate bases. Without a planner, both have the same values."""
    stored = evaluation.stored.first(slots)
    scores = None
    for mode in (NAME_GIVEN, NAME_GUESSED):
        states, unrelated_states = stored.states, evaluation.unrelated.states
        if planner:
            states, route = _inject(planner, table, stored, mode)
            unrelated_states, _ = _inject(planner, table, evaluation.unrelated, mode)
            correct = route.accepted & (route.slot == torch.arange(len(states)))
            yield from measured(f"held-out names, {mode}", route_accuracy=correct.double().mean().item())
            accepted = _inject(planner, table, evaluation.absent, mode)[1].accepted
            yield from measured(
                f"{len(accepted)} absent names, {mode}", false_accept_rate=accepted.double().mean().item()
            )
        if planner or not scores:
            scores = (
                _score(evaluation.frozen, states, stored.targets),
                _score(evaluation.frozen, unrelated_states, evaluation.unrelated.targets),
            )
        (accuracy, nll), (_, unrelated_nll) = scores
        basis = f"answers about held-out names (values {evaluation.values_fingerprint}), {mode}"
        yield from measured(basis, accuracy=accuracy, nll=nll)
        yield from measured(f"{evaluation.unrelated_basis}, {mode}", nll=unrelated_nll)


def _inject(planner: Planner, table: Table, probe: Probe, mode: str) -> tuple[Tensor, Route]:
    batches = zip(probe.states.to(planner.centre.device).split(BATCH), probe.names.split(BATCH), strict=True)
    results = [planner.inject(states, table, names if mode == NAME_GIVEN else None) for states, names in batches]
    route = Route(torch.cat([part.slot for _, part in results]), torch.cat([part.accepted for _, part in results]))
    return torch.cat([states for states, _ in results]), route


def _score(frozen: FrozenModel, states: Tensor, targets: Tensor) -> tuple[float, float]:
    """Return the accuracy over the full vocabulary, and the mean NLL."""
    correct, loss = 0, 0.0
    device = frozen.model.device
    for batch_states, batch_targets in zip(
        states.to(device).split(BATCH), targets.to(device).split(BATCH), strict=True
    ):
        logits = frozen.logits(batch_states)
        correct += int((logits.argmax(-1) == batch_targets).sum())
        loss += cross_entropy(logits, batch_targets, reduction="sum").item()
    if not math.isfinite(loss):
        raise SpecError(NOT_FINITE)
    return correct / len(targets), loss / len(targets)
