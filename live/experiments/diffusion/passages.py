"""Chooses the points in a real text from which every arm continues, whatever its tokenizer."""

from dataclasses import dataclass
from typing import Any

from ....schemas.specs.base import SpecError
from ....schemas.specs.diffusion import Spec, Workload
from ...engines.transformers import checkpoints
from ...prompts import texts

MAX_CHARACTERS_PER_TOKEN = 40  # an upper bound for any tokenizer


@dataclass(frozen=True)
class Passage:
    before: str  # the text before the split point
    prompt: str  # the end of `before`, which the judge sees for every arm
    real: str  # the text's real continuation
    real_ids: list[int]

    def prompt_ids(self, tokenizer: Any, count: int) -> list[int]:
        ids: list[int] = tokenizer(self.before, add_special_tokens=False, verbose=False)["input_ids"][-count:]
        if len(ids) < count:
            raise SpecError(f"The text is too short for prompts of {count:,} tokens. Set `text` to a longer file.")
        return ids


def choose(spec: Spec, workload: Workload, *, offline: bool = True) -> list[Passage]:
    """Spread passages over the text without overlap, split at word ends. Lengths are in the denoiser's tokens."""
    text = texts.read(spec.text)
    denoiser = checkpoints.find(spec.model, offline=offline)
    ids, spans = tokenize_with_offsets(denoiser, text, add_special_tokens=False)
    size = workload.prompt_len + workload.output_len
    stride = len(ids) // (spec.texts + 1)
    if stride < size:
        raise SpecError(
            f"The text has {len(ids):,} tokens, and {spec.texts:,} passages of {size:,} need "
            f"{(spec.texts + 1) * size:,}. Lower `texts`, or set `text` to a longer file."
        )
    passages = []
    for first in range(stride, stride * spec.texts + 1, stride):
        split_token = next((i for i in range(first, first + stride - size) if text[spans[i - 1][1]].isspace()), first)
        end_token = split_token + workload.output_len
        start = spans[split_token - workload.prompt_len][0]
        split = spans[split_token - 1][1]
        end = spans[end_token - 1][1]
        before = text[max(0, split - MAX_CHARACTERS_PER_TOKEN * workload.prompt_len) : split]
        passages.append(Passage(before, text[start:split].lstrip(), text[split:end], ids[split_token:end_token]))
    return passages


def tokenize_with_offsets(
    checkpoint: checkpoints.Checkpoint, text: str, **options: bool
) -> tuple[list[int], list[tuple[int, int]]]:
    """Return the text's token ids, and the span of characters that each covers."""
    if not checkpoint.tokenizer.is_fast:
        raise SpecError(f"The tokenizer of {checkpoint.reference} is not a fast tokenizer, so it has no offsets.")
    encoded = checkpoint.tokenizer(text, return_offsets_mapping=True, verbose=False, **options)
    return encoded["input_ids"], encoded["offset_mapping"]


def decode_continuation(tokenizer: Any, prompt: list[int], generated: list[int]) -> str:
    """Decode the generated tokens after their prompt. Decoded alone, they could lose their leading space."""
    whole: str = tokenizer.decode(prompt + generated)
    return whole[len(tokenizer.decode(prompt)) :]
