"""A clock that waits for the device, since a GPU runs its work asynchronously."""

import time

import torch


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    elif device.type == "mps":
        torch.mps.synchronize()


def now(device: torch.device) -> float:
    """Return the time in milliseconds, read once the device has finished its queued work."""
    synchronize(device)
    return host_now()


def host_now() -> float:
    """Return the time in milliseconds, without waiting for any device."""
    return time.perf_counter() * 1000
