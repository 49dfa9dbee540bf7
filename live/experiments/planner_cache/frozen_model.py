"""Reads and changes a frozen model's hidden states where facts are injected: just before its final norm."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ....schemas.specs.base import SpecError

FINAL_NORM_NAMES = ("final_layer_norm", "final_layernorm", "final_norm", "norm", "ln_f", "norm_f")
BATCH = 64


class FrozenModel:
    """Nothing before the injection point depends on the table, so hidden states are computed once and reused."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.base_model = model.base_model
        owners = (self.base_model, model.get_decoder())
        candidates = (getattr(owner, name, None) for owner in owners for name in FINAL_NORM_NAMES)
        norm = next((module for module in candidates if isinstance(module, torch.nn.Module)), None)
        if norm is None:
            raise SpecError(f"A {model.config.model_type} model has no final norm, which the planner cache needs.")
        self.norm = norm

    @contextmanager
    def intercepting(self, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """In this block, the hidden states, [batch, tokens, width], pass through `change`."""
        with self.norm.register_forward_pre_hook(lambda _, inputs: (change(inputs[0]), *inputs[1:])):
            yield

    @torch.no_grad()
    def states(self, rows: Sequence[list[int]]) -> list[Tensor]:
        """Return each row's hidden states, [tokens, width]. Right padding does not affect a causal model."""
        captured: list[Tensor] = []

        def capture(hidden: Tensor) -> Tensor:
            captured.extend(hidden)
            return hidden

        with self.intercepting(capture):
            for start in range(0, len(rows), BATCH):
                batch = [torch.tensor(row) for row in rows[start : start + BATCH]]
                ids = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True)
                self.base_model(input_ids=ids.to(self.model.device), use_cache=False)
        return [hidden[: len(row)] for hidden, row in zip(captured, rows, strict=True)]

    def last_states(self, rows: Sequence[list[int]]) -> Tensor:
        return torch.stack([hidden[-1] for hidden in self.states(rows)])

    def logits(self, hidden: Tensor) -> Tensor:
        """Map [rows, width] to [rows, vocabulary] with the model's own head, which may scale or cap the logits."""
        ids = torch.zeros(1, 1, dtype=torch.int64, device=hidden.device)
        with self.intercepting(lambda dummy: hidden[:, None].to(dummy.dtype)):
            logits: Tensor = self.model(input_ids=ids, use_cache=False).logits
        return logits[:, 0].float()
