"""Cuts a text into passages and records their NLL, on a basis that is the same for every engine."""

import math
import statistics
from collections.abc import Callable, Sequence

from ...schemas.records import Series, Trial
from ...schemas.specs.base import SpecError
from ..meters.records import measured
from ..prompts import texts
from .failures import NOT_FINITE

Scorer = Callable[[list[int]], Sequence[float]]  # from a passage's token ids to losses, in nats


def require_tokens(text: texts.TokenizedText, passage_len: int, passage_count: int) -> None:
    needed = passage_count * passage_len + 1
    if len(text.ids) < needed:
        raise SpecError(f"{text.name} has {len(text.ids):,} tokens, and nll_passages × nll_context needs {needed:,}.")


def measure(
    text: texts.TokenizedText, passage_len: int, chunk_len: int, passage_count: int, chunk_losses: Scorer
) -> Trial:
    """Return the mean NLL and each chunk's NLL. A passage has one more id than `passage_len`, which is not scored."""
    ids = text.ids[: passage_count * passage_len + 1]
    passages = [ids[start : start + passage_len + 1] for start in range(0, len(ids) - 1, passage_len)]
    if text.starts_with_bos:  # a model that was trained with it scores far worse without it
        passages = [[ids[0], *passage[1:]] for passage in passages]
    losses = [loss for passage in passages for loss in chunk_losses(passage)]
    if not all(map(math.isfinite, losses)):
        raise SpecError(NOT_FINITE)
    sizes = f"{passage_count} × {passage_len} tokens in chunks of {chunk_len}"
    if text.starts_with_bos and passage_count > 1:
        sizes += ", each after BOS"
    basis = f"{text.name}, {sizes}, ids {texts.fingerprint(ids)}"
    chunks = Series("chunk", {"nll": list(losses)}, basis=basis)
    return Trial({}, "ok", measured(basis, nll=statistics.fmean(losses)), [chunks])


def measure_tokens(
    text: texts.TokenizedText, passage_len: int, chunk_len: int, passage_count: int, token_losses: Scorer
) -> Trial:
    """As `measure`, for an engine that gives the loss of each id but the first."""
    require_tokens(text, passage_len, passage_count)

    def chunk_losses(passage: list[int]) -> list[float]:
        losses = token_losses(passage)
        if len(losses) != passage_len:
            raise SpecError(f"The engine scored {len(losses):,} of a passage's {passage_len:,} tokens.")
        return [statistics.fmean(losses[start : start + chunk_len]) for start in range(0, passage_len, chunk_len)]

    return measure(text, passage_len, chunk_len, passage_count, chunk_losses)
