"""When each caveat is shown. All trials are synthetic, except those of the example studies."""

import pytest

from inferdeck.analysis.compare.comparison import compare
from inferdeck.analysis.explain import caveats
from inferdeck.analysis.optimize.constraints import parse_limit
from inferdeck.analysis.optimize.pick import pick
from inferdeck.analysis.points.view import build_view


def findings_by_kind(caveat_list):
    assert all(caveat.finding.endswith(".") and caveat.remedy.endswith(".") for caveat in caveat_list)
    return {caveat.kind: caveat.finding for caveat in caveat_list}


def replicated(study, before, after):
    values = {"ttft": [100.0, 103.0, 98.0, 101.0, 99.0, 102.0], "nll@text": 3.0, "tensor_peak": 5}
    return study(*((side | {"round": number}, values) for side in (before, after) for number in range(3)))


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
    comparison = compare(
        replicated(study, {chosen: "a", key: "x"}, {chosen: "b", key: "y"}), {chosen: "a"}, {chosen: "b"}
    )
    assert all(pair.differences == {key: ("x", "y")} for pair in comparison.pairs)
    expected = {"sides differ": f"The sides differ in more than {chosen}: {key} (x against y)."}
    assert findings_by_kind(caveats.of_comparison(comparison)) == (expected if warned else {})


@pytest.mark.parametrize(("stated", "expected"), [({"depth": 2}, "depth (1 against 2)"), ({}, "1 against not stated")])
def test_a_different_workload_is_a_caveat(study, stated, expected):
    comparison = compare(replicated(study, {"arm": "a", "depth": 1}, {"arm": "b"} | stated), {"arm": "a"}, {"arm": "b"})
    assert expected in findings_by_kind(caveats.of_comparison(comparison))["sides differ"]


def test_another_tokenizer_or_basis_gets_no_verdict(study):
    tables = study(
        ({"arm": "a", "tokenizer": "x"}, {"nll@text": 3}),
        ({"arm": "b", "tokenizer": "y"}, {"nll@text": 2}),
        ({"arm": "c", "tokenizer": "x"}, {"nll@other": 2}),
    )
    for arm, kind in (("b", "tokenizer"), ("c", "basis")):
        comparison = compare(tables, {"arm": "a"}, {"arm": arm})
        assert not comparison.is_conclusive
        assert list(findings_by_kind(caveats.of_comparison(comparison))) == [kind]
    assert list(findings_by_kind(caveats.of_view(build_view(tables, ["nll"])))) == ["tokenizer"]


def test_failed_requests_are_a_caveat_on_timing_but_not_on_size(study):
    tables = study(
        ({"arm": "a"}, {"ttft": 1, "model_bytes": 1, "error_rate": 0.25}), ({"arm": "b"}, {"ttft": 2, "error_rate": 0})
    )
    assert "failed for a (25%)." in findings_by_kind(caveats.of_view(build_view(tables, ["ttft"])))["failed requests"]
    assert caveats.of_view(build_view(tables, ["model_bytes"])) == []


@pytest.mark.parametrize(
    ("stat", "count", "warned"), [("p99", 99, True), ("p99", 100, False), ("p90", 10, False), ("median", 3, False)]
)
def test_a_tail_percentile_needs_enough_requests(study, stat, count, warned):
    view = build_view(study(({}, {"ttft": [100.0 + index / 100 for index in range(count)]})), [f"ttft:{stat}"])
    assert ("few requests" in findings_by_kind(caveats.of_view(view))) == warned


@pytest.mark.parametrize(("count", "warned"), [(298, True), (299, False)])
def test_showing_that_a_p99_meets_a_limit_takes_299_requests(study, count, warned):
    result = pick(study(({}, {"ttft": [100.0] * count})), "ttft", "minimize", [parse_limit("ttft:p99<=300ms")])
    assert ("few requests" in findings_by_kind(caveats.of_pick(result))) == warned


def test_a_pick_warns_when_its_winner_is_unreliable(study):
    tables = study(
        *(({"depth": 1, "run": run}, {"ttft": value}) for run, value in enumerate([90, 95, 105])),
        ({"depth": 1, "run": 3}, {}, {"status": "oom"}),
        *(({"depth": 2, "run": run}, {"ttft": 99}) for run in range(2)),
    )
    findings = findings_by_kind(caveats.of_pick(pick(tables, "ttft", "minimize", [parse_limit("ttft<=100")])))
    assert list(findings) == ["sides differ", "failed runs", "repeats disagree"]
    assert "in 1 of its 3 runs" in findings["repeats disagree"]


def test_one_slow_request_is_not_a_second_mode(study):
    view = build_view(study(({}, {"ttft": [100, 101, 102, 103, 104, 105, 106, 5000]})), ["ttft"])
    assert list(findings_by_kind(caveats.of_view(view))) == ["single run"]


def test_the_phone_example_warns_of_varying_memory_and_a_warm_device(example):
    tables = example("phone-chat")
    qwen = {"model": ["qwen3-1.7b"]}
    findings = findings_by_kind(caveats.of_view(build_view(tables, ["ram_peak", "ttft"], qwen)))
    assert "385.9, then 1,778, then 385.7 MiB" in findings["repeats disagree"]
    assert findings["warm device"].startswith("1 of 36 requests")
    assert "warm device" not in findings_by_kind(
        caveats.of_view(build_view(tables, ["ttft"], qwen | {"thermal": ["nominal"]}))
    )


def test_views_picks_and_comparisons_all_warn_that_refill_is_less_diverse(example):
    tables = example("diffusion-bench")
    for caveat_list in (
        caveats.of_view(build_view(tables, ["nll"])),
        caveats.of_pick(pick(tables, "nll", "minimize", [parse_limit("output_throughput>0")])),
        caveats.of_comparison(compare(tables, {"arm": "ar"}, {"arm": "refill"}, ["nll"])),
    ):
        assert "0.4162, against 0.5169 for ar" in findings_by_kind(caveat_list)["diversity"]


def test_a_pick_warns_when_its_winner_is_reference_text(example):
    result = pick(example("diffusion-bench"), "nll", "minimize")
    assert result.winner.name == "real text"
    assert "reference" in findings_by_kind(caveats.of_pick(result))


@pytest.mark.parametrize("rounds", [1, 2])
def test_passes_of_one_process_are_not_repeats(study, rounds):
    passes = [{"round": number, "pass": name} for number in range(rounds) for name in ("revisit1", "revisit2")]
    view = build_view(study(*((conditions, {"ttft": [10, 11]}) for conditions in passes)), ["ttft"], by=[])
    assert view.points[0].runs == rounds
    assert ("single run" in [caveat.kind for caveat in caveats.of_view(view)]) == (rounds == 1)
