"""The readers. A new format is one module with the members of `Reader`, and one entry in `TOOL_READERS`.

A module is imported when it is first offered a file, so reading one tool's JSON compiles no other tool's patterns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Protocol, cast

from ...schemas.records import Reading, Trial
from ..parsing.document import Document


class Reader(Protocol):
    NAME: str
    VERSION: int  # increase it whenever the same bytes would read differently

    def recognises(self, document: Document) -> bool: ...

    def read(self, document: Document) -> list[Trial]: ...


# By module, the keys that mark its JSON. A file that is only JSON goes to a reader if an outermost object has one.
ReaderTable = Mapping[str, Sequence[str]]

# JSON formats that take up a whole file. The first reader that recognises the file is the only one to read it.
WHOLE_FILE_READERS: ReaderTable = {
    "result_file": ["format"],
    "planner_cache": ["experiment"],
    "host_cache": ["schema"],
    "phone_chat": ["runtime"],
}
# One log may hold the output of several of these tools. Each reader that recognises it reads its own part.
TOOL_READERS: ReaderTable = {
    "diffusion": [],
    "atlas_steps": [],
    "llama_cpp.llama_bench": ["avg_ts"],
    "llama_cpp.llama_perplexity": [],
    "llama_cpp.llama_timings": ["timings"],
    "llama_cpp.llama_batched": ["speed_pp"],
    "vllm_sglang.vllm": ["total_input_tokens", "avg_latency", "requests_per_second"],
    "vllm_sglang.sglang": ["total_output_tokens_retokenized", "median_e2e_latency_ms", "overall_throughput"],
    "vllm_sglang.server_log": [],
    "vllm_sglang.server_metrics": [],
    "optimum": [
        *("report", "prefill", "forward", "forward.latency(s)", "prefill.latency.mean", "forward.latency.mean"),
        *("report.prefill.latency.mean", "report.forward.latency.mean"),
    ],
    "lm_eval": ["versions", "configs", "config_general"],
    "guidellm": ["benchmarks"],
    "aiperf": ["input_config", "request_latency", "records", "metadata"],
    "genai_perf_sweep": [],
    "trtllm_bench": ["world_info"],
    "llama_benchy": ["benchmarks"],
    "genai_bench": ["aggregated_metrics"],
    "evalscope": ["time_taken_for_tests_(s)", "test_duration_(s)", "percentiles"],
    "ollama": ["eval_count"],
    "mlx": [],
    "nvidia_smi": [],
    "rocm_smi": [f"card{index}" for index in range(16)],
    "mlperf": [],
    "inference_perf": ["load_summary"],
    "llmperf": ["results_number_errors", "end_to_end_latency_s"],
    "inferencemax": ["tput_per_gpu"],
}
CRASH_READERS: ReaderTable = {"crash_log": []}
READERS = (*WHOLE_FILE_READERS, *TOOL_READERS, *CRASH_READERS)

_TOOL_KEYS = frozenset(key for keys in TOOL_READERS.values() for key in keys)


@cache
def load(module: str) -> Reader:
    return cast(Reader, import_module(f".{module}", __name__))


def read_tools(document: Document) -> Reading | None:
    """Read with the readers that recognise the file, or return None. Their notes collect in `document`."""
    if reading := _read_with(_recognising(WHOLE_FILE_READERS, document)[:1], document) or _read_tool_output(document):
        return reading
    from . import wrapped

    return wrapped.read(document, _read_part, _TOOL_KEYS)


def read_crash(document: Document) -> Reading | None:
    """Read the log of a run that crashed before it printed a result, or return None."""
    return _read_with(_recognising(CRASH_READERS, document), document)


def _read_tool_output(document: Document) -> Reading | None:
    reading = _read_with(_recognising(TOOL_READERS, document), document)
    if not reading or document.scan.only_json:
        return reading
    from .sections import with_commands, with_device, with_sections

    trials = with_commands(document, with_sections(document, reading.trials))
    return replace(reading, trials=with_device(document, trials))


def _read_part(document: Document) -> Reading | None:
    return _read_tool_output(document) or read_crash(document)


def _recognising(table: ReaderTable, document: Document) -> list[Reader]:
    is_text, keys = not document.scan.only_json, document.keys
    offered = [load(module) for module, markers in table.items() if is_text or not keys.isdisjoint(markers)]
    return [reader for reader in offered if reader.recognises(document)]


def _read_with(readers: Sequence[Reader], document: Document) -> Reading | None:
    if not readers:
        return None
    name = " + ".join(reader.NAME for reader in readers)
    version = max(reader.VERSION for reader in readers)
    return Reading(name, version, [trial for reader in readers for trial in reader.read(document)], [])
