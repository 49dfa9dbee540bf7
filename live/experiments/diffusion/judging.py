"""How good generated texts are: a judge's NLL, and the repetition that an NLL would reward."""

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
from .passages import located


def recipe(spec: Spec) -> loading.Recipe:
    """In fp32 on every device, so that scores from different machines can share an axis."""
    return loading.Recipe(spec.judge, "fp32")


def diversity(texts: Sequence[Sequence[int]]) -> list[Measurement]:
    """On the generator's own tokens. More texts repeat more pairs, so their number is distinct-2's basis."""
    pairs = [pair for tokens in texts for pair in pairwise(tokens)]
    distinct = measured(f"{len(texts)} texts together", distinct_2=len(set(pairs)) / len(pairs))
    return distinct + measured(duplicate_rate=sum(first == second for first, second in pairs) / len(pairs))


def judged(spec: Spec, prompts: Sequence[str], continuations: Sequence[str]) -> Trial:
    """The mean of the texts' NLLs with its standard error, and each text's own, the first few with their words."""
    judge = loading.load(spec, recipe(spec))
    losses = [nll(judge, *pair) for pair in zip(prompts, continuations, strict=True)]
    judge.model.to("meta")  # or, if nothing collects it, it would count toward the next workload's memory
    basis = f"judged by {judge.checkpoint.name} at {judge.checkpoint.revision}"
    [mean] = measured(basis, nll=statistics.fmean(losses))
    error = replace(mean, stat="stderr", value=statistics.stdev(losses) / math.sqrt(len(losses)))
    words = dict(zip(TEXT_LABELS, (prompts, continuations), strict=True))
    labels = {key: [one if i < spec.kept else None for i, one in enumerate(column)] for key, column in words.items()}
    return Trial({}, "ok", [mean, error], [Series("request", {"nll": list(losses)}, labels, basis=basis)])


@torch.inference_mode()
def nll(judge: loading.Loaded, prompt: str, continuation: str) -> float:
    """The mean over the judge's tokens that reach into the continuation."""
    tokens, spans = located(judge.checkpoint, prompt + continuation)
    judge.checkpoint.require_context(len(tokens), "Judging a text")
    ids = torch.tensor(tokens, device=judge.device.torch_device)
    scored = torch.tensor([end > len(prompt) for _, end in spans[1:]], dtype=torch.bool, device=ids.device)
    logits = judge.model(input_ids=ids[None], use_cache=False).logits[0, :-1]
    loss = torch.nn.functional.cross_entropy(logits[scored], ids[1:][scored]).item()
    if not math.isfinite(loss):
        raise SpecError(f"The judge has no score for the text {continuation[:60]!r}.")
    return loss
