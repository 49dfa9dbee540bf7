"""`inferdeck.Store`, as a notebook uses it. All trials here are synthetic, but for the examples."""

import json
import subprocess
import sys

import altair as alt
import duckdb
import pytest

import inferdeck
from inferdeck import InferdeckError, Store

STUDY = "example-quantization"
QUESTIONS = {
    "frontier -x tensor_peak -y nll": lambda store: store.frontier(STUDY, x="tensor_peak", y="nll"),
    "frontier -x ttft:p90 -y e2e --by arm --where arm=fp32 --where arm=int8": lambda store: store.frontier(
        [STUDY], "ttft:p90", "e2e", by=["arm"], where={"arm": ["fp32", "int8"]}
    ),
    "pick --minimize nll --require tensor_peak<=256MiB --where round=1": lambda store: store.pick(
        STUDY, minimize="nll", require="tensor_peak<=256MiB", where={"round": 1}
    ),
    "pick --maximize decode_throughput": lambda store: store.pick(STUDY, maximize="decode_throughput"),
    "pick --minimize nll --require ttft<1": lambda store: store.pick(STUDY, minimize="nll", require=["ttft<1"]),
    "compare --baseline arm=fp32 --candidate arm=int8 --tolerance 2%": lambda store: store.compare(
        STUDY, baseline={"arm": "fp32"}, candidate="arm=int8", tolerance=0.02
    ),
}


@pytest.mark.parametrize("command", QUESTIONS)
def test_an_answer_is_what_its_command_prints(cli, example, command):
    answer = QUESTIONS[command](Store())
    assert answer.to_dict() == json.loads(cli(*command.split(), "--study", STUDY, "--json")[1])
    printed = cli(*command.split(), "--study", STUDY)[1]
    assert all(str(part) in printed for part in (answer.summary, *answer.caveats, *answer.notes))

    assert answer.table.height >= 2
    assert isinstance(answer.chart, alt.LayerChart)
    assert any(answer.chart.to_dict()["datasets"].values())  # which also validates it
    assert (answer.chart.interactive() | answer.chart).to_dict()["hconcat"]
    html = answer._repr_html_()
    assert all(tag in html for tag in ("<svg", "<table"))
    assert repr(answer).startswith(answer.summary)


def test_an_answer_with_nothing_to_draw_still_displays():
    store = Store()
    store.log("s", {"ttft": 1}, {"arm": "a", "depth": 1})
    store.log("s", {"ttft": 1}, {"arm": "b", "depth": 2})
    answer = store.compare("s", baseline="arm=a", candidate="arm=b")
    assert (answer.chart, answer.table.height) == (None, 0)
    assert "Unmatched results" in answer._repr_html_()


@pytest.mark.parametrize("name", ["Point", "Source"])
def test_a_metric_named_like_a_column_is_kept(name):
    Store().log("s", {name: 7, "nll": 1})
    answer = Store().frontier("s", name, "nll")
    assert 7 in answer.table.row(0)
    assert 7 in answer.display_table.row(0)


def test_a_name_is_never_markup_in_a_notebook():
    store = Store()
    for index, name in enumerate(["<script>alert(1)</script>", "b"]):
        store.log("s", {"ttft": index, "nll": 1 - index}, {"model": name})
    assert "<script" not in store.frontier("s", "ttft", "nll")._repr_html_()


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda store: store.frontier("gone", "ttft", "nll"), "no study named gone"),
        (lambda store: store.frontier(STUDY, "ttft", "nll", where={"arm": "fp23"}), "No trial has arm=fp23"),
        (lambda store: store.frontier(STUDY, "ttft", "nll", where={"arm": []}), "no value for arm"),
        (lambda store: store.frontier(STUDY, "ttft", "nll", price="2"), "not a price"),
        (lambda store: store.pick(STUDY), "one goal"),
        (lambda store: store.pick(STUDY, minimize="nll", require=[300]), "require takes text"),
        (lambda store: store.compare(STUDY, baseline={}, candidate="arm=int8"), "baseline needs a condition"),
        (lambda store: store.compare(STUDY, baseline="arm=fp32", candidate="arm=int8", tolerance=5), "not a tolerance"),
        (lambda store: store.pick(STUDY, minimize=["nll"]), "minimize takes text"),
        (lambda store: store.frontier(STUDY, "ttft", None), "y takes text"),
        (lambda store: store.frontier(STUDY, "ttft", "nll", where={1: 2}), "not a condition"),
        (lambda store: store.ingest("a.json", set={"a": [1, 2]}), "not a condition"),
        (lambda store: store.ingest(None), "at least one file"),
        (lambda store: store.query(None), "sql takes text"),
        (lambda store: Store(3), "not .3"),
        (lambda store: store.ingest([]), "at least one file"),
        (lambda store: store.ingest("absent.json"), "absent.json was refused"),
        (lambda store: Store(store.path / "inferdeck.duckdb"), "Give the data folder"),
    ],
)
def test_a_mistake_names_its_cause(example, ask, cause):
    with pytest.raises(InferdeckError, match=cause):
        ask(Store())


def test_ingest_takes_the_commands_options_and_warns_of_refusals(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "tiny-q4.log").write_text("delta=512\n")
    (tmp_path / "runs" / "empty.log").touch()
    options = {"set": {"threads": 8}, "name_pattern": "{model}-{quant}", "map": {"delta": "vram_increment:MiB"}}
    with pytest.warns(UserWarning, match="1 of 2 files were not stored. empty.log was refused"):
        outcomes = Store().ingest(tmp_path / "runs", study="s", **options)
    assert dict(outcomes.select("source", "status").rows()) == {"empty.log": "refused", "tiny-q4.log": "added"}
    assert inferdeck.query("SELECT study, conditions, value FROM results").rows() == [
        ("s", {"model": "tiny", "quant": "q4", "threads": "8"}, 512 * 2**20)
    ]


def test_ingest_warns_of_a_mapping_that_did_nothing(fixtures):
    with pytest.warns(UserWarning, match="did nothing for gone"):
        Store().ingest(fixtures / "own.txt", map="gone=nll")


def test_two_stores_stay_apart_whatever_the_environment_and_folder(home, tmp_path, monkeypatch):
    monkeypatch.setattr("inferdeck.store.frames.SMALL_TRIALS", 0)  # so that values are fetched late
    monkeypatch.chdir(tmp_path)
    first, second = Store("first"), Store("second")
    monkeypatch.chdir("/")
    (tmp_path / "a.log").write_text("t=1\nppl=5")
    first.ingest(tmp_path / "a.log", "mapped", map="t=ttft:s")
    second.ingest(tmp_path / "a.log", "mapped")
    for store, nll in ((first, 1), (second, 2)):
        store.log("s", {"ttft": [1, 2], "nll": nll})
    answers = [store.pick("s", minimize="nll") for store in (first, second)]
    assert [answer.to_dict()["winner"]["values"] for answer in answers] == [{"nll": 1}, {"nll": 2}]
    mapped = "FROM results WHERE study = 'mapped' AND metric = 'ttft'"
    assert [store.query(mapped).height for store in (first, second)] == [1, 0]
    assert not home.exists()


@pytest.mark.parametrize("config", [{}, {"threads": 1}])
def test_a_query_works_beside_the_notebooks_own_connection(home, tmp_path, config):
    store, sql = Store(), "SELECT conditions, metric, value, now() > '2020-01-01' FROM results ORDER BY ALL"
    store.log("s", {"nll": 2, "ttft": [1, 3]}, {"arm": "a"})
    expected = store.query(sql)
    (tmp_path / "own.csv").write_text("a\n1\n")
    with duckdb.connect(home / "inferdeck.duckdb", read_only=True, config=config) as own:
        assert store.query(sql).equals(expected)
        assert store.query(sql).schema == expected.schema
        with pytest.raises(InferdeckError, match="The query failed"):
            store.query(f"FROM '{tmp_path}/own.csv'")
        if not config:
            assert store.pick("s", minimize="nll").to_dict()["winner"]["values"] == {"nll": 2}
        with pytest.raises(InferdeckError, match="its own DuckDB connection"):
            store.log("s", {"nll": 3})
        # The notebook's connection keeps its access to files, and its lock against writers.
        assert own.sql(f"FROM '{tmp_path}/own.csv'").fetchall() == [(1,)]
        write = [sys.executable, "-c", "import duckdb, sys; duckdb.connect(sys.argv[1])", home / "inferdeck.duckdb"]
        assert "lock" in subprocess.run(write, capture_output=True, text=True).stderr
    store.log("s", {"nll": 3})


@pytest.mark.parametrize(
    ("code", "loaded"),
    [
        ("pass", []),
        ("s = inferdeck.Store(); s.log('s', {'nll': 1}); s.pick('s', minimize='nll').to_dict()", ["duckdb", "polars"]),
    ],
)
def test_heavy_libraries_are_imported_only_when_needed(code, loaded):
    heavy = ["altair", "duckdb", "polars", "pydantic", "scipy", "streamlit", "torch"]
    script = f"import inferdeck, sys; {code}; print(*(name for name in {heavy} if name in sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
        == loaded
    )
