"""Runs rounds on a Ray cluster, or on a private Ray of this machine.

Ray's driver is a child process. It replaces its process's signal handlers and process group, cannot be interrupted
while it connects, and exits when the cluster's head is lost, and none of that may happen to the job's own process.
"""

import importlib.util
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import IO

from .....schemas.specs.base import SpecError
from ... import round_messages
from ...folder import Job
from ...machines import Machine
from ...messages import Message
from ...round_messages import Round, RoundFinished, RoundLost, RoundMessage, RoundRefused
from ...worker_processes import CANCEL_POLL_S, CancelledError
from .. import remote_job
from . import resources
from .handshake import Connect, Connected

DRIVER_COMMAND = [sys.executable, "-P", "-m", f"{__name__}.driver"]
EXIT_TIMEOUT_S = 15
INSTALL_HINT = 'In a clone of Inferdeck, run `pip install ".[ray]"`.'


class RayExecutor:
    def __init__(self, job: Job, *, trust_remote_code: bool = False) -> None:
        self._job = job
        self._request = Connect(machine=job.machine(), job=remote_job.pack(job, trust_remote_code=trust_remote_code))
        self._driver: _Driver | None = None

    def connect(self) -> None:
        resources.check_device(self._job.spec())
        with self._job.log_file.open("ab") as log:
            self._driver = _Driver(log, lambda: self._job.cancelled)
        try:
            self._driver.connect(self._request)
        except BaseException:
            self.close()
            raise

    def run(self, rounds: Sequence[Round]) -> Generator[RoundMessage]:
        unfinished = {round_.number for round_ in rounds}
        cause = f"The connection to {self._request.machine.name} ended. The job's log may say why."
        try:
            if not self._driver:
                self.connect()
            assert self._driver
            for round_ in rounds:
                self._driver.send(round_)
            while unfinished and (line := self._driver.read_line()):
                message = round_messages.decode(line)
                if message.round not in unfinished:  # log lines that came after its end
                    continue
                if isinstance(message, RoundFinished | RoundRefused | RoundLost):
                    unfinished.remove(message.round)
                yield message
        except SpecError as error:
            cause = str(error)
        finally:
            if unfinished:  # or their messages would reach the next call
                self.close()
        yield from (RoundLost(round=number, cause=cause) for number in sorted(unfinished))

    def close(self) -> None:
        if self._driver:
            self._driver.close()
            self._driver = None


def list_devices(machine: Machine) -> list[str]:
    """Describe what each node offers, such as "4 × H100 on node-a", or raise a SpecError."""
    with tempfile.TemporaryFile() as log, closing(_Driver(log, lambda: False)) as driver:
        return driver.connect(Connect(machine=machine))


class _Driver:
    """A running `driver.py`. Even `kill -9` of this process closes its stdin, and then it ends all that it started."""

    def __init__(self, log: IO[bytes], is_cancelled: Callable[[], bool]) -> None:
        if not importlib.util.find_spec("ray"):
            raise SpecError(f"Running on Ray needs the package ray. {INSTALL_HINT}")
        self._is_cancelled = is_cancelled
        # A new session keeps Ctrl-C from reaching it.
        self._popen = subprocess.Popen(
            DRIVER_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, start_new_session=True
        )
        assert self._popen.stdin and self._popen.stdout
        self._stdin = self._popen.stdin
        self._lines: SimpleQueue[bytes] = SimpleQueue()
        threading.Thread(target=self._queue_lines, args=(self._popen.stdout,), daemon=True).start()

    def connect(self, request: Connect) -> list[str]:
        """Return the cluster's devices, or raise a SpecError."""
        name = request.machine.name
        is_client = request.machine.address.startswith("ray://")
        if is_client and not importlib.util.find_spec("grpc"):
            raise SpecError(f"A ray:// address needs the package grpcio. {INSTALL_HINT}")
        self.send(request)
        if not (line := self.read_line()):
            raise SpecError(f"Ray exited while it connected to {name}. The job's log may say why.")
        reply = Connected.decode(line)
        if reply.refusal:
            raise SpecError(reply.refusal)
        return reply.devices

    def send(self, message: Message) -> None:
        with suppress(OSError):  # `read_line` reports that it has gone
            self._stdin.write(f"{message.encode()}\n".encode())
            self._stdin.flush()

    def read_line(self) -> bytes:
        """Return the driver's next message, or nothing if it has exited."""
        while not self._is_cancelled():
            with suppress(Empty):
                return self._lines.get(timeout=CANCEL_POLL_S)
        raise CancelledError

    def close(self) -> None:
        with suppress(OSError):
            self._stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(EXIT_TIMEOUT_S)
        self._popen.kill()
        self._popen.wait()

    def _queue_lines(self, stdout: IO[bytes]) -> None:
        with stdout:
            for line in stdout:
                if line.endswith(b"\n"):  # the last may have been cut short
                    self._lines.put(line)
        self._lines.put(b"")
