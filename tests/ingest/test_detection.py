"""Detecting a file's format, and the reason given for a refusal."""

import pytest
from ingest_samples import (
    SAMPLES,
    text_of,
)

from inferdeck.ingest.detection import read
from inferdeck.ingest.formats import READERS, load
from inferdeck.schemas.errors import NoResultsError, RefusedError


def test_one_log_of_several_tools():
    names = ("llama-bench.md", "vllm.log", "mlperf.txt", "ollama.log", "vllm.log")
    reading = read("\n".join(map(text_of, names)).encode())
    assert (reading.reader, len(reading.trials)) == ("llama-bench + vllm + ollama + mlperf", 6)


def test_every_format_has_a_sample():
    names = {name for content in SAMPLES.values() for name in read(content).reader.split(" + ")}
    assert names == {"inferred", *(load(name).NAME for name in READERS)}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "empty"),
        (b"pub struct Runtime { pub step_ms: f64 }\nPrints a line a step if DIAG=1.", "holds no measurements"),
        (b'{"name": "x"}', "no known format"),
        (b'{"hidden_size": 4096, "rms_norm_eps": 1e-5}', "map it: --map"),
        (b"model,ttft_ms\n", "only a header"),
        (b"| model | ttft_ms |\n|--|--|\n", "only a header"),
        (b"model,quant,ttft_ms,tpot_ms\nllama,fp1", "cut off"),
        (b"Q4_0\t1900\nQ8_0\t3200\n", "no header"),
        (b'{"format": "inferdeck.result/1",\n "trials": [{"cond', "Line 2, column 14: the JSON ends early"),
        (b'{"a": 1 "b": 2}', "broken JSON"),
        (b"[" * 100_000, "nested too deeply"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        (b"PK\x03\x04 and no more", "archive is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(content, cause):
    with pytest.raises(RefusedError, match=cause) as refusal:
        read(content)
    assert isinstance(refusal.value, NoResultsError) == (cause in ("holds no measurements", "binary"))
