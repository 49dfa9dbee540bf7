"""Arms with `cuda_graph`. Without CUDA, a stand-in records the step's operators and replays them without its Python."""

from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from inferdeck.live.engines.transformers import attention, decoding
from inferdeck.live.experiments import generation
from inferdeck.schemas.specs.base import SpecError

GRAPH = {"cuda_graph": True}
LONG = [{"prompt_len": 20, "output_len": 12, "batch_size": 2}, {"prompt_len": 9, "output_len": 3}]


class RecordedGraph(TorchDispatchMode):
    replays = 0

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator in (torch.ops.aten.item.default, torch.ops.aten.is_nonzero.default):
            raise RuntimeError("operation not permitted when stream is capturing")
        result = operator(*args, **kwargs or {})
        self.calls.append((operator, args, kwargs or {}, result))
        return result

    def replay(self):
        RecordedGraph.replays += 1
        for operator, args, kwargs, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(operator(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


@pytest.fixture
def graph_device(device, monkeypatch):
    """CUDA, or a CPU that passes for it when a graph is captured."""
    if device == "cuda":
        return device

    @contextmanager
    def capturing(graph):
        with monkeypatch.context() as patch, graph:
            patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
            yield

    class Stream:
        def wait_stream(self, other):
            pass

    parts = {"Stream": Stream, "current_stream": Stream, "stream": nullcontext}
    for name, part in (parts | {"CUDAGraph": RecordedGraph, "graph": capturing}).items():
        monkeypatch.setattr(torch.cuda, name, part)
    monkeypatch.setattr(RecordedGraph, "replays", 0)
    monkeypatch.setattr(generation, "_require_cuda_for_graph", lambda *_: None)
    return device


@pytest.mark.parametrize("kind", ["Llama", "GPTNeoX"])
def test_a_captured_step_is_replayed_for_every_timed_token(measure, values_of, tiny, graph_device, kind):
    reading = measure({"kv_cache": "static"}, GRAPH, model=tiny(kind), device=graph_device, workloads=LONG)
    assert [trial.conditions["cuda_graph"] for trial in reading.trials] == ["false", "false", "true", "true"]
    eager, _, graph, _ = map(values_of, reading.trials)
    assert graph.keys() - eager.keys() == {"capture_time"}
    assert (graph["kv_cache_bytes"], graph["nll"]) == (eager["kv_cache_bytes"], pytest.approx(eager["nll"]))
    if graph_device == "cpu":  # the check, a warm-up, two timed requests and the memory pass
        assert RecordedGraph.replays == 5 * (11 + 2)


def test_a_sliding_window_whose_position_lives_in_python_runs_eagerly(measure, values_of, tiny, graph_device):
    reading = measure(GRAPH, model=tiny("Mistral", sliding_window=40), device=graph_device, workloads=LONG)
    assert [(trial.status, trial.conditions["cuda_graph"]) for trial in reading.trials] == [("ok", "false")] * 2
    assert "capture_time" not in values_of(reading.trials[0])
    assert "other tokens than the eager step" in reading.trials[0].caveats[-1].finding


def test_a_step_that_cannot_be_captured_runs_eagerly(measure, graph_device, monkeypatch):
    def refuse(*_):
        raise RuntimeError("operation failed due to a previous error during capture")

    monkeypatch.setattr(decoding.cuda_graphs, "capture", refuse)
    reading = measure(GRAPH, device=graph_device)
    assert (reading.trials[0].status, reading.trials[0].conditions["cuda_graph"]) == ("ok", "false")
    assert "could not be captured. RuntimeError: operation failed" in reading.notes[0]


def test_without_cuda_the_arm_runs_eagerly_and_says_so(measure):
    reading = measure(GRAPH)
    assert {"cuda_graph": "false", "kv_cache": "static"}.items() <= reading.trials[0].conditions.items()
    assert "A CUDA graph needs CUDA, and the device is cpu." in reading.notes[0]


@pytest.mark.parametrize(
    ("arm", "cause"),
    [({"kv_cache": "retained"}, 'cuda_graph needs kv_cache = "static"'), ({"compile": True}, "choose compile or")],
)
def test_settings_that_rule_out_a_graph_are_refused(measure, arm, cause):
    with pytest.raises(SpecError, match=cause):
        measure(GRAPH | arm)


def test_cudnn_is_offered_only_a_step_whose_shape_never_changes(measure, device, monkeypatch):
    attend, shapes = torch.nn.functional.scaled_dot_product_attention, {True: set(), False: set()}

    def recording(query, key, *args, **options):
        shapes[torch.backends.cuda.cudnn_sdp_enabled()].add((query.shape[2], key.shape[2]))
        return attend(query, key, *args, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", recording)
    with attention.allowing_cudnn():  # torch's default
        measure({}, {"kv_cache": "static"}, device=device)
    assert [key_length for _, key_length in shapes[True]] == [52]
    assert {(48, 48), (1, 49), (1, 51), (16, 32), (16, 64)} <= shapes[False]
