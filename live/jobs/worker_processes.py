"""Starts worker processes, reads their replies, and makes sure that neither they nor their children outlive the job."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import suppress

from .folder import Job
from .messages import Exited, Reply, Request, Task, decode_reply

WORKER_COMMAND = [sys.executable, "-m", f"{__package__}.worker"]
CAN_FORK = sys.platform == "linux"  # Windows has no fork, and macOS's system libraries do not survive one
CANCEL_POLL_S = 0.25
EXIT_TIMEOUT_S = 2


class CancelledError(Exception):
    pass


class Workers:
    """Runs each of a job's tasks in a new process on this machine. Close it when the job ends.

    With `fork`, one process imports the libraries and forks a worker for each task. If that process ever exits, because
    it died or because its forks do not work, each later task gets a freshly started one.
    """

    def __init__(self, job: Job, *, trust_remote_code: bool = False, fork: bool = False) -> None:
        self.job = job
        self.trust_remote_code = trust_remote_code
        self.fork = fork and CAN_FORK
        self._process: _WorkerProcess | None = None

    def run(self, task: Task, log_heading: str) -> Generator[Reply]:
        """Yield the worker's replies, and then `Exited` once its process is gone."""
        if self.job.cancelled:
            raise CancelledError
        self.job.add_to_log(f"--- {log_heading}\n")
        if self._process and self._process.has_exited():
            self.close()
        process = self._process = self._process or _WorkerProcess(self.job)
        request = Request(
            spec_file=str(self.job.spec_file), trust_remote_code=self.trust_remote_code, task=task, fork=self.fork
        )
        for reply in process.ask(request):
            if isinstance(reply, Exited):  # a fork has ended, and its parent awaits the next task
                break
            yield reply
        else:
            self.fork = False
            self._process = None
            reply = Exited(returncode=process.stop())
        if self.job.cancelled:
            raise CancelledError
        yield reply

    def close(self) -> None:
        if self._process:
            self._process.stop()
            self._process = None


class _WorkerProcess:
    """A running `worker.py`. It reads requests from stdin, and kills its fork and itself when stdin closes."""

    def __init__(self, job: Job) -> None:
        with job.log_file.open("a", encoding="utf-8") as log:
            # A new session keeps Ctrl-C from reaching it.
            self._popen = subprocess.Popen(
                WORKER_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, start_new_session=True
            )
        assert self._popen.stdin and self._popen.stdout
        self._requests = self._popen.stdin
        self._replies = self._popen.stdout
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._watch, args=(job,), daemon=True)
        self._watcher.start()

    def ask(self, request: Request) -> Iterator[Reply]:
        """Send the request, and yield replies until the process exits."""
        with suppress(OSError, ValueError):  # it has died, or the watcher has closed the pipe
            self._requests.write(f"{request.encode()}\n".encode())
            self._requests.flush()
        for line in self._replies:
            with suppress(json.JSONDecodeError, UnicodeDecodeError):  # cut short by a kill, or stray output
                yield decode_reply(line)
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(timeout=10)

    def has_exited(self) -> bool:
        return self._popen.poll() is not None

    def stop(self) -> int:
        """Kill the process and its children, and return its exit code."""
        self._stopping.set()
        self._watcher.join()
        self._replies.close()
        return self._popen.wait()

    def _watch(self, job: Job) -> None:
        """Also kills the children of a process that has died, since they would hold its pipe open."""
        while not (job.cancelled or self.has_exited() or self._stopping.wait(CANCEL_POLL_S)):
            pass
        with suppress(OSError):
            self._requests.close()
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(EXIT_TIMEOUT_S)
        with suppress(ProcessLookupError, PermissionError):
            if hasattr(os, "killpg"):
                os.killpg(self._popen.pid, signal.SIGKILL)
            else:
                self._popen.kill()
