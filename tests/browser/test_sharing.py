"""A shared server: concurrent writers, markup in uploaded text, and requests for other host names."""

import http.client
import json
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import inferdeck

INFERDECK = [sys.executable, "-c", "from inferdeck.cli.main import main; main()"]
MARKUP = [
    "![x](http://127.0.0.1:9/x.png)",
    "<img src=x onerror=alert(1)>",
    "http://127.0.0.1:9/a www.example.com me@example.com",
    ":red[hot] :smile: :material_home: :material/home: :streamlit:",
    "$x^2$ a -> b -- c <= d **e** `f`",
    "'; DROP VIEW results; --",
]


def result(*trials):
    rows = [
        {"conditions": conditions, "measurements": [{"metric": name, "value": value} for name in ("ttft", "nll")]}
        for conditions, value in trials
    ]
    return json.dumps({"format": "inferdeck.result/1", "notes": MARKUP, "trials": rows})


@pytest.mark.slow
def test_four_ingests_a_live_job_and_two_users_at_once(page, server, cli, tiny, tmp_path):
    runs = tmp_path / "runs"
    runs.mkdir()
    for index in range(61):
        (runs / f"{index}.json").write_text(result(({"k": index}, index + 1)))
    cli("ingest", runs / "0.json", "--study", "runs")
    spec = f'experiment = "generation"\nmodel = "{tiny()}"\nrounds = 1\narms = [{{ name = "a" }}]\n'
    (tmp_path / "job.toml").write_text(spec + "workloads = [{ prompt_len = 8, output_len = 2 }]")
    small_batches = "from inferdeck.ingest import pipeline; pipeline.BATCH_FILES = 3; "  # so that the writes interleave
    commands = [[sys.executable, "-c", small_batches + INFERDECK[2], "ingest", runs]] * 4
    commands.append([*INFERDECK, "run", tmp_path / "job.toml", "--study", "live"])

    with server() as url:
        other = page.context.new_page()
        page.goto(f"{url}/trade-offs?study=runs")
        expect(page.get_by_text("There is one point")).to_be_visible()
        writers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
        while any(writer.poll() is None for writer in writers):
            for path, expected_text in (("latency", "Percentiles of TTFT"), ("data", "0.json")):
                other.goto(f"{url}/{path}?study=runs")
                expect(other.get_by_text(expected_text).first).to_be_visible()
                for user in (page, other):
                    errors = user.locator("[data-testid=stException], [data-testid=stAlertContentError]")
                    expect(errors).to_have_count(0)
        expect(page.get_by_text("1 of 61 points is on the frontier")).to_be_visible()  # with no click and no reload
    outputs = [writer.communicate()[0] for writer in writers]
    assert [writer.returncode for writer in writers] == [0] * 5
    assert sum(line.startswith("added") for text in outputs for line in text.splitlines()) == 60
    counts = "SELECT study, count(*), count(DISTINCT name) FROM core.sources GROUP BY ALL ORDER BY ALL"
    assert inferdeck.query(counts).rows() == [("live", 1, 1), ("runs", 61, 61)]


def test_markup_in_uploaded_text_is_shown_literally(page, server, cli, tmp_path):
    (tmp_path / "odd.json").write_text(result(*(({"model": text}, index + 1) for index, text in enumerate(MARKUP))))
    cli("ingest", tmp_path / "odd.json", "--study", MARKUP[0] + MARKUP[-1])
    with server() as url:
        for path in ("", "trade-offs?require=ttft<=3", "compare", "data"):
            page.goto(f"{url}/{path}")
            expect(page.get_by_text("DROP VIEW").first).to_be_visible()
            page.idle()
            main = page.locator("[data-testid=stMain]")
            expect(main.locator("[data-testid=stMarkdownContainer] :is(a, img, .katex, code)")).to_have_count(0)
        shown = main.inner_text().replace("\u2060", "")
    assert [text for text in MARKUP if text not in shown] == []


def status(url, path, method="GET", **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read() if response.status == 403 else b""


@pytest.mark.skipif(sys.platform == "win32", reason="the server is stopped by a signal")
def test_the_server_answers_only_allowed_hosts_and_makes_no_outside_connection(server, tmp_path):
    log = tmp_path / "connections"
    log.touch()
    # The hook blocks each connection that it records, so nothing leaves the machine even if this test fails.
    watch = (
        "import sys\ndef watch(event, about):\n"
        "    if event in ('socket.connect', 'socket.sendto', 'socket.getaddrinfo') and '127.0.0.1' not in str(about):\n"
        f"        open({str(log)!r}, 'a').write(str(about)); raise OSError\n"
        "sys.addaudithook(watch)\n"
    )
    options = ["--read-only", "--allow-host", "bench.test", "--no-browser", "--port"]
    websocket_headers = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
    websocket_headers["Sec-WebSocket-Key"] = "A" * 22 + "=="
    with server([sys.executable, "-c", watch + INFERDECK[2], *options]) as url:
        for host, page, stream in (("localhost:1", 200, 101), ("bench.test", 200, 101), ("other.test", 403, 403)):
            assert status(url, "/", Host=host)[0] == page
            assert status(url, "/_stcore/stream", Host=host, **websocket_headers)[0] == stream
        assert status(url, "/_stcore/stream", Origin="http://other.test", **websocket_headers)[0] == 403
        assert status(url, "/_stcore/upload_file/a/b", "PUT") == (403, b"This dashboard is read-only.")
    assert log.read_text() == ""
