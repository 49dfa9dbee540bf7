"""The table of facts, the layer that consults it, and the `planner-cache` experiment."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from inferdeck.live import presets
from inferdeck.live.experiments import planner_cache
from inferdeck.live.experiments.planner_cache import facts, quality, training
from inferdeck.live.experiments.planner_cache.fact_table import Fact, Table, name_code
from inferdeck.live.experiments.planner_cache.frozen_model import FrozenModel
from inferdeck.live.experiments.planner_cache.planner import Planner
from inferdeck.live.meters.tensor_sizes import storage_bytes
from inferdeck.schemas.specs.parser import validate


def graded(measurements, metric, *words):
    [value] = [m.value for m in measurements if m.metric == metric and all(word in m.basis for word in words)]
    return value


def filled(stored_facts):
    table = Table(len(stored_facts))
    for fact in stored_facts:
        table.write(fact)
    return table


def test_a_slot_is_2101_bytes():
    assert [storage_bytes(Table(slots)) for slots in (0, 64, 1024)] == [0, 134_464, 2_151_424]


def test_a_write_merges_and_a_full_table_drops_the_least_important_then_the_oldest():
    table = Table(3)
    assert table.write(Fact("Ann", 0, 1), importance=0, permanent=True) == 0
    assert [table.write(Fact(name, 0, 1)) for name in ("Bo", "Cy")] == [1, 2]
    assert table.write(Fact("Bo", 0, 7)) == 1
    assert table.ids[1, 2] == 7
    assert table.write(Fact("Bo", 1, 1), importance=0.1) == 2  # Cy's is now the oldest
    assert table.write(Fact("Di", 0, 1), permanent=True) == 2
    assert table.write(Fact("Ed", 0, 1), permanent=True) == 1
    assert table.write(Fact("Flo", 0, 1), importance=1) is None
    assert table.write(Fact("Ann", 0, 2)) == 0
    assert table.permanent.all()


def test_no_name_is_in_two_lists_and_the_largest_table_can_be_filled():
    trained, absent, held = facts.names()
    assert len({*trained, *absent, *held}) == len(trained) + len(absent) + len(held)
    assert len(held) * facts.RELATIONS >= 100_000


@pytest.mark.parametrize("kind", ["Llama", "GPTNeoX", "GPT2", "Gemma2", "OPT"])
def test_kept_states_give_the_models_logits_and_a_rejected_route_leaves_them_identical(tiny, kind):
    model = AutoModelForCausalLM.from_pretrained(tiny(kind), use_kernels=False).requires_grad_(False)
    frozen, ids = FrozenModel(model), torch.arange(5, 14)[None]
    before = model(ids).logits
    states = frozen.states([ids[0].tolist(), [7, 8]])[0]
    torch.testing.assert_close(frozen.logits(states), before[0], atol=1e-4, rtol=1e-4)
    planner, table = Planner(64).requires_grad_(False), filled([Fact("Ann", 0, 9)])
    planner.router.weight.copy_(torch.tensor([[1.0, 0, 0, 0]]))
    planner.router.bias.fill_(-0.5)
    for name, same in (("Anne", True), ("Ann", False)):
        with planner_cache.planner_attached(frozen, planner, table, name):
            assert torch.equal(model(ids).logits, before) == same
    assert torch.equal(model(ids).logits, before)


def test_the_presets_four_arms_run_and_the_planner_is_trained_once(run, tiny, values_of, device, home, monkeypatch):
    for name, value in (("STEPS", 20), ("JOINT_STEPS", 3)):
        monkeypatch.setattr(training, name, value)
    trainings, train = [], training.train
    monkeypatch.setattr(training, "train", lambda *arguments: trainings.append(1) or train(*arguments))
    arms = [arm.model_dump() for arm in presets.load("planner-cache").arms]
    settings = {"experiment": "planner-cache", "model": tiny(), "device": device, "questions": 12, "iterations": 1}
    settings |= {"workloads": [{"prompt_len": 40, "output_len": 2}]}
    trials = run(**settings, arms=arms).trials
    assert [tuple(trial.conditions[key] for key in ("arm", "kv_cache", "p_cache_slots")) for trial in trials] == [
        ("p_cache_only", "recompute", "40"),
        ("kv_only", "retained", "0"),
        ("p_cache_plus_kv", "retained", "40"),
        ("neither", "recompute", "0"),
    ]
    values = [values_of(trial) for trial in trials]
    assert [item["planner_cache_bytes"] for item in values] == [40 * 2101, 0, 40 * 2101, 0]
    assert [item["kv_cache_bytes"] for item in values] == [0, 41 * 512, 41 * 512, 0]
    assert ["route_accuracy" in item for item in values] == [True, False, True, False]
    assert all(item["ttft"] < item["e2e"] for item in values)
    assert len({item.basis for trial in trials for item in trial.measurements if item.metric == "nll"}) == 4
    if device == "cpu":
        assert values[2]["tensor_peak"] > values[1]["tensor_peak"] + 40 * 2101
    assert len(trainings) == 1

    [weights] = (home / "planners").iterdir()
    assert weights.name.startswith(trials[0].conditions["model_revision"])
    weights.write_bytes(weights.read_bytes()[:1000])
    assert run(**settings, arms=arms[:1]).trials[0].status == "ok"
    assert len(trainings) == 2


@pytest.mark.download
def test_pythia_answers_for_held_out_names_and_rejects_absent_ones(real_model):
    settings = {"experiment": "planner-cache", "model": real_model("EleutherAI/pythia-70m"), "device": "cpu"}
    spec = validate(
        settings | {"questions": 100, "arms": [{"name": "p", "planner": True}], "workloads": [{"prompt_len": 1024}]}
    )
    planner_cache.check(spec, spec.arms[0])
    loaded_arm = planner_cache.load(spec, spec.arms[0])
    evaluation, planner = loaded_arm.evaluation, loaded_arm.planner
    for slots in (64, 256, 1024):
        values = list(quality.measure(evaluation, slots, planner, table := filled(evaluation.facts[:slots])))
        assert graded(values, "accuracy", quality.NAME_GIVEN) >= 0.95
        assert graded(values, "false_accept_rate", quality.NAME_GIVEN) <= 0.01

    # The same answer comes through the hook that is timed, until the fact is outdated.
    fact, model = evaluation.facts[0], loaded_arm.loaded.model
    ids = torch.tensor([facts.question(loaded_arm.loaded.checkpoint.tokenizer, fact, 0)])
    with planner_cache.planner_attached(evaluation.frozen, planner, table, fact.entity):
        assert model(ids).logits[0, -1].argmax() == fact.value
    table.current[0] = False
    assert not planner.route(evaluation.stored.states[:1], table, name_code(fact.entity)[None]).accepted
