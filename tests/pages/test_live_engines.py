"""The Live page's form for `engines`, without any worker or server."""

import json

import pytest
from visiting import page_text, press, visit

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
    assert f"Arm 1: {setting}" in page_text(page)
    assert next(button for button in page.button if button.label == "Launch").disabled


def test_editing_a_job_from_a_shell_drops_its_arguments():
    job = folder.create_job(presets.load("engines", {"name": "earlier", "arms": [WITH_ARGUMENTS]}))
    page = visit("live", job=job.name)
    assert "The form drops arguments" in page_text(page)
    [arm] = launched_arms(press(page, "Edit and run again"))
    assert (arm.engine, arm.arguments) == ("vllm", [])
