"""What the dashboard asks of other processes, so that its own never imports torch."""

import subprocess
import sys
import threading

from ...schemas.specs.base import Spec
from . import folder

RUN = [sys.executable, "-c", "from inferdeck.cli.main import main; main()", "run"]


def start(spec: Spec) -> folder.Job:
    """Start `inferdeck run` in a session of its own, where it outlives the tab and the server."""
    job = folder.create(spec)
    with job.log_file.open("a", encoding="utf-8") as log:
        command = [*RUN, "--job", str(job.spec_file)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    threading.Thread(target=process.wait, daemon=True).start()  # or it would linger as a zombie
    return job


def devices() -> dict[str, str]:
    """The name of each device that torch finds, the best first. Empty if torch does not start."""
    asked = subprocess.run(
        [sys.executable, "-m", "inferdeck.live.engines.transformers.devices"], capture_output=True, text=True
    )
    return dict(line.split("\t", 1) for line in asked.stdout.splitlines() if "\t" in line)
