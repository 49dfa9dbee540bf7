"""The code that a tune recommends."""

import pytest
import torch

from inferdeck.live.engines.transformers import decoding, kv_caches, loading
from inferdeck.live.experiments import generation
from inferdeck.live.tuning import recipes
from inferdeck.schemas.specs.generation import Arm
from inferdeck.schemas.specs.parser import validate


@pytest.mark.parametrize(
    "settings",
    [{"dtype": "bf16"}, {"weights": "int4"}, {"kv_cache": "quantized"}, {"kv_cache": "window", "window": 2}],
)
def test_the_code_generates_the_tokens_that_the_arm_does(tiny, settings):
    rows = {"arms": [{"name": "a"} | settings], "workloads": [{"prompt_len": 8, "output_len": 4, "batch_size": 2}]}
    spec = validate({"experiment": "generation", "model": tiny(), "device": "cpu"} | rows)
    [arm], names = spec.arms, {}
    exec(recipes.python_code(spec, arm, spec.workloads[0], generation.check(spec, arm)), names)
    loaded = loading.load_model(spec, loading.ModelSettings(tiny(), arm.dtype, arm.weights))
    decoder = decoding.Decoder(loaded.model, loaded.device, kv_caches.CachePolicy(arm.kv_cache, arm.window or 0))
    with torch.inference_mode():
        assert torch.equal(names["tokens"], decoding.generate(decoder, names["ids"], 4).tokens)
    assert (names["tokens"].shape, names["model"].dtype) == ((2, 4), loaded.model.dtype)


def test_a_setting_that_failed_is_not_recommended():
    arm = Arm(name="a", cuda_graph=True)
    assert recipes.as_measured(arm, {"cuda_graph": "true"}) == arm
    assert recipes.as_measured(arm, {"cuda_graph": "false"}) == Arm(name="a", kv_cache="static")
