"""The `generation` experiment, from a spec to the reading of its result file."""

import json
import shutil
import statistics
from pathlib import Path

import pytest
import torch

from inferdeck.live.engines.transformers import decoding, remote_code
from inferdeck.live.experiments import generation
from inferdeck.schemas.specs.base import SpecError

TOKEN_BYTES = 2 * 2 * 2 * 16 * 4  # layers, K and V, heads, size, fp32


def test_a_trial_has_time_memory_quality_and_its_environment(measure, values_of, device):
    [trial] = measure(device=device, seed=7, workloads=[{"prompt_len": 48, "output_len": 4, "batch_size": 3}]).trials
    values = values_of(trial)
    assert [len(values[name]) for name in ("ttft", "e2e", "itl", "prefill_throughput")] == [2, 2, 6, 2]
    assert values["e2e"][0] == pytest.approx(values["ttft"][0] + sum(values["itl"][:3]))
    assert values["decode_throughput"][0] == pytest.approx(3 * 3 / sum(values["itl"][:3]) * 1000)
    assert values["kv_cache_bytes"] == 3 * 51 * TOKEN_BYTES
    assert values["nll"] == pytest.approx(statistics.fmean(trial.series[-1].values["nll"]))
    assert trial.series[-1].basis.startswith("Opticks, 1 × 64 tokens in chunks of 16, ids ")
    assert values["load_time"] > 0
    peak, increment = (
        ("tensor_peak", "tensor_increment") if device == "cpu" else ("vram_peak_allocated", "vram_increment")
    )
    assert values[increment] > values["kv_cache_bytes"]
    assert values[peak] >= values["model_bytes"] + values[increment]
    assert values["bandwidth_utilization"] > 0
    assert trial.conditions["attention_backend"] in ("flash", "efficient", "math")
    assert any(name.startswith("vram") for name in values) == (device == "cuda")
    assert {"model": "tiny-llama", "quant": "fp32", "seed": "7", "round": "1"}.items() <= trial.conditions.items()
    assert {"device", "model_revision", "engine_version", "torch_version", "attention"} <= trial.conditions.keys()


def test_each_cache_has_its_size_and_only_the_lossy_ones_change_nll(measure, values_of, device):
    kinds = [{"kv_cache": kind} for kind in ("retained", "recompute", "static", "quantized")]
    reading = measure(
        *kinds, {"kv_cache": "window", "window": 8, "keep_first": 2}, {"attention": "eager"}, device=device
    )
    values = [values_of(trial) for trial in reading.trials]
    fp8 = 51 * TOKEN_BYTES // 4 + 4 * 4  # and four scales
    sizes = [51 * TOKEN_BYTES, 0, 52 * TOKEN_BYTES, fp8, 10 * TOKEN_BYTES, 51 * TOKEN_BYTES]
    assert [row["kv_cache_bytes"] for row in values] == sizes
    assert [abs(row["nll"] - values[0]["nll"]) < 1e-4 for row in values] == [True, True, True, False, False, True]
    assert [trial.conditions["attention"] for trial in reading.trials[-2:]] == ["sdpa", "eager"]
    assert "attention_backend" not in reading.trials[-1].conditions


def test_quantised_weights_count_their_scales(measure, values_of, device):
    reading = measure({}, {"dtype": "bf16"}, {"weights": "int8"}, {"weights": "int4"}, device=device)
    assert [trial.conditions["quant"] for trial in reading.trials] == ["fp32", "bf16", "int8", "int4"]
    fp32, bf16, int8, int4 = (values_of(trial)["model_bytes"] for trial in reading.trials)
    weights, rows = 2 * 64 * (64 + 32 + 32 + 64 + 3 * 128), 2 * (64 + 32 + 32 + 64 + 128 + 128 + 64)
    assert bf16 == pytest.approx(fp32 / 2, rel=1e-3)
    assert int8 == pytest.approx(fp32 - 3 * weights + 4 * rows, abs=100)
    assert 0 < int4 - (fp32 - 3.5 * weights) < weights / 10
    assert len({values_of(trial)["nll"] for trial in reading.trials}) == 4


def test_a_compiled_arm_reports_its_compile_time_separately(measure, values_of, device, monkeypatch):
    if device == "cpu":  # traced for real, but without half a minute of C++
        compile = torch.compile
        monkeypatch.setattr(torch, "compile", lambda model, **_: compile(model, backend="eager", dynamic=False))
    eager, compiled = measure({"kv_cache": "static"}, {"kv_cache": "static", "compile": True}, device=device).trials
    assert compiled.conditions["compile"] == "true"
    assert "compile_time" in values_of(compiled).keys() - values_of(eager).keys()
    if device == "cpu":  # its cache is made once, and is still part of its increment
        assert values_of(compiled)["tensor_increment"] == pytest.approx(values_of(eager)["tensor_increment"], rel=0.1)


def test_an_arm_that_does_not_compile_runs_eagerly_and_says_so(measure, values_of, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda *_, **__: lambda **_: (_ for _ in ()).throw(RuntimeError("no g++")))
    reading = measure({"kv_cache": "static", "compile": True})
    [trial] = reading.trials
    assert (trial.status, trial.conditions["compile"], "compile_time" in values_of(trial)) == ("ok", "failed", False)
    assert "arm 0 did not compile, and ran eagerly. RuntimeError: no g++." in reading.notes


def test_out_of_memory_is_recorded_and_the_other_trials_still_run(measure, device, monkeypatch):
    def greedy(decoder, prompt, count):
        torch.empty(2**50 * (prompt.shape[1] == 9 and decoder.policy.kind == "retained"), device=prompt.device)
        return decoding.generate(decoder, prompt, count)

    monkeypatch.setattr(generation, "generate", greedy)
    reading = measure({}, {"kv_cache": "static"}, device=device, workloads=[{"prompt_len": 9}, {"prompt_len": 5}])
    assert [trial.status for trial in reading.trials] == ["oom", "ok", "ok", "ok"]
    assert reading.trials[0].conditions.items() <= (reading.trials[1].conditions | {"prompt_len": "9"}).items()
    assert "ran out of memory" in reading.notes[0]


def test_logits_that_overflow_give_no_nll(measure, values_of, monkeypatch):
    monkeypatch.setattr(generation.scoring, "score_chunks", lambda *_: [1.0, float("nan")])
    reading = measure()
    assert (reading.trials[0].status, "nll" in values_of(reading.trials[0])) == ("partial", False)
    assert "not finite" in reading.notes[0]


def test_another_text_is_another_basis(measure, tmp_path):
    (tmp_path / "mine.txt").write_text("So it goes. " * 40)
    reading = measure(text=str(tmp_path / "mine.txt"), workloads=[{"prompt_len": 900, "output_len": 1}])
    assert reading.trials[0].series[-1].basis.startswith("mine.txt, 1 × 64")
    assert "the prompts repeat it" in reading.notes[0]


@pytest.mark.parametrize(
    ("arm", "settings", "cause"),
    [
        ({"model": "./no/such/folder"}, {}, "neither a folder nor a model"),
        ({"model": str(Path(__file__).parent)}, {}, "no config.json"),
        (
            {},
            {"workloads": [{"prompt_len": 2048, "output_len": 2}]},
            "context of 2,049 tokens, and tiny-llama has 2,048",
        ),
        ({}, {"nll_context": 4096}, "nll_context = 4096 needs a context"),
        ({}, {"nll_passages": 9999}, "nll_passages × nll_context needs 639,937"),
        ({}, {"text": "absent.txt"}, "Cannot read the text absent.txt"),
        ({}, {"device": "cuda:99"}, "finds no cuda:99 device. This machine has: "),
        ({}, {"device": "tpu"}, "tpu is not a device"),
        ({"kv_cache": "offloaded"}, {}, "needs CUDA"),
        ({"attention": "flash_attention_2"}, {}, "cannot be loaded: .*[Ff]lash"),
    ],
)
def test_an_invalid_arm_is_refused_before_any_arm_runs(measure, home, arm, settings, cause):
    with pytest.raises(SpecError, match=cause):
        measure({}, arm, **settings)
    assert not list(home.rglob("result.json"))


def test_models_that_would_give_wrong_numbers_are_refused(measure, tiny):
    with pytest.raises(SpecError, match="is not causal"):
        measure(model=tiny("Roberta", "MaskedLM"))
    with pytest.raises(SpecError, match="layers all have full attention"):
        measure({"kv_cache": "window", "window": 8}, model=tiny("Mistral", sliding_window=24))


@pytest.mark.parametrize(("missing", "cause"), [("model.safetensors", "no safetensors"), ("tokenizer*", "tokenizer")])
def test_a_folder_that_lacks_a_part_is_refused(measure, tiny, tmp_path, missing, cause):
    with pytest.raises(SpecError, match=cause):
        measure(model=str(shutil.copytree(tiny(), tmp_path / "part", ignore=shutil.ignore_patterns(missing))))


def test_a_models_own_code_runs_only_with_the_flag(measure, tiny, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny(), tmp_path / "custom")
    auto = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "own", "auto_map": auto}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(
        f"open({str(tmp_path / 'ran')!r}, 'w').close()\nfrom transformers import LlamaConfig, LlamaForCausalLM\n"
        "class OwnConfig(LlamaConfig):\n    model_type = 'own'\n"
        "class OwnModel(LlamaForCausalLM):\n    config_class = OwnConfig\n"
    )
    with pytest.raises(SpecError, match="pass --trust-remote-code"):
        measure(model=str(folder))
    assert not (tmp_path / "ran").exists()
    monkeypatch.setattr(remote_code, "allowed", True)
    assert [trial.status for trial in measure(model=str(folder)).trials] == ["ok"]
