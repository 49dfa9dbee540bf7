"""Starts subprocesses for the dashboard, so that the dashboard's own process never imports torch."""

import subprocess
import sys
import threading
from contextlib import suppress

from ...schemas.specs.base import Spec, SpecError
from ...schemas.specs.tuning import Tune
from . import folder
from .executors import ssh
from .machines import Machine
from .messages import DeviceList

RUN_COMMAND = [sys.executable, "-c", "from inferdeck.cli.main import main; main()"]
LIST_TIMEOUT_S = 90  # importing torch from a network disk is slow


def start(spec: Spec, machine: Machine, tune: Tune | None = None) -> folder.Job:
    """Start `inferdeck run` or `tune` in a new session, so that the job outlives the browser tab and the server."""
    if names := shell_only_settings(spec):
        raise SpecError(f"A page cannot set {', '.join(names)}. Run the spec from a shell, with `inferdeck run`.")
    job = folder.create_job(spec, machine, tune)
    with job.log_file.open("a", encoding="utf-8") as log:
        command = [*RUN_COMMAND, "tune" if tune else "run", "--job", str(job.spec_file)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    threading.Thread(target=process.wait, daemon=True).start()  # reaps the process when it exits
    return job


def shell_only_settings(spec: Spec) -> list[str]:
    """Name the settings of a spec's arms that the form does not offer, such as a server's arguments."""
    fields = type(spec.arms[0]).model_json_schema()["properties"]
    stated = {name for arm in spec.arms for name in arm.model_dump(exclude_defaults=True)}
    return sorted(name for name in stated if not fields[name].get("form", True))


def list_devices(machine: Machine) -> DeviceList:
    """Ask a machine for its devices. Raise a SpecError if it cannot be reached, or has no Inferdeck."""
    module = f"{__package__}.list_devices"
    command = (
        ssh.command(machine, module) if machine.kind == "ssh" else [sys.executable, "-m", module, machine.encode()]
    )
    try:
        process = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=LIST_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise SpecError(f"{machine.name} did not list its devices in {LIST_TIMEOUT_S} s.") from None
    except OSError as error:
        raise SpecError(f"Cannot run {command[0]}: {error.strerror}.") from error
    for line in process.stdout.splitlines():
        with suppress(ValueError):  # a library or a login script may print lines of its own
            return DeviceList.decode(line)
    if machine.kind == "ssh":
        raise SpecError(ssh.describe_failure(machine, process.returncode, process.stderr))
    raise SpecError(f"Cannot list the devices: {ssh.last_line(process.stderr)}.")
