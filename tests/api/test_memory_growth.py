"""Extending measured growth."""

import pytest

from inferdeck import Store
from inferdeck.api.questions.memory import memory

GIB = 2**30


@pytest.fixture
def extend(study):
    """extend({size: GiB, or each repeat's}, target) returns the answer for one series."""

    def answer(values, target, key="prompt_len", capacity=None, failed=()):
        trials = [
            ({key: size}, {"vram_process": value * GIB})
            for size, repeats in values.items()
            for value in (repeats if isinstance(repeats, list) else [repeats])
        ]
        tables = study(*trials, *(({key: size}, {}, {"status": "oom"}) for size in failed))
        return memory(tables, "vram_process", key, None, {}, capacity and capacity * GIB, target)

    return answer


def estimated(answer):
    """The low end, the estimate and the high end, in GiB."""
    return answer.table.select(r"^.*estimate \(GiB\)$").row(-1)


@pytest.mark.parametrize(("capacity", "verdict"), [(24, "within"), (18, "borderline for"), (16, "over")])
def test_linear_growth_goes_on_with_a_range(extend, capacity, verdict):
    assert extend({1000: 11, 2000: 12, 4000: 14}, 8000, capacity=capacity).summary.endswith(
        f"Estimated at prompt length 8,000, and not measured: 18 GiB (16.8 to 20), {verdict} the capacity."
    )


def test_quadratic_growth_is_followed(extend):
    assert estimated(extend({1000: 11, 2000: 14, 4000: 26}, 8000))[1] == pytest.approx(74)


def test_an_allocators_steps_are_not_taken_for_a_curve(extend):
    assert estimated(extend({100: 16, 1000: 16.1, 4000: 17.6}, 10_000))[1] == pytest.approx(20.6)


@pytest.mark.parametrize(("key", "high"), [("prompt_len", 14 + 60 * 1.5), ("batch_size", 14 + 18 * 1.5)])
def test_with_two_sizes_the_range_allows_for_a_square_except_of_a_batch(extend, key, high):
    answer = extend({1: 11, 2: 14}, 8, key)
    assert estimated(answer)[1:] == pytest.approx((32, high))
    assert "two sizes" in [caveat.kind for caveat in answer.caveats]


def test_close_sizes_do_not_set_the_slope(extend):
    assert estimated(extend({1000: 11, 2000: 12, 3990: 14, 4000: 14}, 8000))[1] == pytest.approx(18)


@pytest.mark.parametrize(
    ("values", "target", "cause"),
    [
        ({1000: 72, 4000: 72.01}, 8000, "Process VRAM did not clearly grow with prompt length"),
        ({1000: 12, 4000: 11}, 8000, "Process VRAM did not clearly grow with prompt length"),
        ({1000: [10, 13], 4000: [12, 14]}, 8000, "Process VRAM did not clearly grow with prompt length"),
        ({1000: 11}, 8000, "only one prompt length was measured"),
        ({1000: 11, 4000: 14}, 2000, "the measurements already reach prompt length 2,000"),
        ({1: 11, 4: 14}, 8000, "8,000 is over 64 times the largest prompt length measured"),
    ],
)
def test_a_series_that_shows_no_growth_to_follow_is_not_extended(extend, values, target, cause):
    answer = extend(values, target)
    assert answer.summary.endswith(f"Not extended, because {cause}.")
    assert answer.table.height == len(values)


def test_an_estimate_past_a_failure_says_so(extend):
    answer = extend({1000: 11, 2000: 12, 4000: 14}, 8000, failed=[6000])
    assert "estimate past a failure" in [caveat.kind for caveat in answer.caveats]


def test_an_estimate_is_dashed_and_is_never_a_measurement(extend):
    answer = extend({1000: 11, 2000: 12, 4000: 14}, 8000)
    assert any("strokeDash" in layer["encoding"] for layer in answer.charts[0].spec["layer"])
    assert "Estimate, with its range" in answer.chart.to_json()
    assert answer.table["Process VRAM (GiB)"].to_list() == [11, 12, 14, None]
    assert answer.table["prompt_len"][-1] == "8000"
    assert len(answer.points) == Store().query("SELECT count(*) FROM results").item() == 3
