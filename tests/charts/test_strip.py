import re

from inferdeck.analysis.points.view import build_view
from inferdeck.charts import fitting
from inferdeck.charts.export import FORMATS
from inferdeck.charts.strip import trials_chart


def chart_of(tables):
    view = build_view(tables, ["ttft"])
    return trials_chart(view, view.points, view.axes[0])


def test_the_first_trial_is_at_the_top_of_its_row(study):
    svg = FORMATS["svg"].write(chart_of(study(*(({"arm": "a"}, {"ttft": t}) for t in (5, 9, 7))))).decode()
    tops = dict(re.findall(r"Trial: (\d) of 3[^>]*translate\([\d.]+,([\d.]+)\)", svg))
    assert sorted(tops, key=lambda order: float(tops[order])) == ["1", "2", "3"]


def test_a_first_screen_has_the_best_rows_and_a_file_has_them_all_once(study):
    chart = chart_of(study(*(({"arm": f"arm {i} with a long name" * 3}, {"ttft": 99 - i}) for i in range(30))))
    names, first = fitting.row_names(chart.spec), fitting.first_screen(chart.spec)
    assert names[0].startswith("arm 29")
    assert fitting.row_names(first) == names[:16]
    assert {row["name"] for rows in first["datasets"].values() for row in rows} == set(names[:16])
    svg = FORMATS["svg"].write(chart).decode()
    assert [svg.count(f">{name}</text>") for name in names] == [1] * 30
