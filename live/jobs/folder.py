"""A job is a folder: its spec, its events, its workers' log and its result. Any process can watch or cancel it."""

import json
import re
import time
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Literal

import filelock

from ...schemas.errors import InferdeckError
from ...schemas.home import home
from ...schemas.specs.base import Spec
from ...schemas.specs.parser import parse

State = Literal["waiting", "running", "done", "cancelled", "refused", "interrupted"]
START_S = 60  # a job's process has this long to take its lock
LOG_TAIL = 100_000


@dataclass(frozen=True)
class Event:
    """What just happened, and where the job stands after it."""

    state: State
    text: str
    done: int = 0  # cells: one arm on one workload in one round
    cells: int = 0
    failures: int = 0
    study: str | None = None  # once the result is stored
    time: float = 0.0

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
        """The name without its time."""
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

    def lock(self) -> filelock.BaseFileLock:
        """Held by the process that runs the job. The system frees it when that process ends, however it ends."""
        return filelock.FileLock(self.folder / "lock")

    def record(self, event: Event) -> None:
        with (self.folder / "events.jsonl").open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps(asdict(event) | {"time": time.time()}))  # even after a line cut short

    def status(self) -> Event:
        last = self._last_event()
        if last is None and time.time() - self.created < START_S:
            return Event("waiting", "Starting.")
        if last and (not last.active or self._has_a_process()):
            return last
        last = self._last_event() or Event("waiting", "")  # it may have ended since the first look
        text = "Its process ended without a word, as when the machine restarts."
        return Event("interrupted", text, last.done, last.cells, last.failures) if last.active else last

    def log(self) -> str:
        """The end of the log."""
        if not self.log_file.exists():
            return ""
        with self.log_file.open("rb") as file:
            file.seek(max(0, self.log_file.stat().st_size - LOG_TAIL))
            return re.sub(r"[^\n]*\r(?!\n)|\x1b\[[\d;]*[A-Za-z]", "", file.read().decode(errors="replace"))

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

    def _has_a_process(self) -> bool:
        try:
            with self.lock().acquire(timeout=0):
                return False
        except filelock.Timeout:
            return True
        except OSError:  # nothing can run in a folder that takes no writes
            return False


def folder() -> Path:
    return home() / "jobs"


def create(spec: Spec) -> Job:
    stem = f"{re.sub(r'[^A-Za-z0-9_.-]+', '-', spec.name).strip('.-')[:60] or 'run'}-{datetime.now():%Y%m%d-%H%M%S}"
    try:
        folder().mkdir(parents=True, exist_ok=True)
        for attempt in count(1):
            job = Job(folder() / (stem if attempt == 1 else f"{stem}-{attempt}"))
            try:
                job.folder.mkdir()
                break
            except FileExistsError:
                continue
        job.spec_file.write_text(spec.toml(), encoding="utf-8")
    except OSError as error:
        raise InferdeckError(f"Cannot make a job folder in {folder()}: {error.strerror}.") from error
    return job


def everything() -> list[Job]:
    """Newest first."""
    jobs = [Job(path.parent) for path in folder().glob("*/spec.toml")]
    return sorted(jobs, key=lambda job: (job.created, job.name), reverse=True)
