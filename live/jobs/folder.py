"""A job is a folder with its spec, events, worker log and result. Any process can watch or cancel it."""

import json
import re
import time
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Literal

import filelock

from ...schemas import atomic_files
from ...schemas.data_folder import home
from ...schemas.errors import InferdeckError
from ...schemas.specs.base import Spec
from ...schemas.specs.parser import parse
from ...schemas.specs.tuning import Tune
from .machines import LOCAL, Machine

State = Literal["waiting", "running", "done", "cancelled", "refused", "interrupted"]
START_TIMEOUT_S = 60  # a job's process has this long to take its lock
LOG_TAIL_BYTES = 100_000


@dataclass(frozen=True)
class Event:
    """One line of events.jsonl: a progress message, and the job's state after it."""

    state: State
    text: str
    done: int = 0  # how many of the cells have finished
    cells: int = 0  # rounds × arms × workloads
    failures: int = 0
    study: str | None = None  # set once the result is stored
    time: float = 0.0
    partial: int = 0  # how many trials lack a metric, or had requests that failed

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "running")


@dataclass(frozen=True)
class Job:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def title(self) -> str:
        """The job's name without its timestamp."""
        return re.sub(r"-\d{8}-\d{6}(-\d+)?$", "", self.name)

    @property
    def spec_file(self) -> Path:
        return self.folder / "spec.toml"

    @property
    def log_file(self) -> Path:
        return self.folder / "log.txt"

    @property
    def result_file(self) -> Path:
        return self.folder / "result.json"

    @property
    def created(self) -> float:
        return self.spec_file.stat().st_mtime

    def spec(self) -> Spec:
        return parse(self.spec_file.read_text(encoding="utf-8"))

    def machine(self) -> Machine:
        path = self.folder / "machine.json"
        return Machine.decode(path.read_bytes()) if path.exists() else LOCAL

    def tune(self) -> Tune | None:
        """What the job searches for and how far it has come, if it is a tune."""
        path = self.folder / "tune.json"
        return Tune.model_validate(json.loads(path.read_bytes())) if path.exists() else None

    def save_tune(self, tune: Tune) -> None:
        atomic_files.write_bytes(self.folder / "tune.json", json.dumps(tune.model_dump()).encode())

    def lock(self) -> filelock.BaseFileLock:
        """Return the lock that the running process holds. The system releases it when that process exits or dies."""
        return filelock.FileLock(self.folder / "lock")

    def record(self, event: Event) -> None:
        with (self.folder / "events.jsonl").open("a", encoding="utf-8") as file:
            # The newline comes first, in case a crash left the previous line incomplete.
            file.write("\n" + json.dumps(asdict(event) | {"time": time.time()}))

    def status(self) -> Event:
        """Return the latest event, or an `interrupted` one if the job is unfinished and its process is gone."""
        last = self._last_event()
        if last is None and time.time() - self.created < START_TIMEOUT_S:
            return Event("waiting", "Starting.")
        if last and (not last.active or self._is_locked()):
            return last
        last = self._last_event() or Event("waiting", "")  # the job may have finished since the first read
        text = "The job exited without recording a status. The machine may have restarted."
        return replace(last, state="interrupted", text=text) if last.active else last

    def log(self) -> str:
        """Return the end of the log, without terminal escape codes or overwritten progress lines."""
        if not self.log_file.exists():
            return ""
        with self.log_file.open("rb") as file:
            file.seek(max(0, self.log_file.stat().st_size - LOG_TAIL_BYTES))
            return re.sub(r"[^\n]*\r(?!\n)|\x1b\[[\d;]*[A-Za-z]", "", file.read().decode(errors="replace"))

    def add_to_log(self, text: str) -> None:
        with self.log_file.open("a", encoding="utf-8") as log:
            log.write(text)

    def cancel(self) -> None:
        (self.folder / "cancel").touch()

    @property
    def cancelled(self) -> bool:
        return (self.folder / "cancel").exists()

    def _last_event(self) -> Event | None:
        path = self.folder / "events.jsonl"
        for line in reversed(path.read_bytes().splitlines() if path.exists() else []):
            try:
                return Event(**json.loads(line))
            except (ValueError, TypeError):  # still being written, or cut short by a crash
                continue
        return None

    def _is_locked(self) -> bool:
        try:
            with self.lock().acquire(timeout=0):
                return False
        except filelock.Timeout:
            return True
        except OSError:  # no job can be running in a read-only folder
            return False


def jobs_folder() -> Path:
    return home() / "jobs"


def create_job(spec: Spec, machine: Machine = LOCAL, tune: Tune | None = None) -> Job:
    """Create a job folder, named after the spec and the current time, and write the spec into it."""
    stem = f"{re.sub(r'[^A-Za-z0-9_.-]+', '-', spec.name).strip('.-')[:60] or 'run'}-{datetime.now():%Y%m%d-%H%M%S}"
    try:
        jobs_folder().mkdir(parents=True, exist_ok=True)
        for attempt in count(1):
            job = Job(jobs_folder() / (stem if attempt == 1 else f"{stem}-{attempt}"))
            try:
                job.folder.mkdir()
                break
            except FileExistsError:
                continue
        (job.folder / "machine.json").write_text(machine.encode(), encoding="utf-8")
        if tune:
            job.save_tune(tune)
        job.spec_file.write_text(spec.toml(), encoding="utf-8")
    except OSError as error:
        raise InferdeckError(f"Cannot make a job folder in {jobs_folder()}: {error.strerror}.") from error
    return job


def list_jobs() -> list[Job]:
    """Return every job, newest first."""
    jobs = [Job(path.parent) for path in jobs_folder().glob("*/spec.toml")]
    return sorted(jobs, key=lambda job: (job.created, job.name), reverse=True)
