"""Adding a folder: what is skipped, how files are named, and how a study follows its folder."""

import shutil
import zipfile
from types import SimpleNamespace

import pytest

import inferdeck
from inferdeck.analysis.points.view import build_view
from inferdeck.api.studies import Catalog
from inferdeck.ingest import files, overrides
from inferdeck.ingest.folders import watch
from inferdeck.ingest.screening import Globs
from inferdeck.schemas.errors import StoreError
from inferdeck.schemas.records import Options


@pytest.fixture
def write(tmp_path, monkeypatch):
    """write("runs/a.csv", fp16=10) writes a table with a row for each quant."""
    monkeypatch.chdir(tmp_path)

    def write(name, content=None, **ttft_by_quant):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        rows = "".join(f"{quant},{ttft}\n" for quant, ttft in ttft_by_quant.items())
        (tmp_path / name).write_bytes(f"quant,ttft_ms\n{rows}".encode() if content is None else content)

    return write


def stored(*keys):
    conditions = "".join(f", conditions['{key}']" for key in keys)
    return inferdeck.query(f"SELECT source, value{conditions} FROM results ORDER BY ALL").rows()


def edit_trial(position, **conditions):
    [row] = Catalog().sources(["runs"]).to_dicts()
    source = Catalog().read_stored(row, Options.from_json(row["options"]))
    rows = [dict(trial.conditions) for trial in source.reading.trials]
    rows[position] |= conditions
    Catalog().set_options(row, overrides.with_edits(source.options, source.reading.trials, rows))


def test_files_that_are_no_results_are_skipped_in_one_line(cli, write):
    write("runs/a.csv", fp16=10)
    write("runs/README.md", b"| quant | ttft_ms |\n|---|---|\n| fp16 | 10 |\n")
    write("runs/plot.png", b"\x89PNG\0\0\0")
    write("runs/run.sh", b"batch_size=8 latency_ms=30\n")
    write("runs/config.json", b'{"port": 8000}')
    write("runs/todo", b"Try the other driver.\n")
    status, out, err = cli("ingest", "runs")
    assert (status, err, stored()) == (0, "", [("a.csv", 10)])
    assert "skipped        5 files with no results: config.json, todo, README.md, plot.png, run.sh.\n" in out
    assert cli("ingest", "runs/README.md")[0] == 0  # a file that is named is always read
    assert cli("ingest", "runs/plot.png")[0] == 1


@pytest.mark.parametrize("content", [b'{"mean_ttft_ms": 1', b"", b"\0x" * 99, b"Internal Server Error"])
def test_a_broken_result_in_a_folder_is_still_a_failure(cli, write, content):
    write("runs/a.csv", fp16=10)
    write("runs/b.json", content)
    status, _, err = cli("ingest", "runs")
    assert (status, err.startswith("refused        b.json")) == (1, True)


def test_finding_no_result_at_all_is_a_failure(cli, write):
    write("runs/README.md", b"Soon.")
    assert cli("ingest", "runs")[::2] == (1, "Error: There is no result file in runs.\n")
    write("runs/a.csv", fp16=10)
    assert "leave no result file" in cli("ingest", "runs", "--include", "*.json")[2]


@pytest.mark.parametrize(
    ("glob", "matched"),
    [
        ("*.json", "a.json old/b.json old/x/c.json"),
        ("**/*.json", "a.json old/b.json old/x/c.json"),
        ("old", "old/b.json old/x/c.json old/x/d.log"),
        ("old/*.json", "old/b.json"),
        ("old/**/*.json", "old/b.json old/x/c.json"),
        ("o*.json", ""),
    ],
)
def test_a_glob_matches_the_end_of_a_path_or_a_folder(glob, matched):
    names = ["a.json", "old/b.json", "old/x/c.json", "old/x/d.log"]
    assert list(filter(Globs(include=[glob]).keep, names)) == matched.split()
    assert set(filter(Globs(exclude=[glob]).keep, names)) == set(names) - set(matched.split())


def test_globs_and_skipping_reach_into_archives(cli, write):
    write("runs/warmup.csv", fp16=99)
    with zipfile.ZipFile("runs/more.zip", "w") as archive:
        for name in ("a.csv", "b.txt", "warmup.csv", "README.csv"):
            archive.writestr(name, "quant,ttft_ms\nfp16,10\n")
    assert cli("ingest", "runs", "--include", "*.csv", "--exclude", "warm*")[0] == 0
    assert stored() == [("more.zip/a.csv", 10)]


def test_names_keep_the_folders_that_tell_files_apart(cli, write):
    for value, device in enumerate(("h100", "a100", "l4"), 1):
        write(f"all/{device}/logs/run.csv", fp16=value)
    cli("ingest", "all/h100/logs/run.csv", "all/a100/logs", "--study", "s")
    cli("ingest", "all/l4/logs/run.csv", "--study", "s")
    assert stored() == [("a100/logs/run.csv", 2), ("h100/logs/run.csv", 1), ("l4/logs/run.csv", 3)]
    assert "0 added, 3 already there" in cli("ingest", "all", "--study", "s")[1]


@pytest.mark.parametrize("typed", [False, True])
def test_another_folder_with_the_same_names_replaces_nothing(cli, write, typed):
    for value, device in enumerate(("h100", "a100"), 1):
        write(f"{device}/logs/run.csv", fp16=value)
        cli("ingest", f"{device}/logs", "--sync", *(["--set", f"device={device}"] if typed else []))
    write("h100/logs/run.csv", fp16=3)
    cli("ingest", "h100/logs", "--sync")
    assert set(stored()) == {("run.csv", 3), ("run.csv", 2)}


def variants(study):
    return {point.shared.get("variant"): point.runs for point in build_view(Catalog().load([study]), ["ttft"]).points}


def test_folders_that_are_added_one_at_a_time_stay_apart_and_may_move(cli, write):
    for value, name in enumerate(("a100/run1", "a100/run2", "h100/run1", "l4/run7"), 1):
        write(f"{name}.csv", fp16=value)
    for folder in ("a100", "h100", "l4/run7.csv"):
        cli("ingest", folder, "--study", "s")
    assert variants("s") == {"a100": 2, "h100": 1, "l4": 1}
    shutil.move("l4", "l40")
    write("l40/run8.csv", fp16=9)
    cli("ingest", "l40", "--study", "s")
    assert variants("s") == {"a100": 2, "h100": 1, "l40": 2}


def test_files_stored_without_their_folders_are_recognised(cli, write, tmp_path):
    for value, device in enumerate(("h100", "a100"), 1):
        write(f"{device}/run.csv", fp16=value)
        list(Catalog().ingest([files.InputFile("s", "run.csv", (tmp_path / device / "run.csv").read_bytes)], Options()))
    assert "0 added, 2 already there" in cli("ingest", "h100", "a100", "--study", "s")[1]
    write("h100/run.csv", fp16=3)  # either stored file could be its earlier version
    assert "1 added, 0 replaced" in cli("ingest", "h100", "--study", "s", "--sync")[1]


def test_sync_replaces_a_changed_file_and_keeps_one_that_left_or_broke(cli, write, tmp_path):
    for value, name in enumerate("abcd", 1):
        write(f"runs/{name}.csv", fp16=value)
    cli("ingest", "runs", "--set", "site=lab")
    write("runs/a.csv", fp16=5)
    write("runs/b.csv", b"quant,ttft_ms\n")
    (tmp_path / "runs/c.csv").unlink()
    status, out, _ = cli("ingest", "runs", "--sync")
    assert (status, "0 added, 1 replaced, 1 already there, 1 refused" in out) == (1, True)
    assert stored("site") == [("a.csv", 5, "lab"), ("b.csv", 2, "lab"), ("c.csv", 3, "lab"), ("d.csv", 4, "lab")]


def test_sync_follows_a_folder_that_has_moved(cli, write):
    write("runs/a.csv", fp16=1)
    write("runs/b.csv", fp16=2)
    cli("ingest", "runs")
    shutil.move("runs", "elsewhere")
    for name, value in (("a", 3), ("b", 4)):
        write(f"elsewhere/{name}.csv", fp16=value)
        cli("ingest", "elsewhere", "--study", "runs", "--sync")
    assert stored() == [("a.csv", 3), ("b.csv", 4)]


def test_sync_keeps_an_edit_on_its_own_row(cli, write):
    write("runs/a.csv", fp16=1, int8=2)
    cli("ingest", "runs")
    edit_trial(1, note="hot")
    write("runs/a.csv", int4=3, fp16=4, int8=5)
    cli("ingest", "runs", "--sync")
    expected = [("a.csv", 3, None), ("a.csv", 4, None), ("a.csv", 5, "hot")]
    assert stored("note") == expected
    write("runs/a.csv", int4=6, fp16=7, fp8=8)
    assert "no longer has that trial" in cli("ingest", "runs", "--sync")[2]
    assert stored("note") == expected


def test_sync_never_undoes_an_edit_made_meanwhile(cli, write, tmp_path):
    write("runs/a.csv", fp16=1)
    cli("ingest", "runs")
    write("runs/a.csv", fp16=2)
    outcomes = Catalog().ingest(files.find([tmp_path / "runs"]), Options(), sync=True)
    edit_trial(0, note="hot")
    with pytest.raises(StoreError, match="meanwhile"):
        list(outcomes)
    assert stored("note") == [("a.csv", 1, "hot")]


def test_watch_takes_each_file_once_it_has_stopped_changing(cli, write, tmp_path, monkeypatch):
    def steps():
        yield write("runs/a.csv", fp16=2)
        yield write("runs/b.csv", b"quant,tt")
        yield write("runs/b.csv", fp16=3)
        yield (tmp_path / "runs/a.csv").unlink()
        yield
        raise KeyboardInterrupt

    write("runs/a.csv", fp16=1)
    between_polls = steps()
    monkeypatch.setattr(watch, "sleep", lambda _: next(between_polls))
    status, out, err = cli("ingest", "runs", "--watch")
    assert (status, err, stored()) == (0, "", [("a.csv", 2), ("b.csv", 3)])
    assert [line.split()[0] for line in out.splitlines() if ".csv" in line] == ["added", "replaced", "added"]


def test_a_study_remembers_its_pattern_and_conditions(cli, write, tmp_path):
    write("runs/h100-a.csv", fp16=1)
    cli("ingest", "runs", "--name-pattern", "{device}-{_}", "--set", "build=1")
    cli("reread", "--study", "runs", "--set", "site=lab")
    cli("reread", "--study", "runs", "--source", "*", "--set", "note=hot")
    Catalog().rename_study("runs", "s")
    cli("backup", "copy", "--study", "s")
    cli("remove", "--study", "s")
    write("l4-a.csv", fp16=2)
    cli("ingest", "l4-a.csv", "--study", "s")  # a new study of the old name
    assert stored("device", "site") == [("l4-a.csv", 2, None, None)]
    cli("remove", "--study", "s")
    cli("restore", "copy")
    assert "the name pattern {device}-{_}; site=lab" in cli("ingest", "l4-a.csv", "--study", "s")[1]
    write("home-b.csv", fp16=3)
    cli("ingest", "home-b.csv", "--study", "s", "--name-pattern", "{site}-{_}")
    assert stored("device", "site", "build", "note") == [
        ("h100-a.csv", 1, "h100", "lab", "1", "hot"),
        ("home-b.csv", 3, None, "home", None, None),
        ("l4-a.csv", 2, "l4", "lab", None, None),
    ]


def test_what_was_set_can_be_seen_and_withdrawn(cli, write):
    write("runs/h100-a.csv", fp16=1)
    cli("ingest", "runs")
    cli("reread", "--study", "runs", "--name-pattern", "{device}-{_}", "--set", "quant=int8")
    assert [" ".join(line.split()) for line in cli("conditions", "--study", "runs")[1].splitlines()[1:]] == [
        "Name pattern {device}-{_} 1 file, and later ones",
        "quant=int8 1 file, and later ones",
    ]
    assert "not a condition that you set" in cli("conditions", "--study", "runs", "--unset", "quant=int4")[2]
    assert cli("conditions", "--study", "runs", "--unset", "quant", "--unset-pattern")[0] == 0
    write("runs/l4-a.csv", fp16=2)
    cli("ingest", "runs")
    assert stored("quant", "device") == [("h100-a.csv", 1, "fp16", None), ("l4-a.csv", 2, "fp16", None)]


def test_a_correction_touches_only_files_of_its_shape(cli, write):
    write("runs/server.csv", b"model,concurrency,latency\nm,1,1.2\n")
    write("runs/server2.csv", b"model,concurrency,latency\nm,8,2.5\n")
    write("runs/kernel.csv", b"model,quant,latency\nm,fp16,35\n")
    cli("ingest", "runs")
    before = stored()
    status, _, err = cli("reread", "--map", "latency=e2e:s")
    assert (status, "kernel.csv and server.csv" in err, stored()) == (1, True, before)
    sources = Catalog().sources(["runs"])
    row = sources.filter(name="server.csv").row(0, named=True)
    shape = Catalog().read_stored(row, Options()).reading.layout.shape
    list(Catalog().correct_fields(sources, shape, {"latency": "e2e:s"}))
    assert cli("reread")[0] == 0
    assert stored() == [("kernel.csv", 35), ("server.csv", 1200), ("server2.csv", 2500)]
    assert cli("reread", "--source", "kernel.csv", "--map", "latency=e2e:us")[0] == 0
    assert stored() == [("kernel.csv", 0.035), ("server.csv", 1200), ("server2.csv", 2500)]


def test_a_live_result_does_not_take_a_studys_pattern(cli, write, tmp_path):
    write("runs/m-fp16.csv", fp16=1)
    cli("ingest", "runs", "--name-pattern", "{model}-{_}")
    write("result", int8=2)
    Catalog().add_job(SimpleNamespace(name="quick-0412", result_file=tmp_path / "result"), "runs")
    assert stored("model") == [("m-fp16.csv", 1, "m"), ("quick-0412.json", 2, None)]
