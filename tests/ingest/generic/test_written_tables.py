"""Tables and JSON as people write them. Each case gives its trials as `conditions: values`."""

import pytest
from short_forms import markdown, summaries

from inferdeck.ingest.detection import read

CASES = {
    "remarks": (
        markdown("q,TTFT (ms)", "a,**80** (-20%)", "b,70†", "c,skipped", "d,~60", "e,50 ✅", "f,<40", "g,+4"),
        ["q=a: ttft=80", "q=b: ttft=70", "q=d: ttft=60", "q=e: ttft=50"],
    ),
    "a column of differences": (
        markdown("Metric,main,PR,Δ,x", "TTFT (ms),100,104,4,+4"),
        ["arm=main: ttft=100", "arm=PR: ttft=104"],
    ),
    "a row of differences, and one in words": (
        markdown("q,ttft_ms,vs fp16", "a,100,base", "b,80,20% faster", "Speedup,1.25,"),
        ["q=a: ttft=100", "q=b: ttft=80"],
    ),
    "merged cells": (
        "model,q,ttft_ms\nx,a,1\n,b,2\ny,a,3\n,b,4\n",
        ["model=x q=a: ttft=1", "model=x q=b: ttft=2", "model=y q=a: ttft=3", "model=y q=b: ttft=4"],
    ),
    "merged cells in a later column": (
        "q,model,ttft_ms\na,x,1\nb,,2\n",
        ["q=a model=x: ttft=1", "q=b model=x: ttft=2"],
    ),
    "notes that tell rows apart": ("q,ttft_ms,notes\na,2,\na,1,cached\n", ["q=a: ttft=2", "q=a notes=cached: ttft=1"]),
    "a blank that means none": ("q,m,ttft_ms\na,x,1\n,x,2\n", ["q=a m=x: ttft=1", "m=x: ttft=2"]),
    "headings": (
        f"# All\n## Before\n{markdown('q,ttft_ms', 'a,2')}## After\n{markdown('q,ttft_ms', 'a,1')}",
        ["section=Before q=a: ttft=2", "section=After q=a: ttft=1"],
    ),
    "headings of different metrics": (
        f"## Speed\n{markdown('q,ttft_ms', 'a,2')}## Size\n{markdown('q,model size', 'a,1 kB')}",
        ["q=a: ttft=2", "q=a: model_bytes=1000"],
    ),
    "headings of repeats": (
        f"## Run 1\n{markdown('q,ttft_ms', 'a,2')}## Run 2\n{markdown('q,ttft_ms', 'a,3')}",
        ["q=a: ttft=2", "q=a: ttft=3"],
    ),
    "titles": ("T4\nq,ttft_ms\na,2\n\nL4\nq,ttft_ms\na,1\n", ["section=T4 q=a: ttft=2", "section=L4 q=a: ttft=1"]),
    "a heading row": (
        markdown("q,ttft_ms", "**X**,", "a,2", "**Y**,", "a,1"),
        ["section=X q=a: ttft=2", "section=Y q=a: ttft=1"],
    ),
    "settings above, within their section": (
        f"## Setup\n- **Model**: m\n## A\nGPU: T4\n\n{markdown('q,ttft_ms', 'a,2')}"
        f"## B\n{markdown('q,ttft_ms', 'a,1')}",
        ["model=m device=T4 section=A q=a: ttft=2", "model=m section=B q=a: ttft=1"],
    ),
    "the metric in the heading": (
        f"## TTFT (ms)\n{markdown('batch,x,y,runs,Difference', '1,5,6,3,20%')}",
        ["batch_size=1 arm=x: runs=3 ttft=5", "batch_size=1 arm=y: runs=3 ttft=6"],
    ),
    "metrics above statistics": (
        ",TTFT (ms),,TPOT (ms),\nq,p50,p99,p50,p99\na,1,2,3,4\n",
        ["q=a: ttft:median=1 ttft:p99=2 tpot:median=3 tpot:p99=4"],
    ),
    "arms above metrics": (",x,y\nq,ttft_ms,ttft_ms\na,1,2\n", ["q=a arm=x: ttft=1", "q=a arm=y: ttft=2"]),
    "two statistics in a cell": ("q,TTFT p50/p99 (ms)\na,1 / 2\n", ["q=a: ttft:median=1 ttft:p99=2"]),
    "aligned with spaces": (
        "Model     TTFT (ms)\n---------\nbig one          9\nsmall            5\n",
        ["model=big one: ttft=9", "model=small: ttft=5"],
    ),
    "a unit column": ("q,ttft,unit\na,1.2,s\nb,85,ms\n", ["q=a: ttft=1200", "q=b: ttft=85"]),
    "a unit in each row of a long table": (
        "q,metric,value,unit\na,ttft,1.2,s\nb,ttft,85,ms\n",
        ["q=a: ttft=1200", "q=b: ttft=85"],
    ),
    "one metric in two units": ("q,ttft_s,ttft_minutes\na,1.8,0.03\n", ["q=a: ttft=1800"]),
    "a fractional setting": ("keep,ttft_ms\n0.1,4\n0.25,3\n", ["keep=0.1: ttft=4", "keep=0.25: ttft=3"]),
    "commits": ("commit,ttft_ms\n0012345,4\n1234e56,3\n", ["commit=0012345: ttft=4", "commit=1234e56: ttft=3"]),
    "a missed target": ("ttft_target_ms,ttft_ms,status\n5,9,FAIL\n", ["ttft_target_ms=5: ttft=9"]),
    "counts of requests": ("requests,failed,ttft_ms\n4,1,9\n", ["partial requests=4: ttft=9 error_rate=0.25"]),
    "warm-up": ("phase,ttft_ms\nwarmup,90\nmain,9\n", ["phase=main: ttft=9"]),
    "a line break in a cell": ('q,ttft_ms\n"a\nbase",2\nb,1\n', ["q=a base: ttft=2", "q=b: ttft=1"]),
    "a length in a name": ("q,pp512 t/s\na,9\n", ["prompt_len=512 q=a: prefill_throughput=9"]),
    "keys that look like metrics": (
        '{"Q4_K_S": {"ttft_ms": 1}, "low_latency": {"ttft_ms": 2}, "Q8_0": {"ttft_ms": 3}}',
        ["arm=Q4_K_S: ttft=1", "arm=low_latency: ttft=2", "arm=Q8_0: ttft=3"],
    ),
    "settings and results under sections": (
        '{"run_info": {"kv_percentage": 0.85}, "max_model_len": 300, "performance": {"avg_ttft_ms": 2}}',
        ["run_info.kv_percentage=0.85 max_model_len=300: ttft:mean=2"],
    ),
}


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=CASES)
def test_tables(text, expected):
    assert summaries(text) == expected


def test_the_window_is_the_basis_of_a_perplexity():
    trials = read(b"quant,seqlen,ppl,ttft_ms\nfp16,2048,6.3,1\nint4,4096,6.1,2\n").trials
    assert {entry.metric: entry.basis for entry in trials[1].measurements} == {
        "perplexity": "n_ctx=4096",
        "nll": "n_ctx=4096",
        "ttft": None,
    }


def test_chinese_headings_are_read_as_their_english():
    table = markdown("模型,并发数,TTFT 中位数,输出吞吐量 (tok/s),显存峰值(GiB)", "a,4,0.5 s,90,1")
    assert summaries(table) == [
        "model=a concurrency=4: ttft:median=500 output_throughput=90 vram_peak_allocated=1.07374e+09"
    ]


def test_a_dot_among_whole_hundreds_marks_thousands():
    assert summaries(markdown("q,prefill tok/s", "a,1.250", "b,703", "c,401"))[0] == "q=a: prefill_throughput=1250"
    assert summaries(markdown("q,ttft_s", "a,1.250", "b,7", "c,4"))[0] == "q=a: ttft=1250"


def test_a_spread_in_another_unit_does_not_change_the_value():
    assert summaries(markdown("q,ttft", "a,1.5 s ± 30 ms", "b,2 s ± 1 s")) == ["q=a: ttft=1500", "q=b: ttft=2000"]


def test_a_name_between_bars_may_have_spaces():
    text = "Device: Some Chip | 64 GB\n\n" + markdown("q,ttft_ms", "a,5")
    assert summaries(text) == ["device=Some Chip q=a: ttft=5"]


def test_columns_named_after_the_phases_are_lengths_if_they_are_multiples_of_64():
    assert summaries(markdown("Prefill,Decode,req/s", "1024,128,2")) == [
        "prompt_len=1024 output_len=128: request_throughput=2"
    ]
    assert summaries(markdown("Prefill,Decode,req/s", "900,50,2")) == [": Prefill=900 Decode=50 request_throughput=2"]


def test_a_condition_in_the_corner_names_the_numbers_that_head_the_columns():
    table = markdown("Concurrency,1,4", "TTFT (ms),50,60", "Throughput (out tok/s/GPU),30,110")
    assert summaries(table)[1] == "concurrency=4: ttft=60 output_throughput_per_gpu=110"


def test_columns_named_like_llama_benchs_tests_are_speeds():
    table = markdown("quant,pp512,tg128 @ d4096,ppl", "q4,900,30,1")
    assert summaries(table) == [
        "quant=q4 prompt_len=512: prefill_throughput=900",
        "quant=q4 output_len=128 depth=4096: decode_throughput=30",
        "quant=q4: perplexity=1 nll=0",
    ]
    assert [caveat.kind for caveat in read(table.encode()).trials[0].caveats] == ["assumed unit"]


def test_so_are_rows_with_a_column_for_each_arm():
    assert summaries(markdown("test,master,PR,change", "tg64,30,33,+10%")) == [
        "arm=master output_len=64: decode_throughput=30",
        "arm=PR output_len=64: decode_throughput=33",
    ]


def test_changes_in_percent_and_ratios_of_two_columns_are_not_read():
    assert summaries(markdown("q,a/b,TTFT p50,ppl", "x,1.09×,-4.2%,1")) == ["q=x: perplexity=1 nll=0"]


def test_a_table_that_only_resembles_llama_benchys_is_read_by_its_names():
    assert summaries(markdown("Test,t/s avg,Peak t/s", "tg128 c2,36,43"))[0].startswith(
        "test=tg128 c2: decode_throughput"
    )


def test_the_dataset_in_the_name_of_a_quality_metric_is_its_basis():
    (trial,) = read(markdown("q,ctx,WikiText-2 PPL,ppl_c4,MMLU (%),gsm8k_acc", "a,512,6,8,61,0.5").encode()).trials
    assert {(entry.metric, entry.basis): entry.value for entry in trial.measurements if entry.metric != "nll"} == {
        ("perplexity", "wikitext2, n_ctx=512"): 6,
        ("perplexity", "c4, n_ctx=512"): 8,
        ("accuracy", "mmlu"): 0.61,
        ("accuracy", "gsm8k"): 0.5,
    }
    assert [entry.basis for entry in trial.measurements if entry.metric == "nll"] == [
        "wikitext2, n_ctx=512",
        "c4, n_ctx=512",
    ]


def test_a_quartile_is_a_percentile_and_zero_power_is_missing():
    assert summaries("q,ttft_s_q25,power_w,prefill_ms\na,2,0,0\n") == ["q=a: ttft:p25=2000"]
