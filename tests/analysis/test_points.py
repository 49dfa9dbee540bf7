import pytest

from inferdeck.analysis import defaults
from inferdeck.analysis.explain import summaries, trace
from inferdeck.analysis.optimize.frontier import tradeoff
from inferdeck.analysis.points import breakdown, distribution
from inferdeck.analysis.points.view import build_view
from inferdeck.ingest import pipeline
from inferdeck.schemas.errors import ViewError
from inferdeck.store import reads


def figures(view):
    return {p.name: tuple(p[axis] if axis in p.figures else None for axis in view.axes) for p in view.points}


def test_replicates_are_repeats_summed_up_by_their_median(study):
    tables = study(*(({"model": "a", "seed": seed}, {"ttft": value}) for seed, value in enumerate([10, 90, 20])))
    [point] = (view := build_view(tables, ["ttft"])).points
    figure = point.figures[view.axes[0]]
    assert (figure.value, figure.low, figure.high, figure.trials) == (20, 10, 90, 3)


def test_one_tools_quality_joins_anothers_speed(study):
    tables = study(
        *(({"quant": q, "concurrency": c}, {"ttft": t * c}) for q, t in (("q4", 10), ("q8", 20)) for c in (1, 8)),
        ({"quant": "q4"}, {"nll": 3}),
        ({"quant": "q8"}, {"nll": 2}),
        ({"quant": "q2"}, {"nll": 9}),
    )
    assert figures(build_view(tables, ["ttft", "nll"])) == {
        "q2": (None, 9),
        "q4 · concurrency=1": (10, 3),
        "q8 · concurrency=1": (20, 2),
        "q4 · concurrency=8": (80, 3),
        "q8 · concurrency=8": (160, 2),
    }


def test_a_trial_lacking_what_its_metrics_others_state_stands_alone(study):
    tables = study(({"quant": "q4"}, {"nll": 3}), ({"quant": "q8"}, {"nll": 2}), ({}, {"nll": 7}))
    assert sorted(figures(build_view(tables, ["nll"])).values()) == [(2,), (3,), (7,)]


def test_a_baseline_that_is_silent_on_a_setting_stays_apart_from_its_variant(study):
    view = build_view(study(({"model": "m"}, {"ttft": 100}), ({"model": "m", "draft": True}, {"ttft": 50})), ["ttft"])
    assert figures(view) == {"draft=true": (50,), "m": (100,)}


def test_pooling_with_another_file_that_is_silent_on_a_setting_is_noted(fixtures):
    for name, added in (("a", {}), ("b", {"threads": "8"})):
        list(pipeline.ingest([pipeline.Incoming("s", name, (fixtures / "own.txt").read_bytes)], added))
    view = build_view(reads.tables(["s"]), ["nll"])
    assert len(view.points) == 2
    assert view.notes[0].startswith("Trials that state threads are pooled")


@pytest.mark.parametrize("by", [None, ["arm"]])
def test_systems_under_different_workloads_are_named_and_never_ranked(study, by):
    tables = study(*(({"arm": a, "depth": n}, {"ttft": n, "ram_peak": n}) for a, n in (("a", 1), ("b", 9))))
    view = build_view(tables, ["ttft", "ram_peak"], by=by)
    found = tradeoff(view, *view.axes)
    assert {point.conditions["arm"] for point in found.frontier} == {"a", "b"}
    assert "none competes" in summaries.frontier(found)


def test_a_third_metric_does_not_change_the_frontier(study):
    runs = [({"arm": arm}, {"ttft": n, "ram_peak": n}) for arm, n in (("a", 1), ("b", 2))]
    view = build_view(study(*runs, ({"arm": "b", "dataset": "wiki"}, {"nll": 1})), ["ttft", "ram_peak", "nll"])
    assert [point.name for point in tradeoff(view, *view.axes[:2]).frontier] == ["a"]


def test_findings_claim_nothing_for_a_run_that_was_not_measured(study):
    tables = study(
        ({"arm": "x"}, {"nll": 1, "ram_peak": 1}),
        *(({"arm": a}, {"nll": n, "distinct_2": 1 / n, "ram_peak": n, "ttft": n}) for a, n in (("y", 2), ("z", 3))),
    )
    view = build_view(tables, ["nll", "distinct_2"])
    assert summaries.diversity(tables, view.points, *view.axes) is None
    view = build_view(tables, ["ram_peak", "ttft"])
    assert "least memory of those that were timed" in summaries.saving(view, *view.axes)


def test_real_text_is_not_the_best_run(example):
    view = build_view(example("diffusion-bench"), ["nll", "distinct_2"])
    assert "best NLL, refill · K=12 · p=0.2 · R=4, is less diverse" in summaries.diversity(
        view.tables, view.points, *view.axes
    )


def test_a_basis_that_empties_the_chart_is_named_as_the_cause(example):
    view = build_view(example(), ["ram_peak", "ttft_visible"])
    with pytest.raises(ViewError, match="whole container"):
        tradeoff(view, *view.axes)


def test_strangers_are_not_joined_but_an_anonymous_trial_is(study):
    tables = study(({"model": "a"}, {"ttft": 1}), ({"arm": "b"}, {"nll": 2}), ({}, {"ram_peak": 3}))
    view = build_view(tables, ["ttft", "nll"])
    with pytest.raises(ViewError, match="conditions do not match"):
        tradeoff(view, *view.axes)
    assert figures(build_view(tables, ["ttft", "ram_peak"])) == {"a": (1, 3)}


def test_another_experiment_that_names_no_model_lends_nothing(example, study):
    study(({"model": "mine", "arm": "diffusion", "K": 2}, {"tensor_peak": 5, "nll@my judge": 4}))
    view = build_view(reads.tables(["s", "example-diffusion-bench"]), ["tensor_peak", "nll"])
    assert [pair for pair in figures(view).values() if pair[0]] == [(5, None)]


def test_a_figure_lent_to_several_systems_is_noted(study):
    tables = study(({"model": "a"}, {"ttft": 1}), ({"model": "b"}, {"ttft": 2}), ({}, {"nll": 3}))
    assert "NLL do not state model" in build_view(tables, ["ttft", "nll"]).notes[0]


def test_names_are_unique_when_their_words_repeat(study):
    tables = study(
        *((dict(zip(("model", "quant", "arm"), name, strict=True)), {"nll": 1}) for name in ("xyy", "xyx", "zzz"))
    )
    assert len(figures(build_view(tables, ["nll"]))) == 3


def test_a_samples_label_outranks_its_trials_condition(study):
    tables = study(
        ({"reuse": "hit"}, {"ttft": [900, 900, 10, 20]}, {"labels": {"reuse": ["miss", "miss", "hit", None]}})
    )
    assert list(figures(build_view(tables, ["ttft"], {"reuse": ["hit"]})).values()) == [(15,)]


def test_a_row_of_percentiles_rests_on_one_set_of_trials(study):
    view = build_view(study(({}, {"ttft": [1, 2, 3]}), ({}, {"ttft:median": 100})), ["ttft"])
    assert distribution.percentiles(view.points, view.axes[0], ("Median", "Max")).rows() == [(0, 51, None)]


def test_names_are_unique(study):
    tables = study(*(({key: value}, {"nll": 1}) for key in ("left", "right") for value in "xy"))
    assert len(figures(build_view(tables, ["nll"]))) == 4


def test_a_filter_leaves_alone_a_metric_that_never_states_the_key(study):
    tables = study(*(({"model": "a", "depth": d}, {"ttft": d}) for d in (1, 2)), ({"model": "a"}, {"nll": 3}))
    view = build_view(tables, ["ttft", "nll"], {"depth": ["2"]})
    assert figures(view) == {"a": (2, 3)}
    assert "leaves NLL alone" in view.notes[0]


def test_two_bases_never_share_an_axis(study):
    tables = study(({"quant": "a"}, {"nll@wiki": 1, "nll@code": 5}), ({"quant": "b"}, {"nll@wiki": 2}))
    view = build_view(tables, ["nll"])
    assert (figures(view), view.axes[0].bases) == ({"a": (1,), "b": (2,)}, ("wiki", "code"))
    assert figures(build_view(tables, ["nll"], {"nll.basis": ["code"]})) == {"a": (5,)}


def test_two_units_of_an_unregistered_metric_never_share_an_axis():
    trial = '{"measurements": [{"metric": "energy", "value": %d, "unit": "%s"}]}'
    content = '{"format": "inferdeck.result/1", "trials": [%s, %s]}' % (trial % (5, "J"), trial % (7, "Wh"))  # noqa: UP031
    list(pipeline.ingest([pipeline.Incoming("s", "f", content.encode)], {}))
    view = build_view(reads.tables(["s"]), ["energy"])
    assert (view.axes[0].show(view.points[0][view.axes[0]]), len(view.axes[0].bases)) == ("5 J", 2)


def test_by_pools_the_rest_and_says_so(study):
    tables = study(*(({"model": m, "depth": d}, {"ttft": d}) for m in "ab" for d in (10, 20)))
    view = build_view(tables, ["ttft"], by=["model"])
    assert (figures(view), view.notes) == ({"a": (15,), "b": (15,)}, ["Pooled over depth."])


def test_samples_are_pooled_only_if_every_repeat_has_them(study):
    tables = study(
        ({"arm": "pooled"}, {"ttft": [1, 2, 3]}),
        ({"arm": "pooled"}, {"ttft": [100]}),
        ({"arm": "mixed"}, {"ttft": [1, 2, 3]}),
        ({"arm": "mixed"}, {"ttft:median": 100}),
    )
    view = build_view(tables, ["ttft"])
    assert figures(view) == {"mixed": (51,), "pooled": (2.5,)}
    assert "not a pooled one" in view.notes[0]


@pytest.mark.parametrize(
    ("numbers", "stat"),
    [
        ([{"ttft": 1}], "value"),
        ([{"ttft:median": 1, "ttft:mean": 2}], "median"),
        ([{"ttft": 1}, {"ttft:mean": 2}], "mean"),
        ([{"ttft:p99": 1}], "p99"),
        ([{"accuracy": [1, 1, 0]}], "mean"),
    ],
)
def test_default_stat(study, numbers, stat):
    tables = study(*(({}, one) for one in numbers))
    assert build_view(tables, list(tables.trials_by_metric)).axes[0].stat == stat


def test_a_single_value_gives_no_percentile(study):
    view = build_view(study(({"arm": "a"}, {"ttft": 1}), ({"arm": "b"}, {"ttft": [1, 2]})), ["ttft:p99"])
    assert figures(view) == {"b": (1.99,)}
    assert "cannot give its p99" in view.notes[0]


def test_after_a_filter_on_labels_only_samples_count(study):
    tables = study(
        ({}, {"ttft": [1, 9], "ttft:median": 5}, {"labels": {"reuse": ["hit", "miss"]}}), ({}, {"ttft:median": 70})
    )
    assert list(figures(build_view(tables, ["ttft"], {"reuse": ["hit"]})).values()) == [(1,)]


def test_failures_are_listed_and_never_counted(study):
    tables = study(
        ({"model": "a", "depth": 1}, {"ram_peak": 5}), ({"model": "a", "depth": 9}, {"ram_peak": 1}, {"status": "oom"})
    )
    view = build_view(tables, ["ram_peak"])
    assert figures(view) == {"a": (5,)}
    assert [(failure.name, failure.status) for failure in view.failures()] == [("depth=9", "oom")]
    assert not build_view(tables, ["ram_peak"], {"depth": ["1"]}).failures()


def test_prefill_and_decode_stay_apart_even_when_asked_to_pool(fixtures):
    list(pipeline.ingest(pipeline.find([fixtures / "atlas.txt"]), {}))
    tables = reads.tables(["atlas"])
    view = build_view(tables, ["step_time"], {"mode": ["eager"]}, by=[])
    assert figures(view) == {"decode": (90,), "prefill": (2000,)}
    both = build_view(tables, ["step_time", "cache_hit_rate"])  # the rate is of decode steps, and graph mode is apart
    assert [figures(both)[point.name] for point in both.having(*both.axes)] == [(90, 465 / 480)]
    decode, _ = breakdown.steps(tables, {}, [], "eager mode")
    assert decode.stacks.to_dicts() == [
        {"Attention": 20, "Engram": 2, "Routing": 4, "Expert fetch": 40, "Expert compute": 14, "Other": 10}
    ]


def test_a_frontier_follows_direction_and_stays_within_a_workload(study):
    rows = [("a", 1, 10, 5), ("b", 1, 9, 6), ("a", 8, 2, 9), ("b", 8, 3, 9)]
    tables = study(*(({"arm": a, "depth": d}, {"output_throughput": x, "ttft": y, "watts": 1}) for a, d, x, y in rows))
    view = build_view(tables, ["output_throughput", "ttft"])
    assert {point.name for point in tradeoff(view, *view.axes).frontier} == {"a · depth=1", "b · depth=8"}
    view = build_view(tables, ["watts", "ttft"])
    assert not tradeoff(view, *view.axes).frontier


def test_a_saving_in_throughput_is_not_called_longer(study):
    tables = study(*(({"arm": a}, {"ram_peak": m, "decode_throughput": t}) for a, m, t in (("a", 1, 5), ("b", 2, 20))))
    view = build_view(tables, ["ram_peak", "decode_throughput"])
    assert "runs at 25% of its speed" in summaries.saving(view, *view.axes)


def test_a_trace_gives_file_pointer_raw_value_and_conversion(fixtures):
    list(pipeline.ingest(pipeline.find([fixtures / "planner.txt"]), {}))
    view = build_view(reads.tables(["planner"]), ["e2e", "vram_increment"])
    rows = trace.numbers(view.points[:1]).select("File", "Pointer", "Raw value", "Conversion", "Shown").rows()
    assert rows == [
        ("planner.txt", "/results/0/runtime_seconds", "0.25 s", "× 1,000 to ms", "250 ms"),
        (
            "planner.txt",
            "/results/0/incremental_peak_allocated_bytes",
            "104857600 bytes",
            "÷ 1,048,576 to MiB",
            "100 MiB",
        ),
    ]


def test_a_samples_raw_value_keeps_every_digit(study):
    view = build_view(study(({}, {"ttft": [436.73079204559326, 7]})), ["ttft"])
    assert trace.numbers(view.points)["Raw value"].to_list() == ["436.73079204559326 ms", "7 ms"]


def test_the_default_pair_is_one_that_shares_configurations(example):
    assert defaults.pair(example()) == ("output_throughput", "nll")
    assert defaults.pair(example("planner-cache")) == ("vram_increment", "e2e")


@pytest.mark.parametrize(
    ("key", "more", "pair"),
    [
        ("cache_slots", {}, ("tensor_peak", "decode_throughput")),
        ("K", {"model_calls": 2}, ("decode_throughput", "nll")),
    ],
)
def test_the_default_pair_suits_the_experiment(study, key, more, pair):
    numbers = ("tensor_peak", "model_bytes", "ttft", "decode_throughput", *["nll"] * bool(more))
    assert defaults.pair(study(*(({key: i}, dict.fromkeys(numbers, i) | more) for i in (1, 2)))) == pair


def test_the_default_view_shows_what_the_arms_changed(example, study):
    tables = example("quantization")
    assert (*defaults.pair(tables), defaults.third(tables, "tensor_peak", "nll")) == ("tensor_peak", "nll", "ttft")
    lossless = study(*(({"arm": i}, {"tensor_increment": i, "e2e": i, "nll": 4 + i / 1e7}) for i in (1, 2)))
    assert defaults.pair(lossless) == ("tensor_increment", "e2e")
