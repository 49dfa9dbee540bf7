"""What the planner cache does to answers about held-out names, and to text that has nothing to do with them."""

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
from .frozen_model import Frozen
from .planner import Planner, Route
from .table import Fact, Table, code

PROSE = 256  # tokens of unrelated text
ROWS = 128  # at a time, which bounds the router's scores and the logits
GIVEN, HIDDEN = "name given", "name guessed from the hidden state"


@dataclass(frozen=True)
class Probe:
    """Hidden states, the token due after each, and the name that a caller would give. None of it takes VRAM."""

    states: Tensor
    targets: Tensor
    names: Tensor

    def first(self, count: int) -> "Probe":
        return Probe(self.states[:count], self.targets[:count], self.names[:count])


@dataclass(frozen=True)
class Exam:
    frozen: Frozen
    facts: list[Fact]  # a table of n slots holds the first n, in order
    held: Probe
    absent: Probe
    prose: Probe
    prose_basis: str
    vocabulary: str


def prepare(frozen: Frozen, tokenizer: Any, text: texts.Text, slots: int, questions: int, seed: int) -> Exam:
    tokens, (_, strangers, people) = facts.values(tokenizer), facts.names()
    known = facts.about(people, slots, tokens, seed)
    absent = [Fact(name, index % facts.RELATIONS, 0) for index, name in enumerate(strangers[:questions])]

    def probe(asked: list[Fact]) -> Probe:
        rows = [facts.question(tokenizer, fact, index // facts.RELATIONS) for index, fact in enumerate(asked)]
        names = torch.stack([code(fact.entity) for fact in asked])
        return Probe(frozen.last_states(rows).cpu(), torch.tensor([fact.value for fact in asked]), names)

    ids = text.ids[: PROSE + 1]
    # The hardest case: the caller names someone who is in the table, though the text asks nothing.
    prose = Probe(
        frozen.states([ids[:-1]])[0].cpu(), torch.tensor(ids[1:]), code(known[0].entity).expand(len(ids) - 1, -1)
    )
    basis = f"unrelated text ({text.name}, {len(ids) - 1} tokens, ids {texts.fingerprint(ids)})"
    return Exam(frozen, known, probe(known[:questions]), probe(absent), prose, basis, texts.fingerprint(tokens))


def grades(exam: Exam, slots: int, planner: Planner | None, table: Table) -> Iterator[Measurement]:
    """Each way of routing has its own basis. With no planner the two are the same, and both are stated."""
    held, plain = exam.held.first(slots), None
    for way in (GIVEN, HIDDEN):
        states, prose = held.states, exam.prose.states
        if planner:
            states, route = _injected(planner, table, held, way)
            prose, _ = _injected(planner, table, exam.prose, way)
            right = route.accepted & (route.slot == torch.arange(len(states)))
            yield from measured(f"held-out names, {way}", route_accuracy=right.double().mean().item())
            accepted = _injected(planner, table, exam.absent, way)[1].accepted
            yield from measured(
                f"{len(accepted)} absent names, {way}", false_accept_rate=accepted.double().mean().item()
            )
        if planner or not plain:
            plain = _scored(exam.frozen, states, held.targets), _scored(exam.frozen, prose, exam.prose.targets)
        (accuracy, nll), (_, prose_nll) = plain
        yield from measured(
            f"answers about held-out names (values {exam.vocabulary}), {way}", accuracy=accuracy, nll=nll
        )
        yield from measured(f"{exam.prose_basis}, {way}", nll=prose_nll)


def _injected(planner: Planner, table: Table, probe: Probe, way: str) -> tuple[Tensor, Route]:
    batches = zip(probe.states.to(planner.centre.device).split(ROWS), probe.names.split(ROWS), strict=True)
    parts = [planner.inject(states, table, names if way == GIVEN else None) for states, names in batches]
    route = Route(torch.cat([one.slot for _, one in parts]), torch.cat([one.accepted for _, one in parts]))
    return torch.cat([states for states, _ in parts]), route


def _scored(frozen: Frozen, states: Tensor, targets: Tensor) -> tuple[float, float]:
    """Accuracy over the full vocabulary, and mean NLL."""
    right, loss, where = 0, 0.0, frozen.model.device
    for some, wanted in zip(states.to(where).split(ROWS), targets.to(where).split(ROWS), strict=True):
        logits = frozen.logits(some)
        right += int((logits.argmax(-1) == wanted).sum())
        loss += cross_entropy(logits, wanted, reduction="sum").item()
    if not math.isfinite(loss):
        raise SpecError(NOT_FINITE)
    return right / len(targets), loss / len(targets)
