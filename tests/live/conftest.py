import os
import shutil
from functools import cache

import pytest
import torch

from inferdeck.ingest.detection import read
from inferdeck.live.engines.transformers import checkpoints, remote_code
from inferdeck.live.jobs import folder, runner, worker
from inferdeck.live.jobs.messages import Exited, decode_reply
from inferdeck.live.jobs.worker_processes import Workers
from inferdeck.schemas.errors import InferdeckError
from inferdeck.schemas.specs.base import SpecError
from inferdeck.schemas.specs.parser import validate

remote_code.allow(False)
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, NO_GPU])])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def real_model():
    """real_model(id) downloads the model and returns its id, or skips the test. `weights=False` skips the weights."""

    @cache
    def download_error(name, weights):
        try:
            checkpoint = checkpoints.find(name)
            return checkpoint.fetch_weights() if weights else None
        except SpecError as error:
            return str(error)

    return lambda name, weights=True: pytest.skip(reason) if (reason := download_error(name, weights)) else name


@pytest.fixture(scope="session")
def llama_cpp():
    if not shutil.which("llama-server"):
        reason = "llama-server is not on PATH; install it with `conda install -c conda-forge llama.cpp`"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def tiny_ascii(tiny, tmp_path_factory):
    """The folder of a `tiny` model that generates only ASCII, since llama-server fails a reply that is not UTF-8."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(tiny(), use_kernels=False)
    tokenizer = AutoTokenizer.from_pretrained(tiny())
    model.lm_head.weight.data[[not tokenizer.decode([token]).isascii() for token in range(len(tokenizer))]] = 0
    folder = tmp_path_factory.mktemp("model") / "tiny-llama"
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny_gguf(llama_cpp, tiny_ascii, tmp_path_factory):
    """The path of the `tiny_ascii` model as an F16 GGUF."""
    import gguf_writer  # a GPU machine may not have the gguf package

    return gguf_writer.write(tiny_ascii, tmp_path_factory.mktemp("gguf") / "tiny-llama-F16.gguf", "gpt-2")


@pytest.fixture
def run(monkeypatch):
    """run(**spec) runs a job, with the worker's code in this process, and returns the reading of its result file."""

    def run_in_process(self, task, log_heading):
        for reply in worker.run_task(self.job.spec(), task):
            yield decode_reply(reply.encode())
        yield Exited(returncode=0)

    def run_spec(**settings):
        job = folder.create_job(validate({"device": "cpu", "rounds": 1} | settings))
        with monkeypatch.context() as patch:
            patch.setattr(Workers, "run", run_in_process)
            try:
                runner.run(job, print)
            except InferdeckError as error:
                if job.status().state != "done":
                    raise SpecError(str(error)) from error
        return read(job.result_file.read_bytes())

    return run_spec


@pytest.fixture
def measure(run, tiny):
    """measure(*arms, **spec) runs a small `generation` job."""

    def arms(*arms, **settings):
        small = {"experiment": "generation", "model": tiny(), "nll_context": 64, "iterations": 2}
        small |= {"workloads": [{"prompt_len": 48, "output_len": 4}]}
        return run(**small | settings, arms=[{"name": f"arm {i}"} | arm for i, arm in enumerate(arms or [{}])])

    return arms


@pytest.fixture(scope="session")
def values_of():
    """values_of(trial) maps each metric to its single value, or to the list of its samples."""

    def values(trial):
        samples = {name: column for series in trial.series for name, column in series.values.items()}
        return samples | {
            measurement.metric: measurement.value for measurement in trial.measurements if measurement.stat == "value"
        }

    return values
