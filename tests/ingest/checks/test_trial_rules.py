"""The rules that apply to every trial."""

import re

from ingest_samples import (
    read_own_format,
)


def test_secrets_and_reserved_keys_are_not_conditions():
    reading = read_own_format({"conditions": {"api_key": "hush", "source": "hub"}, "status": "failed"})
    assert reading.trials[0].conditions == {"source_name": "hub"}
    assert "hush" not in str(reading)


def test_secrets_and_control_characters_leave_every_part_of_a_reading():
    text = "http://h?key=hush \x1b[0m\x07"
    trial = {
        "conditions": {text: text},
        "measurements": [{"metric": text, "value": 1, "pointer": text, "basis": text}],
        "series": [{"values": {text: [1]}, "labels": {"url": [text]}, "pointer": text}],
        "caveats": [{"finding": text}],
    }
    shown = str(read_own_format(trial, notes=[text], credit=text))
    assert "key=***" in shown
    assert not {"hush", "x1b", "x07"} & set(re.findall(r"\w+", shown))
