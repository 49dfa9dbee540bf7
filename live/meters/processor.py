"""Describes this machine's processor, in the same way for every engine."""

import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil


def device_name(kind: Literal["CPU", "MPS"]) -> str:
    """Return the `device` condition of work that runs on the processor, or on the GPU of Apple's."""
    return f"{_name()} ({kind})"


def _name() -> str:
    with suppress(OSError, subprocess.SubprocessError):
        if sys.platform == "darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return " ".join(match[1].split())
    return platform.machine()


def physical_cores() -> int:
    """Count the cores that this process may use. More threads than that slow a CPU engine down badly."""
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    return min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores


def has_avx2() -> bool:
    """Known only on Linux."""
    with suppress(OSError):
        return " avx2" in Path("/proc/cpuinfo").read_text()
    return False
