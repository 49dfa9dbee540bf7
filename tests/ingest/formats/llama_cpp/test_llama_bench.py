from ingest_samples import (
    text_of,
    values_by_name,
)

from inferdeck.ingest.detection import read


def test_a_table_with_no_rows_is_a_failure():
    header = "".join(text_of("llama-bench.md").splitlines(keepends=True)[:2])
    assert [trial.status for trial in read(f"{header}CUDA error: out of memory\n".encode()).trials] == ["oom"]


TABLE = """| model | size | params | backend | test | t/s |
|---|---|---|---|---|---|
| llama 1B Q4_0 | 1.00 GiB | 1 B | CUDA | pp512 | 900.00 ± 1.00 |
"""


def test_only_stated_settings_are_conditions():
    (trial,) = read(f"llama-bench -m /m/tiny-Q4_0.gguf -p 512\n{TABLE}\nbuild: 0012abc (77)\n".encode()).trials
    assert trial.conditions == {
        **{"model": "tiny", "quant": "Q4_0", "engine": "llama.cpp", "backend": "CUDA"},
        **{"prompt_len": "512", "depth": "0", "commit": "0012abc", "build": "77"},
    }


def test_a_crash_after_some_rows_is_a_failure_too():
    finished, crashed = read(f"{TABLE}CUDA error: out of memory\n".encode()).trials
    assert (finished.status, crashed.status) == ("ok", "oom")
    assert crashed.conditions == {"model": "llama 1B", "quant": "Q4_0", "engine": "llama.cpp", "backend": "CUDA"}


def test_a_table_that_only_resembles_it_keeps_its_own_columns():
    (trial,) = read(b"model,gpu,sparsity,n_prompt,n_gen,avg_ts,vram_mib\nmine,A,0.5,0,128,50.5,2\n").trials
    assert trial.conditions == {"model": "mine", "device": "A", "sparsity": "0.5", "output_len": "128"}
    assert values_by_name(trial) == {"decode_throughput:mean": 50.5, "vram_used": 2 * 2**20}
    assert read(b"model,test,t/s\nmine,long chat,50.5\n").reader == "inferred"
