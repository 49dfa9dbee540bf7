"""Killed processes, a full disk and a damaged file: the store stays consistent, and the error names the cause."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

import inferdeck
from inferdeck.api.studies import Catalog
from inferdeck.schemas.errors import StoreError
from inferdeck.store import cache, frames
from inferdeck.store.database import Database

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX processes")

SIZES = """
    SELECT name, count(DISTINCT trial), sum(measurements), sum(series), sum(samples)
    FROM core.sources FULL JOIN core.trials USING (source)
    FULL JOIN (SELECT trial, count(*) AS measurements FROM core.measurements GROUP BY 1) USING (trial)
    FULL JOIN (SELECT trial, count(*) AS series FROM core.series GROUP BY 1) USING (trial)
    FULL JOIN (SELECT trial, count(*) AS samples FROM core.samples GROUP BY 1) USING (trial)
    GROUP BY source, name
"""


@pytest.fixture
def runs(tmp_path):
    (tmp_path / "runs").mkdir()
    rng = random.Random(0)
    for index in range(15):
        trials = [{"series": [{"values": {"ttft": [rng.random() for _ in range(1500)]}}]} for _ in range(2)]
        (tmp_path / "runs" / f"{index}.json").write_text(json.dumps({"format": "inferdeck.result/1", "trials": trials}))
    return tmp_path / "runs"


def command(*arguments, before=""):
    script = f"from inferdeck.api import public; from inferdeck.cli import main; {before}main.main()"
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=60)
    assert "Traceback" not in process.stderr
    return process.returncode, process.stderr


@pytest.mark.slow
@pytest.mark.parametrize("work", ["ingest", "removal", "migration"])
def test_the_store_stays_consistent_when_killed_at_fifty_moments(cli, home, runs, released, tmp_path, work):
    arguments = {
        "ingest": ["ingest", str(runs)],
        "removal": ["remove", "--study", "runs"],
        "migration": ["sql", "FROM results LIMIT 0"],
    }[work]
    home.mkdir()
    if work == "migration":
        released(1)
    elif work == "removal":
        cli("ingest", runs)
    start = shutil.copytree(home, tmp_path / "start")
    if work == "ingest":
        cli("ingest", runs)
    complete_sizes = set(inferdeck.query(SIZES).rows())
    rng = random.Random(1)
    killed = 0

    script = [sys.executable, Path(__file__).parent / "kill_command.py"]
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as killer:

        def run(delay):
            shutil.rmtree(home)
            shutil.copytree(start, home)
            print(json.dumps([delay, "inferdeck", *arguments]), file=killer.stdin, flush=True)
            return json.loads(killer.stdout.readline())

        possible_sizes = {"ingest": (0, 5, 10, 15), "removal": (15, 0), "migration": (7,)}[work]
        undisturbed = [run(None) for _ in range(2)]
        assert [status for _, status in undisturbed] == [0, 0]
        assert len(inferdeck.query(SIZES)) == possible_sizes[-1]
        seconds = min(seconds for seconds, _ in undisturbed)
        while killed < 50:
            _, status = run(rng.uniform(0, seconds))
            assert status in (0, -signal.SIGKILL)
            killed += status != 0
            sizes = inferdeck.query(SIZES).rows()
            assert set(sizes) <= complete_sizes
            assert len(sizes) in possible_sizes
            if killed % 10 == 0:  # and it can be written to
                assert cli("ingest", runs / "0.json")[0] == 0


@pytest.mark.parametrize("work", ["ingest", "backup"])
def test_a_full_disk_is_reported_and_changes_nothing(stored, contents, runs, tmp_path, work):
    before = contents()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)); "
    code, error = command(work, runs if work == "ingest" else tmp_path / "copy", before=limit)
    assert (code, "The disk is full" in error, contents()) == (1, True, before), error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "runs"]


def test_a_read_only_folder_can_be_read_but_not_changed(cli, fixtures, monkeypatch):
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders are closed to other users
        monkeypatch.setenv("INFERDECK_HOME", name)
        cli("ingest", fixtures)
        before = Database.in_folder().path.read_bytes()
        for path in (*Path(name).iterdir(), Path(name)):
            path.chmod(0o555)
        # Root may write anywhere. Python's own files may be closed to others, so imports come first.
        preload = "import inferdeck, os, typer._adapters, rich.table; inferdeck.query('FROM results'); "
        unprivileged = f"{preload}os.geteuid() or os.seteuid(65534); "
        code, error = command("remove", "--study", "fixtures", before=unprivileged)
        assert (code, "Check its permissions" in error, Database.in_folder().path.read_bytes()) == (1, True, before), (
            error
        )
        assert command("sql", "FROM results", "--json", before=unprivileged) == (0, "")


@pytest.mark.parametrize("damage", ["emptied", "cut", "overwritten", "scrambled"])
def test_a_damaged_store_is_named_and_left_alone(cli, stored, fixtures, damage):
    intact = Database.in_folder().path.read_bytes()
    noise = random.Random(0).randbytes(len(intact))
    damaged = {"emptied": b"", "cut": intact[:20_000], "overwritten": noise, "scrambled": intact[:12_288] + noise}
    content = damaged[damage]
    Database.in_folder().path.write_bytes(content)
    for arguments in (["ingest", fixtures / "own.txt"], ["sql", "FROM results"]):
        code, _, error = cli(*arguments)
        assert (code, "restore a backup" in error, Database.in_folder().path.read_bytes()) == (1, True, content), error


def test_a_writer_waits_for_a_long_read_by_inferdeck(stored, fixtures):
    short_wait = "from inferdeck.store import database; database.OTHER_PROGRAM_WAIT_S = 0.01; "
    outcome = []
    writer = threading.Thread(target=lambda: outcome.append(command("ingest", fixtures / "own.txt", before=short_wait)))
    with Database.in_folder().reading():
        writer.start()
        writer.join(4)
    writer.join()
    assert outcome == [(0, "")]


def test_a_lazily_fetched_study_is_consistent_or_raises(stored, study, monkeypatch):
    eager = Catalog().load(["fixtures"])
    monkeypatch.setattr(frames, "SMALL_TRIALS", 0)
    lazy = Catalog().load(["fixtures"])
    study(({}, {"ttft": [1, 2]}))
    assert lazy.labels() == eager.labels()
    for name in ("ttft", "step_time"):
        assert lazy.measurements(name).equals(eager.measurements(name))
        assert lazy.samples(name).to_dicts() == eager.samples(name).select(lazy.samples(name).columns).to_dicts()
    lazy = Catalog().load(["s"])
    Catalog().remove(Catalog().sources(["s"]))
    study(({}, {"ttft": [7, 8]}))
    with pytest.raises(StoreError, match="changed the study"):
        lazy.samples("ttft")


def test_the_cache_reloads_only_the_study_that_changed(stored, study, monkeypatch):
    monkeypatch.setattr(cache, "MTIME_RESOLUTION_S", 0)
    study(({}, {"nll": 1}))
    other, first = Catalog().load_cached(["fixtures"]), Catalog().load_cached(["s"])
    study(({}, {"nll": 2}))
    assert (first.trials.height, Catalog().load_cached(["s"]).trials.height) == (1, 2)
    assert Catalog().load_cached(["fixtures"]) is other
