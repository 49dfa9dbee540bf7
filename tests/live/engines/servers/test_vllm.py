"""vLLM as an engine: against a stand-in for its program, and against the real one where it is installed."""

import json
import shutil
import statistics
import sys
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from safetensors.numpy import save_file

from inferdeck.live import config
from inferdeck.live.engines.servers import CHATML
from inferdeck.live.engines.servers.vllm import launch, memory
from inferdeck.live.meters import nvml
from inferdeck.live.meters.records import measured, sampled
from inferdeck.live.prompts import texts
from inferdeck.schemas.records import Trial
from inferdeck.schemas.specs.base import SpecError
from inferdeck.schemas.specs.endpoint import Workload
from inferdeck.schemas.specs.parser import validate

GIB, TOKEN_BYTES = 2**30, 46080
BLOCK_BYTES = 128 * TOKEN_BYTES
WORKLOAD = {"prompt_len": 200, "output_len": 4, "concurrency": 2, "prompts": 2}


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "small-model"
    folder.mkdir()
    settings = {"max_position_embeddings": 2048, "dtype": "bfloat16", "tie_word_embeddings": True}
    settings |= {"num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3, "hidden_size": 576}
    (folder / "config.json").write_text(json.dumps(settings))
    matrix = np.zeros((100, 10), np.float16)
    save_file({"embed.weight": matrix, "lm_head.weight": matrix, "norm": matrix[0]}, folder / "model.safetensors")
    return str(folder)


@pytest.fixture
def serve(run, model, tmp_path):
    """serve(*arms, scenario=…, **spec) runs a job on the stand-in. `serve.calls()` lists how it was started."""
    program, record = tmp_path / "vllm", tmp_path / "calls"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{Path(__file__).with_name("stand_in_vllm.py")}" "$@"')
    program.chmod(0o755)

    def run_arms(*arms, scenario="cpu", env=None, **settings):
        env = {"STAND_IN": scenario, "STAND_IN_RECORD": str(record)} | (env or {})
        config.path().parent.mkdir(parents=True, exist_ok=True)
        config.path().write_text(tomli_w.dumps({"engines": {"vllm": {"program": str(program), "env": env}}}))
        pool = {} if scenario == "cuda" else {"kv_cache_gib": 8 * BLOCK_BYTES / GIB}
        arms = [{"name": f"arm {i}", "engine": "vllm"} | pool | arm for i, arm in enumerate(arms or [{}])]
        spec = {"experiment": "engines", "model": model, "nll_context": 32, "workloads": [WORKLOAD], "arms": arms}
        return run(**spec | settings)

    run_arms.calls = lambda: [json.loads(line) for line in record.read_text().splitlines()]
    return run_arms


def kinds(trial):
    return {caveat.kind for caveat in trial.caveats}


def notes(reading):
    return " ".join(reading.notes)


def test_one_private_server_scores_the_text_and_serves_every_workload(serve, values_of, monkeypatch):
    monkeypatch.setenv("VLLM_CPU_KVCACHE_SPACE", "40")
    reading = serve(
        {"eager": True, "kv_cache_dtype": "fp8"},
        env={"VLLM_NO_USAGE_STATS": "0", "VLLM_HOST_IP": "0.0.0.0"},
        workloads=[WORKLOAD, {"kind": "chat"}],
    )
    assert [trial.status for trial in reading.trials] == ["ok", "ok"]
    [call] = serve.calls()
    assert call["options"].items() >= {"host": "127.0.0.1", "enforce_eager": True, "kv_cache_dtype": "fp8"}.items()
    assert (call["options"]["dtype"], call["options"]["chat_template"]) == ("float32", CHATML)
    assert call["env"].items() >= {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}.items()
    assert "VLLM_CPU_KVCACHE_SPACE" not in call["env"]

    trial = reading.trials[0]
    expected = {"engine": "vllm", "engine_version": "0.32.0+cpu", "model": "small-model", "quant": "fp32"}
    assert trial.conditions.items() >= (expected | {"kv_cache": "fp8", "enforce_eager": "true"}).items()
    ids = [1, *texts.read().encode()[:32]]
    [nll] = [item for item in trial.measurements if (item.metric, item.stat) == ("nll", "value")]
    assert nll.value == pytest.approx(statistics.fmean(ids[1:]) / 100)
    assert nll.basis == f"Opticks, 1 × 32 tokens in chunks of 16, ids {texts.fingerprint(ids)}"
    assert values_of(trial)["model_bytes"] == 1010 * 4


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports a process's peak")
def test_what_is_reserved_changes_neither_the_cache_nor_the_peak(serve, values_of):
    small, large = serve({}, {"kv_cache_gib": 0.25}).trials
    for trial in (small, large):
        values = values_of(trial)
        assert (values["kv_tokens"], values["kv_bytes_per_token"]) == (2 * 203, TOKEN_BYTES)
        assert values["kv_cache_bytes"] == 4 * BLOCK_BYTES
        assert kinds(trial) & {"reserved memory", "KV cache full", "upper bound"} == {"reserved memory"}
    assert values_of(large)["ram_peak"] == pytest.approx(values_of(small)["ram_peak"], abs=BLOCK_BYTES)


def test_a_peak_that_cannot_be_corrected_is_left_out(serve, values_of):
    reading = serve(scenario="no metrics")
    assert not values_of(reading.trials[0]).keys() & {"ram_peak", "kv_cache_bytes"}
    assert "vLLM did not say how much it had reserved" in notes(reading)


def test_on_two_gpus(serve, values_of, monkeypatch):
    held = 2 * 73 * GIB
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1,2")
    monkeypatch.setattr(nvml, "gpu_names", lambda: ["Old GPU", "New GPU", "New GPU", "Old GPU"])
    monkeypatch.setattr(nvml.ServerWatch, "observe", lambda *_: nvml.Observation(held))
    [trial] = serve({"tensor_parallel": 2}, scenario="cuda", device="cuda:1").trials
    [call] = serve.calls()
    assert (call["env"]["CUDA_VISIBLE_DEVICES"], call["options"]["kv_cache_memory_bytes"]) == ("1,2", None)
    assert trial.conditions.items() >= {"device": "New GPU", "gpus": "2", "tp": "2", "dtype": "bf16"}.items()
    values = values_of(trial)
    assert values["model_bytes"] == GIB / 2
    assert values["kv_cache_bytes"] == 4 * BLOCK_BYTES / 2
    assert values["vram_process"] == pytest.approx(2 * (73 - 70.31) * GIB + values["kv_cache_bytes"], abs=0.01 * GIB)


@pytest.mark.parametrize(
    ("scenario", "arm", "status", "cause"),
    [
        ("pool too large", {}, "oom", "less than requested memory for kv (100.0 GiB)"),
        ("pool too small", {}, "oom", "0.04 GiB KV cache is needed"),
        ("weights too large", {}, "oom", "not enough GPU memory"),
        ("GPU in use", {}, "failed", "says: ValueError: Free memory on device cuda:0 (40.1/79.2 GiB)"),
        ("not quantised", {"quantization": "awq"}, "failed", "says: Value error, Cannot find the config file for awq."),
        ("cpu", {"arguments": ["--nonsense"]}, "failed", "says: vllm: error: unrecognized arguments: --nonsense."),
        ("cuda", {}, "failed", "ran on cuda, and the run's device is cpu"),
    ],
)
def test_a_failure_has_its_cause(serve, scenario, arm, status, cause):
    reading = serve(arm, scenario=scenario)
    assert [trial.status for trial in reading.trials] == [status]
    assert cause in notes(reading)
    assert "Too many open files" not in notes(reading)
    assert "See root cause above" not in notes(reading)


def test_logprobs_at_their_floor_give_no_nll(serve, values_of):
    reading = serve(scenario="overflow")
    assert reading.trials[0].status == "partial"
    assert "nll" not in values_of(reading.trials[0])
    assert "not finite" in notes(reading)


@pytest.mark.parametrize(
    ("arm", "settings", "message"),
    [
        ({"arguments": ["--dtype=half"]}, {}, "use the setting `dtype`"),
        ({}, {"nll_context": 2048}, "needs a context of 2,050 tokens, and small-model has 2,048"),
        ({}, {"device": "mps"}, "does not run on mps"),
        ({}, {"device": "cuda"}, "is built for a CPU"),
        ({"tensor_parallel": 2}, {"device": "cuda"}, "needs 2 GPUs from cuda:0 on, and NVML finds 1"),
    ],
)
def test_refusals(serve, monkeypatch, arm, settings, message):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(nvml, "gpu_names", lambda: ["Some GPU"])
    with pytest.raises(SpecError, match=message):
        serve(arm, **settings)


def test_a_missing_program_is_refused_with_how_to_install_it(model, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    arms = [{"name": "a", "engine": "vllm"}]
    spec = validate({"experiment": "engines", "model": model, "arms": arms, "workloads": [WORKLOAD]})
    with pytest.raises(SpecError, match="pip install vllm"):
        launch.check(spec, spec.arms[0], None)


@pytest.mark.parametrize(
    ("settings", "latency", "held"),
    [
        ({"concurrency": 2}, 1, [103, 102]),
        ({"kind": "revisit"}, 1, [103, 102, 101, 100]),
        ({"request_rate": 0.01}, 1, [103]),
        ({"request_rate": 100}, 1000, [103, 102, 101, 100]),
        ({"request_rate": 100, "concurrency": 3}, 1000, [103, 102, 101]),
    ],
)
def test_sequences_held(settings, latency, held):
    rows = [{"input_tokens": 100, "output_tokens": count, "e2e": latency} for count in (1, 2, 3, 4)]
    trial = Trial({}, series=[sampled("request", rows)])
    assert memory.sequences_held(trial, Workload(prompt_len=100, prompts=4, **settings), 0) == held


def test_a_cache_that_does_not_grow_evenly_is_an_upper_bound(values_of):
    metrics = 'vllm:cache_config_info{block_size="16",kv_cache_memory_bytes="1000000",num_gpu_blocks="1000"} 1.0\n'
    pool = memory.read_pool("Maximum concurrency for 1,024 tokens per request: 5.00x", metrics, 1, 0)
    trial = memory.as_needed(Trial({}, "ok", measured(ram_peak=3e6)), "ram_peak", pool, [10] * 6, None)
    assert values_of(trial) == {"kv_cache_bytes": 1.2e6, "kv_tokens": 60, "ram_peak": 3.2e6}
    assert kinds(trial) == {"reserved memory", "upper bound", "KV cache full"}


@pytest.mark.slow
@pytest.mark.download
@pytest.mark.skipif(not shutil.which("vllm"), reason="vllm is not on PATH")
def test_real_vllm_scores_as_transformers_does(run, real_model, values_of):
    shared = {"model": real_model("HuggingFaceTB/SmolLM2-135M-Instruct"), "device": "auto"}
    shared |= {"workloads": [{"prompt_len": 64, "output_len": 4}]}
    arm = {"name": "a", "dtype": "fp32"}
    vllm = arm | {"engine": "vllm", "eager": True, "kv_cache_gib": 0.5}
    [served] = run(experiment="engines", arms=[vllm], **shared).trials
    [local] = run(experiment="generation", arms=[arm], **shared).trials
    assert served.status == "ok"
    assert len({series.basis for series in (*served.series, *local.series) if "nll" in series.values}) == 1
    assert values_of(served)["nll"] == pytest.approx(values_of(local)["nll"], abs=0.002)
    assert values_of(served)["model_bytes"] == pytest.approx(values_of(local)["model_bytes"], rel=0.05)
    assert values_of(served)["kv_bytes_per_token"] == TOKEN_BYTES
