"""Checks that vLLM can run an arm, and builds its command."""

import os
import re
import socket
from functools import cache
from pathlib import Path

from .....schemas.conditions import format_value
from .....schemas.specs.base import SpecError
from .....schemas.specs.engines import Arm, Spec
from .....schemas.units import plural
from ....meters import nvml, processor
from ...transformers import remote_code
from .. import CHATML, Capacity, programs
from ..process import HOST, Command, output_of
from . import model_files
from .model_files import DTYPES, ModelFiles

INSTALL_HINT = "Install it in an environment of its own, with `pip install vllm` (a CPU needs vLLM's CPU build)."
CPU_CACHE_GIB = 4  # left alone, it asks for 92% of the RAM
LEAST_DEFAULT_SEQUENCES = 128  # it runs at least so many requests at once without being told to
SETTINGS_BY_FLAG = {
    "dtype": "dtype",
    "kv-cache-dtype": "kv_cache_dtype",
    "device-ids": "device",
    **dict.fromkeys(("q", "quantization"), "quantization"),
    **dict.fromkeys(("kv-cache-memory", "kv-cache-memory-bytes", "num-gpu-blocks-override"), "kv_cache_gib"),
    **dict.fromkeys(("enforce-eager", "no-enforce-eager"), "eager"),
    **dict.fromkeys(("tp", "tensor-parallel-size"), "tensor_parallel"),
    **dict.fromkeys(("pp", "pipeline-parallel-size", "dp", "data-parallel-size"), "tensor_parallel"),
}
# An exception at the start of a line or after the logger's prefix, since a warning may quote one. Then pydantic's
# and argparse's errors. Its last exception only says to look at the earlier ones.
CAUSE = (
    r"(?m)(?:^|[\])] )((?![\w.]*ValidationError|.*See root cause above)[\w.]*(?:Error|Exception): .+"
    r"| +Value error, .+?(?= \[type=|$)|vllm[\w ]*: error: .+)"
)
# Not "less than desired GPU memory utilization", which says that it could not reserve its share of a GPU in use.
OUT_OF_MEMORY = (
    r"not enough GPU memory|No available memory for the cache blocks|larger than the available KV cache memory"
    r"|less than requested memory for kv"
)


def require_installed() -> None:
    _program()


def check(spec: Spec, arm: Arm, capacity: Capacity) -> dict[str, str]:
    program = _program()
    programs.refuse_flags(arm, SETTINGS_BY_FLAG)
    names = gpus(spec, arm).values()
    files = model_files.find(spec, arm, offline=False)
    # vLLM counts the token that scoring generates and ignores.
    needed = max([spec.nll_context + 2, *(w.prompt_len + w.output_len for w in spec.workloads if w.prompt_len)])
    if (context := files.context()) and needed > context:
        raise SpecError(
            f"{arm.name} needs a context of {needed:,} tokens, and {files.checkpoint.name} has {context:,}."
        )
    version = _version(program)
    if names and "cpu" in version:
        raise SpecError(f'{arm.name}: vLLM {version} is built for a CPU. Set device = "cpu", or install its GPU build.')
    files.checkpoint.fetch_weights()
    dtype = precision(spec, arm, files)
    conditions = {
        "model": files.checkpoint.name,
        "model_revision": files.checkpoint.revision,
        "quant": arm.quantization or files.stored_quantization() or dtype,
        "dtype": dtype,
        "engine_version": version,
        "device": " + ".join(dict.fromkeys(names)) or processor.device_name("CPU"),
        "driver": nvml.driver_version() if names else None,
        "gpus": len(names) if len(names) > 1 else None,
        "tp": arm.tensor_parallel if arm.tensor_parallel > 1 else None,
        "kv_cache": arm.kv_cache_dtype,
        "kv_cache_gib": _cache_gib(spec, arm),
        "enforce_eager": arm.eager,
        "remote_code": "allowed" if remote_code.allowed else None,
    }
    return {key: format_value(value) for key, value in conditions.items() if value is not None}


def command(spec: Spec, arm: Arm, capacity: Capacity) -> Command:
    files = model_files.find(spec, arm, offline=True)
    cache_gib = _cache_gib(spec, arm)
    options = {
        "--served-model-name": "model",
        "--dtype": DTYPES[precision(spec, arm, files)],
        "--quantization": arm.quantization,
        "--kv-cache-dtype": arm.kv_cache_dtype,
        "--kv-cache-memory-bytes": round(cache_gib * 2**30) if cache_gib else None,
        "--tensor-parallel-size": arm.tensor_parallel,
        "--max-model-len": min(capacity.tokens, files.context() or capacity.tokens),
        "--max-num-seqs": capacity.sequences if capacity.sequences > LEAST_DEFAULT_SEQUENCES else None,
        "--generation-config": "vllm",  # or the model's own would add sampling settings, such as a repetition penalty
        "--chat-template": None if files.has_chat_template() else CHATML,
    }
    switches = {
        "--enable-prompt-tokens-details": True,  # cached counts
        "--disable-uvicorn-access-log": True,
        "--enforce-eager": arm.eager,
        "--trust-remote-code": remote_code.allowed,
    }
    arguments = [_program(), "serve", str(files.checkpoint.folder.absolute())]
    arguments += [str(word) for option in options.items() if option[1] is not None for word in option]
    arguments += [*(flag for flag, is_on in switches.items() if is_on), *programs.extra_arguments(arm)]
    ids = ",".join(gpus(spec, arm))
    placement = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ids}  # NVML's order
    return Command(
        "vLLM", arguments, _environment() | placement, cause=CAUSE, out_of_memory=OUT_OF_MEMORY, uses_gpu=bool(ids)
    )


def gpus(spec: Spec, arm: Arm) -> dict[str, str]:
    """Return the names of the arm's GPUs, by their ids in CUDA_VISIBLE_DEVICES. They start at the spec's device."""
    if spec.device == "mps":
        raise SpecError(f'{arm.name}: vLLM does not run on mps. Set device = "cpu".')
    names = {str(index): name for index, name in enumerate(nvml.gpu_names())}
    listed = programs.settings("vllm").env.get("CUDA_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES"))
    ids = list(names) if listed is None else [word.strip() for word in listed.split(",")]
    any_name = " or ".join(dict.fromkeys(names.values()))
    visible = [
        (gpu, names.get(gpu, any_name)) for gpu in ids if gpu in names or (names and gpu.startswith(("GPU", "MIG")))
    ]
    if spec.device == "cpu" or (spec.device == "auto" and not visible):
        return {}
    first = int(spec.device.partition(":")[2] or 0)
    if len(visible) < first + arm.tensor_parallel:
        needed = f"{plural(arm.tensor_parallel, 'GPU')} from cuda:{first} on"
        hint = "" if names else " If there is one, install NVML's bindings: pip install nvidia-ml-py."
        raise SpecError(f"{arm.name} needs {needed}, and NVML finds {len(visible)}.{hint}")
    return dict(visible[first : first + arm.tensor_parallel])


def precision(spec: Spec, arm: Arm, files: ModelFiles) -> str:
    """Resolve `auto` as for transformers. vLLM's own `auto` would run an fp32 model in half precision."""
    if arm.dtype != "auto":
        return arm.dtype
    return files.stored_dtype() if gpus(spec, arm) else "fp32"


def require_device(log: str, *, on_gpu: bool) -> None:
    """vLLM's build chooses its device, and no argument can. Refuse one that results would name wrongly."""
    expected = "cuda" if on_gpu else "cpu"
    if (match := re.search(r"device_config=(\w+)", log)) and match[1] != expected:
        raise SpecError(f"This build of vLLM ran on {match[1]}, and the run's device is {expected}.")


def _cache_gib(spec: Spec, arm: Arm) -> float | None:
    return arm.kv_cache_gib or (None if gpus(spec, arm) else CPU_CACHE_GIB)


def _program() -> str:
    return programs.require("vllm", "vllm", INSTALL_HINT)


@cache
def _version(program: str) -> str:
    output = output_of(Command("vLLM", [program, "--version"], _environment(), cause=CAUSE))
    if match := re.search(r"(?m)^\d+\.\d+\S*$", output):
        return match[0]
    raise SpecError(f"`{program} --version` printed no version. Is it vLLM?")


def _environment() -> dict[str, str | None]:
    """Return the config file's variables over our defaults. Nothing can turn usage statistics on, or leave loopback."""
    loopback = socket.if_indextoname(1)
    defaults = {
        # It builds kernels with the tools of its own environment, which need not be active.
        "PATH": os.pathsep.join([str(Path(_program()).parent), os.environ.get("PATH", os.defpath)]),
        "VLLM_LOGGING_LEVEL": "INFO",  # the level at which it says what it reserves
    }
    fixed = {
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "VLLM_HOST_IP": HOST,  # its processes talk to each other over sockets, by default on the outward address
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        "VLLM_API_KEY": None,  # our requests carry none
        "VLLM_CPU_KVCACHE_SPACE": None,  # it would override kv_cache_gib
    }
    return {**defaults, **programs.settings("vllm").env, **fixed}
