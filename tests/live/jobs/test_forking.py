"""A forked worker can use CUDA, and measures what a freshly started one does."""

import ctypes
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from inferdeck.live.jobs import folder, forking, runner, worker_processes
from inferdeck.schemas.specs.parser import validate

pytestmark = pytest.mark.skipif(not worker_processes.CAN_FORK, reason="workers are forked only on Linux")

# Imports what the forks' parent does, with every way to reach the driver replaced by a recorder. Then it forks.
GUARDED_PARENT = """
import json, os, re, sys, traceback
import torch

calls = []

def record():
    calls.append("".join(traceback.format_stack(limit=5)))
    return 1

for module, names in (
    (torch.cuda, ("is_available", "device_count", "init", "_lazy_init")),
    (torch.accelerator, ("is_available", "device_count")),
):
    for name in names:
        setattr(module, name, lambda: record())  # torch._dynamo needs them to be distinct functions
sys.addaudithook(lambda event, args: event == "ctypes.dlopen" and "libcuda.so" in str(args[0]) and record())

from inferdeck.live import presets
from inferdeck.live.engines.transformers import remote_code
from inferdeck.live.jobs import forking, worker

remote_code.allow(False)
for name in presets.names():
    worker.import_libraries(presets.load(name))

def report():
    rss = int(re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1])
    modules = [name for name in ("transformers.modeling_utils", "bitsandbytes") if name in sys.modules]
    print(json.dumps({"calls": calls, "rss": rss, "modules": modules}), flush=True)

report()
forking.Forker().run(lambda: (report(), os._exit(0)))
"""


@pytest.fixture(scope="module")
def parent_and_fork():
    output = subprocess.run([sys.executable, "-c", GUARDED_PARENT], stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line) for line in output.splitlines()[-2:]]


def test_the_imports_before_a_fork_never_call_cuda(parent_and_fork):
    parent, _ = parent_and_fork
    assert (parent["calls"], parent["modules"]) == ([], ["transformers.modeling_utils"])


def test_a_fork_is_as_large_as_a_process_that_did_the_imports_itself(parent_and_fork):
    parent, fork = parent_and_fork
    assert fork["rss"] == pytest.approx(parent["rss"], rel=0.03)


@pytest.mark.parametrize(
    ("driver_status", "bad_fork", "error"),
    [(0, False, None), (100, False, None), (None, False, None), (3, False, "error 3"), (0, True, "re-initialize")],
)
def test_a_fork_that_cannot_use_cuda_is_noticed(monkeypatch, driver_status, bad_fork, error):
    def load_driver(_):
        if driver_status is None:
            raise OSError("no such library")
        return SimpleNamespace(cuInit=lambda _: driver_status)

    def init():
        if bad_fork:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")

    monkeypatch.setattr(ctypes, "CDLL", load_driver)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: driver_status == 0)
    monkeypatch.setattr(torch.cuda, "init", init)
    if error:
        with pytest.raises(RuntimeError, match=error):
            forking.require_cuda_usable()
    else:
        assert forking.require_cuda_usable() is None


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_forks_use_a_real_gpu(tiny):
    rows = {"arms": [{"name": "a"}, {"name": "b"}], "workloads": [{"prompt_len": 8}]}
    job = folder.create_job(validate({"experiment": "generation", "model": tiny(), "device": "cuda"} | rows))
    runner.run(job, print)
    assert "A forked worker did not start" not in job.log()
