from ingest_samples import (
    text_of,
    values_by_name,
)

from inferdeck.ingest.detection import read


def test_gaps_that_contradict_the_summary_give_no_samples():
    reading = read(text_of("vllm.json").replace('"mean_tpot_ms": 30.0', '"mean_tpot_ms": 60.0').encode())
    assert "tpot" not in reading.trials[0].series[0].values
    assert "do not add up" in reading.notes[0]


def block(completed, concurrency=4):
    return (
        f"=== Serving Benchmark Result ===\nSuccessful requests: {completed}\n"
        f"Maximum request concurrency: {concurrency}\nMean TTFT (ms): 10.00\n{'=' * 50}\n"
    )


def command(model, sent=10):
    return (
        f"vllm bench serve --model={model} --dataset-name random --random-input-len 64 \\\n --num-prompts {sent} > a\n"
    )


def models_and_error_rates(log):
    trials = read(log.encode()).trials
    return [(trial.conditions.get("model"), values_by_name(trial).get("error_rate")) for trial in trials]


def test_a_command_line_gives_the_model_the_lengths_and_the_requests_sent():
    expected = [("a", 0.2), ("b", 0)]
    assert models_and_error_rates(command("a") + block(8) + command("b") + block(10)) == expected
    assert models_and_error_rates(block(8) + command("a") + block(10) + command("b")) == expected
    assert read((command("a") + block(8)).encode()).trials[0].conditions["prompt_len"] == "64"


def test_a_command_is_not_lent_to_another_run():
    assert models_and_error_rates(command("a") + block(8) + block(8)) == [("a", 0.2), (None, None)]
    assert models_and_error_rates(command("a") + block(11)) == [(None, None)]
    assert models_and_error_rates(command("a --max-concurrency 2") + block(8)) == [(None, None)]
    assert models_and_error_rates(command("$MODEL", "$N") + block(8)) == [(None, None)]


def test_unstated_settings_are_not_filled_in():
    (trial,) = read(b"model,completed,duration,total_input_tokens\na,7,2.5,100\n").trials
    assert trial.conditions == {"model": "a", "completed_requests": "7"}
