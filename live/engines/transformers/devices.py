"""All that differs between CUDA, Apple's MPS and a CPU: the name, waiting for work, and the memory meter."""

import gc
import re
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import torch

from ....schemas.records import Measurement
from ....schemas.specs.base import SpecError
from ...meters import host_memory
from ...meters.records import measured


@dataclass(frozen=True)
class Device:
    where: torch.device

    @property
    def kind(self) -> str:
        return self.where.type

    def conditions(self) -> dict[str, str]:
        if self.kind == "cuda":
            found = {"device": torch.cuda.get_device_name(self.where), "cuda_version": str(torch.version.cuda)}
            return found | _driver()
        if self.kind == "mps":
            return {"device": f"{host_memory.processor()} (MPS)"}
        return {"device": f"{host_memory.processor()} (CPU)", "threads": str(torch.get_num_threads())}

    def wait(self) -> None:
        if self.kind == "cuda":
            torch.cuda.synchronize(self.where)
        elif self.kind == "mps":
            torch.mps.synchronize()

    def now(self) -> float:
        """Milliseconds, read once the device has finished what it was given."""
        self.wait()
        return time.perf_counter() * 1000

    def memory(self, work: Callable[[], object], resident: int, reused: int = 0) -> list[Measurement]:
        """The memory that `work` takes. Never time it: on a CPU the meter is slow.

        `resident` is the bytes of the weights and whatever else is loaded; a GPU's allocator knows that itself.
        `reused` is the bytes of buffers that exist already but belong to the work, and so to its increment.
        """
        gc.collect()
        if self.kind == "cuda":
            return self._cuda_memory(work, reused)
        if self.kind == "mps":
            return self._mps_memory(work, reused)
        increment = reused + _cpu_peak(work)
        return measured(tensor_peak=resident + increment, tensor_increment=increment)

    def _cuda_memory(self, work: Callable[[], object], reused: int) -> list[Measurement]:
        torch.cuda.empty_cache()
        self.wait()
        baseline = torch.cuda.memory_allocated(self.where) - reused
        torch.cuda.reset_peak_memory_stats(self.where)
        work()
        self.wait()
        peak = torch.cuda.max_memory_allocated(self.where)
        return measured(
            vram_baseline=baseline,
            vram_peak_allocated=peak,
            vram_increment=peak - baseline,
            vram_peak_reserved=torch.cuda.max_memory_reserved(self.where),
            vram_capacity=torch.cuda.get_device_properties(self.where).total_memory,
        )

    def _mps_memory(self, work: Callable[[], object], reused: int) -> list[Measurement]:
        """MPS counts no peak. Its allocator keeps what it took, though, so that is read afterwards."""
        torch.mps.empty_cache()
        self.wait()
        baseline = torch.mps.current_allocated_memory() - reused
        work()
        self.wait()
        held = measured("held by Metal after the run", vram_peak_reserved=torch.mps.driver_allocated_memory())
        return measured(vram_baseline=baseline) + held


def present() -> list[str]:
    """The best first."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    return [*gpus, *["mps"] * torch.backends.mps.is_available(), "cpu"]


def choose(name: str) -> Device:
    found = present()
    wanted = {"auto": found[0], "cuda": "cuda:0"}.get(name, name)
    if wanted not in found:
        known = re.fullmatch(r"cuda:\d+|mps", wanted)
        problem = f"torch {torch.__version__} finds no {name} device" if known else f"{name} is not a device"
        raise SpecError(f"{problem}. This machine has: {', '.join(found)}.")
    device = Device(torch.device(wanted))
    if device.kind == "cuda":
        torch.cuda.set_device(device.where)
    return device


def _driver() -> dict[str, str]:
    with suppress(OSError, subprocess.SubprocessError, IndexError):
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        return {"driver": subprocess.check_output(query, text=True, timeout=20).split()[0]}
    return {}


def _cpu_peak(work: Callable[[], object]) -> int:
    """The highest running sum of the allocator's events. It is exact, where the process's size misses whole tensors."""
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        work()
    events = [(one.start_ns(), one.nbytes()) for one in profile.kineto_results.events() if one.name() == "[memory]"]
    held = peak = 0
    for _, change in sorted(events, key=lambda event: event[0]):
        held += change
        peak = max(peak, held)
    return peak


if __name__ == "__main__":  # how the Live page, which never imports torch, learns what there is
    for name in present():
        print(f"{name}\t{Device(torch.device(name)).conditions()['device']}")
