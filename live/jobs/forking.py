"""Forks workers from a process that has imported torch, so that each is spared the imports. For Linux only.

A fork cannot use CUDA if its parent has, so the parent only ever imports. The standard library's fork server does not
fit: it shares the runner's terminal and signals, cannot be stopped while it imports, and serves every job alike.
"""

import ctypes
import importlib
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from ..meters import host_memory

# One model's module imports nearly all that any other needs. Never add bitsandbytes: importing it starts CUDA.
PRELOADED_MODULES = ("transformers.models.llama.modeling_llama", "accelerate")
READY_TIMEOUT_S = 60  # starting CUDA can take several seconds on a machine with many GPUs
CUDA_SUCCESS = 0
CUDA_ERROR_NO_DEVICE = 100


def preload() -> None:
    """Import the modelling code, which transformers would otherwise import when each worker loads its model."""
    for name in PRELOADED_MODULES:
        importlib.import_module(name)


def require_cuda_usable() -> None:
    """Raise if this process cannot use the machine's GPUs, as happens when CUDA was started before the fork."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.backends.cuda.is_built():
        return
    # Ask the driver first. If another library started it, torch would report no GPU, and `auto` would pick the CPU.
    with suppress(OSError):  # no NVIDIA driver is installed
        status = ctypes.CDLL("libcuda.so.1").cuInit(0)
        if status not in (CUDA_SUCCESS, CUDA_ERROR_NO_DEVICE):
            raise RuntimeError(f"cuInit returned error {status}")
    if torch.cuda.is_available():
        torch.cuda.init()


class Forker:
    """Runs one fork at a time, in a process group of its own."""

    def __init__(self) -> None:
        self._pid: int | None = None

    def run(self, work: Callable[[], NoReturn]) -> int | None:
        """Run `work` in a fork and return its exit code. Return None, with nothing run, if a fork cannot work."""
        library_pages = host_memory.resident_file_pages()
        parent_end, child_end = socket.socketpair()
        with parent_end:
            with child_end:
                sys.stdout.flush()  # or each fork would print the buffer again
                try:
                    pid = os.fork()
                except OSError:
                    traceback.print_exc()
                    return None
                if pid == 0:
                    parent_end.close()
                    _run_child(work, child_end, library_pages)
            self._pid = pid
            started = _start_when_ready(parent_end)
            if not started:
                os.kill(pid, signal.SIGKILL)
            _, status = os.waitpid(pid, 0)
        self.kill()  # whatever the fork started
        self._pid = None
        return os.waitstatus_to_exitcode(status) if started else None

    def kill(self) -> None:
        """Kill the running fork, if there is one, and its children."""
        if pid := self._pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)


def _start_when_ready(child: socket.socket) -> bool:
    """Tell the fork to start once it reports that it is ready. Return False if it fails, crashes or hangs first."""
    child.settimeout(READY_TIMEOUT_S)
    try:
        return bool(child.recv(1)) and bool(child.send(b"."))
    except OSError:
        return False


def _run_child(work: Callable[[], NoReturn], parent: socket.socket, library_pages: list[range]) -> NoReturn:
    try:
        os.setsid()
        host_memory.touch(library_pages)
        require_cuda_usable()
        parent.send(b".")
        if parent.recv(1):
            threading.Thread(target=_exit_when_parent_dies, args=(parent,), daemon=True).start()
            work()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # never return into the parent's code


def _exit_when_parent_dies(parent: socket.socket) -> None:
    with suppress(OSError):
        parent.recv(1)  # returns when the parent's end closes, even by `kill -9`
    os.killpg(os.getpid(), signal.SIGKILL)
