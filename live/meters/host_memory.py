"""What the operating system says about the processor, and about this process's RAM."""

import ctypes
import gc
import platform
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def processor() -> str:
    with suppress(OSError, subprocess.SubprocessError):
        if sys.platform == "darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return " ".join(found[1].split())
    return platform.machine()


def ram_peak() -> int | None:
    """The most that the process has held since it last forgot. Only Linux can forget, so elsewhere it is missing."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) * 1024
    return None


def forget_ram_peak() -> bool:
    """Leave earlier passes, and the meters' own memory, out of the next peak. Whether that was possible."""
    gc.collect()
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # glibc keeps freed memory
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return False
    return True
