"""Watches a GPU through NVML, its driver's interface: the process's memory, energy, throttling and other processes."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import psutil
import torch

from ...schemas.records import Measurement, TrialCaveat
from .clock import synchronize
from .records import measured

SAMPLE_INTERVAL_S = 0.02
MIN_ENERGY_S = 2  # the energy counter advances every 100 ms, so this keeps its error within 5%
MIN_THROTTLED_SHARE = 0.1  # of the samples
MAX_CONTEXT_BYTES = 2 * 2**30  # what a process may hold beyond torch's allocator. On an H100 it is about 700 MiB.
# Bits of NVML's clock-event reasons. The others, such as 1 for an idle GPU, do not slow any work.
THROTTLE_REASONS = {"its power limit": 0x04, "a hardware slowdown": 0x08 | 0x80, "its temperature": 0x20 | 0x40}

Answer = TypeVar("Answer")


class UnavailableError(Exception):
    """NVML cannot be used. The message says why."""


@dataclass
class Observation:
    """What NVML showed while some work ran. On any device but CUDA it stays empty."""

    process_bytes: int | None = None  # the highest that this process and its children held
    why_no_memory: str | None = None
    other_processes: int = 0
    samples: int = 0
    throttled: Counter[str] = field(default_factory=Counter)  # samples, by reason
    joules: float | None = None
    seconds: float = 0

    def energy(self, output_tokens: int) -> list[Measurement]:
        if not self.joules or self.seconds < MIN_ENERGY_S:
            return []
        return measured(energy_per_token=self.joules / output_tokens, power=self.joules / self.seconds)

    def notes(self) -> Iterator[str]:
        """Say why a value is missing."""
        if self.why_no_memory:
            yield f"vram_process is missing: {self.why_no_memory}."
        if self.samples and self.seconds < MIN_ENERGY_S:
            yield f"Energy and power are missing where the timed pass took under {MIN_ENERGY_S} s. Make it longer."
        elif self.samples and not self.joules:
            yield "Energy and power are missing: this GPU has no energy counter."

    def caveats(self, metrics: list[str]) -> Iterator[TrialCaveat]:
        """Report whatever disturbed these metrics."""
        if self.other_processes:
            finding = "Another process was on the GPU during the timed pass, and may have slowed it."
            yield TrialCaveat("shared GPU", finding, "Run it again with the GPU to itself.", metrics)
        for reason, count in self.throttled.most_common(1):
            if (share := count / self.samples) >= MIN_THROTTLED_SHARE:
                finding = f"The GPU was throttled by {reason} for {share:.0%} of the timed pass."
                yield TrialCaveat("throttled", finding, "Check its cooling and its power limit.", metrics)


def driver_version() -> str | None:
    with suppress(UnavailableError):
        return _optional(_library().nvmlSystemGetDriverVersion)
    return None


@contextmanager
def watch(device: torch.device) -> Iterator[Observation]:
    """Sample the GPU while the block runs. The process must already have its CUDA context."""
    observation = Observation()
    sampler = None
    if device.type == "cuda":
        try:
            sampler = _Sampler(device, observation)
        except UnavailableError as error:
            observation.why_no_memory = str(error)
    if not sampler:
        yield observation
        return
    finished = threading.Event()
    thread = threading.Thread(target=sampler.sample_until, args=(finished,), daemon=True)
    synchronize(device)
    first_millijoules, start = sampler.millijoules(), time.perf_counter()
    thread.start()
    try:
        yield observation
        synchronize(device)
        last_millijoules, observation.seconds = sampler.millijoules(), time.perf_counter() - start
    finally:
        finished.set()
        thread.join()
    sampler.sample()  # the allocator keeps what it took, so this catches a peak that fell between two samples
    if first_millijoules is not None and last_millijoules is not None:
        observation.joules = (last_millijoules - first_millijoules) / 1000
    if observation.process_bytes is None:
        observation.why_no_memory = "the driver gives no value for this process, as on Windows and in some containers"


class _Sampler:
    def __init__(self, device: torch.device, observation: Observation) -> None:
        self.nvml = _library()
        self.observation = observation
        # By UUID, because NVML ignores CUDA_VISIBLE_DEVICES and may number the GPUs in another order.
        uuid = f"GPU-{torch.cuda.get_device_properties(device).uuid}"
        self.handle = _optional(self.nvml.nvmlDeviceGetHandleByUUID, uuid)
        if self.handle is None:
            raise UnavailableError("NVML does not find this GPU")
        self.own_pids = self._find_own_pids(torch.cuda.memory_reserved(device))

    def sample_until(self, finished: threading.Event) -> None:
        while not finished.wait(SAMPLE_INTERVAL_S):
            self.sample()

    def sample(self) -> None:
        observation, processes = self.observation, self._processes()
        own_bytes = [used for pid, used in processes.items() if pid in self.own_pids]
        if own_bytes and all(own_bytes):
            observation.process_bytes = max(observation.process_bytes or 0, sum(filter(None, own_bytes)))
        # Even if this process cannot be told from the others, one of those listed is this one.
        observation.other_processes = max(observation.other_processes, len(processes) - max(len(own_bytes), 1))
        reasons = _optional(self.nvml.nvmlDeviceGetCurrentClocksEventReasons, self.handle) or 0
        observation.throttled.update(name for name, bits in THROTTLE_REASONS.items() if reasons & bits)
        observation.samples += 1

    def millijoules(self) -> int | None:
        return _optional(self.nvml.nvmlDeviceGetTotalEnergyConsumption, self.handle)

    def _processes(self) -> dict[int, int | None]:
        """Return the bytes that each compute process holds, by its pid."""
        listed = _optional(self.nvml.nvmlDeviceGetComputeRunningProcesses, self.handle) or []
        return {process.pid: process.usedGpuMemory for process in listed}

    def _find_own_pids(self, reserved_bytes: int) -> set[int]:
        """In a container NVML lists the host's pids. There, a lone process on the GPU is this one if its size fits."""
        this_process, processes = psutil.Process(), self._processes()
        if this_process.pid in processes:
            return {this_process.pid, *(child.pid for child in this_process.children(recursive=True))}
        has_own_size = (0 < (used or 0) - reserved_bytes < MAX_CONTEXT_BYTES for used in processes.values())
        return set(processes) if len(processes) == 1 and all(has_own_size) else set()


@cache
def _library() -> Any:
    try:
        import pynvml
    except ImportError:
        raise UnavailableError("it needs NVML's bindings (pip install nvidia-ml-py)") from None
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        raise UnavailableError(f"NVML did not start ({error})") from error
    return pynvml


def _optional(query: Callable[..., Answer], *arguments: object) -> Answer | None:
    """Return NVML's answer, or None if this card or driver has none."""
    with suppress(_library().NVMLError):
        return query(*arguments)
    return None
