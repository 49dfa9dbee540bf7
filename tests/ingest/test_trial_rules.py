"""The rules that apply to every trial."""

from ingest_samples import (
    read_own_format,
)


def test_secrets_and_reserved_keys_are_not_conditions():
    reading = read_own_format({"conditions": {"api_key": "hush", "source": "hub"}, "status": "failed"})
    assert reading.trials[0].conditions == {"source_name": "hub"}
    assert "hush" not in str(reading)
