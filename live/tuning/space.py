"""Makes the spec whose arms and workloads are the ways in which a machine can run a model."""

from collections.abc import Iterator
from itertools import product
from pathlib import PurePath
from typing import Any

from ...schemas.specs.base import Spec, SpecError
from ...schemas.specs.engines import EngineName
from ...schemas.specs.parser import validate
from ...schemas.specs.tuning import Space
from ..jobs.executors.local import INSTALL_HINT
from ..jobs.machines import LOCAL, Machine
from ..jobs.messages import DeviceList

Settings = dict[str, Any]

BATCH_SIZES = {"cuda": (1, 4, 16, 64), "mps": (1, 4, 16), "cpu": (1, 4, 16)}
PRECISIONS = {"cuda": ("fp32", "bf16", "fp16"), "mps": ("fp32", "bf16", "fp16"), "cpu": ("fp32", "bf16")}
GGUF_TYPES = ("Q8_0", "Q5_K_M", "Q4_K_M", "Q4_0")
NLL_CHUNK = 64  # every measurement scores the text, so it takes few forward passes
NLL_PASSAGES = {"cuda": 4, "mps": 1, "cpu": 1}
NLL_CONTEXT = 512
SERVER_NLL_CONTEXT = 256  # llama.cpp scores no faster than it decodes
ITERATIONS = 2


def resolve_device(name: str, machine: Machine, listed: DeviceList) -> str | None:
    """Return torch's name for a spec's device, or None if the machine has no torch. A Ray cluster's `auto` is CUDA."""
    if machine.queue is None:
        return "cuda" if name == "auto" else name
    if not listed.devices:
        return None
    resolved = {"auto": next(iter(listed.devices)), "cuda": "cuda:0"}.get(name, name)
    if resolved not in listed.devices:
        raise SpecError(f"{_name(machine)} has no device named {name}. It has {', '.join(listed.devices)}.")
    return resolved


def device_kind(space: Space, machine: Machine, listed: DeviceList) -> str:
    kind = (resolve_device(space.device, machine, listed) or space.device).partition(":")[0]
    return kind if kind in PRECISIONS else "cpu"


def build(space: Space, machine: Machine, listed: DeviceList, *, varies_load: bool) -> tuple[Spec, list[str]]:
    """Return the spec, and notes on how its candidates are timed and what it leaves out.

    With transformers alone, they are timed in process. Otherwise every one is a server, so that all are timed alike.
    """
    kind = device_kind(space, machine, listed)
    gguf = space.model if _is_gguf(space.model) else space.gguf
    engines = _engines(space, machine, listed, kind)
    loads = sorted(set(space.batch_sizes)) or (BATCH_SIZES[kind] if varies_load else (1,))
    lengths = {"prompt_len": space.prompt_len, "output_len": space.output_len}
    settings: Settings = {"name": f"tune-{PurePath(space.model).name}", "model": space.model}
    settings["device"] = resolve_device(space.device, machine, listed) if machine.queue is None else space.device
    settings |= {"nll_context": NLL_CONTEXT, "nll_chunk": NLL_CHUNK, "nll_passages": NLL_PASSAGES[kind]}
    if engines == ["transformers"]:
        settings |= {"experiment": "generation", "iterations": ITERATIONS, "arms": list(_in_process_arms(kind))}
        settings["workloads"] = [lengths | {"batch_size": load} for load in loads]
        notes = ["Candidates are timed in process, with transformers and no server."]
    else:
        arms = [arm for engine in engines for arm in _server_arms(engine, kind, gguf)]
        settings |= {"experiment": "engines", "nll_context": SERVER_NLL_CONTEXT, "arms": arms}
        settings["workloads"] = [lengths | {"concurrency": load} for load in loads]
        notes = [f"Candidates are timed alike, as servers over HTTP: {', '.join(engines)}."]
    scored = settings["nll_context"] * settings["nll_passages"]
    notes.append(f"Quality is a brief check: the perplexity of {scored:,} tokens of English prose.")
    if "llama.cpp" in listed.engines and not (gguf or space.engines):
        notes.append("llama.cpp is installed, but is not tried, since no GGUF of the model was given (--gguf).")
    return validate(settings), notes


def _engines(space: Space, machine: Machine, listed: DeviceList, kind: str) -> list[EngineName]:
    """Those that were asked for, or else each that is installed and has the model. Ray's nodes are not asked."""
    engines = list(dict.fromkeys(space.engines))
    if _is_gguf(space.model):
        if set(engines) - {"llama.cpp"}:
            raise SpecError(f"Only llama.cpp runs {space.model}. Name the original model, and give this as --gguf.")
        engines = ["llama.cpp"]
    elif not engines:
        engines = ["transformers"]
        engines += ["vllm"] if "vllm" in listed.engines and kind != "mps" else []
        engines += ["llama.cpp"] if space.gguf else []
    elif ("llama.cpp" in engines) != bool(space.gguf):
        raise SpecError("--gguf gives llama.cpp its model, so each needs the other.")
    for engine in engines if machine.queue else ():
        if engine == "transformers" and not listed.devices:
            raise SpecError(f"This needs torch and transformers. {_name(machine)} lacks them. {INSTALL_HINT}")
        if engine != "transformers" and engine not in listed.engines:
            raise SpecError(f"{_name(machine)} lacks {engine}. Install it, or name its program in config.toml.")
    return engines


def _in_process_arms(kind: str) -> Iterator[Settings]:
    caches: dict[str, Settings] = {"": {}, " + fp8 cache": {"kv_cache": "quantized"}}
    if kind == "cuda":
        caches[" + CUDA graph"] = {"cuda_graph": True}
    for (weights_name, weights), (cache_name, cache) in product(_weights(kind).items(), caches.items()):
        yield {"name": weights_name + cache_name} | weights | cache


def _weights(kind: str) -> dict[str, Settings]:
    precisions: dict[str, Settings] = {dtype: {"dtype": dtype} for dtype in PRECISIONS[kind]}
    return precisions | {weights: {"weights": weights} for weights in ("int8", "int4")}


def _server_arms(engine: EngineName, kind: str, gguf: str | None) -> Iterator[Settings]:
    caches: dict[str, Settings] = {"": {}}
    if engine == "transformers":
        weights = _weights(kind)
    elif engine == "vllm" and kind == "cuda":
        weights = {"bf16": {"dtype": "bf16"}, "fp16": {"dtype": "fp16"}, "fp8": {"quantization": "fp8"}}
        caches |= {" + fp8 cache": {"kv_cache_dtype": "fp8"}, " without CUDA graphs": {"eager": True}}
    elif engine == "vllm":
        weights = {dtype: {"dtype": dtype, "eager": True} for dtype in PRECISIONS[kind]}
    else:
        assert gguf
        names_file = gguf.lower().endswith(".gguf") or ":" in gguf
        weights = {"as given": {"model": gguf}} if names_file else {"F16": {"model": gguf, "quant": "F16"}}
        weights |= {quant: {"model": gguf, "quant": quant} for quant in GGUF_TYPES}
        caches[" + q8_0 cache"] = {"cache_type": "q8_0"}
    for (weights_name, settings), (cache_name, cache) in product(weights.items(), caches.items()):
        yield {"name": f"{engine} {weights_name}{cache_name}", "engine": engine} | settings | cache


def _is_gguf(model: str) -> bool:
    return model.partition(":")[0].partition("@")[0].lower().endswith((".gguf", "-gguf"))


def _name(machine: Machine) -> str:
    return "This machine" if machine == LOCAL else machine.name
