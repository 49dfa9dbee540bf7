"""Numbers that a metric cannot have."""

import pytest
from ingest_samples import (
    read_own_format,
    values_of,
)


@pytest.mark.parametrize(
    ("name", "value"), [("ttft", float("nan")), ("ttft", float("inf")), ("ttft", -1), ("accuracy", 85)]
)
def test_an_impossible_number_is_missing_with_a_note(name, value):
    reading = read_own_format({"measurements": [{"metric": name, "value": value}, {"metric": "nll", "value": 2}]})
    assert values_of(reading.trials[0]) == {"nll": 2}
    assert "counts as missing" in reading.notes[0]
