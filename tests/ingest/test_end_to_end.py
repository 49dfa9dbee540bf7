"""Files of several tools, from reading through the store to a frontier."""

import json
import shutil

import pytest
from ingest_samples import (
    JOIN_OPTIONS,
    SAMPLES,
    WALKTHROUGH,
    points_by_quant,
    query_column,
)

from inferdeck.ingest.detection import read
from inferdeck.schemas.records import Source
from inferdeck.store import reads


def test_results_of_three_tools_join_into_points(cli):
    assert cli("ingest", WALKTHROUGH, *JOIN_OPTIONS)[0] == 0
    points = points_by_quant(cli, "walkthrough", "vram_increment", "nll")
    assert {quant for quant, point in points.items() if point["frontier"]} == {"F16", "Q8_0", "Q4_K_M"}
    assert (points["Q4_0"]["x"], points["F16"]["y"]) == pytest.approx((1200 * 2**20, 2.0794415))
    other = points_by_quant(cli, "walkthrough", "vram_increment", "nll", "--where", "nll.basis=40 chunks, n_ctx=512")
    assert set(other) == {"F16", "Q4_K_M"}
    # JSON and Markdown are two runs of one point, and the prefill test adds no point of its own.
    assert points_by_quant(cli, "walkthrough", "model_bytes", "decode_throughput")["F16"]["y"] == 102


def test_a_markdown_baseline_does_not_pool_with_another_files_variant(cli, tmp_path):
    (tmp_path / "a.md").write_text("| model | size | test | t/s |\n|-|-|-|-|\n| m F16 | 1 GiB | tg8 | 5 |\n")
    (tmp_path / "b.md").write_text("| model | size | fa | test | t/s |\n|-|-|-|-|-|\n| m F16 | 1 GiB | 1 | tg8 | 7 |\n")
    cli("ingest", tmp_path, "--study", "s")
    out = cli("frontier", "--study", "s", "-x", "model_bytes", "-y", "decode_throughput", "--json")[1]
    assert [point["y"] for point in json.loads(out)["points"]] in ([5, 7], [7, 5])


def test_a_folder_with_two_models_and_a_headerless_table(cli, tmp_path):
    folder = shutil.copytree(WALKTHROUGH, tmp_path / "mixed")
    (folder / "sizes.tsv").write_text("Q4_0\t1900\nQ8_0\t3200\n")
    for quant, perplexity, mib in (("F16", 6, 4000), ("Q8_0", 7, 2000), ("Q4_0", 9, 3000)):
        (folder / f"big-3b-ppl-{quant}.log").write_text(f"Final estimate: PPL = {perplexity}.0 +/- 0.1\n")
        (folder / f"big-3b-vram-{quant}.txt").write_text(f"delta_mib={mib}\n")
        for run, speed in (("bench", 50), ("rerun", 52)):
            (folder / f"big-3b-{run}-{quant}.json").write_text(json.dumps({"n_prompt": 0, "n_gen": 8, "avg_ts": speed}))

    status, _, errors = cli("ingest", folder, *JOIN_OPTIONS)
    [refusal] = errors.splitlines()
    assert status == 1
    assert "sizes.tsv: It is a table with no header" in refusal

    big = ("--where", "model=big-3b")
    points = points_by_quant(cli, "mixed", "vram_increment", "nll", *big)
    assert {quant: point["frontier"] for quant, point in points.items()} == {"F16": True, "Q8_0": True, "Q4_0": False}
    points = points_by_quant(cli, "mixed", "decode_throughput", "nll", *big)
    assert [point["n"] for point in points.values()] == [3, 3, 3]  # two speed trials and one of perplexity


def test_remove_deletes_sources_or_a_whole_study(cli):
    cli("ingest", WALKTHROUGH)
    assert cli("remove", "--study", "walkthrough", "--source", "*-vram-*", "--source", "gone")[0] == 1
    assert "Removed 4 files" in cli("remove", "--study", "walkthrough", "--source", "*-vram-*")[1]
    assert (cli("remove")[0], cli("remove", "--study", "gone")[0], cli("remove", "--study", "walkthrough")[0]) == (
        2,
        1,
        0,
    )
    assert query_column("SELECT count(*) FROM core.samples UNION ALL SELECT count(*) FROM core.sources") == [0, 0]


@pytest.mark.parametrize("name", SAMPLES)
def test_every_sample_is_stored_as_it_was_read(name):
    reading = read(SAMPLES[name])
    stored = reads.unstored_results(Source("s", name, b"", reading)).drop_nulls("metric")
    assert sorted(stored["value"]) == sorted(
        measurement.value for trial in reading.trials for measurement in trial.measurements
    )
