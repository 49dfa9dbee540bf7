"""Generates from the KV cache of an earlier prompt. Prefixes are matched on token ids, never on text."""

import copy
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicLayer

from ....schemas.specs.base import SpecError
from ...meters import clock
from ...meters.tensor_sizes import storage_bytes, tensors_in
from .decoding import Decoder, Generation

SNAPSHOT_NOTE = (
    "This model's cache cannot be cropped, because it has sliding-window or state-space layers. It is copied during "
    "the prefill instead, which counts in TTFT, and only a whole copy can be reused."
)


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """Return the length of the two sequences' common prefix."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def can_crop(cache: Any) -> bool:
    """Whether the cache can be cropped to a prefix. Sliding-window and state-space layers discard old state."""
    return all(type(layer) is DynamicLayer for layer in cache.layers)


def require_cache(decoder: Decoder) -> None:
    if decoder.cache_parameter not in decoder.forward_parameters:
        raise SpecError(f"A {decoder.model.config.model_type} model has no KV cache, so it cannot reuse a prefix.")


@dataclass(frozen=True, eq=False)
class Prefix:
    """Token ids, and a cache that holds exactly those tokens."""

    ids: Sequence[int]
    cache: Cache

    @cached_property
    def size(self) -> int:
        return storage_bytes(self.cache)

    def reusable_length(self, prompt: Sequence[int]) -> int:
        """Return how many of the prompt's tokens this prefix covers. The last is always computed, for its logits."""
        count = shared_length(self.ids, prompt[:-1])
        return count if count == len(self.ids) or can_crop(self.cache) else 0

    def crop(self, count: int) -> "Prefix":
        """Return the first `count` tokens, as views of the same memory. Generating from them leaves this one intact."""
        if not can_crop(self.cache):
            return self.copy()  # the caller's forward passes may write to such layers in place
        cache = self.copy(lambda tensor: tensor).cache
        cache.crop(count - len(self.ids))
        return Prefix(self.ids[:count], cache)

    def copy(self, move: Callable[[Tensor], Tensor] = torch.clone) -> "Prefix":
        """Copy the cache, passing each of its tensors through `move`."""
        moved = {id(tensor): move(tensor) for tensor in tensors_in(self.cache)}
        return Prefix(self.ids, copy.deepcopy(self.cache, moved))


@dataclass(frozen=True)
class PrefixedGeneration:
    generation: Generation
    prompt_len: int
    cached: int  # prompt tokens that were reused
    kept: Prefix | None  # for later prompts to reuse

    @property
    def ids(self) -> list[int]:
        return self.generation.tokens[0].tolist()

    def metrics(self) -> dict[str, float | None]:
        counts = {"input_tokens": self.prompt_len, "cached_tokens": self.cached, "output_tokens": len(self.ids)}
        return self.generation.metrics(self.prompt_len - self.cached) | counts


def generate_from_prefix(
    decoder: Decoder,
    prompt: list[int],
    count: int,
    find_prefix: Callable[[list[int]], Prefix | None],
    *,
    keep_tokens: int = 0,
    stop: Collection[int] = (),
) -> PrefixedGeneration:
    """Generate up to `count` greedy tokens, continuing from the prefix that `find_prefix` returns, if any.

    The look-up counts in TTFT, and the prefix's cache is consumed. If `keep_tokens` is set, the result keeps a prefix
    for later prompts: everything that was fed if the cache can be cropped, or else a copy taken at that position.
    """
    now = decoder.device.now
    start = now()
    if prefix := find_prefix(prompt):
        decoder.resume(prefix.cache, len(prefix.ids))
    else:
        decoder.begin(len(prompt) + count)
    cache = decoder.cache
    cached = decoder.position
    kept = None
    assert cache is not None
    ids = torch.tensor([prompt], device=decoder.device.torch_device)
    if keep_tokens and not can_crop(cache):
        if keep_tokens > cached:
            decoder.feed(ids[:, cached:keep_tokens])
        kept = Prefix(prompt[: decoder.position], cache).copy()
    ids = ids[:, decoder.position :]
    tokens, times, waits = [], [], []
    for _ in range(count):
        ids = decoder.feed(ids).argmax(-1)
        launched = clock.host_now()
        tokens.append(int(ids))
        finished = now()
        times.append(finished - start)
        waits.append(finished - launched)
        if tokens[-1] in stop:
            break
    if keep_tokens and not kept:
        kept = Prefix(prompt + tokens[:-1], cache)
    return PrefixedGeneration(Generation(torch.tensor([tokens]), times, waits), len(prompt), cached, kept)
