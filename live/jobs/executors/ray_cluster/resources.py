"""Works out which GPUs and CPUs a round must hold, so that no other round disturbs its timings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .....schemas.specs import endpoint
from .....schemas.specs.base import Spec, SpecError
from .....schemas.units import plural


@dataclass(frozen=True)
class Node:
    id: str
    host: str
    cpus: int
    gpus: int
    gpu_name: str | None = None

    def describe(self) -> str:
        devices = f"{self.gpus} × {self.gpu_name or 'GPU'}" if self.gpus else plural(self.cpus, "CPU")
        return f"{devices} on {self.host}"


@dataclass(frozen=True)
class Resources:
    gpus: int
    cpus: float  # a fraction where a node has more GPUs than CPUs

    def fit(self, node: Node) -> bool:
        return node.gpus >= self.gpus and node.cpus >= self.cpus

    def describe(self) -> str:
        cpus = f"{self.cpus:g} {'CPU' if self.cpus == 1 else 'CPUs'}"
        return f"{plural(self.gpus, 'GPU')} and {cpus}" if self.gpus else cpus


def gpus_per_round(spec: Spec) -> int:
    return max(getattr(arm, "tensor_parallel", 1) for arm in spec.arms)


def check_device(spec: Spec) -> None:
    if spec.device.startswith("cuda:") and not isinstance(spec, endpoint.Spec):
        raise SpecError(
            f"Ray chooses each round's GPU, so the device cannot be {spec.device}. Use cuda. "
            "To keep Ray to certain GPUs, set CUDA_VISIBLE_DEVICES where it starts."
        )


def for_round(spec: Spec, nodes: Sequence[Node]) -> Resources:
    """Return what each round holds, or raise a SpecError if no node has that much."""
    threads = max(getattr(arm, "threads", None) or 0 for arm in spec.arms)
    if isinstance(spec, endpoint.Spec):  # only the load client runs in the round
        resources = Resources(0, 1)
    elif spec.device == "cuda" or (spec.device == "auto" and any(node.gpus for node in nodes)):
        gpus = gpus_per_round(spec)
        # The smallest share of CPUs, so that every GPU can have a round.
        share = min((node.cpus * gpus / node.gpus for node in nodes if node.gpus >= gpus), default=1)
        resources = Resources(gpus, max(threads, math.floor(share) or math.floor(share * 100) / 100))
    else:
        # A whole node, since its cores share caches and memory. With fewer CPUs, two rounds could fit on the largest.
        resources = Resources(0, max(1, threads, *(node.cpus for node in nodes)))
    if not any(resources.fit(node) for node in nodes):
        offered = "; ".join(f"{node.host} has {Resources(node.gpus, node.cpus).describe()}" for node in nodes)
        raise SpecError(f"A round needs {resources.describe()} on one node, but {offered or 'no node offers any'}.")
    return resources
