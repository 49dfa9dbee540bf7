"""Times pages in Chromium against baselines: the first chart of a large study, and a filter in a large store."""

import argparse
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from inferdeck.api.studies import Catalog

from . import generate
from .commands import INFERDECK, report_ratio

MARK = ".role-mark path, [data-testid=stVegaLiteChart] canvas[width]:not([width='0'])"  # a crowded chart is a canvas
IDLE = "[data-test-script-state=notRunning]"
SMALL = "/trade-offs?study=example-diffusion-bench"
LARGE = {
    "100,000 trials of 200 configurations": "/trade-offs?study=nightly",
    "100,000 trials, each a point": "/trade-offs?study=grid",
    "a million requests": "/latency?study=requests",
}


@contextmanager
def serving(command: list[str], home: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {"INFERDECK_HOME": str(home)}
    with subprocess.Popen([*command, str(port)], env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def time_page_load(browser: Browser, url: str, selector: str) -> float:
    """Return the seconds until the selector matches, in a browser with nothing cached."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        start = time.perf_counter()
        page.goto(url, wait_until="commit")
        page.wait_for_function("css => document.querySelector(css)", arg=selector, polling=10, timeout=60_000)
        page.evaluate("new Promise(requestAnimationFrame)")
        seconds = time.perf_counter() - start
        page.wait_for_selector(IDLE, timeout=60_000)
    return seconds


def time_filter(browser: Browser, url: str) -> float:
    """Return the seconds from choosing a filter's value until the chart's caption shows it."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.goto(url + SMALL)
        page.wait_for_selector(MARK)
        page.wait_for_selector(IDLE)
        page.get_by_role("combobox", name="Arm").click()
        option = page.get_by_role("option", name="refill")
        option.hover()
        start = time.perf_counter()
        option.click(force=True)
        page.wait_for_function("document.body.textContent.includes('Only arm=refill')", polling=10)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the generated stores for another run")
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        work = arguments.keep or Path(name)
        for home, studies in (("small", ()), ("large", (generate.nightly, generate.grid, generate.requests))):
            os.environ["INFERDECK_HOME"] = str(work / home)
            if not (work / home).exists():
                Catalog().load_examples()
                for store_study in studies:
                    store_study()
        (work / "empty.py").write_text("import streamlit as st\nst.title('Empty')\n")
        quiet = ["--server.headless=true", "--server.address=127.0.0.1", "--browser.gatherUsageStats=false"]
        streamlit = [sys.executable, "-m", "streamlit", "run", str(work / "empty.py"), *quiet, "--server.port"]
        dashboard = [*INFERDECK, "--no-browser", "--port"]
        browser = playwright.chromium.launch(executable_path=shutil.which(os.environ.get("CHROMIUM", "chromium")))

        times: dict[str, list[float]] = {title: [] for title in ("empty", "small", *LARGE)}
        with serving(streamlit, work) as empty:
            time_page_load(browser, empty, "h1")
            for _ in range(arguments.turns):
                with serving(dashboard, work / "large") as large:  # a new server has nothing cached
                    time_page_load(browser, large + SMALL, MARK)
                    for title, path in {"small": SMALL, **LARGE}.items():
                        times["empty"].append(time_page_load(browser, empty, "h1"))
                        times[title].append(time_page_load(browser, large + path, MARK))
        print(f"first chart of an example: {statistics.median(times['small']):.3g} s")
        for title in LARGE:
            seconds = statistics.median(times[title]), statistics.median(times["empty"])
            report_ratio(f"first chart of {title}", seconds[0], "an empty page", seconds[1], 4)

        with serving(dashboard, work / "large") as large, serving(dashboard, work / "small") as small:
            pairs = [(time_filter(browser, large), time_filter(browser, small)) for _ in range(arguments.turns + 2)]
        large_store_s, small_store_s = map(statistics.median, zip(*pairs, strict=True))
        report_ratio("a filter in the large store", large_store_s, "among the examples", small_store_s, 1.5)


if __name__ == "__main__":
    main()
