"""Jobs over SSH, against a real sshd. The host runs the stand-in worker."""

import json
import shlex
import signal
import socket
import sys

import psutil
import pytest
import ssh_server
from job_processes import WORKER, alive, hanging_pids, trials, until

from inferdeck.live.jobs import folder, machines
from inferdeck.schemas.specs.base import SpecError

NO_DELAY = "from inferdeck.live.jobs.executors import ssh, ssh_agent; ssh.RECONNECT_DELAY_S = 0; "


@pytest.fixture
def host(tmp_path, home, monkeypatch):
    """A host whose python3 has Inferdeck. `host.install(code)` makes it run that code first."""

    def install(before="", path="host-bin/python3"):
        code = "from inferdeck.live.jobs import worker_processes; from inferdeck.live.jobs.executors import ssh_agent; "
        code += f"worker_processes.WORKER_COMMAND = {WORKER}; {before}ssh_agent.main()"
        variables = f"INFERDECK_HOME={home} TMPDIR={tmp_path}/host-tmp"
        command = f"printf 'Welcome'; cd /; {variables} exec {sys.executable} -c {shlex.quote(code)}"
        ssh_server.write_script(server.folder / path, command)

    (tmp_path / "host-tmp").mkdir()
    with ssh_server.serving(tmp_path / "ssh") as server:
        monkeypatch.setenv("PATH", server.client_path)
        server.install = install
        install()
        yield server


def ssh_of(process):
    [ssh] = psutil.Process(process.pid).children()
    return ssh


def cells(job):
    return [(trial.conditions["round"] + trial.conditions["prompt_len"], trial.status) for trial in trials(job)]


def test_a_job_travels_as_data_and_its_trials_and_log_come_back(cli, spec, host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my text.txt").write_text("naïve words", encoding="utf-8")
    name = f"a'; touch {tmp_path}/ran; $(touch {tmp_path}/ran)"
    status, out, _ = cli("run", spec(name, "b", text="my text.txt", rounds=2), "--on", "ssh:box", "--study", "s")
    assert (status, out.splitlines()[-1]) == (0, "Finished. Kept 12 trials. Study: s")
    [job] = folder.list_jobs()
    conditions = [trial.conditions for trial in trials(job)]
    assert [row["arm"] for row in conditions[::3]] == [name, "b", "b", name]
    labels = {(row["host"], row["device"], row["dataset"], row["words"]) for row in conditions}
    assert labels == {(socket.gethostname(), "Some GPU", "my text.txt", "naïve words")}
    assert job.log().count("noise on stdout") == 4
    assert (host.logins(), (tmp_path / "ran").exists(), list((tmp_path / "host-tmp").iterdir())) == (1, False, [])


def test_a_named_machine_uses_its_own_python(cli, spec, host, home):
    (host.folder / "host-bin/python3").unlink()
    host.install(path="my env/python")
    home.mkdir()
    (home / "config.toml").write_text('[machines.big]\non = "ssh:box"\npython = "~/my env/python"')
    assert cli("run", spec("a"), "--on", "big")[0] == 0


@pytest.mark.parametrize(
    ("before", "problem"),
    [
        (None, "Inferdeck does not start on ssh:box"),
        ("ssh_agent.code_fingerprint = lambda: 'older'; ", "ssh:box has another version of Inferdeck"),
        ("ssh_agent.has_live_extra = lambda: False; ", "needs torch and transformers, and ssh:box lacks them"),
    ],
)
def test_an_unusable_installation_is_refused_with_the_command_that_mends_it(cli, spec, host, before, problem):
    host.install(before) if before else ssh_server.write_script(host.folder / "host-bin/python3", "exit 1;")
    status, _, error = cli("run", spec("a"), "--on", "ssh:box")
    assert (status, folder.list_jobs()[0].status().state) == (1, "refused")
    assert problem in error
    assert "git archive --format=tar.gz HEAD | ssh box 'cat > inferdeck.tar.gz && python3 -m venv" in error


def test_an_unknown_host_key_and_a_missing_text_are_refused(cli, spec, host):
    assert "Host key verification failed" in cli("run", spec("a"), "--on", "ssh:stranger")[2]
    assert "Cannot read the text none.txt" in cli("run", spec("a", text="none.txt"), "--on", "ssh:box")[2]
    assert host.logins() == 0


def test_a_killed_connection_fails_the_rest_of_its_round_and_the_next_round_reconnects(spec, start, host, home):
    process = start(spec("hangs once", rounds=2), "--on", "ssh:box", before=NO_DELAY)
    pids = hanging_pids(home)
    [job] = folder.list_jobs()
    until(lambda: job.status().done == 1 and "noise on stdout" in job.log())  # both arrive in mid-round
    ssh_of(process).kill()
    assert process.wait(60) == 1
    assert cells(job) == [("11", "ok"), ("12", "failed"), ("13", "failed"), ("21", "ok"), ("22", "ok"), ("23", "ok")]
    assert "The connection to ssh:box ended" in job.result_file.read_text()
    until(lambda: not any(map(alive, pids)))


def test_a_host_that_stays_down_interrupts_the_job_and_its_trials_are_stored(spec, start, host, home):
    process = start(spec("hangs", rounds=3), "--on", "ssh:box", before=NO_DELAY)
    hanging_pids(home)
    [job] = folder.list_jobs()
    until(lambda: job.status().done == 1)
    host.process.terminate()
    host.process.wait()
    ssh_of(process).kill()
    assert "rounds 2, 3 could not start in 3 attempts. Cannot connect" in process.communicate(timeout=60)[1]
    assert (job.status().state, job.status().study, len(trials(job))) == ("interrupted", job.name, 3)


@pytest.mark.parametrize("how", ["cancel", "kill", "silence"])
def test_remote_workers_end_with_the_job(spec, start, host, home, tmp_path, how):
    host.install("ssh_agent.SILENCE_LIMIT_S = 3; ")
    process = start(spec("hangs"), "--on", "ssh:box", before=f"{NO_DELAY}ssh_agent.HEARTBEAT_S = 0.2; ")
    pids = [*hanging_pids(home), ssh_of(process).pid]
    [job] = folder.list_jobs()
    until(lambda: job.status().done == 1)
    if how == "cancel":
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1] == f"Error: Cancelled. Kept 1 trial. Study: {job.name}\n"
    else:
        process.send_signal(signal.SIGKILL if how == "kill" else signal.SIGSTOP)
    until(lambda: not any(map(alive, pids)) and not any((tmp_path / "host-tmp").iterdir()))


def test_a_job_waits_only_for_its_own_machine(cli, spec, start, host, home):
    start(spec("hangs", name="first"), "--on", "ssh:box")
    hanging_pids(home)
    start(spec("a", name="second"), "--on", "ssh:box")
    until(lambda: folder.list_jobs()[0].status().text.startswith("Waiting for first-"))
    assert cli("run", spec("a", name="elsewhere"), "--on", "ssh:other-box")[0] == 0
    assert cli("run", spec("a", name="here"))[0] == 0
    assert [job.status().state for job in folder.list_jobs()] == ["done", "done", "waiting", "running"]


@pytest.mark.parametrize("on", ["box", "ssh:", "ssh:-oProxyCommand=x", "ssh:a b", "ssh:a;b", "ssh:$(a)", "slurm:a"])
def test_anything_else_is_no_machine(on):
    with pytest.raises(SpecError, match="There is no machine"):
        machines.choose(on)


@pytest.mark.parametrize(
    ("text", "problem"),
    [("[machines", "Cannot read"), ('machines.a.host = "b"', "machines.a.on: "), ('machines.a.on = "b"', "ssh:HOST")],
)
def test_a_wrong_config_file_names_its_fault(home, text, problem):
    home.mkdir()
    (home / "config.toml").write_text(text)
    with pytest.raises(SpecError, match=problem):
        machines.choose("a")


def test_a_tune_runs_on_a_host_and_stops_a_candidate_that_would_use_up_its_budget(cli, spec, host, home):
    path = spec("a", "hangs", workloads=[{"prompt_len": 2}])
    status, out, err = cli("tune", path, "--minimize", "ttft", "--budget", "3s", "--on", "ssh:box", "--json")
    assert status == 0, err
    answer = json.loads(out)
    verdicts = {candidate["name"]: candidate["verdict"] for candidate in answer["candidates"]}
    assert (verdicts.pop("hangs"), set(verdicts.values())) == ("not reached", {"passes"})
    until(lambda: not any(map(alive, hanging_pids(home))))
    assert {trial.conditions["arm"] for trial in trials(folder.list_jobs()[0])} == {"a"}
