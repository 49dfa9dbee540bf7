"""Runs each command that it is given in a child, kills that after a delay, and says how long it lived.

The children are forks, so that the moment falls in the command's work and not in Python's start.
"""

import json
import os
import signal
import sys
import time

import polars  # noqa: F401

from inferdeck.cli import files, main  # noqa: F401
from inferdeck.ingest import pipeline

pipeline.BATCH_FILES = 5
for line in sys.stdin:
    delay, *sys.argv = json.loads(line)
    start = time.monotonic()
    if not (child := os.fork()):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        try:
            main.main()
        finally:
            os._exit(0)
    if delay is not None:
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
    _, status = os.waitpid(child, 0)
    print(json.dumps([time.monotonic() - start, os.WIFSIGNALED(status)]), flush=True)
