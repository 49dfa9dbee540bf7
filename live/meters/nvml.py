"""Watches a GPU through NVML, its driver's interface: the process's memory, energy, throttling and other processes."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import psutil

from ...schemas.records import Measurement, TrialCaveat
from .records import measured

if TYPE_CHECKING:  # servers are watched from a process that may have no torch
    import torch

SAMPLE_INTERVAL_S = 0.02
MIN_ENERGY_S = 2  # the energy counter advances every 100 ms, so this keeps its error within 5%
MIN_THROTTLED_SHARE = 0.1  # of the samples
MAX_CONTEXT_BYTES = 2 * 2**30  # what a process may hold beyond torch's allocator. On an H100 it is about 700 MiB.
# Bits of NVML's clock-event reasons. The others, such as 1 for an idle GPU, do not slow any work.
THROTTLE_REASONS = {"its power limit": 0x04, "a hardware slowdown": 0x08 | 0x80, "its temperature": 0x20 | 0x40}
NOT_LISTED = "the driver gives no value for this process, as on Windows and in some containers"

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


def gpu_names() -> list[str]:
    """Return the name of each NVIDIA GPU, in NVML's order. CUDA_VISIBLE_DEVICES has no effect on it."""
    with suppress(UnavailableError):
        return [str(_library().nvmlDeviceGetName(handle)) for handle in _handles()]
    return []


@contextmanager
def watch(device: "torch.device") -> Iterator[Observation]:
    """Sample the GPU while the block runs. The process must already have its CUDA context."""
    import torch

    observation = Observation()
    sampler = None
    if device.type == "cuda":
        try:
            # By UUID, because NVML ignores CUDA_VISIBLE_DEVICES and may number the GPUs in another order.
            uuid = f"GPU-{torch.cuda.get_device_properties(device).uuid}"
            sampler = _Sampler(uuid, torch.cuda.memory_reserved(device), observation)
        except UnavailableError as error:
            observation.why_no_memory = str(error)
    if not sampler:
        yield observation
        return
    torch.cuda.synchronize(device)
    first_millijoules, start = sampler.millijoules(), time.perf_counter()
    with _sampling(sampler.sample):
        yield observation
        torch.cuda.synchronize(device)
        last_millijoules, observation.seconds = sampler.millijoules(), time.perf_counter() - start
    if first_millijoules is not None and last_millijoules is not None:
        observation.joules = (last_millijoules - first_millijoules) / 1000
    if observation.process_bytes is None:
        observation.why_no_memory = NOT_LISTED


class ServerWatch:
    """Watches a server's processes on every GPU. Make it before the server starts."""

    def __init__(self) -> None:
        self._handles: list[Any] = []
        self._why_no_memory = NOT_LISTED
        try:
            self._handles = _handles()
        except UnavailableError as error:
            self._why_no_memory = str(error)
        self._earlier = {(gpu, pid) for gpu, handle in enumerate(self._handles) for pid in _processes(handle)}
        self._peaks: dict[tuple[int, int], int] = {}  # bytes, by GPU and pid
        self._samples: list[list[tuple[set[int], int]]] = []  # each GPU's pids and clock-event reasons

    def sampling(self) -> AbstractContextManager[None]:
        """Sample while the block runs. Peaks add up over blocks, and disturbances are those of the latest."""
        self._samples = []
        return _sampling(self._sample) if self._handles else nullcontext()

    def observe(self, pids: Collection[int]) -> Observation:
        """In a container NVML lists the host's pids. There, the one process that is new on the GPUs is the server."""
        own = {key for key in self._peaks if key[1] in pids}
        if not own and len(new := self._peaks.keys() - self._earlier) == 1:
            own = new
        if not own or not all(self._peaks[key] for key in own):
            return Observation(why_no_memory=self._why_no_memory)
        observation = Observation(sum(self._peaks[key] for key in own), samples=len(self._samples))
        own_pids = {pid for _, pid in own}
        for sample in self._samples:
            own_gpus = [sample[gpu] for gpu in {gpu for gpu, _ in own}]
            others = sum(len(listed - own_pids) for listed, _ in own_gpus)
            observation.other_processes = max(observation.other_processes, others)
            observation.throttled.update({name for _, reasons in own_gpus for name in _throttled_by(reasons)})
        return observation

    def _sample(self) -> None:
        sample = []
        for gpu, handle in enumerate(self._handles):
            processes = _processes(handle)
            for pid, used in processes.items():
                self._peaks[gpu, pid] = max(self._peaks.get((gpu, pid), 0), used or 0)
            sample.append((set(processes), _clock_event_reasons(handle)))
        self._samples.append(sample)


@contextmanager
def _sampling(sample: Callable[[], None]) -> Iterator[None]:
    finished = threading.Event()

    def sample_until_finished() -> None:
        while not finished.wait(SAMPLE_INTERVAL_S):
            sample()

    thread = threading.Thread(target=sample_until_finished, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
    sample()  # an allocator keeps what it took, so this catches a peak that fell between two samples


class _Sampler:
    def __init__(self, uuid: str, reserved_bytes: int, observation: Observation) -> None:
        self.nvml = _library()
        self.observation = observation
        self.handle = _optional(self.nvml.nvmlDeviceGetHandleByUUID, uuid)
        if self.handle is None:
            raise UnavailableError("NVML does not find this GPU")
        self.own_pids = self._find_own_pids(reserved_bytes)

    def sample(self) -> None:
        observation, processes = self.observation, _processes(self.handle)
        own_bytes = [used for pid, used in processes.items() if pid in self.own_pids]
        if own_bytes and all(own_bytes):
            observation.process_bytes = max(observation.process_bytes or 0, sum(filter(None, own_bytes)))
        # Even if this process cannot be told from the others, one of those listed is this one.
        observation.other_processes = max(observation.other_processes, len(processes) - max(len(own_bytes), 1))
        observation.throttled.update(_throttled_by(_clock_event_reasons(self.handle)))
        observation.samples += 1

    def millijoules(self) -> int | None:
        return _optional(self.nvml.nvmlDeviceGetTotalEnergyConsumption, self.handle)

    def _find_own_pids(self, reserved_bytes: int) -> set[int]:
        """In a container NVML lists the host's pids. There, a lone process on the GPU is this one if its size fits."""
        this_process, processes = psutil.Process(), _processes(self.handle)
        if this_process.pid in processes:
            return {this_process.pid, *(child.pid for child in this_process.children(recursive=True))}
        has_own_size = (0 < (used or 0) - reserved_bytes < MAX_CONTEXT_BYTES for used in processes.values())
        return set(processes) if len(processes) == 1 and all(has_own_size) else set()


def _handles() -> list[Any]:
    nvml = _library()
    count = _optional(nvml.nvmlDeviceGetCount) or 0
    return [handle for index in range(count) if (handle := _optional(nvml.nvmlDeviceGetHandleByIndex, index))]


def _processes(handle: Any) -> dict[int, int | None]:
    """Return the bytes that each compute process holds, by its pid."""
    listed = _optional(_library().nvmlDeviceGetComputeRunningProcesses, handle) or []
    return {process.pid: process.usedGpuMemory for process in listed}


def _clock_event_reasons(handle: Any) -> int:
    return _optional(_library().nvmlDeviceGetCurrentClocksEventReasons, handle) or 0


def _throttled_by(reasons: int) -> list[str]:
    return [name for name, bits in THROTTLE_REASONS.items() if reasons & bits]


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
