"""The NVML meter, against a stand-in that answers as an H100 did while it ran a 7B model."""

import os
import sys
from types import SimpleNamespace

import pynvml
import pytest
import torch

from inferdeck.live.meters import nvml

MIB = 2**20
CUDA = torch.device("cuda:0")
CONTEXT, INT8_LOADING, INT8_RUNNING = 610 * MIB, 13_074 * MIB, (10_788 + 700) * MIB
IDLE, POWER_CAP, THERMAL = 1, pynvml.nvmlClocksEventReasonSwPowerCap, pynvml.nvmlClocksEventReasonHwThermalSlowdown


class H100:
    NVMLError = pynvml.NVMLError

    def __init__(self):
        self.processes = {os.getpid(): CONTEXT}
        self.reasons = IDLE
        self.seconds = 0.0
        self.watts = 194

    def nvmlInit(self):
        pass

    def nvmlSystemGetDriverVersion(self):
        return "580.178.04"

    def nvmlDeviceGetHandleByUUID(self, uuid):
        if uuid != "GPU-0a1b":
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return "handle"

    def nvmlDeviceGetComputeRunningProcesses(self, handle):
        return [SimpleNamespace(pid=pid, usedGpuMemory=used) for pid, used in list(self.processes.items())]

    def nvmlDeviceGetCurrentClocksEventReasons(self, handle):
        return self.reasons

    def nvmlDeviceGetTotalEnergyConsumption(self, handle):
        if not self.watts:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return 5_000_000 + int(self.seconds * 10) * self.watts * 100  # mJ, advancing every 100 ms


@pytest.fixture
def gpu(monkeypatch):
    stand_in = H100()
    assert all(hasattr(pynvml, name) for name in vars(H100) if name.startswith("nvml"))
    monkeypatch.setitem(sys.modules, "pynvml", stand_in)
    monkeypatch.setattr(nvml, "time", SimpleNamespace(perf_counter=lambda: stand_in.seconds))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda device: None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(uuid="0a1b"))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 2 * MIB)
    nvml._library.cache_clear()
    yield stand_in
    nvml._library.cache_clear()


def observe(gpu, seconds=3.0):
    with nvml.watch(CUDA) as observation:
        gpu.seconds += seconds
    return observation


def until_sampled(observation):
    samples = observation.samples
    while observation.samples < samples + 2:
        os.sched_yield()


def test_the_process_peak_is_the_highest_that_the_driver_counted(gpu):
    with nvml.watch(CUDA) as observation:
        gpu.processes[os.getpid()] = INT8_LOADING
        until_sampled(observation)
        gpu.processes[os.getpid()] = INT8_RUNNING
    assert observation.process_bytes == INT8_LOADING
    assert list(observation.caveats([])) == []  # an idle GPU is not a throttled one
    assert nvml.driver_version() == "580.178.04"


def test_energy_and_power(gpu):
    observation = observe(gpu, 2.99)
    values = {measurement.metric: measurement.value for measurement in observation.energy(output_tokens=100)}
    assert values == pytest.approx({"energy_per_token": 5.8, "power": 194}, rel=0.05)
    assert list(observation.notes()) == []


@pytest.mark.parametrize(("seconds", "watts", "cause"), [(0.5, 194, "under 2 s"), (3, None, "no energy counter")])
def test_energy_that_cannot_be_trusted_is_missing(gpu, seconds, watts, cause):
    gpu.watts = watts
    observation = observe(gpu, seconds)
    [note] = observation.notes()
    assert (observation.energy(100), cause in note) == ([], True)


@pytest.mark.parametrize(
    ("processes", "process_bytes", "is_shared"),
    [
        ({os.getpid(): CONTEXT, 2**30: 9000 * MIB}, CONTEXT, True),
        ({2**30: CONTEXT}, CONTEXT, False),  # in a container, under the host's pid
        ({2**30: CONTEXT, 2**30 + 1: CONTEXT}, None, True),
        ({2**30: 9000 * MIB}, None, False),  # too large to be this process
        ({os.getpid(): None}, None, False),  # Windows
        ({}, None, False),
    ],
)
def test_only_this_processs_memory_is_reported(gpu, processes, process_bytes, is_shared):
    gpu.processes = processes
    observation = observe(gpu)
    assert observation.process_bytes == process_bytes
    assert any("vram_process is missing" in note for note in observation.notes()) == (process_bytes is None)
    assert [caveat.kind for caveat in observation.caveats([])] == (["shared GPU"] if is_shared else [])


@pytest.mark.parametrize(("reasons", "cause"), [(POWER_CAP, "its power limit"), (THERMAL | IDLE, "its temperature")])
def test_throttling_is_a_caveat(gpu, reasons, cause):
    gpu.reasons = reasons
    [caveat] = observe(gpu).caveats(["tpot"])
    assert (caveat.kind, caveat.metrics, f"by {cause} for 100%" in caveat.finding) == ("throttled", ["tpot"], True)


@pytest.mark.parametrize("fault", ["no bindings", "no driver", "unknown GPU"])
def test_without_nvml_a_note_says_why(gpu, monkeypatch, fault):
    def no_library():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    if fault == "no bindings":
        monkeypatch.setitem(sys.modules, "pynvml", None)
    elif fault == "no driver":
        gpu.nvmlInit = no_library
    else:
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(uuid="ffff"))
    observation = observe(gpu)
    [note] = observation.notes()
    assert (observation.process_bytes, note.startswith("vram_process is missing")) == (None, True)


@pytest.mark.parametrize("experiment", ["generation", "chat", "prefix-cache", "expert-cache", "diffusion"])
def test_every_experiment_reports_what_the_driver_saw(gpu, run, tiny, values_of, monkeypatch, tmp_path, experiment):
    watch, peaks = nvml.watch, iter([INT8_LOADING])

    def watch_as_cuda(device):
        gpu.processes = {os.getpid(): next(peaks, INT8_RUNNING), 2**30: CONTEXT}
        return watch(CUDA)

    def advancing_clock():
        gpu.seconds += 3
        return gpu.seconds

    monkeypatch.setattr(nvml, "watch", watch_as_cuda)
    monkeypatch.setattr(nvml, "time", SimpleNamespace(perf_counter=advancing_clock))
    (text := tmp_path / "short.txt").write_text("A ray of light is bent by the glass. It falls on the wall. " * 20)
    small = {"text": str(text), "workloads": [{"prompt_len": 4, "output_len": 2}]}
    settings = {
        "generation": small | {"nll_context": 32},
        "chat": {"workloads": [{"output_len": 1}]},
        "prefix-cache": small,
        "expert-cache": small | {"model": tiny("GraniteMoe"), "arms": [{"name": "a", "slots": 4}]},
        "diffusion": small
        | {"ar_model": tiny(num_hidden_layers=1), "judge": tiny(), "texts": 2, "kept": 1}
        | {"arms": [{"name": "a", "method": "ar"}], "workloads": [{"prompt_len": 4, "output_len": 3, "batch_size": 1}]},
    }
    reading = run(**{"experiment": experiment, "model": tiny(), "arms": [{"name": "a"}]} | settings[experiment])
    for trial in reading.trials:
        values = values_of(trial)
        assert (values["vram_process"], values["power"]) == (INT8_LOADING, pytest.approx(194))
        assert [caveat.kind for caveat in trial.caveats] == ["shared GPU"]


def test_on_a_real_gpu_the_process_holds_more_than_the_allocator(measure, values_of, device):
    reading = measure(device=device)
    values = values_of(reading.trials[0])
    if device == "cpu" or "vram_process" not in values:
        assert "vram_process" not in values
        assert any("vram_process is missing" in note for note in reading.notes) == (device == "cuda")
    else:
        assert 0 < values["vram_process"] - values["vram_peak_reserved"] < nvml.MAX_CONTEXT_BYTES
