"""The two-tier store of prefixes, and the `prefix-cache` experiment."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM, DynamicCache

from inferdeck.live.engines.transformers import devices
from inferdeck.live.engines.transformers.decoding import Decoder, generate
from inferdeck.live.engines.transformers.prefixes import Prefix
from inferdeck.live.experiments.prefix_cache import build_prompts, serve
from inferdeck.live.experiments.prefix_cache.tiers import PrefixStore
from inferdeck.live.meters.tensor_sizes import storage_bytes, tensors_in
from inferdeck.live.prompts import texts
from inferdeck.schemas.specs.base import SpecError
from inferdeck.schemas.specs.prefix_cache import Workload

TOKEN_BYTES = 2 * 2 * 2 * 16 * 4  # layers, K and V, heads, size, fp32
ENTRY = 31 * TOKEN_BYTES  # the last token of a prompt is always computed


@pytest.fixture
def measure(run, tiny):
    def arms(*arms, workload=None, **more):
        small = {"experiment": "prefix-cache", "model": tiny()}
        small["workloads"] = [{"prompt_len": 32, "output_len": 2} | (workload or {})]
        return run(**small | more, arms=[{"name": f"arm {i}"} | arm for i, arm in enumerate(arms)])

    return arms


def test_on_a_cyclic_scan_lru_hits_all_or_nothing_and_mru_hits_most(measure, values_of, device):
    reading = measure({"host_budget": 1}, {"host_budget": 4}, {"host_budget": 1, "eviction": "mru"}, device=device)
    assert [trial.conditions["pass"] for trial in reading.trials] == ["cold", "revisit1", "revisit2"] * 3
    hits = [trial.series[0].labels["reuse"].count("hit") for trial in reading.trials]
    assert hits[:7] == [0, 0, 0, 0, 6, 6, 0]
    assert min(hits[7:]) >= 4
    control, expanded = values_of(reading.trials[1]), values_of(reading.trials[4])
    assert (control["evictions"], control["spill_bytes"], control["restore_bytes"]) == (6, 6 * ENTRY, 0)
    assert (expanded["evictions"], expanded["spill_bytes"], expanded["restore_bytes"]) == (0, 6 * ENTRY, 6 * ENTRY)
    assert (expanded["device_cache_bytes"], expanded["host_cache_bytes"]) == (4 * ENTRY, 2 * ENTRY)
    increment, entries_counted = ("tensor_increment", 6) if device == "cpu" else ("vram_increment", 4)
    assert expanded[increment] > entries_counted * ENTRY
    assert expanded["cached_tokens"] == [31] * 6
    assert expanded["restore_time"] > 0 == control["restore_time"]
    labels = {key: set(column) for key, column in reading.trials[4].series[0].labels.items()}
    assert labels == {"reuse": {"hit"}, "tier": {"host"}, "path": {"whole_prompt"}, "visit": {"revisit"}}
    assert reading.trials[4].conditions["host_kv_capacity_bytes"] == str(4 * ENTRY)
    assert any("both tiers are RAM" in note for note in reading.notes) == (device == "cpu")
    assert not any("differ" in note for note in reading.notes)


def test_a_shared_prefix_is_reused_and_budgets_can_be_in_mib(measure, values_of):
    reading = measure({"device_budget": 1}, {"device_budget": 0.01}, workload={"shared_len": 10}, budget_unit="MiB")
    cold, revisit = reading.trials[:2]
    assert values_of(cold)["cached_tokens"] == [0, 10, 10, 10, 10, 10]
    assert cold.series[0].labels["path"] == ["root"] + ["shared_prefix"] * 5
    assert revisit.series[0].labels["tier"] == ["device"] * 6
    assert cold.conditions["kv_capacity"] == str(2**20 // TOKEN_BYTES)
    assert values_of(reading.trials[-1])["cache_hit_rate"] == 0
    assert any("arm 1 cannot cache one prompt" in note for note in reading.notes)


@pytest.mark.parametrize(
    ("kind", "more", "shared"),
    [("Llama", {}, 12), ("Mistral", {"sliding_window": 8}, 0), ("Mamba", {"state_size": 4}, 0)],
)
@torch.inference_mode()
def test_tokens_equal_an_uncached_runs_from_either_tier(tiny, device, kind, more, shared):
    chosen_device = devices.choose(device)
    with torch.inference_mode(False):
        model = AutoModelForCausalLM.from_pretrained(tiny(kind, **more), use_kernels=False).to(
            chosen_device.torch_device
        )
    decoder, store = Decoder(model, chosen_device), PrefixStore(chosen_device, 2**30, 2**30, "lru")
    first, second = [*range(10, 34)], [*range(10, 22), *range(50, 62)]
    seen = []
    for prompt in (first, second, first, first, second):
        answer, tier = serve(decoder, store, prompt, 6)
        store.device_tier.budget = store.device_tier.size  # room for one
        assert (
            answer.ids
            == generate(decoder, torch.tensor([prompt], device=chosen_device.torch_device), 6).tokens[0].tolist()
        )
        seen.append((answer.cached, tier))
    assert seen == [(0, "none"), (shared, "device" if shared else "none"), (23, "host"), (23, "device"), (23, "host")]
    [spilled] = store.host_tier.entries
    assert {(tensor.device.type, tensor.is_pinned()) for tensor in tensors_in(spilled.cache)} == {
        ("cpu", device == "cuda")
    }


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.integers(0, 2), min_size=2, max_size=7), max_size=20),
    st.integers(0, 100),
    st.integers(0, 100),
    st.sampled_from(["lru", "mru"]),
)
def test_budgets_hold_and_the_longest_prefix_is_found(prompts, device_budget, host_budget, eviction):
    store = PrefixStore(devices.choose("cpu"), device_budget, host_budget, eviction)
    for prompt in prompts:
        held = [entry.ids for entry in store.device_tier.entries + store.host_tier.entries]
        longest = max((n for ids in held for n in range(len(prompt)) if ids[:n] == prompt[:n]), default=0)
        prefix = store.find(prompt)
        assert (prefix.cache.layers[0].keys.flatten().tolist() if prefix else []) == prompt[:longest]
        states = torch.tensor(prompt[:-1], dtype=torch.float32).view(1, 1, -1, 1)
        store.put(Prefix(prompt[:-1], DynamicCache([(states, states)])))
        assert storage_bytes(store.device_tier.entries) <= store.metrics.device_cache_bytes <= device_budget
        assert storage_bytes(store.host_tier.entries) <= store.metrics.host_cache_bytes <= host_budget


def test_prompts_differ_from_their_first_token_or_are_refused():
    text = texts.TokenizedText("short.txt", [1, 1, 2, 1, 3])
    assert [prompt[0] for prompt in build_prompts(text, Workload(prompt_len=5, prompts=3))] == [1, 2, 3]
    with pytest.raises(SpecError, match="3 different tokens, too few to start 4 prompts"):
        build_prompts(text, Workload(prompt_len=5, prompts=4))


@pytest.mark.parametrize(
    ("workload", "cause"), [({"prompt_len": 4096}, "needs a context of 4,097"), ({"shared_len": 31}, "shared_len")]
)
def test_a_workload_that_cannot_run_is_refused(measure, workload, cause):
    with pytest.raises(SpecError, match=cause):
        measure({}, workload=workload)
