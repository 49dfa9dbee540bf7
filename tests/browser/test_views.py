"""What the chart pages look like in Chromium, and how they behave with Back. All tests share one server."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

# The width of the first chart's plot, which is that of its x-axis's grid, and where the title of that axis ends.
MEASURE = """() => {
    const chart = document.querySelector('[data-testid=stVegaLiteChart]');
    const axis = chart.querySelector('[aria-label^=X-axis]').getBoundingClientRect();
    const plot = chart.querySelector('.role-frame > g > path.background').getBoundingClientRect();
    return {plot: plot.width, chart: chart.getBoundingClientRect().width, bottom: axis.bottom};
}"""


def settle(page):
    page.wait_for_selector("[aria-label^=X-axis]", state="attached")
    page.idle()


@pytest.mark.parametrize("path", ["trade-offs", "latency", "compare"])
def test_long_names_leave_the_plot_its_width_and_the_axis_on_the_first_screen(page, shared_server, path):
    page.goto(f"{shared_server}/{path}?study=long")
    settle(page)
    assert page.evaluate(MEASURE)["bottom"] <= 900
    for width, least in ((1280, 480), (390, 230)):
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_function(f"({MEASURE})().chart < {width - 300 if width > 640 else width}")
        page.wait_for_function(f"{least} < ({MEASURE})().plot && ({MEASURE})().plot < ({MEASURE})().chart")


def test_back_returns_to_each_view_in_turn(page, shared_server):
    def arrive(path, study, title):
        page.wait_for_url(f"{shared_server}/{path}?study={study}")
        expect(page.get_by_role("combobox", name="Study", exact=True)).to_have_value(title)
        page.idle()

    views = [
        ("trade-offs", "long", "long"),
        ("memory", "long", "long"),
        ("memory", "example-phone-chat", "Chat on an iPhone"),
        ("latency", "example-phone-chat", "Chat on an iPhone"),
    ]
    page.goto(f"{shared_server}/trade-offs")
    arrive(*views[0])
    page.get_by_role("link", name="Memory").click()
    arrive(*views[1])
    page.get_by_role("combobox", name="Study", exact=True).click()
    page.get_by_role("option", name="Chat on an iPhone").click()
    arrive(*views[2])
    page.get_by_role("link", name="Latency").click()
    arrive(*views[3])
    for view in reversed(views[:3]):
        page.go_back()
        arrive(*view)


def test_a_report_shows_the_screen_with_a_limit_typed_without_enter(page, shared_server):
    page.goto(f"{shared_server}/trade-offs?study=example-h100&x=ttft&y=decode_throughput&by=quant&where.batch_size=8")
    settle(page)
    page.get_by_role("button", name="Limits").click()
    page.get_by_role("textbox", name="Value").first.fill("5000")
    summary = page.get_by_text("has the highest Decode throughput")
    expect(summary).to_be_visible()
    page.keyboard.press("Escape")
    settle(page)
    assert page.evaluate(MEASURE)["bottom"] <= 900

    page.get_by_role("button", name="Report").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Report as HTML").click()
    axis_titles = page.locator(".role-axis-title text").all_text_contents()[:2]
    on_screen = [summary.inner_text(), *axis_titles, "Only Batch size: 8.", "Pooled over"]
    page.set_content(Path(download.value.path()).read_text())
    report = page.locator("body").text_content()
    assert [text for text in on_screen if text not in report] == []
    assert page.locator("svg.marks").count() == 1
