from inferdeck.api import reports
from inferdeck.api.questions.frontier import frontier
from inferdeck.api.questions.pick import parse_limits, pick
from inferdeck.api.studies import Catalog
from inferdeck.charts.reports.report import FORMATS, Report, Section


def test_a_report_has_exactly_the_answers_that_it_is_given_and_their_files(example):
    tables = example("qwen-quants")
    best = pick(tables, "nll", "minimize", parse_limits("model_bytes<=2GiB"), {})
    shown = frontier(tables, "model_bytes", "nll", {})
    report = reports.view_report(Catalog(), best, shown)
    assert report.title == "Qwen2.5 3B in 16 quantizations"
    assert [(section.summary, bool(section.chart)) for section in report.sections] == [
        (best.summary, False),
        (shown.summary, True),
        ("", False),
    ]
    assert sorted(report.sections[-1].table["File"]) == ["llama-bench.json", "llama-perplexity.json"]


def test_markdown_opens_on_the_answer_and_folds_the_rest(example):
    tables = example("qwen-quants")
    answer = frontier(tables, "vram_increment", "nll", {})
    opening, *folded = FORMATS["md"].write(reports.view_report(Catalog(), answer)).decode().split("<details>")
    assert "11 of 16 points are on the frontier" in opening
    assert "**Caveat:**" in opening
    assert opening.count("\n| ") == 12  # a header, its rule, and ten rows
    assert [part.split("</summary>")[0] for part in folded] == ["<summary>All 16 rows, and notes", "<summary>Sources"]
    assert folded[0].count("\n| ") == 18


def test_a_folded_heading_stays_text():
    report = Report("r", [Section("first"), Section("</summary><img src=x> @all a_b")])
    assert "<summary>&lt;/summary&gt;&lt;img src=x&gt; @\u200ball a_b</summary>" in FORMATS["md"].write(report).decode()
