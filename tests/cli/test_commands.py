import json
import subprocess
import sys

import pytest

from inferdeck.charts.export import FORMATS

FRONTIER = ("frontier", "--study", "planner", "-x", "vram_increment", "-y", "e2e")


@pytest.fixture
def planner(cli, fixtures):
    assert cli("ingest", fixtures / "planner.txt")[0] == 0


def test_ingest_reports_each_file_and_fails_if_one_is_refused(cli, fixtures):
    status, out, err = cli("ingest", fixtures, fixtures / "absent.json")
    assert status == 1
    assert "added          planner.txt: 4 trials" in out
    assert err.startswith("refused        absent.json: It cannot be opened")
    assert out.endswith("6 added, 0 already there, 1 refused. Study: fixtures\n")
    status, out, _ = cli("ingest", fixtures / "own.txt", "--study", "fixtures")
    assert (status, out.splitlines()[0]) == (0, "already there  own.txt")


def test_set_overrides_the_conditions_in_a_file(cli, fixtures):
    cli("ingest", fixtures / "own.txt", "--set", "model=big", "--set", "device=RTX 4090")
    _, out, _ = cli("sql", "SELECT DISTINCT conditions['model'] m, conditions['device'] d FROM results", "--json")
    assert json.loads(out) == [{"m": "big", "d": "RTX 4090"}]


def test_inspect_stores_nothing_and_its_json_can_be_ingested(cli, fixtures, home, tmp_path):
    assert "250 to 9,500 ms" in cli("inspect", fixtures / "planner.txt")[1]
    status, out, _ = cli("inspect", fixtures / "planner.txt", "--json")
    assert (status, json.loads(out)["reader"], home.exists()) == (0, "planner-cache", False)
    (tmp_path / "again").write_text(out)
    assert "4 trials, read as inferdeck" in cli("ingest", tmp_path / "again")[1]


def test_sql_json_is_strict(cli):
    _, out, _ = cli("sql", "SELECT 'nan'::DOUBLE n, sum(1) s, 1.5 d, MAP {'a': 'b'} m, DATE '2026-01-02' t", "--json")
    assert out == '[{"n": null, "s": 1, "d": 1.5, "m": {"a": "b"}, "t": "2026-01-02"}]\n'


def test_terminal_escapes_and_markup_in_text_are_not_interpreted(cli):
    assert "[bold]x\ufffd[2J" in cli("sql", "SELECT '[bold]x' || chr(27) || '[2J'")[1]


def test_frontier_json(cli, planner):
    answer = json.loads(cli(*FRONTIER, "--where", "prompt_len=128", "--json")[1])
    assert answer["points"] == [
        {"conditions": {"arm": "kv_only"}, "x": 104857600, "y": 250, "n": 1, "frontier": True},
        {"conditions": {"arm": "p_cache_only"}, "x": 41943040, "y": 750, "n": 1, "frontier": True},
    ]
    either = json.loads(cli(*FRONTIER, "--where", "prompt_len=128", "--where", "prompt_len=4096", "--json")[1])
    assert len(either["points"]) == 3
    assert "out of memory" in either["notes"][0]


@pytest.mark.parametrize("extension", FORMATS)
def test_frontier_writes_each_format(cli, planner, tmp_path, extension):
    status, out, _ = cli(*FRONTIER, "--json", "-o", tmp_path / f"out.{extension}")
    assert (status, len(json.loads(out)["points"])) == (0, 3)
    assert (tmp_path / f"out.{extension}").stat().st_size > 200


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (("frontier", "--study", "nope", "-x", "e2e", "-y", "e2e"), 1, "The store has: planner"),
        ((*FRONTIER[:-1], "ttft"), 1, "No trial measured ttft. Measured: e2e"),
        ((*FRONTIER[:-1], "e2e:avg"), 1, "avg is not a statistic"),
        ((*FRONTIER[:-1], "e2e:p99"), 1, "cannot give its p99"),
        ((*FRONTIER, "--where", "arn=kv_only"), 1, "No trial states arn"),
        ((*FRONTIER, "--where", "arm=kv"), 1, "Its values: kv_only; p_cache_only"),
        ((*FRONTIER, "--where", "e2e.basis=x"), 1, "Its values: unstated"),
        ((*FRONTIER, "--by", "nope"), 1, "No trial states nope"),
        ((*FRONTIER, "--where", "arm"), 2, "key=value"),
        ((*FRONTIER, "-o", "out.bmp"), 2, ".png, .svg"),
        ((*FRONTIER, "-o", "no/such/folder/out.csv"), 1, "Cannot write"),
        (("sql", "SELEC 1"), 1, "syntax error"),
        (("inspect", "absent.json", "--json"), 1, "absent.json: It cannot be opened"),
        (("ingest", "x", "--set", "api_key=1"), 2, "secret"),
        (("ingest", "x", "--study", " "), 2, "needs a name"),
        (("--read-only", "--allow-writes"), 2, "contradict"),
        (("chart",), 2, "No such command"),
    ],
)
def test_mistakes_are_explained_on_stderr(cli, planner, arguments, status, cause):
    code, out, err = cli(*arguments)
    assert (code, out) == (status, "")
    assert cause in err


def test_an_export_carries_what_was_pooled_and_what_failed(cli, planner, tmp_path):
    cli(*FRONTIER, "--by", "arm", "-o", tmp_path / "out.json")
    caption = " ".join(json.loads((tmp_path / "out.json").read_text())["title"]["subtitle"])
    assert "Pooled over prompt length" in caption
    assert "out of memory" in caption


def test_importing_the_package_or_its_commands_loads_nothing_heavy():
    code = "import sys, inferdeck.cli.main; print({'polars', 'duckdb', 'streamlit', 'altair'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
