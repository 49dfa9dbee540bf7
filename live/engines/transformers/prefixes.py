"""Answering a prompt from the KV of an earlier one. Prefixes match on token ids, never on text."""

import copy
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicLayer

from ....schemas.specs.base import SpecError
from ...meters.tensor_sizes import held_bytes, within
from .decoding import Decoder, Generated

SNAPSHOTS = (
    "This model's cache cannot be cut short, as it has sliding-window or state-space layers. So it is copied in the "
    "middle of a prefill, which counts in TTFT, and only a whole copy can be reused."
)


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (ours, theirs) in pairs if ours != theirs), min(len(first), len(second)))


def can_cut(cache: Any) -> bool:
    """Other layers have forgotten what they held some tokens ago."""
    return all(type(layer) is DynamicLayer for layer in cache.layers)


def require_cache(decoder: Decoder) -> None:
    if decoder.cache_name not in decoder.takes:
        raise SpecError(f"A {decoder.model.config.model_type} model takes no cache, so it has no prefix to keep.")


@dataclass(frozen=True, eq=False)
class Prefix:
    """Tokens, and the cache that holds exactly them."""

    ids: Sequence[int]
    cache: Cache

    @cached_property
    def size(self) -> int:
        return held_bytes(self.cache)

    def serves(self, prompt: Sequence[int]) -> int:
        """How many of the prompt's tokens it spares. The last is always computed, for its logits."""
        count = shared_length(self.ids, prompt[:-1])
        return count if count == len(self.ids) or can_cut(self.cache) else 0

    def cut(self, count: int) -> "Prefix":
        """Its first tokens, as views of the same memory. A forward pass on them leaves this prefix as it is."""
        if not can_cut(self.cache):
            return self.copy()  # such layers may write in place
        cache = self.copy(lambda tensor: tensor).cache
        cache.crop(count - len(self.ids))
        return Prefix(self.ids[:count], cache)

    def copy(self, move: Callable[[Tensor], Tensor] = torch.clone) -> "Prefix":
        moved = {id(tensor): move(tensor) for tensor in within(self.cache)}
        return Prefix(self.ids, copy.deepcopy(self.cache, moved))


@dataclass(frozen=True)
class Answer:
    generated: Generated
    prompt_len: int
    cached: int
    kept: Prefix | None

    @property
    def ids(self) -> list[int]:
        return self.generated.tokens[0].tolist()

    def figures(self) -> dict[str, float | None]:
        counts = {"input_tokens": self.prompt_len, "cached_tokens": self.cached, "output_tokens": len(self.ids)}
        return self.generated.figures(self.prompt_len - self.cached) | counts


def answer(
    decoder: Decoder,
    prompt: list[int],
    count: int,
    find: Callable[[list[int]], Prefix | None],
    *,
    boundary: int = 0,
    stop: Collection[int] = (),
) -> Answer:
    """Up to `count` greedy tokens. `find` gives a prefix to go on from, and use up; its time counts in TTFT.

    With a `boundary`, the answer keeps a prefix: all that was fed, if that can be cut later, or else a copy taken
    after that many tokens.
    """
    now = decoder.device.now
    start = now()
    if found := find(prompt):
        decoder.resume(found.cache, len(found.ids))
    else:
        decoder.begin(len(prompt) + count)
    cache, cached, kept = decoder.cache, decoder.position, None
    assert cache is not None
    ids = torch.tensor([prompt], device=decoder.device.torch_device)
    if boundary and not can_cut(cache):
        if boundary > cached:
            decoder.feed(ids[:, cached:boundary])
        kept = Prefix(prompt[: decoder.position], cache).copy()
    ids = ids[:, decoder.position :]
    tokens, times = [], []
    for _ in range(count):
        ids = decoder.feed(ids).argmax(-1)
        tokens.append(int(ids))
        times.append(now() - start)
        if tokens[-1] in stop:
            break
    if boundary and not kept:
        kept = Prefix(prompt + tokens[:-1], cache)
    return Answer(Generated(torch.tensor([tokens]), times), len(prompt), cached, kept)
