"""The engines experiment, against the real llama-server and `transformers serve`."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from inferdeck.ingest.detection import read
from inferdeck.live.engines.servers import llama_cpp as llama_engine
from inferdeck.live.engines.servers.process import RefusedError
from inferdeck.live.experiments import engines
from inferdeck.live.jobs import folder
from inferdeck.schemas.specs.base import SpecError
from inferdeck.schemas.specs.parser import validate

WORKLOAD = {"prompt_len": 40, "output_len": 4, "prompts": 2}
LAYERS, KV_WIDTH = 2, 2 * 2 * 16  # of the tiny model: keys and values, of two heads


@pytest.fixture
def settings(tiny_ascii, tiny_gguf):
    """settings(*arms, **spec) is a small spec, whose arms run the tiny GGUF unless they say otherwise."""

    def build(*arms, **spec):
        defaults = {"engine": "llama.cpp", "model": tiny_gguf, "threads": 1}
        arms = [{"name": f"arm {index}"} | defaults | arm for index, arm in enumerate(arms or [{}])]
        small = {"experiment": "engines", "model": tiny_ascii, "device": "cpu", "rounds": 1, "nll_context": 32}
        return small | {"workloads": [WORKLOAD], "arms": arms} | spec

    return build


@pytest.fixture
def measure(measure, tiny_ascii):
    """measure(**spec) runs `generation` on the model that the tiny GGUF was made from."""
    return partial(measure, model=tiny_ascii)


def nll_of(trial):
    return next(measurement for measurement in trial.measurements if measurement.metric == "nll")


def chunks_of(trial):
    return next(series.values["nll"] for series in trial.series if "nll" in series.values)


def test_each_gguf_has_time_memory_and_an_nll_on_the_basis_of_generation(run, measure, settings, values_of, home):
    reading = run(**settings({}, {"quant": "q8_0", "cache_type": "f32"}))
    f16, q8 = reading.trials
    [reference] = measure(nll_context=32).trials
    assert [(trial.status, trial.conditions["quant"]) for trial in reading.trials] == [("ok", "F16"), ("ok", "Q8_0")]
    for key in ("model", "device", "dataset"):
        assert f16.conditions[key] == q8.conditions[key] == reference.conditions[key]
    assert nll_of(f16).basis == nll_of(q8).basis == nll_of(reference).basis
    assert chunks_of(f16) == pytest.approx(chunks_of(reference), abs=0.01)
    assert nll_of(q8).value != nll_of(f16).value
    full, quantized = values_of(f16), values_of(q8)
    assert (full["input_tokens"], full["output_tokens"], full["cached_tokens"]) == ([40] * 2, [4] * 2, [0] * 2)
    assert quantized["model_bytes"] < 0.6 * full["model_bytes"] < full["ram_peak"]
    assert quantized["kv_cache_bytes"] == pytest.approx(43 * LAYERS * KV_WIDTH * 4, rel=0.05)
    assert not psutil.Process().children(recursive=True)

    [made] = (home / "gguf").glob("*/*.gguf")
    made_at = made.stat().st_mtime_ns
    spec = validate(settings({"quant": "Q8_0"}))
    assert str(made) in llama_engine.command(spec, spec.arms[0], engines.largest_capacity(spec)).arguments
    assert made.stat().st_mtime_ns == made_at


def test_end_tokens_and_parts_of_characters_are_scored(run, measure, settings, tmp_path):
    (tmp_path / "mixed.txt").write_text("Light 日本語 é🙂<end> and rays. " * 8, encoding="utf-8")
    text = {"text": str(tmp_path / "mixed.txt"), "nll_context": 32, "nll_passages": 2, "nll_chunk": 1}
    spec = validate(settings(**text))
    nll = engines.load(spec, spec.arms[0]).nll
    [reference] = measure(**text).trials
    assert nll_of(nll).basis == nll_of(reference).basis
    assert chunks_of(nll) == pytest.approx(chunks_of(reference), abs=0.05)


def test_each_workload_gets_a_server_of_its_own_size(run, settings, values_of):
    workloads = [
        WORKLOAD | {"prompt_len": 600, "concurrency": 2},
        WORKLOAD | {"kind": "revisit"},
        WORKLOAD | {"request_rate": 200.0},
        {"kind": "chat", "output_len": 2},
    ]
    reading = run(**settings(workloads=workloads))
    wide, *revisits, arrivals, chat = reading.trials
    assert {trial.status for trial in reading.trials} == {"ok"}, reading.notes
    assert values_of(wide)["kv_cache_bytes"] == pytest.approx(2 * 603 * LAYERS * KV_WIDTH * 2, rel=0.05)
    assert values_of(revisits[-1])["cache_hit_rate"] == 1
    assert "assumed slots" in [caveat.kind for caveat in arrivals.caveats]
    assert len(values_of(chat)["ttft"]) == 6


def test_a_server_that_cannot_start_is_a_failed_or_oom_trial_with_its_cause(run, settings, home):
    home.mkdir(exist_ok=True)
    program = home / "llama-server"  # held to 4 GiB, or it would fill the machine before it failed
    program.write_text(f'#!/bin/sh\nulimit -v {4 * 2**20} && exec "{shutil.which("llama-server")}" "$@"')
    program.chmod(0o755)
    (home / "config.toml").write_text(f'[engines."llama.cpp"]\nprogram = "{program}"')
    too_large = ["--ctx-size", str(2**30)]
    reading = run(**settings({"arguments": ["--no-such-flag"]}, {"arguments": too_large}, {}))
    # It crashes after the allocation fails, and its logging thread may not have printed the cause by then.
    is_logged = "std::bad_alloc" in reading.notes[1] or "failed to allocate" in reading.notes[1]
    assert [trial.status for trial in reading.trials] == ["failed", "oom" if is_logged else "failed", "ok"]
    assert "exited with status 1 while starting. Its log says: error: invalid argument: --no-such" in reading.notes[0]
    assert ("ran out of memory while loading" if is_logged else "cannot allocate its context") in reading.notes[1]
    assert reading.trials[0].conditions["arguments"] == "--no-such-flag"


def test_a_failed_nll_leaves_time_and_memory(run, settings, values_of, monkeypatch):
    def refuse(spec, server):
        raise RefusedError("No probabilities.")

    monkeypatch.setattr(llama_engine.scoring, "measure_nll", refuse)
    reading = run(**settings())
    assert (reading.trials[0].status, reading.notes) == ("partial", ["arm 0 has no NLL. No probabilities."])
    assert values_of(reading.trials[0]).keys() & {"ttft", "ram_peak", "nll"} == {"ttft", "ram_peak"}


def test_a_server_that_dies_under_load_fails_only_that_workload(run, settings, monkeypatch):
    tokenize, killed = llama_engine.tokenize, []

    def tokenize_and_kill_once(spec, arm, server):
        text = tokenize(spec, arm, server)
        if not killed:
            killed.append(psutil.Process(server.pids()[0]).kill())
        return text

    monkeypatch.setattr(llama_engine, "tokenize", tokenize_and_kill_once)
    reading = run(**settings(workloads=[WORKLOAD, WORKLOAD | {"prompt_len": 8}]))
    assert [trial.status for trial in reading.trials] == ["failed", "ok"]
    assert "llama-server was killed during the workload" in reading.notes[0]


@pytest.mark.parametrize(
    ("arm", "spec", "message"),
    [
        ({"model": "absent.gguf"}, {}, "There is no file absent.gguf"),
        ({"model": "org/safetensors"}, {}, "is not a GGUF file, which llama.cpp needs"),
        ({"model": __file__}, {}, "is not a whole GGUF file"),
        ({"quant": "Q9_9"}, {}, "llama-quantize exited with status 1 .* invalid ftype 'Q9_9'"),
        ({"arguments": ["-ctk", "q8_0"]}, {}, "use the setting `cache_type`"),
        ({"gpu_layers": 4}, {}, "needs a GPU"),
        ({}, {"device": "cuda:7"}, "finds no device CUDA7"),
        ({}, {"nll_context": 4096}, "needs a context of 4,097 tokens, and tiny-llama-F16.gguf has 2,048"),
    ],
)
def test_an_arm_that_cannot_run_is_refused_beforehand(run, settings, arm, spec, message):
    with pytest.raises(SpecError, match=message):
        run(**settings(arm, **spec))


def test_a_missing_program_is_refused_with_how_to_install_it(run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SpecError, match=r"llama-server is not on PATH. Install it with .* conda-forge llama.cpp"):
        run(experiment="engines", model="m.gguf", arms=[{"name": "a", "engine": "llama.cpp"}], workloads=[WORKLOAD])


def start_run(spec, tmp_path, **environment):
    (tmp_path / "spec.toml").write_text(validate(spec).toml())
    command = [sys.executable, "-m", "inferdeck.live", tmp_path / "spec.toml", "-o", tmp_path / "result.json"]
    return psutil.Popen(command, env=os.environ | environment, stdin=subprocess.DEVNULL)


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def running(processes, word=""):
    """Those that are alive and have the word in their command."""
    found = []
    for process in processes:
        with suppress(psutil.Error):
            found += [process] if process.status() != "zombie" and word in " ".join(process.cmdline()) else []
    return found


def test_llama_cpp_runs_without_torch_from_the_program_in_the_config_file(settings, tmp_path, home):
    for name in ("torch", "transformers", "huggingface_hub"):
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError('{name} is not installed')")
    home.mkdir()
    program = shutil.which("llama-server")
    (home / "config.toml").write_text(f'[engines."llama.cpp"]\nprogram = "{program}"\narguments = ["--poll", "0"]')
    paths = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    assert start_run(settings({"quant": "Q4_0"}), tmp_path, PYTHONPATH=paths, PATH="").wait(60) == 0
    [trial] = read((tmp_path / "result.json").read_bytes()).trials
    assert (trial.status, trial.conditions["quant"], trial.conditions["arguments"]) == ("ok", "Q4_0", "--poll 0")


@pytest.mark.parametrize("ending", ["cancel", "runner", "worker", "runner and worker"])
def test_no_process_outlives_a_cancel_or_a_kill(settings, tmp_path, ending):
    runner = start_run(settings(workloads=[WORKLOAD], nll_context=2000, nll_passages=8), tmp_path)
    try:
        until(lambda: running(runner.children(recursive=True), "--port"))
        processes = [runner, *runner.children(recursive=True)]
        victims = [runner] if "runner" in ending else []
        victims += running(processes, "jobs.worker") if "worker" in ending else []
        for process in victims:  # so that neither can clean up after the other
            process.suspend()
        for process in victims:
            process.kill()
        if ending == "cancel":
            folder.list_jobs()[0].cancel()
        until(lambda: not running(processes))
    finally:
        with suppress(psutil.Error):
            runner.kill()
        runner.wait()


@pytest.mark.slow
def test_transformers_gets_the_same_lengths_and_the_nll_of_generation(run, measure, settings, values_of):
    arm = {"engine": "transformers", "model": None}
    reading = run(**settings(arm, {}, workloads=[WORKLOAD | {"concurrency": 2, "output_len": 24}]))
    served, llama = reading.trials
    [reference] = measure(nll_context=32, workloads=[{"prompt_len": 40, "output_len": 24}]).trials
    assert (served.status, nll_of(served).basis) == ("ok", nll_of(reference).basis), reading.notes
    assert chunks_of(served) == pytest.approx(chunks_of(reference), abs=1e-5)
    for metric in ("input_tokens", "output_tokens"):
        assert values_of(served)[metric] == values_of(llama)[metric]
    for metric in ("model_bytes", "kv_cache_bytes"):
        assert values_of(served)[metric] == values_of(reference)[metric]
    assert "one request at a time" in [caveat.kind for caveat in served.caveats]
    assert not running(psutil.Process().children(recursive=True))


@pytest.mark.download
def test_f16_through_llama_cpp_is_within_two_thousandths_of_a_nat_of_fp32(measure, settings, real_model, tmp_path):
    import gguf_writer

    model = real_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    path = gguf_writer.write(model, tmp_path / "SmolLM2-135M-Instruct-F16.gguf")
    spec = validate(settings({"model": path}, model=model, nll_context=128))
    assert engines.check(spec, spec.arms[0])["model"] == model
    nll = nll_of(engines.load(spec, spec.arms[0]).nll)
    reference = nll_of(measure(model=model, nll_context=128, iterations=1).trials[0])
    assert (nll.basis, nll.value) == (reference.basis, pytest.approx(reference.value, abs=0.002))
    Path(path).unlink()
