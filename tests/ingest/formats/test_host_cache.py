from ingest_samples import (
    values_of,
)

from inferdeck.ingest.detection import read
from inferdeck.schemas.notes import QuotedNote


def test_each_pass_is_a_trial(fixtures):
    reading = read((fixtures / "host.txt").read_bytes())
    cold, revisit = reading.trials
    assert revisit.series[0].labels == {
        "reuse": ["hit", "miss"],
        "path": ["shared_stable_prefix", "root"],
        "visit": ["revisit", "revisit"],
    }
    assert values_of(revisit) == {
        **{"cache_hit_rate": 0.5, "ram_peak": 5e9},
        **{"spill_bytes": 2048, "restore_time": 20, "evictions": 3},
    }
    assert values_of(revisit, "p50_nearest_rank") == {"ttft_visible": 100}
    assert "spill_bytes" not in values_of(cold)  # it would include the earlier requests
    assert "The file says: A sentence of the file's own." in reading.notes


def test_only_the_files_own_prose_is_marked_as_quoted(fixtures):
    notes = read((fixtures / "host.txt").read_bytes()).notes
    assert [isinstance(note, QuotedNote) for note in notes] == [note.startswith("The file says") for note in notes]
