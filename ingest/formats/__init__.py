"""The readers. A new format is one module with the members of `Reader`, and one entry in `TOOL_READERS`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from ...schemas.records import Reading, Trial
from ..parsing.document import Document
from . import (
    aiperf,
    atlas_steps,
    crash_log,
    diffusion,
    evalscope,
    genai_bench,
    genai_perf_sweep,
    guidellm,
    host_cache,
    inference_perf,
    inferencemax,
    llama_benchy,
    llmperf,
    lm_eval,
    mlperf,
    mlx,
    nvidia_smi,
    ollama,
    optimum,
    phone_chat,
    planner_cache,
    result_file,
    rocm_smi,
    sections,
    trtllm_bench,
    wrapped,
)
from .llama_cpp import llama_batched, llama_bench, llama_perplexity, llama_timings
from .vllm_sglang import server_log, server_metrics, sglang, vllm


class Reader(Protocol):
    NAME: str
    VERSION: int  # increase it whenever the same bytes would read differently

    def recognises(self, document: Document) -> bool: ...

    def read(self, document: Document) -> list[Trial]: ...


class ToolReader(Reader, Protocol):
    @property
    def JSON_KEYS(self) -> tuple[str, ...]:
        """A file that is only JSON is offered to the reader if one of its outermost objects has one of these keys."""


# Formats that take up a whole file. The first reader that recognises the file is the only one to read it.
WHOLE_FILE_READERS: tuple[Reader, ...] = (result_file, planner_cache, host_cache, phone_chat)
# One log may hold the output of several of these tools. Each reader that recognises it reads its own part.
TOOL_READERS: tuple[ToolReader, ...] = (
    *(diffusion, atlas_steps, llama_bench, llama_perplexity, llama_timings, llama_batched, vllm, sglang),
    *(server_log, server_metrics, optimum, lm_eval, guidellm, aiperf, genai_perf_sweep, trtllm_bench, llama_benchy),
    *(genai_bench, evalscope, ollama, mlx, nvidia_smi, rocm_smi, mlperf, inference_perf, llmperf, inferencemax),
)
READERS: tuple[Reader, ...] = (*WHOLE_FILE_READERS, *TOOL_READERS, crash_log)

_JSON_KEYS = frozenset(key for reader in TOOL_READERS for key in reader.JSON_KEYS)


def read_tools(document: Document) -> Reading | None:
    """Read with the readers that recognise the file, or return None. Their notes collect in `document`."""
    for reader in WHOLE_FILE_READERS:
        if reader.recognises(document):
            return _read_with([reader], document)
    return _read_tool_output(document) or wrapped.read(document, _read_part, _JSON_KEYS)


def read_crash(document: Document) -> Reading | None:
    """Read the log of a run that crashed before it printed a result, or return None."""
    if not crash_log.recognises(document):
        return None
    return _read_with([crash_log], document)


def _read_tool_output(document: Document) -> Reading | None:
    only_json, keys = document.scan.only_json, document.keys
    candidates = (reader for reader in TOOL_READERS if not only_json or not keys.isdisjoint(reader.JSON_KEYS))
    readers = [reader for reader in candidates if reader.recognises(document)]
    if not readers:
        return None
    reading = _read_with(readers, document)
    return replace(reading, trials=sections.with_sections(document, reading.trials))


def _read_part(document: Document) -> Reading | None:
    return _read_tool_output(document) or read_crash(document)


def _read_with(readers: Sequence[Reader], document: Document) -> Reading:
    name = " + ".join(reader.NAME for reader in readers)
    version = max(reader.VERSION for reader in readers)
    return Reading(name, version, [trial for reader in readers for trial in reader.read(document)], [])
