"""Tells the memory that a workload needs from the pool of KV cache blocks that vLLM reserves in advance."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from prometheus_client.parser import text_string_to_metric_families

from .....schemas.records import Trial, TrialCaveat
from .....schemas.specs.endpoint import Workload
from ....meters.records import TIMED_METRICS, measured
from ...openai import traffic

GIB = 2**30
LOG_PRECISION = 0.005 * GIB


@dataclass(frozen=True)
class Pool:
    size: int  # bytes, on all devices together
    blocks: int
    block_tokens: int
    # Set for a model with sliding-window or recurrent layers, whose cache does not grow in step with its tokens.
    # It is what the longest sequence that the server accepts would take.
    blocks_per_sequence: int | None = None

    @property
    def block_bytes(self) -> float:
        return self.size / self.blocks

    def blocks_for(self, lengths: Sequence[int]) -> int:
        return sum(self.blocks_per_sequence or math.ceil(tokens / self.block_tokens) for tokens in lengths)


def read_pool(log: str, metrics: str, devices: int, values_per_token: int) -> Pool | None:
    """Return the pool as vLLM describes it, or None if it does not."""
    samples = (sample for family in text_string_to_metric_families(metrics) for sample in family.samples)
    settings = next((sample.labels for sample in samples if sample.name == "vllm:cache_config_info"), {})
    size, blocks, block_tokens = (
        int(value) if (value := settings.get(name, "")).isdigit() else 0
        for name in ("kv_cache_memory_bytes", "num_gpu_blocks", "block_size")
    )
    # Devices all take as many blocks as the one with the least room.
    size = size or round(min(map(float, re.findall(r"Available KV cache memory: ([\d.]+) GiB", log)), default=0) * GIB)
    capacity = re.search(r"Maximum concurrency for ([\d,]+) tokens per request: ([\d.]+)x", log)
    if not (size and blocks and block_tokens and capacity):
        return None
    longest, sequences = int(capacity[1].replace(",", "")), float(capacity[2])
    grows_evenly = math.isclose(sequences, blocks / math.ceil(longest / block_tokens), rel_tol=0.02)
    # The pool is the whole blocks that fit its budget. The model's shape gives their exact size, where the two agree.
    budget = size * devices
    exact_sizes = (blocks * block_tokens * values_per_token * value_bytes for value_bytes in (1, 2, 4))
    slack = budget / blocks + LOG_PRECISION * devices
    size = next((exact for exact in exact_sizes if exact and abs(budget - exact) <= min(slack, exact / 2)), budget)
    return Pool(size, blocks, block_tokens, None if grows_evenly else round(blocks / sequences))


def logged_weights(log: str, devices: int) -> int | None:
    """Return the size of the weights on all devices. vLLM logs one device's, and only on a GPU."""
    match = re.search(r"Model loading took ([\d.]+) GiB", log)
    return round(float(match[1]) * GIB * devices) if match else None


def sequences_held(trial: Trial, workload: Workload, seed: int) -> list[int]:
    """Return the tokens of the sequences that the cache must hold at once. A reply's last token is never fed back."""
    requests = next((series.values for series in trial.series if "input_tokens" in series.values), {})
    counts = zip(requests.get("input_tokens", ()), requests.get("output_tokens", ()), strict=False)
    lengths = sorted((int(prompt + output) - 1 for prompt, output in counts if prompt and output), reverse=True)
    if workload.kind == "revisit":  # its later passes hit only if every prompt is kept
        return lengths
    at_once = workload.max_in_flight
    if workload.request_rate:
        starts = traffic.poisson_schedule(workload.count, workload.request_rate, seed)
        at_once = min(at_once, _most_in_flight(starts, requests.get("e2e", [])))
    return lengths[:at_once]


def as_needed(
    trial: Trial, peak_metric: str, pool: Pool | None, lengths: Sequence[int], model_bytes: int | None
) -> Trial:
    """Add the sizes of the weights and the cache, and put the blocks that `lengths` need in place of the whole pool.

    The peak is dropped if it cannot be corrected, since it would be a setting and not a need.
    """
    peak = next((item.value for item in trial.measurements if item.metric == peak_metric), None)
    measurements = [item for item in trial.measurements if item.metric != peak_metric]
    measurements += measured(model_bytes=model_bytes)
    if not (pool and lengths):
        return replace(trial, measurements=measurements)
    blocks = pool.blocks_for(lengths)
    cache_bytes = round(blocks * pool.block_bytes)
    per_token = None if pool.blocks_per_sequence else round(pool.block_bytes / pool.block_tokens)
    measurements += measured(kv_cache_bytes=cache_bytes, kv_bytes_per_token=per_token, kv_tokens=sum(lengths))
    caveats = list(trial.caveats)
    # What is left must hold the weights. If not, part of the pool was not counted, as when it has been swapped out.
    if peak and peak - pool.size > (model_bytes or 0):
        measurements += measured(**{peak_metric: peak - pool.size + cache_bytes})
        finding = "vLLM reserves its KV cache in advance, so its peak counts only the part that the workload needs."
        remedy = "To run it in that much memory, set kv_cache_gib to a little over the measured KV cache."
        caveats.append(TrialCaveat("reserved memory", finding, remedy, [peak_metric]))
    if pool.blocks_per_sequence:
        finding = "This model has sliding-window or recurrent layers, so its KV cache in vLLM is an upper bound."
        remedy = "Measure the workload alone, with an nll_context no longer than its requests."
        caveats.append(TrialCaveat("upper bound", finding, remedy, ["kv_cache_bytes", peak_metric]))
    if blocks >= pool.blocks:  # vLLM keeps one block for itself
        finding = "The workload needs more KV cache than vLLM had, so requests may have waited or been computed again."
        caveats.append(TrialCaveat("KV cache full", finding, "Raise kv_cache_gib, or lower the load.", TIMED_METRICS))
    return replace(trial, measurements=measurements, caveats=caveats)


def _most_in_flight(starts: Sequence[float], latencies: Sequence[float | None]) -> int:
    """Return the most requests that overlapped, given starts in seconds and latencies in ms."""
    changes = []
    for start, latency in zip(starts, latencies, strict=False):
        if latency:
            changes += [(start, 1), (start + latency / 1000, -1)]
    return max(accumulate(change for _, change in sorted(changes)), default=0)
