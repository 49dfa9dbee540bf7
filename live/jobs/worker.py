"""The worker process: it checks a spec or measures one arm, and writes its replies to stdout."""

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ...schemas.specs.base import Spec
from ...schemas.specs.parser import parse
from .. import experiments
from ..engines import failures
from ..engines.transformers import remote_code
from .messages import (
    ArmLoaded,
    CheckSpec,
    Failed,
    Note,
    Reply,
    RunArm,
    SettingFailed,
    SpecChecked,
    Task,
    TrialMeasured,
    WorkloadFinished,
    decode_request,
)


def run_task(spec: Spec, task: Task) -> Iterator[Reply]:
    try:
        experiment = experiments.import_experiment(spec.experiment)
        if isinstance(task, CheckSpec):
            yield SpecChecked(conditions={arm.name: experiment.check(spec, arm) for arm in spec.arms})
        else:
            yield from _run_arm(experiment, spec, task)
    except Exception as error:  # the runner records it as a failed trial
        yield Failed(
            status="oom" if failures.is_out_of_memory(error) else "failed", cause=failures.log_and_summarize(error)
        )


def _run_arm(experiment: experiments.Experiment, spec: Spec, task: RunArm) -> Iterator[Reply]:
    arm = next(arm for arm in spec.arms if arm.name == task.arm)
    arm = arm.model_copy(update=dict.fromkeys(task.settings_off, False))
    try:
        loaded = experiment.load(spec, arm)
        yield ArmLoaded()
        for index in task.workloads:
            for result in experiment.measure(spec, arm, loaded, spec.workloads[index]):
                yield Note(text=result) if isinstance(result, str) else TrialMeasured(trial=result)
            yield WorkloadFinished(workload=index)
    except failures.SettingFailedError as error:
        if getattr(arm, error.setting, None) is not True:  # running it again would change nothing
            raise
        traceback.print_exception(error)
        yield SettingFailed(setting=error.setting, cause=error.cause)


def main() -> None:
    request = decode_request(sys.argv[1])
    channel = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # whatever a library prints goes to the log
    threading.Thread(target=_exit_when_runner_dies, daemon=True).start()
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # otherwise torch's profiler logs each start and stop
    remote_code.allow(request.trust_remote_code)
    spec = parse(Path(request.spec_file).read_text(encoding="utf-8"))
    gc.disable()  # importing torch and transformers makes many objects, and little garbage
    with suppress(Exception):  # `run_task` reports a failed import
        experiments.import_experiment(spec.experiment)
    gc.freeze()  # otherwise a collection during a timed pass would scan all of those objects
    gc.enable()
    for reply in run_task(spec, request.task):
        print(reply.encode(), file=channel, flush=True)
    sys.stdout.flush()
    os._exit(0)  # a normal exit spends a second unloading torch


def _exit_when_runner_dies() -> None:
    os.read(0, 1)  # returns when the runner's end of the pipe closes, even by `kill -9`
    if hasattr(os, "killpg"):
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


if __name__ == "__main__":
    main()
