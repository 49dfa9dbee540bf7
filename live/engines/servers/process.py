"""Starts a server on a free loopback port, waits for it, and ends it. It cannot outlive the process that started it."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any, Self
from urllib.error import HTTPError

import psutil

from ....schemas.errors import InferdeckError
from ....schemas.records import TrialCaveat
from ..failures import mentions_out_of_memory

HOST = "127.0.0.1"
POLL_S = 0.02
EXIT_TIMEOUT_S = 30  # a driver can take this long to free a large model
LOGGED_LINES = 200
# Its input is a pipe from this process, which closes however this process ends. It then kills its process group.
WATCHDOG = ("/bin/sh", "-c", "read line; kill -s KILL 0")

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class ServerError(InferdeckError):
    """A program that Inferdeck started has failed. The message has the cause from its log."""


class ServerMemoryError(ServerError, MemoryError):
    pass


class RefusedError(InferdeckError):
    """A running server did not answer a request."""


@dataclass(frozen=True)
class Command:
    name: str  # for messages
    arguments: Sequence[str]
    env: Mapping[str, str | None] = field(default_factory=dict)  # changes to this process's. None removes a variable.
    model: str = "model"  # the name that requests must give
    cause: str = r"\b\w*(?:Error|Exception): .+"  # matches what its log says of a failure
    out_of_memory: str | None = None  # matches its own ways to say so, beyond the usual phrases
    segfault_hint: str = ""  # a sentence that follows the report of a segmentation fault
    uses_gpu: bool = False
    caveats: Sequence[TrialCaveat] = ()  # on whatever is measured of a server that is set up like this


class Process:
    """A program and its children, in a process group with a watchdog. Stop it, or use it in a `with` block."""

    def __init__(self, command: Command, more_arguments: Sequence[str] = ()) -> None:
        self.command = command
        arguments = [*command.arguments, *more_arguments]
        env = {name: value for name, value in {**os.environ, **command.env}.items() if value is not None}
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (`stop` closes it)
        self._watchdog = subprocess.Popen(
            WATCHDOG, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0
        )
        try:
            self._popen = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=env,
                process_group=self._watchdog.pid,
            )
        except OSError as error:
            self._watchdog.communicate()
            self._log.close()
            raise ServerError(f"Cannot start {arguments[0]}: {error.strerror}.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def pids(self) -> list[int]:
        """Return the ids of the program and of its descendants."""
        with suppress(psutil.Error):
            return [self._popen.pid, *(child.pid for child in psutil.Process(self._popen.pid).children(recursive=True))]
        return []

    def log(self) -> str:
        """Return all that it has printed, without terminal colours."""
        self._log.seek(0)
        return re.sub(r"\x1b\[[\d;]*m", "", self._log.read().decode(errors="replace"))

    def require_running(self, when: str, wait_s: float = 0) -> None:
        """Raise a ServerError if it has exited, or does within `wait_s`. `when` completes "It exited …"."""
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(wait_s)
            raise self._exit_error(when)

    def finish(self) -> str:
        """Wait for a program that ends by itself, and return its log."""
        if self._popen.wait():
            raise self._exit_error("before it finished")
        return self.log()

    def stop(self) -> None:
        """Kill every process, and wait until their memory is free. A server has nothing to save."""
        if self._log.closed:
            return
        processes = []
        for pid in self.pids() if self._popen.poll() is None else []:  # some may have left the process group
            with suppress(psutil.Error):
                processes.append(psutil.Process(pid))
                processes[-1].kill()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._watchdog.pid, signal.SIGKILL)
        self._watchdog.communicate()
        self._popen.wait()
        deadline = time.monotonic() + EXIT_TIMEOUT_S
        while any(map(_holds_memory, processes)) and time.monotonic() < deadline:
            time.sleep(POLL_S)
        self._log.close()

    def error(self, summary: str) -> ServerError:
        """Copy the end of its log to the job's, and return an error that adds the log's cause to `summary`."""
        log = self.log()
        lines = log.splitlines()
        print("\n".join(lines[-LOGGED_LINES:]), file=sys.stderr, flush=True)
        causes = list(dict.fromkeys(" ".join(cause.split()) for cause in re.findall(self.command.cause, log)))
        phrases = self.command.out_of_memory
        memory_lines = [
            line for line in lines if mentions_out_of_memory(line) or (phrases and re.search(phrases, line))
        ]
        # The first error is usually the cause, and the later ones its consequences.
        if quoted := memory_lines[:1] or causes[:2] or [line for line in lines if line.strip()][-1:]:
            summary += f" Its log says: {' '.join(' '.join(line.split())[:400].rstrip('.') + '.' for line in quoted)}"
        return (ServerMemoryError if memory_lines else ServerError)(summary)

    def _exit_error(self, when: str) -> ServerError:
        code = self._popen.returncode
        if code == -signal.SIGKILL:
            return self.error(f"{self.command.name} was killed {when}, perhaps because the system had too little RAM.")
        outcome = f"exited with status {code}" if code >= 0 else f"crashed ({signal.strsignal(-code)})"
        hint = self.command.segfault_hint if code == -signal.SIGSEGV else ""
        return self.error(f"{self.command.name} {outcome} {when}. {hint}".strip())


class Server(Process):
    """A server that has answered `/health`. If it does not within `timeout` seconds, it is ended."""

    def __init__(self, command: Command, timeout: float) -> None:
        with socket.create_server((HOST, 0)) as listener:
            port = listener.getsockname()[1]
        self.url = f"http://{HOST}:{port}"
        start = time.perf_counter()
        super().__init__(command, ["--host", HOST, "--port", str(port)])
        try:
            while not self._is_healthy():
                self.require_running("while starting", POLL_S)
                if time.perf_counter() - start > timeout:
                    raise self.error(f"{command.name} was not healthy after start_timeout = {timeout:g} s.")
        except BaseException:
            self.stop()
            raise
        self.start_time = (time.perf_counter() - start) * 1000  # ms

    def get(self, path: str, timeout: float = 30) -> str:
        return self._request(path, None, timeout)

    def post(self, path: str, body: Mapping[str, Any], timeout: float) -> Any:
        return json.loads(self._request(path, json.dumps(body).encode(), timeout))

    def _is_healthy(self) -> bool:
        with suppress(RefusedError):
            self.get("/health", timeout=5)
            return True
        return False

    def _request(self, path: str, body: bytes | None, timeout: float) -> str:
        request = urllib.request.Request(self.url + path, body, {"Content-Type": "application/json"})
        try:
            with _OPENER.open(request, timeout=timeout) as response:
                return str(response.read().decode(errors="replace"))
        except HTTPError as error:
            with error:
                reason = f"HTTP {error.code}, {' '.join(error.read(300).decode(errors='replace').split())}"
        except (OSError, HTTPException) as error:
            reason = str(error)
        raise RefusedError(f"{self.command.name} did not answer {path}: {reason}.")


def output_of(command: Command) -> str:
    """Run a program to its end, and return what it printed."""
    with Process(command) as process:
        return process.finish()


def _holds_memory(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
