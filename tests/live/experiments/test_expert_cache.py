"""The `expert-cache` experiment, on tiny random models: Granite's experts are fused on disk, and Mixtral's are not."""

import json
import shutil
from itertools import combinations, count
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from inferdeck.ingest.detection import read
from inferdeck.live import presets
from inferdeck.live.engines.transformers import devices
from inferdeck.live.engines.transformers.decoding import Decoder, generate
from inferdeck.live.experiments import expert_cache
from inferdeck.live.experiments.expert_cache import disk
from inferdeck.live.experiments.expert_cache.slots import Slots, optimal_misses
from inferdeck.live.experiments.expert_cache.step_timing import StepRecorder
from inferdeck.live.prompts import texts
from inferdeck.schemas.records import Options
from inferdeck.schemas.result_file import as_document
from inferdeck.schemas.specs.base import SpecError
from inferdeck.schemas.specs.parser import validate

MOE = {"num_local_experts": 16, "num_experts_per_tok": 2}  # in each of two layers
EXPERT_BYTES = 3 * 64 * 128 * 4
PROMPT = torch.arange(5, 45).view(2, 20)
RESIDENT = {"policy": "resident"}
GROUPS = st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=3, unique=True), max_size=12)


@pytest.fixture(scope="module")
def settings(tiny, tmp_path_factory):
    text = tmp_path_factory.mktemp("text") / "short.txt"
    text.write_text(texts.read()[:1000], encoding="utf-8")

    def build(*arms, **more):
        small = {"experiment": "expert-cache", "model": tiny("GraniteMoe", **MOE), "device": "cpu", "text": str(text)}
        small |= {"nll_context": 16, "nll_chunk": 8, "workloads": [{"prompt_len": 8, "output_len": 4}]}
        return small | more | {"arms": [{"name": f"arm {i}"} | arm for i, arm in enumerate(arms)]}

    return build


@pytest.fixture
def load_arm(settings):
    def load(arm, **more):
        spec = validate(settings(arm, **more))
        return expert_cache.load(spec, spec.arms[0])

    return load


@torch.inference_mode()
def logits(model, device):
    """Of a prefill, and of two decode steps."""
    decoder = Decoder(model, device)
    decoder.begin(22)
    return torch.cat(
        [decoder.feed(ids.to(device.torch_device), 20) for ids in (PROMPT, PROMPT[:, :1], PROMPT[:, 1:2])], 1
    )


def eager(folder, device, dtype=torch.float32):
    model = AutoModelForCausalLM.from_pretrained(folder, experts_implementation="eager", dtype=dtype, use_kernels=False)
    for name, weights in model.named_parameters():
        if "experts" in name:  # mapped from the file, they are not aligned, and a CPU then sums in another order
            weights.data = weights.data.clone()
    return model.to(device.torch_device)


@pytest.mark.parametrize("kind", ["GraniteMoe", "Mixtral"])
def test_logits_equal_the_resident_models_at_every_size_and_slots_are_never_exceeded(load_arm, tiny, kind, device):
    folder, expected = tiny(kind, **MOE), None
    assert any(".experts.15." in key for key in load_file(f"{folder}/model.safetensors")) == (kind == "Mixtral")
    for slots, policy in [(1, "lru"), (2, "lru"), (3, "lru"), (8, "lru"), (24, "random oldest"), (32, "lru")]:
        loaded_arm = load_arm({"slots": slots, "policy": policy}, model=folder, device=device)
        model, chosen_device, cache = loaded_arm.loaded.model, loaded_arm.loaded.device, loaded_arm.cache
        expected = logits(eager(folder, chosen_device), chosen_device) if expected is None else expected
        assert torch.equal(logits(model, chosen_device), expected)
        assert sum(tensor.nbytes for tensor in cache.tensors.values()) == slots * EXPERT_BYTES
        assert not any("experts" in name for name, _ in model.named_parameters())
        assert len(cache.slots.resident) <= slots
        assert max(map(len, cache.groups)) in ([slots] if slots <= 8 else range(9, 17))  # a prefill goes in groups


def test_shards_in_half_precision_with_biases_and_transposed_experts(load_arm, tiny, tmp_path):
    source = tiny("GptOss", head_dim=16, **MOE)
    folder = shutil.copytree(source, tmp_path / "sharded", ignore=shutil.ignore_patterns("*.safetensors"))
    eager(source, devices.choose("cpu"), torch.bfloat16).save_pretrained(folder, max_shard_size="600KB")
    assert len(list(folder.glob("*.safetensors"))) > 2
    for name, dtype in (("fp32", torch.float32), ("bf16", torch.bfloat16)):
        loaded_arm = load_arm({"slots": 3}, model=str(folder), dtype=name)
        chosen_device, counts = loaded_arm.loaded.device, loaded_arm.cache.counts
        assert torch.equal(
            logits(loaded_arm.loaded.model, chosen_device), logits(eager(folder, chosen_device, dtype), chosen_device)
        )
        assert counts["expert_bytes_read"] == counts["expert_misses"] * EXPERT_BYTES // 2


def test_a_run_has_an_atlas_logs_names_and_a_quarter_of_the_slots_halves_memory(
    run, settings, values_of, device, fixtures
):
    reading = run(**settings(RESIDENT, {"slots": 8}, device=device, requests=2))
    control, cached = map(values_of, reading.trials)
    peak = "tensor_peak" if device == "cpu" else "vram_peak_allocated"
    assert control[peak] - cached[peak] == pytest.approx(24 * EXPERT_BYTES, rel=0.1)
    if device == "cpu":  # on a GPU, cuBLAS's workspace is larger than a tiny model
        assert cached[peak] < control[peak] / 2
    assert cached["nll"] == pytest.approx(control["nll"], abs=1e-5)
    assert cached["experts_predicted"] == control["experts_predicted"]
    assert len(cached["ttft"]) == len(cached["decode_throughput"]) == 2

    atlas = read((fixtures / "atlas.txt").read_bytes()).trials[0]
    [steps] = [series for series in reading.trials[1].series if series.kind == "step"]
    assert steps.values.keys() == atlas.series[0].values.keys() - {"step_engram"}
    assert steps.basis == "eager mode"
    assert steps.labels == {"phase": ["prefill", *["decode"] * 3] * 2, "request": ["1"] * 4 + ["2"] * 4}
    assert {"arm": "lru", "cache_slots": "8", "mode": "eager"}.items() <= reading.trials[1].conditions.items()
    assert not {"step_engram", "step_fetch", "expert_hits", "cache_hit_rate"} & control.keys()

    hits, misses = ([n for i, n in enumerate(cached[name]) if i % 4] for name in ("expert_hits", "expert_misses"))
    assert {hit + miss for hit, miss in zip(hits, misses, strict=True)} == {4}  # two picks in two layers
    assert cached["expert_bytes_read"] == [n * EXPERT_BYTES for n in cached["expert_misses"]]
    assert cached["cache_hit_rate"] == sum(hits) / 24 < cached["optimal_hit_rate"] <= 1


def test_a_runs_steps_break_down_by_phase_in_the_dashboard(run, settings):
    from inferdeck.analysis.points import breakdown  # here, so that the gpu tests need no Polars
    from inferdeck.api.studies import Catalog
    from inferdeck.ingest.files import InputFile

    content = json.dumps(as_document(run(**settings(RESIDENT, {"slots": 8})))).encode()
    [outcome] = Catalog().ingest([InputFile("s", "s.json", lambda: content)], Options())
    assert outcome.status == "added", outcome.detail
    phases = breakdown.step_time(Catalog().load(["s"]), {}, None, "eager mode")
    stacks = [stack for phase in phases for stack in phase.stacks.rows()]
    stacks = [[time for time in stack if time is not None] for stack in stacks]
    assert [len(stack) for stack in stacks] == [5, 4, 5, 4]  # with Other; the control fetches nothing
    assert all(time > 0 for stack in stacks for time in stack)


def test_the_timed_pass_has_no_timers_and_the_same_misses_as_the_recorded_one(load_arm, settings, monkeypatch):
    arm = {"slots": 24, "policy": "random oldest"}
    spec, loaded_arm, passes = validate(settings(arm)), load_arm(arm), []

    def watched(decoder, prompt, tokens):
        generation = generate(decoder, prompt, tokens)
        passes.append(
            (bool(decoder.model._forward_hooks), list(loaded_arm.cache.groups), dict(loaded_arm.cache.slots.resident))
        )
        return generation

    monkeypatch.setattr(expert_cache, "generate", watched)
    list(expert_cache.measure(spec, spec.arms[0], loaded_arm, spec.workloads[0]))
    assert [hooked for hooked, *_ in passes] == [False, False, False, True, False]
    assert passes[1][1:] == passes[3][1:]


@torch.inference_mode()
def test_each_part_is_timed_once_and_prediction_matches_the_routers_weights(load_arm):
    loaded_arm = load_arm({"slots": 1})
    model, inputs = loaded_arm.loaded.model, []
    model.model.layers[0].input_layernorm.__class__ = type("Engram", (type(model.model.norm),), {})
    routers = [layer.block_sparse_moe.router for layer in model.model.layers]
    for router in routers:
        router.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    ticking = SimpleNamespace(model=model, device=SimpleNamespace(now=count().__next__))
    recorder = StepRecorder(ticking, loaded_arm.cache)
    with recorder.recording():
        generate(Decoder(model, loaded_arm.loaded.device), PROMPT[:1], 9)
    picks = [set((item @ routers[1].weight.T).topk(2).indices[0].tolist()) for item in inputs[2:]]
    trial = recorder.trial(9)

    last = {name: column[-1] for name, column in trial.series[0].values.items() if name.startswith("step_")}
    parts = {"step_engram": 1, "step_attention": 2, "step_route": 2, "step_fetch": 4, "step_compute": 6}
    assert last == parts | {"step_time": 23}
    right = sum(len(before & own) for before, own in zip(picks[::2], picks[1::2], strict=True))
    assert 0 < right < 16
    assert {item.metric: item.value for item in trial.measurements}["experts_predicted"] == right / 16


@given(GROUPS, st.integers(3, 5), st.sampled_from(["lru", "random oldest"]))
def test_experts_in_use_keep_their_slots(groups, size, policy):
    slots = Slots(size, policy, 0)
    for group in groups:
        before = dict(slots.resident)
        assert slots.admit(group) == [expert for expert in group if expert not in before]
        assert set(group) <= slots.resident.keys()
        assert sorted(slots.resident.values()) == list(range(min(size, len(before.keys() | group))))
        assert all(before[expert] == slot for expert, slot in slots.resident.items() if expert in before)


@pytest.mark.parametrize(("policy", "victims"), [("lru", {1}), ("random oldest", {1, 2, 3, 4, 5})])
def test_each_policy_evicts_among_its_oldest_experts(policy, victims):
    evicted = set()
    for seed in range(60):
        slots = Slots(100, policy, seed)
        for group in (range(100), [0], [100]):
            slots.admit(group)
        evicted |= set(range(100)) - slots.resident.keys()
    assert evicted == victims


@given(GROUPS, st.sets(st.integers(0, 11)), st.integers(3, 4))
def test_the_optimal_policy_is_as_good_as_a_search_of_every_choice(groups, counted, size):
    best = {frozenset(): 0}
    for index, group in enumerate(map(frozenset, groups)):
        after = {}
        for held, misses in best.items():
            misses += len(group - held) * (index in counted)
            for kept in combinations(held - group, min(len(held - group), size - len(group))):
                after[group.union(kept)] = min(misses, after.get(group.union(kept), misses))
        best = after
    assert optimal_misses(groups, counted, size) == min(best.values())


@pytest.mark.skipif(not disk.CAN_DROP_PAGE_CACHE, reason="this system has no posix_fadvise")
def test_a_dropped_page_cache_is_dropped_after_every_fetch(load_arm, monkeypatch):
    loaded_arm, advice = load_arm({"slots": 1, "page_cache": "dropped"}), []
    monkeypatch.setattr(disk.os, "posix_fadvise", lambda *arguments: advice.append(arguments[-1]))
    loaded_arm.cache.clear()
    logits(loaded_arm.loaded.model, loaded_arm.loaded.device)
    assert advice == [disk.os.POSIX_FADV_DONTNEED] * loaded_arm.cache.counts["expert_misses"] != []


@pytest.mark.parametrize(
    ("arm", "more", "cause"),
    [
        ({}, {}, "a cache needs `slots`"),
        (RESIDENT | {"slots": 4}, {}, "takes no slots"),
        ({"slots": 33}, {}, "has 33 slots, and tiny-granitemoe only 32 routed experts"),
        ({"slots": 4}, {"nll_chunk": 5}, "whole number of chunks"),
        ({"slots": 4}, {"requests": 500}, "the prompts and the NLL need 4,008"),
        ({"slots": 4}, {"workloads": [{"output_len": 4000}]}, "needs a context of 4,031 tokens"),
    ],
)
def test_a_spec_that_cannot_run_is_refused(run, settings, arm, more, cause):
    with pytest.raises(SpecError, match=cause):
        run(**settings(arm, **more))


def test_a_model_that_cannot_be_cached_is_refused(run, settings, tiny, tmp_path):
    with pytest.raises(SpecError, match="has no routed experts"):
        run(**settings(RESIDENT, model=tiny()))
    file = Path(shutil.copytree(tiny("Mixtral", **MOE), tmp_path / "broken"), "model.safetensors")
    save_file({key: item.clone() for key, item in load_file(file).items() if ".experts.7.w3" not in key}, file)
    with pytest.raises(SpecError, match=r"does not store .*gate_up_proj as plain floats"):
        run(**settings({"slots": 4}, model=str(file.parent)))
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(SpecError, match=r"The weights file of .* cannot be loaded"):
        run(**settings({"slots": 4}, model=str(file.parent)))


def test_the_preset_has_its_control_and_both_policies():
    assert {arm.policy for arm in presets.load("expert-cache").arms} == {"resident", "lru", "random oldest"}
