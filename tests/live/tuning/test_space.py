"""The candidates of a machine."""

import pytest

from inferdeck.live.jobs import machines
from inferdeck.live.jobs.messages import DeviceList
from inferdeck.live.tuning import space
from inferdeck.schemas.specs.base import SpecError
from inferdeck.schemas.specs.tuning import Space

CPU, GPU = {"cpu": "CPU"}, {"cuda:0": "GPU", "cpu": "CPU"}


def build(devices, installed=(), model="m", on=None, varies_load=True, **settings):
    listed = DeviceList(devices=devices, engines=list(installed))
    return space.build(Space(model=model, **settings), machines.choose(on), listed, varies_load=varies_load)


def test_only_a_gpu_gets_cuda_graphs_and_only_a_throughput_gets_batches():
    on_gpu, on_cpu = build(GPU)[0], build(GPU, device="cpu", varies_load=False)[0]
    assert (len(on_gpu.arms), sum(arm.cuda_graph for arm in on_gpu.arms), len(on_gpu.workloads)) == (15, 5, 4)
    assert (len(on_cpu.arms), sum(arm.cuda_graph for arm in on_cpu.arms), len(on_cpu.workloads)) == (8, 0, 1)
    assert [workload.batch_size for workload in build(CPU, batch_sizes=[8, 2, 8])[0].workloads] == [2, 8]


@pytest.mark.parametrize(
    ("installed", "settings", "engines"),
    [
        (["vllm", "llama.cpp"], {}, {"transformers", "vllm"}),
        (["llama.cpp"], {"gguf": "m-F16.gguf"}, {"transformers", "llama.cpp"}),
        (["vllm", "llama.cpp"], {"model": "someone/m-GGUF"}, {"llama.cpp"}),
        (["vllm"], {"engines": ["vllm"]}, {"vllm"}),
    ],
)
def test_with_a_second_engine_every_candidate_is_a_server(installed, settings, engines):
    spec, notes = build(GPU, installed, **settings)
    assert (spec.experiment, {arm.engine for arm in spec.arms}) == ("engines", engines)
    assert "over HTTP" in notes[0]


def test_llama_cpp_without_a_gguf_is_left_out_and_a_note_says_so():
    spec, notes = build(CPU, ["llama.cpp"])
    assert spec.experiment == "generation"
    assert "--gguf" in notes[-1]
    with pytest.raises(SpecError, match="each needs the other"):
        build(CPU, ["llama.cpp"], engines=["llama.cpp"])


def test_a_ray_cluster_is_asked_for_a_gpu_unless_the_device_is_cpu():
    assert [build({}, on="ray:auto", device=device)[0].device for device in ("auto", "cpu")] == ["cuda", "cpu"]
