from visiting import page_text, press, visit

from inferdeck.api.studies import Catalog


def test_removal_waits_for_confirmation(example):
    app = press(visit("data"), "Remove all examples")
    assert "6 files and 109 trials" in page_text(app)
    assert Catalog().studies().height == 5
