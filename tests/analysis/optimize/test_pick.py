"""Picking the best point within limits, on synthetic trials."""

from pathlib import Path

import pytest

from inferdeck import Store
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
    assert result.candidates[2].reasons == ["VRAM increment is 2,300 MiB, which breaks the limit of 2,200 MiB by 4.5%."]


def test_the_nearest_miss_is_the_one_whose_worst_limit_is_least_broken(quants):
    result = pick(quants, "decode_throughput", "maximize", parse_limits("vram_increment<=2GiB; nll<=2.05"))
    assert (result.winner, result.nearest_miss.name) == (None, "IQ4")


def test_a_tie_goes_to_the_most_headroom(study):
    tables = study(*(({"arm": arm}, {"nll": 2, "ttft": ttft}) for arm, ttft in (("a", 9), ("b", 5))))
    assert pick(tables, "nll", "minimize", parse_limits("ttft<=10")).winner.name == "b"


def test_prefill_time_fails_a_ttft_limit_but_passes_it_only_with_a_caveat(study):
    study(
        ({"arm": "slow", "prompt_len": 512}, {"nll": 1, "prefill_throughput": 1280}),
        ({"arm": "quick", "prompt_len": 512}, {"nll": 2, "prefill_throughput": 5120}),
        ({"arm": "timed", "prompt_len": 512}, {"nll": 3, "ttft": 250, "prefill_time": 200}),
        ({"arm": "queued", "prompt_len": 512}, {"nll": 0, "ttft": 600, "prefill_time": 200}),
    )
    answer = Store().pick("s", minimize="nll", require="ttft<=300ms")
    assert answer.table.select("Candidate", "Verdict").rows() == [
        ("quick", "winner"),
        ("timed", "passes"),
        ("slow", "fails"),
        ("queued", "fails"),
    ]
    assert answer.caveats[0].kind == "lower bound"
    assert answer.to_dict()["winner"]["values"] == {"nll": 2, "prefill_time": 100}
    measured = Store().pick("s", minimize="nll", require="ttft<=300ms", where={"arm": "timed"})
    assert "lower bound" not in [caveat.kind for caveat in measured.caveats]
    assert Store().pick("s", minimize="nll", require="ttft>=50ms").result.winner.name == "queued"


def test_a_size_with_no_unit_is_in_bytes_and_the_answer_says_so(quants):
    answer = Store().pick("s", minimize="nll", require="vram_increment<=2200")
    assert answer.summary.startswith("vram_increment<=2200 has no unit, so it means 2,200 bytes.")
    assert not answer.result.winner
    assert not Store().pick("s", minimize="nll", require=f"vram_increment<={1000 * MIB}").summary.startswith("vram")


def test_a_point_has_the_outcome_of_its_own_round_when_rounds_are_the_candidates(study):
    tables = study(*(({"round": index}, {"ttft": ttft}) for index, ttft in enumerate((5, 20))))
    result = pick(tables, "ttft", "minimize", parse_limits("ttft<=10"), by=["round"])
    assert list(map(result.outcome_of, result.view.points)) == ["passes", "fails"]


def test_the_walkthrough_finds_what_fits_is_quick_and_loses_least():
    store, folder = Store(), Path(__file__).parents[3] / "docs" / "walkthrough"
    store.ingest(folder, name_pattern="{model}-{_}-{quant}", map="delta_mib=vram_increment:MiB")
    answer = store.pick("walkthrough", minimize="perplexity_change", require=["vram_increment<=2GB", "ttft<=300ms"])
    assert (answer.result.winner.name, answer.result.winner[answer.result.goal]) == ("Q8_0", pytest.approx(0.0125))


def test_sentences_have_words_and_json_has_the_limit_as_it_was_typed(study):
    study(({"arm": "a"}, {"nll": 2, "model_bytes": 2**30, "ttft:p99": 70}), ({"arm": "b"}, {"model_bytes": 2**30}))
    answer = Store().pick("s", minimize="nll", require=["model_bytes<=2GiB", "ttft:p99<=0.07s"])
    assert answer.title == "Pick within Model size ≤ 2 GiB and TTFT p99 ≤ 0.07 s"
    assert answer.result.candidates[1].reasons == ["TTFT p99 was not measured.", "NLL was not measured."]
    assert answer.to_dict()["winner"]["headroom"] == {"model_bytes<=2GiB": 2**30, "ttft:p99<=0.07s": 0}


def test_prefill_time_does_not_pass_a_candidate_that_has_another_statistic_of_ttft(study):
    study(
        ({"arm": "slow on average"}, {"nll": 1, "ttft:mean": 500, "prefill_time": 100}),
        ({"arm": "untimed"}, {"nll": 2, "prefill_time": 100}),
    )
    answer = Store().pick("s", minimize="nll", require="ttft:p99<=300ms")
    assert answer.table.select("Candidate", "Verdict").rows() == [
        ("untimed", "winner"),
        ("slow on average", "not measured"),
    ]


@pytest.mark.parametrize("question", [{"minimize": "e2e"}, {"minimize": "nll", "require": "e2e<=1s"}])
def test_an_implausible_value_neither_wins_nor_meets_a_limit(study, question):
    study(({"arm": "a"}, {"ttft": 500, "e2e": 5, "nll": 1}), ({"arm": "b"}, {"ttft": 50, "e2e": 500, "nll": 2}))
    winner, other = Store().pick("s", **question).result.candidates
    assert (winner.name, other.outcome) == ("b", "not measured")
    assert other.reasons[0].startswith("End-to-end time is implausible. Its TTFT is longer")
    assert Store().pick("s", minimize="nll").result.winner.name == "a"
