from inferdeck.analysis.explain import caveats, summaries
from inferdeck.analysis.points.view import build_view


def test_summaries_claim_nothing_for_a_run_that_was_not_measured(study):
    tables = study(
        ({"arm": "x"}, {"nll": 1, "ram_peak": 1}),
        *(({"arm": a}, {"nll": n, "distinct_2": 1 / n, "ram_peak": n, "ttft": n}) for a, n in (("y", 2), ("z", 3))),
    )
    view = build_view(tables, ["nll", "distinct_2"])
    assert "diversity" not in [caveat.kind for caveat in caveats.of_view(view)]
    view = build_view(tables, ["ram_peak", "ttft"])
    assert "least memory of those that were timed" in summaries.of_memory_saving(view, *view.axes)


def test_real_text_is_not_the_best_run(example):
    view = build_view(example("diffusion-bench"), ["nll", "distinct_2"])
    assert "best NLL, refill · K=12 · p=0.2 · R=4, is less diverse" in caveats.of_view(view)[0].finding


def test_lower_throughput_is_described_as_a_share_of_speed(study):
    tables = study(*(({"arm": a}, {"ram_peak": m, "decode_throughput": t}) for a, m, t in (("a", 1, 5), ("b", 2, 20))))
    view = build_view(tables, ["ram_peak", "decode_throughput"])
    assert "runs at 25% of its speed" in summaries.of_memory_saving(view, *view.axes)
