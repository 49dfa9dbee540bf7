"""A real run, launched from the Live page."""

from playwright.sync_api import expect

from inferdeck.live.jobs import folder

NO_TORCH = "import sys; sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'torch' and 1 / 0); "


def test_a_run_on_a_tiny_model_continues_after_a_reload_and_is_charted(page, server, tiny):
    with server(before=NO_TORCH) as url:
        page.goto(f"{url}/live")
        expect(page.get_by_text("Runs on")).to_be_visible()
        for label, value, printed in (("Model", tiny(), "tiny-llama"), ("Rounds", "1", "1 round × 2 arms")):
            page.idle()
            page.get_by_label(label, exact=True).fill(value)
            page.keyboard.press("Enter")
            expect(page.get_by_text(printed)).to_be_visible()
        page.get_by_role("button", name="Launch").click()
        try:
            expect(page.get_by_role("button", name="Cancel")).to_be_visible()
            page.reload()
            expect(page.get_by_text("Finished. Kept 6 trials.", exact=True)).to_be_visible(timeout=300_000)
        finally:
            for job in folder.list_jobs():
                job.cancel()
        expect(page.locator(".mark-symbol.role-mark path[aria-label*='recompute']")).to_have_count(3)
        page.get_by_role("link", name="Open in Trade-offs").click()
        expect(page.get_by_text("Trace a point")).to_be_visible()
        expect(page.locator(".mark-symbol.role-mark path[aria-label*='retained']")).to_have_count(3)
