import json

import pytest

from inferdeck.ingest.detection import read
from inferdeck.schemas.errors import RefusedError
from inferdeck.schemas.result import as_document


def numbers(trial, stat="value"):
    return {one.metric: one.value for one in trial.measurements if one.stat == stat}


def own(*trials, **top):
    return read(json.dumps({"format": "inferdeck.result/1", "trials": trials, **top}).encode())


def test_planner_rows_are_traced_trials(fixtures):
    first, second, *_ = read((fixtures / "planner.txt").read_bytes()).trials
    assert first.conditions == {
        **{"model": "tiny", "device": "Test GPU", "arm": "kv_only", "kv_cache": "retained", "seed": "1"},
        **{"prompt_len": "128", "output_len": "8", "batch_size": "1"},
    }
    assert second.conditions["kv_cache"] == "recompute"
    e2e = next(one for one in second.measurements if one.metric == "e2e")
    assert (e2e.value, e2e.pointer, e2e.raw, e2e.raw_unit) == (750, "/results/1/runtime_seconds", "0.75", "s")


def test_planner_row_out_of_memory_keeps_its_peaks_but_has_no_time(fixtures):
    failed = read((fixtures / "planner.txt").read_bytes()).trials[3]
    assert failed.status == "oom"
    assert numbers(failed)["vram_peak_reserved"] == 4.2e9
    assert not {"e2e", "kv_cache_bytes"} & numbers(failed).keys()


def test_host_cache_passes(fixtures):
    reading = read((fixtures / "host.txt").read_bytes())
    cold, revisit = reading.trials
    assert revisit.series[0].labels == {
        "reuse": ["hit", "miss"],
        "path": ["shared_stable_prefix", "root"],
        "visit": ["revisit", "revisit"],
    }
    assert numbers(revisit) == {
        **{"cache_hit_rate": 0.5, "ram_peak": 5e9},
        **{"spill_bytes": 2048, "restore_time": 20, "evictions": 3},
    }
    assert numbers(revisit, "p50_nearest_rank") == {"ttft_visible": 100}
    assert "spill_bytes" not in numbers(cold)  # it would include the earlier requests
    assert "The file says: A sentence of the file's own." in reading.notes


def test_phone_turns(fixtures):
    [trial] = read((fixtures / "phone.txt").read_bytes()).trials
    turns, probes = trial.series
    assert turns.values["decode_throughput"] == [40.5, None, 30.5]
    assert turns.labels["thermal"] == ["nominal", "warm", "warm"]
    assert probes.values == {"accuracy": [None, 1, 0]}
    assert numbers(trial) == {"ram_peak": 3.5e8, "ram_load_peak": 3e8}
    assert numbers(trial, "mean")["accuracy"] == 0.5
    assert "accuracy" not in numbers(trial, "median")


def test_phone_without_thermal_state_or_load_peak_claims_neither(fixtures):
    [run] = json.loads((fixtures / "phone.txt").read_text())
    del run["loadPeakFootprintBytes"], run["samples"][0]["thermalEnd"]
    [trial] = read(json.dumps([run]).encode()).trials
    assert trial.series[0].labels["thermal"][0] is None
    assert "ram_peak" not in numbers(trial)


def test_diffusion_rows(fixtures):
    ar, plain, refill, real = read((fixtures / "diffusion.txt").read_bytes()).trials
    assert [ar.conditions, plain.conditions, refill.conditions, real.conditions] == [
        {"arm": "ar"},
        {"arm": "diffusion", "K": "4", "checkpoint": "t1"},
        {"arm": "refill", "K": "4", "p": "0.2", "R": "2", "checkpoint": "t1"},
        {"arm": "real text"},
    ]
    assert numbers(refill) == {
        **{"model_calls": 6, "e2e": 64, "output_throughput": 64000},
        **{"nll": 4, "duplicate_rate": 0.04, "distinct_2": 0.45},
    }
    assert numbers(real).keys() == {"nll", "duplicate_rate", "distinct_2"}
    assert {one.pointer for one in refill.measurements} == {"line 6"}


def test_diffusion_row_cut_inside_its_last_number_is_skipped(fixtures):
    reading = read((fixtures / "diffusion.txt").read_bytes().removesuffix(b"500 |\n"))
    assert len(reading.trials) == 3
    assert "line 7" in reading.notes[-1]


def test_diffusion_row_of_an_unknown_kind_is_noted_and_a_further_column_is_harmless(fixtures):
    content = (fixtures / "diffusion.txt").read_bytes().replace(b"AR (", b"BEAM (").replace(b"0.4500", b"0.4500 d3=1")
    reading = read(content)
    assert [trial.conditions["arm"] for trial in reading.trials] == ["diffusion", "refill", "real text"]
    assert "line 3" in reading.notes[-1]


def test_atlas_keeps_modes_and_phases_apart(fixtures):
    eager, graph = read((fixtures / "atlas.txt").read_bytes()).trials
    assert eager.conditions == {"engine": "atlas", "mode": "eager", "cache_slots": "512"}
    assert graph.series[0].values["step_time"] == [60]
    [steps] = eager.series
    assert (steps.labels["phase"], steps.lines) == (["prefill", "decode", "decode"], [1, 3, 4])
    assert steps.values["expert_bytes_read"][0] == 4.5 * 2**30
    means = {one.basis: one.value for one in eager.measurements if (one.metric, one.stat) == ("step_time", "mean")}
    assert means == {"eager mode, prefill steps": 2000, "eager mode, decode steps": 90}
    assert numbers(eager) == {"cache_hit_rate": 465 / 480}


def test_atlas_older_form_and_a_cut_line(fixtures):
    content = (fixtures / "atlas.txt").read_bytes().replace(b" (eager)", b"") + b"DS41 step: 1 tok pos 35: total 6"
    reading = read(content)
    assert "mode" not in reading.trials[0].conditions
    assert any("line 8" in note for note in reading.notes)


def test_hand_written_file_is_converted_and_traced(fixtures):
    first, second = read((fixtures / "own.txt").read_bytes()).trials
    assert first.conditions == {"model": "tiny", "quant": "int8", "temperature": "0.2", "flash": "true"}
    memory = first.measurements[0]
    assert (memory.value, memory.raw, memory.raw_unit) == (512 * 2**20, "512", "MiB")
    assert memory.pointer == "/trials/0/measurements/0/value"
    assert numbers(first, "median") == {"ttft": 145.75}
    assert numbers(second, "median") == {"ttft": 125}


@pytest.mark.parametrize("name", ["planner", "host", "phone", "diffusion", "atlas", "own"])
def test_own_format_reads_back_whole(fixtures, name):
    first = read((fixtures / f"{name}.txt").read_bytes())
    again = read(json.dumps(as_document(first), allow_nan=False).encode())
    assert again.trials == first.trials
    assert set(first.notes) <= set(again.notes)


@pytest.mark.parametrize(
    ("trial", "cause"),
    [
        ({"measurements": [{"metric": "ttft", "value": "fast"}]}, "/trials/0/measurements/0/value should be a number"),
        ({"measurements": [{"metric": "ttft", "value": True}]}, "should be a number"),
        ({"measurements": [{"metric": "ttft", "value": "1,234"}]}, "should be a number"),
        ({"measurements": [{"metric": "ttft"}]}, "/value is missing"),
        ({"measurements": [{"value": 1}]}, "/metric is missing"),
        ({"measurements": [{"metric": "ttft", "value": 1, "unit": "MiB"}]}, "'MiB' is not a unit of ttft"),
        ({"measurements": [{"metric": "ttft", "value": 1, "stat": "avg"}]}, "/stat should be value, mean"),
        ({"measurements": [{"metric": "ttft", "value": 1}] * 2}, "twice"),
        ({"series": [{"values": {"ttft": [1, 2]}, "labels": {"reuse": ["hit"]}}]}, "ttft has 2, reuse has 1"),
        ({"series": [{"values": {"ttft": 3}}]}, "should be a list"),
        ({"status": "great"}, "one of ok, partial, failed, oom"),
        ({"conditions": {"model": ["a"]}}, "/conditions/model should be text or a number"),
        ({"conditions": {"model": "a"}}, "holds no measurements"),
    ],
)
def test_a_faulty_trial_is_refused_naming_the_place(trial, cause):
    with pytest.raises(RefusedError, match=cause):
        own(trial)


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(RefusedError, match="Upgrade"):
        own(format="inferdeck.result/2")


@pytest.mark.parametrize(
    ("name", "value"), [("ttft", float("nan")), ("ttft", float("inf")), ("ttft", -1), ("accuracy", 85)]
)
def test_an_impossible_number_is_missing_with_a_note(name, value):
    reading = own({"measurements": [{"metric": name, "value": value}, {"metric": "nll", "value": 2}]})
    assert numbers(reading.trials[0]) == {"nll": 2}
    assert "counts as missing" in reading.notes[0]


def test_a_misspelt_field_is_noted():
    assert "'units'" in own({"measurements": [{"metric": "ttft", "value": 1, "units": "s"}]}).notes[0]


def test_secrets_and_reserved_keys_are_not_conditions():
    reading = own({"conditions": {"api_key": "hush", "source": "hub"}, "status": "failed"})
    assert reading.trials[0].conditions == {"source_name": "hub"}
    assert "hush" not in str(reading)
