"""The meters. Without the hardware, the order of the calls is held against a stand-in."""

import sys
from types import SimpleNamespace

import pytest
import torch

from inferdeck.live.engines.transformers import devices
from inferdeck.live.meters import host_memory

MIB = 2**20


class StandIn:
    def __init__(self, calls, **answers):
        self.calls, self.answers = calls, answers

    def __getattr__(self, name):
        return lambda *_: self.calls.append(name) or self.answers.get(name)


@pytest.fixture
def calls(monkeypatch):
    made = []
    monkeypatch.setattr(devices, "gc", StandIn(made))
    monkeypatch.setattr(devices, "time", StandIn(made, perf_counter=2))
    cuda = {"memory_allocated": 100, "max_memory_allocated": 130, "max_memory_reserved": 200}
    cuda |= {"get_device_properties": SimpleNamespace(total_memory=999), "is_available": True, "device_count": 2}
    monkeypatch.setattr(torch, "cuda", StandIn(made, **cuda))
    monkeypatch.setattr(torch, "mps", StandIn(made, current_allocated_memory=100, driver_allocated_memory=200))
    return made


def values(measurements):
    return {one.metric: one.value for one in measurements}


def test_the_cuda_meter_settles_before_it_reads(calls):
    found = devices.Device(torch.device("cuda:0")).memory(lambda: calls.append("work"), resident=1, reused=10)
    before = ["collect", "empty_cache", "synchronize", "memory_allocated", "reset_peak_memory_stats"]
    assert calls[:9] == [*before, "work", "synchronize", "max_memory_allocated", "max_memory_reserved"]
    peaks = {"vram_peak_allocated": 130, "vram_peak_reserved": 200, "vram_capacity": 999}
    assert values(found) == peaks | {"vram_baseline": 90, "vram_increment": 40}


def test_mps_claims_no_peak_of_allocations(calls):
    found = devices.Device(torch.device("mps")).memory(lambda: calls.append("work"), resident=1)
    assert calls[-3:] == ["work", "synchronize", "driver_allocated_memory"]
    assert values(found) == {"vram_baseline": 100, "vram_peak_reserved": 200}


@pytest.mark.parametrize("name", ["cuda:0", "mps"])
def test_the_clock_is_read_after_the_device_has_finished(calls, name):
    assert devices.Device(torch.device(name)).now() == 2000
    assert calls == ["synchronize", "perf_counter"]


def test_cuda_is_chosen_when_present(calls):
    assert [str(devices.choose(name).where) for name in ("auto", "cuda:1", "cpu")] == ["cuda:0", "cuda:1", "cpu"]
    assert calls.count("set_device") == 2


def test_the_meter_sees_the_exact_peak_of_tensors_that_are_gone(device):
    def work():
        kept = torch.empty(4 * MIB, dtype=torch.uint8, device=device)
        for size in (12, 8):
            torch.empty(size * MIB, dtype=torch.uint8, device=device)
        del kept

    found = values(devices.choose(device).memory(work, resident=5))
    assert found["vram_increment" if device == "cuda" else "tensor_increment"] == 16 * MIB


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports it")
def test_the_ram_peak_forgets_earlier_passes():
    torch.ones(200 * MIB, dtype=torch.uint8)
    before = host_memory.ram_peak()
    if not host_memory.forget_ram_peak():
        pytest.skip("this kernel does not let a process reset its peak")
    assert host_memory.ram_peak() < before - 100 * MIB
