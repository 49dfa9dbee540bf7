"""What is typed on the Upload and Data pages counts, although Enter is never pressed."""

import re

from playwright.sync_api import expect

import inferdeck


def test_a_study_name_a_cell_and_new_conditions_are_all_kept(page, server):
    table = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"model,ttft_ms\nm1,10\nm2,20\n"}
    with server() as url:
        page.goto(f"{url}/upload")
        page.locator("input[type=file]").first.set_input_files(table)
        page.get_by_label("Study", exact=True).fill("typed")
        page.get_by_role("button", name="Add 1 file").click()
        expect(page.get_by_text("Added 1 file to typed")).to_be_visible()

        page.goto(f"{url}/data?study=typed")
        page.get_by_role("button", name=re.compile("Conditions$")).click()
        grid = page.get_by_role("dialog").locator(".dvn-scroller")
        grid.hover()
        page.idle()
        grid.dblclick(position={"x": grid.bounding_box()["width"] - 50, "y": 52}, delay=100)
        page.locator(".gdg-input").fill("edited")
        page.get_by_label("New conditions", exact=True).click()
        page.keyboard.type("device=H100")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Read 1 file again")).to_be_visible()

        page.get_by_role("button", name="Set conditions").click()
        page.get_by_label("Conditions to add", exact=True).fill("site=lab")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("on 1 file, and later ones")).to_be_visible()
    sql = "SELECT conditions['model'], conditions['device'], conditions['site'] FROM results WHERE study = 'typed'"
    assert sorted(inferdeck.query(sql).rows()) == [("edited", "H100", "lab"), ("m2", "H100", "lab")]
