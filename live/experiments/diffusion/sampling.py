"""The timed code path: samples a batch of texts by masked diffusion, or autoregressively."""

from typing import Any

import torch
from torch import Tensor

from ....schemas.specs.base import SpecError
from ....schemas.specs.diffusion import Arm
from ...engines.failures import NOT_FINITE
from ...engines.transformers.decoding import Decoder
from ...engines.transformers.loading import LoadedModel


class Sampler:
    """Use it under `torch.inference_mode()`. Prompts and results are [batch, tokens], without special tokens."""

    def __init__(self, loaded: LoadedModel, top_k: int, seed: int) -> None:
        self.model = loaded.model
        self.device = loaded.device
        self.tokenizer = loaded.checkpoint.tokenizer
        self.top_k = top_k
        self.calls = 0  # model calls in the latest `generate`
        torch_device = self.device.torch_device
        self.generator = torch.Generator(torch_device).manual_seed(seed)
        self.start_tokens, self.end_tokens = (
            torch.tensor(ids, dtype=torch.long, device=torch_device) for ids in special_tokens(self.tokenizer)
        )
        reserved = [index for index, token in self.tokenizer.added_tokens_decoder.items() if token.special]
        self.banned = torch.tensor(
            sorted({*self.tokenizer.all_special_ids, *reserved}), dtype=torch.long, device=torch_device
        )
        self.vocabulary_size = len(self.tokenizer)  # the model's logits may be padded beyond this
        self.finite = torch.tensor(True, device=torch_device)

    def generate(self, arm: Arm, prompt: Tensor, count: int) -> Tensor:
        self.calls = 0
        start = torch.cat([self.start_tokens.expand(len(prompt), -1), prompt], 1)
        tokens = self._autoregress(arm, start, count) if arm.K is None else self._diffuse(arm, arm.K, start, count)
        if not self.finite:
            raise SpecError(NOT_FINITE)
        return tokens

    def _autoregress(self, arm: Arm, ids: Tensor, count: int) -> Tensor:
        decoder = Decoder(self.model, self.device)
        tokens = []
        decoder.begin(ids.shape[1] + count)
        for _ in range(count):
            ids, _ = self._sample(decoder.feed(ids), arm.temperature)
            tokens.append(ids)
        return torch.cat(tokens, 1)

    def _diffuse(self, arm: Arm, steps: int, start: Tensor, count: int) -> Tensor:
        mask = self.tokenizer.mask_token_id
        ids = torch.cat([start, start.new_full((len(start), count), mask), self.end_tokens.expand(len(start), -1)], 1)
        span = slice(start.shape[1], start.shape[1] + count)
        tokens = ids[:, span]  # a view: what is committed here is the next call's input
        # Each token's probability when it was committed. Once a token is visible, the model's score of it is useless.
        confidence = torch.zeros(tokens.shape, device=ids.device)

        def denoise() -> tuple[Tensor, Tensor]:
            return self._sample(self.model(input_ids=ids).logits[:, span], arm.temperature)

        def commit(positions: Tensor, sampled: Tensor, probability: Tensor) -> None:
            tokens.scatter_(1, positions, sampled.gather(1, positions))
            confidence.scatter_(1, positions, probability.gather(1, positions))

        for step in range(steps):
            sampled, probability = denoise()
            rank = self._noise(probability) if arm.unmask == "random" else probability
            commit_count = (step + 1) * count // steps - step * count // steps
            commit(rank.masked_fill(tokens != mask, -1).topk(commit_count).indices, sampled, probability)
        for _ in range(arm.R or 0):
            rank = self._noise(confidence) if arm.remask == "random" else -confidence
            positions = rank.topk(round((arm.p or 0) * count)).indices
            tokens.scatter_(1, positions, mask)
            commit(positions, *denoise())
        return tokens

    def _sample(self, logits: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        """Sample a token for each position from one call's logits. Return the tokens and their probabilities."""
        self.calls += 1
        log_probs = logits[..., : self.vocabulary_size].float().index_fill_(-1, self.banned, -torch.inf).log_softmax(-1)
        self.finite &= log_probs[..., 0].isnan().logical_not().all()  # read later: reading it now would stall a GPU
        top_log_probs, top_ids = (
            log_probs.topk(self.top_k) if 0 < self.top_k < log_probs.shape[-1] else (log_probs, None)
        )
        gumbel = -(-self._noise(top_log_probs).clamp_min(1e-30).log()).log()
        pick = (top_log_probs / temperature + gumbel).argmax(-1, keepdim=True)
        return (pick if top_ids is None else top_ids.gather(-1, pick))[..., 0], top_log_probs.gather(-1, pick)[
            ..., 0
        ].exp()

    def _noise(self, like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=self.generator, device=like.device)


def special_tokens(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Return the special tokens that the model expects before and after a text."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    ids, special = encoded["input_ids"], encoded["special_tokens_mask"]
    return ids[: special.index(0)], ids[len(ids) - special[::-1].index(0) :]
