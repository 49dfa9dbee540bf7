"""A job from start to end: wait for its turn, check the spec, run the rounds, and keep what finishes."""

import importlib.util
import json
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import filelock

from ...schemas.conditions import describe
from ...schemas.errors import InferdeckError
from ...schemas.records import FAILURES, Reading, Trial
from ...schemas.result import as_document
from ...schemas.specs.base import Spec, SpecError
from ...schemas.units import plural
from . import folder, rounds
from .folder import Event, Job
from .processes import CancelledError, Workers

INSTALL = 'In a clone of Inferdeck, run `make install`, or `pip install ".[live]"`.'


def has_extra() -> bool:
    return all(importlib.util.find_spec(name) for name in ("torch", "transformers"))


def run(
    job: Job,
    say: Callable[[str], None],
    *,
    output: Path | None = None,
    store: Callable[[], str] | None = None,
    trust_remote_code: bool = False,
) -> None:
    """Run the job, and raise unless every trial finished. `store` puts its result in a study and gives the name."""
    spec = job.spec()
    progress = _Progress(job, Event("waiting", "", cells=spec.cells), say)
    with job.lock(), _signals_cancel(job):
        try:
            _check_here(spec, output)
            with _turn(job, progress):
                _measure(spec, Workers(job, trust_remote_code), progress)
            end = replace(progress.last, state="done", text="Finished.")
        except CancelledError:
            end = replace(progress.last, state="cancelled", text="Cancelled.")
        except InferdeckError as error:
            end = replace(progress.last, state="refused", text=str(error))
        except OSError as error:
            end = replace(progress.last, state="interrupted", text=f"Stopped: {error}.")
        if progress.trials:
            end = replace(end, text=f"{end.text} {_tally(progress.trials)}")
        try:
            try:
                if progress.trials and output:
                    shutil.copyfile(job.result_file, output)
            finally:
                if progress.trials and store:
                    end = replace(end, study=store())
        except (InferdeckError, OSError) as error:
            end = replace(end, text=f"{end.text} {str(error).rstrip('.')}. The result is in {job.result_file}.")
            raise InferdeckError(end.text) from error
        finally:
            job.record(end)
    text = end.text + (f" Study: {end.study}" if end.study else "")
    if end.state != "done" or end.failures:
        raise InferdeckError(text + (f"\nThe log is {job.log_file}" if end.failures else ""))
    say(text)


class _Progress:
    """The job's events and its result file, which is whole after every trial."""

    def __init__(self, job: Job, first: Event, say: Callable[[str], None]) -> None:
        self.job, self.last, self.say = job, first, say
        self.trials: list[Trial] = []
        self.notes: dict[str, None] = {}

    def tell(self, state: folder.State, text: str) -> None:
        self.last = replace(self.last, state=state, text=text)
        self.job.record(self.last)
        self.say(text)

    def add(self, cell: rounds.Cell) -> None:
        self.trials += [replace(one, conditions=one.conditions | {"run": self.job.name}) for one in cell.trials]
        new = [note for note in cell.notes if note not in self.notes]
        self.notes |= dict.fromkeys(new)
        draft = self.job.result_file.with_suffix(".part")
        document = as_document(Reading("inferdeck", 1, self.trials, list(self.notes)))
        draft.write_text(json.dumps(document | {"spec": self.job.spec_file.read_text("utf-8")}), encoding="utf-8")
        draft.replace(self.job.result_file)
        failures = sum(trial.status in FAILURES for trial in self.trials)
        self.last = replace(self.last, done=self.last.done + 1, failures=failures)
        statuses = ", ".join(dict.fromkeys(trial.status for trial in cell.trials))
        self.tell("running", f"[{self.last.done}/{self.last.cells}] {describe(cell.name)}: {statuses}")
        for note in new:
            self.say(f"Note: {note}")


def _check_here(spec: Spec, output: Path | None) -> None:
    if spec.needs_torch and not has_extra():
        raise SpecError(f"This experiment needs torch and transformers. {INSTALL}")
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise SpecError(f"Cannot write {output}: {'it is a folder' if output.is_dir() else 'there is no such folder'}.")


def _measure(spec: Spec, workers: Workers, progress: _Progress) -> None:
    progress.tell("running", "Checking the spec, and fetching what it needs.")
    conditions = rounds.check(workers)
    progress.tell("running", f"Running {plural(spec.rounds, 'round')} of {plural(len(spec.arms), 'arm')}.")
    for number in range(1, spec.rounds + 1):
        for cell in rounds.run(spec, number, conditions, workers):
            progress.add(cell)


def _tally(trials: list[Trial]) -> str:
    failed = sum(trial.status in FAILURES for trial in trials)
    return f"Kept {plural(len(trials), 'trial')}{f', of which {failed:,} did not finish' * bool(failed)}."


@contextmanager
def _turn(job: Job, progress: _Progress) -> Iterator[None]:
    """One job runs at a time, the oldest first, so that none disturbs another's timing."""
    job.record(progress.last)
    earlier = [other for other in folder.everything() if (other.created, other.name) < (job.created, job.name)]
    lock = filelock.FileLock(folder.folder() / "turn.lock")
    while not (job.cancelled or lock.is_locked):
        earlier = [other for other in earlier if other.status().active]
        text = f"Waiting for {earlier[0].name if earlier else 'another job'}."
        try:
            if not earlier:
                lock.acquire(timeout=1)
                break
        except filelock.Timeout:
            pass
        if text != progress.last.text:
            progress.tell("waiting", text)
        time.sleep(0.5)
    try:
        if job.cancelled:
            raise CancelledError
        yield
    finally:
        lock.release()


@contextmanager
def _signals_cancel(job: Job) -> Iterator[None]:
    """Ctrl-C, `kill` and a closed terminal do what the page's Cancel button does."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]  # nohup ignores SIGHUP
    before = {number: signal.signal(number, lambda *_: job.cancel()) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
