"""A server that others use: while jobs write to its store, with other people's text, and from other hosts."""

import http.client
import json
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import inferdeck

INFERDECK = [sys.executable, "-c", "from inferdeck.cli.main import main; main()"]
ODD = [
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
    return json.dumps({"format": "inferdeck.result/1", "notes": ODD, "trials": rows})


def test_four_ingests_a_live_job_and_two_users_at_once(page, server, cli, tiny, tmp_path):
    (runs := tmp_path / "runs").mkdir()
    for index in range(61):
        (runs / f"{index}.json").write_text(result(({"k": index}, index + 1)))
    cli("ingest", runs / "0.json", "--study", "runs")
    spec = f'experiment = "generation"\nmodel = "{tiny()}"\nrounds = 1\narms = [{{ name = "a" }}]\n'
    (tmp_path / "job.toml").write_text(spec + "workloads = [{ prompt_len = 8, output_len = 2 }]")
    small = "from inferdeck.ingest import pipeline; pipeline.BATCH_FILES = 3; "  # so that their turns interleave
    commands = [[sys.executable, "-c", small + INFERDECK[2], "ingest", runs]] * 4
    commands.append([*INFERDECK, "run", tmp_path / "job.toml", "--study", "live"])

    with server() as address:
        other = page.context.new_page()
        page.goto(f"{address}/trade-offs?study=runs")
        expect(page.get_by_text("There is one point")).to_be_visible()
        writers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
        while any(writer.poll() is None for writer in writers):
            for path, sign in (("latency", "Percentiles of TTFT"), ("data", "0.json")):
                other.goto(f"{address}/{path}?study=runs")
                expect(other.get_by_text(sign).first).to_be_visible()
                for user in (page, other):
                    expect(user.locator("[data-testid=stException], [data-testid=stAlertContentError]")).to_have_count(
                        0
                    )
        expect(page.get_by_text("1 of 61 points is on the frontier")).to_be_visible()  # with no click and no reload
    said = [writer.communicate()[0] for writer in writers]
    assert [writer.returncode for writer in writers] == [0] * 5
    assert sum(line.startswith("added") for text in said for line in text.splitlines()) == 60
    counts = "SELECT study, count(*), count(DISTINCT name) FROM core.sources GROUP BY ALL ORDER BY ALL"
    assert inferdeck.query(counts).rows() == [("live", 1, 1), ("runs", 61, 61)]


def test_other_peoples_text_stays_text(page, server, cli, tmp_path):
    (tmp_path / "odd.json").write_text(result(*(({"model": text}, index + 1) for index, text in enumerate(ODD))))
    cli("ingest", tmp_path / "odd.json", "--study", ODD[0] + ODD[-1])
    with server() as address:
        for path in ("", "trade-offs?require=ttft<=3", "compare", "data"):
            page.goto(f"{address}/{path}")
            expect(page.get_by_text("DROP VIEW").first).to_be_visible()
            page.idle()
            main = page.locator("[data-testid=stMain]")
            expect(main.locator("[data-testid=stMarkdownContainer] :is(a, img, .katex, code)")).to_have_count(0)
        shown = main.inner_text().replace("\u2060", "")
    assert [text for text in ODD if text not in shown] == []


def status(address, path, method="GET", **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=30)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read() if response.status == 403 else b""


@pytest.mark.skipif(sys.platform == "win32", reason="the server is stopped by a signal")
def test_the_server_answers_only_its_names_and_asks_nothing_of_others(server, tmp_path):
    log = tmp_path / "connections"
    log.touch()
    # It refuses as well as records, so that nothing leaves even if this fails.
    watch = (
        "import sys\ndef watch(event, about):\n"
        "    if event in ('socket.connect', 'socket.sendto', 'socket.getaddrinfo') and '127.0.0.1' not in str(about):\n"
        f"        open({str(log)!r}, 'a').write(str(about)); raise OSError\n"
        "sys.addaudithook(watch)\n"
    )
    options = ["--read-only", "--allow-host", "bench.test", "--no-browser", "--port"]
    socket = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
    socket["Sec-WebSocket-Key"] = "A" * 22 + "=="
    with server([sys.executable, "-c", watch + INFERDECK[2], *options]) as address:
        for host, page, stream in (("localhost:1", 200, 101), ("bench.test", 200, 101), ("other.test", 403, 403)):
            assert status(address, "/", Host=host)[0] == page
            assert status(address, "/_stcore/stream", Host=host, **socket)[0] == stream
        assert status(address, "/_stcore/stream", Origin="http://other.test", **socket)[0] == 403
        assert status(address, "/_stcore/upload_file/a/b", "PUT") == (403, b"This dashboard is read-only.")
    assert log.read_text() == ""
