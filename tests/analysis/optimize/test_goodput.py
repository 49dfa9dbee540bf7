"""Goodput, SLO attainment and token cost, on synthetic trials."""

import json

import pytest

from inferdeck.analysis.optimize.constraints import parse_limits
from inferdeck.analysis.optimize.goodput import with_goodput
from inferdeck.analysis.optimize.pick import pick
from inferdeck.analysis.points.view import build_view
from inferdeck.api.studies import Catalog, PriceList


def only_value(tables, name):
    view = build_view(tables, [name])
    return view.points[0][view.axes[0]]


@pytest.mark.parametrize(
    ("line", "good"),
    [("ttft<=1s", 4), ("ttft:p99<=250ms", 2), ("ttft<=350ms; tpot<=15ms", 2), ("ttft<=150ms; ttft:p99<=350ms", 3)],
)
def test_goodput_follows_the_limits_and_errors_are_misses(study, line, good):
    """Five requests in two seconds. The third failed, and the first reply had one token."""
    requests = {"ttft": [100, 200, None, 300, 400], "tpot": [None, 10, None, 20, 10], "error_rate": [0, 0, 1, 0, 0]}
    tables = with_goodput(study(({}, requests | {"request_throughput": 2, "goodput": 77})), parse_limits(line))
    assert (only_value(tables, "goodput"), only_value(tables, "slo_attainment")) == pytest.approx((good / 2, good / 5))


@pytest.mark.parametrize("ttft", [[None, None, 100, 100], [100, 100, None, None]])
def test_a_request_with_no_value_is_a_miss_at_any_position(study, ttft):
    assert only_value(with_goodput(study(({}, {"ttft": ttft})), parse_limits("ttft<=1s")), "slo_attainment") == 0.5


def test_rows_of_another_trial_do_not_count_as_misses(cli, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps([{"id": i, "model": "ab"[i % 2], "ttft_ms": 5} for i in range(6)]))
    cli("ingest", tmp_path / "s.json")
    assert only_value(with_goodput(Catalog().load(["s"]), parse_limits("ttft<=1s")), "slo_attainment") == 1


def test_no_goodput_where_a_limit_cannot_be_checked(study):
    tables = study(({}, {"ttft": [100, 200], "e2e": 900, "request_throughput": 2}))
    assert "goodput" not in with_goodput(tables, parse_limits("ttft<=1s; e2e<=1s")).trials_by_metric


def test_token_cost_can_be_a_goal_and_uses_the_price_of_each_trial(study):
    study(
        ({"device": "small"}, {"output_throughput": 1000}),
        ({"device": "big", "hourly_price": 7.2}, {"output_throughput": 1500}),
        ({"device": "odd", "hourly_price": "$4"}, {"output_throughput": 9000}),
    )
    result = pick(Catalog().load(["s"], PriceList(3.6)), "token_cost", "minimize")
    assert [(point.name, point[result.goal]) for point in result.passing] == [
        ("small", 1),
        ("big", pytest.approx(4 / 3)),
    ]
