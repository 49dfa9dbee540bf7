"""The Live page, used without ever pressing Enter, and a real run launched from it."""

import json
import sys
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
import ssh_server
from playwright.sync_api import expect

from inferdeck.live.jobs import folder

NO_TORCH = "import sys; sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'torch' and 1 / 0); "
NO_WORKERS = (
    "from inferdeck.live.jobs import dashboard_launch, folder; dashboard_launch.start = folder.create_job; "
    "dashboard_launch.list_devices = lambda _: dashboard_launch.DeviceList(devices={'cpu': 'Some CPU'}); "
)


@pytest.fixture
def slow_server(page):
    """Within `with slow_server():`, the server gets the browser's messages, but its answers are held back."""
    held = None

    def connect(browser_side):
        def on_message(message):
            browser_side.send(message) if held is None else held.append((browser_side, message))

        browser_side.connect_to_server().on_message(on_message)

    @contextmanager
    def holding():
        nonlocal held
        held = []
        yield
        while held:
            browser_side, message = held.pop(0)
            browser_side.send(message)
        held = None

    page.route_web_socket("**/_stcore/stream", connect)
    return holding


def field(page, label):
    return page.get_by_role("textbox", name=label, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name)


def test_what_is_on_screen_runs_once_and_can_be_edited_again(page, server, slow_server):
    with server(before=NO_WORKERS) as url:
        page.goto(f"{url}/live?preset=endpoint")
        field(page, "Workload 1: Prompt length").fill("1k")
        reason = page.get_by_text("Workload 1: Prompt length should be a whole number, not “1k”.")
        expect(reason).to_be_in_viewport()
        expect(button(page, "Launch")).to_be_disabled()
        expect(field(page, "Workload 1: Prompt length")).to_have_value("1k")
        field(page, "Workload 1: Prompt length").fill("1000")
        expect(button(page, "Launch")).to_be_enabled()
        button(page, "Add arm").click()
        field(page, "Arm 2: Name").fill("second")
        expect(page.get_by_text('name = "second"')).to_be_attached()

        page.get_by_role("link", name="Upload").click()
        expect(page.get_by_test_id("stFileUploader").first).to_be_visible()
        page.idle()
        page.get_by_role("link", name="Live").click()
        expect(field(page, "Arm 2: Name")).to_have_value("second")
        page.idle()

        with slow_server():  # so that every click carries a URL that lacks the latest edits
            field(page, "Rounds").fill("7")
            field(page, "Arm 2: URL").click()
            page.wait_for_timeout(300)
            field(page, "Arm 2: URL").fill("http://127.0.0.1:9/v1")
            button(page, "Launch").dblclick()
            page.wait_for_timeout(700)
            button(page, "Launch").click()
            page.wait_for_timeout(500)
        expect(button(page, "Cancel")).to_be_visible()
        [job] = folder.list_jobs()
        spec = job.spec()
        assert (spec.rounds, spec.arms[1].url, spec.workloads[0].prompt_len) == (7, "http://127.0.0.1:9/v1", 1000)

        job.record(folder.Event("refused", "second did not list its models."))
        expect(page.get_by_text("second did not list its models.")).to_be_visible()
        page.idle()
        button(page, "Edit and run again").click()
        expect(field(page, "Arm 2: URL")).to_have_value("http://127.0.0.1:9/v1")
        page.idle()
        field(page, "Rounds").fill("2")
        expect(page.get_by_text("2 rounds × 2 arms")).to_be_attached()
        page.go_back()
        expect(page.get_by_text("7 rounds × 2 arms")).to_be_attached()
        page.idle()
        button(page, "Launch").click()
        expect(button(page, "Cancel")).to_be_visible()
        again, _ = folder.list_jobs()
        assert again.spec() == spec

        again.record(folder.Event("done", "Up to 90% of a trial's requests failed.", partial=3))
        expect(page.get_by_text("Done, 3 partial")).to_be_visible()
        expect(page.get_by_test_id("stAlertContentWarning")).to_contain_text("90%")


def test_a_run_on_a_tiny_model_continues_after_a_reload_and_charts_memory_ttft_and_nll(page, server, tiny):
    points = page.locator(".mark-symbol.role-mark path[aria-label*='memory'][aria-label*='TTFT'][aria-label*='NLL']")
    with server(before=NO_TORCH) as url:
        page.goto(f"{url}/live?preset=quick")
        expect(page.get_by_text("Runs on")).to_be_visible()
        page.idle()
        field(page, "Model").fill(tiny())
        field(page, "Device").fill("cpu")
        field(page, "Rounds").fill("1")
        button(page, "Launch").click()
        try:
            expect(button(page, "Cancel")).to_be_visible()
            page.reload()
            expect(page.get_by_text("Finished. Kept 9 trials.", exact=True)).to_be_visible(timeout=300_000)
        finally:
            for job in folder.list_jobs():
                job.cancel()
        expect(points).to_have_count(9)
        page.get_by_role("link", name="Open in Trade-offs").click()
        expect(page.get_by_text("Trace a point")).to_be_visible()
        expect(points).to_have_count(9)


def test_a_run_is_launched_on_a_named_machine(page, server, tiny, home, tmp_path):
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(f'[machines.big-box]\non = "ssh:box"\npython = "{sys.executable}"')
    with ssh_server.serving(tmp_path / "ssh") as host, server(before=NO_TORCH, PATH=host.client_path) as url:
        edits = {"model": tiny(), "rounds": 1, "arms": [{"name": "a"}], "workloads": [{"prompt_len": 8}]}
        page.goto(f"{url}/live?{urlencode({'preset': 'quick', 'edits': json.dumps(edits)})}")
        expect(page.get_by_text("Runs on")).to_be_visible()
        page.idle()
        page.get_by_role("combobox", name="Machine").click()
        page.get_by_role("option", name="big-box").click()
        expect(page.get_by_text("big-box has: ")).to_contain_text("(CPU)")
        page.idle()
        button(page, "Launch").click()
        try:
            expect(page.get_by_text("Finished. Kept 1 trial.", exact=True)).to_be_visible(timeout=300_000)
        finally:
            for job in folder.list_jobs():
                job.cancel()
        expect(page.get_by_role("heading", name="on big-box")).to_be_visible()
        assert host.logins() == 2  # for its devices, and for the job


@pytest.mark.slow
def test_a_models_name_leads_to_a_recommendation(page, server, tiny):
    points = page.locator(".mark-symbol.role-mark path[aria-label*='Perplexity change']")
    typed = {"Perplexity change at most (%)": "2", "Prompt length": "16", "Output length": "4", "Batch sizes": "1, 8"}
    with server(before=NO_TORCH) as url:
        page.goto(f"{url}/live")
        expect(page.get_by_text("Runs on")).to_be_visible()
        button(page, "Find the best configuration").click()
        expect(button(page, "Start")).to_be_visible()
        for label, value in (typed | {"Time budget": "30s", "Model": tiny()}).items():
            page.idle()
            field(page, label).fill(value)
        button(page, "Start").dblclick()
        try:
            expect(page.get_by_text("Best so far:")).to_be_visible(timeout=300_000)
            expect(points.first).to_be_visible()
            expect(page.get_by_role("heading", name="Run it that way")).to_be_visible(timeout=300_000)
        finally:
            for job in folder.list_jobs():
                job.cancel()
        [job] = folder.list_jobs()
        assert (job.tune().limits, job.tune().budget) == (["perplexity_change<=2%"], 30)
        result = page.get_by_role("tabpanel", name="Result")
        expect(result.get_by_text("batch size 8 has the highest Output throughput")).to_be_in_viewport()
        expect(page.get_by_test_id("stCode").first).to_contain_text(tiny())
        expect(page.get_by_role("link", name="Open in Trade-offs")).to_be_visible()
