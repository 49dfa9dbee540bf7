"""The `endpoint` experiment, against servers that the tests start on loopback."""

import importlib.util
import json
import os
import socket
import subprocess
import sys
import threading
import time
import tomllib

import pytest
from scripted_server import DONE, Scripted, delta, event, serve, usage

from inferdeck.ingest.detection import read
from inferdeck.schemas.result_file import as_document
from inferdeck.schemas.specs.base import SpecError
from inferdeck.schemas.specs.parser import validate

KEY = 'sk-made"up-0123456789'


@pytest.fixture
def server():
    with serve() as scripted:
        yield scripted


@pytest.fixture
def drive(run, server):
    def load(workload=None, arm=None, **more):
        arms = [{"name": "a", "url": server.url} | (arm or {})]
        small = {"experiment": "endpoint", "arms": arms, "workloads": [workload or {"prompt_len": 200, "prompts": 2}]}
        return run(**small | more)

    return load


def test_known_delays_are_measured_to_within_5_ms(drive, server, values_of):
    server.handler = lambda request: request.stream(
        *(delta(role="assistant", content=""), 0.03, delta(reasoning_content="hm"), 0.02, delta(content="A"), 0.04),
        *(delta("length", content="B C"), 0.02, usage(4)),
    )
    [trial] = drive({"prompt_len": 9, "output_len": 4, "prompts": 6}).trials
    values, sent = values_of(trial), [request.sent for request in server.requests[-6:]]
    truth = {
        "ttft": [times_sent[1] for times_sent in sent],
        "ttft_visible": [times_sent[2] for times_sent in sent],
        "e2e": [times_sent[3] for times_sent in sent],
        "tpot": [(times_sent[3] - times_sent[1]) / 3 for times_sent in sent],
        "itl": [gap for times_sent in sent for gap in (times_sent[2] - times_sent[1], times_sent[3] - times_sent[2])],
    }
    for name, times in truth.items():  # a busy machine delays some, but a wrong rule would be wrong in all
        assert min(abs(measured - actual) for measured, actual in zip(values[name], times, strict=True)) < 5, name


def test_concurrency_is_exact_and_prompts_are_new_and_of_the_right_length(drive, server, values_of):
    together, waiting, most = threading.Barrier(3), [], []

    def handler(request):
        if not request.is_probe:
            waiting.append(request)
            together.wait(20)
            most.append(len(waiting))
            waiting.remove(request)
        request.answer()

    server.handler = handler
    trials = drive(
        {"prompt_len": 200, "concurrency": 3}, {"extra_body": '{"top_k": 1, "temperature": null}'}, rounds=2
    ).trials
    values = values_of(trials[0])
    assert max(most) == 3
    assert values["input_tokens"] == [pytest.approx(200, abs=2)] * 12
    assert len(values["e2e"]) == 12
    assert values["output_throughput"] == pytest.approx(12 * 16 / values["duration"] * 1000)
    assert values_of(trials[1])["cached_tokens"] == [3] * 12
    assert "tpot" not in values  # all came in one chunk
    assert {"model": "scripted", "concurrency": "3", "prompt_len": "200"}.items() <= trials[0].conditions.items()
    assert server.requests[-1].body.keys() == {"model", "messages", "max_tokens", "stream", "stream_options", "top_k"}


def test_revisits_are_hits_by_the_servers_count_or_unknown(drive, server, values_of):
    workload = {"kind": "revisit", "prompt_len": 200, "prompts": 2}
    trials = drive(workload).trials
    assert [(trial.conditions["pass"], values_of(trial)["cache_hit_rate"]) for trial in trials] == [
        ("cold", 0),
        ("revisit1", 1),
        ("revisit2", 1),
    ]
    assert trials[1].series[0].labels == {"reuse": ["hit", "hit"], "visit": ["revisit", "revisit"]}
    server.handler = lambda request: request.stream(delta(content="A"), delta("stop", content="B"))
    reading = drive(workload)
    assert (
        values_of(reading.trials[1]).keys().isdisjoint({"cache_hit_rate", "tpot", "output_tokens", "output_throughput"})
    )
    assert [note[:22] for note in reading.notes[:2]] == ["a reports no token cou", "a does not always repo"]


def test_a_chat_is_graded_and_a_failed_turn_ends_it(drive, server):
    server.handler = lambda request: (
        request.answer("It is Marta") if len(request.body["messages"]) < 11 else request.respond(500, "")
    )
    [trial] = drive({"kind": "chat"}).trials
    turns, facts, strict = trial.series
    assert (trial.status, turns.values["error_rate"]) == ("partial", [0, 0, 0, 0, 0, 1])
    assert facts.values["accuracy"] == [None, None, 1, None, 0, None]
    assert strict.values["accuracy"] == [None, None, 0, None, 0, None]
    assert server.requests[-1].body["messages"][1] == {"role": "assistant", "content": "It is Marta"}


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        (lambda request: request.respond(429, '{"error": {"message": "Slow down."}}'), "HTTP 429, Slow down."),
        (lambda request: request.respond(502, "<h1>Bad gateway</h1>"), "HTTP 502, Bad gateway."),
        (
            lambda request: request.respond(307, "", Location=f"{request.server.url}/other"),
            "a redirect, which is not followed",
        ),
        (lambda request: request.respond(200, '{"choices": []}'), "not a stream"),
        (lambda request: request.stream(delta(content="A")), "ended before the reply was complete"),
        (lambda request: request.stream(delta(content="A"), end=False), "ended before the reply was complete"),
        (
            lambda request: request.stream(delta(content="A"), event({"error": "No room"})),
            "the server reported: No room",
        ),
        (lambda request: request.stream(delta(content="A"), delta("abort")), "the server stopped"),
        (lambda request: request.stream(b"data: {oops\n\n"), "other than a completion chunk: {oops"),
        (lambda request: request.stream(DONE), "the reply was empty"),
        (lambda request: request.stream(delta(role="assistant"), delta("stop"), usage(0), DONE), "the reply was empty"),
        (lambda request: request.stream(delta("length"), usage(16), DONE), "such as reasoning, used up output_len"),
        (lambda request: request.stream(delta(content="A"), DONE), "cut off, with no finish reason"),
        (lambda request: request.stream(delta("length", content="A"), usage(1)), "cut off before output_len"),
        (lambda request: None, "the connection failed"),
    ],
)
def test_a_fault_is_a_failed_request_with_no_times(drive, server, values_of, handler, cause):
    server.handler = handler
    reading = drive()
    [trial] = reading.trials
    assert (trial.status, values_of(trial)["error_rate"], list(trial.series[0].values)) == ("failed", 1, ["error_rate"])
    assert "request_throughput" not in values_of(trial)
    assert cause in reading.notes[0]


@pytest.mark.parametrize(
    "hang",
    [
        Scripted.hang,
        lambda request: (request.stream(delta(content="A"), end=False), request.hang()),
        lambda request: request.stream(*[0.02, b": ping\n\n"] * 500),
    ],
)
def test_a_hung_server_is_reported_at_once_and_its_arm_sends_no_more(drive, server, capsys, hang):
    server.handler = lambda request: hang(request) if request.body["model"] == "hung" else request.answer()
    arms = [{"name": name, "model": name, "url": server.url} for name in ("hung", "sound")]
    workloads = [{"prompt_len": 50, "prompts": 1}, {"prompt_len": 60, "prompts": 1}]
    trials = drive(arms=arms, workloads=workloads, rounds=2, timeout=1).trials
    outcomes = [(trial.conditions["arm"], trial.status) for trial in trials]
    assert sorted(outcomes) == [("hung", "failed")] * 4 + [("sound", "ok")] * 4
    assert sum(request.body["model"] == "hung" for request in server.requests) == 1
    output = capsys.readouterr().out
    assert output.index("The server seems to hang: a request took longer than 1 s") < output.index("[2/8]")


def test_a_server_that_is_still_streaming_fails_only_that_workload(drive, server):
    server.handler = lambda request: (
        request.stream(*[0.02, delta(content="A")] * 500) if request.body["max_tokens"] == 500 else request.answer()
    )
    workloads = [{"prompt_len": 50, "output_len": 500}, {"prompt_len": 50, "prompts": 1}]
    reading = drive(workloads=workloads, timeout=1)
    assert [trial.status for trial in reading.trials] == ["failed", "ok"]
    assert "was still streaming" in reading.notes[0]
    assert sum(request.body["max_tokens"] == 500 for request in server.requests) == 1


def test_a_lack_of_file_descriptors_is_not_the_servers_error(server, tmp_path):
    server.handler = lambda request: request.answer(wait=0 if request.is_probe else 1)
    arms, workloads = [{"name": "a", "url": server.url}], [{"prompt_len": 50, "concurrency": 100, "prompts": 100}]
    spec = validate({"experiment": "endpoint", "rounds": 1, "arms": arms, "workloads": workloads})
    (tmp_path / "spec.toml").write_text(spec.toml())

    def run_with(limit):
        command = [sys.executable, "-m", "inferdeck.live", "spec.toml", "-o", "out.json"]
        subprocess.run(["sh", "-c", f'ulimit {limit} && exec "$@"', "sh", *command], cwd=tmp_path)
        return read((tmp_path / "out.json").read_bytes())

    reading = run_with("-n 48")
    assert [(trial.status, trial.measurements) for trial in reading.trials] == [("failed", [])]
    assert "ran out of file descriptors, which is no fault of the server" in reading.notes[0]
    assert [trial.status for trial in run_with("-S -n 48").trials] == ["ok"]  # the client raises a soft limit


def test_the_engine_is_a_condition_and_holds_replies_to_their_length(drive, server):
    server.pages["/props"] = {"build_info": "b7", "total_slots": 4, "default_generation_settings": {"n_ctx": 512}}
    [trial] = drive().trials
    expected = {"engine": "llama.cpp", "engine_version": "b7", "slots": "4", "ignore_eos": "true"}
    assert expected.items() <= trial.conditions.items()
    assert server.requests[-1].body["ignore_eos"] is True


def test_the_last_releases_spec_runs_and_its_results_compare_with_new_ones(run, server, fixtures, home, cli):
    released = fixtures / "endpoint-released.json"
    old_url = json.loads(released.read_text())["trials"][0]["conditions"]["endpoint"]
    document = json.loads(released.read_text().replace(old_url, server.url))
    server.pages["/props"] = {"build_info": "b7", "total_slots": 4, "default_generation_settings": {}}
    reading = run(**tomllib.loads(document["spec"]))
    for study, content in {"old": document, "new": as_document(reading)}.items():
        (home / f"{study}.json").write_text(json.dumps(content))
        assert cli("ingest", home / f"{study}.json", "--study", study)[0] == 0
    sides = ["--baseline", "study=old", "--candidate", "study=new"]
    answer = json.loads(cli("compare", *sides, "--metric", "request_throughput", "--json")[1])
    assert ([pair["conditions"]["concurrency"] for pair in answer["pairs"]], answer["unmatched"]) == (["1", "2"], [])
    assert answer["pairs"][1]["differences"]["skip_opening_burst"] == [None, "true"]


def test_a_server_that_is_down_fails_only_its_own_arm(drive, server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        arms = [
            {"name": "down", "url": f"http://127.0.0.1:{closed.getsockname()[1]}"},
            {"name": "up", "url": server.url},
        ]
        assert [trial.status for trial in drive(arms=arms, model="m").trials] == ["failed", "ok"]
        with pytest.raises(SpecError, match="did not list its models: the connection failed"):
            drive(arms=arms)
    server.models = ["small", "large"]
    with pytest.raises(SpecError, match="The server lists small, large"):
        drive()


@pytest.mark.parametrize(
    "echo",
    [
        lambda request: request.respond(401, f"Wrong key {KEY[:14]}…"),
        lambda request: request.respond(400, json.dumps({"error": "x" * 185 + KEY})),
        lambda request: request.respond(500, json.dumps([KEY])),
        lambda request: request.stream(event({"error": {"message": KEY}})),
        lambda request: request.answer(KEY),
    ],
)
def test_the_key_is_sent_and_written_nowhere(drive, server, home, monkeypatch, capsys, echo):
    monkeypatch.setenv("MY_KEY", KEY)
    server.handler = echo
    drive({"kind": "chat"}, {"api_key_env": "MY_KEY"})
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    written = "".join([*capsys.readouterr(), *(path.read_text() for path in home.rglob("*") if path.is_file())])
    assert "MY_KEY" in written
    assert "sk-made" not in written


@pytest.mark.parametrize(
    ("arm", "cause"),
    [
        ({"api_key_env": "sk-pasted"}, "never the key itself"),
        ({"api_key_env": "UNSET_IN_THIS_TEST"}, "is not set"),
        ({"api_key_env": "TWO_LINES"}, "a header cannot carry"),
        ({"url": "http://me:sk-pasted@{here}"}, "no password or query"),
        ({"url": "http://{here}?key=sk-pasted"}, "no password or query"),
        ({"url": "{here}"}, "http or https URL"),
        ({"extra_body": '{"api_key": "sk-pasted"}'}, "no secret"),
        ({"extra_body": "[1]"}, "JSON object"),
        ({"extra_body": '{"stream": false}'}, "cannot set stream"),
    ],
)
def test_an_error_message_never_contains_the_key(drive, server, monkeypatch, arm, cause):
    monkeypatch.setenv("TWO_LINES", "sk-pasted\nmore")
    with pytest.raises(SpecError, match=cause) as refusal:
        drive(arm={key: value.replace("{here}", f"127.0.0.1:{server.server_port}") for key, value in arm.items()})
    assert "sk-pasted" not in str(refusal.value)
    assert not server.requests


def test_a_whole_run_needs_no_torch(server, tmp_path):
    for name in ("torch", "transformers"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    arms, workloads = [{"name": "a", "url": server.url}], [{"prompt_len": 50}, {"kind": "chat"}]
    spec = validate({"experiment": "endpoint", "rounds": 1, "arms": arms, "workloads": workloads})
    (tmp_path / "spec.toml").write_text(spec.toml())
    command = [sys.executable, "-m", "inferdeck.live", "spec.toml", "-o", "out.json"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True)
    assert [trial["status"] for trial in json.loads((tmp_path / "out.json").read_text())["trials"]] == ["ok", "ok"]


@pytest.fixture
def served(tiny, tmp_path):
    """The URL of `transformers serve` with a tiny model."""
    if missing := [name for name in ("fastapi", "openai", "uvicorn") if not importlib.util.find_spec(name)]:
        pytest.skip(f"transformers serve needs {', '.join(missing)}")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", tiny(), "--device", "cpu"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    with (log := tmp_path / "serve.log").open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    try:
        deadline = time.monotonic() + 120
        while f"running on http://127.0.0.1:{port}" not in log.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"transformers serve did not start: {log.read_text()[-300:]}")
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def test_a_real_server(run, served, tiny, values_of):
    workloads = [
        {"prompt_len": 200, "output_len": 6, "concurrency": 2, "prompts": 4},
        {"kind": "chat", "output_len": 4},
    ]
    reading = run(experiment="endpoint", model=tiny(), arms=[{"name": "a", "url": served}], workloads=workloads)
    assert [trial.status for trial in reading.trials] == ["ok", "ok"], reading.notes
    load, chat = map(values_of, reading.trials)
    assert load["input_tokens"] == [pytest.approx(200, rel=0.2)] * 4
    assert max(load["output_tokens"]) == 6
    assert all(0 < first <= last for first, last in zip(load["ttft"], load["e2e"], strict=True) if first)
    assert chat["input_tokens"] == sorted(set(chat["input_tokens"]))
