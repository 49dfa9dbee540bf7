"""The measured path: drawing a batch of texts by masked diffusion, or a token at a time."""

from typing import Any

import torch
from torch import Tensor

from ....schemas.specs.base import SpecError
from ....schemas.specs.diffusion import Arm
from ...engines.failures import NOT_FINITE
from ...engines.transformers.decoding import Decoder
from ...engines.transformers.loading import Loaded


class Sampler:
    """Call it under `torch.inference_mode()`. Prompts and results are [batch, tokens], with no special tokens."""

    def __init__(self, loaded: Loaded, top_k: int, seed: int) -> None:
        self.model, self.device, self.tokenizer = loaded.model, loaded.device, loaded.checkpoint.tokenizer
        self.top_k, self.calls = top_k, 0
        where = self.device.torch_device
        self.generator = torch.Generator(where).manual_seed(seed)
        self.opening, self.closing = (
            torch.tensor(ids, dtype=torch.long, device=where) for ids in frame(self.tokenizer)
        )
        reserved = [index for index, token in self.tokenizer.added_tokens_decoder.items() if token.special]
        self.banned = torch.tensor(sorted({*self.tokenizer.all_special_ids, *reserved}), dtype=torch.long, device=where)
        self.vocabulary = len(self.tokenizer)  # a model's may be padded beyond it
        self.finite = torch.tensor(True, device=where)

    def generate(self, arm: Arm, prompt: Tensor, count: int) -> Tensor:
        self.calls = 0
        start = torch.cat([self.opening.expand(len(prompt), -1), prompt], 1)
        tokens = self._in_order(arm, start, count) if arm.K is None else self._diffuse(arm, arm.K, start, count)
        if not self.finite:
            raise SpecError(NOT_FINITE)
        return tokens

    def _in_order(self, arm: Arm, ids: Tensor, count: int) -> Tensor:
        decoder, tokens = Decoder(self.model, self.device), []
        decoder.begin(ids.shape[1] + count)
        for _ in range(count):
            ids, _ = self._draw(decoder.feed(ids), arm.temperature)
            tokens.append(ids)
        return torch.cat(tokens, 1)

    def _diffuse(self, arm: Arm, steps: int, start: Tensor, count: int) -> Tensor:
        mask = self.tokenizer.mask_token_id
        ids = torch.cat([start, start.new_full((len(start), count), mask), self.closing.expand(len(start), -1)], 1)
        span = slice(start.shape[1], start.shape[1] + count)
        tokens = ids[:, span]  # a view: what is committed here is the next call's input
        # Kept from the moment of commitment. A model that can see a token says nothing about whether it fits.
        confidence = torch.zeros(tokens.shape, device=ids.device)

        def denoise() -> tuple[Tensor, Tensor]:
            return self._draw(self.model(input_ids=ids).logits[:, span], arm.temperature)

        def commit(places: Tensor, drawn: Tensor, sure: Tensor) -> None:
            tokens.scatter_(1, places, drawn.gather(1, places))
            confidence.scatter_(1, places, sure.gather(1, places))

        for step in range(steps):
            drawn, sure = denoise()
            rank = self._noise(sure) if arm.unmask == "random" else sure
            share = (step + 1) * count // steps - step * count // steps
            commit(rank.masked_fill(tokens != mask, -1).topk(share).indices, drawn, sure)
        for _ in range(arm.R or 0):
            rank = self._noise(confidence) if arm.remask == "random" else -confidence
            places = rank.topk(round((arm.p or 0) * count)).indices
            tokens.scatter_(1, places, mask)
            commit(places, *denoise())
        return tokens

    def _draw(self, logits: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        """From one call's logits, a token for each position and the probability that the model gave it."""
        self.calls += 1
        chances = logits[..., : self.vocabulary].float().index_fill_(-1, self.banned, -torch.inf).log_softmax(-1)
        self.finite &= chances[..., 0].isnan().logical_not().all()  # asked later: asking now would stall a GPU
        best, among = chances.topk(self.top_k) if 0 < self.top_k < chances.shape[-1] else (chances, None)
        gumbel = -(-self._noise(best).clamp_min(1e-30).log()).log()
        pick = (best / temperature + gumbel).argmax(-1, keepdim=True)
        return (pick if among is None else among.gather(-1, pick))[..., 0], best.gather(-1, pick)[..., 0].exp()

    def _noise(self, like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=self.generator, device=like.device)


def frame(tokenizer: Any) -> tuple[list[int], list[int]]:
    """The special tokens that the model expects before and after a text."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    ids, special = encoded["input_ids"], encoded["special_tokens_mask"]
    return ids[: special.index(0)], ids[len(ids) - special[::-1].index(0) :]
