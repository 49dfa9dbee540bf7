from ingest_samples import (
    values_of,
)

from inferdeck.ingest.detection import read


def test_each_row_is_a_trial_with_pointers(fixtures):
    first, second, *_ = read((fixtures / "planner.txt").read_bytes()).trials
    assert first.conditions == {
        **{"model": "tiny", "device": "Test GPU", "arm": "kv_only", "kv_cache": "retained", "seed": "1"},
        **{"prompt_len": "128", "output_len": "8", "batch_size": "1"},
    }
    assert second.conditions["kv_cache"] == "recompute"
    e2e = next(measurement for measurement in second.measurements if measurement.metric == "e2e")
    assert (e2e.value, e2e.pointer, e2e.raw, e2e.raw_unit) == (750, "/results/1/runtime_seconds", "0.75", "s")


def test_planner_row_out_of_memory_keeps_its_peaks_but_has_no_time(fixtures):
    failed = read((fixtures / "planner.txt").read_bytes()).trials[3]
    assert failed.status == "oom"
    assert values_of(failed)["vram_peak_reserved"] == 4.2e9
    assert not {"e2e", "kv_cache_bytes"} & values_of(failed).keys()
