"""The Live page's form for `engines`, without any worker or server."""

import json

import pytest
from visiting import page_text, press, rerun, visit

from inferdeck.live import config, presets
from inferdeck.live.jobs import dashboard_launch, folder
from inferdeck.live.jobs.messages import DeviceList
from inferdeck.pages.widgets.live import machine_choice

VLLM = {"name": "a", "engine": "vllm"}
WITH_ARGUMENTS = VLLM | {"arguments": ["--max-num-seqs", "4"]}


@pytest.fixture(autouse=True)
def installed(monkeypatch, home):
    """Both programs are installed, and a job's process exits at once."""
    monkeypatch.setattr(dashboard_launch, "list_devices", lambda _: DeviceList(devices={"cpu": "Some CPU"}))
    machine_choice.forget_devices()
    monkeypatch.setattr(dashboard_launch, "RUN_COMMAND", ["true"])
    home.mkdir(exist_ok=True)
    config.path().write_text('engines = { vllm.program = "true", "llama.cpp".program = "true" }')


def field(page, label):
    return next(widget for widget in (*page.text_input, *page.selectbox) if widget.label == label)


def can_launch(page):
    return not next(button for button in page.button if button.label == "Launch").disabled


def launched_arms(page):
    press(page, "Launch")
    return folder.list_jobs()[0].spec().arms


@pytest.mark.parametrize(
    "edits", [{"arms": [WITH_ARGUMENTS]}, {"arms": [VLLM | {"program": "false"}]}, {"arms": [[["arguments", ["-v"]]]]}]
)
def test_a_link_cannot_give_arguments_or_a_program(edits):
    page = visit("live", preset="engines", edits=json.dumps(edits))
    assert "do not fit this preset" in page_text(page)
    assert launched_arms(page) == presets.load("engines").arms


def test_a_link_cannot_name_a_spec_file_as_its_preset(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(presets.load("engines", {"arms": [WITH_ARGUMENTS]}).toml())
    assert launched_arms(visit("live", preset=str(path))) == presets.load("quick").arms


@pytest.mark.parametrize("setting", ["model", "quantization"])
def test_an_option_typed_as_a_value_cannot_be_launched(setting):
    page = visit("live", preset="engines", edits=json.dumps({"arms": [VLLM | {setting: "--max-num-seqs=4"}]}))
    assert f"Arm 1: {setting.capitalize()}: " in page_text(page)
    assert not can_launch(page)


def test_editing_a_job_from_a_shell_drops_its_arguments():
    job = folder.create_job(presets.load("engines", {"name": "earlier", "arms": [WITH_ARGUMENTS]}))
    page = visit("live", job=job.name)
    assert "The form drops arguments" in page_text(page)
    [arm] = launched_arms(press(page, "Edit and run again"))
    assert (arm.engine, arm.arguments) == ("vllm", [])


def test_a_new_engine_keeps_neither_the_old_ones_model_nor_its_name():
    gguf = presets.load("engines").arms[1].model
    page = visit("live", preset="engines")
    field(page, "Arm 3: Name").set_value("mine")
    for number, engine in ((1, "llama.cpp"), (2, "vllm"), (3, "vllm"), (4, "vllm")):
        field(rerun(page), f"Arm {number}: Engine").set_value(engine)
    assert "Starts llama.cpp and vllm on this machine" in page_text(rerun(page)).replace("\\", "")
    assert [arm.model_dump(exclude_defaults=True) for arm in launched_arms(page)] == [
        {"name": "llama.cpp", "engine": "llama.cpp", "model": gguf},
        *({"name": name, "engine": "vllm"} for name in ("vllm", "mine", "vllm copy")),
    ]


def test_a_missing_program_is_refused_only_on_this_machine(monkeypatch):
    monkeypatch.setenv("PATH", "")
    config.path().write_text('machines.box.on = "ssh:gpu-1"')
    here, there = (
        visit("live", preset="engines", edits=json.dumps({"arms": [VLLM]}), on=on) for on in ("local", "box")
    )
    assert ("pip install vllm" in page_text(here), can_launch(here)) == (True, False)
    assert ("Starts vllm on box" in page_text(there), can_launch(there)) == (True, True)


@pytest.mark.parametrize(("engine", "is_refused"), [("transformers", True), ("llama.cpp", False)])
def test_only_transformers_needs_a_device_that_torch_has(engine, is_refused):
    edits = {"device": "cuda", "arms": [{"name": "a", "engine": engine}]}
    page = visit("live", preset="engines", edits=json.dumps(edits))
    assert ("has no device named cuda" in page_text(page)) == is_refused != can_launch(page)


def test_an_error_names_a_setting_as_the_form_does():
    page = visit("live", preset="engines", edits=json.dumps({"arms": [VLLM | {"kv_cache_gib": 0}]}))
    assert "Arm 1: KV cache GiB should be greater than 0" in page_text(page)
