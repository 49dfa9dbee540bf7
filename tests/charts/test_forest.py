import json

import altair as alt

from inferdeck.analysis.compare.comparison import compare
from inferdeck.charts.export import FORMATS, standalone
from inferdeck.charts.forest import forest_chart
from inferdeck.charts.thinning import MAX_ROWS


def drawn(chart, mark):
    alt.LayerChart.from_dict(standalone(chart) | {"datasets": {}})
    json.dumps(chart.spec, allow_nan=False)
    layers = [layer for layer in chart.spec["layer"] if layer["mark"]["type"] == mark]
    return [row for layer in layers for row in chart.spec["datasets"][layer["data"]["name"]]]


def test_a_forest_plot_handles_zeros_and_exports_its_caveats(example):
    chart = forest_chart(compare(example("host-cache"), {"arm": "control"}, {"arm": "expanded"}))
    assert len({row["name"] for row in drawn(chart, "point")}) == chart.table.height == 21
    svg = FORMATS["svg"].write(chart).decode()
    assert all(
        phrase in svg for phrase in ("unreplicated: from zero", "form two clusters", "Source: host-cache-control")
    )


def test_a_long_forest_plot_keeps_the_regression(study):
    trials = [
        ({"arm": arm, "depth": d}, {"kv_cache_bytes": 1 + (arm == "b" and d == 69)}) for arm in "ab" for d in range(70)
    ]
    rows = drawn(forest_chart(compare(study(*trials), {"arm": "a"}, {"arm": "b"})), "point")
    assert (len(rows), rows[0]["verdict"]) == (MAX_ROWS, "worse")
