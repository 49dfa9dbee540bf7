"""Starts subprocesses for the dashboard, so that the dashboard's own process never imports torch."""

import subprocess
import sys
import threading
from contextlib import suppress

from ...schemas.specs.base import Spec
from . import folder
from .messages import DeviceList

RUN_COMMAND = [sys.executable, "-c", "from inferdeck.cli.main import main; main()", "run"]


def start(spec: Spec) -> folder.Job:
    """Start `inferdeck run` in a new session, so that the job outlives the browser tab and the server."""
    job = folder.create_job(spec)
    with job.log_file.open("a", encoding="utf-8") as log:
        command = [*RUN_COMMAND, "--job", str(job.spec_file)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    threading.Thread(target=process.wait, daemon=True).start()  # reaps the process when it exits
    return job


def list_devices() -> dict[str, str]:
    """Map each torch device to its product name, in order of preference. Empty if torch fails to start."""
    process = subprocess.run([sys.executable, "-m", f"{__package__}.list_devices"], capture_output=True)
    for line in process.stdout.splitlines():
        with suppress(ValueError):  # a library may print lines of its own
            return DeviceList.model_validate_json(line).devices
    return {}
