from playwright.sync_api import expect


def test_a_cell_traces_to_its_file_and_a_heading_sorts(study, server, page):
    name = "<img src=x> **b**"
    study(({"arm": "a"}, {"ttft": 10, "tpot": 5}), ({"arm": name}, {"ttft": 20, "tpot": 4}))
    first_arm = page.locator(".frame tbody td").first
    with server() as url:
        page.goto(f"{url}/explore?study=s")
        expect(first_arm).to_have_text("a")
        page.get_by_role("columnheader", name="TPOT").click()
        expect(first_arm).to_have_text(name)
        page.idle()
        page.get_by_role("cell", name="20", exact=True).click()
        expect(page.get_by_role("dialog")).to_contain_text("TTFT: 20 ms, from 1 trial.")
        page.idle()
        page.go_back()
        expect(page.get_by_role("dialog")).to_have_count(0)
