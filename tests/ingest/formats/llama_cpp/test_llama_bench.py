from ingest_samples import (
    text_of,
)

from inferdeck.ingest.detection import read


def test_a_table_with_no_rows_is_a_failure():
    header = "".join(text_of("llama-bench.md").splitlines(keepends=True)[:2])
    assert [trial.status for trial in read(f"{header}CUDA error: out of memory\n".encode()).trials] == ["oom"]
