import json

import altair as alt

from inferdeck.analysis.compare.comparison import compare
from inferdeck.analysis.optimize.constraints import parse_limit
from inferdeck.analysis.optimize.frontier import tradeoff
from inferdeck.analysis.optimize.pick import pick
from inferdeck.analysis.points.view import build_view
from inferdeck.charts.export import FORMATS, standalone
from inferdeck.charts.forest import forest_chart
from inferdeck.charts.thinning import MAX_ROWS
from inferdeck.charts.tradeoff.scatter import tradeoff_chart


def drawn(exhibit, mark):
    alt.LayerChart.from_dict(standalone(exhibit) | {"datasets": {}})
    json.dumps(exhibit.spec, allow_nan=False)
    layers = [layer for layer in exhibit.spec["layer"] if layer["mark"]["type"] == mark]
    return [row for layer in layers for row in exhibit.spec["datasets"][layer["data"]["name"]]]


def test_the_allowed_region_ends_at_the_limits(example):
    tables = example("diffusion-bench")
    view = build_view(tables, ["output_throughput", "nll"])

    def chart(*limits):
        return tradeoff_chart(
            tradeoff(view, *view.axes), chosen=pick(tables, "nll", "minimize", list(map(parse_limit, limits)))
        )

    [region] = drawn(chart("output_throughput>=50000", "nll<=4"), "rect")
    assert (region["x"], region["y2"]) == (50000, 4)
    elsewhere = chart("distinct_2>=0.5")
    assert drawn(elsewhere, "rect") == drawn(chart("nll<=0.001"), "rect") == []
    assert {row.get("verdict") for row in drawn(elsewhere, "point")} == {"passes", "fails"}


def test_a_forest_plot_survives_zeros_and_exports_its_caveats(example):
    exhibit = forest_chart(compare(example("host-cache"), {"arm": "control"}, {"arm": "expanded"}))
    assert len({row["name"] for row in drawn(exhibit, "point")}) == exhibit.table.height == 21
    svg = FORMATS["svg"].write(exhibit).decode()
    assert all(words in svg for words in ("unreplicated: from zero", "form two clouds", "Source: host-cache-control"))


def test_a_long_forest_plot_keeps_the_regression(study):
    trials = [
        ({"arm": arm, "depth": d}, {"kv_cache_bytes": 1 + (arm == "b" and d == 69)}) for arm in "ab" for d in range(70)
    ]
    rows = drawn(forest_chart(compare(study(*trials), {"arm": "a"}, {"arm": "b"})), "point")
    assert (len(rows), rows[-1]["verdict"]) == (MAX_ROWS, "worse")
