"""The form of "Find the best configuration", without any worker."""

import pytest
from visiting import page_text, press, visit

from inferdeck.live.jobs import dashboard_launch, folder
from inferdeck.live.jobs.messages import DeviceList
from inferdeck.pages.server import access
from inferdeck.pages.widgets.live import machine_choice


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    monkeypatch.setattr(dashboard_launch, "list_devices", lambda _: DeviceList(devices={"cuda:0": "GPU"}))
    monkeypatch.setattr(dashboard_launch, "RUN_COMMAND", ["true"])
    machine_choice.forget_devices()


def test_start_launches_what_is_on_screen_and_the_job_fills_the_form_again():
    page = visit("live", tune="1", model="m", quality="2", memory="8", batch_size="1, 8", budget="90s")
    assert "30 candidates" in page_text(page)
    command = page.code[0].value
    page = press(page, "Start")
    [job] = folder.list_jobs()
    assert (job.tune().limits, job.tune().budget) == (["perplexity_change<=2%", "vram_process<=8GiB"], 90)
    assert "No candidate has finished yet" in page_text(page)
    assert press(page, "Edit and run again").code[0].value == command


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ({"model": ""}, "Name a model."),
        ({"prompt_len": "1k"}, "Prompt length: “1k” is not a whole number."),
        ({"batch_size": "0"}, "Batch sizes: It should be greater than or equal to 1."),
        ({"budget": "soon"}, "Time budget: 'soon' is not a time"),
        ({"memory": "much"}, "is not a limit"),
        ({"engine": "vllm"}, "This machine lacks vllm."),
    ],
)
def test_a_bad_form_says_why_and_starts_nothing(url, message):
    assert message in page_text(press(visit("live", **{"tune": "1", "model": "m"} | url), "Start"))
    assert folder.list_jobs() == []


def test_a_link_can_name_neither_a_host_nor_a_spec():
    page = visit("live", tune="1", model="mine.toml", on="ssh:elsewhere")
    assert "not available here" in page_text(page)
    press(page, "Start")
    [job] = folder.list_jobs()
    assert (job.machine().kind, job.spec().model) == ("local", "mine.toml")


def test_a_read_only_dashboard_has_no_form(monkeypatch):
    monkeypatch.setattr(access, "read_only_flag", True)
    assert "Start" not in [button.label for button in visit("live", tune="1", model="m").button]
