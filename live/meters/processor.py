"""Names this machine's processor, in the same way for every engine."""

import platform
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Literal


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
