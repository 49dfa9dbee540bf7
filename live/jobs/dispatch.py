"""Gives rounds to an executor, labels the trials that come back, and deals with rounds that are lost."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import product

from ...schemas.conditions import HOST
from ...schemas.records import Trial
from ...schemas.specs.base import Spec, SpecError
from .executors import Executor
from .folder import Job
from .machines import LOCAL
from .round_messages import LogText, Round, RoundLost, RoundRefused, RoundStarted, RoundWaiting, WorkloadResult

ATTEMPTS = 3  # for a round that is lost before it has a result


@dataclass
class _RoundState:
    round: Round
    is_remote: bool
    started: RoundStarted | None = None
    finished: set[tuple[str, int]] = field(default_factory=set)  # each arm's name, with a workload's index


def run_rounds(
    job: Job, executor: Executor, rounds: Sequence[Round], report: Callable[[str], None]
) -> Iterator[WorkloadResult]:
    """Yield one result for each round, arm and workload, with all of its trials' conditions.

    A lost round runs again only if it had no result. Otherwise its remaining trials fail: repeating the finished ones
    would count them twice, and running the rest elsewhere would leave its arms unpaired.
    """
    spec = job.spec()
    for attempt in range(1, ATTEMPTS + 1):
        states = {round_.number: _RoundState(round_, job.machine() != LOCAL) for round_ in rounds}
        lost: list[RoundLost] = []
        with closing(executor.run(rounds)) as messages:
            for message in messages:
                state = states[message.round]
                match message:
                    case RoundWaiting():
                        report(f"Round {message.round} is waiting. {message.cause}")
                    case RoundStarted():
                        state.started = message
                        if not state.round.cells:  # whoever chose them says what is running
                            report(f"Round {message.round} is running on {message.host}.")
                    case WorkloadResult():
                        yield _record(spec, state, message)
                    case LogText():
                        job.add_to_log(message.text)
                    case RoundRefused():
                        raise SpecError(message.cause)
                    case RoundLost() if state.started and (state.finished or attempt == ATTEMPTS):
                        yield from _fail_remaining(spec, state, message)
                    case RoundLost():
                        lost.append(message)
                        report(f"Round {message.round} was lost before it had a result. {message.cause}")
        if not (rounds := [states[message.round].round for message in lost]):
            return
    numbers = ", ".join(str(number) for number in sorted(message.round for message in lost))
    subject = f"round {numbers}" if len(lost) == 1 else f"rounds {numbers}"
    raise ConnectionError(f"{subject} could not start in {ATTEMPTS} attempts. {lost[-1].cause.rstrip('.')}")


def _record(spec: Spec, state: _RoundState, result: WorkloadResult) -> WorkloadResult:
    """Mark the result's workload as finished, and add the conditions that say what ran and where."""
    assert state.started
    state.finished.add((result.arm, result.workload))
    shared = {"round": str(result.round), "arm": result.arm} | spec.workloads[result.workload].conditions()
    shared |= {"seed": str(spec.seed)} | state.started.conditions[result.arm]
    # With no device, the host would split points. A load test from here is the same test from any nightly runner.
    if "device" in shared or state.is_remote:
        shared[HOST] = state.started.host
    trials = [replace(trial, conditions=shared | trial.conditions) for trial in result.trials]
    return result.model_copy(update={"trials": trials})


def _fail_remaining(spec: Spec, state: _RoundState, lost: RoundLost) -> Iterator[WorkloadResult]:
    note = f"Round {lost.round} was lost, so its remaining trials are marked as failed. {lost.cause}"
    chosen = [(cell.arm, cell.workload) for cell in state.round.cells or ()]
    for arm, workload in chosen or product((arm.name for arm in spec.arms), range(len(spec.workloads))):
        if (arm, workload) not in state.finished:
            trials = [Trial({}, "failed")]
            result = WorkloadResult(round=lost.round, arm=arm, workload=workload, trials=trials, notes=[note])
            yield _record(spec, state, result)
