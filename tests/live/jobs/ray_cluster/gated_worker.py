"""The real worker, with a fake experiment that reports where it runs, and stops at a gate until a test opens it."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

from inferdeck.live import experiments
from inferdeck.live.jobs import forking, worker
from inferdeck.live.meters.records import measured
from inferdeck.live.prompts import texts
from inferdeck.schemas.records import Trial

NODE = os.environ.get("NODE_NAME", "local")


def check(spec, arm):
    return {"model": "m", "device": f"{spec.device} of {NODE}"}


def measure(spec, arm, loaded, workload):
    print(f"measuring on {NODE}", flush=True)
    gate = Path(spec.model)
    if arm.name == f"stops at {workload.prompt_len}":
        (gate / f"{NODE} {os.getpid()}").touch()
        while not (gate / "open").exists():
            time.sleep(0.05)
    seen = {"gpus": f"[{os.environ.get('CUDA_VISIBLE_DEVICES')}]", "threads": os.environ["OMP_NUM_THREADS"]}
    seen |= {"importer": str(os.getppid()), "text": texts.read(spec.text)[:20].strip()}
    yield Trial(seen, "ok", measured(ttft=1.0))


experiments.import_experiment = lambda _: SimpleNamespace(check=check, load=lambda *_: None, measure=measure)
forking.PRELOADED_MODULES = ()
worker.main()
