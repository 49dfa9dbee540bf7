"""The registry of conditions and sample labels: each one's role and label, and how values are written and sorted."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

Role = Literal[
    "workload",  # what was asked. Points compete only within a workload.
    "system",  # what ran. It is in a point's name whenever it varies.
    "setting",  # any other detail of what ran. This is the role of every unregistered key.
    "replicate",  # which repeat it was
    "location",  # where the trial is stored
]
# How a condition's values follow each other in a history. Commits have no order of their own, and take their dates'.
Ordering = Literal["date", "build", "version", "commit"]


@dataclass(frozen=True)
class SuspectValue:
    """A value of a sample label that makes the sample unreliable, and the caveat to show for it."""

    value: str
    kind: str
    problem: str  # completes "3 of 12 requests …"
    remedy: str


@dataclass(frozen=True)
class Condition:
    key: str
    label: str
    role: Role = "setting"
    is_load: bool = False  # a load sweep raises it step by step
    counts_sequences: bool = False  # memory grows at most in proportion to it
    describes_traffic: bool = False  # a setting of the load generator, so compared sides should agree on it
    is_outcome: bool = False  # it is measured, in place of a setting that the file omits, so it varies between repeats
    is_hardware: bool = False  # it says which or how many devices ran, and so what an hour costs
    defines_quality: bool = False  # a quality value that does not state it is never shown for one of its values
    slows: str | None = None  # the metric that shows the cost of changing it, where TTFT would not
    grouped_by: str | None = None  # a sample label that groups its values. Distributions split by that instead.
    separates_modes: bool = False  # as a sample label, it often explains a bimodal distribution
    suspect: SuspectValue | None = None
    order: Ordering | None = None  # if so, it can be the axis of a history


PHASE = "phase"  # a sample label. Its values, prefill and decode, never share a statistic.
DATE = "date"
HOST = "host"  # it splits points only where no device is named: see `tables.configuration_keys`
VARIANT = "variant"  # what else differs in the files' paths
MEASURED_LENGTHS = {"input_tokens": "measured_prompt_len", "output_tokens": "measured_output_len"}  # by metric
TEXT_LABELS = ("prompt_text", "generated_text")  # sample labels to read, never to filter or split by

_REGISTRY = (
    Condition("cohort", "Cohort", "workload"),
    Condition("prompt_len", "Prompt length", "workload"),
    Condition("output_len", "Output length", "workload"),
    Condition("batch_size", "Batch size", "workload", counts_sequences=True),
    Condition("concurrency", "Concurrency", "workload", is_load=True, counts_sequences=True),
    Condition("request_rate", "Request rate", "workload", is_load=True),
    Condition("depth", "Context depth", "workload"),
    Condition("prompts", "Distinct prompts", "workload"),
    Condition("shared_len", "Shared prefix length", "workload"),
    Condition("pass", "Pass", "workload", grouped_by="visit"),
    Condition("dataset", "Dataset", "workload"),
    Condition("measured_prompt_len", "Measured prompt length", "workload"),
    Condition("measured_output_len", "Measured output length", "workload"),
    Condition(PHASE, "Phase", "workload"),
    Condition("model", "Model", "system"),
    Condition("quant", "Quantization", "system", defines_quality=True),
    Condition("engine", "Engine", "system"),
    Condition("device", "Device", "system", is_hardware=True),
    Condition("arm", "Arm", "system"),
    Condition(VARIANT, "Variant"),
    Condition("dtype", "Precision"),
    Condition("tokenizer", "Tokenizer"),
    Condition("cuda_graph", "CUDA graph", slows="decode_throughput"),
    Condition("gpus", "GPUs", is_hardware=True),
    Condition("tp", "Tensor parallelism", is_hardware=True),
    Condition(HOST, "Host", is_hardware=True),
    Condition("commit", "Commit", order="commit"),
    Condition("engine_version", "Engine version", order="version"),
    Condition("section", "Section"),
    Condition("cache_slots", "Cache slots", slows="decode_throughput"),
    Condition("kv_cache", "KV cache type", slows="e2e"),
    Condition("num_prompts", "Number of requests", describes_traffic=True),
    Condition("completed_requests", "Requests completed", describes_traffic=True, is_outcome=True),
    Condition("mean_concurrency", "Mean concurrency", describes_traffic=True, is_outcome=True),
    Condition("burstiness", "Burstiness", describes_traffic=True),
    Condition("hourly_price", "Hourly price"),
    Condition("turn", "Turn"),
    Condition("visit", "Visit"),
    Condition("reuse", "Cache reuse", separates_modes=True),
    Condition(
        "thermal",
        "Thermal state",
        separates_modes=True,
        suspect=SuspectValue(
            "warm", "warm device", "ran on a warm device, which may throttle", "Filter on thermal=nominal."
        ),
    ),
    Condition("repetition", "Repetition", "replicate"),
    Condition("round", "Round", "replicate"),
    Condition("seed", "Seed", "replicate"),
    Condition("run", "Run", "replicate"),
    Condition(DATE, "Date", "replicate", order="date"),
    Condition("study", "Study", "location"),
    Condition("source", "File", "location"),
)
CONDITIONS = {entry.key: entry for entry in _REGISTRY}

WORKLOAD = tuple(entry.key for entry in _REGISTRY if entry.role == "workload" and entry.key != PHASE)
SYSTEM = tuple(entry.key for entry in _REGISTRY if entry.role == "system")
REPLICATE = tuple(entry.key for entry in _REGISTRY if entry.role == "replicate")
LOCATIONS = tuple(entry.key for entry in _REGISTRY if entry.role == "location")
OUTCOMES = tuple(entry.key for entry in _REGISTRY if entry.is_outcome)
LOADS = tuple(entry.key for entry in _REGISTRY if entry.is_load)

NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
UNNAMED_DEVICE = r"(?i)^(?:auto|(?:cuda|gpu|rocm|xpu)(?::?\d)?|\d(?:,\d)*)$"  # `cuda:0` says where it ran, not on what
SWITCH_VALUES = ("true", "false", "none", "on", "off", "yes", "no", "auto", "unlimited")  # unclear without their key

_ORDER = {key: rank for rank, key in enumerate((*WORKLOAD, PHASE, *SYSTEM))}
# Tools and teams name these in many ways, so they are patterns and not registry entries.
_ORDERED_KEYS: dict[Ordering, str] = {
    "date": r"(.*_)?(date|datetime|timestamp)|day",
    "build": r"(.*_)?(build|night|nightly|pipeline)(_?(id|no|num|number))?",
    "version": r"(.*_)?version|release|tag|driver",
    "commit": r"(.*_)?(commit|sha|revision)(_(id|hash))?",
}
_SECRET = re.compile(
    r"(api|access|secret|private)[-_. ]?key|passw(or)?d|secret|credential|authorization"
    r"|(^|hf|hub|auth|access|api|bearer|session|github)[-_. ]?token$",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def condition(key: str) -> Condition:
    """The registry's entry. An unregistered key is a setting, labelled by its words unless it is a symbol: `K`."""
    is_words = re.fullmatch(r"[a-z]{3}[a-z0-9_]+", key)
    order = next((kind for kind, pattern in _ORDERED_KEYS.items() if re.fullmatch(pattern, key.lower())), None)
    return CONDITIONS.get(key) or Condition(key, key.replace("_", " ").capitalize() if is_words else key, order=order)


def is_workload(key: str) -> bool:
    return condition(key).role == "workload"


def is_system(key: str) -> bool:
    """Whether the key says what ran: a system condition or any other setting."""
    return condition(key).role in ("system", "setting")


def splits_points(key: str) -> bool:
    """Whether different values of this condition make different points."""
    return condition(key).role not in ("replicate", "location")


@lru_cache(maxsize=1024)
def is_secret(key: str) -> bool:
    return bool(_SECRET.search(key))


def phase_basis(phase: str, kind: str, basis: str | None = None) -> str:
    """The basis of a measurement that covers one phase of its trial's samples: `decode steps`."""
    return f"{basis}, {phase} {kind}s" if basis else f"{phase} {kind}s"


def sort_keys(keys: Iterable[str]) -> list[str]:
    """Workload conditions, system conditions, other settings alphabetically, the variant, then the rest."""
    return sorted(
        set(keys),
        key=lambda key: (not splits_points(key), key == VARIANT, _ORDER.get(key, len(_ORDER)), key.lower(), key),
    )


def format_value(value: str | float | bool) -> str:
    """A condition's value as it is stored: `0.2`, `8`, `true`. Text stays as written, since `1.10` may be a version."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def as_number(value: str) -> float | None:
    """The finite number that the text holds, or None."""
    try:
        number = float(value)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def value_order(value: str) -> tuple[bool, float, str]:
    """A sort key that puts 64 before 1024, and numbers before words."""
    number = as_number(value)
    return number is None, number or 0.0, value


def describe(conditions: Mapping[str, str]) -> str:
    """A short name such as `int8 · batch_size=4`. A word stands alone, and a number or a switch gets its key."""
    parts = (
        f"{key}={value}" if NUMBER.fullmatch(value) or value.lower() in SWITCH_VALUES else value
        for key, value in conditions.items()
    )
    return " · ".join(dict.fromkeys(parts))  # an arm may be named after its quantization
