"""Where a tool's label or layout would mislead. The files are synthetic, with invented values."""

import json
from pathlib import Path

import pytest
from ingest_samples import text_of, values_by_name

from inferdeck.ingest.detection import read


def text(name):
    return (Path(__file__).with_name("files") / name).read_text(encoding="utf-8")


def trials(content):
    return read(content.encode()).trials


def caveat_kinds(content):
    return [caveat.kind for trial in trials(content) for caveat in trial.caveats]


@pytest.mark.parametrize(
    ("name", "conditions", "values"),
    [
        ("aiperf-0.13.json", {"model": "Qwen/Qwen3-8B", "concurrency": "1", "prompt_len": "512"}, {"ttft:mean": 100}),
        (
            "aiperf-console.txt",
            {"model": "tiny", "concurrency": "4", "output_len": "8"},
            {"output_throughput": 100, "decode_throughput:mean": 25, "ttft:p99": None, "error_rate": 0.2},
        ),
        (
            "guidellm-report.csv",
            {"model": "tiny", "concurrency": "8", "prompt_len": "64"},
            {"e2e:p99": 2500, "tpot:std": 0.5, "error_rate": 0.1},
        ),
        ("vllm-latencies.json", {"probe_completed": None}, {"e2e:mean": 2450}),
        ("vllm-empty-replies.json", {"prompt_len": "64"}, {"ttft:mean": 250, "error_rate": 0.5}),
        (
            "sglang-one-batch-server.jsonl",
            {"batch_size": "4"},
            {"decode_throughput": 266.67, "output_throughput": None},
        ),
    ],
)
def test_conditions_and_values(name, conditions, values):
    (trial,) = trials(text(name))
    assert {key: trial.conditions.get(key) for key in conditions} == conditions
    assert {key: values_by_name(trial).get(key) for key in values} == pytest.approx(values)


def test_aiperfs_warm_up_is_not_its_load():
    file = json.loads(text("aiperf-0.13.json"))
    file["input_config"]["phases"] = [
        {"name": "warmup", "concurrency": 2},
        {"name": "main", "type": "poisson", "rate": 5},
    ]
    conditions = trials(json.dumps(file))[0].conditions
    assert (conditions["request_rate"], conditions["concurrency"]) == ("5", "unlimited")


def test_latencies_that_hide_failed_requests_are_not_samples():
    assert not trials(text("vllm-latencies.json").replace('"failed": 0', '"failed": 1'))[0].series


def test_server_settings_that_differ_are_conditions_unless_they_always_do():
    runs = [json.loads(line) for line in text("sglang-server-settings.jsonl").splitlines()]
    for index, run in enumerate(runs):
        run["server_info"] |= {"new_kernel": bool(index), "random_seed": index, "port": index, "log_level": "info"}
    first, second = (trial.conditions for trial in trials(json.dumps(runs)))
    assert (first["attention_backend"], second["attention_backend"], second["new_kernel"]) == ("fa3", "triton", "true")
    assert first.keys().isdisjoint({"random_seed", "port", "log_level"})


def test_output_per_gpu_has_one_denominator():
    values = [
        (entry.value, entry.basis)
        for trial in trials(text("inferencemax-disaggregated.json"))
        for entry in trial.measurements
        if entry.metric == "output_throughput_per_gpu"
    ]
    assert values == [(500, None), (400, None), (800, "decode GPUs only")]


def test_token_weighting_matters_only_if_lengths_differ():
    uneven = text("guidellm-token-weighted.json")
    assert caveat_kinds(uneven) == ["token-weighted TPOT"]
    assert caveat_kinds(uneven.replace('"output_tokens": 11', '"output_tokens": 91')) == []


def test_only_genai_perfs_ttft_waits_for_the_answer():
    assert caveat_kinds(text("genai-perf-visible-ttft.json")) == ["TTFT after reasoning"]
    assert caveat_kinds(text("aiperf-0.13.json")) == caveat_kinds(text("aiperf-console.txt")) == []


def test_time_in_no_phase_is_named():
    assert "9.8 s of its 20.5 s" in trials(text("ollama-unaccounted-time.txt"))[0].caveats[0].finding
    assert caveat_kinds(text("ollama-unaccounted-time.txt").replace("20.5s", "10.8s")) == []


def test_a_users_table_of_replies_keeps_its_configurations_and_units():
    table = (
        "model,quant,run,eval_count,eval_duration\nm,q4,1,50,1000000000\nm,q4,2,70,1000000000\nm,q8,1,30,1000000000\n"
    )
    speeds = {trial.conditions["quant"]: values_by_name(trial)["decode_throughput:mean"] for trial in trials(table)}
    assert speeds == pytest.approx({"q4": 60, "q8": 30})
    assert read(b"model,eval_count,eval_duration,ttft_ms\nm,50,1.5,20.5\n").reader == "inferred"
    assert read(b"quant,memory.used [MiB],ttft_ms\nq4,900,20.5\nq8,1800,25.5\n").reader == "inferred"


def test_a_script_that_embeds_vllm_keeps_its_own_results():
    assert read(f"{text_of('vllm-server-log.log')}ttft_ms=12.5\n".encode()).reader == "inferred"


def test_a_later_scrape_replaces_an_earlier_one():
    page = text_of("server-metrics.prom")
    assert values_by_name(trials(page + page.replace("} 9.0", "} 19.0"))[0])["ttft:mean"] == 500


def guidellm_csv(*rows):
    """Write a header for successful requests only, above rows of counts and of the mean of each block of cells."""
    columns = [("Benchmark", "Strategy", ""), *(("Request Counts", name, "") for name in ("Successful", "Incomplete"))]
    for metric, unit in (("Request Latency", "Sec"), ("Time to First Token", "ms")):
        columns += [(metric, f"Successful {unit}", stat) for stat in ("Mean", "Median", "Std Dev", "Percentiles")]
    lines = [",".join(column[level] for column in columns) for level in range(3)]
    for counts, means in rows:
        lines.append(",".join([counts, *(f'{mean},{mean},0.5,"{[float(mean)] * 11}"' for mean in means)]))
    return "\n".join(lines) + "\n"


def test_guidellms_rows_may_have_more_columns_than_its_header():
    rows = ("synchronous,9,0", (2, 50)), ("throughput,9,3", (4, 7, 90, 300)), ("constant,9,3", (5, 8, 95))
    values = [values_by_name(trial) for trial in trials(guidellm_csv(*rows))]
    assert [(run["e2e:mean"], run.get("ttft:mean")) for run in values] == [(2000, 50), (4000, 90), (5000, None)]


def test_each_of_aiperfs_timeslices_is_a_trial():
    rows = (
        f"{index},{metric},avg,{value}\n"
        for index in (0, 1)
        for metric, value in (("Input Sequence Length,tokens", 50), ("Inter Token Latency,ms", 5 + index))
    )
    slices = trials("Timeslice,Metric,Unit,Stat,Value\n" + "".join(rows))
    assert [(trial.conditions, values_by_name(trial)["tpot:mean"]) for trial in slices] == [
        ({"timeslice": "0"}, 5),
        ({"timeslice": "1"}, 6),
    ]


def test_a_printed_request_rate_may_have_its_unit():
    start = "Traffic request rate: 15.0 RPS.\nMaximum request concurrency: 9\n=== Serving Benchmark Result ===\n"
    (trial,) = trials(f"{start}Successful requests: 9\nMean TTFT (ms): 0.00\nMean TPOT (ms): 4.50\n{'=' * 50}\n")
    assert trial.conditions["request_rate"] == "15"
    assert [(caveat.kind, caveat.metrics) for caveat in trial.caveats] == [("zero latency", ["tpot"])]


@pytest.mark.parametrize(
    ("command", "conditions"),
    [
        ("genai-perf -m tiny", {"model": "tiny"}),
        ("aiperf profile --num-users 5 --user-centric-rate 2", {"concurrency": "5", "request_rate": "2"}),
    ],
)
def test_the_command_above_genai_perfs_oldest_table(command, conditions):
    (trial,) = trials(
        f"{command}\n\n| Statistic | avg |\n| Request latency (ns) | 4000000 |\n| Num output token | 9 |\n"
    )
    assert (trial.conditions, values_by_name(trial)) == (conditions, {"e2e:mean": 4, "output_tokens:mean": 9})


def test_settings_two_levels_inside_a_wrapper_are_conditions():
    result = {"completed": 4, "duration": 2.0, "total_input_tokens": 64}
    (trial,) = trials(json.dumps({"meta": {"server": {"max_num_seqs": 8, "pid": 71}}, "bench": result}))
    assert (trial.conditions["max_num_seqs"], trial.conditions.get("pid")) == ("8", None)
