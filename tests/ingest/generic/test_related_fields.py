"""Fields whose meaning shows only beside the other fields or lines of their file."""

import json
from dataclasses import replace

import pytest
from ingest_samples import SAMPLES
from short_forms import markdown, summaries

from inferdeck.ingest.detection import read
from inferdeck.schemas.records import Options

CASES = {
    "a clock is no TTFT": (
        "q,start_s,first_token_s,end_s,tpot_ms\na,900.5,900.75,903.5,9\n",
        ["q=a: tpot=9"],
    ),
    "a TTFT beside a clock": ("q,start_s,first_token_s,end_s\na,900.5,0.25,903.5\n", ["q=a: ttft=250"]),
    "a unit after in": ("q,latency_in_sec,request_per_sec\na,2,3\n", ["q=a: e2e=2000 request_throughput=3"]),
    "tokens in and out": (markdown("Tokens in/out,ttft_ms", "71/33,5"), [": input_tokens=71 output_tokens=33 ttft=5"]),
    "percentiles as names": ("q,qps,50%,90%,99%\na,2,5,6,7\n", ["q=a: request_throughput=2 p50=5 p90=6 p99=7"]),
    "a module and a function": ("[info] gateway: on_reply: time to first token: 9ms\n", [": ttft=9"]),
    "milliseconds per token": ("q,decode_ms_per_token\na,9\n", ["q=a: tpot=9"]),
    "a full stop after a speed": ("Decode speed: 30.5 tokens/sec.\n", [": decode_throughput=30.5"]),
    "measured counts": ("q,ttft_ms,chunks\na,5,187\nb,6,93\n", ["q=a: ttft=5 chunks=187", "q=b: ttft=6 chunks=93"]),
    "a whole number among results": ('{"metrics": {"ttft_ms": 5, "polls": 85}}', [": ttft=5 metrics.polls=85"]),
    "settings with units": (
        "stagger_ms,image_tokens,ttft_ms\n0,256,5\n25,1024,6\n",
        ["stagger_ms=0 image_tokens=256: ttft=5", "stagger_ms=25 image_tokens=1024: ttft=6"],
    ),
    "a total speed without the prompt": (
        "q,decode tok/s,total tok/s\na,30,29\n",
        ["q=a: decode_throughput=30 output_throughput=29"],
    ),
    "two lengths in a cell": (markdown("ISL / OSL,ttft_ms", "64 / 32,5"), ["prompt_len=64 output_len=32: ttft=5"]),
    "settings above a table": (
        "TP = 2\n- Prompt length: 512 (random)\n\n" + markdown("quant,ttft_ms", "NONE,5"),
        ["tp=2 prompt_len=512 quant=none: ttft=5"],
    ),
    "a key with two units": (
        "prefill=90tok tok/s=20\nprefill=2s ttft=3s\n",
        [": input_tokens=90 output_throughput=20 prefill_time=2000 ttft=3000"],
    ),
    "a sentence": ("Generated 99 tokens in 3s (33 tok/s)\n", [": output_tokens=99 e2e=3000 output_throughput=33"]),
    "the time of an unnamed step": ("Loading\nDone in 9s\nTTFT: 4 ms\n", [": ttft=4"]),
    "progress is no heading": (
        "Done in 9.5s\nbs=1\nTTFT: 4 ms\nDone in 3.5s\nbs=2\nTTFT: 5 ms\n",
        ["batch_size=1: ttft=4", "batch_size=2: ttft=5"],
    ),
    "a total and a throttle are no settings": (
        "q,total_tokens,ttft_ms,throttle_mask\na,512,5,0\nb,1024,6,4\n",
        ["q=a: total_tokens=512 ttft=5 throttle_mask=0", "q=b: total_tokens=1024 ttft=6 throttle_mask=4"],
    ),
    "degrees are no setting": ("power_w,temp_c\n90,41\n95,47\n", [": power=90 temp_c=41", ": power=95 temp_c=47"]),
    "a rate that was reached": (
        '{"ttft_ms": 5, "timing": {"request_rate": 1.9371}, "errors": {"count": 0}}',
        [": ttft=5 timing.request_rate=1.9371 errors.count=0"],
    ),
    "a rate that was set": ('{"metrics": {"ttft_ms": 5, "request_rate": 0.5}}', ["request_rate=0.5: ttft=5"]),
    "a summary is not inherited": (
        '{"summary": {"max_users_tried": 8}, "rows": [{"bs": 1, "ttft_ms": 5}]}',
        [": summary.max_users_tried=8", "batch_size=1: ttft=5"],
    ),
    "no error makes no arm": (
        '{"probe": {"error": null}, "vram": {"gpu_count": 2, "power_w": 70}}',
        ["vram.gpu_count=2: power=70"],
    ),
    "a remark on a load": (
        markdown("bs,ttft_ms", "1,5", "**8 (best)**,6"),
        ["batch_size=1: ttft=5", "batch_size=8: ttft=6"],
    ),
    "a remark that tells loads apart": (
        markdown("bs,ttft_ms", "8,5", "8 (cold),6"),
        ["batch_size=8: ttft=5", "batch_size=8 (cold): ttft=6"],
    ),
    "an interval beside statistics": (
        markdown("Metric,Mean,95% CI", "TTFT,50 ms,±2 ms", "TPOT,9 ms,±1 ms"),
        [": ttft:mean=50 tpot:mean=9"],
    ),
    "a spread and a gap are no conditions": (markdown("q,ttft_ms,CI,gap to b", "a,5,±0.4,1.2x"), ["q=a: ttft=5"]),
    "a sentence after a setting": (
        "GPU: **L4**. The clocks were locked.\n\n" + markdown("q,ttft_ms", "a,5"),
        ["device=L4 q=a: ttft=5"],
    ),
    "a run after the warm-up": (
        "bs=1 ttft=9ms (warm-up)\nbs=2 ttft=5ms (post-warmup)\nbs=4 ttft=6ms\n",
        ["batch_size=2: ttft=5", "batch_size=4: ttft=6"],
    ),
    "one summary after the sections": (
        "Testing a1\nTTFT: 4 ms\nTesting b2\nTTFT: 6 ms\n=====\nSUMMARY\n=====\nMean TTFT: 5 ms\n",
        ["section=Testing a1: ttft=4", "section=Testing b2: ttft=6", ": ttft:mean=5"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_field_is_read_in_the_light_of_the_others(name):
    text, expected = CASES[name]
    assert summaries(text) == expected


@pytest.mark.parametrize("name", ["usd_per_M_tokens", "cost_per_1k_tokens", "Cost / 1M tokens"])
def test_a_price_is_no_count_of_tokens(name):
    (trial,) = read(f"q,{name},ttft_ms\na,0.4,5\n".encode()).trials
    assert [entry.unit for entry in trial.measurements] == ["", "ms"]


def test_the_suggested_mapping_suits_the_unit():
    assert "'draft_tok_s=METRIC:tokens/s'" in read(b"q,draft_tok_s\na,30\n").notes[-1]


def test_requests_without_times_join_their_summary():
    requests = [{"request_id": index, "input_tokens": 70 + index} for index in range(3)]
    (trial,) = read(json.dumps({"ttft_p50_ms": 5, "requests": requests}).encode()).trials
    assert trial.series[0].values == {"input_tokens": [70, 71, 72]}


def test_two_numbers_in_a_cell_that_is_not_read_are_listed():
    assert [entry.name for entry in read(b"q,ttft_ms,solved\na,5,7/9\n").find_unused()] == ["solved"]


def test_settings_that_were_kept_are_not_listed_as_unused():
    text = "- GPU: A100 80GB\n- Max tokens: 200.\n\n" + markdown("ISL / OSL,ttft_ms", "64 / 200,5")
    assert read(text.encode()).find_unused() == []


def test_a_stored_mapping_outlasts_a_reader_for_its_file():
    mapping = {"mean_ttft_ms": "tpot:ms"}
    stored = Options.from_json(Options(mapping=mapping).as_json())
    assert read(SAMPLES["vllm.json"], stored).layout.mapping == mapping
    assert read(SAMPLES["vllm.json"], replace(Options.from_json(Options().as_json()), mapping=mapping)).layout is None
    assert stored.as_json() == Options(mapping=mapping).as_json()


def test_a_mapping_of_a_keys_last_word_still_applies():
    options = Options(mapping={"delta": "vram_increment:MiB"})
    assert read(b"q=a, mem delta=12, ttft_ms=5\n", options).layout.mapping == {"mem delta": "vram_increment:MiB"}


@pytest.mark.parametrize(
    ("devices", "metric"),
    [
        (("RTX 4090", "cuda:0"), "vram_peak_allocated"),
        (("cpu", "Xeon"), "ram_peak"),
        (("cuda", "cpu"), "peak_memory_mib"),
        (("laptop", "laptop"), "peak_memory_mib"),
    ],
)
def test_a_bare_peak_of_memory_is_that_of_the_device(devices, metric):
    trial = read(f"device,peak_memory_mib\n{devices[0]},900\n{devices[1]},700\n".encode()).trials[0]
    assert [entry.metric for entry in trial.measurements] == [metric]
    assert [caveat.kind for caveat in trial.caveats] == ([] if metric == "peak_memory_mib" else ["assumed metric"])


@pytest.mark.parametrize(("seconds", "metric"), [(200, "duration"), (2, "e2e")])
def test_an_evaluations_latency_is_its_duration_if_no_reply_is_that_long(seconds, metric):
    (summary,) = summaries(f"Accuracy: 0.9\nLatency: {seconds} s\nOutput throughput: 500 token/s\n")
    assert f" {metric}={seconds * 1000} " in summary
