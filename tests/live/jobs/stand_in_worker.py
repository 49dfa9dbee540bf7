"""The real worker, running a fake experiment that needs no torch. An arm's name selects its behaviour."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from inferdeck.live import experiments
from inferdeck.live.engines.failures import SettingFailedError
from inferdeck.live.jobs import worker
from inferdeck.live.meters.records import measured
from inferdeck.schemas.records import Trial


def load(spec, arm):
    print("noise on stdout")
    if arm.name == "too big":
        raise MemoryError
    if (arm.name == "compile fails in load" and arm.compile) or arm.name == "always fails":
        raise SettingFailedError("compile", "There is no compiler.")


def measure(spec, arm, loaded, workload):
    if workload.prompt_len == 2 and arm.name == "compile fails" and arm.compile:
        yield Trial({"discarded": "true"})
        raise SettingFailedError("compile", "Its tokens differ.")
    if workload.prompt_len == 2 and arm.name == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if workload.prompt_len == 2 and arm.name == "hangs":
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
        Path(os.environ["INFERDECK_HOME"], "pids").write_text(f"{os.getpid()} {child.pid}\n")
        time.sleep(120)
    yield Trial({"pid": str(os.getpid())}, "ok", measured(ttft=1.0, nll=2.0))


def check(spec, arm):
    return {"model": "m", "compile": str(arm.compile).lower()}


experiments.import_experiment = lambda _: SimpleNamespace(check=check, load=load, measure=measure)
worker.main()
