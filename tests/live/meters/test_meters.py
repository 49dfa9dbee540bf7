"""The meters. For CUDA and MPS, the order of the calls is checked against a fake."""

import sys
from types import SimpleNamespace

import pytest
import torch

from inferdeck.live.engines.transformers import devices
from inferdeck.live.meters import allocator, clock, host_memory

MIB = 2**20


class CallRecorder:
    def __init__(self, calls, **answers):
        self.calls, self.answers = calls, answers

    def __getattr__(self, name):
        return lambda *_: self.calls.append(name) or self.answers.get(name)


@pytest.fixture
def calls(monkeypatch):
    recorded = []
    monkeypatch.setattr(allocator, "gc", CallRecorder(recorded))
    monkeypatch.setattr(clock, "time", CallRecorder(recorded, perf_counter=2))
    cuda = {"memory_allocated": 100, "max_memory_allocated": 130, "max_memory_reserved": 200}
    cuda |= {"get_device_properties": SimpleNamespace(total_memory=999), "is_available": True, "device_count": 2}
    monkeypatch.setattr(torch, "cuda", CallRecorder(recorded, **cuda))
    monkeypatch.setattr(torch, "mps", CallRecorder(recorded, current_allocated_memory=100, driver_allocated_memory=200))
    return recorded


def values(measurements):
    return {measurement.metric: measurement.value for measurement in measurements}


def test_the_cuda_meter_synchronises_before_it_reads(calls):
    result = allocator.measure(torch.device("cuda:0"), lambda: calls.append("work"), resident=1, reused=10)
    before = ["collect", "empty_cache", "synchronize", "memory_allocated", "reset_peak_memory_stats"]
    assert calls[:9] == [*before, "work", "synchronize", "max_memory_allocated", "max_memory_reserved"]
    peaks = {"vram_peak_allocated": 130, "vram_peak_reserved": 200, "vram_capacity": 999}
    assert values(result) == peaks | {"vram_baseline": 90, "vram_increment": 40}


def test_mps_reports_no_allocated_peak(calls):
    result = allocator.measure(torch.device("mps"), lambda: calls.append("work"), resident=1)
    assert calls[-3:] == ["work", "synchronize", "driver_allocated_memory"]
    assert values(result) == {"vram_baseline": 100, "vram_peak_reserved": 200}


@pytest.mark.parametrize("name", ["cuda:0", "mps"])
def test_the_clock_is_read_after_the_device_has_finished(calls, name):
    assert devices.Device(torch.device(name)).now() == 2000
    assert calls == ["synchronize", "perf_counter"]


def test_cuda_is_chosen_when_present(calls):
    assert [str(devices.choose(name).torch_device) for name in ("auto", "cuda:1", "cpu")] == ["cuda:0", "cuda:1", "cpu"]
    assert calls.count("set_device") == 2


def test_the_meter_sees_the_exact_peak_of_freed_tensors(device):
    def work():
        kept = torch.empty(4 * MIB, dtype=torch.uint8, device=device)
        for size in (12, 8):
            torch.empty(size * MIB, dtype=torch.uint8, device=device)
        del kept

    result = values(allocator.measure(devices.choose(device).torch_device, work, resident=5))
    assert result["vram_increment" if device == "cuda" else "tensor_increment"] == 16 * MIB


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports it")
def test_resetting_the_ram_peak_excludes_earlier_passes():
    torch.ones(200 * MIB, dtype=torch.uint8)
    before = host_memory.peak()
    if not host_memory.reset_peak():
        pytest.skip("this kernel does not let a process reset its peak")
    assert host_memory.peak() < before - 100 * MIB
