"""The pick on the Trade-offs page."""

import pytest
from visiting import chart_count, page_text, press, rerun, visit


def limit_widgets(app, kind, label):
    return [widget for widget in getattr(app, kind) if widget.label == label]


def test_a_limit_is_a_metric_a_value_and_the_unit_of_its_axis(example):
    app = visit("trade-offs", study="example-qwen-quants")
    assert "has the lowest" not in page_text(app)
    limit_widgets(app, "text_input", "Value")[0].set_value("2200")
    assert "IQ4_XS has the lowest NLL" in page_text(rerun(app))
    limit_widgets(app, "selectbox", "Metric")[1].select("decode_throughput")
    limit_widgets(rerun(app), "text_input", "Value")[1].set_value("310")
    assert "IQ3_S has the lowest NLL" in page_text(rerun(app))
    assert app.query_params["require"] == "vram_increment<=2200MiB; decode_throughput>=310tokens/s"

    reloaded = visit("trade-offs", **app.query_params)
    assert page_text(reloaded) == page_text(app)
    assert [widget.value for widget in limit_widgets(reloaded, "selectbox", "Unit")][:2] == ["MiB", "tokens/s"]
    assert press(reloaded, "Remove").query_params["require"] == "decode_throughput>=310tokens/s"


def test_a_value_is_not_carried_over_to_a_metric_with_other_units(example):
    app = visit("trade-offs", study="example-qwen-quants", require="vram_increment<=2GiB")
    limit_widgets(app, "selectbox", "Metric")[0].select("model_bytes")
    assert rerun(app).query_params["require"] == "model_bytes<=2GiB"
    limit_widgets(app, "selectbox", "Metric")[0].select("nll")
    assert "require" not in rerun(app).query_params


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("output_throughput>=1e6", "The nearest miss is diffusion · K=2"),
        ("nll<=2; x", "not a limit"),
        ("ttft<1", "No trial measured ttft"),
    ],
)
def test_a_linked_limit_that_gives_no_winner_says_why_and_can_be_removed(example, line, answer):
    app = visit("trade-offs", study="example-diffusion-bench", require=line)
    assert answer in page_text(app)
    assert "has the lowest" not in page_text(app)
    assert sum(not button.disabled for button in limit_widgets(app, "button", "Remove")) == len(line.split(";"))


def test_a_limited_metric_takes_the_axis_of_its_own_family(example):
    app = visit("trade-offs", study="example-qwen-quants", require="perplexity_change<=2%")
    assert "Perplexity change against VRAM increment" in page_text(app)
    assert limit_widgets(app, "text_input", "Value")[0].value == "2"


def test_an_older_link_to_a_point_still_traces_it(example):
    app = visit("trade-offs", study="example-planner-cache", point="kv_only · prompt_len=256")
    assert app.selectbox(key="url:point").value == "kv_only · prompt length 256"
    assert not app.warning


def test_a_chosen_basis_that_a_filter_excludes_is_not_swapped(study):
    study(*(({"arm": arm}, {f"nll@{basis}": 2, "ram_peak": 5}) for arm, basis in zip("abc", "xxy", strict=True)))
    app = visit("trade-offs", **{"nll.basis": "y", "where.arm": "a"})
    assert "No trial within the filters measured NLL on the basis 'y'" in page_text(app)
    assert not chart_count(app)
    assert chart_count(visit("trade-offs", **{"where.arm": "c"}))


def test_a_load_sweep_shows_its_highest_load_goodput_and_cost(study):
    values_by_load = {
        c: {"ttft": [10.0 * c, 12.0 * c], "output_throughput": 100 * c, "request_throughput": c} for c in (1, 4, 16)
    }
    study(*(({"concurrency": c}, values) for c, values in values_by_load.items()))
    assert "From concurrency 1 to 16, Output throughput goes from 100 to 1,600" in page_text(visit("trade-offs"))
    shown = page_text(visit("trade-offs", require="ttft:p99<=100ms", price="3.6", goal="minimize:token_cost"))
    assert "concurrency 4 has the lowest Cost of a million tokens, 2.5," in shown
    assert "The highest load within the limits is concurrency 4" in shown
    assert "Goodput against Concurrency" in shown
    assert "The shaded region" in shown
