import pytest

from inferdeck.ingest.detection import read
from inferdeck.ingest.formats import read_crash
from inferdeck.ingest.parsing.document import Document

DEVICES = "ggml_cuda_init: found 1 CUDA devices:\n  Device 0: Card, compute capability 8.9, VMM: yes\n"
TRACEBACK = 'Traceback (most recent call last):\n  File "/x/vllm/benchmarks/serve.py", line 9, in benchmark\n'
OUT_OF_MEMORY = f"{TRACEBACK}torch.OutOfMemoryError: CUDA out of memory.\n"


@pytest.mark.parametrize(
    ("log", "status", "cause", "conditions"),
    [
        (
            f"{DEVICES}terminate called\n  what():  DeviceLost\n",
            "failed",
            "line 4: what(): DeviceLost",
            {"device": "Card"},
        ),
        (
            f"$ llama-bench -m /m/tiny-Q4_0.gguf\n{DEVICES}CUDA error: out of memory\n",
            "oom",
            "line 4",
            {"quant": "Q4_0"},
        ),
        (DEVICES, "failed", "no cause", {"engine": "llama.cpp"}),
        (
            f"vllm bench serve --model tiny \\\n --max-concurrency 8\n{TRACEBACK}ValueError: Initial test run failed\n",
            "failed",
            "Initial test run",
            {"model": "tiny", "concurrency": "8"},
        ),
        (OUT_OF_MEMORY, "oom", "OutOfMemoryError", {}),
    ],
)
def test_a_crash_is_a_failed_trial_with_its_cause(log, status, cause, conditions):
    (trial,) = read(log.encode()).trials
    assert (trial.status, trial.measurements) == (status, [])
    assert cause in trial.caveats[0].finding
    assert conditions.items() <= trial.conditions.items()


@pytest.mark.parametrize(
    "text",
    [
        f"# Troubleshooting\n\nIf you see this:\n\n```\n{OUT_OF_MEMORY}```\n",
        f"#!/bin/sh\ncat <<END\n{DEVICES}CUDA error: out of memory\nEND\n",
        f"Collecting vllm\n{OUT_OF_MEMORY}",
        "Notes\nIf you see torch.OutOfMemoryError: CUDA out of memory, lower the batch size.\n",
        f"{DEVICES}warning: failed to allocate 512 MiB of pinned memory\n",
        f"INFO: Application startup complete.\n{TRACEBACK}ValueError: The prompt is too long\n",
        f"{TRACEBACK}KeyboardInterrupt\nRuntimeError: Event loop is closed\n",
        'Traceback (most recent call last):\n  File "setup.py", line 3, in build\nRuntimeError: no compiler\n',
        f"{DEVICES}version: 1234 (abcdef0)\n",
        f"batch=1 ttft_ms=12.5\n{OUT_OF_MEMORY}",
        f"batch,ttft_ms\n1,12.5\n2,14.5\n{OUT_OF_MEMORY}",
    ],
)
def test_other_text_that_mentions_an_error_is_no_crash(text):
    assert read_crash(Document(text.encode())) is None
