import pytest
from hypothesis import given
from hypothesis import strategies as st

from inferdeck.analysis.optimize.frontier import tradeoff
from inferdeck.analysis.points.view import build_view
from inferdeck.schemas.errors import ViewError
from inferdeck.schemas.records import Measurement, Reading, Source, Trial
from inferdeck.store import reads

VALUE = st.none() | st.integers(-2, 3)  # few values, so that ties are common


def frontier(tables, *metrics):
    view = build_view(tables, metrics)
    return tradeoff(view, *view.axes)


@given(
    st.lists(st.tuples(VALUE, VALUE, st.sampled_from("ab")), min_size=1, max_size=14),
    st.sampled_from(["ttft", "decode_throughput"]),
    st.sampled_from(["nll", "accuracy"]),
)
def test_the_frontier_equals_a_brute_force_one_with_ties_gaps_and_both_directions(rows, x, y):
    trials = [
        Trial(
            {"arm": str(index), "cohort": cohort},
            "ok",
            [
                Measurement(name, "value", v, "", "stated", "")
                for name, v in zip((x, y), values, strict=True)
                if v is not None
            ],
        )
        for index, (*values, cohort) in enumerate(rows)
    ]
    tables = reads.unstored_tables(Source("s", "f", b"", Reading("inferdeck", 1, trials, [])))
    signs = [1 if name in ("ttft", "nll") else -1 for name in (x, y)]
    complete = {
        str(i): (a * signs[0], b * signs[1], cohort) for i, (a, b, cohort) in enumerate(rows) if None not in (a, b)
    }
    if not complete:
        with pytest.raises(ViewError):
            frontier(tables, x, y)
        return

    def beats(point, other):
        return point[2] == other[2] and point[0] <= other[0] and point[1] <= other[1] and point != other

    result = frontier(tables, x, y)
    unbeaten = {name for name, point in complete.items() if not any(beats(other, point) for other in complete.values())}
    assert {point.shared["arm"] for point in result.frontier} == unbeaten
    assert len(result.incomplete) == sum((a is None) != (b is None) for a, b, _ in rows)


def test_an_implausible_point_does_not_push_others_off_the_frontier(study):
    tables = study(({"arm": "sound"}, {"ttft": 50, "e2e": 900}), ({"arm": "odd"}, {"ttft": 40, "e2e": 1}))
    result = frontier(tables, "ttft", "e2e")
    assert [point.name for point in result.frontier] == ["sound"]
    assert "implausible: odd" in result.notes[-1]
