import io
import json
import random
import re
from itertools import combinations

import altair as alt
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as some

from inferdeck.analysis.optimize.frontier import tradeoff
from inferdeck.analysis.points import breakdown, distribution
from inferdeck.analysis.points.view import build_view
from inferdeck.charts import label_placement, rows, samples
from inferdeck.charts.export import FORMATS, standalone
from inferdeck.charts.sweep import sweep_chart
from inferdeck.charts.theme import colour, span
from inferdeck.charts.thinning import MAX_MARKS
from inferdeck.charts.tradeoff.scatter import tradeoff_chart


def scatter(tables, *metrics, channel="colour"):
    view = build_view(tables, metrics)
    return tradeoff_chart(tradeoff(view, *view.axes[:2]), (view.axes[2:] or [None])[0], channel)


def texts(exhibit):
    return re.findall(r">([^<>]+)</(?:text|tspan)>", FORMATS["svg"].write(exhibit).decode())


def test_every_kind_of_chart_is_valid_and_exports_with_title_units_and_source(example):
    tables = example()
    memory, chat = build_view(tables, ["vram_increment"]), build_view(tables, ["ttft"])
    requests = distribution.sample_rows(chat.points, chat.axes[0])
    charts = [
        (scatter(tables, "output_throughput", "nll", "distinct_2"), "tokens/s"),
        (scatter(tables, "ram_peak", "ttft", "decode_throughput", channel="size"), "MiB"),
        (sweep_chart(memory, memory.points, memory.axes[0], "prompt_len"), "MiB"),
        (rows.repeats_chart(chat, chat.points, chat.axes[0]), "ms"),
        (rows.breakdown_chart(breakdown.memory(tables, {}, "vram_increment"), [4e9]), "MiB"),
        (rows.strip_chart(chat, chat.axes[0], requests, "thermal", rank=True), "ms"),
        (samples.ecdf_chart(chat, chat.axes[0], requests), "ms"),
        (samples.trend_chart(chat, chat.axes[0], requests, "label:turn", "Turn"), "ms"),
    ]
    for exhibit, unit in charts:
        alt.LayerChart.from_dict(standalone(exhibit) | {"datasets": {}})
        words = " ".join(texts(exhibit))
        assert exhibit.title in words
        assert f"({unit})" in words
        assert f"Source: {exhibit.table['Source'][0]}" in words
        assert any(f"({unit})" in column for column in exhibit.table.columns)


def test_each_format(example):
    exhibit = scatter(example("diffusion-bench"), "output_throughput", "nll")
    files = {extension: kind.write(exhibit) for extension, kind in FORMATS.items()}
    assert files["png"].startswith(b"\x89PNG")
    assert files["pdf"].startswith(b"%PDF")
    assert b"real text: 0.9623" in files["svg"]
    assert not re.search(rb"<(script|link)[^>]*(src|href)=", files["html"][:300] + files["html"][-30000:])
    assert json.loads(files["json"])["title"]["text"] == ["NLL against Output throughput"]
    for table in (pl.read_csv(files["csv"]), pl.read_parquet(io.BytesIO(files["parquet"]))):
        assert (table.height, table["On the frontier"].sum(), table["NLL (nats/token)"].min()) == (47, 14, 0.9623)


def test_ticks_are_not_rounded_to_other_numbers(example):
    view = build_view(example("planner-cache"), ["vram_increment"])
    assert {"64", "256", "1,024"} <= set(texts(sweep_chart(view, view.points, view.axes[0], "prompt_len")))


def test_out_of_memory_is_marked(study):
    failed = ({"arm": "b", "depth": 9}, {"ram_peak": 1}, {"status": "oom"})
    tables = study(({"arm": "a", "depth": 1}, {"ram_peak": 5}), failed)
    view = build_view(tables, ["ram_peak"])
    assert {"out of memory", "9", "b"} <= set(texts(sweep_chart(view, view.points, view.axes[0], "depth")))
    assert {"out of memory", "b · depth=9"} <= set(texts(rows.repeats_chart(view, view.points, view.axes[0])))


def test_a_caption_claims_a_filter_only_for_the_metrics_it_reached(example):
    view = build_view(example("phone-chat"), ["ram_peak", "ttft"], {"thermal": ["nominal"]})
    assert "Only thermal=nominal, for TTFT." in tradeoff_chart(tradeoff(view, *view.axes)).caption[0]
    assert "Only" not in " ".join(rows.repeats_chart(view, view.points, view.axes[0]).caption)


def test_odd_names_stay_text(study):
    names = ["</script><b>x", "=1+1", "-5"]
    tables = study(*(({"a[0].b": name}, {"p99.9": i, "ttft": 9 - i}) for i, name in enumerate(names)))
    exhibit = scatter(tables, "p99.9", "ttft")
    assert "=1+1" in texts(exhibit)
    assert b"</script><b>" not in FORMATS["html"].write(exhibit)
    assert set(pl.read_csv(FORMATS["csv"].write(exhibit))["a[0].b"]) == {"</script><b>x", "'=1+1", "-5"}


def test_a_condition_named_like_a_column_of_ours_is_kept(study):
    view = build_view(study(*(({"n": n}, {"ttft": [1, 2, 3]}) for n in (1, 4))), ["ttft"])
    table = samples.percentile_table(view, view.axes[0], "request").table
    assert table.select("n (condition)", "n").rows() == [("1", 3), ("4", 3)]


def test_a_series_keeps_its_colour_under_a_filter(example):
    tables = example("planner-cache")
    scales = [
        colour(tables, "arm", shown).to_dict()["scale"] for shown in (tables.condition_values["arm"], ["p_cache_only"])
    ]
    assert dict(zip(scales[0]["domain"], scales[0]["range"], strict=True))["p_cache_only"] == scales[1]["range"][0]


def test_many_samples_are_thinned_but_keep_their_extremes_and_their_table(study):
    view = build_view(study(({}, {"ttft": [float(value) for value in range(1, 20_001)]})), ["ttft"])
    exhibit = rows.strip_chart(
        view, view.axes[0], distribution.sample_rows(view.points, view.axes[0]), None, rank=False
    )
    dots = [row["x"] for row in max(exhibit.spec["datasets"].values(), key=len)]
    assert len(dots) <= MAX_MARKS + 1
    assert set(dots) >= set(range(19_981, 20_001))
    assert (min(dots), max(dots), exhibit.table.height) == (1, 20_000, 20_000)
    assert "of 20,000 samples" in exhibit.notes[0]


def test_many_points_are_thinned_but_keep_their_frontier_their_ends_and_their_table(study):
    draw = random.Random(0)
    costs = [(draw.uniform(1, 9), draw.uniform(1, 9)) for _ in range(3 * MAX_MARKS)]
    exhibit = scatter(study(*(({"k": i}, {"ttft": x, "nll": y}) for i, (x, y) in enumerate(costs))), "ttft", "nll")
    dots = {(row["x"], row["y"]) for row in max(exhibit.spec["datasets"].values(), key=len)}
    best = exhibit.table.filter("On the frontier").select("TTFT (ms)", "NLL (nats/token)").rows()
    assert dots >= {*best, max(costs), max(costs, key=lambda cost: cost[1])}
    assert (len(dots) < 1.1 * MAX_MARKS, len(best) > 1, exhibit.table.height) == (True, True, len(costs))
    assert "of 6,000 points: the whole frontier" in exhibit.notes[0]


@pytest.mark.parametrize(
    ("values", "log"),
    [([1, 5], False), ([1, 500], True), ([0, 500], False), ([-3, 9], False), ([7], False), ([0], False)],
)
def test_a_span_holds_its_values_and_turns_logarithmic_over_decades(values, log):
    found = span(values)
    assert found.log == log
    assert all(0 <= found.share(value) <= 1 for value in values)


@given(some.lists(some.tuples(some.text(min_size=1, max_size=30), some.floats(0, 600), some.floats(0, 400))))
def test_names_never_overlap_or_leave_the_plot(names):
    sides = label_placement.place(names, [(x, y) for _, x, y in names], [], (600, 400), leaders=True)
    boxes = [label_placement.text_box(*name, side) for name, side in zip(names, sides, strict=True) if side]
    assert not any(label_placement.overlap(*pair) for pair in combinations(boxes, 2))
    assert all(box[0] >= 0 and box[1] >= 0 and box[2] <= 600 and box[3] <= 400 for box in boxes)


def test_crowded_names_get_leader_lines_rather_than_a_neighbours_place():
    names = [("first", 300, 200), ("second", 302, 201), ("third", 298, 190), ("alone", 100, 100)]
    sides = label_placement.place(names, [(x, y) for _, x, y in names], [], (600, 400), leaders=True)
    assert None not in sides
    assert [sides[0] in label_placement.LED, sides[1] in label_placement.LED, sides[3] in label_placement.LED] == [
        True,
        True,
        False,
    ]
