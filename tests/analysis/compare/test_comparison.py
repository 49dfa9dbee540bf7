"""Matching and verdicts. All trials are synthetic, except those of the example studies."""

import math
import random
import statistics
from dataclasses import replace

import polars as pl
import pytest
from scipy import stats

from inferdeck.analysis.compare import significance
from inferdeck.analysis.compare.change import measure_changes
from inferdeck.analysis.compare.comparison import compare
from inferdeck.analysis.explain import caveats
from inferdeck.schemas.errors import ViewError
from inferdeck.schemas.tables import SOURCE, STUDY

A, B = {"arm": "a"}, {"arm": "b"}


def runs(side, name, values, *, rounds=False):
    return [(side | {"round" if rounds else "run": index}, {name: value}) for index, value in enumerate(values)]


def only_pair(tables, *metrics, **options):
    [pair] = compare(tables, A, B, metrics, **options).pairs
    return pair


@pytest.mark.parametrize(
    ("name", "before", "after", "verdict"),
    [
        ("ttft", [100, 101, 99], [120, 121, 119], "worse"),
        ("ttft", [120, 121, 119], [100, 101, 99], "better"),
        ("decode_throughput", [100, 101, 99], [120, 121, 119], "better"),
        ("ttft", [100, 100.1, 99.9], [102, 102.1, 101.9], "equivalent"),  # significant, but small
        ("ttft", [100, 130, 80], [120, 150, 90], "inconclusive"),  # large, but not significant
        ("ttft", [100, 110, 90], [100, 110, 90], "inconclusive"),  # equal means, but too noisy to be equivalent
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
        ("error_rate", [0, 0, 0], [0, 0, 0.01], "worse"),
        ("error_rate", [0.01, 0.03, 0.02], [0.02, 0.04, 0.02], "inconclusive"),  # within the baseline's own spread
        ("error_rate", [0, 0], [0, 0], "equivalent"),
        ("output_tokens", [10, 10], [20, 20], "inconclusive"),
    ],
)
def test_verdicts(study, name, before, after, verdict):
    assert only_pair(study(*runs(A, name, before), *runs(B, name, after)), name).verdict == verdict


@pytest.mark.parametrize(
    ("stated", "other_metrics"), [({"engine": "transformers"}, {}), ({}, {"vram_peak_allocated": 900})]
)
def test_a_vram_increment_counted_by_torch_is_exact(study, stated, other_metrics):
    tables = study(
        (A | stated, {"vram_increment": 100} | other_metrics), (B | stated, {"vram_increment": 200} | other_metrics)
    )
    assert only_pair(tables, "vram_increment").verdict == "worse"


@pytest.mark.parametrize("rounds", [False, True])
def test_intervals_agree_with_scipy(study, rounds):
    before, after = [100, 140, 80, 120], [111, 153, 89, 131]
    pairs = compare(study(*runs(A, "e2e", before, rounds=rounds), *runs(B, "e2e", after, rounds=rounds)), A, B).pairs
    logs = [list(map(math.log, side)) for side in (after, before)]
    expected = stats.ttest_rel(*logs) if rounds else stats.ttest_ind(*logs, equal_var=False)
    assert pairs[0].change.interval == pytest.approx(list(map(math.expm1, expected.confidence_interval())))
    assert pairs.frame["p"].item() == pytest.approx(expected.pvalue)
    assert pairs[0].change.relative == pytest.approx(stats.gmean(after) / stats.gmean(before) - 1)
    assert pairs[0].verdict == ("worse" if rounds else "inconclusive")


def test_sides_with_different_rounds_are_not_paired(study):
    tables = study(*runs(A, "e2e", [9, 10, 11], rounds=True), *runs(B, "e2e", [9, 10], rounds=True))
    assert (only_pair(tables).change.method, only_pair(tables).runs) == ("Welch", (3, 2))


def test_holm_makes_a_marginal_pair_inconclusive_among_many(study):
    adjusted = pl.DataFrame({"p": [0.01, None, 0.04, 0.03]}).select(significance.holm(pl.col("p")))
    assert adjusted["p"].to_list() == pytest.approx([0.03, None, 0.06, 0.06])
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
def test_simulated_false_alarms_and_power(study, rounds, slowdown, tolerance):
    """Five runs of 20 requests a side, with 3% noise between and within runs. False alarms use a tolerance of 0."""
    rng, comparisons = random.Random(5), 1000

    def side(scale):
        levels = [scale * rng.lognormvariate(0, 0.03) for _ in range(5)]
        return [statistics.median(level * rng.lognormvariate(0, 0.03) for _ in range(20)) for level in levels]

    rows = [
        (pair, 2 * pair + is_after, is_after, run, str(run) if rounds else None, median)
        for pair in range(comparisons)
        for is_after, scale in ((False, 100), (True, 100 * slowdown))
        for run, median in enumerate(side(scale))
    ]
    rows = pl.DataFrame(rows, ["pair", "point", "is_after", "repeat", "round", "each"], orient="row")
    rows = rows.with_columns(pl.col("repeat").cast(pl.UInt32), exact=False, **dict.fromkeys((STUDY, SOURCE), 0))
    changes = measure_changes(only_pair(study((A, {"ttft": 1}), (B, {"ttft": 1}))).axis, rows)
    assert changes["method"].to_list() == ["paired by round" if rounds else "Welch"] * comparisons
    interval = pl.col("effect_low"), pl.col("effect_high")  # each pair is judged alone, with no correction for the rest
    judged = significance.judge(pl.col("effect"), interval, pl.col("p"), tolerance, pl.lit("lower"))
    verdicts = changes.select(judged.struct["verdict"]).to_series().to_list()
    if slowdown == 1:
        assert (verdicts.count("worse") + verdicts.count("better")) / comparisons <= 0.05 + 2 * math.sqrt(
            0.05 * 0.95 / comparisons
        )
    else:
        assert verdicts.count("worse") / comparisons >= 0.95


def test_simulated_gates_from_stored_trials(study):
    """The whole path, with Holm's correction over two metrics. Each cohort is one comparison."""
    rng, trials = random.Random(7), []
    for cohort in range(40):
        for arm, scale in (("a", 100), ("b", 100), ("slow", 120)):
            for run in range(5):
                level = scale * rng.lognormvariate(0, 0.03)
                samples = {name: [level * rng.lognormvariate(0, 0.03) for _ in range(8)] for name in ("ttft", "tpot")}
                trials.append(({"cohort": cohort, "arm": arm, "round": run}, samples))
    tables = study(*trials)
    cohorts = [tables.filter(pl.col("condition:cohort") == str(index)) for index in range(40)]
    unchanged = [compare(cohort, A, B) for cohort in cohorts]
    assert (
        sum(bool(comparison.verdict_counts["worse"] + comparison.verdict_counts["better"]) for comparison in unchanged)
        <= 2
    )
    assert sum(bool(compare(cohort, A, {"arm": "slow"}).verdict_counts["worse"]) for cohort in cohorts) >= 38
    assert [caveats.of_comparison(comparison) for comparison in unchanged] == [[]] * 40


def matched(comparison):
    return [pair.conditions for pair in comparison.pairs], [
        (entry.side, entry.conditions) for entry in comparison.unmatched
    ]


def test_workloads_match_and_the_rest_is_listed(study):
    sides = [(A, 1), (A, 2), (B, 2), (B, 3)]
    comparison = compare(study(*((side | {"depth": depth}, {"ttft": 1}) for side, depth in sides)), A, B)
    assert matched(comparison) == ([{"depth": "2"}], [("baseline", {"depth": "1"}), ("candidate", {"depth": "3"})])


def test_a_setting_splits_pairs_only_if_a_side_has_several_values(study):
    sides = [(A, "x", "f16"), (A, "y", "f16"), (B, "x", "q4"), (B, "z", "q4")]
    comparison = compare(study(*((side | {"model": m, "quant": q}, {"ttft": 1}) for side, m, q in sides)), A, B)
    assert [(pair.conditions, pair.differences) for pair in comparison.pairs] == [
        ({"model": "x"}, {"quant": ("f16", "q4")})
    ]
    assert [entry.conditions["model"] for entry in comparison.unmatched] == ["y", "z"]


def test_a_baseline_without_a_setting_is_paired_with_each_of_its_values(study):
    comparison = compare(study((A, {"ttft": 1}), *((B | {"K": k}, {"ttft": k}) for k in (2, 4))), A, B)
    assert matched(comparison) == ([{"K": "2"}, {"K": "4"}], [])


def test_model_size_gives_one_pair_across_workloads(study):
    tables = study(*((side | {"depth": d}, {"model_bytes": 9}) for side in (A, B) for d in (1, 2)))
    assert only_pair(tables).conditions == {}


def test_values_are_compared_only_on_the_same_basis(study):
    tables = study((A, {"nll@x": 2, "nll@y": 3, "nll@p": 1}), (B, {"nll@x": 2, "nll@y": 4, "nll@q": 9}))
    comparison = compare(tables, A, B)
    assert [(pair.axis.basis, pair.verdict) for pair in comparison.pairs] == [("x", "equivalent"), ("y", "worse")]
    assert [(entry.side, entry.axis.basis) for entry in comparison.unmatched] == [("baseline", "p"), ("candidate", "q")]
    assert only_pair(tables, where={"nll.basis": ["y"]}).axis.basis == "y"


def test_missing_values_and_failed_runs_are_unmatched(study):
    tables = study((A, {"ttft": [1, 2], "e2e": 5}), (B, {"ttft": 2}), (B | {"depth": 9}, {}, {"status": "oom"}))
    comparison = compare(tables, A, B, ["ttft:p99", "e2e"])
    assert not comparison.pairs
    assert [(entry.side, entry.reason) for entry in comparison.unmatched] == [
        ("candidate", "its trials cannot give the p99"),
        ("baseline", "the candidate has no such measurement"),
        ("candidate", "out of memory"),
    ]


def test_sides_must_exist_and_not_overlap(study):
    tables = study((A | {"model": "m"}, {"ttft": 1}), (B | {"model": "m"}, {"ttft": 1}))
    for side, cause in (({"arm": "c"}, "Its values: a; b"), ({"arn": "b"}, "condition arn"), ({"model": "m"}, "both")):
        with pytest.raises(ViewError, match=cause):
            compare(tables, A, side)


def test_the_host_cache_example_is_unreplicated_in_each_pass(example):
    comparison = compare(example("host-cache"), {"arm": "control"}, {"arm": "expanded"}, ["ttft_visible"])
    assert [(pair.conditions["pass"], round(pair.change.after), pair.verdict) for pair in comparison.pairs] == [
        ("cold", 8954, "unreplicated"),
        ("revisit1", 9219, "unreplicated"),
        ("revisit2", 1532, "unreplicated"),
    ]
    modes, single = caveats.of_comparison(comparison)
    assert (modes.kind, single.kind) == ("two modes", "single run")
    assert all(name in modes.finding for name in ("expanded · revisit1", "expanded · revisit2", "control · revisit2"))
    assert not any(name in modes.finding for name in ("cold", "control · revisit1"))
