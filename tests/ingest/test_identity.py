"""Name patterns, edits, remembered mappings, re-reading and archives, through the store."""

import gzip
import io
import json
import tarfile
import zipfile
from pathlib import Path

import pytest

import inferdeck
from inferdeck.ingest import overrides, pipeline
from inferdeck.ingest.formats.llama_cpp import llama_bench
from inferdeck.ingest.parsing import archives
from inferdeck.schemas.errors import InferdeckError, RefusedError
from inferdeck.schemas.records import Options
from inferdeck.schemas.tables import conditions_of
from inferdeck.store import reads

ROOT = Path(__file__).parents[2]
WALKTHROUGH, QUANT_STUDY = ROOT / "docs" / "walkthrough", ROOT.parent / "shared" / "corpus" / "quant-study"
JOIN = ("--name-pattern", "{model}-{_}-{quant}", "--map", "delta_mib=vram_increment:MiB")
BENCH = WALKTHROUGH / "tiny-1b-bench-F16.json"


def points(cli, study, x, y, *more):
    status, out, _ = cli("frontier", "--study", study, "-x", x, "-y", y, *more, "--json")
    assert status == 0
    found = json.loads(out)["points"]
    assert len({point["conditions"]["quant"] for point in found}) == len(found)
    return {point["conditions"]["quant"]: point for point in found}


def column(sql):
    return inferdeck.query(sql).to_series().to_list()


@pytest.mark.parametrize(
    ("pattern", "path", "named"),
    [
        ("{model}-{_}-{quant}", "/a-b/qwen2.5-3b-ppl-Q4_K_M.log", {"model": "qwen2.5-3b", "quant": "Q4_K_M"}),
        ("{model}-{quant}", "qwen2.5-F16", {"model": "qwen2.5", "quant": "F16"}),
        ("{model}-{quant}", "a-b.json.gz", {"model": "a", "quant": "b"}),
        ("{device}/run_c{concurrency}", "/x/h100/run_c8.json", {"device": "h100", "concurrency": "8"}),
        ("{model}-{quant}", "a-b/plain.log", {}),
        ("{device}/{model}", "plain.log", {}),
        ("{model}-{_}-{quant}", "a-b.log", {}),
    ],
)
def test_a_name_pattern(pattern, path, named):
    assert overrides.named_by(overrides.parse_pattern(pattern), path) == named


@pytest.mark.parametrize("pattern", ["model", "{a}{b}", "{a}-{a}", "{a", "{}", "{study}", "{api_key}"])
def test_a_faulty_pattern(pattern):
    with pytest.raises(InferdeckError):
        overrides.parse_pattern(pattern)


def test_three_tools_meet_on_one_chart(cli):
    assert cli("ingest", WALKTHROUGH, *JOIN)[0] == 0
    found = points(cli, "walkthrough", "vram_increment", "nll")
    assert {quant for quant, point in found.items() if point["frontier"]} == {"F16", "Q8_0", "Q4_K_M"}
    assert (found["Q4_0"]["x"], found["F16"]["y"]) == pytest.approx((1200 * 2**20, 2.0794415))
    other = points(cli, "walkthrough", "vram_increment", "nll", "--where", "nll.basis=40 chunks, n_ctx=512")
    assert set(other) == {"F16", "Q4_K_M"}
    # JSON and Markdown are two runs of one point, and the prefill test adds no point of its own.
    assert points(cli, "walkthrough", "model_bytes", "decode_throughput")["F16"]["y"] == 102


def test_a_markdown_baseline_does_not_pool_with_another_files_variant(cli, tmp_path):
    (tmp_path / "a.md").write_text("| model | size | test | t/s |\n|-|-|-|-|\n| m F16 | 1 GiB | tg8 | 5 |\n")
    (tmp_path / "b.md").write_text("| model | size | fa | test | t/s |\n|-|-|-|-|-|\n| m F16 | 1 GiB | 1 | tg8 | 7 |\n")
    cli("ingest", tmp_path, "--study", "s")
    out = cli("frontier", "--study", "s", "-x", "model_bytes", "-y", "decode_throughput", "--json")[1]
    assert [point["y"] for point in json.loads(out)["points"]] in ([5, 7], [7, 5])


@pytest.mark.skipif(not QUANT_STUDY.is_dir(), reason="the real files are not part of the project")
def test_the_quant_study(cli):
    status, _, errors = cli("ingest", QUANT_STUDY, *JOIN)
    assert (status, errors.count("sizes.tsv: It is a table with no header"), errors.count("\n")) == (1, 2, 2)
    qwen = ("--where", "model=qwen2.5-3b-instruct")
    found = points(cli, "quant-study", "vram_increment", "nll", *qwen)
    assert (len(found), sum(point["frontier"] for point in found.values())) == (16, 11)
    assert [point["n"] for point in points(cli, "quant-study", "decode_throughput", "nll", *qwen).values()] == [3] * 16


def test_a_name_that_does_not_match_is_read_and_noted(cli):
    reading = json.loads(cli("inspect", BENCH, "--name-pattern", "{a}+{b}", "--json")[1])
    assert "does not match" in reading["notes"][0]
    assert reading["trials"][0]["conditions"]["model"] == "tiny-1b"


def test_a_mapping_is_remembered_for_its_shape(cli, tmp_path):
    for name, text in {"a": "t=1\nppl=5", "b": "PPL=6\nt=2", "c": "t=3\nnll=1"}.items():
        (tmp_path / name).write_text(text)
    assert "did nothing for gone" in cli("ingest", tmp_path / "a", "--map", "t=ttft:s", "--map", "gone=nll")[2]
    cli("ingest", tmp_path / "b", tmp_path / "c")
    assert column("SELECT value FROM results WHERE metric = 'ttft' ORDER BY 1") == [1000, 2000]
    assert "remembered" in cli("inspect", tmp_path / "b")[1]
    assert cli("inspect", tmp_path / "a", "--map", "t=ttft:MiB")[0] == 2


def edit(change):
    [(study, name, sha256, text)] = reads.sources(["s"]).select("study", "name", "sha256", "options").rows()
    source = pipeline.stored(study, name, sha256, Options.from_json(text))
    trials = source.reading.trials
    options = overrides.edited(source.options, trials, [t.conditions | c for t, c in zip(trials, change, strict=True)])
    pipeline.renew([pipeline.stored(study, name, sha256, options)])


def test_edits_follow_their_trial_through_a_better_reader(cli, monkeypatch):
    cli("ingest", BENCH, "--study", "s", "--name-pattern", "{arm}-bench-{_}")
    edit([{"device": "", "note": "slow"}, {"device": ""}])
    old = llama_bench.read
    monkeypatch.setattr(llama_bench, "read", lambda document: old(document)[::-1])
    monkeypatch.setattr(llama_bench, "VERSION", 2)
    assert cli("reread")[0] == 0
    first, second = map(conditions_of, reads.tables(["s"]).trials.to_dicts())
    assert (first.get("note"), second["note"], second["prompt_len"], second["arm"]) == (None, "slow", "512", "tiny-1b")
    assert "device" not in first | second
    assert reads.sources(["s"])["reader_version"].to_list() == [2]

    before = inferdeck.query("FROM results")
    monkeypatch.setattr(llama_bench, "read", lambda document: old(document)[1:])
    status, _, errors = cli("reread")
    assert (status, "no longer found" in errors) == (1, True)
    assert inferdeck.query("FROM results").equals(before)


def test_reread_adds_options_and_keeps_earlier_ones(cli):
    cli("ingest", WALKTHROUGH, "--set", "site=lab")
    assert cli("reread", "--study", "walkthrough", *JOIN)[0] == cli("reread")[0] == 0
    assert len(points(cli, "walkthrough", "vram_increment", "nll", "--where", "site=lab")) == 4
    assert cli("reread", "--set", "site=all")[0] == 2


def test_remove(cli):
    cli("ingest", WALKTHROUGH)
    assert cli("remove", "--study", "walkthrough", "--source", "*-vram-*", "--source", "gone")[0] == 1
    assert "Removed 4 files" in cli("remove", "--study", "walkthrough", "--source", "*-vram-*")[1]
    assert (cli("remove")[0], cli("remove", "--study", "gone")[0], cli("remove", "--study", "walkthrough")[0]) == (
        2,
        1,
        0,
    )
    assert column("SELECT count(*) FROM core.samples UNION ALL SELECT count(*) FROM core.sources") == [0, 0]


@pytest.mark.parametrize("name", ["runs.zip", "runs.tar.gz"])
def test_an_archive_is_like_a_folder(cli, tmp_path, name):
    files = sorted(WALKTHROUGH.iterdir())
    with (
        zipfile.ZipFile(tmp_path / "runs.zip", "w") as packed,
        tarfile.open(tmp_path / "runs.tar.gz", "w:gz") as tarred,
    ):
        for file in files:
            packed.write(file, file.name)
            tarred.add(file, file.name)
    assert cli("ingest", tmp_path / name, "--study", "s", *JOIN)[0] == 0
    assert reads.sources(["s"])["name"].to_list() == [f"{name}/{file.name}" for file in files]
    assert len(points(cli, "s", "vram_increment", "nll")) == 4
    assert len(pipeline.read_file(tmp_path / name, {}).reading.trials) == reads.tables(["s"]).trials.height


def test_unpacking_is_bounded(monkeypatch):
    monkeypatch.setattr(archives, "MAX_BYTES", 1000)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", bytes(600))
        archive.writestr("b", bytes(600))
    for content in (gzip.compress(bytes(2000)), packed.getvalue()):
        with pytest.raises(RefusedError, match="larger than the limit"):
            archives.unpack(content, print)
