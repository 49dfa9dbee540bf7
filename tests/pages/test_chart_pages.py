import pytest
from visiting import chart_count, page_text, visit

import inferdeck
from inferdeck.api import defaults
from inferdeck.api.studies import Catalog

CHART_PAGES = ["trade-offs", "memory", "latency", "quality"]


@pytest.mark.parametrize("page", ["overview", *CHART_PAGES, "data"])
def test_an_empty_store_says_what_to_do(page):
    assert "The store is empty" in page_text(visit(page))


@pytest.mark.parametrize(
    ("page", "url", "answer", "count"),
    [
        ("overview", {}, "it runs from F16", 1),
        ("trade-offs", {"study": "example-diffusion-bench"}, "14 of 46 points are on the frontier", 1),
        ("trade-offs", {"study": "example-diffusion-bench"}, "is less diverse", 1),
        ("quality", {"study": "example-diffusion-bench"}, "Distinct-2 of 0.4162", 3),
        ("quality", {"study": "example-diffusion-bench"}, "refill has the better NLL in 16 of 20 pairs", 3),
        ("memory", {"study": "example-planner-cache"}, "needs 103.5 MiB against 294.3 MiB", 3),
        (
            "memory",
            {"study": "example-phone-chat", "where.model": "qwen3-1.7b"},
            "385.9, then 1,778, then 385.7 MiB",
            2,
        ),
        ("memory", {"study": "example-phone-chat", "against": "repetition"}, "Repeats disagree widely", 2),
        ("latency", {"study": "example-host-cache"}, "median is 5,353 ms but the nearest-rank p50 is 1,753 ms", 3),
    ],
)
def test_pages_open_on_an_answer(example, page, url, answer, count):
    app = visit(page, **url)
    assert answer in page_text(app)
    assert chart_count(app) == count


@pytest.mark.parametrize("page", CHART_PAGES)
def test_every_metric_of_every_format_draws_or_explains(fixtures, page):
    inferdeck.Store().ingest(sorted(fixtures.glob("*.txt")), "fixtures")
    tables = Catalog().load(["fixtures"])
    offered = {"memory": defaults.memory_metrics, "latency": defaults.time_metrics, "quality": defaults.quality_metrics}
    for name in offered.get(page, list)(tables.trials_by_metric):
        app = visit(page, **{"y" if page == "trade-offs" else "metric": name})
        assert chart_count(app) or app.info, name


@pytest.mark.parametrize("page", ["overview", *CHART_PAGES])
@pytest.mark.parametrize(
    "trials",
    [
        [({}, {"ttft": 0, "nll": 0, "ram_peak": 0})],
        [({}, {"ttft": [5], "nll": 1e24, "vram_increment": -4})],
        [({"depth": 1}, {"ttft": 1, "nll": 1, "ram_peak": 1}, {"status": "oom"})],
        [({"depth": d}, {"ttft:p99": d, "nll": d, "ram_peak": d}) for d in (1, 2)]
        + [({"depth": "auto"}, {"ram_peak": 3})],
        [({"Source": s}, {"ttft": [1, 2], "nll": 1, "ram_peak": 1}, {"labels": {"Turn": [1, 2]}}) for s in "ab"],
    ],
    ids=["zeros", "extremes", "only failures", "mixed depths", "built-in column names"],
)
def test_edge_case_studies_draw_or_explain(study, page, trials):
    study(*trials)
    app = visit(page)
    assert chart_count(app) or app.info


def test_step_time_is_broken_down_for_each_phase(fixtures):
    inferdeck.Store().ingest(fixtures / "atlas.txt")
    shown = page_text(visit("latency"))
    assert "Where a decode step's time goes" in shown
    assert "Where a prefill step's time goes" in shown


@pytest.mark.parametrize(
    ("page", "other", "values"),
    [
        ("memory", "example-planner-cache", {"tensor_increment": 5}),
        ("latency", "example-host-cache", {"ttft": [5, 6]}),
        ("quality", "example-diffusion-bench", {"nll@another judge": 5}),
        ("trade-offs", "example-diffusion-bench", {"nll@another judge": 5, "output_throughput": 9}),
    ],
)
def test_another_metric_or_basis_gets_a_panel_of_its_own(example, study, page, other, values):
    study(({"arm": "a"}, values))
    assert page_text(visit(page, study="s", also=other)).count("so it has axes of its own") == 1
    assert "so it has axes of its own" not in page_text(visit(page, study="s", also=other, **{"where.study": "s"}))


def test_refill_is_paired_only_with_a_matching_run_and_generated_text_is_shown(study):
    plain, labels = {"arm": "diffusion", "K": 8}, {"prompt_text": ["Light", None], "generated_text": ["is *odd*", None]}
    study(
        (plain | {"temperature": 0.7}, {"nll": [1, 1], "model_calls": 8}),
        (plain | {"temperature": 1}, {"nll": [3, 3], "model_calls": 8}, {"labels": labels}),
        *(({"arm": "refill", "K": 4, "R": r, "temperature": 1}, {"nll": [2, 2], "model_calls": 4 + r}) for r in (4, 5)),
    )
    app = visit("quality")
    assert "better NLL mean in 1 of 1 pair. Left out: 1 run with no plain one" in page_text(app)
    assert app.table[0].value["Text"].to_list() == [r"is \*odd\*"]


def test_an_empty_view_names_what_is_missing_and_links_to_studies_that_have_it(example):
    app = visit("quality", study="example-planner-cache")
    assert "did not measure quality" in page_text(app)
    assert len(app.main.get("page_link")) == 5


def test_names_are_not_markdown(study):
    study(*(({"model": f"![x](x{i}.png)"}, {"ttft": i}) for i in (1, 2)))
    app = visit("latency")
    assert "![x](x1.png)" in page_text(app)
    assert not any("![x]" in element.value for element in (*app.markdown, *app.caption))
