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
from inferdeck.live.jobs import forking, worker
from inferdeck.live.meters.records import measured
from inferdeck.live.prompts import texts
from inferdeck.schemas.records import Trial

IMPORTER = os.getpid()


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
    if workload.prompt_len == 2 and arm.name == "kills its parent":
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(120)
    hangs_once = arm.name == "hangs once" and not Path(os.environ["INFERDECK_HOME"], "pids").exists()
    if workload.prompt_len == 2 and (arm.name in ("hangs", "leaves a child") or hangs_once):
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
        Path(os.environ["INFERDECK_HOME"], "pids").write_text(f"{os.getpid()} {child.pid} {IMPORTER}\n")
        time.sleep(0 if arm.name == "leaves a child" else 120)
    yield Trial({"pid": str(os.getpid()), "importer": str(IMPORTER)}, "ok", measured(ttft=1.0, nll=2.0))


def check(spec, arm):
    text = {"dataset": texts.dataset_name(spec.text), "words": texts.read(spec.text)} if spec.text else {}
    return {"model": "m", "device": "Some GPU", "compile": str(arm.compile).lower()} | text


def require_cuda_usable():
    match os.environ.get("FORKS"):
        case "raise":
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hang":
            time.sleep(120)


if os.environ.get("FORKS") == "hang":
    forking.READY_TIMEOUT_S = 0.1
forking.require_cuda_usable = require_cuda_usable
experiments.import_experiment = lambda _: SimpleNamespace(check=check, load=load, measure=measure)
forking.PRELOADED_MODULES = ()
worker.main()
