"""Logs as scripts print them."""

import pytest
from short_forms import summaries

RUNS = "  Run 1: ttft=900ms (warmup)\n" + "  Run 2: ttft={0}ms tpot=2ms\n" * 3 + "  Median: ttft=7ms tpot=2ms\n"
CASES = {
    "warm-up and summary lines under headings": (
        f"[1/2] short\n{RUNS.format(4)}\n[2/2] long\n{RUNS.format(40)}",
        [
            f"section={name}: ttft:mean={ttft} ttft:median={ttft} tpot:mean=2 tpot:median=2"
            for name, ttft in (("short", 4), ("long", 40))
        ],
    ),
    "labels": (
        "[a] ttft=4ms, p99 TTFT=8ms\nb: ttft=3ms, p99 TTFT=7ms\n",
        ["section=a: ttft=4 ttft:p99=8", "section=b: ttft=3 ttft:p99=7"],
    ),
    "a label before a speed": (
        "- **6 threads (all cores)**: 9 tok/s | TTFT: 2 s\n- **8 threads**: **11 tok/s** | TTFT: 1 s\n",
        [
            "section=6 threads (all cores): output_throughput=9 ttft=2000",
            "section=8 threads: output_throughput=11 ttft=1000",
        ],
    ),
    "a section that lacks a metric": (
        "=== A ===\nQuant: int8\nTPOT: 3 ms\n=== B ===\nTTFT: 9 ms\nTPOT: 4 ms\n",
        ["section=A quant=int8: tpot=3", "section=B: ttft=9 tpot=4"],
    ),
    "sections of one run": (
        "Model: m\nSPEED:\n  ⏱️ Average TTFT: 2 ms (good)\n-- Request Latency (ms) --\n[Latency] P99 : 9\n",
        ["model=m: ttft:mean=2 e2e:p99=9"],
    ),
    "an unregistered setting that varies": (
        "Starting now\nThreads: 4\nTTFT: 2 ms\nThreads: 8\nTTFT: 1 ms\n",
        ["threads=4: ttft=2", "threads=8: ttft=1"],
    ),
    "a run that ran out of memory": (
        "Model: a\nERROR: CUDA out of memory\nModel: b\nTTFT: 2 ms\n",
        ["oom model=a:", "model=b: ttft=2"],
    ),
    "a logger's prefix": ("2025-01-01 10:00:00,123 - bench - INFO - Mean TTFT: 4 ms\n", [": ttft:mean=4"]),
    "no separators": ("run1  pp 500 tok/s | tg 44 tok/s\n", [": prefill_throughput=500 decode_throughput=44"]),
    "a count and a speed": (
        "Prompt: 30 tokens, 600 tok/s\nGeneration: 9 tokens, 45 tok/s\n",
        [": input_tokens=30 prefill_throughput=600 output_tokens=9 decode_throughput=45"],
    ),
    "the machine's memory": ("Starting now\nVRAM: 24 GiB\nTTFT: 2 ms\n", [": ttft=2"]),
}


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=CASES)
def test_logs(text, expected):
    assert summaries(text) == expected
