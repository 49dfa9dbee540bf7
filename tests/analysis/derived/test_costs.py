"""Prices and the cost of tokens, on synthetic trials."""

import pytest

from inferdeck import Store
from inferdeck.analysis.derived.hardware import parse_machine
from inferdeck.schemas.errors import UsageError

RATE = {"total_throughput": 1000, "ttft": 5}  # 3.6 million tokens an hour


def costs(price):
    answer = Store().pick("s", minimize="total_token_cost", price=price)
    by_arm = {point.shared["arm"]: point[answer.result.goal] * 3.6 for point in answer.points}
    return pytest.approx(by_arm), answer


@pytest.mark.parametrize(
    ("name", "hardware", "count"),
    [
        ("h100_h200/old/rtx5090_x_2", "rtx5090", 2),
        ("a100_sxm_x8_vllm", "a100_sxm_vllm", 8),
        ("h100x8", "h100", 8),
        ("h100_512x32", "h100_512x32", None),
        ("8xMI300X/run", "MI300X", 8),
        ("2x NVIDIA RTX 4090", "NVIDIA RTX 4090", 2),
        ("RTX 4090, RTX 4090", "RTX 4090", 2),
        *(
            (name, name, None)
            for name in ("MI300X_8", "rtx_4090", "Mixtral-8x7B-v0.1", "2048x64", "RX 7900 XTX", "gfx90")
        ),
    ],
)
def test_a_count_is_read_from_a_name_only_in_its_usual_forms(name, hardware, count):
    assert parse_machine(name) == (hardware, count)


def test_a_gpu_price_is_multiplied_by_the_count_and_a_whole_price_is_not(study):
    study(
        ({"arm": "table", "device": "NVIDIA H100 80GB", "tp": 4}, RATE),
        ({"arm": "own", "device": "NVIDIA H100 80GB", "tp": 4, "hourly_price": 7}, RATE),
        ({"arm": "rest", "device": "L4", "gpus": 2}, RATE),
        ({"arm": "one GPU's rate", "device": "B200"}, {"total_throughput_per_gpu": 1000}),
    )
    expected, answer = costs(["h100=2.5", "b200=5", "3"])
    assert expected == {"table": 10, "own": 7, "rest": 3, "one GPU's rate": 5}
    assert "NVIDIA H100 80GB at 2.5" in answer.notes[0]
    expected, answer = costs({"L4": 1})
    assert expected == {"own": 7, "rest": 2}
    assert "There is no cost for 2 trials without a price: B200; NVIDIA H100 80GB." in answer.notes


def test_a_count_that_no_condition_states_is_never_used_silently(study):
    variants = {"a": "l4_h200/l4_x_2", "b": "l4_h200/h200_x_8", "c": "a10"}
    study(*(({"arm": arm, "variant": variant}, RATE) for arm, variant in variants.items()))
    expected, answer = costs({"l4": 1, "a10": 1.5})
    assert expected == {"a": 2, "c": 1.5}
    assert any("read from the name: 2 for l4_h200/l4_x_2" in note for note in answer.notes)
    assert [caveat.kind for caveat in answer.caveats] == ["GPU count", "single run"]


def test_a_whole_name_does_not_price_a_longer_one(study):
    study(*(({"arm": device, "device": device, "gpus": 1}, RATE) for device in ("RTX 3090", "RTX 3090 Ti")))
    assert costs("rtx 3090=1")[0] == {"RTX 3090": 1}
    with pytest.raises(UsageError, match=r"No hardware is named 309\. There is: RTX 3090; RTX 3090 Ti"):
        costs("309=1")


def test_a_cost_asks_for_a_price_and_its_exports_name_it(cli, study, tmp_path):
    study(({"device": "L4", "gpus": 1}, RATE))
    question = "frontier", "--study", "s", "-x", "ttft", "-y", "total_token_cost"
    status, _, error = cli(*question)
    assert (status, "needs a price" in error) == (1, True)
    assert cli(*question, "--price", "L4=0")[0] == 2
    for file in (tmp_path / "chart.csv", tmp_path / "chart.json"):
        cli(*question, "--price", "L4=0.85", "-o", file)
        assert "L4 at 0.85" in file.read_text()


def test_a_total_cost_follows_from_the_output_throughput_and_the_lengths(study):
    nominal, output = {"prompt_len": 300, "output_len": 100}, {"output_throughput": 250}
    study(
        ({"arm": "stated"} | nominal, RATE | output),
        ({"arm": "measured"} | nominal, output | {"input_tokens": [300, 400], "output_tokens": [40, 60]}),
        ({"arm": "nominal"} | nominal, output),
        ({"arm": "no lengths"}, output),
    )
    expected, answer = costs(2)
    assert expected == {"stated": 2, "measured": 1, "nominal": 2}
    assert answer.trace(answer.result.passing[:1]).numbers["Conversion"].to_list() == [
        "2 an hour / (250 × (350 + 50 tokens) / 50 × 3600) × 10^6"
    ]


def test_the_hardware_is_named_by_the_first_condition_that_names_any(study):
    study(*(({"arm": gpu, "device": "cuda:0", "gpu": gpu, "num_gpus": 2}, RATE) for gpu in ("H100", "L4")))
    assert costs({"H100": 3, "L4": 1})[0] == {"H100": 6, "L4": 2}
