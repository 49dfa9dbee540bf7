"""Captures a decode step as a CUDA graph. A replay launches all of the step's kernels with one call from Python."""

from collections.abc import Callable

import torch
from torch import Tensor

Step = Callable[[Tensor], Tensor]  # from tokens [batch, 1] to logits [batch, 1, vocabulary]


def capture(step: Step, example: Tensor) -> Step:
    """Return a function that replays `step`. Its result is overwritten by the next replay.

    A replay repeats the kernels on the same addresses, and runs no Python. So `step` must keep all of its state in
    tensors that it changes in place. Capturing calls it twice, and so advances that state.
    """
    tokens = example.clone()
    side_stream = torch.cuda.Stream()  # libraries set themselves up at their first call, which a capture forbids
    side_stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side_stream):
        step(tokens)
        step(tokens)
    torch.cuda.current_stream().wait_stream(side_stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = step(tokens)

    def replay(next_tokens: Tensor) -> Tensor:
        tokens.copy_(next_tokens)
        graph.replay()
        return logits

    return replay
