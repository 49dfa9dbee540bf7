"""All trials here are synthetic, but for the quant study's, which are not in the repository."""

import json
from pathlib import Path

import pytest

from inferdeck.analysis.explain import decisions
from inferdeck.analysis.optimize.constraints import parse_limit, parse_tolerance, split_limits
from inferdeck.analysis.optimize.derived_metrics import with_cost, with_goodput
from inferdeck.analysis.optimize.load_curves import curves
from inferdeck.analysis.optimize.pick import pick
from inferdeck.analysis.points.view import build_view
from inferdeck.schemas.errors import UsageError
from inferdeck.store import reads

MIB = 2**20
QUANT_STUDY = Path(__file__).parents[3] / "shared" / "corpus" / "quant-study"


def limits(line):
    return list(map(parse_limit, split_limits(line)))


@pytest.mark.parametrize(
    ("text", "metric", "bound"),
    [
        ("vram_increment<=8GiB", "vram_increment", 8 * 2**30),
        ("vram_increment ≤ 2,200 mib", "vram_increment", 2200 * MIB),
        ("model_bytes<8GB", "model_bytes", 8e9),
        ("ttft:p99.9<=0.3s", "ttft:p99.9", 300),
        ("decode_throughput>=3e2", "decode_throughput", 300),
        ("decode_throughput>=300 tok/s", "decode_throughput", 300),
        ("error_rate<1%", "error_rate", 0.01),
        ("my_score>-2", "my_score", -2),
    ],
)
def test_limits_are_read_in_human_units(text, metric, bound):
    assert [(one.metric, one.bound) for one in limits(text)] == [(metric, pytest.approx(bound))]


@pytest.mark.parametrize(
    "text", ["ttft", "ttft=3", "ttft<=", "<=3", "ttft<=3GiB", "ttft<=1,5", "ttft<=1e999", "x<=3ms"]
)
def test_a_bad_limit_is_refused(text):
    with pytest.raises(UsageError):
        parse_limit(text)


def test_a_value_on_the_limit():
    assert [one.allows(1100) for one in limits("e2e<=1.1s, e2e>=1.1s; e2e<1.1s")] == [True, True, False]


def test_tolerances():
    assert list(map(parse_tolerance, ["5%", "0.05", "0", "150%"])) == [0.05, 0.05, 0, 1.5]
    for text in ("5", "-1%", "nan", ""):
        with pytest.raises(UsageError):
            parse_tolerance(text)


@pytest.fixture
def quants(study):
    """A tool for each metric, as in a quantisation study."""
    rows = {"F16": (2.0, 6000, 130), "Q4": (2.05, 2300, 310), "IQ4": (2.06, 2100, 320), "IQ3": (2.2, 1700, 350)}
    trials = [({"quant": "Q5"}, {"nll": 2.01}), ({"quant": "Q8"}, {}, {"status": "oom"})]
    for quant, (nll, vram, rate) in rows.items():
        trials += [({"quant": quant}, {"nll": nll}), ({"quant": quant}, {"vram_increment": vram * MIB})]
        trials.append(({"quant": quant, "output_len": 128}, {"decode_throughput": rate}))
    return study(*trials)


def test_every_candidate_has_a_verdict_and_a_reason(quants):
    found = pick(quants, "nll", "minimize", limits("vram_increment<=2200MiB; decode_throughput>=300"))
    assert [(one.name, one.verdict, len(one.reasons)) for one in found.candidates] == [
        ("IQ4", "passes", 0),
        ("IQ3", "passes", 1),
        ("Q4", "fails", 1),
        ("F16", "fails", 2),
        ("Q8", "fails", 1),
        ("Q5", "not measured", 2),
    ]
    assert decisions.of_pick(found)[1:3] == [
        "Headroom: 100 MiB (4.5%) of VRAM increment; 20 tokens/s (6.7%) of Decode throughput.",
        "The runner-up is IQ3, at 2.2 nats/token.",
    ]
    assert found.candidates[2].reasons == ["2,300 MiB breaks vram_increment<=2200MiB by 4.5%."]


@pytest.mark.skipif(not QUANT_STUDY.is_dir(), reason="the quant study is not in the repository")
def test_the_quant_studys_best_within_2200_mib_and_300_tokens_a_second(cli):
    cli("ingest", QUANT_STUDY, "--name-pattern", "{model}-{_}-{quant}", "--map", "delta_mib=vram_increment:MiB")
    question = ("--minimize", "nll", "--require", "vram_increment<=2200MiB", "--require", "decode_throughput>=300")
    code, out, _ = cli("pick", "--study", "quant-study", "--where", "model=qwen2.5-3b-instruct", *question, "--json")
    answer = json.loads(out)
    assert (code, answer["winner"]["conditions"], len(answer["candidates"])) == (0, {"quant": "IQ4_XS"}, 16)


def test_the_nearest_miss_is_the_one_whose_worst_limit_is_least_broken(quants):
    found = pick(quants, "decode_throughput", "maximize", limits("vram_increment<=2GiB; nll<=2.05"))
    assert (found.winner, found.nearest_miss.name) == (None, "IQ4")


def test_a_tie_goes_to_the_most_headroom(study):
    tables = study(*(({"arm": arm}, {"nll": 2, "ttft": ttft}) for arm, ttft in (("a", 9), ("b", 5))))
    assert pick(tables, "nll", "minimize", limits("ttft<=10")).winner.name == "b"


def test_the_highest_load_within_the_limits(study):
    sweeps = {"a": {1: 10, 4: 20, 16: 900, "unlimited": 2000}, "b": {1: 10, "unlimited": 50}, "c": {1: 500, 4: 600}}
    tables = study(*(({"engine": e, "concurrency": c}, {"ttft": t}) for e in sweeps for c, t in sweeps[e].items()))
    assert list(decisions.of_loads(pick(tables, "ttft", "minimize", limits("ttft<=100ms")))) == [
        "The highest load within the limits for a is concurrency=4; the next measured is 16.",
        "The highest load within the limits for b is concurrency=unlimited; no higher one has results.",
        "No measured concurrency for c is known to be within the limits.",
    ]


def test_two_sweeps_in_one_study_are_two_curves(study):
    loads = [(1, "unlimited"), (2, "unlimited"), ("unlimited", 5), ("unlimited", 10), ("unlimited", 20)]
    view = build_view(study(*(({"concurrency": c, "request_rate": r}, {"ttft": 1}) for c, r in loads)), ["ttft"])
    assert [(curve.key, len(curve.points)) for curve in curves(view.points)] == [
        ("request_rate", 3),
        ("concurrency", 2),
    ]


def figure(tables, name):
    view = build_view(tables, [name])
    return view.points[0][view.axes[0]]


@pytest.mark.parametrize(
    ("line", "good"),
    [("ttft<=1s", 4), ("ttft:p99<=250ms", 2), ("ttft<=350ms; tpot<=15ms", 2), ("ttft<=150ms; ttft:p99<=350ms", 3)],
)
def test_goodput_follows_the_limits_and_errors_are_misses(study, line, good):
    """Five requests in two seconds. The third failed, and the first reply had one token."""
    requests = {"ttft": [100, 200, None, 300, 400], "tpot": [None, 10, None, 20, 10], "error_rate": [0, 0, 1, 0, 0]}
    tables = with_goodput(study(({}, requests | {"request_throughput": 2, "goodput": 77})), limits(line))
    assert (figure(tables, "goodput"), figure(tables, "slo_attainment")) == pytest.approx((good / 2, good / 5))


@pytest.mark.parametrize("ttft", [[None, None, 100, 100], [100, 100, None, None]])
def test_a_request_with_no_figure_is_a_miss_wherever_it_stands(study, ttft):
    assert figure(with_goodput(study(({}, {"ttft": ttft})), limits("ttft<=1s")), "slo_attainment") == 0.5


def test_another_trials_rows_are_no_misses(cli, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps([{"id": i, "model": "ab"[i % 2], "ttft_ms": 5} for i in range(6)]))
    cli("ingest", tmp_path / "s.json")
    assert figure(with_goodput(reads.tables(["s"]), limits("ttft<=1s")), "slo_attainment") == 1


def test_no_goodput_where_a_limit_cannot_be_checked(study):
    tables = study(({}, {"ttft": [100, 200], "e2e": 900, "request_throughput": 2}))
    assert "goodput" not in with_goodput(tables, limits("ttft<=1s; e2e<=1s")).trials_by_metric


def test_cost_is_a_metric_like_any_other(study):
    tables = study(
        ({"device": "small"}, {"output_throughput": 1000}),
        ({"device": "big", "hourly_price": 7.2}, {"output_throughput": 1500}),
        ({"device": "odd", "hourly_price": "$4"}, {"output_throughput": 9000}),
    )
    found = pick(with_cost(tables, 3.6), "token_cost", "minimize")
    assert [(point.name, point[found.goal]) for point in found.passing] == [("small", 1), ("big", pytest.approx(4 / 3))]
