"""Records a running job's events and results, and estimates the time that is left."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from itertools import product
from statistics import fmean

from ...schemas import atomic_files
from ...schemas.conditions import DATE, describe
from ...schemas.records import FAILURES, Reading, Trial
from ...schemas.result_file import as_document
from ...schemas.specs.base import Spec
from ...schemas.units import plural
from .folder import Event, Job, State
from .round_messages import WorkloadResult


class TimeEstimate:
    """Expects each arm to take as long on a workload as it has before, or else as long as the other arms have."""

    def __init__(self, spec: Spec) -> None:
        self._rounds = spec.rounds
        self._cells = list(product((arm.name for arm in spec.arms), range(len(spec.workloads))))
        self._seconds: dict[tuple[str, int], list[float]] = {}

    def add(self, arm: str, workload: int, seconds: float) -> None:
        self._seconds.setdefault((arm, workload), []).append(seconds)

    def seconds_left(self) -> float:
        means = {cell: fmean(seconds) for cell, seconds in self._seconds.items()}
        by_workload = defaultdict(list)
        for (_, workload), mean in means.items():
            by_workload[workload].append(mean)
        workload_means = {workload: fmean(arm_means) for workload, arm_means in by_workload.items()}
        overall_mean = fmean(means.values())
        return sum(
            (self._rounds - len(self._seconds.get((arm, workload), ())))
            * means.get((arm, workload), workload_means.get(workload, overall_mean))
            for arm, workload in self._cells
        )


def describe_time_left(seconds: float) -> str:
    """Round up, and coarsely, since it is an estimate."""
    if seconds <= 90:
        return f"About {max(1, math.ceil(seconds / 5)) * 5} s left."
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    return f"About {hours} h {minutes} min left." if hours else f"About {minutes} min left."


class Progress:
    """Records the job's events, and rewrites its result file atomically after each workload."""

    def __init__(self, job: Job, spec: Spec, echo: Callable[[str], None]) -> None:
        self.job = job
        self.spec = spec
        self.last = Event("waiting", "", cells=spec.workload_runs)
        self.echo = echo
        self.trials: list[Trial] = []
        self.notes: dict[str, None] = {}  # an ordered set
        self._of_job = {"run": job.name, DATE: f"{datetime.fromtimestamp(job.created, UTC):%Y-%m-%dT%H:%M:%SZ}"}
        self._estimate = TimeEstimate(spec)
        self._updated_at = time.monotonic()

    def update(self, state: State, text: str) -> None:
        self._updated_at = time.monotonic()
        self.last = replace(self.last, state=state, text=text)
        self.job.record(self.last)
        self.echo(text)

    def keep(self, result: WorkloadResult) -> list[str]:
        """Save the result and count it, without an event. Return those of its notes that are new."""
        self.trials += [replace(trial, conditions=trial.conditions | self._of_job) for trial in result.trials]
        new_notes = [note for note in result.notes if note not in self.notes]
        self.notes |= dict.fromkeys(new_notes)
        self._write_result()
        self.last = replace(
            self.last,
            done=self.last.done + 1,
            failures=sum(trial.status in FAILURES for trial in self.trials),
            partial=sum(trial.status == "partial" for trial in self.trials),
        )
        return new_notes

    def add(self, result: WorkloadResult) -> None:
        new_notes = self.keep(result)
        self._estimate.add(result.arm, result.workload, time.monotonic() - self._updated_at)
        statuses = ", ".join(dict.fromkeys(trial.status for trial in result.trials))
        cell = {"round": str(result.round), "arm": result.arm} | self.spec.workloads[result.workload].conditions()
        text = f"[{self.last.done}/{self.last.cells}] {describe(cell)}: {statuses}"
        if self.last.done < self.last.cells:
            text += f". {describe_time_left(self._estimate.seconds_left())}"
        self.update("running", text)
        for note in new_notes:
            self.echo(f"Note: {note}")

    def summary(self) -> str:
        """Say how many trials were kept, and what went wrong in them."""
        problems = []
        if self.last.failures:
            problems.append(f"{self.last.failures:,} did not finish")
        if self.last.partial:
            problems.append(f"{self.last.partial:,} {'is' if self.last.partial == 1 else 'are'} partial")
        kept = f"Kept {plural(len(self.trials), 'trial')}"
        summary = f"{kept}, of which {' and '.join(problems)}." if problems else f"{kept}."
        measurements = (measurement for trial in self.trials for measurement in trial.measurements)
        if error_rate := max((item.value for item in measurements if item.metric == "error_rate"), default=0):
            summary += f" Up to {error_rate * 100:.3g}% of a trial's requests failed."
        return summary

    def _write_result(self) -> None:
        document = as_document(Reading("inferdeck", 1, self.trials, list(self.notes)))
        document["spec"] = self.job.spec_file.read_text("utf-8")
        atomic_files.write_bytes(self.job.result_file, json.dumps(document).encode())
