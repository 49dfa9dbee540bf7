"""Printed output as people keep it: cut, quoted twice, relabelled, or with a crash in the middle."""

import pytest
from ingest_samples import values_by_name

from inferdeck.ingest.detection import read

TRACEBACK = 'Traceback (most recent call last):\n  File "/x/vllm/benchmarks/serve.py", line 9, in benchmark\n'
SWEEP = """\
│ Model        │ tiny   │
│ Test Dataset │ random │
┏━━━━━━┳━━━━━━┳━━━━━━━┳━━━━━━━━━┳━━━━━━━━┳━━━━━━━━┳━━━━━━━━┓
┃      ┃      ┃       ┃     Avg ┃    P99 ┃   Gen. ┃ Success┃
┃Conc. ┃ Rate ┃   RPS ┃ TTFT(s) ┃ TTFT(… ┃ toks/s ┃    Rate┃
┡━━━━━━╇━━━━━━╇━━━━━━━╇━━━━━━━━━╇━━━━━━━━╇━━━━━━━━╇━━━━━━━━┩
│    1 │  INF │  0.50 │   0.100 │  0.200 │  50.00 │  100.0%│
│    2 │  INF │  0.90 │   0.150 │  0.300 │  90.00 │   75.0%│
│    4 │  INF │ -1.00 │  -1.000 │    nan │  -1.00 │    0.0%│
└──────┴──────┴───────┴─────────┴────────┴────────┴────────┘
┃Conc. ┃ Rate ┃ Metric      ┃  avg ┃  p99┃
│    2 │  INF │ Latency (s) │  2.5 │  3.5│
│      │      │ TPOT (ms)   │ 20.0 │ 25.0│
"""


def trials_of(text):
    return read(text.encode()).trials


def command(concurrency):
    return f"vllm bench serve --model tiny --max-concurrency {concurrency} \\\n  --num-prompts 10\n"


def block(suffix=""):
    return f"=== Serving Benchmark Result ===\nSuccessful requests: 10\nMean TTFT (ms): 50\n{suffix}{'=' * 30}\n"


@pytest.mark.parametrize("suffix", ["", "Total generated tokens (retokenized): 80\n"], ids=["vllm", "sglang"])
def test_a_crash_between_results_is_a_trial_with_its_own_command(suffix):
    crash = f"{command(8)}Starting initial single prompt test run...\n{TRACEBACK}ValueError: Initial test run failed\n"
    trials = trials_of(command(4) + block(suffix) + crash + command(16) + block(suffix))
    assert {trial.conditions["concurrency"]: trial.status for trial in trials} == {"4": "ok", "8": "failed", "16": "ok"}
    assert "Initial test run failed" in trials[-1].caveats[0].finding


def test_a_crashed_run_keeps_its_printed_load_to_itself():
    start = "Starting initial single prompt test run...\n"
    crash = f"{start}Maximum request concurrency: 64\n{TRACEBACK}torch.OutOfMemoryError: CUDA out of memory\n"
    finished, crashed = trials_of(crash + start + block())
    assert "concurrency" not in finished.conditions
    assert (crashed.status, crashed.conditions["concurrency"]) == ("oom", "64")


@pytest.mark.parametrize(
    "log",
    [
        f"{command(4)}{TRACEBACK}ConnectionResetError: one request\n{block()}",
        f"{command(4)}{block()}{TRACEBACK}RuntimeError: at exit\n",
        f"{command(4)}{block()}{command(8)}ERROR 01-01 [x.py:1] ImportError: an optional kernel\n",
        f"{command(4)}{block()}Next: num_prompts=10\nbench.sh: line 7: 42 Killed  vllm serve\n{command(8)}",
        f"{command(4)}{block()}```\n{command(8)}{TRACEBACK}ValueError: an example\n```\n",
    ],
)
def test_an_error_that_ended_no_run_is_no_trial(log):
    assert [trial.status for trial in trials_of(log)] == ["ok"]


def test_a_warm_up_is_left_out_though_its_first_line_is_cut_off():
    run = "Prefill. latency: {} s, throughput: 1000.00 token/s\nTotal. latency: 1.0 s, throughput: 200.00 token/s\n"
    (trial,) = trials_of(f"{run.format(0.9)}Benchmark ...\n{run.format(0.1)}")
    assert values_by_name(trial)["prefill_time"] == 100


def test_a_command_for_another_batch_size_gives_no_conditions():
    (trial,) = trials_of(
        "python -m sglang.bench_one_batch --model-path other --batch 32 --output-len 8\n"
        "Prefill. latency: 0.1 s, throughput: 1000.00 token/s\nDecode 0. Batch size: 4, latency: 0.01 s\n"
    )
    assert trial.conditions == {"engine": "sglang", "batch_size": "4", "prompt_len": "25"}


def test_a_trtllm_overview_takes_its_command_and_counts_once():
    overview = "= PERFORMANCE OVERVIEW\nRequest Throughput (req/sec): 2.5001\nTotal Latency (ms): 4000.1234\n\n"
    (trial,) = trials_of(f"trtllm-bench --model tiny throughput --tp 2\n{overview}As we saw:\n{overview}")
    assert trial.conditions == {"engine": "tensorrt-llm", "model": "tiny", "tp": "2"}


@pytest.mark.parametrize(("profile", "rates"), [("constant", ["2", "5"]), ("sweep", [None, None])])
def test_guidellm_rows_take_their_rates_from_the_command(profile, rates):
    trials = trials_of(
        f"guidellm benchmark --profile {profile} --rate 2,5\nRequest Latency Statistics\n"
        "| Benchmark | Request Latency ||\n| Strategy | Sec ||\n| | Mdn | p95 |\n"
        "| constant | 1.0 | 2.0 |\n| constant | 3.0 | 4.0 |\n"
    )
    assert [trial.conditions.get("request_rate") for trial in trials] == rates


def test_bold_labels_tell_shortened_llama_benchy_tables_apart():
    table = "| model | test | t/s | peak t/s |\n|--|--|--|--|\n| tiny | tg32 | 40.5 | 42 |\n\n"
    reading = read(f"**Two GPUs:** after the change\n{table}**One GPU**\n{table}".encode())
    assert reading.reader == "llama-benchy"
    assert [trial.conditions["section"] for trial in reading.trials] == ["Two GPUs", "One GPU"]


def test_an_evalscope_sweep_joins_its_tables_by_load():
    first, second, third = trials_of(SWEEP)
    assert first.conditions == {"model": "tiny", "dataset": "random", "concurrency": "1", "request_rate": "unlimited"}
    assert [trial.status for trial in (first, second, third)] == ["ok", "partial", "failed"]
    assert "e2e:mean" not in values_by_name(first)
    expected = {"ttft:p99": 300, "output_throughput": 90, "e2e:mean": 2500, "tpot:p99": 25, "error_rate": 0.25}
    assert expected.items() <= values_by_name(second).items()
