import statistics

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as some

from inferdeck.analysis.points.selection import compute_stat
from inferdeck.schemas import conditions, units


def compute(stat, values):
    return next(
        iter(compute_stat(pl.DataFrame({"value": values, "by": 0}).cast({"value": float}), stat, "by")["value"]), None
    )


@given(some.lists(some.floats(0, 1e9), min_size=2), some.sampled_from([0.1, 50, 90, 99, 99.9]))
def test_percentiles_interpolate_linearly(values, percent):
    expected = statistics.quantiles(values, n=1000, method="inclusive")[round(percent * 10) - 1]
    assert compute(f"p{percent}", values) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("stat", "expected"),
    [("median", 5), ("p50_nearest_rank", 2), ("mean", 5), ("min", 1), ("max", 9), ("value", None)],
)
def test_named_statistics(stat, expected):
    assert compute(stat, [9, 1, 8, 2]) == expected


@pytest.mark.parametrize(
    ("value", "text"),
    [(5352.87, "5,353"), (103.4907, "103.5"), (0.41620, "0.4162"), (0, "0"), (2000, "2,000"), (1.15e24, "1.15e+24")],
)
def test_rounding(value, text):
    assert units.format_number(value) == text


def test_decimal_and_binary_units_differ_and_kinds_do_not_mix():
    assert (units.factor("MB", "bytes"), units.factor("MiB", "bytes"), units.factor("s", "bytes")) == (1e6, 2**20, None)


def test_a_value_has_one_spelling_but_text_is_left_alone():
    assert [conditions.format_value(value) for value in (0.20, 8.0, True, "1.10")] == ["0.2", "8", "true", "1.10"]


def test_secrets_are_told_from_token_counts():
    assert all(map(conditions.is_secret, ["api_key", "apiKey", "HF_TOKEN", "token", "db_password", "Authorization"]))
    assert not any(map(conditions.is_secret, ["max_tokens", "tokenizer", "eos_token", "key_dtype"]))
