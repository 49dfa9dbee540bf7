"""Lists and selects torch devices, and describes them as conditions."""

import re
from dataclasses import dataclass

import torch

from ....schemas.specs.base import SpecError
from ...meters import clock, nvml, processor


@dataclass(frozen=True)
class Device:
    torch_device: torch.device

    @property
    def kind(self) -> str:
        return self.torch_device.type

    def conditions(self) -> dict[str, str]:
        if self.kind == "cuda":
            name = torch.cuda.get_device_name(self.torch_device)
            driver = nvml.driver_version()
            return {"device": name, "cuda_version": str(torch.version.cuda)} | ({"driver": driver} if driver else {})
        if self.kind == "mps":
            return {"device": processor.device_name("MPS")}
        return {"device": processor.device_name("CPU"), "threads": str(torch.get_num_threads())}

    def now(self) -> float:
        """Return the time in milliseconds, after synchronising this device."""
        return clock.now(self.torch_device)


def available() -> list[str]:
    """Return the names of this machine's devices, in the order that `auto` prefers them."""
    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    names = [f"cuda:{index}" for index in range(gpu_count)]
    if torch.backends.mps.is_available():
        names.append("mps")
    return [*names, "cpu"]


def choose(name: str) -> Device:
    """Return the device that a spec names. A CUDA device also becomes the current one."""
    device = resolve(name)
    if device.kind == "cuda":
        torch.cuda.set_device(device.torch_device)
    return device


def resolve(name: str) -> Device:
    """Return the device that a spec names, without taking any of its memory."""
    names = available()
    resolved = {"auto": names[0], "cuda": "cuda:0"}.get(name, name)
    if resolved not in names:
        is_valid = re.fullmatch(r"cuda:\d+|mps", resolved)
        problem = f"torch {torch.__version__} finds no {name} device" if is_valid else f"{name} is not a device"
        raise SpecError(f"{problem}. This machine has: {', '.join(names)}.")
    return Device(torch.device(resolved))
