"""llama.cpp, through `llama-server`. Nothing here imports torch."""

import importlib.util
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from .....schemas.records import Trial, TrialCaveat
from .....schemas.specs.base import SpecError
from .....schemas.specs.endpoint import Workload
from .....schemas.specs.engines import Arm, Spec, flag_name
from ....meters import processor
from ....meters.records import TIMED_METRICS, measured
from .. import Capacity, programs, tokens_held
from ..process import Command, Server
from . import build, gguf_files, scoring
from .scoring import tokenize as tokenize

RESERVES_MEMORY = False
CONTEXT_STEP = 256  # llama.cpp rounds each slot's context up to a multiple of this
MAX_SLOTS = 256
ARRIVAL_SLOTS = 32  # for a request rate with no limit on concurrency
OUT_OF_MEMORY = r"failed to allocate|unable to allocate|insufficient memory|bad_alloc|OutOfDeviceMemory"
CACHE_LINE = (
    r"llama_(?P<kind>kv_cache|memory_recurrent): size = +(?P<size>[\d.]+) MiB "
    r"\( *(?P<cells>\d+) cells, +\d+ layers, +(?P<slots>\d+)(?:/(?P<streams>\d+))? seqs"
)
SETTINGS_BY_FLAG = {
    **dict.fromkeys(("ngl", "gpu-layers", "n-gpu-layers", "fit"), "gpu_layers"),
    **dict.fromkeys(("t", "threads"), "threads"),
    **dict.fromkeys(("fa", "flash-attn"), "flash_attention"),
    **dict.fromkeys(("ctk", "ctv", "cache-type-k", "cache-type-v"), "cache_type"),
}


def require_installed() -> None:
    build.server_program()
    if not importlib.util.find_spec("gguf"):
        raise SpecError("A llama.cpp arm needs the package that reads GGUF files: pip install gguf.")


def check(spec: Spec, arm: Arm, capacity: Capacity) -> dict[str, str]:
    require_installed()
    version = build.version()
    programs.refuse_flags(arm, SETTINGS_BY_FLAG)
    gpus = _gpus(spec, arm)
    if any((workload.concurrency or 1) > MAX_SLOTS for workload in spec.workloads):
        raise SpecError(f"{arm.name}: llama.cpp serves at most {MAX_SLOTS} requests at once. Lower the concurrency.")
    model = gguf_files.find(arm.model or spec.model, arm.quant, offline=False)
    needed = max([spec.nll_context + 1, *(w.prompt_len + w.output_len for w in spec.workloads if w.prompt_len)])
    if (context := model.header.context) and needed > context:
        raise SpecError(f"{arm.name} needs a context of {needed:,} tokens, and {model.path.name} has {context:,}.")
    conditions = {
        "model": _model_name(spec, model),
        "model_revision": model.revision,
        "quant": model.quant,
        "quantizer": f"llama-quantize from {model.source.quant}" if model.source else None,
        "engine_version": version,
        "device": " + ".join(dict.fromkeys(gpus.values())) or processor.device_name("CPU"),
        "backend": next(iter(gpus)).rstrip("0123456789") if gpus else None,
        "gpus": len(gpus) if len(gpus) > 1 else None,
        "n_gpu_layers": (arm.gpu_layers or "all") if gpus else None,
        "flash_attention": arm.flash_attention,
        "kv_cache": arm.cache_type,
        "threads": arm.threads or processor.physical_cores(),
    }
    return {key: str(value) for key, value in conditions.items() if value is not None}


def command(spec: Spec, arm: Arm, capacity: Capacity) -> Command:
    gpus = _gpus(spec, arm)
    slots = min(capacity.sequences, ARRIVAL_SLOTS) if capacity.is_unlimited else capacity.sequences
    slot_context = math.ceil((capacity.tokens + 1) / CONTEXT_STEP) * CONTEXT_STEP
    options = {
        "--model": gguf_files.find(arm.model or spec.model, arm.quant, offline=True).path,
        "--parallel": slots,
        "--ctx-size": slots * slot_context,
        "--device": ",".join(gpus) or "none",
        "--n-gpu-layers": (arm.gpu_layers or "all") if gpus else 0,
        "--fit": "off",  # or it would move layers to the CPU in place of running out of memory
        "--threads": arm.threads or processor.physical_cores(),
        "--flash-attn": arm.flash_attention,
        "--cache-type-k": arm.cache_type,
        "--cache-type-v": arm.cache_type,
        "--cache-ram": None if capacity.reuses_prompts else 0,  # up to 8 GiB of prompts that would never come again
        "--verbosity": 4,  # the level at which it logs its buffers
    }
    arguments = [str(word) for option in options.items() if option[1] is not None for word in option]
    # Mapped weights stay resident after they have been repacked or copied to a GPU, and would be counted twice.
    arguments += ["--no-mmap", *programs.extra_arguments(arm)]
    return Command(
        build.SERVER,
        [build.server_program(), *arguments],
        build.environment(),
        cause=build.CAUSE,
        out_of_memory=OUT_OF_MEMORY,
        segfault_hint="At start-up, a likely cause is too little memory: it crashes if it cannot allocate its context.",
        uses_gpu=bool(gpus),
        caveats=[_slots_caveat(slots)] if capacity.is_unlimited else [],
    )


def client_options(spec: Spec, arm: Arm, workload: Workload) -> dict[str, Any]:
    return {}


def score(spec: Spec, arm: Arm, start: Callable[[], Server]) -> Trial:
    return scoring.measure_nll(spec, start())


def measure(
    spec: Spec, arm: Arm, workload: Workload, server: Server, run: Callable[[], list[Trial | str]]
) -> Iterator[Trial | str]:
    log = server.log()
    model_bytes = json.loads(server.get("/v1/models"))["data"][0].get("meta", {}).get("size")
    caveats = [] if _gpus(spec, arm) else _generic_build(log)
    for result in run():
        if isinstance(result, str):
            yield result
            continue
        needed = cache_bytes(log, workload.max_in_flight, tokens_held(result))
        sizes = measured(model_bytes=model_bytes, kv_cache_bytes=needed)
        yield replace(result, measurements=result.measurements + sizes, caveats=result.caveats + caveats)


def cache_bytes(log: str, sequences: int, tokens: int | None) -> int | None:
    """Return the part of the logged caches that `sequences` of `tokens` fill. A sliding-window model has two caches."""
    caches = list(re.finditer(CACHE_LINE, log))
    if not (caches and tokens):
        return None
    total = 0.0
    for cache in caches:
        cells, streams = int(cache["cells"]), int(cache["streams"] or 1)  # the cells are those of one stream
        cells_each = 1 if cache["kind"] == "memory_recurrent" else min(tokens, cells)
        filled = min(sequences, int(cache["slots"])) * cells_each / (cells * streams)
        total += float(cache["size"]) * 2**20 * min(1, filled)
    return round(total)


def _gpus(spec: Spec, arm: Arm) -> dict[str, str]:
    """Return the GPUs that the arm runs on: the spec's device, or those that a `--device` argument lists."""
    available = build.gpus()
    extra = programs.extra_arguments(arm)
    listed = [value for flag, value in pairwise(extra) if flag_name(flag) in ("dev", "device")]
    if arm.gpu_layers == 0 or listed[-1:] == ["none"]:
        names = []
    elif listed:
        names = listed[-1].split(",")
    elif spec.device == "mps":
        names = [name for name in available if name.startswith(("MTL", "Metal"))][:1] or ["Metal"]
    elif spec.device.startswith("cuda"):
        names = [f"CUDA{spec.device.partition(':')[2] or 0}"]
    else:
        names = list(available)[:1] if spec.device == "auto" else []
    has = f"It has: {', '.join([*available, 'cpu'])}."
    if missing := [name for name in names if name not in available]:
        raise SpecError(f"{arm.name}: this build of llama.cpp finds no device {missing[0]}. {has}")
    if arm.gpu_layers and not names:
        raise SpecError(f"{arm.name}: gpu_layers = {arm.gpu_layers} needs a GPU, and llama.cpp is on the CPU. {has}")
    return {name: available[name] for name in names}


def _model_name(spec: Spec, model: gguf_files.Gguf) -> str:
    """Name it as the other arms do if it is their model, so that its quality is judged against theirs."""

    def letters(name: str) -> str:
        return re.sub(r"[\W_]", "", name).lower()

    own_names = set(map(letters, model.names))
    for reference in (spec.model, *(arm.model for arm in spec.arms if arm.model and arm.engine != "llama.cpp")):
        folder = Path(reference).expanduser()
        name = folder.resolve().name if folder.is_dir() else reference.partition("@")[0]
        if own_names & {letters(name), letters(name.rpartition("/")[2])}:
            return name
    return model.names[0]


def _slots_caveat(slots: int) -> TrialCaveat:
    finding = f"llama.cpp was given {slots} slots. Its memory is for that many requests, and any more had to wait."
    metrics = [*TIMED_METRICS, "ram_peak", "vram_process", "kv_cache_bytes"]
    return TrialCaveat("assumed slots", finding, "Give the workload a concurrency as well as its rate.", metrics)


def _generic_build(log: str) -> list[TrialCaveat]:
    features = re.search(r"system_info: .*SSE3 = 1.*", log)
    if not features or "AVX2 = 1" in features[0] or not processor.has_avx2():
        return []
    finding = "This build of llama.cpp does not use the CPU's AVX2 instructions, so it is slower than llama.cpp can be."
    return [TrialCaveat("generic build", finding, "Build it on this machine, or use its own release.", TIMED_METRICS)]
