import io
import json
import re

import altair as alt
import polars as pl

from inferdeck.analysis.optimize.frontier import tradeoff
from inferdeck.analysis.points import breakdown, distribution
from inferdeck.analysis.points.view import build_view
from inferdeck.charts.breakdown import breakdown_chart
from inferdeck.charts.distribution import ecdf_chart, percentile_table, trend_chart
from inferdeck.charts.export import FORMATS, standalone
from inferdeck.charts.strip import samples_chart, trials_chart
from inferdeck.charts.sweep import sweep_chart
from inferdeck.charts.tradeoff.scatter import tradeoff_chart


def scatter(tables, *metrics, channel="colour"):
    view = build_view(tables, metrics)
    return tradeoff_chart(tradeoff(view, *view.axes[:2]), (view.axes[2:] or [None])[0], channel)


def texts(chart):
    return re.findall(r">([^<>]+)</(?:text|tspan)>", FORMATS["svg"].write(chart).decode())


def test_every_kind_of_chart_is_valid_and_exports_with_title_units_and_source(example):
    tables = example()
    memory, chat = build_view(tables, ["vram_increment"]), build_view(tables, ["ttft"])
    requests = distribution.sample_rows(chat.points, chat.axes[0])
    charts = [
        (scatter(tables, "output_throughput", "nll", "distinct_2"), "tokens/s"),
        (scatter(tables, "ram_peak", "ttft", "decode_throughput", channel="size"), "MiB"),
        (sweep_chart(memory, memory.points, memory.axes[0], "prompt_len"), "MiB"),
        (trials_chart(chat, chat.points, chat.axes[0]), "ms"),
        (breakdown_chart(breakdown.memory(tables, {}, "vram_increment"), [4e9]), "MiB"),
        (samples_chart(chat, chat.axes[0], requests, "thermal", nearest_rank=True), "ms"),
        (ecdf_chart(chat, chat.axes[0], requests), "ms"),
        (trend_chart(chat, chat.axes[0], requests, "label:turn", "Turn"), "ms"),
    ]
    for chart, unit in charts:
        alt.LayerChart.from_dict(standalone(chart) | {"datasets": {}})
        svg_text = " ".join(texts(chart))
        assert chart.title in svg_text
        assert f"({unit})" in svg_text
        assert f"Source: {chart.table['Source'][0]}" in svg_text
        assert any(f"({unit})" in column for column in chart.table.columns)


def test_a_chart_exports_in_each_format(example):
    chart = scatter(example("diffusion-bench"), "output_throughput", "nll")
    files = {extension: kind.write(chart) for extension, kind in FORMATS.items()}
    assert files["png"].startswith(b"\x89PNG")
    assert files["pdf"].startswith(b"%PDF")
    assert b"real text: 0.9623" in files["svg"]
    assert not re.search(rb"<(script|link)[^>]*(src|href)=", files["html"][:300] + files["html"][-30000:])
    assert json.loads(files["json"])["title"]["text"] == ["NLL against Output throughput"]
    for table in (pl.read_csv(files["csv"]), pl.read_parquet(io.BytesIO(files["parquet"]))):
        assert (table.height, table["On the frontier"].sum(), table["NLL (nats/token)"].min()) == (47, 14, 0.9623)


def test_a_caption_names_a_filter_only_for_the_metrics_it_applies_to(example):
    view = build_view(example("phone-chat"), ["ram_peak", "ttft"], {"thermal": ["nominal"]})
    assert "Only Thermal state: nominal, for TTFT." in tradeoff_chart(tradeoff(view, *view.axes)).caption[0]
    assert "Only Thermal" not in " ".join(trials_chart(view, view.points, view.axes[0]).caption)


def test_markup_and_formulas_in_names_are_escaped(study):
    names = ["</script><b>x", "=1+1", "-5"]
    tables = study(*(({"a[0].b": name}, {"p99.9": i, "ttft": 9 - i}) for i, name in enumerate(names)))
    chart = scatter(tables, "p99.9", "ttft")
    assert "=1+1" in texts(chart)
    assert b"</script><b>" not in FORMATS["html"].write(chart)
    assert set(pl.read_csv(FORMATS["csv"].write(chart))["a[0].b"]) == {"</script><b>x", "'=1+1", "-5"}


def test_a_condition_named_like_a_built_in_column_is_kept(study):
    view = build_view(study(*(({"n": n}, {"ttft": [1, 2, 3]}) for n in (1, 4))), ["ttft"])
    table = percentile_table(view, view.axes[0], "request").table
    assert table.select("n (condition)", "n").rows() == [("1", 3), ("4", 3)]
