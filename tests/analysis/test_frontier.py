import pytest
from hypothesis import given
from hypothesis import strategies as some

from inferdeck.analysis.frontier import tradeoff
from inferdeck.analysis.points import Point, View
from inferdeck.analysis.summary import Axis, Figure
from inferdeck.schemas.errors import ViewError
from inferdeck.schemas.metrics import metric

VALUE = some.none() | some.integers(-2, 3)  # few values, so that ties are common


@given(
    some.lists(some.tuples(VALUE, VALUE, some.sampled_from("ab")), max_size=14),
    some.sampled_from(["ttft", "decode_throughput"]),
    some.sampled_from(["nll", "accuracy"]),
)
def test_the_frontier_equals_a_brute_force_one_with_ties_gaps_and_both_directions(rows, x, y):
    axes = [Axis(metric(name), "value", (), (), "", 1) for name in (x, y)]
    points = [
        Point(
            str(index),
            {},
            {"cohort": cohort},
            [],
            {a: Figure(v, [], [v], 0) for a, v in zip(axes, values, strict=True) if v is not None},
        )
        for index, (*values, cohort) in enumerate(rows)
    ]
    view = View(None, {}, axes, points, [], [])
    signs = [1 if name in ("ttft", "nll") else -1 for name in (x, y)]
    whole = {
        str(i): (a * signs[0], b * signs[1], cohort) for i, (a, b, cohort) in enumerate(rows) if None not in (a, b)
    }
    if not whole:
        with pytest.raises(ViewError):
            tradeoff(view, *axes)
        return

    def beats(one, other):
        return one[2] == other[2] and one[0] <= other[0] and one[1] <= other[1] and one != other

    found = tradeoff(view, *axes)
    unbeaten = {name for name, mine in whole.items() if not any(beats(other, mine) for other in whole.values())}
    assert {point.name for point in found.frontier} == unbeaten
    assert len(found.lone) == sum((a is None) != (b is None) for a, b, _ in rows)
