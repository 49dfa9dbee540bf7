"""Training the planner on a frozen model, once: the weights are kept on disk under the model's revision."""

import random
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity, cross_entropy

from ....schemas.home import home
from ....schemas.specs.base import SpecError
from ....schemas.specs.planner_cache import Spec
from ...engines.transformers import checkpoints, devices
from ...engines.transformers.loading import Loaded, Recipe
from ...prompts import texts
from . import facts
from .frozen_model import Frozen
from .planner import Planner
from .table import PART, Fact, Table, code

VERSION = 1  # raise it when a change here, or to the facts or the layer, outdates saved weights
STEPS, JOINT_STEPS, BATCH = 300, 100, 64
PROSE = (32, 48)  # passages of ordinary text, and their tokens


def place(spec: Spec) -> Path:
    checkpoint = checkpoints.find(spec.model, offline=True)
    precision = Recipe(spec.model, spec.dtype).precision(checkpoint, devices.choose(spec.device))
    return home() / "planners" / f"{checkpoint.revision}-{precision}-seed{spec.seed}-v{VERSION}.safetensors"


def saved(path: Path) -> tuple[Planner, str] | None:
    """The planner, and how it was trained. None if the file is missing or damaged."""
    try:
        with safe_open(path, "pt") as file:
            weights, story = {key: file.get_tensor(key) for key in file.keys()}, file.metadata()["trained"]  # noqa: SIM118
        planner = Planner(len(weights["centre"]))
        planner.load_state_dict(weights)
    except (OSError, SafetensorError, KeyError, TypeError, RuntimeError):
        return None
    return planner.requires_grad_(False), story


def train_and_save(loaded: Loaded, seed: int, path: Path) -> None:
    start = time.perf_counter()
    planner = train(Frozen(loaded.model), loaded.checkpoint.tokenizer, seed).cpu()
    if not all(tensor.isfinite().all() for tensor in planner.state_dict().values()):
        raise SpecError("Training the planner cache gave weights that are not finite, as when fp16 overflows.")
    story = f"{time.perf_counter() - start:.0f} s on {loaded.device.conditions()['device']}"
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(planner.state_dict(), draft := path.with_suffix(".part"), {"trained": story})
    draft.replace(path)


def train(frozen: Frozen, tokenizer: object, seed: int) -> Planner:
    torch.manual_seed(seed)
    tokens, people = facts.values(tokenizer), facts.names()[0]
    known = facts.about(people, len(people) * facts.RELATIONS, tokens, seed)
    asked, other = _states(frozen, tokenizer, known, random.Random(seed))
    planner = Planner(asked.shape[1]).placed(where := asked.device)
    unit = nn.functional.normalize(torch.cat([asked, other]), dim=-1)
    planner.centre, planner.spread, planner.reach = unit.mean(0), unit.std(0) + 1e-6, asked.norm(dim=-1).median()

    names = torch.stack([code(fact.entity) for fact in known]).to(where)
    relations = torch.tensor([fact.relation for fact in known], device=where)
    answers = torch.tensor(tokens, device=where)
    slots = torch.stack([Fact("", n // facts.CHOICES, token).vector for n, token in enumerate(tokens)]).to(where)
    embeddings = frozen.model.get_output_embeddings().weight[answers].float()

    def draw() -> tuple[Tensor, Tensor, Tensor]:
        """Questions, new values for them, and slots with new names: nothing can be learnt by heart."""
        rows = torch.randint(len(known), (BATCH,), device=where)
        chosen = relations[rows] * facts.CHOICES + torch.randint(facts.CHOICES, (BATCH,), device=where)
        vectors = slots[chosen]
        vectors[:, :PART] = nn.functional.normalize(torch.randn(BATCH, PART, device=where), dim=-1)
        return rows, chosen, vectors

    def query_loss() -> Tensor:
        rows = torch.randint(len(known), (BATCH,), device=where)
        seen = planner.standard(torch.cat([asked[rows], other[torch.randint(len(other), (2 * BATCH,))]]))
        wanted = nn.functional.pad(relations[rows], (0, 2 * BATCH), value=facts.RELATIONS)
        likeness = cosine_similarity(planner.name_head(seen[:BATCH]), names[rows]).mean()
        return cross_entropy(planner.relation_head(seen), wanted) - likeness

    def value_loss() -> Tensor:
        _, chosen, vectors = draw()
        return -cosine_similarity(planner.translate(vectors), embeddings[chosen] - embeddings.mean(0)).mean()

    def answer_loss() -> Tensor:
        rows, chosen, vectors = draw()
        return cross_entropy(frozen.logits(planner.add(asked[rows], vectors)), answers[chosen]) + query_loss()

    _fit(planner.parameters(), query_loss, STEPS)
    if embeddings.shape[1] == asked.shape[1]:  # some models project the hidden state first
        _fit(planner.parameters(), value_loss, STEPS)
    _fit(planner.parameters(), answer_loss, JOINT_STEPS)
    _fit_router(planner, known, asked)
    return planner.requires_grad_(False)


def _states(frozen: Frozen, tokenizer: object, known: list[Fact], rng: random.Random) -> tuple[Tensor, Tensor]:
    """The hidden state at the end of each fact's question, and states at which no answer is due."""
    text = texts.tokenized(tokenizer).ids
    text = text[len(text) // 2 :]  # the start is kept for scoring

    def passage(length: int) -> list[int]:
        start = rng.randrange(len(text) - length)
        return text[start : start + length]

    rows = [
        passage(rng.choice([0, 0, 8])) + facts.question(tokenizer, fact, rng.randrange(3)) + [fact.value]
        for fact in known
    ]
    states = frozen.states(rows)
    prose = frozen.states([passage(PROSE[1]) for _ in range(PROSE[0])])
    asked, answered = (torch.stack([hidden[index] for hidden in states]) for index in (-2, -1))
    return asked.float(), torch.cat([answered, *prose]).float()


def _fit_router(planner: Planner, known: list[Fact], asked: Tensor) -> None:
    """Each question's own slot against the nearest of each kind of wrong one. The threshold goes in the gap."""
    table = Table(len(known))
    for fact in known:
        table.write(fact)
    rumours = Table(len(known))
    for fact in known:
        rumours.write(replace(fact, metadata="rumour"))
    with torch.no_grad():
        names = torch.stack([code(fact.entity) for fact in known])
        query = names, planner.relation_head(planner.standard(asked)).softmax(-1).cpu()
    features, own = table.features(*query), torch.arange(len(known))
    right = features[own, own]
    stranger = right.clone()
    stranger[:, 0] = features[..., 0].masked_fill(features[..., 0] > 0.99, -1).amax(1)
    sibling = features[own, own - own % facts.RELATIONS + (own + 1) % facts.RELATIONS]
    outdated = right * torch.tensor([1, 1, 1, 0])
    wrong = torch.cat([stranger, sibling, outdated, rumours.features(*query)[own, own]])

    def loss() -> Tensor:
        sides = ((planner.router(right), 1.0), (planner.router(wrong), 0.0))
        return torch.stack([binary_cross_entropy_with_logits(x, torch.full_like(x, y)) for x, y in sides]).sum()

    _fit(planner.router.parameters(), loss, 2 * STEPS, rate=0.1)
    with torch.no_grad():
        low, high = planner.router(wrong).quantile(0.999), planner.router(right).quantile(0.01)
        planner.threshold.fill_(max(low, (low + high) / 2))


def _fit(parameters: Iterable[nn.Parameter], loss: Callable[[], Tensor], steps: int, rate: float = 1e-3) -> None:
    optimizer = torch.optim.AdamW(parameters, rate)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
