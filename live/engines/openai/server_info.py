"""Asks a server which engine it is, and for its version and settings."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from ....schemas.conditions import format_value
from .client import Client
from .errors import RequestError

MAX_SECONDS = 5.0  # for each question, so that a hung server is reported by its arm's first request
OWNERS = {"llamacpp": "llama.cpp", "vllm": "vllm", "sglang": "sglang"}  # `owned_by` in /v1/models, to the engine

# Settings have the names that the readers of each engine's own files give them.
VLLM_SETTINGS = {"cache_dtype": "kv_cache_dtype"} | {
    key: key for key in ("block_size", "enable_prefix_caching", "gpu_memory_utilization")
}
SGLANG_SETTINGS = (  # of several hundred, which include the API key
    *("dtype", "quantization", "kv_cache_dtype", "context_length", "tp_size", "dp_size", "pp_size"),
    *("attention_backend", "mem_fraction_static", "max_running_requests", "chunked_prefill_size", "schedule_policy"),
    *("speculative_algorithm", "disable_radix_cache", "disable_cuda_graph", "enable_torch_compile"),
)

Settings = Mapping[str, Any]


def conditions(client: Client) -> dict[str, str]:
    """Return `engine`, `engine_version` and the settings that the server tells. Empty if it tells nothing."""
    client = copy(client)
    client.timeout = min(client.timeout, MAX_SECONDS)
    settings: dict[str, Any] = {}
    with suppress(RequestError):  # the server is down or hung
        settings |= _ask(_owner, client)
        for engine, question in _QUESTIONS:
            if settings.get("engine", engine) == engine and (answer := _ask(question, client)):
                settings |= {"engine": engine, **answer}
                break
    return {
        key: client.quote(format_value(value))
        for key, value in settings.items()
        if isinstance(value, str | int | float) and value != ""
    }


def _ask(question: Callable[[Client], Settings], client: Client) -> Settings:
    """Return the answer, or nothing if the server has no such page, or a page of another shape."""
    try:
        return question(client)
    except RequestError as error:
        if error.status is None:
            raise
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    return {}


def _owner(client: Client) -> Settings:
    """Name the engine from the list of models, which is all that some gateways pass on."""
    [engine] = {OWNERS[model["owned_by"]] for model in client.fetch_json("models")["data"]}
    return {"engine": engine}


def _llama_cpp(client: Client) -> Settings:
    props = client.fetch_json("/props")
    return {
        "engine_version": props.get("build_info"),
        "slots": props["total_slots"],
        "slot_context": props["default_generation_settings"].get("n_ctx"),
    }


def _sglang(client: Client, path: str = "/server_info") -> Settings:
    server = client.fetch_json(path)
    if "mem_fraction_static" not in server:
        return {}
    return {"engine_version": server.get("version")} | {key: server.get(key) for key in SGLANG_SETTINGS}


def _vllm(client: Client) -> Settings:
    """Many servers have /version, so it counts only beside vLLM's metrics or its name in the list of models."""
    version = _ask(lambda client: {"engine_version": client.fetch_json("/version")["version"]}, client)
    settings = _ask(_vllm_settings, client)
    return {**version, **settings} if settings or _ask(_owner, client) else {}


def _vllm_settings(client: Client) -> Settings:
    lines = [line for line in client.fetch("/metrics").splitlines() if line.startswith("vllm:cache_config_info{")]
    labels = next(iter(text_string_to_metric_families(lines[0]))).samples[0].labels
    values = {name: labels.get(key, "None") for key, name in VLLM_SETTINGS.items()}
    return {name: {"True": True, "False": False, "None": None}.get(value, value) for name, value in values.items()}


def _ollama(client: Client) -> Settings:
    """Other servers imitate /api/version for Ollama's clients, so it counts only beside Ollama's greeting."""
    version = client.fetch_json("/api/version")["version"]
    return {"engine_version": version} if client.fetch("/") == "Ollama is running" else {}


_QUESTIONS: tuple[tuple[str, Callable[[Client], Settings]], ...] = (
    ("llama.cpp", _llama_cpp),
    ("sglang", _sglang),
    ("sglang", lambda client: _sglang(client, "/get_server_info")),  # its older name
    ("vllm", _vllm),
    ("ollama", _ollama),
)
