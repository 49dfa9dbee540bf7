"""The timed code path gives the same tokens and losses as transformers itself."""

import statistics

import pytest
import torch
from transformers import AutoModelForCausalLM

from inferdeck.live.engines.transformers import checkpoints, devices
from inferdeck.live.engines.transformers.decoding import Decoder, Generation, generate, score_chunks
from inferdeck.live.engines.transformers.kv_caches import CachePolicy
from inferdeck.live.meters.tensor_sizes import storage_bytes
from inferdeck.live.prompts import texts

LOSSLESS = [CachePolicy(), CachePolicy("recompute"), CachePolicy("static"), CachePolicy("window", 500)]


@pytest.fixture(autouse=True)
def inference():
    with torch.inference_mode():
        yield


def loaded(name, device="cpu"):
    checkpoint = checkpoints.find(name)
    model = AutoModelForCausalLM.from_pretrained(checkpoint.folder, dtype=torch.float32, use_kernels=False)
    model.generation_config.eos_token_id = None
    ids = torch.tensor(texts.tokenize(checkpoint.tokenizer).passages(2, 257), device=device)
    return model.to(device), devices.choose(device), ids


def agrees_with_the_library(name, device, policies):
    model, device, ids = loaded(name, device)
    prompt, passage = ids[:, :40], ids[:1, :65]
    expected = model.generate(prompt, attention_mask=torch.ones_like(prompt), do_sample=False, max_new_tokens=8)
    loss = model(passage, labels=passage).loss.item()
    for policy in policies:
        assert generate(Decoder(model, device, policy), prompt, 8).tokens.tolist() == expected[:, 40:].tolist(), policy
        assert statistics.fmean(score_chunks(Decoder(model, device, policy), passage, 16)) == pytest.approx(
            loss, abs=1e-4
        )


@pytest.mark.parametrize("kind", ["Llama", "GPTNeoX", "GPT2"])
def test_lossless_caches_give_the_tokens_of_generate_and_the_models_own_loss(tiny, device, kind):
    policies = [*LOSSLESS, CachePolicy("offloaded")] if device == "cuda" else LOSSLESS
    agrees_with_the_library(tiny(kind), device, policies)


def test_sliding_window_and_state_space_models_agree_with_the_library(tiny, device):
    agrees_with_the_library(tiny("Mistral", sliding_window=24), device, LOSSLESS[:3])
    agrees_with_the_library(tiny("Mamba", initializer_range=0.1), device, LOSSLESS[:2])


@pytest.mark.download
def test_a_real_model_agrees_with_the_library(real_model):
    agrees_with_the_library(real_model("EleutherAI/pythia-70m"), "cpu", LOSSLESS[:1])


@pytest.mark.download
def test_a_short_window_scores_clearly_worse_and_one_forward_pass_would_hide_it(real_model):
    model, device, ids = loaded(real_model("HuggingFaceTB/SmolLM2-135M-Instruct"))

    def nll(policy, chunk):
        return statistics.fmean(score_chunks(Decoder(model, device, policy), ids[:1, :129], chunk))

    retained, window = nll(CachePolicy(), 16), nll(CachePolicy("window", 32), 16)
    assert window > retained + 0.3
    assert nll(CachePolicy("window", 28, 4), 16) < window - 0.2
    assert nll(CachePolicy("window", 32), 128) == pytest.approx(retained, abs=1e-4)


def test_a_window_equals_one_pass_under_the_equivalent_attention_mask(tiny, device):
    model, device, ids = loaded(tiny(), device)
    query, key = torch.arange(64, device=ids.device)[:, None], torch.arange(64, device=ids.device)
    sees = (key <= query) & ((key < 3) | (key >= query // 8 * 8 - 10))
    logits = model(ids[:1, :64], attention_mask=sees[None, None]).logits[0]
    expected = torch.nn.functional.cross_entropy(logits, ids[0, 1:65], reduction="none").view(8, 8).mean(1)
    decoder = Decoder(model, device, CachePolicy("window", 10, 3))
    assert score_chunks(decoder, ids[:1, :65], 8) == pytest.approx(expected.tolist(), abs=1e-4)
    assert storage_bytes(decoder.cache) == 13 * 2 * 2 * 2 * 16 * 4  # tokens, layers, K and V, heads, size, fp32


@pytest.mark.parametrize(("prompt", "size"), [(64, 13_959_168), (256, 51_707_904), (1024, 202_702_848)])
def test_kv_bytes_of_pythia_1_4b_in_fp16(prompt, size):
    from transformers import GPTNeoXConfig

    config = GPTNeoXConfig(hidden_size=2048, num_hidden_layers=24, num_attention_heads=16, intermediate_size=8192)
    with torch.device("meta"):
        decoder = Decoder(AutoModelForCausalLM.from_config(config, dtype=torch.float16), devices.choose("cpu"))
        generate(decoder, torch.zeros(1, prompt, dtype=torch.long), 8)
    assert storage_bytes(decoder.cache) == size


def test_tied_weights_count_once_and_a_view_counts_whole():
    weight = torch.zeros(100)
    assert storage_bytes([weight, weight, {"view": weight[:1]}]) == storage_bytes(weight[:1]) == 400


def test_a_requests_metrics_follow_from_its_token_times():
    run = Generation(torch.zeros(2, 3), [100.0, 110.0, 140.0])
    assert run.gaps == [10, 30]
    assert run.metrics(50) == pytest.approx(
        {"ttft": 100, "e2e": 140, "tpot": 20, "prefill_throughput": 1000, "decode_throughput": 100}
        | {"output_throughput": 6 / 0.14}
    )
    assert Generation(torch.zeros(1, 1), [5.0]).metrics(1)["decode_throughput"] is None
