"""What needs no Ray process, and the test that runs `on_loopback.py` in a network namespace."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from inferdeck.live import presets
from inferdeck.live.jobs import folder, machines, runner
from inferdeck.live.jobs.executors.ray_cluster import resources
from inferdeck.live.jobs.executors.ray_cluster.resources import Node, Resources
from inferdeck.schemas.errors import InferdeckError
from inferdeck.schemas.specs.base import Arm, SpecError


class ServerArm(Arm):
    tensor_parallel: int = 1
    threads: int | None = None


def held(sizes, device="auto", preset="quick", **settings):
    spec = presets.load(preset).model_copy(update={"device": device, "arms": [ServerArm(name="a", **settings)]})
    return resources.for_round(spec, [Node("", f"node-{index}", *size) for index, size in enumerate(sizes)])


@pytest.mark.parametrize(
    ("cpus_and_gpus", "settings", "expected"),
    [
        ([(64, 8), (96, 0)], {}, Resources(1, 8)),
        ([(64, 8), (10, 4)], {"device": "cuda"}, Resources(1, 2)),
        ([(2, 3)], {}, Resources(1, 0.66)),
        ([(64, 8), (4, 1)], {"tensor_parallel": 4}, Resources(4, 32)),
        ([(64, 8)], {"threads": 16}, Resources(1, 16)),
        ([(64, 8), (16, 0)], {"device": "cpu"}, Resources(0, 64)),
        ([(8, 0), (16, 0)], {"threads": 2}, Resources(0, 16)),
        ([(64, 8)], {"preset": "endpoint"}, Resources(0, 1)),
    ],
)
def test_a_round_holds_whole_gpus_with_their_share_of_cpus_or_else_a_whole_node(cpus_and_gpus, settings, expected):
    assert held(cpus_and_gpus, **settings) == expected


@pytest.mark.parametrize(
    ("cpus_and_gpus", "settings", "message"),
    [
        ([(8, 0)], {"device": "cuda"}, "needs 1 GPU and 1 CPU on one node, but node-0 has 8 CPUs"),
        ([(8, 2), (8, 2)], {"tensor_parallel": 4}, "needs 4 GPUs .* node-1 has 2 GPUs and 8 CPUs"),
        ([(8, 0)], {"threads": 9}, "needs 9 CPUs"),
        ([], {}, "but no node offers any"),
    ],
)
def test_a_round_that_no_node_can_hold_is_refused(cpus_and_gpus, settings, message):
    with pytest.raises(SpecError, match=message):
        held(cpus_and_gpus, **settings)


@pytest.mark.parametrize(
    ("on", "device", "missing", "message"),
    [
        ("ray:local", "cuda:1", "ray", "cannot be cuda:1. Use cuda"),
        ("ray:local", "auto", "ray", r"needs the package ray.*\.\[ray\]"),
        ("ray:ray://127.0.0.1:1", "auto", "grpc", "needs the package"),
    ],
)
def test_a_job_is_refused_before_ray_starts(monkeypatch, on, device, missing, message):
    monkeypatch.setitem(sys.modules, missing, None)
    job = folder.create_job(presets.load("quick", {"device": device}), machines.choose(on))
    with pytest.raises(InferdeckError, match=message):
        runner.run(job, print)
    assert job.status().state == "refused"


@pytest.mark.slow
def test_real_clusters_where_only_loopback_can_be_reached(tmp_path):
    isolate = ["unshare", "-n" if os.getuid() == 0 else "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*isolate, "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Ray's tests need `unshare -n` and `ip` to work.")
    tests = [Path(__file__).with_name("on_loopback.py"), f"--basetemp={tmp_path / 'inner'}", "-p", "no:cacheprovider"]
    subprocess.run([*isolate, sys.executable, "-m", "pytest", *tests], check=True, timeout=900)
