import json

from ingest_samples import (
    values_of,
)

from inferdeck.ingest.detection import read


def test_each_turn_is_a_sample(fixtures):
    [trial] = read((fixtures / "phone.txt").read_bytes()).trials
    turns, probes = trial.series
    assert turns.values["decode_throughput"] == [40.5, None, 30.5]
    assert turns.labels["thermal"] == ["nominal", "warm", "warm"]
    assert probes.values == {"accuracy": [None, 1, 0]}
    assert values_of(trial) == {"ram_peak": 3.5e8, "ram_load_peak": 3e8}
    assert values_of(trial, "mean")["accuracy"] == 0.5
    assert "accuracy" not in values_of(trial, "median")


def test_a_missing_thermal_state_or_load_peak_stays_missing(fixtures):
    [run] = json.loads((fixtures / "phone.txt").read_text())
    del run["loadPeakFootprintBytes"], run["samples"][0]["thermalEnd"]
    [trial] = read(json.dumps([run]).encode()).trials
    assert trial.series[0].labels["thermal"][0] is None
    assert "ram_peak" not in values_of(trial)
