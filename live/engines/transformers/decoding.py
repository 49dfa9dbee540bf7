"""The timed code path: forward passes through a model and its KV cache, greedy generation, and scoring."""

import inspect
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache

from ...meters import allocator, clock
from . import attention, cuda_graphs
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
        self.fixed_step: cuda_graphs.Step | None = None  # the decode step, once it is compiled or captured
        self.cache: Cache | None = None
        self.history: Tensor | None = None  # without a cache, every token so far
        self.position = 0

    def begin(self, capacity: int) -> None:
        """Start new sequences of at most `capacity` tokens."""
        if self.fixed_step and self.cache is not None:
            self.cache.reset()  # a CUDA graph is tied to this cache's addresses
        else:
            self.cache = self.policy.create_cache(self.model.config, capacity)
        self.history, self.position = None, 0

    def resume(self, cache: Cache, position: int) -> None:
        """Continue from a cache that holds the first `position` tokens."""
        self.cache, self.history, self.position = cache, None, position

    def end(self) -> None:
        """Release the cache, and the step that was compiled or captured for it."""
        self.fixed_step = self.cache = self.history = None

    def feed(self, ids: Tensor, keep: int = 1) -> Tensor:
        """Feed ids of shape [batch, tokens]. Return the logits of the last `keep` tokens: [batch, keep, vocabulary]."""
        count = ids.shape[1]
        if count > 1 and self.position and any(getattr(self.cache, "is_linear", ())):
            # Given several tokens, some state-space layers start again from an empty state.
            return torch.cat([self.feed(token) for token in ids.split(1, 1)], 1)[:, -keep:]
        if self.cache is None:
            ids = self.history = ids if self.history is None else torch.cat([self.history, ids], 1)
        has_fixed_shape = self.policy.kind == "static" and count == 1 and self.position > 0
        with attention.allowing_cudnn() if has_fixed_shape else nullcontext():
            logits = (
                self.fixed_step(ids) if self.fixed_step and has_fixed_shape else self._forward(self.model, ids, keep)
            )
        self.position += count
        return logits

    def compile(self, prompt: Tensor, capacity: int) -> float:
        """Compile the decode step from cold, and return its first call's time in ms. On failure it stays eager."""
        token = self._prefill_new_cache(prompt, capacity)
        torch.compiler.reset()
        torch.compiler.config.force_disable_caches = True  # otherwise later rounds would hit the cache
        mode = "reduce-overhead" if self.device.kind == "cuda" else None  # CUDA graphs
        try:
            self.fixed_step = partial(self._forward, torch.compile(self.model, mode=mode, dynamic=False))
            start = self.device.now()
            self.feed(token)
            return self.device.now() - start
        except Exception:
            self.end()
            raise

    def capture(self, prompt: Tensor, capacity: int) -> float:
        """Capture the decode step as a CUDA graph, and return the time that took in ms."""
        token = self._prefill_new_cache(prompt, capacity)
        start = self.device.now()
        with attention.allowing_cudnn():
            self.fixed_step = cuda_graphs.capture(partial(self._forward, self.model), token)
        return self.device.now() - start

    def attention_backend(self, prompt: Tensor, capacity: int) -> str:
        """Run the prompt and one eager step, and name their SDPA back ends: `flash`, `flash prefill, cudnn decode`."""
        self.end()
        self.begin(capacity)
        prefill = attention.backends_used(lambda: self.feed(prompt))
        decode = attention.backends_used(lambda: self.feed(prompt[:, -1:])) if capacity > self.position + 1 else prefill
        return prefill if decode == prefill else f"{prefill} prefill, {decode} decode"

    def _prefill_new_cache(self, prompt: Tensor, capacity: int) -> Tensor:
        self.end()
        allocator.release_cached(self.device.torch_device)
        self.begin(capacity)
        return self.feed(prompt).argmax(-1)

    def _forward(self, model: Any, ids: Tensor, keep: int = 1) -> Tensor:
        options: dict[str, Any] = {"logits_to_keep": keep} if "logits_to_keep" in self.forward_parameters else {}
        if self.cache is not None:
            options[self.cache_parameter] = self.cache
        if self.policy.kind == "window":  # a window's length differs from the position
            options["position_ids"] = torch.arange(self.position, self.position + ids.shape[1], device=ids.device)[None]
        logits: Tensor = model(input_ids=ids, use_cache=self.cache is not None, **options).logits
        return logits[:, -keep:]


@dataclass(frozen=True)
class Generation:
    tokens: Tensor  # [batch, count]
    times: list[float]  # ms from the start to each token
    waits: list[float] = field(default_factory=list)  # ms that the host waited for the device at each token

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
    tokens, times, waits = [], [], []
    start = now()
    decoder.begin(prompt.shape[1] + count)
    ids = prompt
    for _ in range(count):
        ids = decoder.feed(ids).argmax(-1)
        launched, finished = clock.host_now(), now()
        times.append(finished - start)
        waits.append(finished - launched)
        tokens.append(ids)
    return Generation(torch.cat(tokens, 1), times, waits)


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
