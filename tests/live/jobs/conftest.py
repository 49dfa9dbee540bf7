import subprocess
import sys

import pytest
from job_processes import RUN, WORKER

from inferdeck.live.jobs import worker_processes
from inferdeck.schemas.specs.parser import validate


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.setattr(worker_processes, "WORKER_COMMAND", WORKER)

    def write(*arms, name="mine", **settings):
        rows = {"arms": [{"name": arm} for arm in arms], "workloads": [{"prompt_len": size} for size in (1, 2, 3)]}
        validated = validate({"experiment": "generation", "name": name, "model": "m", "rounds": 1} | rows | settings)
        (tmp_path / f"{name}.toml").write_text(validated.toml())
        return tmp_path / f"{name}.toml"

    return write


@pytest.fixture
def start():
    started = []

    def process(*arguments, before=""):
        started.append(
            subprocess.Popen([sys.executable, "-c", before + RUN, "run", *arguments], stderr=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield process
    for running in started:
        running.kill()
        running.communicate()
