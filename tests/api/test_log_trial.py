"""`Store.log` stores exactly what it is given, or nothing."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from inferdeck import InferdeckError, Store


def test_a_trial_keeps_its_values_units_and_conditions():
    store = Store()
    metrics = {"ttft": [101.0, "0.0985 s", None], "vram_used": "7.9 GiB", "e2e:p99": "2 sec", "error_rate": "4%"}
    store.log("nightly", metrics | {"energy": "5 J"}, conditions={"build": "412", "tp": np.int64(2), "fp8": True})
    rows = store.query(
        "SELECT metric, stat, value, unit, raw, raw_unit FROM results WHERE origin = 'stated' ORDER BY 1"
    )
    assert rows.rows() == [
        ("e2e", "p99", 2000, "ms", "2.0", "s"),
        ("energy", "value", 5, "J", "5.0", "J"),
        ("error_rate", "value", 0.04, "ratio", "4.0", "%"),
        ("vram_used", "value", 7.9 * 2**30, "bytes", "7.9", "GiB"),
    ]
    assert store.query("SELECT position, value FROM samples ORDER BY 1").rows() == [(0, 101), (1, 98.5)]
    conditions = store.query("SELECT DISTINCT conditions FROM results").rows()
    assert conditions == [({"build": "412", "tp": "2", "fp8": "true"},)]


@pytest.mark.parametrize("samples", [(1, 2), range(1, 3), np.array([1, 2], np.float32), pl.Series([1.0, 2.0])])
def test_samples_may_be_any_sequence_of_numbers(samples):
    Store().log("s", {"ttft": samples, "itl": [4, 5, np.float32(6)], "nll": np.float64(2)})
    rows = Store().query("SELECT metric, kind, list(value ORDER BY position) FROM samples GROUP BY ALL ORDER BY 1")
    assert rows.rows() == [("itl", "chunk", [4, 5, 6]), ("ttft", "request", [1, 2])]


@pytest.mark.parametrize(
    "durations",
    [[timedelta(seconds=0.1)], np.array([10**8], "timedelta64[ns]"), pl.Series([10**8], dtype=pl.Duration("ns"))],
)
def test_a_duration_keeps_its_length(durations):
    Store().log("s", {"ttft": durations, "e2e": durations[0]})
    assert Store().query("SELECT DISTINCT value FROM results").rows() == [(100,)]


def test_an_unregistered_metrics_units_are_converted_and_never_mixed_with_bare_numbers():
    store = Store()
    for arm, value in {"a": "1.5 s", "b": "900 ms", "c": ["2 s", "2100 ms"], "bare": [1, 2]}.items():
        store.log("s", {"warm_up": value}, {"arm": arm})
    answer = store.pick("s", minimize="warm_up")
    assert answer.table.select("Candidate", "warm_up median (ms)").rows() == [("b", 900), ("a", 1500), ("c", 2050)]
    assert "left out" in answer.notes[0]


@pytest.mark.parametrize(("value", "stored"), [(np.float32(0.7), "0.7"), (np.True_, "true"), (np.float32(8), "8")])
def test_a_numpy_condition_is_found_again(value, stored):
    store = Store()
    store.log("s", {"nll": 1}, {"k": value})
    store.log("s", {"nll": 2}, {"k": "other"})
    assert store.query("SELECT conditions['k'] FROM results WHERE value = 1").item() == stored
    assert store.pick("s", maximize="nll", where={"k": value}).to_dict()["winner"]["values"] == {"nll": 1}


def test_logging_the_same_values_twice_makes_two_repeats():
    store = Store()
    for _ in range(2):
        store.log("s", {"ttft": 5, "nll": 2})
    assert store.frontier("s", "ttft", "nll").to_dict()["points"][0]["n"] == 2


def test_a_failed_run_needs_no_metrics():
    Store().log("s", {}, {"batch_size": 64}, status="oom")
    assert Store().query("SELECT status FROM results").item() == "oom"


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("ttft", "fast", "'fast'"),
        ("ttft", "7.9 GiB", "GiB is not a unit of ttft"),
        ("ttft", "1,5 s", "'1,5 s'"),
        ("ttft", "100 to 200", "'100 to 200'"),
        ("ttft", float("nan"), "nan"),
        ("ttft", float("inf"), "inf"),
        ("ttft", "1e308 s", "1e308"),
        ("ttft", -1, "0 or more"),
        ("ttft", None, "None"),
        ("ttft", True, "True"),
        ("ttft", {"p99": 1}, "{'p99': 1}"),
        ("ttft", {1, 2}, "{1, 2}"),
        ("ttft", [], "no numbers"),
        ("ttft", [1, "slow"], "'slow'"),
        ("ttft", [1, float("nan")], "nan"),
        ("ttft", [[1, 2]], "[1, 2]"),
        ("ttft:p99", [1, 2], "a list"),
        ("ttft:worst", 1, "'ttft:worst'"),
        ("vram_used", 7.9, "'7.9 GiB'"),
        ("accuracy", 85, "from 0 to 1"),
        ("perplexity", 0.5, "1 or more"),
        ("my_score", "3 apples", "apples"),
        ("my_time", ["3 s", 4], "different units"),
        ("vram_used", 16, "'16 GiB'"),
        ("ttft", bytearray(b"12"), "12"),
        ("ttft", np.array(["2026-01-01"], "datetime64[ns]"), "2026"),
        ("nll", np.timedelta64(3, "s"), "ms is not a unit of nll"),
        ("nll:value", 3, "twice"),
    ],
)
def test_a_value_that_is_not_understood_is_named_and_nothing_is_stored(home, key, value, named):
    with pytest.raises(InferdeckError) as error:
        Store().log("s", {"nll": 2} | {key: value})
    assert key.partition(":")[0] in str(error.value)
    assert named in str(error.value)
    assert not home.exists()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"conditions": {"build": None}}, "build=None"),
        ({"conditions": {"build": ""}}, "build="),
        ({"conditions": {"gpus": [0, 1]}}, "gpus="),
        ({"conditions": {"study": "x"}}, "study"),
        ({"conditions": {"api_key": "x"}}, "secret"),
        ({"conditions": "build=1"}, "build=1"),
        ({"status": "crashed"}, "crashed"),
        ({"study": " "}, "needs a name"),
        ({"metrics": {}}, "at least one metric"),
    ],
)
def test_so_is_any_other_argument(home, arguments, named):
    with pytest.raises(InferdeckError, match=named):
        Store().log(**{"study": "s", "metrics": {"nll": 2}} | arguments)
    assert not home.exists()
