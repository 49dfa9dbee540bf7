"""The worker process: it reads a request from stdin, checks a spec or measures one arm, and replies on stdout.

Asked to fork, it runs the task in a fork of itself and then takes the next request, so that it imports only once.
"""

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import NoReturn, TextIO

from ...schemas.specs.base import Spec
from ...schemas.specs.parser import parse
from .. import experiments
from ..engines import failures
from ..engines.openai.errors import ServerHungError
from ..engines.transformers import remote_code
from . import forking
from .messages import (
    OUT_OF_TIME,
    ArmLoaded,
    CheckSpec,
    Exited,
    Failed,
    Note,
    Reply,
    Request,
    RunArm,
    SettingFailed,
    SpecChecked,
    Task,
    TrialMeasured,
    WorkloadFinished,
)


def run_task(spec: Spec, task: Task) -> Iterator[Reply]:
    try:
        experiment = experiments.import_experiment(spec.experiment)
        if isinstance(task, CheckSpec):
            arms = [arm for arm in spec.arms if task.arms is None or arm.name in task.arms]
            yield SpecChecked(conditions={arm.name: experiment.check(spec, arm) for arm in arms})
        else:
            yield from _run_arm(experiment, spec, task)
    except Exception as error:  # the runner records it as a failed trial
        yield Failed(
            status="oom" if failures.is_out_of_memory(error) else "failed",
            cause=failures.log_and_summarize(error),
            stops_arm=isinstance(error, ServerHungError),
        )


def _run_arm(experiment: experiments.Experiment, spec: Spec, task: RunArm) -> Iterator[Reply]:
    arm = next(arm for arm in spec.arms if arm.name == task.arm)
    arm = arm.model_copy(update=dict.fromkeys(task.settings_off, False))
    workloads = {index: spec.workloads[index] for index in task.workloads}
    if task.is_cell:
        spec = spec.model_copy(update={"workloads": list(workloads.values())})
    command_line = getattr(experiment, "command_line", None) if task.is_cell else None
    try:
        loaded = experiment.load(spec, arm)
        yield ArmLoaded()
        for index, workload in workloads.items():
            for result in experiment.measure(spec, arm, loaded, workload):
                yield Note(text=result) if isinstance(result, str) else TrialMeasured(trial=result)
            yield WorkloadFinished(workload=index, command=command_line and command_line(spec, arm, workload))
    except failures.SettingFailedError as error:
        if getattr(arm, error.setting, None) is not True:  # running it again would change nothing
            raise
        traceback.print_exception(error)
        yield SettingFailed(setting=error.setting, cause=error.cause)


def main() -> None:
    requests: SimpleQueue[bytes] = SimpleQueue()
    forker = forking.Forker()
    threading.Thread(target=_read_requests, args=(os.dup(0), requests, forker), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # so that no library can consume a request
    channel = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # whatever a library prints goes to the log
    sys.stdout = sys.stderr  # which is written line by line
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # otherwise torch's profiler logs each start and stop
    request = Request.decode(requests.get())
    remote_code.allow(request.trust_remote_code)
    spec = parse(Path(request.spec_file).read_text(encoding="utf-8"))
    import_libraries(spec)
    while request.fork:
        returncode = forker.run(partial(_reply_and_exit, spec, request.task, channel))
        if returncode is None:  # this process is still fresh, so it can be the worker
            print("A forked worker did not start, so each worker now imports its own libraries.", flush=True)
            break
        # The newline comes first, in case the fork was killed halfway through a reply.
        print(f"\n{Exited(returncode=returncode).encode()}", file=channel, flush=True)
        request = Request.decode(requests.get())
    _reply_and_exit(spec, request.task, channel)


def import_libraries(spec: Spec) -> None:
    """Import what the experiment needs. This must not start CUDA, or no fork could use it."""
    gc.disable()  # importing torch and transformers makes many objects, and little garbage
    with suppress(Exception):  # `run_task` reports a failed import
        experiments.import_experiment(spec.experiment)
        if spec.needs_torch:
            forking.preload()
    gc.freeze()  # otherwise a collection during a timed pass would scan all of those objects
    gc.enable()


def _reply_and_exit(spec: Spec, task: Task, channel: TextIO) -> NoReturn:
    if isinstance(task, RunArm) and task.seconds is not None:
        threading.Timer(task.seconds, os._exit, [OUT_OF_TIME]).start()
    for reply in run_task(spec, task):
        print(reply.encode(), file=channel, flush=True)
    sys.stdout.flush()
    os._exit(0)  # a normal exit spends a second unloading torch


def _read_requests(descriptor: int, requests: SimpleQueue[bytes], forker: forking.Forker) -> None:
    """Queue the runner's requests. When its end of the pipe closes, even by `kill -9`, kill every process."""
    for line in os.fdopen(descriptor, "rb"):
        requests.put(line)
    forker.kill()
    if hasattr(os, "killpg"):
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


if __name__ == "__main__":
    main()
