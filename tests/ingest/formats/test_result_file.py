"""Inferdeck's own format."""

import json

import pytest
from ingest_samples import (
    read_own_format,
    values_of,
)

from inferdeck.ingest.detection import read
from inferdeck.schemas.errors import RefusedError
from inferdeck.schemas.result_file import as_document


def test_hand_written_file_is_converted_and_traced(fixtures):
    first, second = read((fixtures / "own.txt").read_bytes()).trials
    assert first.conditions == {"model": "tiny", "quant": "int8", "temperature": "0.2", "flash": "true"}
    memory = first.measurements[0]
    assert (memory.value, memory.raw, memory.raw_unit) == (512 * 2**20, "512", "MiB")
    assert memory.pointer == "/trials/0/measurements/0/value"
    assert values_of(first, "median") == {"ttft": 145.75}
    assert values_of(second, "median") == {"ttft": 125}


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
        read_own_format(trial)


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(RefusedError, match="Upgrade"):
        read_own_format(format="inferdeck.result/2")


def test_a_misspelt_field_is_noted():
    assert "'units'" in read_own_format({"measurements": [{"metric": "ttft", "value": 1, "units": "s"}]}).notes[0]
