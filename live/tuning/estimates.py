"""The least memory that each candidate can need, as `fit` estimates it."""

from collections.abc import Mapping

from ...schemas.specs import engines, generation
from ...schemas.specs.base import Arm, Spec, Workload
from ..fit import client
from ..fit.messages import Case, Estimate, Estimated, Target

MARGIN = 0.95  # on the estimates that come with no range
WHOLE_PROCESS = {"cuda": "vram_process", "cpu": "ram_peak"}  # the metric that must be within the device's memory


def least_memory(
    spec: Spec, candidates: Mapping[str, tuple[Arm, Workload]], target: Target
) -> tuple[dict[str, dict[str, float]], list[str]]:
    """Return a lower bound on each memory metric for the candidates that can be estimated, and why others cannot.

    `fit` describes the transformers engine in process. Of a server, it can tell only the size of the weights.
    """
    cases = {name: case for name, (arm, workload) in candidates.items() if (case := _case(arm, workload))}
    distinct = list(dict.fromkeys(cases.values()))
    results = dict(zip(distinct, client.estimate(spec.model, distinct, target) if cases else (), strict=True))
    bounds = {
        name: _bounds(result.estimate, target, in_process=isinstance(spec, generation.Spec))
        for name, case in cases.items()
        if isinstance(result := results[case], Estimated)
    }
    return bounds, [result.cause for result in results.values() if not isinstance(result, Estimated)]


def _case(arm: Arm, workload: Workload) -> Case | None:
    if isinstance(arm, generation.Arm) and isinstance(workload, generation.Workload):
        return Case(arm=arm, workload=workload)
    if not isinstance(arm, engines.Arm) or arm.engine == "llama.cpp":
        return None
    if arm.quantization or arm.tensor_parallel > 1 or arm.arguments or arm.weights == "int4":  # which it packs tighter
        return None
    weights = generation.Arm(name="weights", model=arm.model, dtype=arm.dtype, weights=arm.weights)
    return Case(arm=weights, workload=generation.Workload(prompt_len=1, output_len=1))


def _bounds(estimate: Estimate, target: Target, *, in_process: bool) -> dict[str, float]:
    weights = MARGIN * estimate.model_bytes
    if not in_process:
        return {"model_bytes": weights, WHOLE_PROCESS[target]: weights}
    bounds = {"model_bytes": weights, "kv_cache_bytes": MARGIN * estimate.kv_cache_bytes}
    if target == "cpu":
        return bounds | {"tensor_peak": estimate.low, "ram_peak": estimate.low}
    allocated = MARGIN * estimate.peak_allocated
    return bounds | {"vram_peak_allocated": allocated, "vram_peak_reserved": allocated, "vram_process": estimate.low}
