"""Building trials from the records of an unknown format."""

from ingest_samples import (
    read_trials,
)

from inferdeck.ingest.detection import read


def test_rows_of_requests_are_samples_and_failures_stay_out():
    text = "request_id,ttft_s,output_tokens,status\n1,0.1,17,200\n2,0.01,0,500\n3,0.0,0,200\n4,0.3,19,200\n"
    [trial] = read(text.encode()).trials
    assert (trial.series[0].values["ttft"], trial.series[0].lines) == ([100, None, None, 300], [2, 3, 4, 5])
    assert read_trials(text)[0][1]["error_rate"] == 0.5


def test_a_sample_keeps_its_index_in_the_array():
    rows = ", ".join(f'{{"id": {i}, "model": "{"ab"[i % 2]}", "ttft_ms": {i + 1}}}' for i in range(4))
    series = read(f"[{rows}]".encode()).trials[1].series[0]
    assert (series.pointers["ttft"], series.values["ttft"]) == ("/*/ttft_ms", [None, 2, None, 4])


def test_oom_instead_of_a_value_is_a_failure():
    assert [trial.status for trial in read(b"quant,ttft_ms\nint8,5\nfp16,OOM\n").trials] == ["ok", "oom"]
