"""Starts a worker process, reads its replies, and makes sure that neither it nor its children outlive the job."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass

from .folder import Job
from .messages import Exited, Reply, Request, Task, decode_reply

WORKER_COMMAND = [sys.executable, "-m", f"{__package__}.worker"]
CANCEL_POLL_S = 0.25


class CancelledError(Exception):
    pass


@dataclass(frozen=True)
class LocalExecutor:
    """Runs each of a job's tasks in a new worker process on this machine."""

    job: Job
    trust_remote_code: bool = False

    def run(self, task: Task, log_heading: str) -> Generator[Reply]:
        """Yield the worker's replies, and then `Exited` once its process is gone."""
        if self.job.cancelled:
            raise CancelledError
        request = Request(spec_file=str(self.job.spec_file), trust_remote_code=self.trust_remote_code, task=task)
        with self.job.log_file.open("a", encoding="utf-8") as log:
            print(f"--- {log_heading}", file=log, flush=True)
            # A new session keeps Ctrl-C from reaching the worker. It watches stdin, and exits if the runner dies.
            process = subprocess.Popen(
                [*WORKER_COMMAND, request.encode()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        with process:
            finished = threading.Event()
            watcher = threading.Thread(target=self._kill_if_cancelled, args=(process, finished), daemon=True)
            watcher.start()
            try:
                for line in process.stdout or ():
                    with suppress(json.JSONDecodeError, UnicodeDecodeError):  # cut short by a kill, or stray output
                        yield decode_reply(line)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(timeout=10)
            finally:
                finished.set()
                watcher.join()
                _kill_process_group(process)
        if self.job.cancelled:
            raise CancelledError
        yield Exited(returncode=process.returncode)

    def _kill_if_cancelled(self, process: subprocess.Popen[bytes], finished: threading.Event) -> None:
        """Also kills the children of a worker that has died, since they would hold its pipe open."""
        while not finished.wait(CANCEL_POLL_S):
            if self.job.cancelled or process.poll() is not None:
                _kill_process_group(process)
                return


def _kill_process_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
