from functools import cache

import pytest
import torch

from inferdeck.ingest.detection import read
from inferdeck.live.engines.transformers import checkpoints, remote_code
from inferdeck.live.jobs import folder, runner, worker
from inferdeck.live.jobs.local_executor import LocalExecutor
from inferdeck.live.jobs.messages import Exited, decode_reply
from inferdeck.schemas.errors import InferdeckError
from inferdeck.schemas.specs.base import SpecError
from inferdeck.schemas.specs.parser import validate

remote_code.allow(False)
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, NO_GPU])])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def real():
    """real(id) gives the id back once its files are here, or skips the test. `weights=False` is for a config."""

    @cache
    def fault(name, weights):
        try:
            checkpoint = checkpoints.find(name)
            return checkpoint.fetch_weights() if weights else None
        except SpecError as error:
            return str(error)

    return lambda name, weights=True: pytest.skip(reason) if (reason := fault(name, weights)) else name


@pytest.fixture
def run(monkeypatch):
    """run(**spec) goes through the runner and the reader, with the workers' code in this process. Gives the reading."""

    def run_in_process(self, task, log_heading):
        for reply in worker.run_task(self.job.spec(), task):
            yield decode_reply(reply.encode())
        yield Exited(returncode=0)

    def whole(**settings):
        job = folder.create(validate({"device": "cpu", "rounds": 1} | settings))
        with monkeypatch.context() as patch:
            patch.setattr(LocalExecutor, "run", run_in_process)
            try:
                runner.run(job, print)
            except InferdeckError as error:
                if job.status().state != "done":
                    raise SpecError(str(error)) from error
        return read(job.result_file.read_bytes())

    return whole


@pytest.fixture(scope="session")
def figures():
    """A trial's single values by metric, and its samples as lists."""

    def of(trial):
        sampled = {name: column for series in trial.series for name, column in series.values.items()}
        return sampled | {one.metric: one.value for one in trial.measurements if one.stat == "value"}

    return of
