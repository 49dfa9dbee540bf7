"""The dashboard end to end, with a real server and Chromium."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from playwright.sync_api import expect

import inferdeck
from inferdeck.api.studies import Catalog

ROOT = Path(__file__).parent.parent.parent
STREAMLIT = [sys.executable, "-m", "streamlit", "run", "app.py", "--server.headless=true", "--server.port"]


def export(page, label):
    page.idle()
    page.get_by_role("button", name="Export").first.click()
    with page.expect_download() as download:
        page.get_by_role("button", name=label).locator("visible=true").click()
    page.keyboard.press("Escape")
    return download.value


def test_upload_chart_export_trace_and_deep_link(page, server, fixtures, tmp_path):
    with server() as url:
        page.goto(f"{url}/upload")
        page.locator("input[type=file]").first.set_input_files(fixtures / "diffusion.txt")
        expect(page.get_by_text("4 trials, read as diffusion-bench")).to_be_visible()
        page.get_by_role("button", name="Add 1 file").click()
        page.get_by_role("link", name="Open in Trade-offs").click()
        expect(page.get_by_text("3 of 3 points are on the frontier")).to_be_visible()

        png = Path(export(page, "Chart as PNG").path()).read_bytes()
        assert png.startswith(b"\x89PNG")
        assert len(png) > 20_000
        export(page, "Chart as HTML").save_as(tmp_path / "chart.html")

        page.locator(".mark-symbol.role-mark path[aria-label*='refill']").click()
        expect(page.get_by_text("Output throughput: 64,000 tokens/s, from 1 trial")).to_be_visible()
        page.get_by_role("combobox", name="X axis").click()
        page.get_by_role("option", name="Model calls").click()
        expect(page.get_by_text("NLL against Model calls")).to_be_visible()
        page.idle()
        link = page.url.removeprefix(url)

    with server(STREAMLIT, cwd=ROOT) as url:  # a fresh server, started with `streamlit run`
        page.goto(url + link)
        expect(page.get_by_text("NLL against Model calls")).to_be_visible()
        expect(page.get_by_text("Source: diffusion.txt")).to_be_visible()
        expect(page.get_by_role("link", name="Overview")).to_be_visible()

    page.goto((tmp_path / "chart.html").as_uri())
    expect(page.locator(".mark-symbol.role-mark path")).to_have_count(3)


def test_folder_upload_rename_download_and_remove(page, server, fixtures, tmp_path):
    with server() as url:
        page.goto(f"{url}/upload")
        page.locator("input[type=file]").last.set_input_files(fixtures)
        page.get_by_role("button", name="Add 6 files").click()
        expect(page.get_by_text("Added 6 files to fixtures")).to_be_visible()

        page.goto(f"{url}/data?study=fixtures")
        with page.expect_download() as download:
            page.get_by_role("button", name="Original").first.click()
        assert Path(download.value.path()).read_bytes() == (fixtures / "atlas.txt").read_bytes()

        page.get_by_role("button", name="Rename").click()
        page.get_by_label("New name").fill("renamed")
        page.get_by_role("button", name="Save").click()
        page.wait_for_url("**/data?study=renamed")
        for button, removed_text in (
            ("Remove", "atlas.txt"),
            ("Remove all examples", "Remove all examples"),
        ):
            expect(page.get_by_role("dialog")).to_have_count(0)
            page.idle()
            page.get_by_role("button", name=re.compile(f"{button}$")).first.click()
            page.get_by_role("button", name="Yes, remove").click()
            expect(page.get_by_text(removed_text)).to_have_count(0)
    assert Catalog().studies().select("study", "sources").rows() == [("renamed", 5)]


def test_the_wheel_has_every_module_and_serves_the_examples(page, server, tmp_path):
    ignored = shutil.ignore_patterns(".git", "*venv", ".*_cache", "__pycache__", "build", "dist", "*.egg-info")
    source = shutil.copytree(ROOT, tmp_path / "any-name", ignore=ignored)
    subprocess.run([sys.executable, "-m", "build", "-wn", "-o", tmp_path, source], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    installed = tmp_path / "site" / "inferdeck"
    packages = [marker.parent for marker in source.rglob("__init__.py") if source / "build" not in marker.parents]
    for module in (module for package in packages for module in package.glob("*.py")):
        assert (installed / module.relative_to(source)).exists()
        assert module.parent != source or module.stem not in sys.stdlib_module_names

    check = f"import inferdeck; assert inferdeck.__path__ == [{str(installed)!r}]; "
    with server(before=check, PYTHONPATH=str(installed.parent)) as url:
        page.goto(f"{url}/memory?study=example-planner-cache")
        expect(page.get_by_text("takes 7.2 times as long")).to_be_visible()
    assert inferdeck.query("SELECT count(DISTINCT trial) FROM results").item() == 232
    assert {"quick.toml", "opticks.txt", "report.html", "report.md"} <= {path.name for path in installed.rglob("*")}
