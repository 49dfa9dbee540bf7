"""The pick, the Compare page and the SQL tab, on the examples and on synthetic trials."""

import re

import pytest
from streamlit.testing.v1 import AppTest
from visiting import settled, visit, words


def test_limits_bring_a_pick_and_stay_in_the_address(example):
    app = visit("trade-offs", study="example-diffusion-bench")
    assert "has the lowest" not in words(settled(app))
    app.text_input(key="address:require").set_value("output_throughput>=80000")
    assert "refill · K=8 · p=0.2 · R=4 has the lowest NLL" in words(settled(app))
    assert "The shaded region" in words(visit("trade-offs", **app.query_params))
    for line, answer in (
        ("output_throughput>=1e6", "The nearest miss is diffusion · K=2"),
        ("nll<=2; x", "not a limit"),
        ("ttft<1", "No trial measured ttft"),
    ):
        app.text_input(key="address:require").set_value(line)
        assert answer in words(settled(app))
        assert "has the lowest" not in words(settled(app))


def test_a_load_sweep_shows_its_highest_load_goodput_and_cost(study):
    numbers = {
        c: {"ttft": [10.0 * c, 12.0 * c], "output_throughput": 100 * c, "request_throughput": c} for c in (1, 4, 16)
    }
    study(*(({"concurrency": c}, mine) for c, mine in numbers.items()))
    assert "From concurrency=1 to 16, Output throughput goes from 100 to 1,600" in words(visit("trade-offs"))
    shown = words(visit("trade-offs", require="ttft:p99<=100ms", price="3.6", goal="minimize:token_cost"))
    assert "concurrency=4 has the lowest Cost of a million tokens, 2.5," in shown
    assert "The highest load within the limits is concurrency=4" in shown
    assert "Goodput against concurrency" in shown
    assert "The shaded region" in shown


def test_compare_opens_on_the_first_two_arms(study):
    study(
        *(
            ({"arm": arm, "round": r}, {"ttft": t + r})
            for r in (1, 2, 3)
            for arm, t in (("z", 100), ("m", 150), ("a", 9))
        )
    )
    app = visit("compare", study="s")
    assert "arm=m against arm=z, at a tolerance of 5%: 1 worse" in words(settled(app))
    app.selectbox(key="address:candidate").select("a")
    assert "1 better" in words(settled(app))
    app.selectbox(key="address:baseline").select("a")
    assert "arm=z against arm=a" in words(settled(app))
    assert not app.warning


@pytest.mark.parametrize(
    ("address", "answer"),
    [
        ({"study": "example-host-cache"}, "arm=expanded against arm=control"),
        ({"study": "example-phone-chat", "metric": "ttft:p99"}, "Too few requests"),
        ({"study": "example-planner-cache"}, "better"),
        ({"study": "example-diffusion-bench"}, "arm="),
        ({"study": "example-host-cache", "also": "example-diffusion-bench", "metric": "nll"}, "nothing was compared"),
    ],
)
def test_compare_on_the_examples(example, address, answer):
    assert answer in words(visit("compare", **address))


def test_compare_says_when_there_is_one_side_only(study):
    assert "The store is empty" in words(visit("compare"))
    study(({}, {"nll": 1}))
    assert "Together with" in words(visit("compare"))


def test_the_sql_tab_runs_only_when_asked(example):
    app = AppTest.from_string(
        "from inferdeck.pages.widgets import sql_console\nsql_console.show()", default_timeout=60
    ).run()
    assert not app.dataframe
    app.button[0].click()
    assert re.search(r"\d\d rows\.", words(settled(app)))
    app.text_area[0].set_value("SELEC 1")
    app.button[0].click().run()
    assert "syntax error" in app.code[1].value
