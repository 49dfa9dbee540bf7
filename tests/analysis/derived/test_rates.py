"""User throughput, throughput for each GPU and prefill time, on synthetic trials."""

from dataclasses import replace

import pytest

from inferdeck import Store
from inferdeck.analysis.derived.offer import with_derived
from inferdeck.analysis.derived.tables import as_measured
from inferdeck.analysis.points.view import build_view
from inferdeck.api import defaults
from inferdeck.api.studies import PriceList


def values(tables, name, **where):
    view = build_view(tables, [name], where)
    return {point.shared.get("arm"): point[view.axes[0]] for point in view.points}


def test_a_percentile_of_tpot_flips_and_a_spread_gives_nothing(study):
    tables = study(({}, {"tpot:median": 20, "tpot:p99": 50, "tpot:p99.9": 100, "tpot:min": 10, "tpot:std": 2}))
    stated = dict(tables.measurements("user_throughput").select("stat", "value").rows())
    assert stated == {"median": 50, "p1": 20, "p0.1": 10, "max": 100}


def test_each_request_gives_a_sample_that_keeps_its_labels(study):
    tables = study(({}, {"tpot": [10, 20, 40, 0]}, {"labels": {"turn": ["1", "1", "2", "2"]}}))
    assert values(tables, "user_throughput") == {None: 50}
    assert values(tables, "user_throughput:min", turn=["1"]) == {None: 50}


@pytest.mark.parametrize(
    ("conditions", "gpus"),
    [
        ({"gpus": 8, "tp": 2}, 8),
        ({"num_gpus": 8, "tp": 2}, 8),
        ({"tp": 2, "pp": 2, "dp": 3}, 12),
        ({"tp_size": 4, "dp_size": 4, "enable_dp_attention": True}, 4),
        ({"tp": 4, "disaggregation_mode": "decode"}, None),
        ({"pp": 512}, None),
        ({"gpus": "0,1"}, None),
        ({"variant": "h100_x_8"}, None),
    ],
)
def test_throughput_per_gpu_needs_a_stated_count(study, conditions, gpus):
    tables = study(
        *(({"arm": arm} | own, {"total_throughput": 96}) for arm, own in (("a", conditions), ("b", {"tp": 1})))
    )
    assert values(tables, "total_throughput_per_gpu") == {"b": 96} | ({"a": 96 / gpus} if gpus else {})
    assert any("no GPU count" in note for note in build_view(tables, ["total_throughput_per_gpu"]).notes) == (not gpus)


def test_prefill_time_is_derived_only_for_one_request_whose_time_was_not_measured(study):
    rate = {"prefill_throughput": 2000}
    tables = study(
        ({"arm": "derived", "prompt_len": 500}, rate),
        ({"arm": "sampled", "prompt_len": 500}, {"prefill_throughput": [1000, 2500, 5000]}),
        ({"arm": "measured", "prompt_len": 500, "threads": 8}, rate | {"prefill_time": [300]}),
        ({"arm": "measured", "prompt_len": 500}, rate),
        ({"arm": "batch", "prompt_len": 500, "batch_size": 8}, rate),
        ({"arm": "no length"}, rate),
        ({"arm": "crashed", "prompt_len": 500}, rate, {"status": "failed"}),
    )
    assert values(tables, "prefill_time") == {"derived": 250, "sampled": 200, "measured": 300}


def test_a_caveat_on_the_input_travels_with_the_derived_value(study):
    caveat = {"kind": "short replies", "finding": "Few tokens.", "remedy": "", "metrics": ["tpot"]}
    study(({}, {"tpot": 10}, {"caveats": [caveat]}))
    assert "short replies" in [caveat.kind for caveat in Store().pick("s", maximize="user_throughput").caveats]


def test_defaults_are_chosen_among_the_measured_metrics(study):
    measured = {"tpot": 10, "output_throughput": 50, "prefill_throughput": 900}
    tables = study(*(({"arm": arm, "gpus": 2, "prompt_len": 9}, measured) for arm in "ab"))
    assert set(defaults.default_axes(tables)) < set(measured)
    for price, added in ((None, set()), (2, {"token_cost"})):
        answer = Store().compare("s", baseline="arm=a", candidate="arm=b", price=price)
        assert {pair["metric"] for pair in answer.to_dict()["pairs"]} == {*measured, *added}


def test_offering_derived_metrics_fetches_no_values(study):
    measured = {"tpot": 1, "total_throughput": 2, "prefill_throughput": 3, "nll": 4}
    tables = as_measured(study(*(({"quant": quant, "tp": 1, "prompt_len": 9}, measured) for quant in ("f16", "q4"))))
    offered = with_derived(replace(tables, measurements=pytest.fail, samples=pytest.fail), PriceList(1)).metrics
    assert len(offered - measured.keys()) == 5
