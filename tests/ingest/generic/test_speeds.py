"""Token rates and latencies whose names leave their metric or unit open."""

import json

import pytest
from short_forms import markdown, summaries

from inferdeck.ingest.detection import read
from inferdeck.schemas.records import Options

OUTPUT, DECODE, TOTAL = "output_throughput", "decode_throughput", "total_throughput"

# A header, its rows, what its last field is, and whether that is assumed.
SPEEDS = {
    "tokens over the whole time": ("ttft_s,output_tokens,latency_s,tok/s", "1,90,3,30", OUTPUT, False),
    "tokens over the time after the first": ("ttft_s,output_tokens,latency_s,tok/s", "1,91,3,45", DECODE, False),
    "the inverse of TPOT": ("q,tpot_ms,tokens_per_sec", "a,20,50", DECODE, False),
    "with the prompt": ("prompt_tokens,output_tokens,latency_s,tps", "30,90,3,40", TOTAL, False),
    "a forward pass": ("seq_len,latency_ms,tok/s", "512,40,12800", "prefill_throughput", False),
    "a batch": ("bs,output_len,latency_s,throughput", "4,100,2,200", OUTPUT, False),
    "requests times their length": ("concurrency,output_len,req/s,tok/s", "8,100,3,300", OUTPUT, False),
    "one request of several": ("concurrency,output_len,latency_s,output tok/s", "8,100,4,25", "output tok/s", False),
    "a total that counts no prompt": ("concurrency,output_len,req/s,total tok/s", "8,100,3,300", OUTPUT, False),
    "no evidence": ("q,tok/s", "a,30", OUTPUT, True),
    "beside a prefill speed": ("q,prefill tok/s,tok/s", "a,900,30", DECODE, True),
    "beside an end-to-end speed": ("q,e2e tok/s,tok/s", "a,25,30", DECODE, True),
    "it rises with the load": ("concurrency,tok/s", "1,30 8,150", OUTPUT, True),
    "it falls with the load": ("concurrency,tok/s", "1,30 8,12", "tok/s", False),
    "more than the replies hold": ("max_tokens,req/s,tok/s", "100,2,900", "tok/s", False),
    "rows of prefill and decode": ("task,tok/s", "prefill-2k,900 decode-2k,30", "tok/s", False),
    "a column of stages": ("stage,tok/s", "prefill,900 decode,30", "prefill_throughput", False),
    "counted tokens of a prefill": ("phase,tokens,time_ms,tok/s", "prefill,500,250,2000", "prefill_throughput", False),
    "a test named like llama-bench's": ("test,tok/s", "tg128,30 pp512,900", DECODE, False),
    "counted tokens of training": ("loss,tokens,time_s,tok/s", "2.5,8190,0.5,16380", "tok/s", False),
    "a count that has the prompt": (
        "prompt_tokens,output_tokens,tokens,time_s,tok/s",
        "901,99,1000,2,500",
        TOTAL,
        False,
    ),
    "one request at a time": ("output_tokens,latency_s,req/s,output tok/s", "101,2,0.5,50.5", OUTPUT, False),
    "a user's, of an unknown load": ("q,tok/s/user", "a,30", "tok/s/user", False),
    "scoring a text": ("seq_len,ppl,tok/s", "256,9.5,9000", "tok/s", False),
    "no unit and no evidence": ("q,throughput", "a,30", "throughput", False),
}


def first_trial(header, rows, options=None):
    return read("\n".join([header, *rows.split(), ""]).encode(), options).trials[0]


def values(trial):
    return {f"{entry.metric}:{entry.stat}".removesuffix(":value"): entry.value for entry in trial.measurements}


@pytest.mark.parametrize("name", SPEEDS)
def test_a_bare_speed_is_what_the_numbers_beside_it_show(name):
    header, rows, metric, is_assumed = SPEEDS[name]
    trial = first_trial(header, rows)
    assert [entry.metric for entry in trial.measurements if entry.origin == "stated"][-1] == metric
    assert any(caveat.kind == "assumed metric" and metric in caveat.metrics for caveat in trial.caveats) == is_assumed


def test_a_name_with_two_meanings_in_one_file_is_given_neither():
    table = markdown("q,tok/s", "a,30")
    assert summaries(f"## Prefill\n\n{table}\n## Chat\n\n{table}")[1] == "section=Chat q=a: tok/s=30"
    run = {"total_time_s": 9, "runs": [{"bs": 1, "total_time_s": 2}]}
    assert summaries(json.dumps(run)) == [": total_time_s=9", "batch_size=1: total_time_s=2"]


def test_a_mapping_ends_the_assumption():
    trial = first_trial("q,tok/s", "a,30", Options(mapping={"tok/s": DECODE}))
    assert (values(trial), trial.caveats) == ({DECODE: 30}, [])


def test_the_fields_that_give_a_speed_are_named_too():
    assert values(first_trial("q,tokens,time_s,tok/s", "a,90,3,30")) == {"output_tokens": 90, "e2e": 3000, OUTPUT: 30}


def test_tokens_of_a_whole_run_are_no_lengths():
    trial = first_trial("num_requests,prompt_tokens,generated_tokens,total_time_s,tok/s", "10,6400,3200,16,200")
    assert trial.conditions == {"num_requests": "10"}
    assert values(trial) == {"prompt_tokens": 6400, "generated_tokens": 3200, "duration": 16000, OUTPUT: 200}


@pytest.mark.parametrize(("latency", "ttft"), [(2, 0.25), (2000, 250)])
def test_a_rate_gives_latencies_their_unit(latency, ttft):
    trial = first_trial("concurrency,qps,latency_mean,ttft_mean", f"8,4,{latency},{ttft}")
    assert values(trial) == {"request_throughput": 4, "e2e:mean": 2000, "ttft:mean": 250}
    assert {caveat.kind for caveat in trial.caveats} == {"assumed unit"}


def test_a_bare_statistic_belongs_to_the_field_before_it():
    assert values(first_trial("q,TTFT mean (ms),p99 (ms)", "a,5,9")) == {"ttft:mean": 5, "ttft:p99": 9}
    assert values(first_trial("q,req/s,p99 (s)", "a,5,2")) == {"request_throughput": 5, "e2e:p99": 2000}


def test_a_success_rate_below_all_makes_a_trial_partial():
    statuses = [first_trial("q,ttft_ms,success_rate", f"a,5,{rate}").status for rate in (1, 100, 0.6, 60)]
    assert statuses == ["ok", "ok", "partial", "partial"]


@pytest.mark.parametrize(
    ("header", "rows", "metric"),
    [("e2e_s,ttft", "60.5,45", "ttft"), ("engine,output_throughput,tpot", "a,6000,0.05", "tpot")],
)
def test_a_latency_that_fits_both_units_gets_neither(header, rows, metric):
    assert f"{metric} (no unit)" in values(first_trial(header, rows))
