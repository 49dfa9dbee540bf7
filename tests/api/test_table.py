import io
import json
from itertools import product
from random import Random

import polars as pl
import pytest

from inferdeck import Store
from inferdeck.analysis.explore import grid
from inferdeck.api.questions.table import default_metrics, suggest, table
from inferdeck.api.studies import Catalog
from inferdeck.charts.export import FORMATS
from inferdeck.ingest.files import InputFile
from inferdeck.schemas.errors import ViewError
from inferdeck.schemas.records import Options

CRASH = {"kind": "crash", "finding": "The device was lost.", "remedy": "Run it again."}
FAILED, OOM = {"status": "failed", "caveats": [CRASH]}, {"status": "oom"}


def cells(answer):
    return [list(row) for row in answer.display_table.rows()]


def add_files(files):
    """Store a trial under each name: (conditions, decode throughput), or (conditions, None) for a crash."""

    def content(conditions, speed):
        outcome = {"measurements": [{"metric": "decode_throughput", "value": speed}]} if speed else FAILED
        return json.dumps({"format": "inferdeck.result/1", "trials": [{"conditions": conditions} | outcome]}).encode()

    inputs = [InputFile("f", name, lambda trial=trial: content(*trial)) for name, trial in files.items()]
    assert {outcome.status for outcome in Catalog().ingest(inputs, Options())} == {"added"}
    return Catalog().load(["f"])


def backend_files():
    """The back end is only in the names, which spell the model in another way than the files do."""
    models = {"Heron-Flash": "arch1 7B", "Ibis-Large": "arch2 70B"}
    return {
        f"{name}__{backend}{suffix}.json": ({"model": model, "depth": depth}, 50 - 10 * m - b - depth / 1000)
        for m, (name, model) in enumerate(models.items())
        for b, backend in enumerate(["alpha", "beta", "gamma"])
        for suffix, depth in (("", 0), ("__deep4000", 4000))
    }


def test_rows_are_best_first_and_constants_and_repeated_columns_are_stated_once(study):
    shared = {"device": "H100"}
    tables = study(
        (shared | {"quant": "fp16", "arm": "fp16", "engine": "a", "engine_version": "1.0"}, {"ttft": 30, "nll": 2}),
        (shared | {"quant": "int8", "arm": "int8", "engine": "a", "engine_version": "1.0"}, {"ttft": 10, "nll": 3}),
        (shared | {"quant": "int8", "arm": "int8", "engine": "b", "engine_version": "0.4"}, {"ttft": 20}),
    )
    answer = table(tables, ["ttft", "nll"], {})
    assert answer.display_table.columns == ["Quantization", "Engine", "TTFT (ms)", "NLL (nats/token)"]
    assert cells(answer) == [["int8", "a", "10 ★", "3"], ["int8", "b", "20", "–"], ["fp16", "a", "30", "2 ★"]]
    assert "Engine version goes with Engine: 1.0 for a; 0.4 for b." in answer.notes
    assert "The same throughout. Device: H100." in answer.notes
    assert answer.summary == "int8 · a has the lowest TTFT of 3 (10 ms), then int8 · b (20 ms)."
    assert [row[0] for row in cells(table(tables, ["ttft"], {}, sort="nll"))] == ["fp16", "int8", "int8"]


def test_only_values_of_one_workload_compete(study):
    speeds = {("a", 1): 10, ("b", 1): 12, ("a", 8): 70, ("b", 8): 60, ("a", 64): 200}
    tables = study(*(({"arm": a, "concurrency": c}, {"output_throughput": v}) for (a, c), v in speeds.items()))
    rows = table(tables, [], {}).to_dict()["rows"]
    assert {tuple(row["conditions"].values()) for row in rows if row["best"]} == {("b", "1"), ("a", "8")}
    assert cells(table(tables, [], {}, pivot="arm")) == [["1", "10", "12 ★"], ["8", "70 ★", "60"], ["64", "200", "–"]]
    assert cells(table(tables, [], {}, pivot="concurrency")) == [["a", "10", "70", "200"], ["b", "12", "60", "–"]]


def test_values_of_different_tokenizers_do_not_compete(study):
    tables = study(({"arm": "a", "tokenizer": "t"}, {"nll": 1}), ({"arm": "b", "tokenizer": "u"}, {"nll": 2}))
    rows = table(tables, ["nll"], {}, baseline={"arm": "a"}).to_dict()["rows"]
    assert [(row["best"], row["ratios"]) for row in rows] == [([], {"nll": 1}), ([], {})]


def test_an_implausible_value_is_never_best_and_has_no_ratio(study):
    zero = {"caveats": [{"kind": "zero latency", "finding": "Half are 0.", "remedy": "", "metrics": ["ttft"]}]}
    tables = study(({"arm": "a"}, {"ttft": 1}, zero), ({"arm": "b"}, {"ttft": 20}), ({"arm": "c"}, {"ttft": 30}))
    answer = table(tables, ["ttft"], {}, baseline={"arm": "c"})
    assert cells(answer) == [["b", "20 ★ (0.67×)"], ["c", "30 (baseline)"], ["a", "1 (implausible)"]]
    assert answer.summary.startswith("b has the lowest TTFT")


def test_a_ratio_needs_a_baseline_with_the_same_other_conditions(study):
    times = {("m", "fp16", 1): 40, ("m", "int8", 1): 10, ("m", "int8", 4): 30, ("n", "int8", 1): 5}
    tables = study(*(({"model": m, "quant": q, "batch_size": b}, {"ttft": v}) for (m, q, b), v in times.items()))
    answer = table(tables, ["ttft"], {}, baseline={"quant": "fp16"})
    ratios = {row["values"]["ttft"]: row["ratios"].get("ttft") for row in answer.to_dict()["rows"]}
    assert ratios == {40: 1, 10: 0.25, 30: None, 5: None}
    assert any(note.startswith("No ratio for 2 configurations") for note in answer.notes)
    with pytest.raises(ViewError, match=r"has quant=int4\. There are: fp16; int8"):
        table(tables, ["ttft"], {}, baseline={"quant": "int4"})


def test_a_ratio_says_what_else_differs(study):
    tables = study(({"engine": "a", "device": "H100"}, {"ttft": 10}), ({"engine": "b", "device": "T4"}, {"ttft": 90}))
    caveat = table(tables, ["ttft"], {}, baseline={"engine": "a"}).caveats[0]
    assert caveat.finding == "Some configurations also differ from their baselines in Device."


def test_a_pivot_gives_points_that_would_share_a_cell_rows_of_their_own(study):
    times = {("a", 4): 1, ("a", 8): 2, ("b", 4): 3}
    tables = study(*(({"engine": e, "threads": t}, {"ttft": v}) for (e, t), v in times.items()))
    assert cells(table(tables, ["ttft"], {}, pivot="engine")) == [["4", "1 ★", "3"], ["8", "2", "–"]]
    pooled = table(tables, ["ttft"], {}, ["engine"], pivot="engine")
    assert cells(pooled) == [["1.5 ★", "3"]]
    assert "Pooled over threads." in pooled.notes


def test_failures_are_rows_and_differ_from_what_was_not_measured(study):
    tables = study(
        ({"arm": "a"}, {"ttft": 10, "tpot": 2}),
        ({"arm": "a"}, {}, FAILED),
        ({"arm": "b"}, {"ttft": 20}, {"status": "partial"}),
        ({"arm": "c"}, {"ttft": 1}, OOM),
        ({"arm": "d"}, {}, FAILED),
    )
    answer = table(tables, ["ttft", "tpot"], {})
    assert cells(answer) == [
        ["a", "10 ★ (1 run failed)", "2 (1 run failed)"],
        ["b", "20 (partial)", "–"],
        ["c", "out of memory", "out of memory"],
        ["d", "failed", "failed"],
    ]
    assert [(row["status"], row["n"], row["values"], row["failures"]) for row in answer.to_dict()["rows"]] == [
        ("ok", 1, {"ttft": 10, "tpot": 2}, 1),
        ("partial", 1, {"ttft": 20}, 0),
        ("oom", 1, {}, 1),
        ("failed", 1, {}, 1),
    ]
    assert answer.caveats[0].kind == "failed runs"
    assert answer.trace("d").methods == ["s.json: failed. The device was lost."]
    assert answer.trace("a").numbers["File"].to_list() == ["s.json", "s.json"]
    assert cells(table(tables, ["ttft"], {"arm": ["d"]})) == [["failed runs", "failed"]]


def test_a_model_by_back_end_grid_has_each_crash_in_its_cell():
    crashes = {"Ibis-Large__gamma.json": ({}, None), "Heron-Flash__beta__deep4000.json": ({}, None)}
    tables = add_files(backend_files() | crashes)
    assert suggest(tables, "decode_throughput").pivot == "variant"
    answer = table(tables, [], {}, pivot="variant")
    assert answer.display_table.columns == ["Model", "Context depth", "alpha", "beta", "gamma"]
    assert cells(answer) == [
        ["arch1 7B (Heron-Flash)", "0", "50 ★", "49", "48"],
        ["arch2 70B (Ibis-Large)", "0", "40 ★", "39", "failed"],
        ["arch1 7B (Heron-Flash)", "4000", "46 ★", "failed", "44"],
        ["arch2 70B (Ibis-Large)", "4000", "36 ★", "35", "34"],
    ]
    assert answer.summary == "alpha has the highest Decode throughput in all 4 rows. Of 12 configurations, 2 failed."
    filtered = table(tables, [], {"depth": ["4000"]}, baseline={"variant": "alpha"}).to_dict()["rows"]
    assert [row["conditions"] for row in filtered if row["status"] == "failed"] == [
        {"model": "arch1 7B", "variant": "Heron-Flash__beta", "depth": "4000"}
    ]


def test_a_crash_whose_name_has_an_unknown_word_is_not_placed():
    tables = add_files(backend_files() | {"Ibis-Large__gamma__huge.json": ({}, None)})
    rows = table(tables, [], {}).to_dict()["rows"]
    assert [row["conditions"] for row in rows if row["failures"]] == [{"variant": "Ibis-Large__gamma__huge"}]


def test_a_crash_does_not_take_the_usual_value_if_its_name_suggests_another():
    files = {f"{name}.json": ({"depth": 0}, speed) for speed, name in enumerate(["heron", "ibis"], 1)}
    tables = add_files(files | {"heron_long.json": ({"depth": 4000}, 3), "ibis_long.json": ({}, None)})
    rows = table(tables, [], {}).to_dict()["rows"]
    assert [row["conditions"] for row in rows if row["failures"]] == [{"variant": "ibis_long"}]


def test_samples_can_be_pivoted_on_a_label(study):
    tables = study(({"arm": "a"}, {"ttft": [90, 10, 12]}, {"labels": {"reuse": ["cold", "warm", "warm"]}}))
    assert cells(table(tables, ["ttft"], {}, pivot="reuse")) == [["90", "11 ★"]]


def test_the_default_metrics_are_measured_ones_until_there_is_a_price(study):
    tables = study(({"arm": "a"}, {"ttft": 9, "tpot": 2, "output_throughput": 100, "duration": 5}))
    assert default_metrics(tables) == ["output_throughput", "ttft", "tpot"]
    assert "token_cost" in Store().table("s", price=3.6).to_dict()["rows"][0]["values"]
    assert "3.6" in FORMATS["csv"].write(Store().table("s", metric="token_cost", price=3.6).charts[0]).decode()
    with pytest.raises(ViewError, match="price"):
        Store().table("s", metric="token_cost")


def test_exports_have_the_rows_and_columns_of_the_screen(study, cli, tmp_path):
    study(
        ({"model": "m", "engine": "a"}, {"ttft": 10.123456}),
        ({"model": "m", "engine": "b"}, {"ttft": 20}),
        ({"model": "n", "engine": "a"}, {"ttft": 30}),
        ({"model": "n", "engine": "b"}, {}, FAILED),
    )
    command = "table", "--study", "s", "--pivot", "engine", "--baseline", "engine=a"
    for extension in ("csv", "md", "html", "svg"):
        assert cli(*command, "-o", tmp_path / f"t.{extension}")[0] == 0
    assert "The device was lost." in (tmp_path / "t.md").read_text().replace("\\", "")
    assert all("20 (1.98×)" in (tmp_path / name).read_text() for name in ("t.html", "t.svg"))
    exported = pl.read_csv(tmp_path / "t.csv")
    assert exported.select("Model", "a: TTFT (ms)", "b: TTFT (ms)", "b: Status").rows() == [
        ("m", 10.123456, 20, "ok"),
        ("n", 30, None, "failed"),
    ]
    assert len(json.loads(cli(*command, "--json")[1])["rows"]) == 4
    status, _, error = cli(*command, "-o", tmp_path / "t.xlsx")
    assert (status, ".csv" in error) == (2, True)


def test_a_long_table_is_cut_only_on_the_screen(study, monkeypatch):
    monkeypatch.setattr(grid, "MAX_ROWS", 2)
    answer = table(study(*(({"threads": n}, {"ttft": n}) for n in (3, 1, 2))), [], {})
    assert cells(answer) == [["1", "1 ★"], ["2", "2"]]
    assert answer.footnotes[0].startswith("The first 2 of 3 rows.")
    assert pl.read_parquet(io.BytesIO(FORMATS["parquet"].write(answer.charts[0]))).height == 3


def test_a_pivot_shows_every_configuration_in_a_cell_of_its_own(study):
    random = Random(0)
    grid_of_settings = product("ab", ("m", "n", None), (1, 2, None), (1, 2, None))
    keys = "engine", "model", "threads", "batch_size"
    conditions = [{key: value for key, value in zip(keys, own, strict=True) if value} for own in grid_of_settings]
    tables = study(*((own, {"ttft": 1 + n}, FAILED if n % 4 == 3 else None) for n, own in enumerate(conditions)))
    for _ in range(12):
        trials = tables.filter(pl.col("trial").is_in(random.sample(tables.trials["trial"].to_list(), 7)))
        answer = table(trials, ["ttft"], {}, pivot="engine")
        shown = answer.grid.shown_rows()
        assert len({cell.name for row in shown for cell in row.cells if cell.name}) == len(answer.to_dict()["rows"])
        assert len({tuple(row.conditions) for row in shown}) == len(shown)


def test_a_study_in_which_every_run_failed_shows_its_failures(study, cli):
    study(({"arm": "a"}, {}, FAILED), ({"arm": "b"}, {"ttft": 1}, OOM))
    answer = Store().table("s")
    assert cells(answer) == [["a", "failed"], ["b", "out of memory"]]
    assert answer.summary == "No run finished: 2 configurations failed."
    assert answer.charts[0].provenance.text == "Source: s.json."
    status, output, _ = cli("table", "--study", "s", "--metric", "ttft:p99", "--pivot", "arm", "--json")
    assert (status, [row["status"] for row in json.loads(output)["rows"]]) == (0, ["failed", "oom"])


def test_a_pivot_changes_nothing_in_the_json(study):
    measured = ("output_throughput", "ttft", "tpot")
    grid_of_runs = enumerate(product("abcde", (1, 8)), 1)
    study(*(({"arm": arm, "threads": threads}, dict.fromkeys(measured, n)) for n, (arm, threads) in grid_of_runs))
    assert len(Store().table("s", pivot="arm").grid.axes) == 1
    assert Store().table("s", pivot="arm").to_dict() == Store().table("s").to_dict()


def test_a_row_keeps_its_conditions_whatever_the_filter_or_the_split(study):
    study(*(({"model": "m", "arm": arm, "threads": n}, {"ttft": [n, 9]}) for arm in "ab" for n in (1, 2)))

    def first_row(**options):
        return Store().table("s", metric=["ttft", "ttft:max"], **options).to_dict()["rows"][0]

    assert first_row()["values"] == {"ttft:median": 5, "ttft:max": 9}
    assert first_row()["conditions"] == first_row(where="arm=a")["conditions"] == {"arm": "a", "threads": "1"}
    assert first_row(where=["arm=a", "threads=1"])["conditions"] == {"model": "m", "arm": "a", "threads": "1"}
    assert first_row(by="model,arm")["conditions"] == {"model": "m", "arm": "a"}


def test_a_model_has_no_ratio_to_another_models_quantization(study):
    times = {("m", "F16"): 40, ("m", "Q8_0"): 20, ("n", "Q4_0"): 10}
    study(*(({"model": model, "quant": quant}, {"ttft": time}) for (model, quant), time in times.items()))
    rows = Store().table("s", baseline="quant=F16").to_dict()["rows"]
    assert {row["values"]["ttft"]: row["ratios"].get("ttft") for row in rows} == {40: 1, 20: 0.5, 10: None}


def test_a_note_says_why_a_baseline_of_zero_gives_no_ratio(study):
    study(({"arm": "a"}, {"error_rate": 0}), ({"arm": "b"}, {"error_rate": 0.1}))
    answer = Store().table("s", baseline="arm=a")
    assert [row["ratios"] for row in answer.to_dict()["rows"]] == [{}, {}]
    assert any(note.startswith("No ratio of Error rate for 2") for note in answer.notes)


def test_a_filter_that_only_failed_runs_can_meet_has_a_note(study):
    study(({"arm": "a"}, {"ttft": 1}), ({"arm": "b", "layers": 99}, {}, OOM))
    assert any("applies only to failed runs" in note for note in Store().table("s", where="layers=99").notes)


def test_a_crash_is_not_taken_for_a_run_with_the_same_numbers_in_another_order():
    runs = [(8, 4), (8, 16), (2, 4), (2, 16)]
    files = {f"t_{t}_n_{n}.json": ({"threads": t, "depth": n}, t + n) for t, n in runs}
    rows = table(add_files(files | {"t_4_n_8.json": ({}, None)}), [], {}).to_dict()["rows"]
    assert [row["status"] for row in rows if row["failures"]] == ["failed"]


def test_a_crash_whose_name_fits_no_value_is_not_a_repeat_of_a_finished_run():
    runs = [("ibis", "ibis", 8), ("heron_n4", "heron", 4), ("stork_n4", "stork", 4)]
    files = {f"{name}.json": ({"model": model, "depth": depth}, len(name)) for name, model, depth in runs}
    rows = table(add_files(files | {"heron.json": ({}, None)}), [], {}).to_dict()["rows"]
    assert [(row["status"], row["conditions"].get("depth")) for row in rows if row["failures"]] == [("failed", None)]


def test_a_crash_is_never_counted_with_a_configuration_that_it_contradicts(study):
    study(
        ({"model": "m", "depth": 4, "layers": 10}, {"ttft": 1}),
        ({"model": "n", "depth": 8, "layers": 10}, {"ttft": 2}),
        ({"model": "o", "depth": 9}, {"ttft": 3}),
        ({"model": "m", "layers": 99}, {}, OOM),
    )
    rows = Store().table("s").to_dict()["rows"]
    assert [row["conditions"] for row in rows if row["failures"]] == [{"model": "m", "layers": "99"}]


def test_an_arm_that_is_named_after_its_quantization_is_named_once(tmp_path):
    store = Store(tmp_path)
    for quant, arm, ttft in [("Q4_0", "Q4_0", 10), ("fp32", "a", 20), ("fp32", "b", 30)]:
        store.log("s", {"ttft": ttft}, conditions={"quant": quant, "arm": arm})
    assert store.table("s").summary == "Q4_0 has the lowest TTFT of 3 (10 ms), then fp32 · a (20 ms)."
