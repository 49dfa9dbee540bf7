"""The timed code path: forward passes through a model and its KV cache, greedy generation, and scoring."""

import inspect
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache

from .devices import Device
from .kv_caches import CachePolicy


class Decoder:
    """Feeds one batch of sequences through a model and its cache. Use it under `torch.inference_mode()`."""

    def __init__(self, model: Any, device: Device, policy: CachePolicy = CachePolicy()) -> None:  # noqa: B008
        self.model = model
        self.device = device
        self.policy = policy
        self.forward_parameters = set(inspect.signature(model.forward).parameters)
        self.cache_parameter = next(
            (name for name in ("cache", "cache_params") if name in self.forward_parameters), "past_key_values"
        )
        self.step = model  # runs a decode step; `compile` replaces it
        self.cache: Cache | None = None
        self.history: Tensor | None = None  # without a cache, every token so far
        self.position = 0

    @property
    def compiled(self) -> bool:
        return self.step is not self.model

    def begin(self, capacity: int) -> None:
        """Start new sequences of at most `capacity` tokens."""
        if self.compiled and self.cache is not None:
            self.cache.reset()  # a CUDA graph is tied to this cache's addresses
        else:
            self.cache = self.policy.create_cache(self.model.config, capacity)
        self.history, self.position = None, 0

    def resume(self, cache: Cache, position: int) -> None:
        """Continue from a cache that holds the first `position` tokens."""
        self.cache, self.history, self.position = cache, None, position

    def end(self) -> None:
        """Release the cache, and the step that was compiled for it."""
        self.step, self.cache, self.history = self.model, None, None

    def feed(self, ids: Tensor, keep: int = 1) -> Tensor:
        """Feed ids of shape [batch, tokens]. Return the logits of the last `keep` tokens: [batch, keep, vocabulary]."""
        count = ids.shape[1]
        if count > 1 and self.position and any(getattr(self.cache, "is_linear", ())):
            # Given several tokens, some state-space layers start again from an empty state.
            return torch.cat([self.feed(token) for token in ids.split(1, 1)], 1)[:, -keep:]
        options: dict[str, Any] = {"logits_to_keep": keep} if "logits_to_keep" in self.forward_parameters else {}
        if self.cache is None:
            ids = self.history = ids if self.history is None else torch.cat([self.history, ids], 1)
        else:
            options[self.cache_parameter] = self.cache
        if self.policy.kind == "window":  # a window's length differs from the position
            options["position_ids"] = torch.arange(self.position, self.position + count, device=ids.device)[None]
        forward = self.step if count == 1 and self.position else self.model
        self.position += count
        logits: Tensor = forward(input_ids=ids, use_cache=self.cache is not None, **options).logits
        return logits[:, -keep:]

    def compile(self, prompt: Tensor, capacity: int) -> float:
        """Compile the decode step from cold, and return its first call's time in ms. On failure it stays eager."""
        self.end()
        self.begin(capacity)
        token = self.feed(prompt).argmax(-1)
        torch.compiler.reset()
        torch.compiler.config.force_disable_caches = True  # otherwise later rounds would hit the cache
        mode = "reduce-overhead" if self.device.kind == "cuda" else None  # CUDA graphs
        try:
            self.step = torch.compile(self.model, mode=mode, dynamic=False)
            start = self.device.now()
            self.feed(token)
            return self.device.now() - start
        except Exception:
            self.end()
            raise


@dataclass(frozen=True)
class Generation:
    tokens: Tensor  # [batch, count]
    times: list[float]  # ms from the start to each token

    @property
    def gaps(self) -> list[float]:
        return [later - earlier for earlier, later in pairwise(self.times)]

    def metrics(self, prefilled: int) -> dict[str, float | None]:
        """Return the request's metrics. `prefilled` is per sequence, and throughputs count the whole batch."""
        batch, count = self.tokens.shape
        first, last = self.times[0], self.times[-1]
        return {
            "ttft": first,
            "e2e": last,
            "tpot": (last - first) / (count - 1) if count > 1 else None,
            "prefill_throughput": batch * prefilled / first * 1000,
            "decode_throughput": batch * (count - 1) / (last - first) * 1000 if count > 1 else None,
            "output_throughput": batch * count / last * 1000,
        }


def generate(decoder: Decoder, prompt: Tensor, count: int) -> Generation:
    """Generate exactly `count` greedy tokens, ignoring end-of-text. TTFT includes creating the cache."""
    now = decoder.device.now
    tokens, times = [], []
    start = now()
    decoder.begin(prompt.shape[1] + count)
    ids = prompt
    for _ in range(count):
        ids = decoder.feed(ids).argmax(-1)
        times.append(now() - start)
        tokens.append(ids)
    return Generation(torch.cat(tokens, 1), times)


def score_chunks(decoder: Decoder, ids: Tensor, chunk: int) -> list[float]:
    """Return the mean NLL of each chunk of one passage, [1, tokens].

    The passage is fed in chunks because a single forward pass would never read the cache.
    """
    decoder.begin(ids.shape[1])
    losses = []
    for inputs, targets in zip(ids[:, :-1].split(chunk, 1), ids[0, 1:].split(chunk), strict=True):
        logits = decoder.feed(inputs, keep=len(targets))[0]
        losses.append(torch.nn.functional.cross_entropy(logits.float(), targets).item())
    return losses
