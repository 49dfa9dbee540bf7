"""Fields whose names do not say whether they were set or measured."""

import json

import pytest
from short_forms import markdown, summaries

from inferdeck.ingest.detection import read

# A header, its rows, and the fields that are conditions.
CASES = {
    "a number before the results": ("k,ttft_ms", "3,5 7,6", "k"),
    "an irregular number that tells nothing apart": ("q,seen,ttft_ms", "a,1937,5 b,2213,6", "q"),
    "a sample size": ("q,n_iters,ttft_ms", "a,8,5 a,6,6", "q n_iters"),
    "a sample size that tells nothing apart": ("q,num_runs,ttft_ms", "a,1,5 b,3,6", "q"),
    "a sample size after the results": ("q,ttft_ms,n_iters", "a,5,8 a,6,6", "q"),
    "a number that varies between repeats": ("q,ttft_ms,stalls", "a,5,0 a,6,0 a,7,2", "q"),
    "a sweep after the results": ("q,ttft_ms,k", "a,5,2 a,6,4 b,7,2 b,8,4", "q k"),
    "a round constant after the results": ("q,ttft_ms,k,stalls,seen", "a,5,64,0,37 b,6,64,0,37", "q k"),
    "a count with a setting's word": ("q,ttft_ms,target_passes,ctx", "a,5,39,512 b,6,34,1024", "q ctx"),
    "a measured window": ("window_s,window_size,ttft_ms", "84.69123,128,5 54.56576,256,6", "window_size"),
    "counts of samples and faults": ("q,parse_ok,ttft_ms,ttft_n,polls", "a,1,5,150,20 b,1,6,1280,40", "q"),
    "a total that is swept": ("total_blocks,not_completed,ttft_ms", "128,0,5 256,0,6", "total_blocks"),
    "the time of a warm-up": ("q,warmup_s,timeout_s,routed,ttft_ms", "a,0.37,2.5,685,5", "q timeout_s"),
    "versions": ("ttft_ms,driver,cuda_version", "5,550.54,12.4 6,560.35,12.6", "driver cuda_version"),
    "minutes and seconds": ("q,wall,ttft_ms", "a,2m5s,5", "q"),
    "a short name for the load": ("C,ttft_ms", "C1,5 C8,6", "concurrency"),
    "a flag that is an outcome": ("q,ttft_ms,throttled", "a,5,false a,6,true", "q"),
    "a flag that is a switch": ("q,ttft_ms,flash_attn", "a,5,false b,6,true", "q flash_attn"),
    "an unknown flag that tells rows apart": ("q,ttft_ms,numa", "a,5,no a,6,no a,7,yes", "q numa"),
    "prices, scores and grades": ("q,ttft_ms,local,solved,Accuracy", "a,5,$1.20,7/9,Good b,6,$2,8/9,Best", "q"),
    "a name after the results": ("q,ttft_ms,kernel", "a,5,marlin", "q kernel"),
    "a file for each run": ("q,ttft_ms,log_file", "a,5,a1.log a,6,a2.log", "q"),
    "a night's time and build": (
        "timestamp,ttft_ms,build",
        "2026-01-01T03:00,5,411 2026-01-02T03:00,6,412",
        "date build",
    ),
    "the times of requests": ("timestamp,q,ttft_ms", "2026-01-01T03:00,a,5 2026-01-01T03:01,a,6", "q"),
    "a time beside a date": ("date,timestamp,ttft_ms", "2026-01-01,2026-01-01T03:00,5", "date"),
    "bare lengths": ("Prompt,Output,ttft_ms", "512,64,5 1024,64,6", "prompt_len output_len"),
}


@pytest.mark.parametrize("name", CASES)
def test_only_settings_are_conditions(name):
    header, rows, conditions = CASES[name]
    trials = read("\n".join([header, *rows.split(), ""]).encode()).trials
    assert list(trials[0].conditions) == conditions.split()


def test_a_parents_outcome_is_not_repeated_in_its_rows():
    run = {"load_time_s": 2, "warnings": 37, "rows": [{"bs": 1, "ttft_ms": 5}]}
    assert summaries(json.dumps(run)) == [": load_time=2000 warnings=37", "batch_size=1: ttft=5"]


def test_a_comment_after_the_results_is_a_condition_only_if_it_is_needed():
    assert summaries("q,ttft_ms,advice\na,5,fine for chat\nb,6,far too slow\n") == ["q=a: ttft=5", "q=b: ttft=6"]
    assert summaries("q,ttft_ms,state\na,5,after a pause\na,6,back to back\n")[0] == "q=a state=after a pause: ttft=5"


def test_keys_that_state_a_setting_are_that_condition():
    runs = {"batch_1": {"ttft_ms": 5}, "batch_8": {"ttft_ms": 6}}
    assert summaries(json.dumps(runs)) == ["batch_size=1: ttft=5", "batch_size=8: ttft=6"]


def test_polls_of_the_gpu_are_no_trials():
    polls = [{"t": second / 2, "vram_used_mib": 900 + second, "util_pct": 80} for second in range(4)]
    reading = read(json.dumps({"model": "m", "ttft_ms": 5, "gpu": polls}).encode())
    assert [trial.conditions for trial in reading.trials] == [{"model": "m"}]
    assert "gpu.vram_used_mib" in [entry.name for entry in reading.find_unused()]


def test_prompts_named_p1_and_p2_are_no_percentiles():
    assert summaries("prompt_id,q,ttft_ms\np1,a,5\np2,b,6\n") == ["q=a: ttft=5", "q=b: ttft=6"]


def test_headings_and_sentences_state_conditions():
    table = markdown("q,ttft_ms", "a,5")
    text = f"TP = 2, max tokens = 64\n\n## Latency (batch 4)\n\n{table}\n## Warm cache, batch=8\n\n{table}"
    assert [trial.conditions for trial in read(text.encode()).trials] == [
        {"tp": "2", "output_len": "64", "batch_size": "4", "q": "a"},
        {"tp": "2", "output_len": "64", "batch_size": "8", "section": "Warm cache, batch=8", "q": "a"},
    ]


def test_a_renamed_length_is_not_listed_as_unused():
    assert read(b"q,completion_tokens,ttft_ms\na,128,5\n").find_unused() == []


@pytest.mark.parametrize(
    ("name", "cells", "is_condition"),
    [
        ("sharded", ("true", "false"), True),
        ("loaded", ("true", "true"), False),
        ("meets_slo", ("true", "false"), False),
        ("shape", ("128/128", "2048/128"), True),
        ("gpu_layers", ("0", "33"), True),
        ("num_speculative_tokens", ("1", "3"), True),
        ("mean_alpha", ("0.375", "0.25"), False),
        ("drift", ("+0.5", "+7.5"), False),
        ("agreement", ("87.5% ± 5.0%", "96.5% ± 1.5%"), False),
    ],
)
def test_a_field_after_the_results_is_a_condition_only_if_it_was_set(name, cells, is_condition):
    rows = summaries(f"model,ttft_ms,{name}\na,40,{cells[0]}\na,80,{cells[1]}\n")
    assert all((f"{name}=" in row.partition(":")[0]) == is_condition for row in rows)
