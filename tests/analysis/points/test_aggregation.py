import pytest

from inferdeck.analysis.points import distribution
from inferdeck.analysis.points.view import build_view


def values_by_name(view):
    return {p.name: tuple(p[axis] if axis in p.aggregates else None for axis in view.axes) for p in view.points}


def test_replicates_are_aggregated_by_their_median(study):
    tables = study(*(({"model": "a", "seed": seed}, {"ttft": value}) for seed, value in enumerate([10, 90, 20])))
    view = build_view(tables, ["ttft"])
    [point] = view.points
    aggregate = point.aggregates[view.axes[0]]
    assert (aggregate.value, aggregate.low, aggregate.high, aggregate.trials) == (20, 10, 90, 3)


def test_a_row_of_percentiles_uses_the_same_trials_in_every_column(study):
    view = build_view(study(({}, {"ttft": [1, 2, 3]}), ({}, {"ttft:median": 100})), ["ttft"])
    assert distribution.percentiles(view.points, view.axes[0], ("Median", "Max")).rows() == [(0, 51, None)]


def test_samples_are_pooled_only_if_every_repeat_has_them(study):
    tables = study(
        ({"arm": "pooled"}, {"ttft": [1, 2, 3]}),
        ({"arm": "pooled"}, {"ttft": [100]}),
        ({"arm": "mixed"}, {"ttft": [1, 2, 3]}),
        ({"arm": "mixed"}, {"ttft:median": 100}),
    )
    view = build_view(tables, ["ttft"])
    assert values_by_name(view) == {"mixed": (51,), "pooled": (2.5,)}
    assert "not a pooled one" in view.notes[0]


@pytest.mark.parametrize(
    ("trials", "stat"),
    [
        ([{"ttft": 1}], "value"),
        ([{"ttft:median": 1, "ttft:mean": 2}], "median"),
        ([{"ttft": 1}, {"ttft:mean": 2}], "mean"),
        ([{"ttft:p99": 1}], "p99"),
        ([{"accuracy": [1, 1, 0]}], "mean"),
    ],
)
def test_default_stat(study, trials, stat):
    tables = study(*(({}, values) for values in trials))
    assert build_view(tables, list(tables.trials_by_metric)).axes[0].stat == stat


def test_a_single_value_gives_no_percentile(study):
    view = build_view(study(({"arm": "a"}, {"ttft": 1}), ({"arm": "b"}, {"ttft": [1, 2]})), ["ttft:p99"])
    assert values_by_name(view) == {"b": (1.99,)}
    assert "cannot give its p99" in view.notes[0]
