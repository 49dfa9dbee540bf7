import json
import re

import altair as alt
import pytest

from inferdeck import Store
from inferdeck.api.questions.plot import plot
from inferdeck.api.questions.table import suggest
from inferdeck.charts.explore import series
from inferdeck.charts.export import FORMATS, standalone
from inferdeck.schemas.errors import UsageError, ViewError

SHAPES = [(128, 2048), (2048, 128), (2048, 2048)]


@pytest.fixture
def sweep(study):
    return study(
        *(
            (
                {"arm": arm, "concurrency": load, "num_prompts": 10 * load, "prompt_len": prompt, "output_len": output},
                {"output_throughput": speed * load + output},
            )
            for arm, speed in (("a", 3), ("b", 2))
            for load in (4, 8, 16)
            for prompt, output in SHAPES
        )
    )


def drawn(chart, mark):
    """The rows of a chart's first layer of this mark."""
    layer = next(layer for layer in chart.spec["layer"] if layer["mark"]["type"] == mark)
    return chart.spec["datasets"][layer["data"]["name"]]


def lines(chart):
    by_line = {}
    for row in drawn(chart, "line"):
        by_line.setdefault(row["line"], []).append(row["x"])
    return sorted(by_line.values())


def texts(chart):
    return re.findall(r">([^<>]+)</(?:text|tspan)>", FORMATS["svg"].write(chart).decode())


def test_a_load_sweep_gets_a_panel_for_each_shape_and_a_line_for_each_system(sweep):
    assert (suggest(sweep, "output_throughput").is_sweep, suggest(sweep, "output_throughput").x) == (
        True,
        "concurrency",
    )
    answer = plot(sweep, "concurrency", "output_throughput", {})
    [chart] = answer.charts
    titles = [f"Prompt length {prompt} · output length {output}" for prompt, output in SHAPES]
    assert [panel.title for panel in chart.panels] == titles
    assert all(lines(panel) == [[4, 8, 16]] * 2 for panel in chart.panels)
    assert {*titles, "Concurrency, log scale"} <= set(texts(chart))
    alt.ConcatChart.from_dict(standalone(chart) | {"datasets": {}, "config": {}})
    assert len(answer.chart.concat) == 3
    assert answer.summary == "a has the highest Output throughput in all 9 comparisons."


def test_what_the_chosen_panels_leave_is_told_apart_by_dash(sweep):
    chart = plot(sweep, "concurrency", "output_throughput", {}, facet=["prompt_len"]).charts[0]
    rows = drawn(chart.panels[1], "line")
    assert len({(row["colour"], row["shape"]) for row in rows}) == len(lines(chart.panels[1])) == 4


def test_values_are_pooled_only_on_request(sweep):
    answer = plot(sweep, "concurrency", "output_throughput", {}, ["arm"])
    assert lines(answer.charts[0]) == [[4, 8, 16]] * 2
    assert "Pooled over prompt length, output length." in answer.notes
    assert (drawn(answer.charts[0], "rule")[0]["low"], drawn(answer.charts[0], "rule")[0]["high"]) == (140, 2060)


@pytest.mark.parametrize("key", ["output_len", "dtype", "model"])
def test_a_line_stops_where_another_condition_changes(study, key):
    tables = study(*(({"depth": depth, key: 1 if depth < 3 else 2}, {"ttft": depth}) for depth in (1, 2, 3, 4)))
    assert sorted(line for chart in _panels(plot(tables, "depth", "ttft", {})) for line in lines(chart)) == [
        [1, 2],
        [3, 4],
    ]


def _panels(answer):
    return answer.charts[0].panels or answer.charts


def test_names_give_sorted_bars_with_failures_last(study):
    machines = {"small": 1000, "big": 4000, "medium": 2000}
    trials = [({"device": name}, {"total_throughput": speed}) for name, speed in machines.items()]
    study(*trials, ({"device": "tiny"}, {}, {"status": "oom"}))
    answer = Store().plot("s", "device", "total_token_cost", price=3.6)
    [chart] = answer.charts
    assert [(row["name"], row["y"]) for row in drawn(chart, "bar")] == [("big", 0.25), ("medium", 0.5), ("small", 1)]
    assert {"tiny", "out of memory"} <= set(texts(chart))
    alt.LayerChart.from_dict(standalone(chart) | {"datasets": {}, "config": {}})
    assert [(entry["x"], entry["status"]) for entry in answer.to_dict()["failed"]] == [("tiny", "oom")]


def test_the_json_has_every_point_even_one_that_a_line_has_no_place_for(study, cli):
    study(*(({"request_rate": rate}, {"ttft": [10, 20]}) for rate in (1, 2.5, "inf")))
    printed = json.loads(cli("plot", "--study", "s", "-x", "request_rate", "-y", "ttft:max", "--json")[1])
    assert [(point["x"], point["y"], point["n"]) for point in printed["points"]][:2] == [(1, 20, 1), (2.5, 20, 1)]
    assert len(printed["points"]) == 3
    assert printed["notes"][0].startswith("Not drawn, because they have no number for Request rate")


def test_too_many_panels_are_cut_with_a_note(sweep, monkeypatch):
    monkeypatch.setattr(series, "MAX_PANELS", 2)
    [chart] = plot(sweep, "concurrency", "output_throughput", {}).charts
    assert (len(chart.panels), chart.table.height) == (2, 18)
    assert chart.notes[0].startswith("The chart has the first 2 of 3 panels.")


def test_what_cannot_be_drawn_is_refused_with_the_cause(study):
    tables = study(*(({"arm": f"a{n}", "depth": depth}, {"ttft": 1}) for n in range(11) for depth in (1, 2)))
    with pytest.raises(ViewError, match="Arm has 11 values in one panel"):
        _ = plot(tables, "depth", "ttft", {}, color="arm").charts
    with pytest.raises(ViewError, match="ttft is a metric"):
        plot(tables, "ttft", "ttft", {})
    with pytest.raises(ViewError, match="No trial states dept"):
        plot(tables, "dept", "ttft", {})
    with pytest.raises(UsageError, match="Use lines or bars"):
        plot(tables, "depth", "ttft", {}, kind="pie")


def test_versions_are_names_in_their_own_order(study):
    versions = ["0.1", "0.9", "0.10", "0.10.1"]
    tables = study(*(({"engine_version": version}, {"ttft": 1 + n}) for n, version in enumerate(versions)))
    answer = plot(tables, "engine_version", "ttft", {}, kind="lines")
    assert [point["x"] for point in answer.to_dict()["points"]] == versions
    assert answer.series.frame["x"].to_list() == [1, 2, 3, 4]
