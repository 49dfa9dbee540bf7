import re

from inferdeck.analysis.points.view import build_view
from inferdeck.charts.export import FORMATS
from inferdeck.charts.strip import trials_chart
from inferdeck.charts.sweep import sweep_chart


def texts(chart):
    return re.findall(r">([^<>]+)</(?:text|tspan)>", FORMATS["svg"].write(chart).decode())


def test_ticks_are_not_rounded_to_other_numbers(example):
    view = build_view(example("planner-cache"), ["vram_increment"])
    assert {"64", "256", "1,024"} <= set(texts(sweep_chart(view, view.points, view.axes[0], "prompt_len")))


def test_out_of_memory_is_marked(study):
    failed = ({"arm": "b", "depth": 9}, {"ram_peak": 1}, {"status": "oom"})
    tables = study(({"arm": "a", "depth": 1}, {"ram_peak": 5}), failed)
    view = build_view(tables, ["ram_peak"])
    assert {"out of memory", "9", "b"} <= set(texts(sweep_chart(view, view.points, view.axes[0], "depth")))
    assert {"out of memory", "b · context depth 9"} <= set(texts(trials_chart(view, view.points, view.axes[0])))
