"""The Compare page."""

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
    assert "arm=m against arm=z, at a tolerance of 5%: 1 worse" in page_text(rerun(app))
    app.selectbox(key="url:candidate").select("a")
    assert "1 better" in page_text(rerun(app))
    app.selectbox(key="url:baseline").select("a")
    assert "arm=z against arm=a" in page_text(rerun(app))
    assert not app.warning


@pytest.mark.parametrize(
    ("url", "answer"),
    [
        ({"study": "example-host-cache"}, "arm=expanded against arm=control"),
        ({"study": "example-phone-chat", "metric": "ttft:p99"}, "Too few requests"),
        ({"study": "example-planner-cache"}, "better"),
        ({"study": "example-diffusion-bench"}, "arm="),
        ({"study": "example-host-cache", "also": "example-diffusion-bench", "metric": "nll"}, "nothing was compared"),
    ],
)
def test_compare_on_the_examples(example, url, answer):
    assert answer in page_text(visit("compare", **url))


def test_compare_says_when_there_is_one_side_only(study):
    assert "The store is empty" in page_text(visit("compare"))
    study(({}, {"nll": 1}))
    assert "Together with" in page_text(visit("compare"))
