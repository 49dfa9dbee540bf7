"""The point of a frozen model where facts go in: after its last block, before its final norm."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ....schemas.specs.base import SpecError

NORMS = ("final_layer_norm", "final_layernorm", "final_norm", "norm", "ln_f", "norm_f")
BATCH = 64


class Frozen:
    """Nothing before that point depends on the table, so a hidden state is computed once and used many times."""

    def __init__(self, model: Any) -> None:
        self.model, self.body = model, model.base_model
        owners = (self.body, model.get_decoder())
        found = (getattr(owner, name, None) for owner in owners for name in NORMS)
        norm = next((one for one in found if isinstance(one, torch.nn.Module)), None)
        if norm is None:
            raise SpecError(f"A {model.config.model_type} model has no final norm for the planner cache to go before.")
        self.norm = norm

    @contextmanager
    def changed(self, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Meanwhile the hidden states, [batch, tokens, width], pass through `change`."""
        with self.norm.register_forward_pre_hook(lambda _, given: (change(given[0]), *given[1:])):
            yield

    @torch.no_grad()
    def states(self, rows: Sequence[list[int]]) -> list[Tensor]:
        """Each row's hidden states, [tokens, width]. Padding follows a row, where a causal model cannot see it."""
        seen: list[Tensor] = []

        def watch(hidden: Tensor) -> Tensor:
            seen.extend(hidden)
            return hidden

        with self.changed(watch):
            for start in range(0, len(rows), BATCH):
                batch = [torch.tensor(row) for row in rows[start : start + BATCH]]
                ids = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True)
                self.body(input_ids=ids.to(self.model.device), use_cache=False)
        return [hidden[: len(row)] for hidden, row in zip(seen, rows, strict=True)]

    def last_states(self, rows: Sequence[list[int]]) -> Tensor:
        return torch.stack([hidden[-1] for hidden in self.states(rows)])

    def logits(self, hidden: Tensor) -> Tensor:
        """[rows, width] to [rows, vocabulary], by the model's own code, which may scale or cap them."""
        ids = torch.zeros(1, 1, dtype=torch.int64, device=hidden.device)
        with self.changed(lambda dummy: hidden[:, None].to(dummy.dtype)):
            logits: Tensor = self.model(input_ids=ids, use_cache=False).logits
        return logits[:, 0].float()
