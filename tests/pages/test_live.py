"""The Live page, without any worker."""

import json

import pytest
from visiting import chart_count, page_text, press, rerun, visit

from inferdeck.api.studies import Catalog
from inferdeck.live import presets
from inferdeck.live.jobs import dashboard_launch, folder, runner
from inferdeck.pages.server import access

RESULT = {
    "format": "inferdeck.result/1",
    "trials": [
        {"conditions": {"arm": arm}, "measurements": [{"metric": name, "value": value} for name in ("nll", "ttft")]}
        for arm, value in (("a", 1), ("b", 2))
    ],
}


@pytest.fixture(autouse=True)
def launched(monkeypatch):
    specs = []
    monkeypatch.setattr(dashboard_launch, "list_devices", lambda: {"cpu": "Some CPU"})
    monkeypatch.setattr(dashboard_launch, "start", lambda spec: specs.append(spec) or folder.create_job(spec))
    return specs


@pytest.mark.parametrize("name", presets.names())
def test_an_unedited_form_launches_its_preset(launched, name):
    page = visit("live", preset=name)
    assert page.code[0].value.strip() == presets.load(name).toml().strip()
    assert "edits" not in page.query_params
    assert "Starting." in press(page, "Launch").get("progress")[0].proto.text.replace("\\", "")
    assert [spec.model_dump() for spec in launched] == [presets.load(name).model_dump()]


def test_edits_survive_a_reload():
    page = visit("live")
    assert "Runs on **Some CPU**" in page_text(page)
    page.text_input[0].set_value("my/model")
    rerun(page).number_input[0].set_value(7)
    reloaded = visit("live", **rerun(page).query_params)
    assert 'model = "my/model"' in reloaded.code[0].value
    assert reloaded.code[0].value == page.code[0].value != visit("live").code[0].value


def test_a_wrong_edit_names_its_cause_and_cannot_be_launched():
    page = visit("live", edits=json.dumps({"arms": [{"name": "a", "kv_cache": "window"}]}))
    assert "Arm 1: a window cache needs" in page_text(page)
    assert next(button for button in page.button if button.label == "Launch").disabled


@pytest.mark.parametrize("edits", ["[", "[]", '{"rounds": "x"}', '{"experiment": "chat"}', '{"arms": [{"z": 1}]}'])
def test_a_url_with_unusable_edits_shows_a_warning(edits):
    assert "do not fit this preset" in page_text(visit("live", edits=edits))


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(runner, "has_live_extra", lambda: False)
    assert 'pip install ".[live]"' in page_text(visit("live"))


def test_an_interrupted_job_shows_its_points_and_can_be_stored(monkeypatch):
    job = folder.create_job(presets.load("quick"))
    job.result_file.write_text(json.dumps(RESULT))
    job.record(folder.Event("running", "", done=2, cells=18))
    page = visit("live", job=job.name)
    assert ("Interrupted" in page_text(page), chart_count(page)) == (True, 1)
    press(page, "Add its trials as a study")
    assert Catalog().studies().select("study", "trials").rows() == [(job.name, 2)]


def test_only_a_writable_dashboard_launches_or_cancels(monkeypatch):
    job = folder.create_job(presets.load("quick"))
    press(visit("live", job=job.name), "Cancel")
    assert job.cancelled
    monkeypatch.setattr(access, "read_only_flag", True)
    buttons = [button.label for query in ({}, {"job": job.name}) for button in visit("live", **query).button]
    assert not {"Launch", "Cancel"} & set(buttons)


def test_each_example_offers_the_preset_that_repeats_it(example):
    links = [link.proto for link in visit("overview").get("page_link") if link.proto.label == "Run this here"]
    offered = {link.query_string.removeprefix("preset=") for link in links}
    assert offered == {"quantization", "diffusion", "prefix-cache", "chat", "planner-cache"}
    assert set(presets.PRESET_FOR_EXAMPLE.values()) <= set(presets.names())
