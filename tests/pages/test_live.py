"""The Live page, without any worker."""

import json

import pytest
from visiting import chart_count, page_text, press, rerun, visit

from inferdeck.api.studies import Catalog
from inferdeck.live import presets
from inferdeck.live.jobs import dashboard_launch, folder
from inferdeck.live.jobs.executors import local
from inferdeck.live.jobs.messages import DeviceList
from inferdeck.pages.server import access
from inferdeck.pages.widgets.live import machine_choice
from inferdeck.schemas.specs.base import SpecError
from inferdeck.schemas.specs.parser import validate

WITH_CUDA = {"cuda:0": "Some GPU", "cpu": "Some CPU"}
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
    monkeypatch.setattr(dashboard_launch, "list_devices", lambda _: DeviceList(devices={"cpu": "Some CPU"}))
    machine_choice.forget_devices()
    monkeypatch.setattr(dashboard_launch, "start", lambda spec, on: specs.append(spec) or folder.create_job(spec, on))
    return specs


def field(page, label):
    return next(widget for widget in (*page.text_input, *page.selectbox, *page.checkbox) if widget.label == label)


@pytest.mark.parametrize("name", presets.names())
def test_an_unedited_form_launches_its_preset(launched, name, monkeypatch):
    monkeypatch.setattr(dashboard_launch, "list_devices", lambda _: DeviceList(devices=WITH_CUDA))
    page = visit("live", preset=name)
    assert page.code[0].value.strip() == presets.load(name).toml().strip()
    assert "edits" not in page.query_params
    assert "Starting." in press(page, "Launch").get("progress")[0].proto.text.replace("\\", "")
    assert [spec.model_dump() for spec in launched] == [presets.load(name).model_dump()]


def test_edits_survive_a_reload():
    page = visit("live")
    assert "Runs on Some CPU" in page_text(page)
    field(page, "Model").set_value("my/model")
    field(rerun(page), "Rounds").set_value("7")
    reloaded = visit("live", **rerun(page).query_params)
    assert 'model = "my/model"' in reloaded.code[0].value
    assert reloaded.code[0].value == page.code[0].value != visit("live").code[0].value


def test_launch_takes_every_kind_of_edit_that_arrives_with_the_click(launched):
    page = press(visit("live"), "Add workload")
    field(page, "Workload 4: Prompt length").set_value("8")
    next(button for button in page.button if button.help == "Remove arm 1").click()
    rerun(page)
    edits = {"Arm 1: KV cache type": "static", "Arm 1: Compile": True, "Workload 4: Prompt length": " 9 ", "Seed": "5"}
    for label, value in (edits | {"Workload 4: Output length": ""}).items():
        field(page, label).set_value(value)
    press(page, "Launch")
    [spec] = launched
    assert [(arm.name, arm.kv_cache, arm.compile) for arm in spec.arms[:1]] == [("recompute", "static", True)]
    assert (spec.seed, spec.workloads[3].prompt_len, spec.workloads[3].output_len) == (5, 9, 16)


def test_a_wrong_edit_that_arrives_with_the_click_launches_nothing(launched):
    page = visit("live")
    field(page, "Rounds").set_value("2.5")
    assert "Rounds should be a whole number, not “2.5”." in page_text(press(page, "Launch"))
    assert (launched, field(press(page, "Discard edits"), "Rounds").value) == ([], "3")


@pytest.mark.parametrize("has_cuda", [True, False])
def test_presets_that_need_cuda_come_first_only_where_there_is_cuda(monkeypatch, tmp_path, has_cuda):
    quick = presets.load("quick")
    (tmp_path / "quick.toml").write_text(quick.toml())
    (tmp_path / "large.toml").write_text(quick.model_copy(update={"device": "cuda"}).toml())
    monkeypatch.setattr(presets, "FOLDER", tmp_path)
    if has_cuda:
        monkeypatch.setattr(dashboard_launch, "list_devices", lambda _: DeviceList(devices=WITH_CUDA))
    preset = field(visit("live"), "Preset")
    assert preset.options == (["large", "quick"] if has_cuda else ["quick", "large (needs CUDA)"])
    assert preset.value == preset.options[0]
    assert ("has no device named cuda" in page_text(visit("live", preset="large"))) != has_cuda
    assert field(visit("live", edits='{"rounds": 1}'), "Preset").value == "quick"


def test_a_job_from_a_shell_can_be_edited_and_run_again(launched):
    rows = {"arms": [{"name": "x", "temperature": 0.25, "K": 3}], "workloads": [{"output_len": 5}]}
    job = folder.create_job(validate({"experiment": "diffusion", "name": "mine", "text": "a.txt"} | rows))
    press(press(visit("live", job=job.name), "Edit and run again"), "Launch")
    assert launched == [job.spec()]


def test_editing_a_job_never_carries_its_api_key_into_the_form(launched):
    arms = [{"name": "x", "url": "http://127.0.0.1:9/v1", "api_key_env": "KEY"}]
    job = folder.create_job(presets.load("endpoint", {"arms": arms}))
    page = visit("live", job=job.name)
    assert "The form drops api_key_env" in page_text(page)
    press(press(page, "Edit and run again"), "Launch")
    assert launched[0].arms[0].api_key_env is None


def test_a_wrong_edit_names_its_cause_and_cannot_be_launched():
    page = visit("live", edits=json.dumps({"arms": [{"name": "a", "kv_cache": "window"}]}))
    assert "Arm 1: a window cache needs" in page_text(page)
    assert next(button for button in page.button if button.label == "Launch").disabled


@pytest.mark.parametrize("edits", ["[", "[]", '{"rounds": []}', '{"experiment": "chat"}', '{"arms": [{"z": 1}]}'])
def test_a_url_with_unusable_edits_shows_a_warning(edits):
    assert "do not fit this preset" in page_text(visit("live", edits=edits))


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(local, "has_live_extra", lambda: False)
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
    assert offered == {"quantization", "diffusion", "prefix-cache", "chat", "planner-cache", "engines"}
    assert set(presets.PRESET_FOR_EXAMPLE.values()) <= set(presets.names())


@pytest.fixture
def box(home):
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text('[machines.box]\non = "ssh:gpu-1"')


def test_a_named_machine_shows_its_devices_and_stays_chosen_through_edits(box, monkeypatch):
    lists = {"local": {"cpu": "Some CPU"}, "box": WITH_CUDA}
    monkeypatch.setattr(dashboard_launch, "list_devices", lambda machine: DeviceList(devices=lists[machine.name]))
    page = visit("live")
    assert field(page, "Machine").options == ["This machine", "box"]
    field(page, "Machine").set_value("box")
    field(rerun(page), "Preset").set_value("kv-cache")
    field(rerun(page), "Rounds").set_value("7")
    assert "Runs on Some GPU, on box" in page_text(rerun(page))
    press(page, "Launch")
    [job] = folder.list_jobs()
    assert (job.machine().address, job.spec().rounds) == ("gpu-1", 7)


@pytest.mark.parametrize("has_machines", [True, False])
def test_a_link_cannot_name_a_host(has_machines, request):
    if has_machines:
        request.getfixturevalue("box")
    page = visit("live", on="ssh:elsewhere")
    assert "which is not available here" in page_text(page)
    press(page, "Launch")
    assert folder.list_jobs()[0].machine().kind == "local"


def test_a_machine_that_cannot_be_reached_cannot_be_launched_on(box, monkeypatch):
    def refuse(machine):
        raise SpecError("Cannot connect to box")

    monkeypatch.setattr(dashboard_launch, "list_devices", refuse)
    page = visit("live", on="box")
    assert "Cannot connect to box" in page_text(page)
    assert next(button for button in page.button if button.label == "Launch").disabled
