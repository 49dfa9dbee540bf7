"""Values that cannot be true."""

import pytest
from ingest_samples import read_own_format, values_by_name


def checked(values, **more):
    measurements = [
        {"metric": name.partition(":")[0], "stat": name.partition(":")[2] or "value", "value": value}
        for name, value in values.items()
    ]
    [trial] = read_own_format({"measurements": measurements, **more}).trials
    return trial.status, list(values_by_name(trial)), [caveat.kind for caveat in trial.caveats]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"ttft": 0, "decode_throughput": 0, "vram_used": 0, "input_tokens": 5}, ("failed", [], [])),
        ({"ttft:mean": 14, "ttft:median": 0, "ttft:p99": 150}, ("ok", ["ttft:p99"], ["zero latency"])),
        ({"ttft:mean": 14, "ttft:std": 0, "error_rate": 0}, ("ok", ["ttft:mean", "ttft:std", "error_rate"], [])),
        ({"tpot:mean": 14, "tpot:min": 0}, ("ok", ["tpot:mean"], [])),
        ({"ttft": 5, "vram_peak_allocated": 0}, ("ok", ["ttft", "vram_peak_allocated"], ["zero memory"])),
        (
            {"ttft": 90, "e2e": 90, "tpot": 0.001, "output_tokens": 50},
            ("ok", ["e2e", "output_tokens"], ["not streamed"]),
        ),
        ({"ttft": 90, "e2e": 90}, ("ok", ["ttft", "e2e"], ["not streamed"])),
        ({"ttft": 90, "e2e": 90, "output_tokens": 1}, ("ok", ["ttft", "e2e", "output_tokens"], [])),
        *(
            (
                {"ttft": 100, "e2e": e2e, "tpot": 2, "output_throughput": 500, "output_tokens": 200},
                ("ok", ["ttft", "e2e", "tpot", "output_throughput", "output_tokens"], kinds),
            )
            for e2e, kinds in ((500, []), (6500, ["system TPOT"]))
        ),
        ({"ttft": 900, "e2e": 2}, ("ok", ["ttft", "e2e"], ["TTFT above latency"])),
    ],
)
def test_stated_values(values, expected):
    assert checked(values) == expected


def test_a_sample_of_zero_stays_out_of_the_mean():
    [trial] = read_own_format({"series": [{"values": {"ttft": [0, 10, 20]}}]}).trials
    assert values_by_name(trial)["ttft:mean"] == 15
