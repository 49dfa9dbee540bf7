"""Measures a device's memory bandwidth, and how much of it decoding uses."""

from functools import cache
from typing import Any

import torch

from ...schemas.metrics import metric
from ...schemas.records import Measurement
from . import allocator, clock
from .tensor_sizes import storage_bytes

# Far larger than any cache, and on a GPU long enough to read that the launches keep ahead.
BUFFER_BYTES = {"cuda": 2**30, "mps": 2**29, "cpu": 2**28}
READS = {"cuda": 20, "mps": 5, "cpu": 1}


@cache
def of_device(device: torch.device) -> float | None:
    """Return the bytes a second that the device reads, at the best of three tries, or None if it is too full to try."""
    size, reads = BUFFER_BYTES[device.type], READS[device.type]
    allocator.release_cached(device)
    if device.type == "cuda":
        size = min(size, torch.cuda.mem_get_info(device)[0] // 2)
    if size < BUFFER_BYTES["cpu"]:
        return None
    buffer = torch.ones(size // 4, dtype=torch.float32, device=device)
    times = []
    for _ in range(3):
        start = clock.now(device)
        for _ in range(reads):
            buffer.sum()
        times.append(clock.now(device) - start)
    del buffer
    allocator.release_cached(device)
    return size * reads / min(times) * 1000


def weights_read_per_step(model: Any, batch_size: int) -> float | None:
    """Return the bytes of the weights that one decode step must read, or None if that depends on the routing."""
    tables = [module.weight for module in model.modules() if isinstance(module, torch.nn.Embedding)]
    head = getattr(model.get_output_embeddings(), "weight", None)
    total = storage_bytes(model) - storage_bytes([table for table in tables if table is not head])  # a row of each
    active = getattr(model.config.get_text_config(), "num_experts_per_tok", None)
    if not active:
        return total
    stacked = [weight for name, weight in model.named_parameters() if ".experts." in name and weight.ndim == 3]
    if not stacked or batch_size > 1:
        return None
    return total - sum(storage_bytes(weight) * (1 - active / len(weight)) for weight in stacked)


def utilization(step_bytes: float, step_ms: float, bandwidth: float) -> Measurement:
    name = "bandwidth_utilization"
    formula = f"{step_bytes:,.0f} bytes a step / {step_ms:.4g} ms / {bandwidth / 1e9:,.1f} GB/s measured"
    return Measurement(name, "value", step_bytes / step_ms * 1000 / bandwidth, metric(name).unit, "derived", formula)
