"""The pick on the Trade-offs page."""

from visiting import page_text, rerun, visit


def test_limits_show_a_pick_and_are_kept_in_the_url(example):
    app = visit("trade-offs", study="example-diffusion-bench")
    assert "has the lowest" not in page_text(rerun(app))
    app.text_input(key="url:require").set_value("output_throughput>=80000")
    assert "refill · K=8 · p=0.2 · R=4 has the lowest NLL" in page_text(rerun(app))
    assert "The shaded region" in page_text(visit("trade-offs", **app.query_params))
    for line, answer in (
        ("output_throughput>=1e6", "The nearest miss is diffusion · K=2"),
        ("nll<=2; x", "not a limit"),
        ("ttft<1", "No trial measured ttft"),
    ):
        app.text_input(key="url:require").set_value(line)
        assert answer in page_text(rerun(app))
        assert "has the lowest" not in page_text(rerun(app))


def test_a_load_sweep_shows_its_highest_load_goodput_and_cost(study):
    values_by_load = {
        c: {"ttft": [10.0 * c, 12.0 * c], "output_throughput": 100 * c, "request_throughput": c} for c in (1, 4, 16)
    }
    study(*(({"concurrency": c}, values) for c, values in values_by_load.items()))
    assert "From concurrency=1 to 16, Output throughput goes from 100 to 1,600" in page_text(visit("trade-offs"))
    shown = page_text(visit("trade-offs", require="ttft:p99<=100ms", price="3.6", goal="minimize:token_cost"))
    assert "concurrency=4 has the lowest Cost of a million tokens, 2.5," in shown
    assert "The highest load within the limits is concurrency=4" in shown
    assert "Goodput against Concurrency" in shown
    assert "The shaded region" in shown
