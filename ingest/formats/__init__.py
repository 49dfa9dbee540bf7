"""The readers. A new format is one module with the members of `Reader`, and one entry in `TOOL_READERS`."""

from typing import Protocol

from ...schemas.records import Reading, Trial
from ..parsing.document import Document
from . import (
    aiperf,
    atlas_steps,
    crash_log,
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
    result_file,
)
from .llama_cpp import llama_batched, llama_bench, llama_perplexity, llama_timings
from .vllm_sglang import sglang, vllm


class Reader(Protocol):
    NAME: str
    VERSION: int  # increase it whenever the same bytes would read differently

    def recognises(self, document: Document) -> bool: ...

    def read(self, document: Document) -> list[Trial]: ...


# Formats that take up a whole file. The first reader that recognises the file is the only one to read it.
WHOLE_FILE_READERS: tuple[Reader, ...] = (result_file, planner_cache, host_cache, phone_chat)
# One log may hold the output of several of these tools. Each reader that recognises it reads its own part.
TOOL_READERS: tuple[Reader, ...] = (
    *(diffusion, atlas_steps, llama_bench, llama_perplexity, llama_timings, llama_batched, vllm, sglang, optimum),
    *(lm_eval, guidellm, aiperf, ollama, nvidia_smi, mlperf, inference_perf, llmperf, inferencemax),
)
READERS = WHOLE_FILE_READERS + TOOL_READERS


def read_tools(document: Document) -> Reading | None:
    """Read with the readers that recognise the file, or return None. Their notes collect in `document`."""
    readers = _detect(document)
    if not readers:
        return None
    name = " + ".join(reader.NAME for reader in readers)
    version = max(reader.VERSION for reader in readers)
    return Reading(name, version, [trial for reader in readers for trial in reader.read(document)], [])


def read_crash(document: Document) -> Reading | None:
    """Read the log of a run that crashed before it printed a result, or return None."""
    if not crash_log.recognises(document):
        return None
    return Reading(crash_log.NAME, crash_log.VERSION, crash_log.read(document), [])


def _detect(document: Document) -> list[Reader]:
    for reader in WHOLE_FILE_READERS:
        if reader.recognises(document):
            return [reader]
    return [reader for reader in TOOL_READERS if reader.recognises(document)]
