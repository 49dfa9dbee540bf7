from ingest_samples import (
    text_of,
)

from inferdeck.ingest.detection import read


def test_gaps_that_contradict_the_summary_give_no_samples():
    reading = read(text_of("vllm.json").replace('"mean_tpot_ms": 30.0', '"mean_tpot_ms": 60.0').encode())
    assert "tpot" not in reading.trials[0].series[0].values
    assert "do not add up" in reading.notes[0]
