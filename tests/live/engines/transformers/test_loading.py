"""Checkpoints that are quantised or multimodal are loaded, and labelled, as what really runs."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from inferdeck.live.engines.transformers import checkpoints, quantization
from inferdeck.live.meters.tensor_sizes import storage_bytes
from inferdeck.live.prompts import texts
from inferdeck.schemas.specs.base import SpecError

TEXT = {"vocab_size": 400, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 16}
TEXT |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2, "pad_token_id": 0}
MROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}}
VISION = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
QWEN_VISION = {"hidden_size": 32, "intermediate_size": 64, "depth": 1, "num_heads": 2, "out_hidden_size": 64}


def with_quantization(source, folder, **settings):
    shutil.copytree(source, folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    return str(folder)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"quant_method": "awq", "bits": 4}, "has awq weights.*pip install gptqmodel"),
        ({"quant_method": "gptq", "bits": 4}, "has gptq weights.*pip install optimum gptqmodel"),
        ({"quant_method": "compressed-tensors"}, "pip install compressed-tensors"),
        ({"quant_method": "unheard-of"}, "has unheard-of weights.*Unknown quantization type"),
    ],
)
def test_weights_that_need_a_missing_package_are_refused_before_the_download(
    measure, tiny, tmp_path, monkeypatch, settings, cause
):
    monkeypatch.setattr(checkpoints.Checkpoint, "fetch_weights", lambda _: pytest.fail("it was downloaded"))
    with pytest.raises(SpecError, match=cause):
        measure(model=with_quantization(tiny(), tmp_path / "packed", **settings))


@pytest.mark.skipif(torch.cuda.is_available(), reason="a recent GPU keeps fp8 weights")
@pytest.mark.parametrize("is_foreseen", [True, False])
def test_a_dequantised_checkpoint_is_labelled_by_what_ran(measure, values_of, tiny, tmp_path, monkeypatch, is_foreseen):
    folder = with_quantization(tiny(), tmp_path / "fp8", quant_method="fp8", weight_block_size=[32, 32])
    weights = load_file(f"{folder}/model.safetensors")
    for name in [name for name in weights if name.endswith("_proj.weight")]:
        weights[f"{name}_scale_inv"] = torch.ones([size // 32 for size in weights[name].shape])
        weights[name] = weights[name].to(torch.float8_e4m3fn)
    save_file(weights, f"{folder}/model.safetensors", {"format": "pt"})
    if not is_foreseen:
        monkeypatch.setattr(quantization, "_will_dequantize", lambda *_: False)
    reading = measure({}, {"model": folder})
    original, dequantised = reading.trials
    assert (dequantised.conditions["quant"], dequantised.conditions["dequantized_from"]) == ("fp32", "fp8")
    assert values_of(dequantised)["model_bytes"] == values_of(original)["model_bytes"]
    assert "transformers dequantised fp8 from fp8, so it ran in fp32." in reading.notes


def test_a_checkpoint_that_stays_quantised_keeps_its_label(measure, tiny, tmp_path):
    folder = shutil.copytree(tiny(), tmp_path / "nf4", ignore=shutil.ignore_patterns("*.safetensors"))
    settings = quantization.bitsandbytes_config("int4", torch.float32)
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny(), quantization_config=settings, use_kernels=False)
    model.save_pretrained(folder)
    [trial] = measure(model=str(folder)).trials
    assert (trial.conditions["quant"], "dequantized_from" in trial.conditions) == ("bitsandbytes", False)


@pytest.mark.parametrize(
    ("kind", "text", "vision"),
    [
        ("Mistral3", {"model_type": "mistral", "sliding_window": None}, VISION),
        ("Qwen2_5_VL", MROPE, QWEN_VISION),
        ("Qwen3VL", MROPE, QWEN_VISION | {"deepstack_visual_indexes": [0]}),
        ("Gemma3", {}, VISION),
    ],
)
def test_a_multimodal_checkpoint_runs_without_its_vision_tower(
    measure, values_of, tiny, tmp_path, device, kind, text, vision
):
    config = getattr(transformers, f"{kind}Config")(text_config=TEXT | text, vision_config=vision)
    whole = transformers.AutoModelForImageTextToText.from_config(config).eval()
    folder = shutil.copytree(tiny(), tmp_path / kind, ignore=shutil.ignore_patterns("*.safetensors"))
    whole.save_pretrained(folder)
    [trial] = measure(model=str(folder), device=device).trials
    ids = torch.tensor([texts.tokenize(checkpoints.find(str(folder)).tokenizer).ids[:65]])
    loss = torch.nn.functional.cross_entropy(whole(input_ids=ids).logits[0, :-1], ids[0, 1:])
    assert values_of(trial)["nll"] == pytest.approx(loss.item(), abs=1e-3)
    assert values_of(trial)["model_bytes"] == storage_bytes([whole.get_decoder(), whole.lm_head])
