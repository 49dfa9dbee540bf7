"""JSON that is cut off or cannot be stored as it is."""

import pytest
from ingest_samples import (
    values_by_name,
)

from inferdeck.ingest.detection import read
from inferdeck.schemas.records import Source
from inferdeck.store import reads

ROW = '{"n_prompt": 0, "n_gen": 128, "avg_ts": 50.5}'


@pytest.mark.parametrize(
    "text",
    [
        f"[\n  {ROW},\n  {ROW[:-3]}",
        f"[\n  {ROW}",
        f"{ROW}\n{ROW[:-3]}",
        f"{ROW[:20]}\n{ROW}\n",
        "n_prompt,n_gen,avg_ts,stddev_ts\n0,128,50.5,1\n0,128,5",
        "| test | t/s |\n|---|---|\n| tg128 | 50.5 ± 1 |\n| tg256 | 4",
    ],
)
def test_a_cut_off_file_gives_its_complete_rows_and_a_note(text):
    reading = read(text.encode())
    assert [values_by_name(trial)["decode_throughput:mean"] for trial in reading.trials] == [50.5]
    assert any("cut off" in note or "broken" in note for note in reading.notes)


def test_half_a_surrogate_pair_can_be_stored(fixtures):
    content = (fixtures / "own.txt").read_bytes().replace(b"tiny", rb"a\ud800")
    assert reads.unstored_results(Source("s", "f", content, read(content)))["conditions"][0]["model"] == "a?"
