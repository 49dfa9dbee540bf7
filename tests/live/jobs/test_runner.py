"""Jobs, with real processes."""

import json
import signal
import subprocess
import sys

import pytest
from job_processes import alive, hanging_pids, trials, until

import inferdeck
from inferdeck.ingest.detection import read
from inferdeck.live import presets
from inferdeck.live.jobs import folder, runner, worker_processes
from inferdeck.live.jobs.executors import local


def test_each_arm_has_a_new_process_in_each_round_and_the_order_alternates(cli, spec, tmp_path):
    status, out, _ = cli("run", spec("a", "b"), "--rounds", 3, "--study", "s", "-o", tmp_path / "out.json")
    assert (status, out.splitlines()[-1]) == (0, "Finished. Kept 18 trials. Study: s")
    conditions = [trial.conditions for trial in read((tmp_path / "out.json").read_bytes()).trials]
    assert [row["round"] + row["arm"] for row in conditions[::3]] == ["1a", "1b", "2b", "2a", "3a", "3b"]
    assert len({row["pid"] for row in conditions}) == 6
    assert inferdeck.Store().history("s").to_dict()["along"] == "date"
    assert len({row["importer"] for row in conditions}) == (1 if worker_processes.CAN_FORK else 6)
    assert inferdeck.query("SELECT count(DISTINCT trial) FROM results WHERE study = 's'").item() == 18
    assert "noise on stdout" in folder.list_jobs()[0].log()
    assert "rounds = 3" in json.loads((tmp_path / "out.json").read_text())["spec"]


def test_failures_are_recorded_and_the_other_trials_still_run(cli, spec):
    status, out, error = cli("run", spec("killed", "too big", "fine"))
    [job] = folder.list_jobs()
    assert [trial.status for trial in trials(job)] == ["ok", "failed", "ok", *["oom"] * 3, *["ok"] * 3]
    assert {trial.conditions["model"] for trial in trials(job)} == {"m"}
    assert "killed by SIGKILL" in out
    assert (status, job.status().state, job.status().study) == (1, "done", job.name)
    assert "Kept 9 trials, of which 4 did not finish" in error


@pytest.mark.parametrize("forks", ["raise", "crash", "hang", "unsupported"])
def test_a_job_uses_fresh_workers_where_forks_do_not_work(spec, monkeypatch, forks):
    monkeypatch.setenv("FORKS", forks)
    monkeypatch.setattr(worker_processes, "CAN_FORK", forks != "unsupported")
    job = folder.create_job(presets.load(str(spec("a"))))
    runner.run(job, print)
    assert [trial.conditions["pid"] == trial.conditions["importer"] for trial in trials(job)] == [True] * 3
    assert job.log().count("A forked worker did not start") == (0 if forks == "unsupported" else 1)


@pytest.mark.skipif(not worker_processes.CAN_FORK, reason="the worker's parent would be this test")
def test_a_job_goes_on_if_the_forks_parent_dies_and_leaves_no_process(cli, spec, home):
    cli("run", spec("leaves a child", "kills its parent"))
    results = trials(folder.list_jobs()[0])
    assert [trial.status for trial in results] == ["ok"] * 4 + ["failed", "ok"]
    pids = hanging_pids(home) + [int(trial.conditions["pid"]) for trial in results if trial.status == "ok"]
    until(lambda: not any(map(alive, pids)))


def test_an_arm_runs_again_without_a_setting_that_fails(cli, spec):
    names = ("compile fails", "compile fails in load", "always fails")
    _, out, _ = cli("run", spec(arms=[{"name": name, "kv_cache": "static", "compile": True} for name in names]))
    results = trials(folder.list_jobs()[0])
    assert [(trial.status, trial.conditions["compile"], len(trial.caveats)) for trial in results] == [
        ("ok", "true", 0),
        *[("ok", "false", 1)] * 5,
        *[("failed", "false", 1)] * 3,
    ]
    assert results[0].conditions["pid"] != results[1].conditions["pid"] == results[2].conditions["pid"]
    finding = "compile fails could not run with compile, so it ran without it. Its tokens differ."
    assert (results[1].caveats[0].finding, out.count(f"Note: {finding}")) == (finding, 1)


@pytest.mark.parametrize("how", ["button", signal.SIGINT, signal.SIGTERM])
def test_cancelling_keeps_what_finished_and_leaves_no_process(spec, start, home, how):
    process = start(spec("hangs", "never"))
    pids = hanging_pids(home)
    [job] = folder.list_jobs()
    assert (job.status().state, job.status().done) == ("running", 1)
    job.cancel() if how == "button" else process.send_signal(how)
    assert process.communicate(timeout=60)[1] == f"Error: Cancelled. Kept 1 trial. Study: {job.name}\n"
    assert (process.returncode, job.status().state) == (1, "cancelled")
    until(lambda: not any(map(alive, pids)))
    assert inferdeck.query("SELECT count(DISTINCT trial) FROM results").item() == 1


def test_a_second_job_waits_and_a_job_that_is_killed_shows_as_interrupted(spec, start, home):
    first = start(spec("hangs", name="first"))
    pids = hanging_pids(home)
    second = start(spec("fine", name="second"))
    until(lambda: folder.list_jobs()[0].status().text.startswith("Waiting for first-"))
    later, earlier = folder.list_jobs()
    assert not later.log_file.exists()
    first.kill()
    assert second.wait(60) == 0
    assert (earlier.status().state, len(trials(earlier)), len(trials(later))) == ("interrupted", 1, 3)
    until(lambda: not any(map(alive, pids)))


def test_status_survives_a_truncated_event_and_a_job_that_never_started(monkeypatch):
    job = folder.create_job(presets.load("quick", {"name": "../a b"}))
    assert (job.folder.parent, job.title, job.status().state) == (folder.jobs_folder(), "a-b", "waiting")
    monkeypatch.setattr(folder, "START_TIMEOUT_S", 0)
    assert job.status().state == "interrupted"
    job.record(folder.Event("running", "", done=2))
    with (job.folder / "events.jsonl").open("a") as events:
        events.write('\n{"state": "runn')
    assert (job.status().state, job.status().done) == ("interrupted", 2)


def test_a_result_that_cannot_be_stored_is_not_lost(cli, spec, home, tmp_path):
    home.mkdir()
    (home / "inferdeck.duckdb").write_text("damaged")
    status, _, error = cli("run", spec("fine"), "-o", tmp_path / "out.json")
    assert status == 1
    assert f"The result is in {folder.list_jobs()[0].result_file}" in error
    assert len(read((tmp_path / "out.json").read_bytes()).trials) == 3


def test_a_job_that_cannot_run_is_refused_before_any_worker_starts(cli, spec, tmp_path, monkeypatch):
    assert "The presets are quick, " in cli("run", "quik")[2]
    assert "there is no such folder" in cli("run", spec("a"), "-o", tmp_path / "no" / "out.json")[2]
    monkeypatch.setattr(local, "has_live_extra", lambda: False)
    assert 'pip install ".[live]"' in cli("run", "quick")[2]
    assert [(job.status().state, job.log()) for job in folder.list_jobs()] == [("refused", "")] * 2


def test_the_module_runs_a_real_model_without_the_dashboards_libraries(tiny, tmp_path, values_of):
    for name in ("streamlit", "duckdb", "polars", "altair", "typer"):  # `python -m` looks in this folder first
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    rows = 'arms = [{name = "a"}]\nworkloads = [{prompt_len = 8, output_len = 2}]'
    (tmp_path / "s.toml").write_text(f'experiment = "generation"\nmodel = "x"\nnll_context = 32\n{rows}')
    command = [sys.executable, "-m", "inferdeck.live", "s.toml", "-o", "r.json", "--rounds=1", "--model", tiny()]
    subprocess.run(command, cwd=tmp_path, check=True)
    [trial] = read((tmp_path / "r.json").read_bytes()).trials
    assert {"ttft", "nll", "model_bytes"} <= values_of(trial).keys()
