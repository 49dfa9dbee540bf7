"""Scores generated texts: their NLL under a judge model, and their repetition, which NLL alone would reward."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import torch

from ....schemas.conditions import TEXT_LABELS
from ....schemas.records import Measurement, Series, Trial
from ....schemas.specs.base import SpecError
from ....schemas.specs.diffusion import Spec
from ...engines.transformers import loading
from ...meters.records import measured
from .passages import tokenize_with_offsets


def model_settings(spec: Spec) -> loading.ModelSettings:
    """The judge runs in fp32 on every device, so that scores from different machines are comparable."""
    return loading.ModelSettings(spec.judge, "fp32")


def diversity(texts: Sequence[Sequence[int]]) -> list[Measurement]:
    """Measure repetition in the generated tokens. Distinct-2 depends on the number of texts, so that is its basis."""
    pairs = [pair for tokens in texts for pair in pairwise(tokens)]
    distinct = measured(f"{len(texts)} texts together", distinct_2=len(set(pairs)) / len(pairs))
    return distinct + measured(duplicate_rate=sum(first == second for first, second in pairs) / len(pairs))


def score_texts(spec: Spec, prompts: Sequence[str], continuations: Sequence[str]) -> Trial:
    """Return the mean NLL with its standard error, and each text's NLL. The first few texts are saved as labels."""
    judge = loading.load_model(spec, model_settings(spec))
    losses = [continuation_nll(judge, *pair) for pair in zip(prompts, continuations, strict=True)]
    judge.model.to("meta")  # free the weights now, or they could count toward the next workload's memory
    basis = f"judged by {judge.checkpoint.name} at {judge.checkpoint.revision}"
    [mean] = measured(basis, nll=statistics.fmean(losses))
    stderr = replace(mean, stat="stderr", value=statistics.stdev(losses) / math.sqrt(len(losses)))
    texts = dict(zip(TEXT_LABELS, (prompts, continuations), strict=True))
    labels = {key: [text if i < spec.kept else None for i, text in enumerate(column)] for key, column in texts.items()}
    return Trial({}, "ok", [mean, stderr], [Series("request", {"nll": list(losses)}, labels, basis=basis)])


@torch.inference_mode()
def continuation_nll(judge: loading.LoadedModel, prompt: str, continuation: str) -> float:
    """Return the mean NLL of the judge's tokens that overlap the continuation."""
    tokens, spans = tokenize_with_offsets(judge.checkpoint, prompt + continuation)
    judge.checkpoint.require_context(len(tokens), "Judging a text")
    ids = torch.tensor(tokens, device=judge.device.torch_device)
    scored = torch.tensor([end > len(prompt) for _, end in spans[1:]], dtype=torch.bool, device=ids.device)
    logits = judge.model(input_ids=ids[None], use_cache=False).logits[0, :-1]
    loss = torch.nn.functional.cross_entropy(logits[scored], ids[1:][scored]).item()
    if not math.isfinite(loss):
        raise SpecError(f"The judge's NLL is not finite for the text {continuation[:60]!r}.")
    return loss
