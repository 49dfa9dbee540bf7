"""Pages in Chromium beside their yardsticks: the first chart of a large study, and a filter in a large store."""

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

from inferdeck.api.catalog import Catalog

from . import generate
from .commands import INFERDECK, tell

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


def opening(browser: Browser, address: str, sign: str) -> float:
    """Seconds until it shows, in a browser with nothing cached."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        start = time.perf_counter()
        page.goto(address, wait_until="commit")
        page.wait_for_function("sign => document.querySelector(sign)", arg=sign, polling=10, timeout=60_000)
        page.evaluate("new Promise(requestAnimationFrame)")
        seconds = time.perf_counter() - start
        page.wait_for_selector(IDLE, timeout=60_000)
    return seconds


def filtering(browser: Browser, address: str) -> float:
    """Seconds from choosing a filter's value until the chart's caption says so."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.goto(address + SMALL)
        page.wait_for_selector(MARK)
        page.wait_for_selector(IDLE)
        page.get_by_role("combobox", name="arm").click()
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
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        work = given.keep or Path(name)
        for home, studies in (("small", ()), ("large", (generate.nightly, generate.grid, generate.requests))):
            os.environ["INFERDECK_HOME"] = str(work / home)
            for make in () if (work / home).exists() else (Catalog().load_examples, *studies):
                make()
        (work / "empty.py").write_text("import streamlit as st\nst.title('Empty')\n")
        quiet = ["--server.headless=true", "--server.address=127.0.0.1", "--browser.gatherUsageStats=false"]
        streamlit = [sys.executable, "-m", "streamlit", "run", str(work / "empty.py"), *quiet, "--server.port"]
        ours = [*INFERDECK, "--no-browser", "--port"]
        browser = playwright.chromium.launch(executable_path=shutil.which(os.environ.get("CHROMIUM", "chromium")))

        times: dict[str, list[float]] = {title: [] for title in ("empty", "small", *LARGE)}
        with serving(streamlit, work) as empty:
            opening(browser, empty, "h1")
            for _ in range(given.turns):
                with serving(ours, work / "large") as large:  # anew, so that it has read none of these studies
                    opening(browser, large + SMALL, MARK)
                    for title, path in {"small": SMALL, **LARGE}.items():
                        times["empty"].append(opening(browser, empty, "h1"))
                        times[title].append(opening(browser, large + path, MARK))
        print(f"first chart of an example: {statistics.median(times['small']):.3g} s")
        for title in LARGE:
            seconds = statistics.median(times[title]), statistics.median(times["empty"])
            tell(f"first chart of {title}", seconds[0], "an empty page", seconds[1], 4)

        with serving(ours, work / "large") as large, serving(ours, work / "small") as small:
            pairs = [(filtering(browser, large), filtering(browser, small)) for _ in range(given.turns + 2)]
        among, alone = map(statistics.median, zip(*pairs, strict=True))
        tell("a filter in the large store", among, "among the examples", alone, 1.5)


if __name__ == "__main__":
    main()
