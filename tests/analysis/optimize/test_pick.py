"""Picking the best point within limits, on synthetic trials."""

import pytest

from inferdeck.analysis.explain import summaries
from inferdeck.analysis.optimize.constraints import parse_limits
from inferdeck.analysis.optimize.pick import pick

MIB = 2**20


@pytest.fixture
def quants(study):
    """Each metric has its own trials, as when a different tool measures each."""
    rows = {"F16": (2.0, 6000, 130), "Q4": (2.05, 2300, 310), "IQ4": (2.06, 2100, 320), "IQ3": (2.2, 1700, 350)}
    trials = [({"quant": "Q5"}, {"nll": 2.01}), ({"quant": "Q8"}, {}, {"status": "oom"})]
    for quant, (nll, vram, rate) in rows.items():
        trials += [({"quant": quant}, {"nll": nll}), ({"quant": quant}, {"vram_increment": vram * MIB})]
        trials.append(({"quant": quant, "output_len": 128}, {"decode_throughput": rate}))
    return study(*trials)


def test_every_candidate_has_a_verdict_and_a_reason(quants):
    result = pick(quants, "nll", "minimize", parse_limits("vram_increment<=2200MiB; decode_throughput>=300"))
    assert [(candidate.name, candidate.outcome, len(candidate.reasons)) for candidate in result.candidates] == [
        ("IQ4", "passes", 0),
        ("IQ3", "passes", 1),
        ("Q4", "fails", 1),
        ("F16", "fails", 2),
        ("Q8", "fails", 1),
        ("Q5", "not measured", 2),
    ]
    assert summaries.of_pick(result)[1:3] == [
        "Headroom: 100 MiB (4.5%) of VRAM increment; 20 tokens/s (6.7%) of Decode throughput.",
        "The runner-up is IQ3, at 2.2 nats/token.",
    ]
    assert result.candidates[2].reasons == ["2,300 MiB breaks vram_increment<=2200MiB by 4.5%."]


def test_the_nearest_miss_is_the_one_whose_worst_limit_is_least_broken(quants):
    result = pick(quants, "decode_throughput", "maximize", parse_limits("vram_increment<=2GiB; nll<=2.05"))
    assert (result.winner, result.nearest_miss.name) == (None, "IQ4")


def test_a_tie_goes_to_the_most_headroom(study):
    tables = study(*(({"arm": arm}, {"nll": 2, "ttft": ttft}) for arm, ttft in (("a", 9), ("b", 5))))
    assert pick(tables, "nll", "minimize", parse_limits("ttft<=10")).winner.name == "b"
