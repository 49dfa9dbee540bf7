"""Conditions and sample labels: their roles, their order and their spelling."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

WORKLOAD = (
    "cohort",
    "prompt_len",
    "output_len",
    "batch_size",
    "concurrency",
    "request_rate",
    "depth",
    "prompts",
    "shared_len",
    "pass",
    "dataset",
)
SYSTEM = ("model", "quant", "engine", "device", "arm")  # any unregistered key is a system condition too
REPLICATE = ("repetition", "round", "seed", "run", "date")
LOCATIONS = ("study", "source")  # chosen like conditions, but they never split by default

PHASE = "phase"  # the label whose values, prefill and decode, never share a statistic
MODE_LABELS = ("reuse", "thermal")  # labels known to divide requests into clouds
TEXT_LABELS = ("prompt_text", "generated_text")  # a sample's words: to be read, never to filter or split by
COARSER_LABEL = {"pass": "visit"}  # a label that groups a condition's values; distributions split by it instead
NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
SWITCH_VALUES = (
    "true",
    "false",
    "none",
    "on",
    "off",
    "yes",
    "no",
    "auto",
    "unlimited",
)  # they say nothing without a key

_ORDER = {key: rank for rank, key in enumerate((*WORKLOAD, PHASE, *SYSTEM))}
_SECRET = re.compile(
    r"(api|access|secret|private)[-_. ]?key|passw(or)?d|secret|credential|authorization"
    r"|(^|hf|hub|auth|access|api|bearer|session|github)[-_. ]?token$",
    re.IGNORECASE,
)


def is_workload(key: str) -> bool:
    return key in WORKLOAD or key == PHASE


def splits_points(key: str) -> bool:
    """Whether different values of this condition make different points."""
    return key not in REPLICATE and key not in LOCATIONS


def is_system(key: str) -> bool:
    return splits_points(key) and not is_workload(key)


def phase_basis(phase: str, kind: str, basis: str | None = None) -> str:
    """The basis of a figure that covers one phase of a trial's samples: `decode steps`."""
    return f"{basis}, {phase} {kind}s" if basis else f"{phase} {kind}s"


def phase_of(basis: str | None) -> str | None:
    found = re.search(r"(?:^|, )(prefill|decode) \w+s$", basis or "")
    return found[1] if found else None


@lru_cache(maxsize=1024)
def is_secret(key: str) -> bool:
    return bool(_SECRET.search(key))


def sort_keys(keys: Iterable[str]) -> list[str]:
    """Workload conditions, the registered system ones, the rest alphabetically, then replicates and places."""
    return sorted(set(keys), key=lambda key: (not splits_points(key), _ORDER.get(key, len(_ORDER)), key.lower(), key))


def format_value(value: str | float | bool) -> str:
    """The one spelling of a value: `0.2`, `8`, `true`. Text stays as written, since `1.10` may be a version."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def as_number(value: str) -> float | None:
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
    """A short name such as `refill · K=12`: a word stands alone, a number or a switch needs its key."""
    parts = (
        f"{key}={value}" if NUMBER.fullmatch(value) or value.lower() in SWITCH_VALUES else value
        for key, value in conditions.items()
    )
    return " · ".join(dict.fromkeys(parts))  # an arm may be named after its quantisation
