"""The readers. A new format is one module with the members of `Reader`, and one entry in `TOOLS`."""

from typing import Protocol

from ...schemas.records import Trial
from ..parsing.document import Document
from . import (
    aiperf,
    atlas_steps,
    diffusion,
    guidellm,
    host_cache,
    inference_perf,
    inferencemax,
    llmperf,
    lm_eval,
    mlperf,
    nvidia_smi,
    ollama,
    optimum,
    phone_chat,
    planner_cache,
    result,
)
from .llama_cpp import llama_batched, llama_bench, llama_perplexity, llama_timings
from .vllm_sglang import sglang, vllm


class Reader(Protocol):
    NAME: str
    VERSION: int  # raised whenever the same bytes would read differently

    def recognises(self, document: Document) -> bool: ...

    def read(self, document: Document) -> list[Trial]: ...


# Each of these is a whole file. The first that recognises one reads it alone.
WHOLE: tuple[Reader, ...] = (result, planner_cache, host_cache, phone_chat)
# One log may hold the output of several of these. Each reads its own part.
TOOLS: tuple[Reader, ...] = (
    *(diffusion, atlas_steps, llama_bench, llama_perplexity, llama_timings, llama_batched, vllm, sglang, optimum),
    *(lm_eval, guidellm, aiperf, ollama, nvidia_smi, mlperf, inference_perf, llmperf, inferencemax),
)
READERS = WHOLE + TOOLS
