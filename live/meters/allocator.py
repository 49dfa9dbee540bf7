"""Measures tensor memory through torch's allocator, on CUDA, Apple's MPS or a CPU."""

import gc
from collections.abc import Callable

import torch

from ...schemas.records import Measurement
from .clock import synchronize
from .records import measured

INCREMENT_METRICS = ("vram_increment", "tensor_increment")


def measure(device: torch.device, work: Callable[[], object], resident: int, reused: int = 0) -> list[Measurement]:
    """Run `work` and measure its memory. Do not time the same call: on a CPU the profiler slows it down.

    `resident` is the bytes of the weights and anything else already loaded. A GPU's allocator counts those itself.
    `reused` is the bytes of existing buffers that belong to the work, and so count toward its increment.
    """
    gc.collect()
    release_cached(device)
    if device.type == "cuda":
        return _measure_cuda(device, work, reused)
    if device.type == "mps":
        return _measure_mps(device, work, reused)
    increment = reused + _cpu_peak(work)
    return measured(tensor_peak=resident + increment, tensor_increment=increment)


def release_cached(device: torch.device) -> None:
    """Give freed memory back to the driver. A lasting tensor put in a freed block would keep the whole block in use."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
    elif device.type == "mps":
        torch.mps.empty_cache()


def _measure_cuda(device: torch.device, work: Callable[[], object], reused: int) -> list[Measurement]:
    synchronize(device)
    baseline = torch.cuda.memory_allocated(device) - reused
    torch.cuda.reset_peak_memory_stats(device)
    work()
    synchronize(device)
    peak = torch.cuda.max_memory_allocated(device)
    return measured(
        vram_baseline=baseline,
        vram_peak_allocated=peak,
        vram_increment=peak - baseline,
        vram_peak_reserved=torch.cuda.max_memory_reserved(device),
        vram_capacity=torch.cuda.get_device_properties(device).total_memory,
    )


def _measure_mps(device: torch.device, work: Callable[[], object], reused: int) -> list[Measurement]:
    """MPS has no peak counter. Its allocator keeps the memory that it reserved, so that is read after the work."""
    synchronize(device)
    baseline = torch.mps.current_allocated_memory() - reused
    work()
    synchronize(device)
    reserved = measured("held by Metal after the run", vram_peak_reserved=torch.mps.driver_allocated_memory())
    return measured(vram_baseline=baseline) + reserved


def _cpu_peak(work: Callable[[], object]) -> int:
    """Return the peak running sum of allocations and frees. It is exact, whereas RSS can miss whole tensors."""
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        work()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    allocated = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        allocated += event.nbytes()
        peak = max(peak, allocated)
    return peak
