import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from itertools import product

import pytest
from playwright.sync_api import expect, sync_playwright

from inferdeck.api.studies import Catalog
from inferdeck.ingest.files import InputFile
from inferdeck.schemas.records import Options

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH; install it, or set CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(60_000)
    requested_urls = []
    context.on("request", lambda request: requested_urls.append(request.url))
    page = context.new_page()
    page.idle = lambda: page.wait_for_selector("[data-test-script-state=notRunning]")
    yield page
    context.close()
    assert [url for url in requested_urls if not url.startswith(("http://127.0.0.1:", "blob:", "data:", "file:"))] == []


@contextmanager
def serving(command=None, cwd=None, before="", **environment):
    main = f"{before}from inferdeck.cli.main import main; main()"
    command = command or [sys.executable, "-c", main, "--no-browser", "--port"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = subprocess.Popen([*command, str(port)], cwd=cwd, env=os.environ | environment)
    try:
        for _ in range(600):
            assert process.poll() is None, "the server stopped"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait(30)


@pytest.fixture
def server(tmp_path):
    """`with server() as url` serves the test's store. `before` is Python code to run in the server first."""
    return partial(serving, cwd=tmp_path)


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    """The URL of one server for tests that only read. It has the examples, and the study `long` with long names."""
    folder = tmp_path_factory.mktemp("shared")
    catalog = Catalog.in_folder(folder / "home")
    catalog.load_examples()
    trials = [
        {
            "conditions": {
                "model": f"some-laboratory/Mixture-of-Experts-{size}B-Instruct-Preview",
                "device": f"Integrated Graphics 9000 Series ({driver} open-source driver)",
                "depth": depth,
            },
            "measurements": [
                {"metric": "model_bytes", "value": size * 1e9},
                {"metric": "decode_throughput", "value": (900 + 50 * len(driver) - depth / 99) / size},
            ],
        }
        for size, driver, depth in product((7, 20, 30, 70, 120), ("first", "second"), (0, 4096, 32768))
    ]
    content = json.dumps({"format": "inferdeck.result/1", "trials": trials}).encode()
    [outcome] = catalog.ingest([InputFile("long", "long.json", lambda: content)], Options())
    assert outcome.status == "added"
    with serving(cwd=folder, INFERDECK_HOME=str(folder / "home")) as url:
        yield url
