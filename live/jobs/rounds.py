"""Runs one round: every arm on every workload, each arm in a fresh process. Rounds do not depend on each other."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ...schemas.conditions import describe, format_value
from ...schemas.records import Trial, TrialCaveat
from ...schemas.specs.base import Arm, Spec, SpecError
from .local_executor import LocalExecutor
from .messages import (
    ArmLoaded,
    CheckSpec,
    Exited,
    Failed,
    Note,
    RunArm,
    SettingFailed,
    SpecChecked,
    TrialMeasured,
    WorkloadFinished,
)

Conditions = dict[str, str]


@dataclass(frozen=True)
class WorkloadResult:
    """The trials and notes of one arm on one workload in one round."""

    conditions: Conditions  # those that name the round, the arm and the workload
    workload: int  # its index in the spec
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
            yield WorkloadResult(conditions, index, trials, notes)


def _run_arm(
    spec: Spec, arm: Arm, executor: LocalExecutor, log_heading: str
) -> Iterator[tuple[int, list[Trial], list[str]]]:
    """Yield each workload's index, trials and notes.

    A worker exits after a failure, since its state is then unknown. A new worker takes the remaining workloads, unless
    the failure happened while loading, which fails them all. If only a setting failed, the new worker turns it off and
    starts with the same workload.
    """
    remaining = list(range(len(spec.workloads)))
    failed_settings: list[SettingFailed] = []
    while remaining:
        loaded = False
        failure: Failed | SettingFailed | None = None
        trials: list[Trial] = []
        notes: list[str] = []
        task = RunArm(arm=arm.name, workloads=remaining, settings_off=[failed.setting for failed in failed_settings])
        for reply in executor.run(task, log_heading):
            match reply:
                case ArmLoaded():
                    loaded = True
                case TrialMeasured():
                    trials.append(reply.trial)
                case Note():
                    notes.append(reply.text)
                case WorkloadFinished():
                    remaining.remove(reply.workload)
                    yield reply.workload, *_mark_failed_settings(arm, failed_settings, trials, notes)
                    trials, notes = [], []
                case Failed() | SettingFailed():
                    failure = reply
                case Exited() if failure is None:
                    failure = Failed(status="failed", cause=reply.describe())
        assert failure  # the last reply is always Exited
        if isinstance(failure, SettingFailed):
            failed_settings.append(failure)
            continue
        outcome = "ran out of memory" if failure.status == "oom" else "failed"
        trials.append(Trial({}, failure.status))
        for index in remaining[:1] if loaded else list(remaining):
            remaining.remove(index)
            if loaded:
                note = f"{describe({'arm': arm.name} | spec.workloads[index].conditions())} {outcome}."
            else:
                note = f"{describe({'arm': arm.name})} {outcome} while loading."
            yield index, *_mark_failed_settings(arm, failed_settings, trials, [*notes, f"{note} {failure.cause}"])


def _mark_failed_settings(
    arm: Arm, failed_settings: list[SettingFailed], trials: list[Trial], notes: list[str]
) -> tuple[list[Trial], list[str]]:
    """Give the trials the condition that they really ran under, and say why in a caveat and a note."""
    conditions = {failed.setting: format_value(False) for failed in failed_settings}
    caveats = [
        TrialCaveat(
            "setting failed",
            f"{arm.name} could not run with {failed.setting}, so it ran without it. {failed.cause}",
            f"Read these values as those of {failed.setting} = false. The job's log has the error.",
        )
        for failed in failed_settings
    ]
    trials = [
        replace(trial, conditions=trial.conditions | conditions, caveats=trial.caveats + caveats) for trial in trials
    ]
    return trials, [caveat.finding for caveat in caveats] + notes
