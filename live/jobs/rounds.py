"""Runs one round: every arm on every workload, each arm in a fresh process. Rounds do not depend on each other."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ...schemas.conditions import describe
from ...schemas.records import Trial
from ...schemas.specs.base import Arm, Spec, SpecError
from .local_executor import LocalExecutor
from .messages import ArmLoaded, CheckSpec, Exited, Failed, Note, RunArm, SpecChecked, TrialMeasured, WorkloadFinished

Conditions = dict[str, str]


@dataclass(frozen=True)
class WorkloadResult:
    """The trials and notes of one arm on one workload in one round."""

    conditions: Conditions  # those that name the round, the arm and the workload
    trials: list[Trial]
    notes: list[str]


def check_spec(executor: LocalExecutor) -> dict[str, Conditions]:
    """Have a worker check the spec and download its models. Return each arm's conditions, by arm name."""
    match list(executor.run(CheckSpec(), "Checking")):
        case [SpecChecked(conditions=conditions), *_]:
            return conditions
        case [Failed(cause=cause), *_]:
            raise SpecError(cause)
        case [*_, Exited() as exited]:
            raise SpecError(f"The check did not finish. {exited.describe()} See {executor.job.log_file}.")
    raise AssertionError("An executor's last reply is always Exited.")


def run(
    spec: Spec, number: int, arm_conditions: Mapping[str, Conditions], executor: LocalExecutor
) -> Iterator[WorkloadResult]:
    """Run round `number`. Even rounds reverse the arms, so that a drift in the machine's speed favours none."""
    for arm in spec.arms if number % 2 else reversed(spec.arms):
        for index, trials, notes in _run_arm(spec, arm, executor, f"Round {number}, {arm.name}"):
            conditions = {"round": str(number), "arm": arm.name} | spec.workloads[index].conditions()
            shared = conditions | {"seed": str(spec.seed)} | arm_conditions[arm.name]
            trials = [replace(trial, conditions=shared | trial.conditions) for trial in trials]
            yield WorkloadResult(conditions, trials, notes)


def _run_arm(
    spec: Spec, arm: Arm, executor: LocalExecutor, log_heading: str
) -> Iterator[tuple[int, list[Trial], list[str]]]:
    """Yield each workload's index, trials and notes.

    A worker exits after a failure, since its state is then unknown. A new worker takes the remaining workloads, unless
    the failure happened while loading, which fails them all.
    """
    remaining = list(range(len(spec.workloads)))
    while remaining:
        loaded = False
        failure: Failed | None = None
        trials: list[Trial] = []
        notes: list[str] = []
        for reply in executor.run(RunArm(arm=arm.name, workloads=remaining), log_heading):
            match reply:
                case ArmLoaded():
                    loaded = True
                case TrialMeasured():
                    trials.append(reply.trial)
                case Note():
                    notes.append(reply.text)
                case WorkloadFinished():
                    remaining.remove(reply.workload)
                    yield reply.workload, trials, notes
                    trials, notes = [], []
                case Failed():
                    failure = reply
                case Exited() if failure is None:
                    failure = Failed(status="failed", cause=reply.describe())
        assert failure  # the last reply is always Exited
        outcome = "ran out of memory" if failure.status == "oom" else "failed"
        for index in remaining[:1] if loaded else list(remaining):
            remaining.remove(index)
            if loaded:
                note = f"{describe({'arm': arm.name} | spec.workloads[index].conditions())} {outcome}."
            else:
                note = f"{describe({'arm': arm.name})} {outcome} while loading."
            yield index, [*trials, Trial({}, failure.status)], [*notes, f"{note} {failure.cause}"]
