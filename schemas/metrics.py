"""The metric registry. Within a family, the order is the order of preference for a default view."""

from dataclasses import dataclass
from typing import Literal

Better = Literal["lower", "higher"] | None


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    unit: str
    family: str
    better: Better
    definition: str

    @property
    def averaged(self) -> bool:
        """Whether samples are summed up by their mean: the median of pass/fail grades or of losses says little."""
        return self.family == "quality" or self.unit == "ratio"


# fmt: off
_FAMILIES: dict[str, list[tuple[str, str, str, Better, str]]] = {
    "memory": [
        ("vram_increment", "VRAM increment", "bytes", "lower", "Peak allocated GPU memory less the baseline."),
        ("vram_peak_allocated", "Peak VRAM allocated", "bytes", "lower", "Most GPU memory held by tensors at once."),
        ("vram_peak_reserved", "Peak VRAM reserved", "bytes", "lower", "Most GPU memory held by the allocator."),
        ("vram_used", "VRAM used", "bytes", "lower", "Memory in use on the whole GPU, other processes included."),
        ("tensor_increment", "Tensor increment", "bytes", "lower", "Peak tensor memory on a CPU less the baseline."),
        ("tensor_peak", "Peak tensor memory", "bytes", "lower", "Most memory held by tensors on a CPU at once."),
        ("ram_peak", "Peak RAM", "bytes", "lower", "Most host memory that the process held, loading included."),
        ("ram_load_peak", "Peak RAM while loading", "bytes", "lower", "Most host memory held while the model loaded."),
        ("ram_request_peak", "Peak RAM in a request", "bytes", "lower", "Most host memory held during one request."),
        ("model_bytes", "Model size", "bytes", "lower", "Size of the weights."),
        ("kv_cache_bytes", "KV cache", "bytes", "lower", "Size of the retained keys and values."),
        ("planner_cache_bytes", "Planner cache", "bytes", "lower", "Size of the table of facts, in host memory."),
        ("device_cache_bytes", "Device cache", "bytes", "lower", "Most KV bytes in the device tier of a prefix cache."),
        ("host_cache_bytes", "Host cache", "bytes", "lower", "Most KV bytes seen in the host tier of a prefix cache."),
        ("vram_baseline", "VRAM baseline", "bytes", "lower", "GPU memory allocated before the measured work."),
        ("vram_capacity", "VRAM capacity", "bytes", None, "Total memory of the GPU."),
    ],
    "first token": [
        ("ttft", "TTFT", "ms", "lower", "Time from the request to its first token."),
        ("ttft_visible", "Visible TTFT", "ms", "lower", "Time to the first answer text, after any hidden reasoning."),
        ("prefill_time", "Prefill time", "ms", "lower", "Time to process the prompt: a lower bound on TTFT."),
    ],
    "latency": [
        ("e2e", "End-to-end time", "ms", "lower", "Time from the request, or batch, to its last token."),
        ("tpot", "TPOT", "ms", "lower", "Time per output token: (e2e − TTFT) / (output tokens − 1)."),
        ("itl", "ITL", "ms", "lower", "Gap between two streamed chunks."),
        ("step_time", "Step time", "ms", "lower", "Time of one forward step."),
        ("step_attention", "Attention time", "ms", "lower", "The part of a step spent in attention."),
        ("step_engram", "Engram time", "ms", "lower", "The part of a step spent reading the hashed n-gram table."),
        ("step_route", "Routing time", "ms", "lower", "The part of a step spent choosing experts."),
        ("step_fetch", "Expert fetch time", "ms", "lower", "The part of a step spent loading experts."),
        ("step_compute", "Expert compute time", "ms", "lower", "The part of a step spent running experts."),
        ("load_time", "Load time", "ms", "lower", "Time to load the model."),
        ("compile_time", "Compile time", "ms", "lower", "Time of the first call of a compiled step."),
    ],
    "throughput": [
        ("output_throughput", "Output throughput", "tokens/s", "higher", "Output tokens a second, whole system."),
        ("decode_throughput", "Decode throughput", "tokens/s", "higher", "Tokens a second after the first token."),
        ("prefill_throughput", "Prefill throughput", "tokens/s", "higher", "Prompt tokens processed a second."),
        ("total_throughput", "Total throughput", "tokens/s", "higher", "Input and output tokens a second."),
        ("request_throughput", "Request throughput", "requests/s", "higher", "Requests completed a second."),
        ("output_throughput_per_gpu", "Output per GPU", "tokens/s", "higher", "Output throughput over the GPUs."),
        ("total_throughput_per_gpu", "Total per GPU", "tokens/s", "higher", "Total throughput over the GPUs."),
        ("goodput", "Goodput", "requests/s", "higher", "Requests a second that met every latency limit."),
    ],
    "quality": [
        ("nll", "NLL", "nats/token", "lower", "Mean negative log-likelihood of a token."),
        ("perplexity", "Perplexity", "", "lower", "Token perplexity: exp(NLL)."),
        ("word_perplexity", "Word perplexity", "", "lower", "Perplexity per word; not comparable with the token's."),
        ("bits_per_byte", "Bits per byte", "bits/byte", "lower", "Negative log2-likelihood of a byte of text."),
        ("kl_divergence", "KL divergence", "nats", "lower", "Divergence from a reference model's token distribution."),
        ("accuracy", "Accuracy", "ratio", "higher", "Share of answers graded right."),
        ("route_accuracy", "Route accuracy", "ratio", "higher", "Share of questions routed to the right slot."),
        ("false_accept_rate", "False accepts", "ratio", "lower", "Share of absent names that were given a slot."),
        ("distinct_2", "Distinct-2", "ratio", "higher", "Share of generated token pairs that are distinct."),
        ("duplicate_rate", "Duplicate rate", "ratio", "lower", "Share of generated tokens equal to their neighbour."),
    ],
    "cost": [
        ("token_cost", "Cost of a million tokens", "", "lower", "Hourly price over millions of output tokens an hour."),
    ],
    "counts": [
        ("model_calls", "Model calls", "calls", "lower", "Forward passes needed for one output."),
        ("cache_hit_rate", "Cache hit rate", "ratio", "higher", "Share of look-ups that the cache served."),
        ("error_rate", "Error rate", "ratio", "lower", "Share of requests that failed."),
        ("slo_attainment", "Within limits", "ratio", "higher", "Share of requests sent that met every latency limit."),
        ("input_tokens", "Input tokens", "tokens", None, "Prompt tokens, cached ones included."),
        ("output_tokens", "Output tokens", "tokens", None, "Tokens generated."),
        ("prefilled_tokens", "Prefilled tokens", "tokens", None, "Prompt tokens processed, without cached ones."),
        ("duration", "Duration", "ms", None, "Length of the whole run."),
        ("cached_tokens", "Cached tokens", "tokens", None, "Prompt tokens served from a prefix cache."),
    ],
    "cache traffic": [
        ("spill_bytes", "Bytes spilled", "bytes", None, "KV bytes copied from the device to the host."),
        ("spill_time", "Spill time", "ms", "lower", "Time spent copying KV to the host."),
        ("restore_bytes", "Bytes restored", "bytes", None, "KV bytes copied from the host to the device."),
        ("restore_time", "Restore time", "ms", "lower", "Time spent copying KV to the device."),
        ("evictions", "Evictions", "count", "lower", "Entries dropped from a cache."),
        ("expert_hits", "Expert hits", "count", "higher", "Experts that a step found in the cache."),
        ("expert_misses", "Expert misses", "count", "lower", "Experts that a step had to load."),
        ("expert_bytes_read", "Expert bytes read", "bytes", "lower", "Bytes of experts that a step read from disk."),
        ("experts_resident", "Experts resident", "count", None, "Experts in the cache after a step."),
        ("optimal_hit_rate", "Optimal hit rate", "ratio", "higher", "Hit rate of a policy that knows the future."),
        ("experts_predicted", "Experts predicted", "ratio", None, "Share of picks foretold a layer earlier."),
    ],
}
# fmt: on

METRICS = {
    name: Metric(name, label, unit, family, better, definition)
    for family, rows in _FAMILIES.items()
    for name, label, unit, better, definition in rows
}
TIME_FAMILIES = ("first token", "latency")
WORKLOAD_FREE = ("model_bytes",)  # the same whatever the model is asked
DIVERSITY = ("distinct_2", "duplicate_rate")
STEP_PARTS = ("step_attention", "step_engram", "step_route", "step_fetch", "step_compute")


def metric(name: str, unit: str = "") -> Metric:
    """The registry's entry. A number without one keeps its own name and unit, and has no direction."""
    return METRICS.get(name) or Metric(name, name, unit, "other", None, "Not in the registry; kept as it was named.")
