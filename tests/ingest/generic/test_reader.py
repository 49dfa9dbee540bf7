"""Whole files in an unknown format."""

import pytest
from ingest_samples import (
    read_trials,
)

from inferdeck.ingest.detection import read
from inferdeck.schemas.errors import RefusedError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Percentile,TTFT (s)\n10%,0.1\n50%,0.2\n99%,2\n", [{"ttft:p10": 100, "ttft:median": 200, "ttft:p99": 2000}]),
        (
            ",ttft_ms,tpot_ms\ncount,3,3\nmean,20,\nstd,10,\n50%,19,\n",
            [{"ttft:mean": 20, "ttft:std": 10, "ttft:median": 19}],
        ),
        ("model,stat,ttft_ms\na,mean,1\na,max,2\nb,mean,3\n", [{"ttft:mean": 1, "ttft:max": 2}, {"ttft:mean": 3}]),
        ("request,ttft_ms\n1,10\n2,20\n3,30\nStd,10\nMax,30\nCount,3\n", [{"ttft:mean": 20, "ttft:median": 20}]),
        ("gpu,ttft_ms\nP40,1\nP100,2\n", [{"ttft": 1}, {"ttft": 2}]),
        ("model,ttft_ms\na,1.2 s\nb,800\n", [{"ttft": 1200}, {"ttft": 800}]),
        ("model,acc\na,0.725\nb,71%\n", [{"accuracy": 0.71}]),
        ("model,requests,total_time_s\na,1000,100\n", [{"duration": 100_000}]),
        ("model,bs,ttft_ms,tpot_ms\na,1,10,2\nb,20,3\nc,1,30,4\n", [{"ttft": 10, "tpot": 2}, {"ttft": 30, "tpot": 4}]),
        (
            "model,ttft_ms,tpot_ms\na,10,5\nb,skipped,skipped\nc,30,6\n",
            [{"ttft": 10, "tpot": 5}, {"ttft": 30, "tpot": 6}],
        ),
        ("success,failed,ttft_ms\n998,2,5\n", [{"error_rate": 0.002, "ttft": 5}]),
        ("oom,error,ttft_ms\nN,OK,5\n", [{"ttft": 5}]),
        (
            "id,status,ttft_ms\n1,ok,10\n2,ConnectionError,30000\n3,ok,12\n4,rate_limited,1\n",
            [{"error_rate": 0.5, "error_rate:mean": 0.5, "ttft:mean": 11, "ttft:median": 11}],
        ),
        (
            "Prefill. latency: 2 ms, bs: 1\nDecode. latency: 1 ms, bs: 1\nTotal. latency: 3 ms, bs: 1",
            [{"prefill_time": 2}, {"decode latency": 1}, {"e2e": 3}],
        ),
        ("model,ppl\na,0\nb,0.5\nc,1\n", [{"perplexity": 1, "nll": 0}]),
        ("m,foo_ms\na,1 ms\nb,1e308 s\n", [{"foo_ms": 1}]),
    ],
)
def test_files_that_are_easy_to_misread(text, expected):
    assert [values for _, values in read_trials(text)] == expected


@pytest.mark.parametrize(
    "text",
    [
        "import time\nimport torch\nttft_ms = 12.5\n",
        "def run():\n    return {'a': 1}\nlatency_ms = 5\n",
        "We ran the model on all of our machines and it did well.\nTTFT: 120 ms\n",
        '{"model": "llama", "max_tokens": 128, "timeout_s": 30, "max_latency_ms": 500}',
        '{"num_local_experts": 8, "router_aux_loss_coef": 0.02}',
        '{"name": "app", "version": 3, "hidden_size": 4096, "eps": 0.001}',
        "loading the model now\n  Device 0: GPU, VMM: yes, VRAM: 24563 MiB\nload: cache size = 1.9 MB\n",
    ],
)
def test_prose_code_and_config_files_are_refused(text):
    with pytest.raises(RefusedError):
        read(text.encode())
