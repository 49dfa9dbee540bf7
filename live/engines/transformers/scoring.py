"""Measures the NLL of real text, scored through a decoder and its cache."""

import math
import statistics

import torch

from ....schemas.records import Series, Trial
from ....schemas.specs.base import SpecError
from ...meters.records import measured
from ...prompts import texts
from ..failures import NOT_FINITE
from .decoding import Decoder, score_chunks


@torch.inference_mode()
def measure_nll(
    decoder: Decoder, text: texts.TokenizedText, passage_len: int, chunk_len: int, passage_count: int = 1
) -> Trial:
    """Return the mean NLL and each chunk's NLL. `passage_len` must be a multiple of `chunk_len`."""
    ids = text.ids[: passage_count * passage_len + 1]
    passages = torch.tensor([ids], device=decoder.device.torch_device).unfold(1, passage_len + 1, passage_len).unbind(1)
    losses = [loss for passage in passages for loss in score_chunks(decoder, passage, chunk_len)]
    if not all(map(math.isfinite, losses)):
        raise SpecError(NOT_FINITE)
    basis = (
        f"{text.name}, {passage_count} × {passage_len} tokens in chunks of {chunk_len}, ids {texts.fingerprint(ids)}"
    )
    chunks = Series("chunk", {"nll": list(losses)}, basis=basis)
    return Trial({}, "ok", measured(basis, nll=statistics.fmean(losses)), [chunks])
