"""Answers a request: estimates each case, and searches for the longest prompt and the largest batch."""

import time
import traceback
from functools import cache
from pathlib import Path

from ...schemas.specs.base import SpecError
from ...schemas.specs.generation import Arm
from ..engines import failures
from . import overheads
from .messages import Case, Estimated, Largest, Refused, Reply, Request
from .model import WeightlessModel, find_config
from .search import largest_within
from .tracer import NeedsValuesError, OutOfTimeError

MAX_SEARCHED = 2**20  # the batch size, and the prompt of a model that states no context
TRACE_S, SEARCH_S = 90, 15  # only a model that loops over the prompt in Python comes near them


def answer(request: Request) -> Reply:
    find = cache(find_config)
    models: dict[tuple[str | None, ...], WeightlessModel] = {}

    def estimate_case(case: Case) -> Estimated | Refused:
        arm, reference = case.arm, case.arm.model or request.model
        try:
            checkpoint = find(reference)
            checkpoint.require_request(case.workload.prompt_len, case.workload.output_len)
            if (key := (reference, arm.dtype, arm.weights, arm.attention)) not in models:
                models[key] = WeightlessModel(checkpoint, arm, request.device)
            return _estimate(models[key], case, request.capacity)
        except SpecError as error:
            if "trust_remote_code" in str(error.__cause__):
                return Refused(cause=f"{reference} needs to run its own code, which an estimate never does.")
            return Refused(cause=str(error))
        except Exception as error:
            return Refused(cause=f"{reference} cannot be traced{_explain(error, arm)}")

    return Reply(results=[estimate_case(case) for case in request.cases])


def _estimate(model: WeightlessModel, case: Case, capacity: float | None) -> Estimated:
    config, context, workload = model.checkpoint.config, model.checkpoint.context, case.workload
    estimate = overheads.estimate(model.trace(case.arm, workload, time.monotonic() + TRACE_S), model.target)

    def search(key: str, context_limit: int | None = None) -> Largest | None:
        if capacity is None:
            return None
        start, deadline = getattr(workload, key), time.monotonic() + SEARCH_S
        highs = {start: estimate.high}

        def high_at(size: int) -> int:
            if size not in highs:
                resized = workload.model_copy(update={key: size})
                traced = model.trace(case.arm, resized, deadline, pads_every_mask=key == "prompt_len")
                highs[size] = overheads.estimate(traced, model.target).high
            return highs[size]

        limit = context_limit or max(MAX_SEARCHED, start)
        try:
            size = largest_within(high_at, capacity, start, limit)
        except (OutOfTimeError, NeedsValuesError):
            fitting = (size for size, high in highs.items() if high <= capacity)
            return Largest(size=max(fitting, default=None), bound="search")
        return Largest(size=size, bound="memory" if size < limit else "context" if context_limit else "search")

    return Estimated(
        estimate=estimate,
        model_type=config.model_type,
        dtype=model.dtype,
        context=context,
        has_state_layers=model.has_state_layers,
        is_multimodal="text_config" in config.sub_configs,
        unquantized_experts=0 if case.arm.weights == "stored" else sum(model.expert_sizes),
        max_prompt_len=search("prompt_len", context and context - workload.output_len + 1),
        max_batch_size=search("batch_size"),
    )


def _explain(error: Exception, arm: Arm) -> str:
    """Return the rest of a sentence that starts with "The model cannot be traced"."""
    frames = traceback.extract_tb(error.__traceback__)
    own_code = [frame for frame in frames if Path(frame.filename).name.startswith("modeling_")]
    place = f" ({Path(own_code[-1].filename).name}, line {own_code[-1].lineno})" if own_code else ""
    if isinstance(error, OutOfTimeError):
        return f" within {TRACE_S} s: its code loops over the prompt{place}. Try a shorter one."
    if isinstance(error, NeedsValuesError):
        return f": what its code does next depends on values that only the real weights can give{place}."
    return f" with a {arm.kv_cache} cache{place}. {failures.log_and_summarize(error)}"
