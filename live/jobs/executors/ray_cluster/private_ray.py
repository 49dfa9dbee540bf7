"""Starts and ends the Ray of `ray:local`, which only this job can use and which stays on loopback."""

import os
import secrets
import shutil
import tempfile
from contextlib import suppress
from unittest.mock import patch

import psutil

OBJECT_STORE_BYTES = 100 * 2**20  # only messages pass through it. The default is 30% of the machine's memory.
ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: listen on loopback, and look for no outward address
    "RAY_AUTH_MODE": "token",  # or any user of this machine could run code as this one
    "RAY_memory_monitor_refresh_ms": "0",  # an arm that runs out of memory must fail alone, as it does without Ray
    "RAY_worker_niceness": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",  # or an idle Python would start for every CPU
}


class PrivateRay:
    """Create this before importing Ray, which reads its settings from the environment then."""

    def __init__(self) -> None:
        os.environ.update(ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32))
        # TMPDIR may be too long for the paths of Ray's sockets.
        self._folder = tempfile.mkdtemp(prefix="inferdeck-ray-", dir="/tmp" if os.name == "posix" else None)

    def start(self) -> None:
        import ray

        # Even with no dashboard and no usage statistics, this process would query three clouds' metadata services.
        with patch("ray._private.node.Node.start_api_server"):
            ray.init(
                "local",
                include_dashboard=False,
                log_to_driver=False,
                object_store_memory=OBJECT_STORE_BYTES,
                _temp_dir=self._folder,
            )

    def kill(self) -> None:
        """Kill every process that this one has started. Unlike `ray.shutdown`, it works while Ray is starting."""
        processes = psutil.Process().children(recursive=True)
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        shutil.rmtree(self._folder, ignore_errors=True)
