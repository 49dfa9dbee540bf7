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


def test_filters_that_say_the_same_thing_are_offered_once(example):
    main, other = defaults.filter_choices(example("quantization"), ["nll"])
    assert list(main) == ["quant"]
    assert not {"arm", "quantizer"} & set(other)


def test_a_detail_that_follows_from_another_condition_is_folded(study):
    kernels = {"a": "x", "b": "x", "c": "y"}
    tables = study(*(({"arm": arm, "kernel": kernels[arm], "depth": d}, {"ttft": 1}) for arm in "abc" for d in (1, 2)))
    assert list(map(list, defaults.filter_choices(tables, ["ttft"]))) == [["depth", "arm"], ["kernel"]]


def test_a_setting_with_two_values_is_no_sweep(study):
    tables = study(*(({"build": build}, {"model_bytes": 1}) for build in (9187, 9193)))
    assert defaults.default_sweep(tables, "model_bytes") is None


def test_speed_from_another_tool_is_the_third_metric_unless_it_splits_points(example, study):
    assert defaults.default_third(example("qwen-quants"), "vram_increment", "nll") == "decode_throughput"
    sizes = [({"quant": quant}, {"model_bytes": 1, "nll": 2}) for quant in "ab"]
    speeds = [({"quant": quant, "depth": depth}, {"ttft": 1}) for quant in "ab" for depth in (1, 2)]
    assert defaults.default_third(study(*sizes, *speeds), "model_bytes", "nll") is None
