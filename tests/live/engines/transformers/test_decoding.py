"""The timed code path gives the same tokens and losses as transformers itself."""

import statistics

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from inferdeck.live.engines.transformers import checkpoints, devices, scoring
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


class OverflowToNan(torch.overrides.TorchFunctionMode):
    """Casts to fp8 as CUDA does. On a CPU, recent versions of torch saturate."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.to and torch.float8_e4m3fn in args[1:]:
            args = (args[0].masked_fill(args[0].abs() > 464, torch.nan), *args[1:])
        return function(*args, **kwargs or {})


def test_the_fp8_cache_survives_tokens_that_exceed_its_scale(tiny, device):
    model, device, ids = loaded(tiny(), device)
    with OverflowToNan():
        fp8 = score_chunks(Decoder(model, device, CachePolicy("quantized")), ids[:1, :65], 4)
    retained = score_chunks(Decoder(model, device), ids[:1, :65], 4)
    assert statistics.fmean(fp8) == pytest.approx(statistics.fmean(retained), abs=0.1)


@pytest.mark.parametrize(("has_bos", "firsts"), [(True, [0, 0, 0]), (False, [0, 8, 16])])
def test_every_scored_passage_starts_with_bos_if_the_tokenizer_has_one(tiny, has_bos, firsts):
    model, device, _ = loaded(tiny())
    trial = scoring.measure_nll(Decoder(model, device), texts.TokenizedText("t", list(range(30)), has_bos), 8, 4, 3)
    passages = torch.tensor([[first, *range(8 * row + 1, 8 * row + 9)] for row, first in enumerate(firsts)])
    [nll] = trial.measurements
    assert nll.value == pytest.approx(model(passages, labels=passages).loss.item(), abs=1e-4)
    assert ("each after BOS" in nll.basis) == has_bos


@pytest.mark.parametrize("adds_bos", [True, False])
def test_a_text_knows_whether_its_tokenizer_added_bos(tiny, adds_bos):
    tokenizer = AutoTokenizer.from_pretrained(tiny(), bos_token="<mask>", add_bos_token=adds_bos)
    tokenizer.add_bos_token = adds_bos
    assert texts.tokenize(tokenizer).starts_with_bos == adds_bos
