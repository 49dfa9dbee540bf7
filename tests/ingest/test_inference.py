"""Files of no known format."""

import io

import polars as pl
import pytest

from inferdeck.ingest.detection import read
from inferdeck.ingest.generic.mapping import parse_mapping
from inferdeck.schemas.errors import RefusedError
from inferdeck.schemas.records import Options


def trials(text, *mapping):
    reading = read(text if isinstance(text, bytes) else text.encode(), Options(mapping=parse_mapping(mapping)))
    return [
        (t.conditions, {f"{m.metric}:{m.stat}".removesuffix(":value"): round(m.value, 6) for m in t.measurements})
        for t in reading.trials
    ]


def notes(text):
    return " ".join(read(text.encode()).notes)


@pytest.mark.parametrize(
    ("name", "value", "figure"),
    [
        ("avg_ttft_ms", "2", {"ttft:mean": 2}),
        ("TTFT p99 (s)", "2", {"ttft:p99": 2000}),
        ("timeToFirstTokenP50Us", "2", {"ttft:median": 0.002}),
        ("tpot_ms_p99.9", "2", {"tpot:p99.9": 2}),
        ("min_e2e_latency_sec", "2", {"e2e:min": 2000}),
        ("decode_tokens_per_s", "2", {"decode_throughput": 2}),
        ("max_memory_reserved_gib", "2", {"vram_peak_reserved": 2**31}),
        ("model size", "13.9 GB", {"model_bytes": 13.9e9}),
        ("acc", "75.5", {"accuracy": 0.755}),
        ("ppl", "1", {"perplexity": 1, "nll": 0}),
        ("ttft", "2", {"ttft (no unit)": 2}),
        ("tok/s", "2", {"tok/s": 2}),
        ("peak_memory_mb", "2", {"peak_memory_mb": 2}),
        ("baseline_ttft_ms", "2", {"baseline_ttft_ms": 2}),
    ],
)
def test_what_a_name_says(name, value, figure):
    assert trials(f"model,{name}\na,{value}\n") == [({"model": "a"}, figure)]


def parquet():
    file = io.BytesIO()
    pl.DataFrame({"model": ["a", "b"], "ttft_ms": [1.5, 2.5]}).write_parquet(file)
    return file.getvalue()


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
        parquet(),
    ],
    ids=range(13),
)
def test_one_table_in_many_shapes(text):
    assert trials(text) == [({"model": "a"}, {"ttft": 1.5}), ({"model": "b"}, {"ttft": 2.5})]


def test_nested_statistics_and_settings():
    text = '{"config": {"top_k": 5, "timeout_ms": 9}, "api_key": "hush", "ttft_s": {"p50": 0.1, "p99": 0.3}}'
    assert trials(text) == [({"config.top_k": "5", "config.timeout_ms": "9"}, {"ttft:median": 100, "ttft:p99": 300})]


def test_metrics_down_the_side():
    assert trials("Metric,fp16,int8\nTTFT (ms),10,12\n") == [
        ({"arm": "fp16"}, {"ttft": 10}),
        ({"arm": "int8"}, {"ttft": 12}),
    ]


def test_rows_of_requests_are_samples_and_failures_stay_out():
    text = "request_id,ttft_s,output_tokens,status\n1,0.1,17,200\n2,0.01,0,500\n3,0.0,0,200\n4,0.3,19,200\n"
    [trial] = read(text.encode()).trials
    assert (trial.series[0].values["ttft"], trial.series[0].lines) == ([100, None, None, 300], [2, 3, 4, 5])
    assert trials(text)[0][1]["error_rate"] == 0.5


def test_a_samples_position_is_its_rows_in_the_array():
    rows = ", ".join(f'{{"id": {i}, "model": "{"ab"[i % 2]}", "ttft_ms": {i + 1}}}' for i in range(4))
    series = read(f"[{rows}]".encode()).trials[1].series[0]
    assert (series.pointers["ttft"], series.values["ttft"]) == ("/*/ttft_ms", [None, 2, None, 4])


def test_a_word_in_the_place_of_a_figure_is_a_failure():
    assert [trial.status for trial in read(b"quant,ttft_ms\nint8,5\nfp16,OOM\n").trials] == ["ok", "oom"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Percentile,TTFT (s)\n10%,0.1\n50%,0.2\n99%,2\n", [{"ttft:p10": 100, "ttft:median": 200, "ttft:p99": 2000}]),
        (
            ",ttft_ms,tpot_ms\ncount,3,3\nmean,20,\nstd,10,\n50%,19,\n",
            [{"ttft:mean": 20, "ttft:std": 10, "ttft:median": 19}],
        ),
        ("model,stat,ttft_ms\na,mean,1\na,max,2\nb,mean,3\n", [{"ttft:mean": 1, "ttft:max": 2}, {"ttft:mean": 3}]),
        ("request,ttft_ms\n1,10\n2,20\n3,30\nStd,10\nMax,30\nCount,3\n", [{"ttft:mean": 20, "ttft:median": 20}]),
        ("gpu,ttft_ms\nP40,1\nP100,2\n", [{"ttft": 1}, {"ttft": 2}]),
        ("model,ttft_ms\na,1.2 s\nb,800\n", [{"ttft": 1200}, {"ttft": 800}]),
        ("model,acc\na,0.725\nb,71%\n", [{"accuracy": 0.71}]),
        ("model,requests,total_time_s\na,1000,100\n", [{"duration": 100_000}]),
        ("model,bs,ttft_ms,tpot_ms\na,1,10,2\nb,20,3\nc,1,30,4\n", [{"ttft": 10, "tpot": 2}, {"ttft": 30, "tpot": 4}]),
        (
            "model,ttft_ms,tpot_ms\na,10,5\nb,skipped,skipped\nc,30,6\n",
            [{"ttft": 10, "tpot": 5}, {"ttft": 30, "tpot": 6}],
        ),
        ("success,failed,ttft_ms\n998,2,5\n", [{"success": 998, "failed": 2, "ttft": 5}]),
        ("oom,error,ttft_ms\nN,OK,5\n", [{"ttft": 5}]),
        (
            "id,status,ttft_ms\n1,ok,10\n2,ConnectionError,30000\n3,ok,12\n4,rate_limited,1\n",
            [{"error_rate": 0.5, "error_rate:mean": 0.5, "ttft:mean": 11, "ttft:median": 11}],
        ),
        (
            "Prefill. latency: 2 ms, bs: 1\nDecode. latency: 1 ms, bs: 1\nTotal. latency: 3 ms, bs: 1",
            [{"e2e": n} for n in (2, 1, 3)],
        ),
        ("model,ppl\na,0\nb,0.5\nc,1\n", [{"perplexity": 1, "nll": 0}]),
        ("m,foo_ms\na,1 ms\nb,1e308 s\n", [{"foo_ms": 1}]),
    ],
)
def test_what_could_be_misread(text, expected):
    assert [figures for _, figures in trials(text)] == expected


def test_nothing_is_guessed_silently():
    assert "--map 'ttft=ttft:UNIT'" in notes("ttft=0.2")
    assert "1,000,000 bytes" in notes("model_size_mb=5")
    assert "another field may be ttft too" in notes("ttft_ms=200\nttft_s=0.3")
    assert "decimal point" in notes("model;ttft_ms\na;1.234\n")
    with pytest.raises(RefusedError, match="Line 2: 1,234 may have decimals or thousands"):
        read(b"model;ttft_ms\na;1,234\n")


def test_the_user_has_the_last_word():
    text = "gpu,t,ppl,n\nx,2,5,0.5\n"
    mapping = ("T=ttft:p99:s", "ppl=ignore", "n=condition:dropout", "gpu=condition")
    assert trials(text, *mapping) == [({"gpu": "x", "dropout": "0.5"}, {"ttft:p99": 2000})]
    assert trials("size=2 MB", "size=model_bytes:MiB") == [({}, {"model_bytes": 2**21})]
    with pytest.raises(RefusedError, match="t needs a unit"):
        trials(text, "t=ttft")
    with pytest.raises(RefusedError, match="t and n are both mapped to ttft"):
        trials(text, "t=ttft:s", "n=ttft:s")


@pytest.mark.parametrize(
    "text",
    [
        "import time\nimport torch\nttft_ms = 12.5\n",
        "def run():\n    return {'a': 1}\nlatency_ms = 5\n",
        "We ran the model on all of our machines and it did well.\nTTFT: 120 ms\n",
        '{"model": "llama", "max_tokens": 128, "timeout_s": 30, "max_latency_ms": 500}',
        '{"num_local_experts": 8, "router_aux_loss_coef": 0.02}',
        '{"name": "app", "version": 3, "hidden_size": 4096, "eps": 0.001}',
        "loading the model now\n  Device 0: GPU, VMM: yes, VRAM: 24563 MiB\nload: cache size = 1.9 MB\n",
    ],
)
def test_prose_code_and_settings_are_no_measurements(text):
    with pytest.raises(RefusedError):
        read(text.encode())
