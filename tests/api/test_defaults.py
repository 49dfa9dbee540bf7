import pytest

from inferdeck.api import defaults


def test_the_default_pair_is_one_that_shares_configurations(example):
    assert defaults.default_axes(example()) == ("output_throughput", "nll")
    assert defaults.default_axes(example("planner-cache")) == ("vram_increment", "e2e")


@pytest.mark.parametrize(
    ("key", "more", "pair"),
    [
        ("cache_slots", {}, ("tensor_peak", "decode_throughput")),
        ("K", {"model_calls": 2}, ("decode_throughput", "nll")),
    ],
)
def test_the_default_pair_suits_the_experiment(study, key, more, pair):
    numbers = ("tensor_peak", "model_bytes", "ttft", "decode_throughput", *["nll"] * bool(more))
    assert defaults.default_axes(study(*(({key: i}, dict.fromkeys(numbers, i) | more) for i in (1, 2)))) == pair


def test_the_default_view_shows_what_the_arms_changed(example, study):
    tables = example("quantization")
    assert (*defaults.default_axes(tables), defaults.default_third(tables, "tensor_peak", "nll")) == (
        "tensor_peak",
        "nll",
        "ttft",
    )
    lossless = study(*(({"arm": i}, {"tensor_increment": i, "e2e": i, "nll": 4 + i / 1e7}) for i in (1, 2)))
    assert defaults.default_axes(lossless) == ("tensor_increment", "e2e")
