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
    rows = [ids[start : start + passage_len + 1] for start in range(0, len(ids) - 1, passage_len)]
    if text.starts_with_bos:  # a model that was trained with it scores far worse without it
        rows = [[ids[0], *row[1:]] for row in rows]
    passages = torch.tensor(rows, device=decoder.device.torch_device).split(1)
    losses = [loss for passage in passages for loss in score_chunks(decoder, passage, chunk_len)]
    if not all(map(math.isfinite, losses)):
        raise SpecError(NOT_FINITE)
    sizes = f"{passage_count} × {passage_len} tokens in chunks of {chunk_len}"
    if text.starts_with_bos and passage_count > 1:
        sizes += ", each after BOS"
    basis = f"{text.name}, {sizes}, ids {texts.fingerprint(ids)}"
    chunks = Series("chunk", {"nll": list(losses)}, basis=basis)
    return Trial({}, "ok", measured(basis, nll=statistics.fmean(losses)), [chunks])
