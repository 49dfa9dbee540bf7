"""All trials here are synthetic, but for the examples."""

import pytest

from inferdeck.analysis.compare.comparison import compare
from inferdeck.analysis.explain import caveats
from inferdeck.analysis.optimize.constraints import parse_limit
from inferdeck.analysis.optimize.pick import pick
from inferdeck.analysis.points.view import build_view


def findings_by_kind(found):
    assert all(one.finding.endswith(".") and one.remedy.endswith(".") for one in found)
    return {one.kind: one.finding for one in found}


def replicated(study, before, after):
    numbers = {"ttft": [100.0, 103.0, 98.0, 101.0, 99.0, 102.0], "nll@text": 3.0, "tensor_peak": 5}
    return study(*((side | {"round": number}, numbers) for side in (before, after) for number in range(3)))


@pytest.mark.parametrize(
    ("chosen", "key", "warned"),
    [
        ("arm", "quant", False),
        ("arm", "kv_cache", False),
        ("arm", "n_gpu_layers", False),
        ("arm", "device", True),
        ("arm", "driver", True),
        ("arm", "engine", True),
        ("arm", "torch_version", True),
        ("arm", "build_commit", True),
        ("quant", "arm", False),
        ("quant", "model_type", False),
        ("quant", "n_threads", True),
        ("quant", "model", True),
        ("engine", "engine_version", False),
        ("engine", "driver", True),
        ("build_commit", "build_number", False),
        ("device", "driver", False),
    ],
)
def test_only_a_difference_that_was_not_chosen_is_a_caveat(study, chosen, key, warned):
    found = compare(replicated(study, {chosen: "a", key: "x"}, {chosen: "b", key: "y"}), {chosen: "a"}, {chosen: "b"})
    assert all(pair.differences == {key: ("x", "y")} for pair in found.pairs)
    expected = {"sides differ": f"The sides differ in more than {chosen}: {key} (x against y)."}
    assert findings_by_kind(caveats.of_comparison(found)) == (expected if warned else {})


@pytest.mark.parametrize(("stated", "words"), [({"depth": 2}, "depth (1 against 2)"), ({}, "1 against not stated")])
def test_another_workload(study, stated, words):
    found = compare(replicated(study, {"arm": "a", "depth": 1}, {"arm": "b"} | stated), {"arm": "a"}, {"arm": "b"})
    assert words in findings_by_kind(caveats.of_comparison(found))["sides differ"]


def test_another_tokenizer_or_basis_gets_no_verdict(study):
    tables = study(
        ({"arm": "a", "tokenizer": "x"}, {"nll@text": 3}),
        ({"arm": "b", "tokenizer": "y"}, {"nll@text": 2}),
        ({"arm": "c", "tokenizer": "x"}, {"nll@other": 2}),
    )
    for arm, kind in (("b", "tokenizer"), ("c", "basis")):
        found = compare(tables, {"arm": "a"}, {"arm": arm})
        assert not found.is_conclusive
        assert list(findings_by_kind(caveats.of_comparison(found))) == [kind]
    assert list(findings_by_kind(caveats.of_view(build_view(tables, ["nll"])))) == ["tokenizer"]


def test_failed_requests_touch_timing_but_not_size(study):
    tables = study(
        ({"arm": "a"}, {"ttft": 1, "model_bytes": 1, "error_rate": 0.25}), ({"arm": "b"}, {"ttft": 2, "error_rate": 0})
    )
    assert "failed for a (25%)." in findings_by_kind(caveats.of_view(build_view(tables, ["ttft"])))["failed requests"]
    assert caveats.of_view(build_view(tables, ["model_bytes"])) == []


@pytest.mark.parametrize(
    ("stat", "count", "warned"), [("p99", 99, True), ("p99", 100, False), ("p90", 10, False), ("median", 3, False)]
)
def test_a_tail_needs_requests(study, stat, count, warned):
    view = build_view(study(({}, {"ttft": [100.0 + index / 100 for index in range(count)]})), [f"ttft:{stat}"])
    assert ("few requests" in findings_by_kind(caveats.of_view(view))) == warned


@pytest.mark.parametrize(("count", "warned"), [(298, True), (299, False)])
def test_showing_that_a_p99_meets_a_limit_takes_299_requests(study, count, warned):
    found = pick(study(({}, {"ttft": [100.0] * count})), "ttft", "minimize", [parse_limit("ttft:p99<=300ms")])
    assert ("few requests" in findings_by_kind(caveats.of_pick(found))) == warned


def test_a_pick_warns_of_a_lucky_winner(study):
    tables = study(
        *(({"depth": 1, "run": run}, {"ttft": value}) for run, value in enumerate([90, 95, 105])),
        ({"depth": 1, "run": 3}, {}, {"status": "oom"}),
        *(({"depth": 2, "run": run}, {"ttft": 99}) for run in range(2)),
    )
    found = findings_by_kind(caveats.of_pick(pick(tables, "ttft", "minimize", [parse_limit("ttft<=100")])))
    assert list(found) == ["sides differ", "failed runs", "repeats disagree"]
    assert "in 1 of its 3 runs" in found["repeats disagree"]


def test_one_slow_request_is_not_a_second_mode(study):
    view = build_view(study(({}, {"ttft": [100, 101, 102, 103, 104, 105, 106, 5000]})), ["ttft"])
    assert list(findings_by_kind(caveats.of_view(view))) == ["single run"]


def test_the_phones_memory_and_warm_turns(example):
    tables, qwen = example("phone-chat"), {"model": ["qwen3-1.7b"]}
    found = findings_by_kind(caveats.of_view(build_view(tables, ["ram_peak", "ttft"], qwen)))
    assert "385.9, then 1,778, then 385.7 MiB" in found["repeats disagree"]
    assert found["warm device"].startswith("1 of 36 requests")
    assert "warm device" not in findings_by_kind(
        caveats.of_view(build_view(tables, ["ttft"], qwen | {"thermal": ["nominal"]}))
    )


def test_refill_buys_its_nll_with_diversity_wherever_it_is_shown(example):
    tables = example("diffusion-bench")
    for found in (
        caveats.of_view(build_view(tables, ["nll"])),
        caveats.of_pick(pick(tables, "nll", "minimize", [parse_limit("output_throughput>0")])),
        caveats.of_comparison(compare(tables, {"arm": "ar"}, {"arm": "refill"}, ["nll"])),
    ):
        assert "0.4162, against 0.5169 for ar" in findings_by_kind(found)["diversity"]


def test_reference_text_does_not_win_unremarked(example):
    found = pick(example("diffusion-bench"), "nll", "minimize")
    assert found.winner.name == "real text"
    assert "reference" in findings_by_kind(caveats.of_pick(found))
