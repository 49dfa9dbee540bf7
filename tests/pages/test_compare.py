"""The Compare page."""

import re

import pytest
from visiting import page_text, rerun, visit


def test_compare_opens_on_the_first_two_arms(study):
    study(
        *(
            ({"arm": arm, "round": r}, {"ttft": t + r})
            for r in (1, 2, 3)
            for arm, t in (("z", 100), ("m", 150), ("a", 9))
        )
    )
    app = visit("compare", study="s")
    assert re.search("m against (arm=)?z, at a tolerance of 5%: 1 worse", page_text(rerun(app)))
    app.selectbox(key="url:candidate").select("a")
    assert "1 better" in page_text(rerun(app))
    app.selectbox(key="url:baseline").select("a")
    assert re.search("z against (arm=)?a,", page_text(rerun(app)))
    assert not app.warning


@pytest.mark.parametrize(
    ("url", "answer"),
    [
        ({"study": "example-host-cache"}, "control, at a tolerance"),
        ({"study": "example-phone-chat", "metric": "ttft:p99"}, "Too few requests"),
        ({"study": "example-planner-cache"}, "better"),
        ({"study": "example-diffusion-bench"}, "at a tolerance"),
        ({"study": "example-host-cache", "also": "example-diffusion-bench", "metric": "nll"}, "nothing was compared"),
    ],
)
def test_compare_on_the_examples(example, url, answer):
    assert answer in page_text(visit("compare", **url))


def test_a_tolerance_of_zero_counts_and_a_wrong_one_is_reported(study):
    study(({"arm": "a"}, {"model_bytes": 1000}), ({"arm": "b"}, {"model_bytes": 1001}))
    app = visit("compare")
    app.text_input(key="url:tolerance").set_value("0")
    assert "at a tolerance of 0%: 1 worse" in page_text(rerun(app))
    assert "so -1 is not used" in page_text(visit("compare", tolerance="-1"))


def test_compare_says_when_there_is_one_side_only(study):
    assert "The store is empty" in page_text(visit("compare"))
    study(({}, {"nll": 1}))
    assert "Together with" in page_text(visit("compare"))
