"""The places in a real text where every arm starts to write, whatever its tokenizer."""

from dataclasses import dataclass
from typing import Any

from ....schemas.specs.base import SpecError
from ....schemas.specs.diffusion import Spec, Workload
from ...engines.transformers import checkpoints
from ...prompts import texts

REACH = 40  # characters for each token of a prompt: more than any tokenizer needs


@dataclass(frozen=True)
class Passage:
    before: str  # the text up to the place
    prompt: str  # the end of that, which the judge sees for every arm
    real: str  # how the text goes on
    real_ids: list[int]

    def prompt_ids(self, tokenizer: Any, count: int) -> list[int]:
        ids: list[int] = tokenizer(self.before, add_special_tokens=False, verbose=False)["input_ids"][-count:]
        if len(ids) < count:
            raise SpecError(f"The text is too short for prompts of {count:,} tokens. Give a longer one as `text`.")
        return ids


def choose(spec: Spec, workload: Workload, *, offline: bool = True) -> list[Passage]:
    """Spread over the text without overlap, each cut at the end of a word. Lengths are in the denoiser's tokens."""
    text, denoiser = texts.read(spec.text), checkpoints.find(spec.model, offline=offline)
    ids, spans = located(denoiser, text, add_special_tokens=False)
    size, stride = workload.prompt_len + workload.output_len, len(ids) // (spec.texts + 1)
    if stride < size:
        raise SpecError(
            f"The text has {len(ids):,} tokens, and {spec.texts:,} passages of {size:,} need "
            f"{(spec.texts + 1) * size:,}. Ask for fewer, or give a longer one as `text`."
        )
    found = []
    for first in range(stride, stride * spec.texts + 1, stride):
        at = next((i for i in range(first, first + stride - size) if text[spans[i - 1][1]].isspace()), first)
        last = at + workload.output_len
        start, cut, end = spans[at - workload.prompt_len][0], spans[at - 1][1], spans[last - 1][1]
        before = text[max(0, cut - REACH * workload.prompt_len) : cut]
        found.append(Passage(before, text[start:cut].lstrip(), text[cut:end], ids[at:last]))
    return found


def located(checkpoint: checkpoints.Checkpoint, text: str, **options: bool) -> tuple[list[int], list[tuple[int, int]]]:
    """The text's tokens, and the characters that each covers."""
    if not checkpoint.tokenizer.is_fast:
        raise SpecError(f"The tokenizer of {checkpoint.given} cannot say where in a text its tokens are.")
    encoded = checkpoint.tokenizer(text, return_offsets_mapping=True, verbose=False, **options)
    return encoded["input_ids"], encoded["offset_mapping"]


def spelled(tokenizer: Any, prompt: list[int], generated: list[int]) -> str:
    """The generated tokens as text. Decoded alone, they could lose the space that parts them from the prompt."""
    whole: str = tokenizer.decode(prompt + generated)
    return whole[len(tokenizer.decode(prompt)) :]
