"""The process that `ssh` starts on a host. It runs the rounds that arrive on stdin, and replies on stdout.

It first prints `GREETING` and a description of its installation. Then it reads a `PackedJob`, followed by any number
of `Round`s. It ends its workers when stdin closes, or when even the empty lines that show a live client stop coming.
"""

import os
import signal
import sys
import threading
from contextlib import closing, suppress
from queue import Empty, SimpleQueue

from ..round_messages import PackedJob, Round
from .local import has_live_extra
from .remote_job import RemoteJob, code_fingerprint

GREETING = "inferdeck agent"
HEARTBEAT_S = 5
SILENCE_LIMIT_S = 60


def greeting(*, with_torch: bool) -> str:
    return f"{GREETING} {code_fingerprint()} {'with' if with_torch else 'without'} torch"


def main() -> None:
    print(f"\n{greeting(with_torch=has_live_extra())}", flush=True)  # a login script may have left a line open
    if not (first_line := sys.stdin.buffer.readline()):
        return
    with closing(RemoteJob(PackedJob.decode(first_line))) as job, suppress(BrokenPipeError):
        for number in (signal.SIGHUP, signal.SIGTERM):
            signal.signal(number, lambda *_: sys.exit(1))
        lines: SimpleQueue[bytes] = SimpleQueue()
        rounds: SimpleQueue[Round | None] = SimpleQueue()
        threading.Thread(target=_read_lines, args=(lines,), daemon=True).start()
        threading.Thread(target=_watch_client, args=(lines, rounds, job), daemon=True).start()
        while round_ := rounds.get():
            for message in job.run(round_):
                print(message.encode(), flush=True)
    os._exit(0)  # a normal exit would wait for the thread that is reading stdin


def _read_lines(lines: SimpleQueue[bytes]) -> None:
    with suppress(OSError):
        for line in sys.stdin.buffer:
            lines.put(line)
    lines.put(b"")


def _watch_client(lines: SimpleQueue[bytes], rounds: SimpleQueue[Round | None], job: RemoteJob) -> None:
    """Pass on the client's rounds until it is gone. A cut network closes no pipe, so silence counts as gone too."""
    with suppress(Empty, ValueError):  # the last line may have been cut short
        while line := lines.get(timeout=SILENCE_LIMIT_S):
            if line.strip():
                rounds.put(Round.decode(line))
    job.cancel()
    rounds.put(None)


if __name__ == "__main__":
    main()
