"""All trials here are synthetic, but for the examples."""

import math
import random
import statistics
from dataclasses import replace

import polars as pl
import pytest
from scipy import stats

from inferdeck.analysis.compare import significance
from inferdeck.analysis.compare.change import Runs, measure_changes
from inferdeck.analysis.compare.comparison import compare
from inferdeck.analysis.explain import caveats
from inferdeck.schemas.errors import ViewError
from inferdeck.schemas.metrics import metric

A, B = {"arm": "a"}, {"arm": "b"}


def runs(side, name, values, *, rounds=False):
    return [(side | {"round" if rounds else "run": index}, {name: value}) for index, value in enumerate(values)]


def only_pair(tables, *metrics, **more):
    [pair] = compare(tables, A, B, metrics, **more).pairs
    return pair


@pytest.mark.parametrize(
    ("name", "before", "after", "verdict"),
    [
        ("ttft", [100, 101, 99], [120, 121, 119], "worse"),
        ("ttft", [120, 121, 119], [100, 101, 99], "better"),
        ("decode_throughput", [100, 101, 99], [120, 121, 119], "better"),
        ("ttft", [100, 100.1, 99.9], [102, 102.1, 101.9], "equivalent"),  # significant, but small
        ("ttft", [100, 130, 80], [120, 150, 90], "inconclusive"),  # large, but not significant
        ("ttft", [100, 110, 90], [100, 110, 90], "inconclusive"),  # no change is no proof of none
        ("ttft", [[100.0, 101.0] * 500], [[200.0, 201.0] * 500], "unreplicated"),
        ("ttft", [100, 101, 99], [200], "unreplicated"),
        ("ram_peak", [100], [200], "unreplicated"),
        ("vram_increment", [100], [200], "unreplicated"),
        ("model_bytes", [100], [106], "worse"),
        ("model_bytes", [100], [105], "equivalent"),
        ("tensor_peak", [100, 100], [90, 90], "better"),
        ("kv_cache_bytes", [0], [5], "worse"),
        ("kv_cache_bytes", [5], [0], "better"),
        ("kv_cache_bytes", [0], [0], "equivalent"),
        ("nll", [4.0], [4.06], "worse"),  # 1.5% of NLL is 6.2% of perplexity
        ("nll", [0.1], [0.14], "equivalent"),
        ("nll", [3.0], [1e24], "worse"),
        ("nll", [3.0, 3.4], [3.5, 3.1], "inconclusive"),  # sampled text: its NLL is not exact
        ("error_rate", [0, 0, 0], [0.2, 0.22, 0.21], "worse"),
        ("error_rate", [0, 0, 0], [0, 0, 0.01], "inconclusive"),
        ("error_rate", [0, 0], [0, 0], "equivalent"),
        ("output_tokens", [10, 10], [20, 20], "inconclusive"),
    ],
)
def test_verdicts(study, name, before, after, verdict):
    assert only_pair(study(*runs(A, name, before), *runs(B, name, after)), name).verdict == verdict


@pytest.mark.parametrize(("stated", "more"), [({"engine": "transformers"}, {}), ({}, {"vram_peak_allocated": 900})])
def test_torchs_increment_is_exact(study, stated, more):
    tables = study((A | stated, {"vram_increment": 100} | more), (B | stated, {"vram_increment": 200} | more))
    assert only_pair(tables, "vram_increment").verdict == "worse"


@pytest.mark.parametrize("rounds", [False, True])
def test_intervals_agree_with_scipys(study, rounds):
    before, after = [100, 140, 80, 120], [111, 153, 89, 131]
    pair = only_pair(study(*runs(A, "e2e", before, rounds=rounds), *runs(B, "e2e", after, rounds=rounds)))
    logs = [list(map(math.log, side)) for side in (after, before)]
    expected = stats.ttest_rel(*logs) if rounds else stats.ttest_ind(*logs, equal_var=False)
    assert pair.change.interval == pytest.approx(list(map(math.expm1, expected.confidence_interval())))
    assert pair.change.p == pytest.approx(expected.pvalue)
    assert pair.change.relative == pytest.approx(stats.gmean(after) / stats.gmean(before) - 1)
    assert pair.verdict == ("worse" if rounds else "inconclusive")


def test_a_missing_round_is_not_paired(study):
    tables = study(*runs(A, "e2e", [9, 10, 11], rounds=True), *runs(B, "e2e", [9, 10], rounds=True))
    assert (only_pair(tables).change.method, only_pair(tables).runs) == ("Welch", (3, 2))


def test_holm_makes_a_marginal_pair_inconclusive_among_many(study):
    assert significance.holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])
    trials = []
    for depth in range(6):
        after = [110, 114, 118] if depth == 0 else [96, 100, 104]
        trials += runs(A | {"depth": depth}, "ttft", [96, 100, 104]) + runs(B | {"depth": depth}, "ttft", after)
    tables = study(*trials)
    assert only_pair(tables, where={"depth": ["0"]}).verdict == "worse"
    assert compare(tables, A, B).pairs[0].verdict == "inconclusive"


def test_nll_is_paired_chunk_by_chunk(study):
    chunks = [2.0, 6.0, 3.0, 5.0]
    tables = study((A, {"nll": chunks}), (B, {"nll": [2.11, 6.09, 3.1, 5.1]}))
    assert only_pair(tables).change.interval is None  # requests are not known to be the same text
    pair = only_pair(replace(tables, samples=lambda name: tables.samples(name).with_columns(kind=pl.lit("chunk"))))
    assert (pair.verdict, pair.change.relative) == ("worse", pytest.approx(0.025))
    assert pair.change.effect_interval == pytest.approx([math.expm1(0.087), math.expm1(0.113)], abs=1e-4)


@pytest.mark.parametrize("rounds", [False, True])
@pytest.mark.parametrize(("slowdown", "tolerance"), [(1, 0), (1.2, 0.05)])
def test_simulated_false_alarms_and_power(rounds, slowdown, tolerance):
    """Five runs a side of 20 requests, with 3% noise between runs and within. No tolerance hides an alarm."""
    draw, trials = random.Random(5), 1000

    def side(scale):
        levels = [scale * draw.lognormvariate(0, 0.03) for _ in range(5)]
        each = [statistics.median(level * draw.lognormvariate(0, 0.03) for _ in range(20)) for level in levels]
        return Runs(each, rounds=[(str(run),) for run in range(5)] * rounds)

    changes = measure_changes(metric("ttft"), [(side(100), side(100 * slowdown)) for _ in range(trials)])
    found = [significance.verdict(one.effect, one.effect_interval, one.p, tolerance, "lower")[0] for one in changes]
    if slowdown == 1:
        assert (found.count("worse") + found.count("better")) / trials <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / trials)
    else:
        assert found.count("worse") / trials >= 0.95


def test_simulated_gates_from_stored_trials(study):
    """The whole path, with Holm's correction over two metrics. Each cohort is one comparison."""
    draw, trials = random.Random(7), []
    for cohort in range(40):
        for arm, scale in (("a", 100), ("b", 100), ("slow", 120)):
            for run in range(5):
                level = scale * draw.lognormvariate(0, 0.03)
                numbers = {name: [level * draw.lognormvariate(0, 0.03) for _ in range(8)] for name in ("ttft", "e2e")}
                trials.append(({"cohort": cohort, "arm": arm, "round": run}, numbers))
    tables = study(*trials)
    cohorts = [tables.filter(pl.col("condition:cohort") == str(index)) for index in range(40)]
    alike = [compare(one, A, B) for one in cohorts]
    assert sum(bool(one.verdict_counts["worse"] + one.verdict_counts["better"]) for one in alike) <= 2
    assert sum(bool(compare(one, A, {"arm": "slow"}).verdict_counts["worse"]) for one in cohorts) >= 38
    assert [caveats.of_comparison(one) for one in alike] == [[]] * 40


def matched(found):
    return [pair.conditions for pair in found.pairs], [(one.side, one.conditions) for one in found.unmatched]


def test_workloads_match_and_the_rest_is_listed(study):
    sides = [(A, 1), (A, 2), (B, 2), (B, 3)]
    found = compare(study(*((side | {"depth": depth}, {"ttft": 1}) for side, depth in sides)), A, B)
    assert matched(found) == ([{"depth": "2"}], [("baseline", {"depth": "1"}), ("candidate", {"depth": "3"})])


def test_a_setting_with_one_value_a_side_is_listed_but_several_split(study):
    sides = [(A, "x", "f16"), (A, "y", "f16"), (B, "x", "q4"), (B, "z", "q4")]
    found = compare(study(*((side | {"model": m, "quant": q}, {"ttft": 1}) for side, m, q in sides)), A, B)
    assert [(pair.conditions, pair.differences) for pair in found.pairs] == [({"model": "x"}, {"quant": ("f16", "q4")})]
    assert [one.conditions["model"] for one in found.unmatched] == ["y", "z"]


def test_a_baseline_without_a_setting_meets_each_of_its_values(study):
    found = compare(study((A, {"ttft": 1}), *((B | {"K": k}, {"ttft": k}) for k in (2, 4))), A, B)
    assert matched(found) == ([{"K": "2"}, {"K": "4"}], [])


def test_a_models_size_is_one_pair_whatever_the_workloads(study):
    assert (
        only_pair(study(*((side | {"depth": d}, {"model_bytes": 9}) for side in (A, B) for d in (1, 2)))).conditions
        == {}
    )


def test_every_basis_is_compared_with_itself_alone(study):
    tables = study((A, {"nll@x": 2, "nll@y": 3, "nll@p": 1}), (B, {"nll@x": 2, "nll@y": 4, "nll@q": 9}))
    found = compare(tables, A, B)
    assert [(pair.axis.basis, pair.verdict) for pair in found.pairs] == [("x", "equivalent"), ("y", "worse")]
    assert [(one.side, one.axis.basis) for one in found.unmatched] == [("baseline", "p"), ("candidate", "q")]
    assert only_pair(tables, where={"nll.basis": ["y"]}).axis.basis == "y"


def test_what_a_side_lacks_or_did_not_finish_is_unmatched(study):
    tables = study((A, {"ttft": [1, 2], "e2e": 5}), (B, {"ttft": 2}), (B | {"depth": 9}, {}, {"status": "oom"}))
    found = compare(tables, A, B, ["ttft:p99", "e2e"])
    assert not found.pairs
    assert [(one.side, one.reason) for one in found.unmatched] == [
        ("candidate", "its trials cannot give the p99"),
        ("baseline", "the candidate has no such measurement"),
        ("candidate", "out of memory"),
    ]


def test_sides_must_exist_and_be_apart(study):
    tables = study((A | {"model": "m"}, {"ttft": 1}), (B | {"model": "m"}, {"ttft": 1}))
    for side, cause in (({"arm": "c"}, "Its values: a; b"), ({"arn": "b"}, "condition arn"), ({"model": "m"}, "both")):
        with pytest.raises(ViewError, match=cause):
            compare(tables, A, side)


def test_the_host_caches_arms_are_unreplicated_in_each_pass(example):
    found = compare(example("host-cache"), {"arm": "control"}, {"arm": "expanded"}, ["ttft_visible"])
    assert [(pair.conditions["pass"], round(pair.change.after), pair.verdict) for pair in found.pairs] == [
        ("cold", 8954, "unreplicated"),
        ("revisit1", 9219, "unreplicated"),
        ("revisit2", 1532, "unreplicated"),
    ]
    modes, single = caveats.of_comparison(found)
    assert (modes.kind, single.kind) == ("two modes", "single run")
    assert all(name in modes.finding for name in ("expanded · revisit1", "expanded · revisit2", "control · revisit2"))
    assert not any(name in modes.finding for name in ("cold", "control · revisit1"))
