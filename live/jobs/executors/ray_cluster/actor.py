"""The Ray actor that runs rounds on a node, one at a time, on the GPUs and CPUs that it holds.

It is an actor, which the driver polls, since a task's stream of results does not pass through Ray Client.
"""

import os
import sys
from queue import SimpleQueue

import psutil

from .....schemas.specs.parser import parse
from ...round_messages import PackedJob, Round, RoundLost, RoundRefused
from ..remote_job import RemoteJob, code_fingerprint
from .resources import Resources

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")


class RoundActor:
    """`run`, `read` and `close` are called at the same time, each in a thread of its own."""

    def __init__(self, packed: str, resources: Resources, fingerprint: str) -> None:
        self._packed = packed
        self._resources = resources
        self._fingerprint = fingerprint
        self._job: RemoteJob | None = None
        self._lines: SimpleQueue[str] = SimpleQueue()

    def ready(self) -> list[str]:
        """Return no messages, as soon as Ray has placed the actor."""
        return []

    def run(self, line: str) -> None:
        round_ = Round.decode(line)
        if code_fingerprint() != self._fingerprint:
            cause = "A node that joined the cluster during the job has another version of Inferdeck."
            self._lines.put(RoundRefused(round=round_.number, cause=cause).encode())
            return
        try:
            self._job = self._job or self._unpack()
            for message in self._job.run(round_):
                self._lines.put(message.encode())
        except Exception as error:  # such as a full disk. Nothing waits for this call, so it must be a message.
            self._lines.put(RoundLost(round=round_.number, cause=f"The round stopped with {error!r}.").encode())

    def read(self) -> list[str]:
        """Wait for messages, and return each of them only once."""
        lines = [self._lines.get()]
        while not self._lines.empty():
            lines.append(self._lines.get())
        return lines

    def close(self) -> None:
        if self._job:
            self._job.close()

    def _unpack(self) -> RemoteJob:
        """Unpack the job, and keep its workers to what this actor holds."""
        packed = PackedJob.decode(self._packed)
        # Ray counts each hyperthread as a CPU, and the engines run best with one thread for each core.
        threads = min(max(1, int(self._resources.cpus)), psutil.cpu_count(logical=False) or os.cpu_count() or 1)
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
        if not self._resources.gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
            return RemoteJob(packed)
        # `auto` would fall back to the CPUs, which other rounds share, if torch could not use the GPU.
        spec = parse(packed.spec, overrides={"device": "mps" if sys.platform == "darwin" else "cuda"})
        return RemoteJob(packed.model_copy(update={"spec": spec.toml()}))
