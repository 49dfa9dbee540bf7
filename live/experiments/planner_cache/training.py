"""Trains the planner for a frozen model, and caches its weights on disk by model revision."""

import random
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity, cross_entropy

from ....schemas.data_folder import home
from ....schemas.specs.base import SpecError
from ....schemas.specs.planner_cache import Spec
from ...engines.transformers import checkpoints, devices
from ...engines.transformers.loading import LoadedModel, ModelSettings
from ...prompts import texts
from . import facts
from .fact_table import CODE_WIDTH, Fact, Table, name_code
from .frozen_model import FrozenModel
from .planner import Planner

VERSION = 1  # increase it when a change to training, the facts or the planner invalidates saved weights
STEPS, JOINT_STEPS, BATCH = 300, 100, 64
TEXT_PASSAGES, TEXT_PASSAGE_LEN = 32, 48  # ordinary text, as examples of "no question"


@dataclass(frozen=True)
class SavedPlanner:
    planner: Planner
    training_summary: str  # how long training took, and on which device


def weights_path(spec: Spec) -> Path:
    checkpoint = checkpoints.find(spec.model, offline=True)
    precision = ModelSettings(spec.model, spec.dtype).precision(checkpoint, devices.choose(spec.device))
    return home() / "planners" / f"{checkpoint.revision}-{precision}-seed{spec.seed}-v{VERSION}.safetensors"


def load_saved(path: Path) -> SavedPlanner | None:
    """Load a cached planner. Return None if the file is missing or damaged."""
    try:
        with safe_open(path, "pt") as file:
            weights = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            summary = file.metadata()["trained"]
        planner = Planner(len(weights["centre"]))
        planner.load_state_dict(weights)
    except (OSError, SafetensorError, KeyError, TypeError, RuntimeError):
        return None
    return SavedPlanner(planner.requires_grad_(False), summary)


def train_and_save(loaded: LoadedModel, seed: int, path: Path) -> None:
    start = time.perf_counter()
    planner = train(FrozenModel(loaded.model), loaded.checkpoint.tokenizer, seed).cpu()
    if not all(tensor.isfinite().all() for tensor in planner.state_dict().values()):
        raise SpecError("Training the planner gave weights that are not finite. An fp16 overflow can cause this.")
    summary = f"{time.perf_counter() - start:.0f} s on {loaded.device.conditions()['device']}"
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_file = path.with_suffix(".part")
    save_file(planner.state_dict(), partial_file, {"trained": summary})
    partial_file.replace(path)


def train(frozen: FrozenModel, tokenizer: object, seed: int) -> Planner:
    torch.manual_seed(seed)
    tokens = facts.value_tokens(tokenizer)
    entities = facts.names().training
    stored_facts = facts.generate(entities, len(entities) * facts.RELATIONS, tokens, seed)
    question_states, other_states = _training_states(frozen, tokenizer, stored_facts, random.Random(seed))
    device = question_states.device
    planner = Planner(question_states.shape[1]).to_device(device)
    normalized = nn.functional.normalize(torch.cat([question_states, other_states]), dim=-1)
    planner.centre = normalized.mean(0)
    planner.spread = normalized.std(0) + 1e-6
    planner.reach = question_states.norm(dim=-1).median()

    names = torch.stack([name_code(fact.entity) for fact in stored_facts]).to(device)
    relations = torch.tensor([fact.relation for fact in stored_facts], device=device)
    answers = torch.tensor(tokens, device=device)
    slots = torch.stack([Fact("", n // facts.CHOICES, token).vector for n, token in enumerate(tokens)]).to(device)
    embeddings = frozen.model.get_output_embeddings().weight[answers].float()

    def sample_batch() -> tuple[Tensor, Tensor, Tensor]:
        """Sample questions, with random values and random name codes, so that no fact can be memorised."""
        rows = torch.randint(len(stored_facts), (BATCH,), device=device)
        value_indexes = relations[rows] * facts.CHOICES + torch.randint(facts.CHOICES, (BATCH,), device=device)
        vectors = slots[value_indexes]
        vectors[:, :CODE_WIDTH] = nn.functional.normalize(torch.randn(BATCH, CODE_WIDTH, device=device), dim=-1)
        return rows, value_indexes, vectors

    def query_loss() -> Tensor:
        rows = torch.randint(len(stored_facts), (BATCH,), device=device)
        standardized = planner.standardize(
            torch.cat([question_states[rows], other_states[torch.randint(len(other_states), (2 * BATCH,))]])
        )
        targets = nn.functional.pad(relations[rows], (0, 2 * BATCH), value=facts.RELATIONS)
        similarity = cosine_similarity(planner.name_head(standardized[:BATCH]), names[rows]).mean()
        return cross_entropy(planner.relation_head(standardized), targets) - similarity

    def value_loss() -> Tensor:
        _, value_indexes, vectors = sample_batch()
        return -cosine_similarity(planner.translate(vectors), embeddings[value_indexes] - embeddings.mean(0)).mean()

    def answer_loss() -> Tensor:
        rows, value_indexes, vectors = sample_batch()
        logits = frozen.logits(planner.add(question_states[rows], vectors))
        return cross_entropy(logits, answers[value_indexes]) + query_loss()

    _fit(planner.parameters(), query_loss, STEPS)
    if embeddings.shape[1] == question_states.shape[1]:  # some models project the hidden state first
        _fit(planner.parameters(), value_loss, STEPS)
    _fit(planner.parameters(), answer_loss, JOINT_STEPS)
    _fit_router(planner, stored_facts, question_states)
    return planner.requires_grad_(False)


def _training_states(
    frozen: FrozenModel, tokenizer: object, stored_facts: list[Fact], rng: random.Random
) -> tuple[Tensor, Tensor]:
    """Return the hidden state at the end of each fact's question, and hidden states that follow no question."""
    text = texts.tokenize(tokenizer).ids
    text = text[len(text) // 2 :]  # the start is kept for scoring

    def passage(length: int) -> list[int]:
        start = rng.randrange(len(text) - length)
        return text[start : start + length]

    rows = [
        passage(rng.choice([0, 0, 8])) + facts.question(tokenizer, fact, rng.randrange(3)) + [fact.value]
        for fact in stored_facts
    ]
    states = frozen.states(rows)
    text_states = frozen.states([passage(TEXT_PASSAGE_LEN) for _ in range(TEXT_PASSAGES)])
    question_states, answer_states = (torch.stack([hidden[index] for hidden in states]) for index in (-2, -1))
    return question_states.float(), torch.cat([answer_states, *text_states]).float()


def _fit_router(planner: Planner, stored_facts: list[Fact], question_states: Tensor) -> None:
    """Train the router to tell each question's slot from the closest wrong ones, and set its threshold between."""
    table = Table(len(stored_facts))
    for fact in stored_facts:
        table.write(fact)
    rumours = Table(len(stored_facts))
    for fact in stored_facts:
        rumours.write(replace(fact, metadata="rumour"))
    with torch.no_grad():
        names = torch.stack([name_code(fact.entity) for fact in stored_facts])
        query = names, planner.relation_head(planner.standardize(question_states)).softmax(-1).cpu()
    features = table.features(*query)
    diagonal = torch.arange(len(stored_facts))
    correct = features[diagonal, diagonal]
    wrong_name = correct.clone()
    wrong_name[:, 0] = features[..., 0].masked_fill(features[..., 0] > 0.99, -1).amax(1)
    wrong_relation = features[diagonal, diagonal - diagonal % facts.RELATIONS + (diagonal + 1) % facts.RELATIONS]
    outdated = correct * torch.tensor([1, 1, 1, 0])
    wrong = torch.cat([wrong_name, wrong_relation, outdated, rumours.features(*query)[diagonal, diagonal]])

    def loss() -> Tensor:
        examples = ((planner.router(correct), 1.0), (planner.router(wrong), 0.0))
        return torch.stack(
            [binary_cross_entropy_with_logits(scores, torch.full_like(scores, label)) for scores, label in examples]
        ).sum()

    _fit(planner.router.parameters(), loss, 2 * STEPS, learning_rate=0.1)
    with torch.no_grad():
        low, high = planner.router(wrong).quantile(0.999), planner.router(correct).quantile(0.01)
        planner.threshold.fill_(max(low, (low + high) / 2))


def _fit(
    parameters: Iterable[nn.Parameter], loss: Callable[[], Tensor], steps: int, learning_rate: float = 1e-3
) -> None:
    optimizer = torch.optim.AdamW(parameters, learning_rate)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
