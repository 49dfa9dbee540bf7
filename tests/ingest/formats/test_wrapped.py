import json

import pytest
from ingest_samples import text_of, values_by_name

from inferdeck.ingest.detection import read
from inferdeck.ingest.formats import READERS, load

REPLY = {"model": "tiny", "eval_count": 80, "eval_duration": 2_000_000_000}


def read_json(value):
    return read(json.dumps(value).encode())


@pytest.mark.parametrize("name", ["vllm.json", "vllm.log", "llama-bench.md", "lm-eval.json", "ollama.jsonl", "mlx.log"])
def test_wrapping_changes_no_value(name):
    expected = read(text_of(name).encode())
    forms = [text_of(name)] + ([json.loads(text_of(name))] if name.endswith(".json") else [])
    for form in forms:
        reading = read_json({"runs": [{"gpu": "A", "returncode": 0, "stdout": form}]})
        assert reading.reader == expected.reader in [load(name).NAME for name in READERS]
        assert list(map(values_by_name, reading.trials)) == list(map(values_by_name, expected.trials))
        for trial, unwrapped in zip(reading.trials, expected.trials, strict=True):
            assert trial.conditions == {"device": "A"} | unwrapped.conditions
            assert all("/runs/0/stdout" in entry.pointer for entry in trial.measurements if entry.origin == "stated")


def test_the_keys_that_tell_parts_apart_are_arms():
    run = json.loads(text_of("vllm.json"))
    trials = read_json({"results": {"fp16": {"bench": run}, "int8": {"bench": run}}}).trials
    assert [trial.conditions["arm"] for trial in trials] == ["fp16", "int8"]
    assert "/results/int8/bench/duration" in [entry.pointer for entry in trials[1].measurements]


def test_replies_of_one_configuration_are_one_trial_with_the_scripts_own_values():
    runs = [
        {"run": run, "options": {"num_ctx": context}, "ttft_ms": 10 * run, "reply": REPLY}
        for context in (2048, 8192)
        for run in (1, 2)
    ]
    trials = read_json(runs).trials
    assert [trial.conditions["options.num_ctx"] for trial in trials] == ["2048", "8192"]
    assert [values_by_name(trial)["ttft:mean"] for trial in trials] == [15, 15]
    assert values_by_name(trials[0])["decode_throughput:mean"] == 40


def test_a_wrapped_crash_is_a_failed_trial():
    crash = "ggml_cuda_init: found 1 CUDA devices:\nCUDA error: out of memory\n"
    runs = [{"quant": "q4", "stdout": text_of("mlx.log")}, {"quant": "f16", "stderr": crash}]
    assert [(trial.conditions["quant"], trial.status) for trial in read_json(runs).trials][-1] == ("f16", "oom")


def test_a_prompt_that_quotes_a_tool_is_not_its_output():
    assert read_json([{"prompt": text_of("llama-bench.md"), "ttft_ms": 10.5}] * 2).reader == "inferred"
