import pytest
from visiting import page_text, press, rerun, visit

import inferdeck
from inferdeck.api.studies import Catalog
from inferdeck.ingest.files import InputFile
from inferdeck.schemas.records import Options


def test_removal_waits_for_confirmation(example):
    app = press(visit("data"), "Remove all examples")
    assert "11 files and 232 trials" in page_text(app)
    assert Catalog().studies().height == 8


def add(study, *names):
    files = [InputFile(study, name, f"model,ttft_ms\nm,{n}\n".encode) for n, name in enumerate(names, 1)]
    list(Catalog().ingest(files, Options()))


def test_an_example_that_a_users_file_has_joined_is_removed_with_the_others(example):
    add("example-host-cache", "own.csv")
    assert "11 files and 232 trials" in page_text(press(visit("data"), "Remove all examples"))
    Catalog().remove(Catalog().example_sources())
    assert Catalog().studies().select("study", "sources").rows() == [("example-host-cache", 1)]


def test_a_study_renamed_elsewhere_is_not_swapped_for_another():
    add("mine", "a.csv")
    add("unrelated", "b.csv")
    app = visit("data", study="mine")
    Catalog().rename_study("mine", "renamed")
    press(app, "Set conditions")
    assert "no study named mine" in page_text(app)
    assert "Save" not in [button.label for button in app.button]
    app.selectbox[0].select("renamed")
    assert "a.csv" in page_text(rerun(app))


@pytest.mark.parametrize(
    ("button", "key", "values"),
    [("Use this pattern", "device", ["h100", "l40s"]), ("All 2 files are repeats", "variant", ["h100 and repeats"])],
)
def test_a_proposal_is_settled_in_one_click_and_can_be_withdrawn(button, key, values):
    def stored():
        return inferdeck.query(f"SELECT DISTINCT conditions['{key}'] FROM results ORDER BY 1").to_series().to_list()

    add("s", "h100.csv", "l40s.csv")
    app = press(visit("data"), button)
    assert (stored(), "would give" in page_text(app)) == (values, False)
    press(app, "Withdraw")
    assert (stored(), "would give" in page_text(app)) == ([None], True)
