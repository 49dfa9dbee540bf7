"""Finding the records of an unknown format."""

import pytest
from ingest_samples import (
    parquet,
    read_trials,
)


@pytest.mark.parametrize(
    "text",
    [
        '[{"model": "a", "ttft_ms": 1.5}, {"model": "b", "ttft_ms": "2.5"}]',
        '{"model": "a", "ttft_ms": 1.5}\n{"model": "b", "ttft_ms": 2.5}',
        '{"runs": [{"config": {"model": "a"}, "metrics": {"ttft_ms": 1.5}},'
        ' {"config": {"model": "b"}, "metrics": {"ttft_ms": 2.5}}]}',
        '{"models": {"a": {"ttft_s": 0.0015}, "b": {"ttft_s": 0.0025}}}',
        '{"model": ["a", "b"], "ttft_ms": [1.5, 2.5]}',
        "model\tttft_ms\na\t1.5\nb\t2.5\n",
        ",model,ttft\n,,ms\n0,a,1.5\n1,b,2.5\nTotal,,4\n",
        "MODEL;TTFT (MS)\na;1,5\nb;2,5\n",
        "model,metric,value,unit\na,ttft,1.5,ms\nb,ttft,2.5,ms\n",
        "# Results\n\n| Model | TTFT |\n|:--|--:|\n| **a** | 1.5 ms |\n| `b` | 0.0025 s |\n",
        "10:00:00 INFO model=a ttft=1.5ms\nwarming up\n10:00:01 INFO model=b ttft=2.5ms\n",
        "model=a\nttft_ms=1.5\n\nmodel=b\nttft_ms=2.5\n",
        parquet(model=["a", "b"], ttft_ms=[1.5, 2.5]),
    ],
    ids=range(13),
)
def test_one_table_in_many_shapes(text):
    assert read_trials(text) == [({"model": "a"}, {"ttft": 1.5}), ({"model": "b"}, {"ttft": 2.5})]


def test_nested_statistics_and_settings():
    text = '{"config": {"top_k": 5, "timeout_ms": 9}, "api_key": "hush", "ttft_s": {"p50": 0.1, "p99": 0.3}}'
    assert read_trials(text) == [
        ({"config.top_k": "5", "config.timeout_ms": "9"}, {"ttft:median": 100, "ttft:p99": 300})
    ]


def test_a_transposed_table_has_an_arm_for_each_column():
    assert read_trials("Metric,fp16,int8\nTTFT (ms),10,12\n") == [
        ({"arm": "fp16"}, {"ttft": 10}),
        ({"arm": "int8"}, {"ttft": 12}),
    ]
