"""Starting jobs with the stand-in worker, and watching their processes."""

import sys
import time
from pathlib import Path

import psutil

from inferdeck.ingest.detection import read

WORKER = [sys.executable, str(Path(__file__).with_name("stand_in_worker.py"))]
RUN = f"from inferdeck.live.jobs import worker_processes; worker_processes.WORKER_COMMAND = {WORKER}; "
RUN += "from inferdeck.cli.main import main; main()"


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def hanging_pids(home):
    """The pids of the worker that hangs, of its child, and of the process that it was forked from."""
    until(lambda: (home / "pids").exists() and (home / "pids").read_text().endswith("\n"))
    return [int(pid) for pid in (home / "pids").read_text().split()]


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def trials(job):
    return read(job.result_file.read_bytes()).trials
