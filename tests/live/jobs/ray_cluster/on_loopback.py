"""Jobs on a real Ray cluster with pretended GPUs. `test_ray_cluster.py` runs this file in a network namespace."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest

import inferdeck
from inferdeck.ingest.detection import read
from inferdeck.live.jobs import dispatch, folder, machines
from inferdeck.live.jobs.executors.ray_cluster import RayExecutor, list_devices
from inferdeck.live.jobs.round_messages import Round
from inferdeck.schemas.specs.base import SpecError
from inferdeck.schemas.specs.parser import validate

if [name for name, interface in psutil.net_if_stats().items() if interface.isup] != ["lo"]:
    pytest.exit("These tests run only where loopback is the one interface. Run test_ray_cluster.py.", 1)

HAS_CLIENT = bool(os.environ.get("CI") or importlib.util.find_spec("grpc"))
CLIENT = "ray:ray://127.0.0.1:10001"


class Nodes:
    """A cluster whose head offers nothing, as is usual."""

    def __init__(self, temporary):
        from ray.cluster_utils import Cluster

        head = {"num_cpus": 0, "include_dashboard": False, "temp_dir": temporary, "no_monitor": True}
        head |= {"ray_client_server_port": 10001 if HAS_CLIENT else None, "include_log_monitor": False}
        with patch("ray._private.node.Node.start_api_server"):  # it would query clouds' metadata services
            self.cluster = Cluster(initialize_head=True, head_node_args=head)
        self.on = f"ray:{self.cluster.address}"

    def add(self, name, gpus, **environment):
        with patch.dict(os.environ, NODE_NAME=name, **environment):
            return self.cluster.add_node(
                num_cpus=2, num_gpus=gpus, resources={"accelerator_type:H100": 1}, include_log_monitor=False
            )

    def kill(self, node):
        self.cluster.remove_node(node, allow_graceful=False)


@pytest.fixture(scope="module", autouse=True)
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as changes, tempfile.TemporaryDirectory(dir="/tmp") as temporary:
        changes.chdir(tmp_path_factory.mktemp("cwd"))
        changes.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        changes.setenv("RAY_TMPDIR", temporary)
        changes.setenv("TMPDIR", temporary)  # a killed node leaves its job's folder
        changes.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        changes.delenv("RAY_ADDRESS", raising=False)
        yield Path(temporary)


@pytest.fixture(scope="module")
def nodes(environment):
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_TOKEN": "test"}
    settings |= {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
    settings |= {"RAY_worker_niceness": "0", "RAY_health_check_period_ms": "1000", "GRPC_ENABLE_FORK_SUPPORT": "0"}
    with patch.dict(os.environ, settings):
        nodes = Nodes(str(environment / "ray"))
        nodes.add("a", gpus=2)
        nodes.b = nodes.add("b", gpus=1)
        yield nodes
        nodes.cluster.shutdown()


@pytest.fixture
def gate(tmp_path):
    (tmp_path / "gate").mkdir()
    return tmp_path / "gate"


@pytest.fixture
def spec(gate):
    def make(arm="a", **settings):
        rows = {"arms": [{"name": arm}], "workloads": [{"prompt_len": 1}, {"prompt_len": 2}]}
        return validate({"experiment": "generation", "model": str(gate), "rounds": 1} | rows | settings)

    return make


@pytest.fixture
def start(tmp_path):
    """Start `inferdeck run`, and return its process and its job."""
    started = []

    def run(spec, on):
        (tmp_path / "spec.toml").write_text(spec.toml())
        command = [sys.executable, "-c", "from inferdeck.cli.main import main; main()", "run", tmp_path / "spec.toml"]
        started.append(subprocess.Popen([*command, "--on", on, "--study", "s"]))
        until(lambda: len(folder.list_jobs()) == len(started))
        return started[-1], folder.list_jobs()[0]

    yield run
    for process in started:
        process.kill()
        process.wait()


def until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def stopped(gate, count):
    """Wait until this many workers are at the gate, and return each one's process and node."""
    until(lambda: len(list(gate.iterdir())) >= count)
    return {psutil.Process(int(pid)): node for node, pid in (path.name.split() for path in gate.iterdir())}


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def trials(job):
    return read(job.result_file.read_bytes()).trials if job.result_file.exists() else []


def executor(spec, on):
    job = folder.create_job(spec, machines.choose(on))
    return job, closing(RayExecutor(job))


def refusal(spec, on):
    with executor(spec, on)[1] as ray, pytest.raises(SpecError) as error:
        ray.connect()
    return str(error.value)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_private_ray_uses_every_gpu_stays_on_loopback_and_leaves_nothing(monkeypatch, spec, gate, start, ending):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 2}')
    process, job = start(spec("stops at 2", rounds=2), "ray:local")
    workers = stopped(gate, 2)
    assert {worker.environ()["CUDA_VISIBLE_DEVICES"] for worker in workers} == {"0", "1"}
    family = psutil.Process(process.pid).children(recursive=True)
    assert set(workers) < set(family)
    sockets = [socket for member in family if alive(member) for socket in member.net_connections()]
    assert {socket.laddr.ip.removeprefix("::ffff:") for socket in sockets} == {"127.0.0.1"}
    arguments = [argument for member in family if alive(member) for argument in member.cmdline()]
    assert not any(argument.endswith("dashboard.py") for argument in arguments)
    [temporary, *_] = [argument.removeprefix("--temp_dir=") for argument in arguments if "--temp_dir=" in argument]
    until(lambda: len(trials(job)) == 2)
    process.send_signal(ending)
    process.wait()
    until(lambda: not any(map(alive, family)))
    assert not Path(temporary).exists()
    assert job.status().state == ("cancelled" if ending == signal.SIGTERM else "interrupted")


def test_rounds_run_at_once_each_on_a_gpu_and_a_killed_node_loses_only_its_unfinished_trials(
    nodes, spec, gate, start, tmp_path
):
    (tmp_path / "mine.txt").write_text("Only here.")
    process, job = start(spec("stops at 2", rounds=4, text=str(tmp_path / "mine.txt")), nodes.on)
    workers = stopped(gate, 3)
    until(lambda: len(trials(job)) == 3 and "measuring on b" in job.log())
    places = {(trial.conditions["device"], trial.conditions["gpus"]) for trial in trials(job)}
    assert places == {("cuda of a", "[0]"), ("cuda of a", "[1]"), ("cuda of b", "[0]")}
    assert {(trial.conditions["threads"], trial.conditions["text"]) for trial in trials(job)} == {("1", "Only here.")}
    nodes.kill(nodes.b)
    until(lambda: not any(alive(worker) for worker, node in workers.items() if node == "b"))
    (gate / "open").touch()
    assert process.wait() == 1
    outcomes = Counter((trial.conditions["device"], trial.status) for trial in trials(job))
    assert outcomes == {("cuda of a", "ok"): 6, ("cuda of b", "ok"): 1, ("cuda of b", "failed"): 1}
    assert len({(trial.conditions["round"], trial.conditions["prompt_len"]) for trial in trials(job)}) == 8
    assert inferdeck.query("SELECT count(DISTINCT trial) FROM results WHERE study = 's'").item() == 8


def test_a_round_waits_visibly_when_its_only_node_is_killed_and_runs_on_the_next(nodes, spec, gate, start, monkeypatch):
    node = nodes.cluster.add_node(num_cpus=3, include_log_monitor=False)  # the largest, so only it can hold a round
    process, job = start(spec("stops at 1", device="cpu"), "ray:auto")
    stopped(gate, 1)
    nodes.kill(node)
    until(lambda: job.status().text == "Round 1 is waiting. No node with 3 CPUs is left. Add one, or cancel the job.")
    (gate / "open").touch()
    monkeypatch.setenv("NODE_NAME", "new")
    node = nodes.cluster.add_node(num_cpus=3, include_log_monitor=False)
    assert process.wait() == 0
    nodes.cluster.remove_node(node)
    assert [(trial.conditions["device"], trial.conditions["gpus"]) for trial in trials(job)] == [
        ("cpu of new", "[]")
    ] * 2


@pytest.mark.parametrize(("client", "ending"), [(False, "cancel"), (False, "kill"), (True, "kill")])
def test_a_cancel_or_the_death_of_the_job_ends_its_remote_workers(nodes, spec, gate, start, client, ending):
    if client and not HAS_CLIENT:
        pytest.skip("Ray Client needs grpcio.")
    process, job = start(spec("stops at 2"), CLIENT if client else nodes.on)
    [worker] = stopped(gate, 1)
    until(lambda: trials(job))
    family = [worker, *worker.parents()[:2], *psutil.Process(process.pid).children()]
    job.cancel() if ending == "cancel" else process.kill()
    process.wait()
    until(lambda: not any(map(alive, family)))
    assert (job.status().state, len(trials(job))) == ("cancelled" if ending == "cancel" else "interrupted", 1)


def test_later_calls_reuse_a_process_and_a_lost_driver_is_replaced(nodes, spec):
    job, context = executor(spec(), nodes.on)

    def importers(number):
        results = dispatch.run_rounds(job, ray, [Round(number=number)], print)
        return [trial.conditions["importer"] for result in results for trial in result.trials]

    with context as ray:
        ray.connect()
        first = importers(1)
        assert importers(2) == first
        [driver] = [child for child in psutil.Process().children() if "ray_cluster.driver" in str(child.cmdline())]
        driver.kill()
        third = importers(3)
        assert len(third) == 2 and third != first


def test_nodes_that_cannot_run_the_job_are_refused_beforehand(nodes, spec, tmp_path):
    source, copy = Path(inferdeck.__file__).parent, tmp_path / "other" / "inferdeck"
    for name in ("live", "schemas"):
        shutil.copytree(source / name, copy / name)
    (copy / "__init__.py").touch()
    (copy / "live" / "newer.py").write_text("NEW = True")
    added = [nodes.add(name, gpus=1, HIDDEN_PACKAGE=name) for name in ("inferdeck", "torch")]
    added.append(nodes.add("other", gpus=1, PYTHONPATH=f"{copy.parent}{os.pathsep}{os.environ['PYTHONPATH']}"))
    message = refusal(spec(), nodes.on)
    for node in added:
        nodes.cluster.remove_node(node)
    for part in ("cannot import this version", "lacks torch", "has another version", "pip install"):
        assert part in message


def test_a_wrong_address_or_version_is_refused(nodes, spec, tmp_path, monkeypatch):
    assert "Connection refused. On one of the cluster's nodes" in refusal(spec(), "ray:127.0.0.1:1")
    assert "not a Ray address" in refusal(spec(), "ray:127.0.0.1")
    (tmp_path / "sitecustomize.py").write_text("import ray; ray.__version__ = '2.0.0'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert "Ray: 2.0.0" in refusal(spec(), nodes.on)


def test_devices_are_listed_by_node(nodes):
    assert f"2 × H100 on {os.uname().nodename}" in list_devices(machines.choose(nodes.on))


def test_torch_uses_the_cpus_that_its_round_holds(nodes, spec, tiny, request):
    Path("use torch").touch()
    request.addfinalizer(Path("use torch").unlink)
    job, context = executor(spec(model=tiny(), device="cpu", nll_context=32, iterations=1), nodes.on)
    with context as ray:
        ray.connect()
        results = list(dispatch.run_rounds(job, ray, [Round(number=1)], print))
    threads = str(min(2, psutil.cpu_count(logical=False)))
    outcomes = [(trial.status, trial.conditions["threads"]) for result in results for trial in result.trials]
    assert outcomes == [("ok", threads)] * 2
