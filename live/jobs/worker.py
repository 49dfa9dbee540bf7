"""The process that does the measuring: one arm, or the check before a run. It speaks in JSON lines on stdout."""

import gc
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...schemas.specs.base import Spec
from ...schemas.specs.parser import parse
from .. import experiments
from ..engines import failures
from ..engines.transformers import remote_code


def work(spec: Spec, task: dict[str, Any]) -> Iterator[dict[str, Any]]:
    try:
        experiment = experiments.named(spec.experiment)
        if "arm" not in task:
            yield {"conditions": {arm.name: experiment.check(spec, arm) for arm in spec.arms}}
            return
        arm = next(arm for arm in spec.arms if arm.name == task["arm"])
        subject = experiment.load(spec, arm)
        yield {"loaded": True}
        for index in task["workloads"]:
            for found in experiment.measure(spec, arm, subject, spec.workloads[index]):
                yield {"note": found} if isinstance(found, str) else {"trial": asdict(found)}
            yield {"finished": index}
    except Exception as error:  # a failure is a result
        yield {
            "status": "oom" if failures.is_out_of_memory(error) else "failed",
            "cause": failures.logged(error),
        }


def main() -> None:
    task = json.loads(sys.argv[1])
    channel = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # whatever a library prints goes to the log
    threading.Thread(target=_end_with_the_runner, daemon=True).start()
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the memory meter would announce each start and stop
    remote_code.allow(task["trust_remote_code"])
    spec = parse(Path(task["spec"]).read_text(encoding="utf-8"))
    gc.disable()  # importing torch and transformers makes many objects, and little garbage
    with suppress(Exception):  # `work` reports it
        experiments.named(spec.experiment)
    gc.freeze()  # or a collection in a timed pass would walk them all
    gc.enable()
    for message in work(spec, task):
        print(json.dumps(message), file=channel, flush=True)
    sys.stdout.flush()
    os._exit(0)  # unloading torch in good order takes a second


def _end_with_the_runner() -> None:
    os.read(0, 1)  # returns when the runner's end of the pipe closes, even by `kill -9`
    if hasattr(os, "killpg"):
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


if __name__ == "__main__":
    main()
