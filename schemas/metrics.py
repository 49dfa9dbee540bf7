"""The metric registry. Within a family, the order is the order of preference for a default view."""

import math
import sys
from collections.abc import Collection, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Literal

Better = Literal["lower", "higher"] | None
Exactness = Literal["always", "if counted by torch", "never"]

TIME_FAMILIES = ("first token", "latency")


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    unit: str
    family: str
    better: Better
    definition: str
    _: KW_ONLY
    aliases: tuple[str, ...] = ()  # what else people call it
    exact: Exactness = "never"  # whether another run gives the same value, so that one run is enough to judge it
    lowest: float | None = None  # the lowest value that it can have, if that is not its family's
    highest: float | None = None  # the highest, if that is not its unit's
    depends_on_workload: bool = True
    depends_on_tokenizer: bool = False  # if so, values from two tokenizers cannot be compared
    is_likelihood: bool = False  # it rewards repetitive text, so diversity is shown beside it
    is_diversity: bool = False
    sample_kind: str = "request"  # what its samples usually are, where nothing says
    per_request: bool = False  # each request has its own value, so a limit on it defines goodput
    counts_work: bool = False  # a study that records it trades quality for speed, not for memory
    log_of: str | None = None  # the metric that it is the logarithm of. A tolerance applies to that one.
    change_in: str | None = None  # the metric that it is a relative change in. A tolerance applies to that one too.
    part_of: str | None = None  # the total that it is a part of
    increment: str | None = None  # for a peak, the metric of what the measured work added to the baseline
    includes_weights: bool = False  # a peak of the device's memory, so it shows what a smaller model saves
    decides_fit: bool = False  # it covers all that a process holds, so a run fits in any memory that is larger
    understates: str | None = None  # the larger measure that decides whether a run fits
    at_least: str | None = None  # a metric that is never larger, so it can show that an upper limit is broken
    shown_in: str | None = None  # the unit that people read it in, if that is not its own

    @property
    def judged_as(self) -> str | None:
        """The other metric whose change a comparison judges in place of this one's."""
        return self.log_of or self.change_in

    @property
    def default_stat(self) -> str:
        """The statistic that summarises its samples. The median of pass/fail grades or of losses says little."""
        return "mean" if self.family == "quality" or self.unit == "ratio" else "median"

    @property
    def valid_range(self) -> tuple[float, float]:
        """The lowest and the highest value that it can have. Tools write -1 for "not measured"."""
        if self.unit == "ratio":
            return self.lowest or 0, self.highest or 1
        is_unsigned = self.family in (*TIME_FAMILIES, "throughput", "memory")
        lowest = (0 if is_unsigned else -math.inf) if self.lowest is None else self.lowest
        return max(lowest, -sys.float_info.max), sys.float_info.max


# fmt: off
_REGISTRY = (
    # Memory
    Metric("vram_process", "Process VRAM", "bytes", "memory", "lower",
           "Most GPU memory that the driver counted for the process and its children: what must fit on the card.",
           exact="always", includes_weights=True, decides_fit=True),
    Metric("vram_increment", "VRAM increment", "bytes", "memory", "lower",
           "Peak allocated GPU memory less the baseline.", exact="if counted by torch", lowest=-math.inf),
    Metric("vram_peak_allocated", "Peak VRAM allocated", "bytes", "memory", "lower",
           "Most GPU memory held by tensors at once.",
           exact="always", increment="vram_increment", understates="vram_process", includes_weights=True),
    Metric("vram_peak_reserved", "Peak VRAM reserved", "bytes", "memory", "lower",
           "Most GPU memory held by the allocator.", exact="always", understates="vram_process"),
    Metric("vram_used", "VRAM used", "bytes", "memory", "lower",
           "Memory in use on the whole GPU, other processes included.", decides_fit=True),
    Metric("tensor_increment", "Tensor increment", "bytes", "memory", "lower",
           "Peak tensor memory on a CPU less the baseline.", exact="always", lowest=-math.inf),
    Metric("tensor_peak", "Peak tensor memory", "bytes", "memory", "lower",
           "Most memory held by tensors on a CPU at once.",
           exact="always", increment="tensor_increment", understates="ram_peak", includes_weights=True),
    Metric("ram_peak", "Peak RAM", "bytes", "memory", "lower",
           "Most host memory that the process held, loading included.", decides_fit=True),
    Metric("ram_load_peak", "Peak RAM while loading", "bytes", "memory", "lower",
           "Most host memory held while the model loaded."),
    Metric("ram_request_peak", "Peak RAM in a request", "bytes", "memory", "lower",
           "Most host memory held during one request."),
    Metric("model_bytes", "Model size", "bytes", "memory", "lower",
           "Size of the weights.", exact="always", depends_on_workload=False),
    Metric("kv_cache_bytes", "KV cache", "bytes", "memory", "lower",
           "Size of the retained keys and values.", exact="always"),
    Metric("kv_bytes_per_token", "KV cache per token", "bytes", "memory", "lower",
           "Size of one token's keys and values, in all layers.", exact="always", depends_on_workload=False),
    Metric("planner_cache_bytes", "Planner cache", "bytes", "memory", "lower",
           "Size of the table of facts, in host memory.", exact="always"),
    Metric("device_cache_bytes", "Device cache", "bytes", "memory", "lower",
           "Most KV bytes in the device tier of a prefix cache."),
    Metric("host_cache_bytes", "Host cache", "bytes", "memory", "lower",
           "Most KV bytes seen in the host tier of a prefix cache."),
    Metric("vram_baseline", "VRAM baseline", "bytes", "memory", "lower",
           "GPU memory allocated before the measured work.", exact="if counted by torch"),
    Metric("vram_capacity", "VRAM capacity", "bytes", "memory", None, "Total memory of the GPU."),
    # First token
    Metric("ttft", "TTFT", "ms", "first token", "lower",
           "Time from the request to its first token.", per_request=True, at_least="prefill_time",
           aliases=("Time to first token",)),
    Metric("ttft_visible", "Visible TTFT", "ms", "first token", "lower",
           "Time to the first answer text, after any hidden reasoning.", per_request=True, at_least="prefill_time"),
    Metric("prefill_time", "Prefill time", "ms", "first token", "lower",
           "Time to process the prompt: a lower bound on TTFT."),
    # Latency
    Metric("e2e", "End-to-end time", "ms", "latency", "lower",
           "Time from the request, or batch, to its last token.", per_request=True,
           aliases=("End-to-end latency",)),
    Metric("tpot", "TPOT", "ms", "latency", "lower",
           "Time per output token: (e2e − TTFT) / (output tokens − 1).", per_request=True,
           aliases=("Time per output token",)),
    Metric("itl", "ITL", "ms", "latency", "lower", "Gap between two streamed chunks.", sample_kind="chunk",
           aliases=("Inter-token latency",)),
    Metric("step_time", "Step time", "ms", "latency", "lower", "Time of one forward step.", sample_kind="step"),
    Metric("step_attention", "Attention time", "ms", "latency", "lower",
           "The part of a step spent in attention.", sample_kind="step", part_of="step_time"),
    Metric("step_engram", "Engram time", "ms", "latency", "lower",
           "The part of a step spent reading the hashed n-gram table.", sample_kind="step", part_of="step_time"),
    Metric("step_route", "Routing time", "ms", "latency", "lower",
           "The part of a step spent choosing experts.", sample_kind="step", part_of="step_time"),
    Metric("step_fetch", "Expert fetch time", "ms", "latency", "lower",
           "The part of a step spent loading experts.", sample_kind="step", part_of="step_time"),
    Metric("step_compute", "Expert compute time", "ms", "latency", "lower",
           "The part of a step spent running experts.", sample_kind="step", part_of="step_time"),
    Metric("load_time", "Load time", "ms", "latency", "lower", "Time to load the model."),
    Metric("compile_time", "Compile time", "ms", "latency", "lower", "Time of the first call of a compiled step."),
    Metric("capture_time", "Capture time", "ms", "latency", "lower", "Time to capture a step as a CUDA graph."),
    # Throughput
    Metric("output_throughput", "Output throughput", "tokens/s", "throughput", "higher",
           "Output tokens a second, whole system."),
    Metric("decode_throughput", "Decode throughput", "tokens/s", "throughput", "higher",
           "Tokens a second after the first token."),
    Metric("prefill_throughput", "Prefill throughput", "tokens/s", "throughput", "higher",
           "Prompt tokens processed a second."),
    Metric("total_throughput", "Total throughput", "tokens/s", "throughput", "higher",
           "Input and output tokens a second."),
    Metric("request_throughput", "Request throughput", "requests/s", "throughput", "higher",
           "Requests completed a second."),
    Metric("output_throughput_per_gpu", "Output per GPU", "tokens/s", "throughput", "higher",
           "Output throughput over the GPUs."),
    Metric("total_throughput_per_gpu", "Total per GPU", "tokens/s", "throughput", "higher",
           "Total throughput over the GPUs."),
    Metric("user_throughput", "User throughput", "tokens/s", "throughput", "higher",
           "Output tokens a second that one user sees: 1,000 / TPOT."),
    Metric("goodput", "Goodput", "requests/s", "throughput", "higher",
           "Requests a second that met every latency limit."),
    Metric("bandwidth_utilization", "Bandwidth utilization", "ratio", "throughput", "higher",
           "Bytes that decoding must read each second, over the device's measured bandwidth.",
           highest=100),  # above 1 if the weights fit in the processor's cache
    # Quality
    Metric("nll", "NLL", "nats/token", "quality", "lower",
           "Mean negative log-likelihood of a token.",
           exact="always", is_likelihood=True, depends_on_tokenizer=True, log_of="perplexity"),
    Metric("perplexity", "Perplexity", "", "quality", "lower",
           "Token perplexity: exp(NLL).", lowest=1, exact="always", is_likelihood=True, depends_on_tokenizer=True),
    Metric("word_perplexity", "Word perplexity", "", "quality", "lower",
           "Perplexity per word; not comparable with the token's.", lowest=1, exact="always", is_likelihood=True),
    Metric("bits_per_byte", "Bits per byte", "bits/byte", "quality", "lower",
           "Negative log2-likelihood of a byte of text.", exact="always", is_likelihood=True),
    Metric("kl_divergence", "KL divergence", "nats", "quality", "lower",
           "Divergence from a reference model's token distribution.",
           exact="always", is_likelihood=True, depends_on_tokenizer=True),
    Metric("perplexity_change", "Perplexity change", "ratio", "quality", "lower",
           "Relative change in perplexity against the same model's most precise configuration, on the same basis.",
           exact="always", is_likelihood=True, lowest=-1, highest=sys.float_info.max, shown_in="%",
           change_in="perplexity"),
    Metric("accuracy", "Accuracy", "ratio", "quality", "higher", "Share of answers graded right."),
    Metric("route_accuracy", "Route accuracy", "ratio", "quality", "higher",
           "Share of questions routed to the right slot."),
    Metric("false_accept_rate", "False accepts", "ratio", "quality", "lower",
           "Share of absent names that were given a slot."),
    Metric("distinct_2", "Distinct-2", "ratio", "quality", "higher",
           "Share of generated token pairs that are distinct.", is_diversity=True),
    Metric("duplicate_rate", "Duplicate rate", "ratio", "quality", "lower",
           "Share of generated tokens equal to their neighbour.", is_diversity=True),
    # Cost
    Metric("token_cost", "Cost of a million tokens", "", "cost", "lower",
           "Hourly price over millions of output tokens an hour."),
    Metric("total_token_cost", "Cost of a million total tokens", "", "cost", "lower",
           "Hourly price over millions of input and output tokens an hour."),
    Metric("energy_per_token", "Energy per token", "J", "cost", "lower", "The board's energy for each output token."),
    Metric("power", "Power", "W", "cost", "lower", "The board's mean draw."),
    # Counts
    Metric("model_calls", "Model calls", "calls", "counts", "lower",
           "Forward passes needed for one output.", counts_work=True),
    Metric("cache_hit_rate", "Cache hit rate", "ratio", "counts", "higher", "Share of look-ups that the cache served."),
    Metric("error_rate", "Error rate", "ratio", "counts", "lower", "Share of requests that failed."),
    Metric("slo_attainment", "Within limits", "ratio", "counts", "higher",
           "Share of requests sent that met every latency limit."),
    Metric("input_tokens", "Input tokens", "tokens", "counts", None, "Prompt tokens, cached ones included."),
    Metric("output_tokens", "Output tokens", "tokens", "counts", None, "Tokens generated."),
    Metric("prefilled_tokens", "Prefilled tokens", "tokens", "counts", None,
           "Prompt tokens processed, without cached ones."),
    Metric("duration", "Duration", "ms", "counts", None, "Length of the whole run."),
    Metric("cached_tokens", "Cached tokens", "tokens", "counts", None, "Prompt tokens served from a prefix cache."),
    Metric("kv_tokens", "Tokens held", "tokens", "counts", None, "Most tokens that the KV cache must hold at once."),
    # Cache traffic
    Metric("spill_bytes", "Bytes spilled", "bytes", "cache traffic", None,
           "KV bytes copied from the device to the host."),
    Metric("spill_time", "Spill time", "ms", "cache traffic", "lower", "Time spent copying KV to the host."),
    Metric("restore_bytes", "Bytes restored", "bytes", "cache traffic", None,
           "KV bytes copied from the host to the device."),
    Metric("restore_time", "Restore time", "ms", "cache traffic", "lower", "Time spent copying KV to the device."),
    Metric("evictions", "Evictions", "count", "cache traffic", "lower", "Entries dropped from a cache."),
    Metric("expert_hits", "Expert hits", "count", "cache traffic", "higher", "Experts that a step found in the cache."),
    Metric("expert_misses", "Expert misses", "count", "cache traffic", "lower", "Experts that a step had to load."),
    Metric("expert_bytes_read", "Expert bytes read", "bytes", "cache traffic", "lower",
           "Bytes of experts that a step read from disk."),
    Metric("experts_resident", "Experts resident", "count", "cache traffic", None,
           "Experts in the cache after a step."),
    Metric("optimal_hit_rate", "Optimal hit rate", "ratio", "cache traffic", "higher",
           "Hit rate of a policy that knows the future."),
    Metric("experts_predicted", "Experts predicted", "ratio", "cache traffic", None,
           "Share of picks foretold a layer earlier."),
)
# fmt: on
METRICS = {entry.name: entry for entry in _REGISTRY}
_ORDER = {name: rank for rank, name in enumerate(METRICS)}
_BY_WORDS = {words.lower(): entry.name for entry in _REGISTRY for words in (entry.name, entry.label, *entry.aliases)}


def metric(name: str, unit: str = "") -> Metric:
    """The registry's entry. An unregistered metric keeps its own name and unit, and has no direction."""
    return METRICS.get(name) or Metric(name, name, unit, "other", None, "Not in the registry; kept as it was named.")


def named(words: str) -> str | None:
    """The registered metric with this name, label or alias, in any case."""
    return _BY_WORDS.get(" ".join(words.lower().split()))


def similar_metrics(words: str) -> list[str]:
    """A few registered metrics that someone who wrote this may have meant."""
    from difflib import get_close_matches

    starting = [known for known in _BY_WORDS if known.startswith(words.lower())]
    return list(dict.fromkeys(_BY_WORDS[known] for known in starting or get_close_matches(words.lower(), _BY_WORDS)))[
        :3
    ]


def sort_metrics(names: Iterable[str]) -> list[str]:
    """In the registry's order, then the unregistered ones alphabetically."""
    return sorted(names, key=lambda name: (_ORDER.get(name, len(_ORDER)), name))


def in_families(names: Collection[str], *families: str) -> list[str]:
    """Those of the metrics that are in these families, family by family."""
    return [name for family in families for name in sort_metrics(names) if metric(name).family == family]
