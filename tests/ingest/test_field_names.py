"""What is inferred from a field's name."""

import pytest
from ingest_samples import (
    read_trials,
)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("avg_ttft_ms", "2", {"ttft:mean": 2}),
        ("TTFT p99 (s)", "2", {"ttft:p99": 2000}),
        ("timeToFirstTokenP50Us", "2", {"ttft:median": 0.002}),
        ("tpot_ms_p99.9", "2", {"tpot:p99.9": 2}),
        ("min_e2e_latency_sec", "2", {"e2e:min": 2000}),
        ("decode_tokens_per_s", "2", {"decode_throughput": 2}),
        ("max_memory_reserved_gib", "2", {"vram_peak_reserved": 2**31}),
        ("model size", "13.9 GB", {"model_bytes": 13.9e9}),
        ("acc", "75.5", {"accuracy": 0.755}),
        ("ppl", "1", {"perplexity": 1, "nll": 0}),
        ("decode_tok_s", "2", {"decode_throughput": 2}),
        ("first_tok_s", "2", {"ttft": 2000}),
        ("time_per_output_token_s", "2", {"tpot": 2000}),
        ("TPOT (ms/token)", "2", {"tpot": 2}),
        ("Requests per Second", "2", {"request_throughput": 2}),
        ("aggregate_output_tokens_per_sec", "2", {"output_throughput": 2}),
        ("lat_p95_s", "2", {"e2e:p95": 2000}),
        ("req_latency_mean_s", "2", {"e2e:mean": 2000}),
        ("output_throughput", "2", {"output_throughput": 2}),
        ("request_throughput", "120 rpm", {"request_throughput": 2}),
        ("mean_power_w", "2", {"power:mean": 2}),
        ("streaming_metrics.avg_ttft_ms", "2", {"ttft:mean": 2}),
        ("calibration.ttft_ms", "2", {"calibration.ttft_ms": 2}),
        ("tokenizer.latency_ms", "2", {"tokenizer.latency_ms": 2}),
        ("ttft", "2", {"ttft (no unit)": 2}),
        ("tok/s", "2", {"output_throughput": 2}),
        ("peak_memory_mb", "2", {"peak_memory_mb": 2}),
        ("baseline_ttft_ms", "2", {"baseline_ttft_ms": 2}),
    ],
)
def test_a_name_gives_the_metric_statistic_and_unit(name, value, expected):
    assert read_trials(f"model,{name}\na,{value}\n") == [({"model": "a"}, expected)]
