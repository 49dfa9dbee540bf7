"""The table of prices in the sidebar."""

from visiting import chart_count, page_text, rerun, visit


def test_a_cost_asks_for_a_price_and_the_price_is_remembered(study):
    study(*(({"variant": name}, {"total_throughput": 1000, "ttft": 5}) for name in ("l4_x_2", "a10_x_1")))
    app = visit("trade-offs", study="s", x="ttft", y="total_token_cost")
    assert "needs a price" in page_text(app)
    app.text_input(key="price of l4").input("1.8")
    assert chart_count(rerun(app)) == 1
    assert app.query_params["price"] == "l4=1.8"
    app.query_params = {"x": "ttft", "y": "total_token_cost"}  # as the navigation bar leaves it
    assert "l4 at 1.8" in page_text(rerun(app))


def test_a_price_that_cannot_be_used_has_a_warning_and_the_others_count(study):
    study(({"device": "L4", "gpus": 1}, {"total_throughput": 1000, "ttft": 5}))
    shown = page_text(visit("trade-offs", study="s", x="ttft", y="total_token_cost", price="H100=2;l4=1;free"))
    assert all(part in shown for part in ("No hardware is named H100", "'free' is not a price", "L4 at 1"))
