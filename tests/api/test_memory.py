"""What fits in a capacity."""

import pytest

from inferdeck.api.questions.memory import memory

GIB = 2**30


@pytest.fixture
def tables(study):
    sizes = {("a", 1): [2], ("a", 8): [6], ("a", 32): [20], ("b", 1): [5], ("b", 8): [7, 7.5, 9]}
    return study(
        *(
            ({"arm": arm, "batch_size": batch}, {"vram_process": size * GIB, "vram_increment": size * GIB / 2})
            for (arm, batch), repeats in sizes.items()
            for size in repeats
        ),
        ({"arm": "b", "batch_size": 32}, {}, {"status": "oom"}),
    )


def test_only_measured_points_fit_and_only_if_every_repeat_does(tables):
    assert memory(tables, "vram_process", "batch_size", None, {}, 8 * GIB).summary == (
        "By Process VRAM, 3 of 5 measured configurations fit in 8 GiB, "
        "up to a · batch size 8 (6 GiB); b · batch size 1 (5 GiB). 1 trial did not finish."
    )
    assert "the smallest is a · batch size 1 (2 GiB)" in memory(tables, "vram_process", None, None, {}, GIB).summary


def test_a_part_of_the_memory_is_never_said_to_fit(tables):
    answer = memory(tables, "vram_increment", None, None, {}, 8 * GIB)
    assert "4 of 5 measured configurations are within 8 GiB" in answer.summary
    assert answer.caveats[0].remedy == "Leave room for the rest, or choose Process VRAM."


@pytest.mark.parametrize(("against", "channel"), [("batch_size", "y"), (None, "x")])
def test_the_capacity_is_a_line_within_the_chart(tables, against, channel):
    spec = memory(tables, "vram_process", against, None, {}, 24 * GIB).charts[0].spec
    assert [{channel: 24, "shown": "Capacity: 24 GiB"}] in spec["datasets"].values()
    assert spec["layer"][1]["encoding"][channel]["scale"]["domain"][1] > 24
