"""vLLM, through `vllm serve`. Nothing here imports vLLM or torch."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from .....schemas.records import Trial
from .....schemas.specs.endpoint import Workload
from .....schemas.specs.engines import Arm, Spec
from ....prompts import texts
from ... import likelihood
from ..process import Server
from . import launch, memory, model_files
from .launch import check as check
from .launch import command as command
from .launch import require_installed as require_installed

RESERVES_MEMORY = True
WARM_UP_TIMEOUT_S = 300  # its first request compiles kernels


def tokenize(spec: Spec, arm: Arm, server: Server) -> texts.TokenizedText:
    def token_ids(text: str, *, special: bool) -> list[int]:
        body = {"model": server.command.model, "prompt": text, "add_special_tokens": special}
        return list(server.post("/tokenize", body, spec.timeout)["tokens"])

    adds_bos = token_ids("a", special=True)[0] != token_ids("a", special=False)[0]
    return texts.TokenizedText(texts.dataset_name(spec.text), token_ids(texts.read(spec.text), special=True), adds_bos)


def client_options(spec: Spec, arm: Arm, workload: Workload) -> dict[str, Any]:
    return {}


def score(spec: Spec, arm: Arm, start: Callable[[], Server]) -> Trial:
    """A request for `prompt_logprobs` never reads the prefix cache, so every token is scored anew."""
    server = start()

    def token_losses(ids: list[int]) -> list[float]:
        body = {"model": server.command.model, "prompt": ids, "prompt_logprobs": 0, "max_tokens": 1, "temperature": 0}
        [choice] = server.post("/v1/completions", body, spec.timeout + WARM_UP_TIMEOUT_S)["choices"]
        scored = zip(ids[1:], choice["prompt_logprobs"][1:], strict=True)
        return [_loss(candidates[str(token)]["logprob"]) for token, candidates in scored]

    text = tokenize(spec, arm, server)
    return likelihood.measure_tokens(text, spec.nll_context, spec.nll_chunk, spec.nll_passages, token_losses)


def measure(
    spec: Spec, arm: Arm, workload: Workload, server: Server, run: Callable[[], list[Trial | str]]
) -> Iterator[Trial | str]:
    log = server.log()
    on_gpu = bool(launch.gpus(spec, arm))
    launch.require_device(log, on_gpu=on_gpu)
    files = model_files.find(spec, arm, offline=True)
    pool = memory.read_pool(log, server.get("/metrics"), arm.tensor_parallel, files.kv_values_per_token())
    model_bytes = memory.logged_weights(log, arm.tensor_parallel)
    if not (model_bytes or on_gpu or arm.quantization or files.stored_quantization()):
        model_bytes = files.weight_bytes(launch.precision(spec, arm, files))
    peak_metric = "vram_process" if on_gpu else "ram_peak"
    if not pool:
        yield f"{arm.name} has no {peak_metric} or kv_cache_bytes, since vLLM did not say how much it had reserved."
    for result in run():
        if isinstance(result, str):
            yield result
        else:
            lengths = memory.sequences_held(result, workload, spec.seed)
            yield memory.as_needed(result, peak_metric, pool, lengths, model_bytes)


def _loss(logprob: float | None) -> float:
    """JSON has no infinity or NaN, so vLLM writes -9999 or null."""
    return math.inf if logprob is None or logprob <= -9999 else -logprob
