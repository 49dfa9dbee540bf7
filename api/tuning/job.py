"""Runs a tune's job: skips what cannot fit, then measures whatever the search asks for, until it is done."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count

from ...analysis.derived import perplexity
from ...analysis.optimize.pick import Outcome, Pick
from ...analysis.tuning.ranking import Results
from ...analysis.tuning.search import Inference, Search, Status, Step
from ...live.fit.messages import Target
from ...live.jobs import dispatch, runner
from ...live.jobs.executors import Executor
from ...live.jobs.folder import Event, Job
from ...live.jobs.progress import Progress, describe_time_left
from ...live.jobs.round_messages import Cell, Round, WorkloadResult
from ...live.tuning import estimates
from ...schemas.errors import ViewError
from ...schemas.metrics import metric
from ...schemas.records import FAILURES
from ...schemas.specs.base import SpecError
from ...schemas.units import display_unit, format_number, plural
from ..studies import Catalog, preview_job
from . import candidates
from .plan import question_of


def run(job: Job, echo: Callable[[str], None], study: str | None = None, *, trust_remote_code: bool = False) -> Event:
    """Run the search, store whatever it measured as a study, and return the job's last event."""

    def measure(executor: Executor, progress: Progress) -> None:
        _Tuner(executor, progress).run()

    store = partial(Catalog().add_job, job, study)
    return runner.execute(job, echo, measure, store=store, trust_remote_code=trust_remote_code)


class _Tuner:
    def __init__(self, executor: Executor, progress: Progress) -> None:
        tune = progress.job.tune()
        assert tune
        self._tune = tune
        self._job = progress.job
        self._executor = executor
        self._progress = progress
        self._report = partial(progress.update, "running")
        self._question = question_of(tune)
        self._entries = candidates.configurations(progress.spec)
        self._too_large = self._ruled_out_by_estimates()
        kept = [entry.as_candidate() for name, entry in self._entries.items() if name not in self._too_large]
        self._search = Search(self._question, kept, tune.budget)
        self._results: Results = {}
        self._start: float | None = None  # of the first measurement, so that the download costs no budget

    def run(self) -> None:
        self._save()
        self._report(f"Checking the model and downloading it, for {plural(len(self._search.candidates), 'candidate')}.")
        for number in count(1):
            if not (step := self._search.next_step(self._results, self._seconds_left)):
                break
            try:
                self._run_step(step, number)
            except SpecError as error:
                self._refuse(step, error)
            self._save()
        if self._tune.refused and not self._search.candidates:
            raise SpecError(next(iter(self._tune.refused.values())))

    @property
    def _seconds_left(self) -> float:
        return self._tune.budget - (time.monotonic() - self._start if self._start else 0)

    def _run_step(self, step: Step, number: int) -> None:
        chosen = [self._entries[name] for name in step.candidates]
        names = {Cell(arm=entry.arm.name, workload=entry.workload_index): entry.name for entry in chosen}
        if step.confirms:
            earlier = self._tune.confirmation_rounds if step.candidates == self._tune.finalists else []
            self._tune.finalists, self._tune.confirmation_rounds = step.candidates, [*earlier, number]
            self._save()
        round_ = Round(number=number, cells=list(names), seconds=step.seconds)
        for result in dispatch.run_rounds(self._job, self._executor, [round_], self._report):
            self._record(names[Cell(arm=result.arm, workload=result.workload)], result, step)

    def _refuse(self, step: Step, error: SpecError) -> None:
        """Skip the arm that the machine refused. If that is the plainest of all, the model itself is at fault."""
        is_plainest = self._tune.space and not (self._search.measurements or self._tune.refused)
        if is_plainest or step.confirms or step.candidates[0] in self._results:
            raise error
        arm = self._entries[step.candidates[0]].arm
        for name in [name for name in self._search.candidates if self._entries[name].arm == arm]:
            self._search.drop(name)
            self._tune.refused[name] = str(error)
        self._report(f"Skipping {arm.name}. {error}")

    def _record(self, name: str, result: WorkloadResult, step: Step) -> None:
        self._start = self._start or time.monotonic() - result.seconds
        status = _status(result)
        self._search.record(name, status, result.seconds)
        if result.command:
            self._tune.commands[name] = result.command
        if status == "out of time":
            self._tune.stopped.append(name)
            outcome = f"stopped after {result.seconds:.0f} s"
        elif status == "finished":
            self._progress.keep(result)
            outcome = self._judge(name, result)
        else:
            self._progress.keep(result)
            outcome = self._tune.failed[name] = result.notes[-1] if result.notes else "Its requests failed."
        self._save()
        done, left = self._progress.last.done, self._seconds_left
        self._progress.last = replace(
            self._progress.last, cells=done + self._search.measurements_left(self._results, left)
        )
        stage = "Confirming " if step.confirms else ""
        at_most = describe_time_left(left).replace("About", "At most")
        self._report(f"[{self._search.measurements}] {stage}{name}: {outcome.rstrip('.')}. {at_most}")

    def _judge(self, name: str, result: WorkloadResult) -> str:
        """Pick again, and say how this candidate stands."""
        tables = candidates.with_question(preview_job(self._job, None)[0], self._question)
        try:
            pick = candidates.pick(tables, self._question, self._entries)
        except ViewError as error:
            if all(trial.status == "ok" for trial in result.trials):  # so no other candidate will have the metric
                raise ViewError(" ".join([str(error), *result.notes])) from None
            return str(error)
        self._results = candidates.results(pick, self._question, self._entries)
        return _standing(pick, self._entries[name])

    def _save(self) -> None:
        inferred = self._search.ruled_out(self._results)
        self._tune.skipped = self._too_large | {name: _explain(inference) for name, inference in inferred.items()}
        self._job.save_tune(self._tune)

    def _ruled_out_by_estimates(self) -> dict[str, str]:
        """Why each of these candidates must fail, the nearest miss first.

        Two are measured though they break a limit: the reference of a perplexity change, and the nearest miss of all.
        """
        misses, too_large = {}, set()
        for name, bounds in self._least_memory().items():
            if excesses := list(self._excesses(bounds)):
                misses[name] = max(excesses)
                if any(is_of_device for _, is_of_device, _ in excesses):
                    too_large.add(name)
        runnable = [name for name in self._entries if name not in too_large]
        kept = runnable[:1] if any(text.startswith(perplexity.NAME) for text in self._question.metrics) else []
        if runnable and len(misses) == len(self._entries):
            kept.append(min(runnable, key=misses.__getitem__))
        return {name: misses[name][-1] for name in sorted(misses, key=misses.__getitem__) if name not in kept}

    @property
    def _target(self) -> Target | None:
        device = self._tune.device or ""
        return "cuda" if device.startswith("cuda") else "cpu" if device == "cpu" else None

    def _least_memory(self) -> dict[str, dict[str, float]]:
        has_limit = any(metric(limit.name).family == "memory" for limit in self._question.limits)
        if not self._target or not (has_limit or self._tune.capacity):
            return {}
        self._report(f"Estimating the memory of {plural(len(self._entries), 'candidate')}.")
        pairs = {name: (entry.arm, entry.workload) for name, entry in self._entries.items()}
        spec, capacity = self._progress.spec, self._tune.capacity
        try:
            if capacity and not has_limit and self._tune.space:  # then the first arm is the largest
                largest = list(pairs)[len(spec.workloads) - 1]
                bounds, _ = estimates.least_memory(spec, {largest: pairs[largest]}, self._target)
                if bounds and max(bounds[largest].values()) < capacity:
                    return {}
            bounds, causes = estimates.least_memory(spec, pairs, self._target)
        except SpecError as error:
            bounds, causes = {}, [str(error)]
        if causes and not bounds:
            self._tune.notes.append(f"Memory could not be estimated, so no estimate skipped a candidate. {causes[0]}")
        return bounds

    def _excesses(self, bounds: dict[str, float]) -> Iterator[tuple[float, bool, str]]:
        """For the device and each limit that is exceeded: by what factor, whether it is the device, and a sentence."""
        assert self._target
        whole, capacity = estimates.WHOLE_PROCESS[self._target], self._tune.capacity
        if capacity and bounds[whole] > capacity:
            reason = f"{_estimate(whole, bounds[whole])}, and the device has {_size(capacity)}."
            yield bounds[whole] / capacity, True, reason
        for limit in self._question.limits:
            least = bounds.get(limit.name)
            if least and limit.is_ceiling and not limit.allows(least):
                reason = f"{_estimate(limit.name, least)}, which breaks the limit of {limit.quantity}."
                yield 1 - limit.relative_headroom(least), False, reason


def _status(result: WorkloadResult) -> Status:
    statuses = {trial.status for trial in result.trials}
    if not statuses:
        return "out of time"
    return "oom" if "oom" in statuses else "failed" if statuses.intersection(FAILURES) else "finished"


def _standing(pick: Pick, entry: candidates.Configuration) -> str:
    point = next((point for point in pick.ranked if entry.matches(point.shared)), None)
    if not point or (value := point.get(pick.goal)) is None:
        return f"{pick.goal.label} was not measured"
    if pick.winner and pick.winner.index == point.index:
        return f"{pick.goal.format(value)}, the best so far"
    candidate = pick.candidate(point)
    reasons = [] if candidate.outcome == Outcome.PASSES else candidate.reasons[:1]
    return ". ".join([pick.goal.format(value), *reasons])


def _explain(inference: Inference) -> str:
    if not inference.limit:
        return f"{inference.measured} ran out of memory, and this load is heavier."
    return f"{inference.measured} breaks {inference.limit.label}, and this load cannot mend that."


def _estimate(name: str, least: float) -> str:
    return f"Estimated, not measured: {metric(name).label} is at least {_size(least)}"


def _size(size: float) -> str:
    unit, divisor = display_unit("bytes", [size])
    return f"{format_number(size / divisor)} {unit}"
