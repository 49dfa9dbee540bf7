"""Estimates against real runs of small models on the CPU, and against what an H100 measured."""

import json
from pathlib import Path

import pytest
import transformers

from inferdeck.live.fit import estimator
from inferdeck.live.fit.messages import Case, Estimated, Refused, Request
from inferdeck.schemas.specs.generation import Arm, Workload

GIB = 2**30
WORKLOAD = {"prompt_len": 200, "output_len": 6, "batch_size": 2}
QWEN_7B = {"model_type": "qwen2", "dtype": "bfloat16", "vocab_size": 152064, "hidden_size": 3584}
QWEN_7B |= {"intermediate_size": 18944, "num_hidden_layers": 28, "num_attention_heads": 28, "num_key_value_heads": 4}
MOE = {"num_local_experts": 4, "num_experts_per_tok": 2}
LINEAR = {"num_hidden_layers": 4, "head_dim": 16, "linear_num_key_heads": 2, "linear_num_value_heads": 4}
LINEAR |= {"linear_key_head_dim": 16, "linear_value_head_dim": 16}
MLA = {"num_key_value_heads": 4, "kv_lora_rank": 16, "q_lora_rank": 16, "first_k_dense_replace": 2}


def estimate(model, arm=None, workload=WORKLOAD, **request):
    case = Case(arm=Arm(name="a", **arm or {}), workload=Workload(**workload))
    return estimator.answer(Request(model=str(model), cases=[case], **request)).results[0]


@pytest.fixture
def config_file(tmp_path):
    def write(settings):
        (tmp_path / "config.json").write_text(json.dumps(settings))
        return tmp_path / "config.json"

    return write


@pytest.mark.parametrize(
    ("kind", "settings", "arm"),
    [
        ("Llama", {}, {}),
        ("Llama", {}, {"attention": "eager"}),
        ("Llama", {}, {"kv_cache": "static"}),
        ("Llama", {}, {"kv_cache": "quantized"}),
        ("Llama", {}, {"kv_cache": "recompute"}),
        ("Llama", {}, {"kv_cache": "window", "window": 16}),
        ("Mixtral", MOE, {}),
        ("Gemma2", {"head_dim": 16, "sliding_window": 32}, {}),
        ("GPT2", {}, {}),
        ("DeepseekV3", MLA, {}),
        ("Qwen3_5Text", LINEAR, {}),
        ("Mamba", {}, {}),
    ],
)
def test_a_trace_equals_the_engines_own_measurement(tiny, measure, values_of, kind, settings, arm):
    model = tiny(kind, **settings)
    measured = values_of(measure(arm, model=model, workloads=[WORKLOAD], iterations=1).trials[0])
    result = estimate(model, arm, device="cpu")
    assert result.estimate.model_bytes == measured["model_bytes"]
    assert result.estimate.kv_cache_bytes == measured["kv_cache_bytes"]
    assert result.estimate.peak_allocated == pytest.approx(measured["tensor_peak"], rel=0.05)
    assert result.has_state_layers == (kind in ("Qwen3_5Text", "Mamba"))


@pytest.mark.parametrize("weights", ["int4", "int8"])
@pytest.mark.parametrize(("kind", "settings"), [pytest.param("Mixtral", MOE, marks=pytest.mark.slow), ("GPT2", {})])
def test_quantized_weights_are_as_large_as_those_that_bitsandbytes_loads(
    tiny, measure, values_of, kind, settings, weights
):
    model, arm = tiny(kind, **settings), {"weights": weights}
    result = estimate(model, arm, device="cpu")
    measured = values_of(measure(arm, model=model).trials[0])["model_bytes"]
    assert result.estimate.model_bytes == pytest.approx(measured, rel=0.01)
    assert bool(result.unquantized_experts) == (kind == "Mixtral")


@pytest.mark.parametrize(("arm", "weights"), [("bf16", "stored"), ("int4", "int4"), ("int8", "int8")])
def test_a_7b_model_needs_what_the_h100_example_measured(config_file, arm, weights):
    example = json.loads((Path(__file__).parents[3] / "examples/h100/h100-weights.json").read_text())
    trial = [trial for trial in example["trials"] if trial["conditions"]["arm"] == arm][-1]
    measured = {entry["metric"]: entry["value"] for entry in trial["measurements"]}
    workload = {key: int(trial["conditions"][key]) for key in WORKLOAD}
    result = estimate(config_file(QWEN_7B), {"weights": weights}, workload).estimate
    assert result.peak_allocated == pytest.approx(measured["vram_peak_allocated"], rel=0.02)
    assert result.low < measured["vram_process"] < result.high


def test_the_longest_prompt_and_the_largest_batch_fit_and_one_more_does_not(config_file):
    model, capacity = config_file(QWEN_7B | {"num_hidden_layers": 2}), 6 * GIB
    result = estimate(model, capacity=capacity)
    for key, largest in {"prompt_len": result.max_prompt_len, "batch_size": result.max_batch_size}.items():
        sizes = (estimate(model, workload=WORKLOAD | {key: largest.size + more}) for more in (0, 1))
        assert [size.estimate.fits(capacity) for size in sizes] == ["yes", "borderline"]
        assert largest.bound == "memory"


def test_prompts_just_below_the_longest_fit_too_though_their_masks_are_padded(tiny):
    model, capacity = tiny("Mistral", sliding_window=32, max_position_embeddings=2**17), 4 * GIB
    longest = estimate(model, capacity=capacity).max_prompt_len.size
    assert longest < 2**16
    for size in range(longest - 8, longest):
        assert estimate(model, workload=WORKLOAD | {"prompt_len": size}).estimate.fits(capacity) == "yes"


def test_the_longest_prompt_leaves_room_in_the_context_for_the_output(tiny):
    largest = estimate(tiny(), capacity=8 * GIB).max_prompt_len
    assert (largest.size, largest.bound) == (2048 - 5, "context")


def test_a_search_that_runs_out_of_time_gives_only_what_it_traced(tiny, monkeypatch):
    monkeypatch.setattr(estimator, "SEARCH_S", 0)
    largest = [estimate(tiny(), capacity=capacity).max_batch_size for capacity in (8 * GIB, 1)]
    assert [(entry.size, entry.bound) for entry in largest] == [(2, "search"), (None, "search")]


def test_a_trace_that_runs_out_of_time_is_refused(tiny, monkeypatch):
    monkeypatch.setattr(estimator, "TRACE_S", 0)
    assert "cannot be traced within 0 s" in estimate(tiny()).cause


def test_a_multimodal_model_is_as_large_as_its_text_model(tiny, tmp_path):
    text = transformers.AutoConfig.from_pretrained(tiny("Mistral"))
    transformers.Mistral3Config(text_config=text, tie_word_embeddings=False).save_pretrained(tmp_path)
    result = estimate(tmp_path)
    assert result.is_multimodal
    assert result.estimate == estimate(tiny("Mistral")).estimate


def test_a_precision_that_only_the_text_config_states_is_used(config_file):
    text = QWEN_7B | {"num_hidden_layers": 1}
    assert estimate(config_file({"model_type": "llava", "text_config": text})).dtype == "bf16"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model_type": "bert"}, "is not causal"),
        ({"model_type": "whisper"}, "is an encoder-decoder model"),
        ({"model_type": "vit"}, "cannot load"),
        ({"model_type": "rwkv"}, "has no KV cache"),
        ({"model_type": "jetmoe"}, "values that only the real weights can give (modeling_jetmoe.py"),
        ({"model_type": "no-such-type"}, "no-such-type"),
        ({"model_type": "llama", "quantization_config": {"quant_method": "awq"}}, "already quantised with awq"),
        ({"model_type": "llama", "max_position_embeddings": 64}, "needs a context of 205 tokens"),
        ([], "cannot be loaded"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_the_cause(config_file, settings, cause):
    assert cause in estimate(config_file(settings)).cause


def test_a_models_own_code_never_runs(config_file, tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own_code = {"auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    for model_type in ("own", "vit"):  # the configuration is its own, or only the model is
        config_file({"model_type": model_type} | own_code)
        assert "needs to run its own code, which an estimate never does" in estimate(tmp_path).cause
    assert not (tmp_path / "ran").exists()


def test_one_refused_case_leaves_the_others(tiny):
    arms = [Arm(name="a", attention="flex_attention"), Arm(name="b", model="none.gguf"), Arm(name="c")]
    cases = [Case(arm=arm, workload=Workload(prompt_len=8)) for arm in arms]
    results = estimator.answer(Request(model=tiny(), cases=cases)).results
    assert list(map(type, results)) == [Refused, Refused, Estimated]
