from playwright.sync_api import expect


def test_a_comparison_report_downloads_and_opens_offline(page, server, tmp_path):
    with server() as url:
        page.goto(f"{url}/compare?study=example-host-cache&metric=ttft_visible")
        expect(page.locator(".mark-symbol.role-mark path")).to_have_count(3)
        page.idle()
        page.get_by_role("button", name="Report").click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Report as HTML").click()
        download.value.save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("svg").get_by_text("unreplicated: -82.4%")).to_be_visible()
    expect(page.get_by_text("form two clusters")).to_be_visible()
