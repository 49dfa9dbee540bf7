"""The NLL of real text, scored through a decoder and its cache."""

import math
import statistics

import torch

from ....schemas.records import Series, Trial
from ....schemas.specs.base import SpecError
from ...meters.records import measured
from ...prompts import texts
from ..failures import NOT_FINITE
from .decoding import Decoder, score


@torch.inference_mode()
def nll(decoder: Decoder, text: texts.Text, size: int, chunk: int, count: int = 1) -> Trial:
    """The figure and its chunks, for `count` passages of `size` tokens, which is a whole number of chunks."""
    ids = text.ids[: count * size + 1]
    passages = torch.tensor([ids], device=decoder.device.torch_device).unfold(1, size + 1, size).unbind(1)
    losses = [loss for passage in passages for loss in score(decoder, passage, chunk)]
    if not all(map(math.isfinite, losses)):
        raise SpecError(NOT_FINITE)
    basis = f"{text.name}, {count} × {size} tokens in chunks of {chunk}, ids {texts.fingerprint(ids)}"
    chunks = Series("chunk", {"nll": list(losses)}, basis=basis)
    return Trial({}, "ok", measured(basis, nll=statistics.fmean(losses)), [chunks])
