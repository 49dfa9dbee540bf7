"""Answers a request: estimates each case, and searches for the longest prompt and the largest batch."""

import traceback
from functools import cache
from pathlib import Path

from ...schemas.specs.base import SpecError
from ...schemas.specs.generation import Arm
from ..engines import failures
from . import overheads
from .messages import Case, Estimate, Estimated, Refused, Reply, Request
from .model import WeightlessModel, find_config
from .search import largest_within
from .tracer import NeedsValuesError

MAX_PROMPT_LEN = 2**20  # for a model that states no limit
MAX_BATCH_SIZE = 2**16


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
            return _estimate(models[key], checkpoint.context, case, request.capacity)
        except SpecError as error:
            return Refused(cause=str(error))
        except Exception as error:
            return Refused(cause=f"{reference} cannot be traced{_explain(error, arm)}")

    return Reply(results=[estimate_case(case) for case in request.cases])


def _estimate(model: WeightlessModel, context: int | None, case: Case, capacity: float | None) -> Estimated:
    prompt_len, batch_size = case.workload.prompt_len, case.workload.batch_size

    @cache
    def estimate_at(prompt_len: int, batch_size: int) -> Estimate:
        workload = case.workload.model_copy(update={"prompt_len": prompt_len, "batch_size": batch_size})
        return overheads.estimate(model.trace(case.arm, workload), model.target)

    estimate = estimate_at(prompt_len, batch_size)
    longest = largest = None
    if capacity:
        limit = context - case.workload.output_len + 1 if context else max(MAX_PROMPT_LEN, prompt_len)
        longest = largest_within(lambda size: estimate_at(size, batch_size).high, capacity, prompt_len, limit)
        limit = max(MAX_BATCH_SIZE, batch_size)
        largest = largest_within(lambda size: estimate_at(prompt_len, size).high, capacity, batch_size, limit)
    return Estimated(
        estimate=estimate,
        model_type=model.module.config.model_type,
        dtype=model.dtype,
        context=context,
        has_state_layers=model.has_state_layers,
        max_prompt_len=longest,
        max_batch_size=largest,
    )


def _explain(error: Exception, arm: Arm) -> str:
    """Return the rest of a sentence that starts with "The model cannot be traced"."""
    frames = traceback.extract_tb(error.__traceback__)
    own_code = [frame for frame in frames if Path(frame.filename).name.startswith("modeling_")]
    place = f" ({Path(own_code[-1].filename).name}, line {own_code[-1].lineno})" if own_code else ""
    if isinstance(error, NeedsValuesError):
        return f": what its code does next depends on values that only the real weights can give{place}."
    return f" with a {arm.kv_cache} cache{place}. {failures.log_and_summarize(error)}"
