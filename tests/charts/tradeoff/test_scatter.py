import json

import altair as alt
import pytest

from inferdeck.analysis.optimize.constraints import parse_limit
from inferdeck.analysis.optimize.frontier import tradeoff
from inferdeck.analysis.optimize.pick import pick
from inferdeck.analysis.points.view import build_view
from inferdeck.charts.export import standalone
from inferdeck.charts.theme import ALLOWED
from inferdeck.charts.tradeoff.scatter import tradeoff_chart


def drawn(chart, mark):
    alt.LayerChart.from_dict(standalone(chart) | {"datasets": {}})
    json.dumps(chart.spec, allow_nan=False)
    layers = [layer for layer in chart.spec["layer"] if layer["mark"]["type"] == mark]
    return [row for layer in layers for row in chart.spec["datasets"][layer["data"]["name"]]]


def test_the_allowed_region_ends_at_the_limits(example):
    tables = example("diffusion-bench")
    view = build_view(tables, ["output_throughput", "nll"])

    def chart_within(*limits):
        return tradeoff_chart(
            tradeoff(view, *view.axes), pick=pick(tables, "nll", "minimize", list(map(parse_limit, limits)))
        )

    [region] = drawn(chart_within("output_throughput>=50000", "nll<=4"), "rect")
    assert (region["x"], region["y2"]) == (50000, 4)
    limited_off_axis = chart_within("distinct_2>=0.5")
    assert drawn(limited_off_axis, "rect") == drawn(chart_within("nll<=0.001"), "rect") == []
    assert {row.get("verdict") for row in drawn(limited_off_axis, "point")} == {"passes", "fails"}


@pytest.mark.parametrize("by", [["round"], ["arm", "round"], None])
def test_a_pick_has_one_ring(study, by):
    values = {"model_bytes": 5, "ttft": 9}
    trials = [
        ({"arm": arm, "round": r, "depth": d}, {name: value + r + d for name, value in values.items()})
        for arm in "ab"
        for r in (1, 2, 3)
        for d in (1, 2)
    ]
    tables = study(*trials)
    best = pick(tables, "ttft", "minimize", by=by)
    view = build_view(tables, ["model_bytes", "ttft"], by=by)
    spec = tradeoff_chart(tradeoff(view, *view.axes), pick=best).spec
    [ring] = [layer for layer in spec["layer"] if layer["mark"].get("color") == ALLOWED]
    assert [row["y"] for row in spec["datasets"][ring["data"]["name"]]] == [best.winner[best.goal]]
