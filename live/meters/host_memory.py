"""Reads and resets this process's peak resident set size (RSS). Both work only on Linux."""

import ctypes
import gc
import re
from contextlib import suppress
from pathlib import Path


def peak() -> int | None:
    """Return the peak RSS in bytes since the last reset, or None if the system does not report it."""
    with suppress(OSError):
        if match := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(match[1]) * 1024
    return None


def reset_peak() -> bool:
    """Reset the peak, so that it excludes earlier passes and the meters' own memory. Return whether that worked."""
    gc.collect()
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # glibc keeps freed memory
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return False
    return True
