"""Each tool's sample file gives the expected conditions and values, however it was saved."""

import csv
import gzip
import io
import json
import math
import re
import zipfile
from pathlib import Path

import pytest
from ingest_samples import (
    text_of,
    values_by_name,
)

from inferdeck.ingest.detection import read
from inferdeck.ingest.formats import TOOL_READERS, load
from inferdeck.schemas.result_file import as_document

MIB = 2**20
# file: for each trial, some of its conditions and values. None means that it must be absent.
EXPECTED = {
    "llama-bench.csv": [
        (
            {"model": "tiny", "quant": "UD-Q4_K_XL", "depth": "1024", "flash_attn": "true", "output_len": None},
            {"prefill_throughput:mean": 2048.5, "prefill_time:mean": 250, "model_bytes": 1000, "ttft:mean": None},
        ),
        ({"build_commit": None}, {"total_throughput:mean": 320, "decode_throughput:mean": None}),
    ],
    "llama-bench.md": [
        (
            {"quant": "IQ3_M", "output_len": "128", "depth": "0"},
            {"decode_throughput:std": 0.5, "model_bytes": 1536 * MIB},
        ),
        ({"quant": "Q4_0", "depth": "4096", "type_k": None, "use_mmap": None}, {"prefill_throughput:mean": 1200}),
    ],
    "llama-perplexity.log": [
        (
            {"quant": "Q4_0", "n_batch": "2048", "batch_size": None},
            {"perplexity": 8, "kl_divergence:p99": 2, "kl_divergence:p99.9": 4},
        ),
        ({"quant": "F16"}, {"nll": math.log(7.5), "prefill_throughput:mean": None}),
    ],
    "llama-timings.log": [
        (
            {"model": "tiny"},
            {"kv_cache_bytes": 128 * MIB, "prefill_time:mean": 200, "decode_throughput:mean": 40, "e2e:mean": 1100},
        ),
    ],
    "llama-batched-bench.md": [
        ({"batch_size": "2", "depth": None, "flash_attn": "true"}, {"e2e": 2500, "total_throughput": 128}),
        ({"batch_size": None, "depth": "1024"}, {"prefill_time": 250, "decode_throughput": 32}),
    ],
    "vllm.json": [
        (
            {"request_rate": "unlimited", "concurrency": "2"},
            {"error_rate": 1 / 3, "itl:p99.9": 40, "e2e:mean": 240, "duration": 2000},
        ),
    ],
    "vllm.log": [
        (
            {"model": "tiny", "request_rate": "4", "prompt_len": "100"},
            {"error_rate": 0.2, "e2e:p99": 900, "total_throughput": 1250.5},
        ),
    ],
    "sglang.jsonl": [
        (
            {"model": "tiny", "concurrency": "unlimited", "tp_size": "2"},
            {"e2e:median": 800, "request_throughput": 2, "error_rate": None},
        ),
    ],
    "optimum-benchmark.json": [
        (
            {"device": "Large", "quant": None},
            {"ttft:median": 50, "vram_peak_allocated": 7e8, "ram_peak": 4.5e8, "prefill_throughput": None},
        ),
    ],
    "optimum-benchmark.csv": [({}, {"ttft": 25, "decode_throughput": 40.5, "vram_peak_allocated": 1.5e9})],
    "lm-eval.json": [({"model": "tiny", "token": None}, {"word_perplexity": 20, "perplexity": None, "nll": None})],
    "guidellm.json": [
        (
            {"request_rate": "2", "prompt_len": "256"},
            {"tpot:mean": 10, "e2e:p0.1": 750, "e2e:p99.9": 3000, "output_throughput": 250, "error_rate": 0.1},
        ),
    ],
    "aiperf.csv": [({}, {"ttft:median": 4, "tpot:mean": 10.5, "output_throughput": 1500.25, "error_rate": 0.25})],
    "aiperf.json": [({"model": "tiny", "concurrency": "4"}, {"e2e:mean": 2000, "ttft:mean": None})],
    "aiperf.jsonl": [({}, {"e2e:mean": 500, "error_rate": 0.5, "request_throughput": 2})],
    "ollama.log": [({"model": "tiny:1b"}, {"e2e:mean": 62_500, "load_time:mean": 20.5, "decode_throughput:mean": 10})],
    "ollama.jsonl": [({"model": "tiny:1b"}, {"e2e:mean": 3000, "decode_throughput:mean": 25})],
    "nvidia-smi.csv": [({"gpu": "0"}, {"vram_used": 300 * MIB}), ({"gpu": "1"}, {"vram_used:min": 900 * MIB})],
    "mlperf.txt": [
        (
            {"request_rate": "10", "valid": "false"},
            {"request_throughput": 9.5, "tpot:mean": 25, "ttft:p99.9": 150, "ttft": None},
        ),
    ],
    "inference-perf.json": [({"request_rate": "5"}, {"tpot:mean": 10, "tpot:p99.9": 20, "error_rate": 0})],
    "llmperf.json": [
        ({"concurrency": "2"}, {"ttft:median": 500, "request_throughput": 0.5, "itl:mean": None, "tpot:mean": None})
    ],
    "llmperf.jsonl": [({}, {"ttft:mean": 500, "error_rate": 0.5})],
    "inferencemax.json": [
        ({"quant": "fp8", "tp": "8"}, {"e2e:p99": 2500, "total_throughput_per_gpu": 50.5, "total_throughput": None})
    ],
    "evalscope.log": [
        (
            {"model": "tiny", "concurrency": "4", "request_rate": "unlimited", "output_len": "32"},
            {"ttft:mean": 250, "e2e:p99": 2500, "error_rate": 0.1, "output_throughput:median": None},
        ),
        ({"model": "tiny", "concurrency": "8"}, {"ttft:mean": 300.5, "ttft:p99": 900, "error_rate": 0}),
    ],
    "evalscope.json": [({"concurrency": "2", "request_rate": None}, {"request_throughput": 1.6, "tpot:mean": None})],
    "genai-bench.json": [({"prompt_len": "64"}, {"ttft:p99": 50, "e2e:mean": 400, "error_rate": 0.5})],
    "genai-perf-sweep.csv": [
        ({"model": "tiny", "request_rate": "2"}, {"tpot:p99": 12.5, "request_throughput": 1.95, "vram_used:p99": 6.5e9})
    ],
    "guidellm.log": [
        (
            {"model": "tiny", "concurrency": "2", "prompt_len": "64"},
            {"e2e:mean": 1500, "e2e:p95": 2500, "tpot:median": 9.5, "error_rate": 0.1},
        ),
        (
            {"request_rate": "2.5"},
            {"e2e:mean": 750, "tpot:p99": 7.5, "output_throughput": 150.5, "total_throughput": None},
        ),
    ],
    "llama-benchy.md": [
        ({"cohort": "context prefill", "prompt_len": None}, {"ttft:mean": 1150, "decode_throughput:mean": 45}),
        ({"prompt_len": "256", "output_len": "32", "depth": "1024"}, {"ttft:mean": 350, "prefill_throughput:std": 2}),
    ],
    "llama-benchy.csv": [({"concurrency": "2"}, {"decode_throughput:mean": 80.5, "ttft:std": 1.5})],
    "llama-benchy.json": [({"prompt_len": "256"}, {"prefill_throughput:median": 800, "e2e": None})],
    "mlx.log": [
        (
            {"model": "tiny-4bit"},
            {"prefill_throughput": 300.5, "decode_throughput": 50.25, "vram_peak_allocated": 1.5e9},
        ),
        ({"model": None, "prompt_len": "256"}, {"decode_throughput:mean": 41, "e2e:mean": 1500}),
    ],
    "rocm-smi.csv": [({"device": "Radeon"}, {"vram_used": 6000, "vram_used:min": 1000, "vram_capacity": 8000})],
    "rocm-smi.txt": [({"gpu": "card0"}, {"vram_used": 1000}), ({"gpu": "card1"}, {"vram_capacity": 9000})],
    "rocm-smi.json": [({}, {"vram_used": 1000})],
    "server-metrics.prom": [
        ({"model": "tiny"}, {"ttft:mean": 250, "itl:mean": 20, "e2e:mean": None, "cache_hit_rate": 0.25})
    ],
    "vllm-server-log.log": [
        (
            {"model": "tiny", "max_num_seqs": "8", "dtype": "float16", "quant": None},
            {"output_throughput:mean": 70, "prefill_throughput:mean": 400, "cache_hit_rate": 0.2, "model_bytes": 2**31},
        ),
    ],
    "trtllm-bench.log": [
        (
            {"model": "tiny", "tp": "2", "concurrency": "4", "prompt_len": "64", "output_len": None},
            {"output_throughput": 137.25, "duration": 3500, "ttft:mean": 40.5, "e2e:p99": 950, "e2e": None},
        ),
    ],
    "trtllm-bench.json": [({"concurrency": None, "mean_concurrency": "8"}, {"tpot:median": 10.5, "tpot:min": 9.5})],
    "sglang.log": [
        (
            {"model": "tiny", "batch_size": "4", "prompt_len": "64", "output_len": "8"},
            {"prefill_time": 125, "decode_throughput:median": 200, "e2e": 275},
        ),
    ],
    "inferred.csv": [
        (
            {"model": "tiny", "batch_size": "1"},
            {"ttft:p99": 250, "vram_peak_allocated": 13.5 * 2**30, "nll": math.log(8.5)},
        ),
        ({"batch_size": "8"}, {"vram_peak_allocated": 900 * MIB, "perplexity": None}),
    ],
    "inferred.log": [({"model": "tiny"}, {"ttft:mean": 120.5, "decode_throughput": 1250.5})],
}


def check(name, content, *, conditions=True):
    reading = read(content)
    assert reading.reader == Path(name).stem
    for trial, (expected_conditions, expected_values) in zip(reading.trials, EXPECTED[name], strict=True):
        assert {key: values_by_name(trial).get(key) for key in expected_values} == pytest.approx(expected_values)
        assert not conditions or {key: trial.conditions.get(key) for key in expected_conditions} == expected_conditions
    return reading


def zipped_on_macos(text):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("run", text)
        archive.writestr("__MACOSX/._run", "x")
    return file.getvalue()


WAYS_TO_SAVE = {
    "as it is": str.encode,
    "utf-8 with a BOM": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows-1252": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "colours": lambda text: "".join(f"\x1b[1;32m{line}\x1b[0m\n" for line in text.splitlines()).encode(),
    "noise": lambda text: f"INFO [a.py:7] {{x}}, 3 shards\n 10%|█ | 1/10\r100%|██| 10/10\n{text}Done.\n".encode(),
    "a ci log": lambda text: "".join(f"2026-01-01T10:00:00.1Z {line}\n" for line in text.splitlines()).encode(),
    "gz": lambda text: gzip.compress(text.encode()),
    "zip": zipped_on_macos,
}


def test_every_reader_has_a_file():
    assert {load(module).NAME for module in TOOL_READERS} - {Path(name).stem for name in EXPECTED} == {
        "diffusion-bench",
        "atlas-steps",
    }


@pytest.mark.parametrize("name", EXPECTED)
def test_values_are_the_same_however_the_file_was_saved(name):
    for save in WAYS_TO_SAVE.values():
        assert "hush" not in json.dumps(as_document(check(name, save(text_of(name)))))
    check(name, text_of(name).lower().replace("infinity", "Infinity").encode(), conditions=False)


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".csv")])
def test_a_table_from_a_spreadsheet(name):
    rows = list(csv.reader(text_of(name).splitlines(), skipinitialspace=True))
    german = [
        [cell.translate(str.maketrans(".,", ",.")) if re.match(r"\d", cell) else cell for cell in row] for row in rows
    ]
    lines = [";".join([*row, ""]) for row in german]
    check(name, "\n".join(["sep=;", "Results;;;", ";;;", lines[0], ";;;", *lines[1:], ""]).encode())


def test_scores_of_different_tasks_and_texts_have_different_bases():
    def bases(name, metric):
        return [
            measurement.basis
            for trial in read(text_of(name).encode()).trials
            for measurement in trial.measurements
            if measurement.metric == metric and measurement.stat == "value"
        ]

    assert bases("lm-eval.json", "accuracy") == ["quiz v1, acc, 5-shot", "quiz v1, acc_norm, 5-shot"]
    assert bases("llama-perplexity.log", "nll") == ["10 chunks, n_ctx=512", "20 chunks, n_ctx=1024"]
