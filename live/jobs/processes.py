"""Starting a worker, hearing what it says, and making sure that nothing of it outlives the job."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .folder import Job

WORKER = [sys.executable, "-m", f"{__package__}.worker"]
CANCEL_POLL_S = 0.25

Message = dict[str, Any]


class CancelledError(Exception):
    pass


@dataclass(frozen=True)
class Workers:
    job: Job
    trust_remote_code: bool = False

    def ask(self, title: str, **task: object) -> Generator[Message]:
        """A new worker's messages. The last is always `{"ended": how}`, heard only once the process is gone."""
        if self.job.cancelled:
            raise CancelledError
        task |= {"spec": str(self.job.spec_file), "trust_remote_code": self.trust_remote_code}
        with self.job.log_file.open("a", encoding="utf-8") as log:
            print(f"--- {title}", file=log, flush=True)
            # In a session of its own, Ctrl-C reaches only us. It watches stdin, and ends itself if we vanish.
            process = subprocess.Popen(
                [*WORKER, json.dumps(task)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        with process:
            over = threading.Event()
            watcher = threading.Thread(target=self._watch, args=(process, over), daemon=True)
            watcher.start()
            try:
                for line in process.stdout or ():
                    with suppress(ValueError):  # it was killed in the middle of a line
                        yield json.loads(line)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(timeout=10)
            finally:
                over.set()
                watcher.join()
                _kill(process)
        if self.job.cancelled:
            raise CancelledError
        yield {"ended": _how(process.returncode)}

    def _watch(self, process: subprocess.Popen[bytes], over: threading.Event) -> None:
        while not over.wait(CANCEL_POLL_S):
            if self.job.cancelled or process.poll() is not None:  # a child of a dead worker would hold the pipe open
                return _kill(process)
        return None


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()


def _how(status: int) -> str:
    if status >= 0:
        return f"Its process ended with status {status}."
    hint = ", which is also how the system ends a process that takes too much RAM" * (status == -signal.SIGKILL)
    return f"Its process was ended by {signal.Signals(-status).name}{hint}."
