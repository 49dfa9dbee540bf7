"""What must fit on the card is what the process holds. The values are those of a 7B model on an H100."""

import pytest

from inferdeck import Store
from inferdeck.analysis.points import breakdown
from inferdeck.api import defaults

MIB = 2**20


def smaller_measure(answer):
    return [caveat.finding for caveat in answer.caveats if caveat.kind == "smaller measure"]


@pytest.mark.parametrize(
    ("limit", "batch_size", "finding"),
    [
        ("vram_peak_allocated<=7GiB", 8, "meets Peak VRAM allocated ≤ 7 GiB, but its process held 7.18 GiB."),
        ("vram_peak_reserved<=7GiB", 8, "meets Peak VRAM reserved ≤ 7 GiB, but its process held 7.18 GiB."),
        ("vram_peak_allocated<=7GiB", 1, "is only part of what a process holds, and the winner has no Process VRAM."),
        ("vram_peak_allocated<=8GiB", 8, None),
        ("vram_process<=8GiB", 8, None),
    ],
)
def test_a_limit_met_only_on_a_smaller_measure_gets_a_caveat(example, limit, batch_size, finding):
    pick = Store().pick("example-h100", minimize="tpot", require=limit, where={"batch_size": batch_size})
    assert pick.to_dict()["winner"]["conditions"]["quant"] == "int4"
    assert [text.endswith(finding) for text in smaller_measure(pick)] == ([True] if finding else [])
    assert "host bound" in [caveat.kind for caveat in pick.caveats]


def test_the_process_is_the_default_memory_axis(example, study):
    assert defaults.default_axes(example("h100"))[0] == "vram_process"
    assert "nll" not in example("h100").metrics
    sizes = {"int4": (5580, 6396, 7352, 2.1), "bf16": (14526, 15339, 16298, 2.0)}
    names = ("model_bytes", "vram_peak_allocated", "vram_process", "nll")
    tables = study(*(({"quant": quant}, dict(zip(names, row, strict=True))) for quant, row in sizes.items()))
    assert defaults.default_axes(tables) == ("vram_process", "nll")


def test_the_processs_breakdown_adds_up_to_what_must_fit(example):
    parts = breakdown.memory(example("h100"), {"arm": ["int4"]}, "vram_process")
    [stack] = parts.stacks.to_dicts()
    assert sum(stack.values()) == 7352 * MIB
    assert stack["Outside tensors"] / MIB == pytest.approx(7352 - 6396, abs=1)
