"""Bandwidth utilization, and the caveat for decoding that the host bounds. The values are those of an H100."""

import pytest
import torch
import transformers

from inferdeck.live.engines.transformers import metering
from inferdeck.live.engines.transformers.decoding import Generation
from inferdeck.live.meters import bandwidth
from inferdeck.live.meters.tensor_sizes import storage_bytes

H100_BANDWIDTH = 3.02e12
QWEN_7B = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28, "vocab_size": 152064}
QWEN_7B |= {"num_attention_heads": 28, "num_key_value_heads": 4}
LLAMA_1B = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": 128256}
LLAMA_1B |= {"num_attention_heads": 32, "num_key_value_heads": 8, "tie_word_embeddings": True}


def skeleton(config):
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


@pytest.mark.parametrize(("kind", "shape", "limit"), [("Qwen2", QWEN_7B, 214), ("Llama", LLAMA_1B, 1223)])
def test_a_step_reads_every_weight_but_an_untied_embedding(kind, shape, limit):
    step_bytes = bandwidth.weights_read_per_step(skeleton(getattr(transformers, f"{kind}Config")(**shape)), 1)
    assert bandwidth.utilization(step_bytes, 1000 / limit, H100_BANDWIDTH).value == pytest.approx(1, abs=0.005)


def test_a_mixture_reads_only_the_chosen_experts_and_a_batch_an_unknown_number():
    model = skeleton(transformers.MixtralConfig(num_hidden_layers=1))
    expert, embedding = 3 * 4096 * 14336 * 2, 32000 * 4096 * 2
    assert bandwidth.weights_read_per_step(model, 1) == storage_bytes(model) - embedding - 6 * expert
    assert bandwidth.weights_read_per_step(model, 2) is None


@pytest.mark.parametrize(
    ("step_ms", "wait_ms", "is_host_bound"),
    [(30, 0.4, True), (8.8, 8.5, False), (30, 20, False), (6, 0.1, False)],
    ids=["eager", "graph", "bound by compute", "synchronises within its step"],
)
def test_decoding_is_host_bound_if_the_host_never_waits_and_bandwidth_is_spare(step_ms, wait_ms, is_host_bound):
    run = Generation(torch.zeros(1, 3), [500, 500 + step_ms, 500 + 2 * step_ms], [400, wait_ms, wait_ms])
    caveats = metering.host_bound([run], [bandwidth.utilization(14.14e9, step_ms, H100_BANDWIDTH)])
    assert ["at 16% of the GPU's memory bandwidth" in caveat.finding for caveat in caveats] == [True] * is_host_bound


def test_a_single_token_has_no_decoding_to_judge():
    assert metering.host_bound([Generation(torch.zeros(1, 1), [5.0], [0.0])], []) == []
