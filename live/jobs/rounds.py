"""Runs one round: every arm on every workload, each arm in a fresh process. Rounds do not depend on each other."""

import time
from collections.abc import Iterator
from dataclasses import replace

from ...schemas.conditions import describe, format_value
from ...schemas.records import Trial, TrialCaveat
from ...schemas.specs.base import Arm, Spec, SpecError
from .messages import (
    OUT_OF_TIME,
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
from .round_messages import Conditions, Round, WorkloadResult
from .worker_processes import Workers


def check_spec(workers: Workers, arms: list[str] | None = None) -> dict[str, Conditions]:
    """Have a worker check the spec and download its models. Return each arm's conditions, by arm name."""
    match list(workers.run(CheckSpec(arms=arms), "Checking")):
        case [SpecChecked(conditions=conditions), *_]:
            return conditions
        case [Failed(cause=cause), *_]:
            raise SpecError(cause)
        case [*_, Exited() as exited]:
            raise SpecError(f"The check did not finish. {exited.describe()} The job's log may say more.")
    raise AssertionError("A worker's last reply is always Exited.")


def run_round(spec: Spec, round_: Round, workers: Workers, stopped_arms: set[str]) -> Iterator[WorkloadResult]:
    """Run a round. Even rounds reverse the arms, so that a drift in the machine's speed favours none.

    An arm in `stopped_arms` fails without running. An arm whose server hangs is added to them.
    """
    if round_.cells is None:
        tasks = [RunArm(arm=arm.name, workloads=list(range(len(spec.workloads)))) for arm in spec.arms]
    else:
        tasks = [RunArm(arm=cell.arm, workloads=[cell.workload], is_cell=True) for cell in round_.cells]
    deadline = None if round_.seconds is None else time.monotonic() + round_.seconds
    for task in tasks if round_.number % 2 else reversed(tasks):
        start = time.monotonic()
        for result in _run_arm(spec, round_.number, task, deadline, workers, stopped_arms):
            yield result.model_copy(update={"seconds": time.monotonic() - start})
            start = time.monotonic()


def _run_arm(
    spec: Spec, number: int, task: RunArm, deadline: float | None, workers: Workers, stopped_arms: set[str]
) -> Iterator[WorkloadResult]:
    """Yield a result for each of the task's workloads.

    A worker exits after a failure, since its state is then unknown. A new worker takes the remaining workloads, unless
    the failure happened while loading, which fails them all. If only a setting failed, the new worker turns it off and
    starts with the same workload.
    """
    arm = next(arm for arm in spec.arms if arm.name == task.arm)
    remaining = list(task.workloads)
    failed_settings: list[SettingFailed] = []

    def result(index: int, trials: list[Trial], notes: list[str], command: str | None = None) -> WorkloadResult:
        trials, notes = _mark_failed_settings(arm, failed_settings, trials, notes)
        return WorkloadResult(round=number, arm=arm.name, workload=index, trials=trials, notes=notes, command=command)

    while remaining and arm.name not in stopped_arms:
        loaded = False
        failure: Failed | SettingFailed | None = None
        trials: list[Trial] = []
        notes: list[str] = []
        seconds = None if deadline is None else deadline - time.monotonic()
        changes = {"workloads": list(remaining), "settings_off": [failed.setting for failed in failed_settings]}
        for reply in workers.run(task.model_copy(update=changes | {"seconds": seconds}), f"Round {number}, {arm.name}"):
            match reply:
                case ArmLoaded():
                    loaded = True
                case TrialMeasured():
                    trials.append(reply.trial)
                case Note():
                    notes.append(reply.text)
                case WorkloadFinished():
                    remaining.remove(reply.workload)
                    yield result(reply.workload, trials, notes, reply.command)
                    trials, notes = [], []
                case Failed() | SettingFailed():
                    failure = reply
                case Exited() if failure is None and deadline and reply.returncode == OUT_OF_TIME:
                    yield from (result(index, [], []) for index in remaining)
                    return
                case Exited() if failure is None:
                    failure = Failed(status="failed", cause=reply.describe())
        assert failure  # the last reply is always Exited
        if isinstance(failure, SettingFailed):
            failed_settings.append(failure)
            continue
        if failure.stops_arm:
            stopped_arms.add(arm.name)
        outcome = "ran out of memory" if failure.status == "oom" else "failed"
        trials.append(Trial({}, failure.status))
        for index in remaining[:1] if loaded else list(remaining):
            remaining.remove(index)
            if loaded:
                note = f"{describe({'arm': arm.name} | spec.workloads[index].conditions())} {outcome}."
            else:
                note = f"{describe({'arm': arm.name})} {outcome} while loading."
            yield result(index, trials, [*notes, f"{note} {failure.cause}"])
    for index in remaining:
        note = f"{arm.name} was stopped, so its remaining trials are marked as failed."
        yield result(index, [Trial({}, "failed")], [note])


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
