"""Times the first chart and a filter change in Chromium, against a bare Streamlit page with one Altair chart."""

import argparse
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from inferdeck.api.studies import Catalog

from . import generate
from .commands import INFERDECK, compile_source, report_ratio

BARE_PAGE = """
import altair as alt, streamlit as st
rows = [{"quant": f"Q{bits}_{size}", "x": bits + size, "y": 9 / bits} for bits in range(2, 10) for size in (0, 1)]
chosen = st.sidebar.multiselect("Quantization", [row["quant"] for row in rows])
shown = [row for row in rows if row["quant"] in chosen] or rows
st.title("Bare")
st.altair_chart(alt.Chart(alt.Data(values=shown)).mark_point().encode(x="x:Q", y="y:Q", color="quant:N"))
"""
MARK = ".role-mark path, [data-testid=stVegaLiteChart] canvas[width]:not([width='0'])"  # a crowded chart is a canvas
COUNT_MARKS = "document.querySelectorAll('.role-mark path').length"
IDLE = "[data-test-script-state=notRunning]"
FILTER, CHOICE = "Quantization", "Q8_0"
WARM_UP = "/trade-offs?study=example-diffusion-bench"
EXAMPLE = "/trade-offs?study=example-qwen-quants"
FIRST_CHARTS = {  # the URL and the goal
    "an example": (EXAMPLE, 1.25),
    "{trials:,} files of one trial": ("/trade-offs?study=nightly", 2),
    "{trials:,} trials, each a point": ("/trade-offs?study=grid", 2),
    "{requests:,} requests": ("/latency?study=requests", 2),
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


@contextmanager
def new_page(browser: Browser) -> Iterator[Page]:
    """A page with nothing cached."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


def time_first_chart(browser: Browser, url: str) -> float:
    """Return the seconds from navigation until a chart is drawn."""
    with new_page(browser) as page:
        start = time.perf_counter()
        page.goto(url, wait_until="commit")
        page.wait_for_function("css => document.querySelector(css)", arg=MARK, polling=10)
        page.evaluate("new Promise(requestAnimationFrame)")
        seconds = time.perf_counter() - start
        page.wait_for_selector(IDLE)
    return seconds


def time_filter(browser: Browser, url: str) -> float:
    """Return the seconds from choosing a filter's value until the chart is drawn with fewer marks."""
    with new_page(browser) as page:
        page.goto(url)
        page.wait_for_selector(MARK)
        page.wait_for_selector(IDLE)
        page.get_by_role("combobox", name=FILTER).click()
        page.keyboard.type(CHOICE)
        option = page.get_by_role("option", name=CHOICE, exact=True)
        option.hover()
        before = page.evaluate(COUNT_MARKS)
        start = time.perf_counter()
        option.click(force=True)
        page.wait_for_function(f"before => {COUNT_MARKS} > 0 && {COUNT_MARKS} < before", arg=before, polling=10)
        return time.perf_counter() - start


def make_stores(work: Path, trials: int) -> None:
    """Write a store of the examples, and one that has the large studies too."""
    for home, studies in (("small", ()), ("large", (generate.nightly, generate.grid, generate.requests))):
        if not (work / home).exists():
            Catalog.in_folder(work / home).load_examples()
            for store_study in studies:
                store_study(work / home, trials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the generated stores for another run")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--trials", type=int, default=100_000, help="in each large study")
    arguments = parser.parse_args()
    compile_source()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        work = arguments.keep or Path(name)
        make_stores(work, arguments.trials)
        (work / "bare.py").write_text(BARE_PAGE)
        quiet = ["--server.headless=true", "--server.address=127.0.0.1", "--browser.gatherUsageStats=false"]
        streamlit = [sys.executable, "-m", "streamlit", "run", str(work / "bare.py"), *quiet, "--server.port"]
        dashboard = [*INFERDECK, "--no-browser", "--port"]
        browser = playwright.chromium.launch(executable_path=shutil.which(os.environ.get("CHROMIUM", "chromium")))

        times: dict[str, list[float]] = defaultdict(list)
        with serving(streamlit, work) as bare:
            time_first_chart(browser, bare)  # each server imports Altair before it is timed
            for _ in range(arguments.turns):
                with serving(dashboard, work / "large") as large:  # a new server has read no study
                    time_first_chart(browser, large + WARM_UP)
                    for title, (path, _goal) in FIRST_CHARTS.items():
                        times["bare"].append(time_first_chart(browser, bare))
                        times[title].append(time_first_chart(browser, large + path))
            with serving(dashboard, work / "large") as large, serving(dashboard, work / "small") as small:
                urls = {"bare filter": bare, "filter": large + EXAMPLE, "small filter": small + EXAMPLE}
                for _ in range(arguments.turns):
                    for title, url in urls.items():
                        times[title].append(time_filter(browser, url))

    seconds = {title: statistics.median(values) for title, values in times.items()}
    for title, (_, goal) in FIRST_CHARTS.items():
        study = title.format(trials=arguments.trials, requests=10 * arguments.trials)
        report_ratio(f"first chart of {study}", seconds[title], "the bare page", seconds["bare"], goal)
    report_ratio("a filter change", seconds["filter"], "on the bare page", seconds["bare filter"], 2)
    report_ratio(
        "a filter change in the large store", seconds["filter"], "among the examples", seconds["small filter"], 1.5
    )


if __name__ == "__main__":
    main()
