import random

from inferdeck.analysis.optimize.frontier import tradeoff
from inferdeck.analysis.points import distribution
from inferdeck.analysis.points.view import build_view
from inferdeck.charts.strip import samples_chart
from inferdeck.charts.thinning import MAX_MARKS
from inferdeck.charts.tradeoff.scatter import tradeoff_chart


def scatter(tables, *metrics, channel="colour"):
    view = build_view(tables, metrics)
    return tradeoff_chart(tradeoff(view, *view.axes[:2]), (view.axes[2:] or [None])[0], channel)


def test_many_samples_are_thinned_but_keep_their_extremes_and_their_table(study):
    view = build_view(study(({}, {"ttft": [float(value) for value in range(1, 20_001)]})), ["ttft"])
    chart = samples_chart(
        view, view.axes[0], distribution.sample_rows(view.points, view.axes[0]), None, nearest_rank=False
    )
    dots = [row["x"] for row in max(chart.spec["datasets"].values(), key=len)]
    assert len(dots) <= MAX_MARKS + 1
    assert set(dots) >= set(range(19_981, 20_001))
    assert (min(dots), max(dots), chart.table.height) == (1, 20_000, 20_000)
    assert "of 20,000 samples" in chart.notes[0]


def test_many_points_are_thinned_but_keep_their_frontier_their_ends_and_their_table(study):
    rng = random.Random(0)
    costs = [(rng.uniform(1, 9), rng.uniform(1, 9)) for _ in range(3 * MAX_MARKS)]
    chart = scatter(study(*(({"k": i}, {"ttft": x, "nll": y}) for i, (x, y) in enumerate(costs))), "ttft", "nll")
    dots = {(row["x"], row["y"]) for row in max(chart.spec["datasets"].values(), key=len)}
    best = chart.table.filter("On the frontier").select("TTFT (ms)", "NLL (nats/token)").rows()
    assert dots >= {*best, max(costs), max(costs, key=lambda cost: cost[1])}
    assert (len(dots) < 1.1 * MAX_MARKS, len(best) > 1, chart.table.height) == (True, True, len(costs))
    assert "of 6,000 points: the whole frontier" in chart.notes[0]
