"""Runs a job: waits for older jobs, checks the spec, runs the rounds, and saves every trial that finishes."""

import hashlib
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import filelock

from ...schemas import atomic_files
from ...schemas.errors import InferdeckError
from ...schemas.specs import endpoint
from ...schemas.specs.base import SpecError
from ...schemas.units import plural
from . import dispatch, folder
from .executors import Executor
from .executors.local import LocalExecutor
from .executors.ray_cluster import RayExecutor
from .executors.ssh import SshExecutor
from .folder import Event, Job
from .machines import LOCAL
from .progress import Progress
from .round_messages import Round
from .worker_processes import CancelledError


def run(
    job: Job,
    echo: Callable[[str], None],
    *,
    output: Path | None = None,
    store: Callable[[], str] | None = None,
    trust_remote_code: bool = False,
) -> None:
    """Run the job, and raise an InferdeckError unless every trial finished.

    `echo` is called with each progress message. `store` adds the result to a study and returns the study's name.
    """
    final = execute(job, echo, _run_rounds, output=output, store=store, trust_remote_code=trust_remote_code)
    text = final.text + (f" Study: {final.study}" if final.study else "")
    if final.state != "done" or final.failures:
        raise InferdeckError(text + (f"\nThe log is {job.log_file}" if final.failures else ""))
    echo(text)


def execute(
    job: Job,
    echo: Callable[[str], None],
    measure: Callable[[Executor, Progress], None],
    *,
    output: Path | None = None,
    store: Callable[[], str] | None = None,
    trust_remote_code: bool = False,
) -> Event:
    """Call `measure` when it is the job's turn and its machine is connected. Return the job's last event."""
    progress = Progress(job, job.spec(), echo)
    with job.lock(), _cancel_on_signals(job):
        try:
            _check_output(output)
            with _wait_for_turn(job, progress), closing(_executor(job, trust_remote_code)) as executor:
                if (machine := job.machine()) != LOCAL:
                    progress.update("running", f"Connecting to {machine.name}.")
                executor.connect()
                measure(executor, progress)
            final = replace(progress.last, state="done", text="Finished.")
        except CancelledError:
            final = replace(progress.last, state="cancelled", text="Cancelled.")
        except InferdeckError as error:
            final = replace(progress.last, state="refused", text=str(error))
        except OSError as error:
            final = replace(progress.last, state="interrupted", text=f"Stopped: {error}.")
        if progress.trials:
            final = replace(final, text=f"{final.text} {progress.summary()}")
        try:
            try:
                if progress.trials and output:
                    atomic_files.write_bytes(output, job.result_file.read_bytes())
            finally:
                if progress.trials and store:
                    final = replace(final, study=store())
        except (InferdeckError, OSError) as error:
            final = replace(final, text=f"{final.text} {str(error).rstrip('.')}. The result is in {job.result_file}.")
            raise InferdeckError(final.text) from error
        finally:
            job.record(final)
    return final


def _check_output(output: Path | None) -> None:
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise SpecError(f"Cannot write {output}: {'it is a folder' if output.is_dir() else 'there is no such folder'}.")


def _executor(job: Job, trust_remote_code: bool) -> Executor:
    match job.machine().kind:
        case "local":
            return LocalExecutor(job, trust_remote_code=trust_remote_code)
        case "ssh":
            return SshExecutor(job, trust_remote_code=trust_remote_code)
        case "ray":
            return RayExecutor(job, trust_remote_code=trust_remote_code)


def _run_rounds(executor: Executor, progress: Progress) -> None:
    spec, report = progress.spec, partial(progress.update, "running")
    size = f"{plural(spec.rounds, 'round')} of {plural(len(spec.arms), 'arm')}"
    report(f"Checking the spec and downloading what it needs, for {size}.")
    rounds = [Round(number=number) for number in range(1, spec.rounds + 1)]
    # The rounds of a load test all go to one server, so on a cluster they would slow each other.
    for batch in [[round_] for round_ in rounds] if isinstance(spec, endpoint.Spec) else [rounds]:
        for result in dispatch.run_rounds(progress.job, executor, batch, report):
            progress.add(result)


@contextmanager
def _wait_for_turn(job: Job, progress: Progress) -> Iterator[None]:
    """Wait for the machine's older jobs, then hold its lock, so that no other job disturbs the timings."""
    job.record(progress.last)
    if (queue := job.machine().queue) is None:
        yield
        return
    older_jobs = [other for other in folder.list_jobs() if (other.created, other.name) < (job.created, job.name)]
    older_jobs = [other for other in older_jobs if other.machine().queue == queue]
    suffix = "" if queue == LOCAL.queue else f"-{hashlib.sha256(queue.encode()).hexdigest()[:12]}"
    lock = filelock.FileLock(folder.jobs_folder() / f"turn{suffix}.lock")
    while not (job.cancelled or lock.is_locked):
        older_jobs = [other for other in older_jobs if other.status().active]
        text = f"Waiting for {older_jobs[0].name if older_jobs else 'another job'}."
        try:
            if not older_jobs:
                lock.acquire(timeout=1)
                break
        except filelock.Timeout:
            pass
        if text != progress.last.text:
            progress.update("waiting", text)
        time.sleep(0.5)
    try:
        if job.cancelled:
            raise CancelledError
        yield
    finally:
        lock.release()


@contextmanager
def _cancel_on_signals(job: Job) -> Iterator[None]:
    """Make Ctrl-C, `kill` and a closed terminal cancel the job, as the page's Cancel button does."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handled = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]  # nohup ignores SIGHUP
    previous_handlers = {number: signal.signal(number, lambda *_: job.cancel()) for number in handled}
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
