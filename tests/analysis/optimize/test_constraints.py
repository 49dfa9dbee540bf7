"""Parsing limits and tolerances."""

import pytest

from inferdeck.analysis.optimize.constraints import parse_limit, parse_limits, parse_tolerance, with_own_names
from inferdeck.schemas.errors import UsageError

MIB = 2**20


@pytest.mark.parametrize(
    ("text", "metric", "bound"),
    [
        ("vram_increment<=8GiB", "vram_increment", 8 * 2**30),
        ("vram_increment ≤ 2,200 mib", "vram_increment", 2200 * MIB),
        ("model_bytes<8GB", "model_bytes", 8e9),
        ("ttft:p99.9<=0.3s", "ttft:p99.9", 300),
        ("decode_throughput>=3e2", "decode_throughput", 300),
        ("decode_throughput>=300 tok/s", "decode_throughput", 300),
        ("error_rate<1%", "error_rate", 0.01),
        ("Time to first token <= 0.3 s", "ttft", 300),
        ("TTFT p99 (ms)<=300", "ttft:p99", 300),
        ("VRAM used (MiB)<=2200", "vram_used", 2200 * MIB),
        ("Peak RAM:max<=1GiB", "ram_peak:max", 1024 * MIB),
        ("my_score>-2", "my_score", -2),
    ],
)
def test_limits_are_read_in_human_units(text, metric, bound):
    assert [(limit.metric, limit.bound) for limit in parse_limits(text)] == [(metric, pytest.approx(bound))]


@pytest.mark.parametrize(
    "text", ["ttft", "ttft=3", "ttft<=", "<=3", "ttft<=3GiB", "ttft<=1,5", "ttft<=1e999", "x<=3ms"]
)
def test_a_bad_limit_is_refused(text):
    with pytest.raises(UsageError):
        parse_limit(text)


def test_an_unknown_metric_is_named_as_the_cause():
    with pytest.raises(UsageError, match=r"tftt is not a known metric\. Did you mean ttft"):
        parse_limit("tftt<=3ms")


def test_a_metric_of_the_study_comes_before_a_label():
    limits = with_own_names(parse_limits("Power<=3; TTFT<=3"), ["Power", "ttft"])
    assert [limit.name for limit in limits] == ["Power", "ttft"]


def test_a_value_equal_to_the_bound_passes_unless_the_limit_is_strict():
    assert [limit.allows(1100) for limit in parse_limits("e2e<=1.1s, e2e>=1.1s; e2e<1.1s")] == [True, True, False]


def test_a_tolerance_is_a_percentage_or_a_fraction():
    assert list(map(parse_tolerance, ["5%", "0.05", "0", "150%"])) == [0.05, 0.05, 0, 1.5]
    for text in ("5", "-1%", "nan", ""):
        with pytest.raises(UsageError):
            parse_tolerance(text)
