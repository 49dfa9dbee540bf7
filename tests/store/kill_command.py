"""Runs each command from stdin in a child process, kills it after a delay, and prints its seconds and exit status.

The children are forks, so that the kill lands in the command's work and not in Python's startup.
"""

import json
import os
import signal
import sys
import time
import traceback

import polars  # noqa: F401

from inferdeck.api import public  # noqa: F401
from inferdeck.cli.main import main
from inferdeck.ingest import pipeline


def exit_status_of_command():
    try:
        main()
    except SystemExit as stop:
        return stop.code
    except BaseException:
        traceback.print_exc()
    return 1


pipeline.BATCH_FILES = 5
for line in sys.stdin:
    delay, *sys.argv = json.loads(line)
    start = time.monotonic()
    if not (child := os.fork()):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os._exit(exit_status_of_command())
    if delay is not None:
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
    _, status = os.waitpid(child, 0)
    print(json.dumps([time.monotonic() - start, os.waitstatus_to_exitcode(status)]), flush=True)
