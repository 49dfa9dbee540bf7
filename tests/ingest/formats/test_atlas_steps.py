from ingest_samples import (
    values_of,
)

from inferdeck.ingest.detection import read


def test_modes_and_phases_are_not_pooled(fixtures):
    eager, graph = read((fixtures / "atlas.txt").read_bytes()).trials
    assert eager.conditions == {"engine": "atlas", "mode": "eager", "cache_slots": "512"}
    assert graph.series[0].values["step_time"] == [60]
    [steps] = eager.series
    assert (steps.labels["phase"], steps.lines) == (["prefill", "decode", "decode"], [1, 3, 4])
    assert steps.values["expert_bytes_read"][0] == 4.5 * 2**30
    means = {
        measurement.basis: measurement.value
        for measurement in eager.measurements
        if (measurement.metric, measurement.stat) == ("step_time", "mean")
    }
    assert means == {"eager mode, prefill steps": 2000, "eager mode, decode steps": 90}
    assert values_of(eager) == {"cache_hit_rate": 465 / 480}


def test_atlas_older_form_and_a_cut_line(fixtures):
    content = (fixtures / "atlas.txt").read_bytes().replace(b" (eager)", b"") + b"DS41 step: 1 tok pos 35: total 6"
    reading = read(content)
    assert "mode" not in reading.trials[0].conditions
    assert any("line 8" in note for note in reading.notes)
