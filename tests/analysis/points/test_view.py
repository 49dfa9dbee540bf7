import pytest

import inferdeck
from inferdeck.analysis.explain import summaries
from inferdeck.analysis.optimize.frontier import tradeoff
from inferdeck.analysis.points import breakdown
from inferdeck.analysis.points.view import build_view
from inferdeck.api.studies import Catalog
from inferdeck.ingest.files import InputFile
from inferdeck.schemas.errors import ViewError
from inferdeck.schemas.records import Options


def values_by_name(view):
    return {p.name: tuple(p[axis] if axis in p.aggregates else None for axis in view.axes) for p in view.points}


def test_quality_from_one_tool_joins_speed_from_another(study):
    tables = study(
        *(({"quant": q, "concurrency": c}, {"ttft": t * c}) for q, t in (("q4", 10), ("q8", 20)) for c in (1, 8)),
        ({"quant": "q4"}, {"nll": 3}),
        ({"quant": "q8"}, {"nll": 2}),
        ({"quant": "q2"}, {"nll": 9}),
    )
    assert values_by_name(build_view(tables, ["ttft", "nll"])) == {
        "q2": (None, 9),
        "q4 · concurrency 1": (10, 3),
        "q8 · concurrency 1": (20, 2),
        "q4 · concurrency 8": (80, 3),
        "q8 · concurrency 8": (160, 2),
    }


def test_a_trial_lacking_a_key_that_others_of_its_metric_state_is_its_own_point(study):
    tables = study(({"quant": "q4"}, {"nll": 3}), ({"quant": "q8"}, {"nll": 2}), ({}, {"nll": 7}))
    assert sorted(values_by_name(build_view(tables, ["nll"])).values()) == [(2,), (3,), (7,)]


def test_a_baseline_that_does_not_state_a_setting_is_not_pooled_with_its_variant(study):
    view = build_view(study(({"model": "m"}, {"ttft": 100}), ({"model": "m", "draft": True}, {"ttft": 50})), ["ttft"])
    assert values_by_name(view) == {"draft=true": (50,), "m": (100,)}


def test_pooling_with_another_file_that_does_not_state_a_setting_is_noted(fixtures):
    for name, added in (("run1", {}), ("run2", {"threads": "8"})):
        list(Catalog().ingest([InputFile("s", name, (fixtures / "own.txt").read_bytes)], Options(added)))
    view = build_view(Catalog().load(["s"]), ["nll"])
    assert len(view.points) == 2
    assert view.notes[0].startswith("Trials that state threads are pooled")


@pytest.mark.parametrize("by", [None, ["arm"]])
def test_systems_under_different_workloads_are_named_and_never_ranked(study, by):
    tables = study(*(({"arm": a, "depth": n}, {"ttft": n, "ram_peak": n}) for a, n in (("a", 1), ("b", 9))))
    view = build_view(tables, ["ttft", "ram_peak"], by=by)
    result = tradeoff(view, *view.axes)
    assert {point.conditions["arm"] for point in result.frontier} == {"a", "b"}
    assert "none competes" in summaries.of_frontier(result)


def test_a_third_metric_does_not_change_the_frontier(study):
    runs = [({"arm": arm}, {"ttft": n, "ram_peak": n}) for arm, n in (("a", 1), ("b", 2))]
    view = build_view(study(*runs, ({"arm": "b", "dataset": "wiki"}, {"nll": 1})), ["ttft", "ram_peak", "nll"])
    assert [point.name for point in tradeoff(view, *view.axes[:2]).frontier] == ["a"]


def test_a_basis_that_empties_the_chart_is_named_as_the_cause(example):
    view = build_view(example(), ["ram_peak", "ttft_visible"])
    with pytest.raises(ViewError, match="whole container"):
        tradeoff(view, *view.axes)


def test_metrics_that_share_no_condition_are_not_joined_unless_one_states_none(study):
    tables = study(({"model": "a"}, {"ttft": 1}), ({"arm": "b"}, {"nll": 2}), ({}, {"ram_peak": 3}))
    view = build_view(tables, ["ttft", "nll"])
    with pytest.raises(ViewError, match="conditions do not match"):
        tradeoff(view, *view.axes)
    assert values_by_name(build_view(tables, ["ttft", "ram_peak"])) == {"a": (1, 3)}


def test_another_experiment_that_names_no_model_is_not_joined(example, study):
    study(({"model": "my-model", "arm": "diffusion", "K": 2}, {"tensor_peak": 5, "nll@my judge": 4}))
    view = build_view(Catalog().load(["s", "example-diffusion-bench"]), ["tensor_peak", "nll"])
    assert [pair for pair in values_by_name(view).values() if pair[0]] == [(5, None)]


def test_a_value_joined_to_several_systems_is_noted(study):
    tables = study(({"model": "a"}, {"ttft": 1}), ({"model": "b"}, {"ttft": 2}), ({}, {"nll": 3}))
    assert "NLL do not state model" in build_view(tables, ["ttft", "nll"]).notes[0]


def test_names_are_unique_when_two_conditions_have_the_same_value(study):
    tables = study(
        *((dict(zip(("model", "quant", "arm"), name, strict=True)), {"nll": 1}) for name in ("xyy", "xyx", "zzz"))
    )
    assert len(values_by_name(build_view(tables, ["nll"]))) == 3


def test_names_are_unique(study):
    tables = study(*(({key: value}, {"nll": 1}) for key in ("left", "right") for value in "xy"))
    assert len(values_by_name(build_view(tables, ["nll"]))) == 4


def test_by_pools_other_conditions_with_a_note(study):
    tables = study(*(({"model": m, "depth": d}, {"ttft": d}) for m in "ab" for d in (10, 20)))
    view = build_view(tables, ["ttft"], by=["model"])
    assert (values_by_name(view), view.notes) == ({"a": (15,), "b": (15,)}, ["Pooled over context depth."])


def test_failures_are_listed_and_never_counted(study):
    tables = study(
        ({"model": "a", "depth": 1}, {"ram_peak": 5}), ({"model": "a", "depth": 9}, {"ram_peak": 1}, {"status": "oom"})
    )
    view = build_view(tables, ["ram_peak"])
    assert values_by_name(view) == {"a": (5,)}
    assert [(failure.name, failure.reason) for failure in view.failures()] == [("context depth 9", "out of memory")]
    assert not build_view(tables, ["ram_peak"], {"depth": ["1"]}).failures()


def test_prefill_and_decode_are_never_pooled(fixtures):
    inferdeck.Store().ingest(fixtures / "atlas.txt")
    tables = Catalog().load(["atlas"])
    view = build_view(tables, ["step_time"], {"mode": ["eager"]}, by=[])
    assert values_by_name(view) == {"decode": (90,), "prefill": (2000,)}
    both = build_view(tables, ["step_time", "cache_hit_rate"])  # the rate covers only eager decode steps
    assert [values_by_name(both)[point.name] for point in both.having(*both.axes)] == [(90, 465 / 480)]
    decode, _ = breakdown.step_time(tables, {}, [], "eager mode")
    assert decode.stacks.to_dicts() == [
        {"Attention": 20, "Engram": 2, "Routing": 4, "Expert fetch": 40, "Expert compute": 14, "Other": 10}
    ]


def test_a_frontier_follows_direction_and_stays_within_a_workload(study):
    rows = [("a", 1, 10, 5), ("b", 1, 9, 6), ("a", 8, 2, 9), ("b", 8, 3, 9)]
    tables = study(*(({"arm": a, "depth": d}, {"output_throughput": x, "ttft": y, "watts": 1}) for a, d, x, y in rows))
    view = build_view(tables, ["output_throughput", "ttft"])
    assert {point.name for point in tradeoff(view, *view.axes).frontier} == {
        "a · context depth 1",
        "b · context depth 8",
    }
    view = build_view(tables, ["watts", "ttft"])
    assert not tradeoff(view, *view.axes).frontier
