"""The Live page's form for `engines`, whose arms have only their own engine's settings."""

import json
import re
from urllib.parse import urlencode

from playwright.sync_api import expect

NO_DEVICES = (
    "from inferdeck.live.jobs import dashboard_launch; "
    "dashboard_launch.list_devices = lambda _: dashboard_launch.DeviceList(devices={'cpu': 'Some CPU'}); "
)


def test_an_arm_has_only_its_engines_settings(page, server):
    def field(label):
        return page.get_by_role("textbox", name=label, exact=True)

    def open_with(*arms):
        page.goto(f"{url}/live?" + urlencode({"preset": "engines", "edits": json.dumps({"arms": arms})}))

    with server(before=NO_DEVICES) as url:
        open_with({"name": "a", "engine": "llama.cpp", "quant": "Q5_K_M", "cache_type": "q8_0"}, {"name": "b"})
        expect(field("Arm 1: Quantization")).to_have_value("Q5_K_M")
        expect(field("Arm 2: GPU layers")).to_have_count(0)
        field("Arm 1: GPU layers").fill("many")
        problem = page.get_by_text("Arm 1: GPU layers should be a whole number")
        expect(problem).to_be_visible()
        page.idle()

        page.get_by_role("combobox", name=re.compile("Arm 1: Engine")).click()
        page.get_by_role("option", name="vllm").click()
        field("Arm 1: KV cache GiB").fill("1.5")
        expect(page.get_by_text("kv_cache_gib = 1.5")).to_be_attached()
        expect(page).to_have_url(re.compile("kv_cache_gib"))
        expect(problem).to_have_count(0)
        expect(field("Arm 1: Quantization")).to_have_value("")
        assert not re.search("Q5_K_M|q8_0|many", page.url + page.locator("body").inner_text())
        page.reload()
        expect(field("Arm 1: KV cache GiB")).to_have_value("1.5")

        for setting in ({"arguments": ["--lora", "x"]}, {"program": "x"}, {"gpu_layers": 3}):
            open_with({"name": "from a link", "engine": "vllm"} | setting)
            expect(page.get_by_text("The edits in the URL do not fit this preset")).to_be_visible()
            expect(field("Arm 1: Name")).not_to_have_value("from a link")
            page.idle()
