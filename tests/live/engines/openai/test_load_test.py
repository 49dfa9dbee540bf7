"""Whole workloads against a scripted server: their arrivals, their lengths, and the client's own lag."""

import json
import statistics
import time
from itertools import pairwise

import pytest
from scripted_server import delta, usage

from inferdeck.live.engines.openai import client, load_test, traffic, trials
from inferdeck.live.engines.openai.errors import ClientLimitError
from inferdeck.live.engines.openai.streams import Reply
from inferdeck.schemas.records import Trial
from inferdeck.schemas.specs.endpoint import Workload


@pytest.fixture
def load(server):
    """load(**workload) returns the first trial and the notes."""

    def measure(engine=None, extra_body=None, timeout=30, **workload):
        target = load_test.Server("a", client.Client(server.url, timeout), "m", extra_body or {}, engine)
        results = list(load_test.measure(target, Workload(**{"prompt_len": 50} | workload)))
        return next(item for item in results if isinstance(item, Trial)), [
            item for item in results if type(item) is str
        ]

    return measure


def loaded(server):
    return [request for request in server.requests if not request.is_probe]


def caveats(trial):
    return {caveat.kind: caveat for caveat in trial.caveats}


def test_the_schedule_is_poisson_at_the_rate_and_follows_the_seed():
    schedule = traffic.poisson_schedule(5000, 20, seed=0)
    gaps = [later - earlier for earlier, later in pairwise(schedule)]
    assert statistics.fmean(gaps) == pytest.approx(0.05)
    assert statistics.stdev(gaps) == pytest.approx(0.05, rel=0.1)  # as in an exponential distribution
    assert schedule == traffic.poisson_schedule(5000, 20, seed=0) != traffic.poisson_schedule(5000, 20, seed=1)


def test_requests_at_a_rate_do_not_wait_for_replies(load, server, values_of):
    def answer_once_all_have_come(request):
        deadline = time.monotonic() + 10
        while 1 < len(loaded(server)) < 11 and time.monotonic() < deadline:  # the first is the warm-up
            time.sleep(0.01)
        request.answer(wait=0 if request.is_probe else 0.2)

    server.handler = answer_once_all_have_come
    trial, _ = load(request_rate=50, prompts=10)
    values = values_of(trial)
    assert 180 + 200 < values["ttft"][0] < 10_000  # the first waited for nine gaps of 20 ms
    assert "unsettled load" in caveats(trial)
    assert values["request_throughput"] < 10 / 0.38  # though they all ended within moments


def test_a_request_at_a_rate_is_timed_from_when_it_was_due(load, server, values_of):
    server.handler = lambda request: request.answer(wait=0.05)
    trial, _ = load(request_rate=1000, prompts=6, concurrency=1)
    assert all(ttft > 50 * number - 5 for number, ttft in enumerate(values_of(trial)["ttft"], 1))
    assert "5 of 6 requests waited in the client" in caveats(trial)["concurrency limit"].finding


@pytest.mark.parametrize(("seconds_between_ends", "rate"), [(0.1, 10), (0.125, 8)])
def test_throughput_at_a_rate_is_that_rate_unless_the_server_falls_behind(seconds_between_ends, rate):
    replies = [Reply(start=0.1 * index, end=1 + seconds_between_ends * index) for index in range(200)]
    assert 200 / trials.open_duration(replies) == pytest.approx(rate)


def test_closed_loop_throughput_leaves_out_the_ramp_and_the_drain():
    """Four streams of 2 s requests make 2 requests a second, wherever each stream starts."""
    sent = [Reply(start=offset + 2 * wave, end=offset + 2 * wave + 2) for wave in range(4) for offset in (0, 0, 1, 1.5)]
    assert 8 / trials.steady_duration(sent[4:12], sent) == pytest.approx(2)


def test_the_opening_burst_is_in_no_percentile(load, server, values_of):
    def answer(request):
        request.stream(delta("length", content="A"), usage(15 if request in loaded(server)[:4] else 16))

    server.handler = lambda request: (time.sleep(0.1), answer(request))
    trial, _ = load(concurrency=4, prompts=8)
    assert values_of(trial)["output_tokens"] == [16] * 8
    assert trial.conditions["skip_opening_burst"] == "true"


@pytest.mark.parametrize("workload", [{"kind": "revisit", "prompts": 4}, {"kind": "chat", "prompt_len": None}])
def test_a_burst_that_cannot_be_warm_up_keeps_its_counts_but_no_times(load, values_of, workload):
    values = values_of(load(concurrency=2, **workload)[0])
    assert values["ttft"].count(None) == 2
    assert values["ttft"][0] is None
    assert None not in values["output_tokens"]


@pytest.mark.parametrize(
    ("engine", "extra_body", "sent"),
    [
        ("vllm", {}, True),
        (None, {}, None),  # OpenAI would refuse it
        ("vllm", {"ignore_eos": False}, False),
        ("llama.cpp", {"tools": []}, None),
    ],
)
def test_the_length_is_enforced_where_the_server_can(load, server, engine, extra_body, sent):
    trial, _ = load(engine, extra_body, prompts=1)
    assert server.requests[-1].body.get("ignore_eos") is sent
    assert ("ignore_eos" in trial.conditions) == bool(sent)


def test_short_replies_have_a_caveat(load, server):
    server.handler = lambda request: request.stream(delta("stop", content="No"), usage(2))
    trial, _ = load(prompts=2)
    assert trial.status == "ok"
    assert "a mean of 2 of the 16 tokens" in caveats(trial)["short replies"].finding


def test_an_openai_reasoning_model_gets_the_fields_that_it_accepts(load, server, values_of):
    refusals = {
        "max_tokens": "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        "temperature": "Unsupported value: 'temperature' does not support 0 with this model.",
    }

    def answer(request):
        if refused := [message for name, message in refusals.items() if name in request.body]:
            return request.respond(400, json.dumps({"error": {"message": refused[0]}}))
        limit = request.body["max_completion_tokens"]
        prompt_tokens = len(request.body["messages"][0]["content"]) // 2
        counts = usage(
            min(limit, 303), prompt_tokens=prompt_tokens, completion_tokens_details={"reasoning_tokens": 300}
        )
        words = [0.05, delta(content="A"), 0.05, delta(content="B"), 0.05, delta("stop")]
        return request.stream(*(words if limit > 300 else [delta("length")]), counts)

    server.handler = answer
    trial, notes = load(output_len=320, prompts=2)
    values = values_of(trial)
    assert trial.status == "ok"
    assert values["input_tokens"] == [pytest.approx(50, abs=2)] * 2
    assert values["tpot"] == [
        pytest.approx((e2e - ttft) / 2) for ttft, e2e in zip(values["ttft"], values["e2e"], strict=True)
    ]
    assert "a does not stream all of its reasoning, so its TPOT covers only the answer." in notes


def test_one_time_out_among_replies_is_only_that_requests_failure(load, server, values_of):
    server.handler = lambda request: request.hang() if request in loaded(server)[3:4] else request.answer(wait=0.02)
    trial, notes = load(concurrency=2, prompts=8, timeout=1)
    assert (trial.status, values_of(trial)["error_rate"]) == ("partial", 1 / 8)
    assert [note for note in notes if "failed" in note] == ["A request to a failed: it took longer than 1 s."]


@pytest.fixture
def stall(monkeypatch):
    """stall(seconds) blocks the client for that long as each response opens, as a busy machine might."""
    read = client._read

    def set_stall(seconds):
        async def read_late(response, exchange):
            time.sleep(seconds)
            await read(response, exchange)

        monkeypatch.setattr(client, "_read", read_late)

    return set_stall


def test_the_clients_lag_is_a_caveat_on_the_times(load, server, stall):
    server.handler = lambda request: request.answer(wait=0.01)
    stall(0.1)
    caveat = caveats(load(prompts=3)[0])["client lag"]
    assert "include its own delay" in caveat.finding
    assert "ttft" in caveat.metrics


def test_a_time_out_while_the_client_was_stalled_is_not_a_hung_server(load, server, stall):
    server.handler = lambda request: request.answer(wait=2)
    stall(0.6)
    with pytest.raises(ClientLimitError, match="no fault of the server"):
        load(timeout=0.5)
