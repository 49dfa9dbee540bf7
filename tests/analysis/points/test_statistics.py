import statistics

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inferdeck.analysis.points.selection import compute_stat


def compute(stat, values):
    return next(
        iter(compute_stat(pl.DataFrame({"value": values, "by": 0}).cast({"value": float}), stat, "by")["value"]), None
    )


@given(st.lists(st.floats(0, 1e9), min_size=2), st.sampled_from([0.1, 50, 90, 99, 99.9]))
def test_percentiles_interpolate_linearly(values, percent):
    expected = statistics.quantiles(values, n=1000, method="inclusive")[round(percent * 10) - 1]
    assert compute(f"p{percent}", values) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("stat", "expected"),
    [("median", 5), ("p50_nearest_rank", 2), ("mean", 5), ("min", 1), ("max", 9), ("value", None)],
)
def test_named_statistics(stat, expected):
    assert compute(stat, [9, 1, 8, 2]) == expected
