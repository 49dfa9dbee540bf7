"""Connects the driver to a cluster, and checks its nodes."""

import socket
from collections.abc import Sequence
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .....schemas.specs.base import SpecError
from ...machines import Machine
from .. import local, remote_job
from .resources import Node

REACH_TIMEOUT_S = 5
CLIENT_PORT = 10001
GPU_NAME_PREFIX = "accelerator_type:"
ADDRESS_HINT = (
    "On one of the cluster's nodes, use ray:auto, or ray:HOST:PORT with the head's port, usually 6379. "
    f"From elsewhere, use ray:ray://HOST:{CLIENT_PORT}."
)
CLIENT_CRASH = (
    "The head could not start a Ray Client server, which a fault in Ray causes at random. Try again. "
    "To prevent it, start the head with GRPC_ENABLE_FORK_SUPPORT=0."
)
INSTALL_HINT = (
    "In the clone that you installed from, run `git archive -o inferdeck.tar.gz HEAD`. Copy that file to each node, "
    'and in the environment that runs Ray there, run `pip install "./inferdeck.tar.gz[live,ray]"`.'
)


def connect(machine: Machine) -> None:
    try:
        if machine.address != "auto":
            _reach(machine.address)  # Ray itself would keep trying for minutes
        ray.init(machine.address, log_to_driver=False)
    except Exception as error:  # Ray raises many kinds, and its text names the versions if they differ
        if "Starting Ray client server failed" in str(error):
            raise SpecError(f"Cannot connect to {machine.name}. {CLIENT_CRASH}") from None
        hint = f" {ADDRESS_HINT}" if isinstance(error, OSError | ValueError) else ""
        raise SpecError(
            f"Cannot connect to {machine.name}: {' '.join(str(error).split()).rstrip('.')}.{hint}"
        ) from None


def disconnect() -> None:
    ray.shutdown()


def nodes() -> list[Node]:
    """Return the live nodes that can run anything. A head often offers no CPU."""
    live = []
    for node in ray.nodes():  # type: ignore[no-untyped-call]
        offered = node["Resources"] if node["Alive"] else {}
        names = [key.removeprefix(GPU_NAME_PREFIX) for key in offered if key.startswith(GPU_NAME_PREFIX)]
        cpus, gpus = int(offered.get("CPU", 0)), int(offered.get("GPU", 0))
        if cpus or gpus:
            live.append(Node(node["NodeID"], node["NodeManagerHostname"], cpus, gpus, next(iter(names), None)))
    return sorted(live, key=lambda node: (node.host, -node.gpus))


def check_installations(candidates: Sequence[Node], *, needs_torch: bool) -> None:
    """Raise a SpecError unless each of these nodes has this version of Inferdeck, and torch if that is needed."""
    fingerprint = remote_job.code_fingerprint()
    module_names = remote_job.__name__, local.__name__

    def find_problem() -> str | None:  # nested, so that Ray sends its code, which must run without Inferdeck
        from importlib import import_module

        try:
            remote_job, local = map(import_module, module_names)
        except ImportError as error:
            return f"cannot import this version of Inferdeck ({error})"
        if remote_job.code_fingerprint() != fingerprint:
            return "has another version of Inferdeck"
        if needs_torch and not local.has_live_extra():
            return "lacks torch and transformers, which this experiment needs"
        return None

    task = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(find_problem)  # a new process sees a new installation
    strategies = [NodeAffinitySchedulingStrategy(node.id, soft=False) for node in candidates]
    replies = [task.options(scheduling_strategy=strategy).remote() for strategy in strategies]
    problems = []
    for node, reply in zip(candidates, replies, strict=True):
        try:
            problem = ray.get(reply)
        except RayError as error:
            if node not in nodes():
                continue
            problem = f"could not be checked ({str(error).strip().splitlines()[-1]})"
        if problem:
            problems.append(f"The node {node.host} {problem}.")
    if problems:
        raise SpecError(" ".join([*dict.fromkeys(problems), INSTALL_HINT]))


def _reach(address: str) -> None:
    is_client = address.startswith("ray://")
    url = urlsplit(address if is_client else f"//{address}")
    port = url.port or (CLIENT_PORT if is_client else None)
    if not (url.hostname and port):
        raise ValueError("that is not a Ray address")
    socket.create_connection((url.hostname, port), REACH_TIMEOUT_S).close()
