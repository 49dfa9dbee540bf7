"""Measures the NLL of real text, scored through a decoder and its cache."""

import torch

from ....schemas.records import Trial
from ...prompts import texts
from .. import likelihood
from .decoding import Decoder, score_chunks


@torch.inference_mode()
def measure_nll(
    decoder: Decoder, text: texts.TokenizedText, passage_len: int, chunk_len: int, passage_count: int = 1
) -> Trial:
    """Return the mean NLL and each chunk's NLL. `passage_len` must be a multiple of `chunk_len`."""

    def chunk_losses(passage: list[int]) -> list[float]:
        return score_chunks(decoder, torch.tensor([passage], device=decoder.device.torch_device), chunk_len)

    return likelihood.measure(text, passage_len, chunk_len, passage_count, chunk_losses)
