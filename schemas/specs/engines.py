"""Settings of `engines`: memory, time and NLL of a model served by transformers, llama.cpp or vLLM."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from ..conditions import is_secret
from . import base
from .base import Dtype, Text, Weights
from .endpoint import Workload
from .generation import Attention, NllContext, NllPassages, require_whole_chunks

EngineName = Literal["transformers", "llama.cpp", "vllm"]
CacheType = Literal["f16", "f32", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"]
Word = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9][\w-]*$")]

# They would move the server off its loopback port, or serve another model than the one that results name.
RESERVED_FLAGS = (
    *("host", "port", "uds", "reuse-port", "api-prefix", "config"),
    *("m", "model", "mu", "model-url", "hf", "hfr", "hf-repo", "hff", "hf-file", "dr", "docker-repo"),
    *("trust-remote-code",),  # only the command line's own flag allows it
)


def flag_name(argument: str) -> str | None:
    """Return `max-num-seqs` for `--max_num_seqs=4`, or None if the argument is a value."""
    match = re.match(r"--?([A-Za-z][\w.-]*)(=|$)", argument)
    return match[1].replace("_", "-") if match else None


def reserved_flags(arguments: Iterable[str]) -> list[str]:
    return [argument.partition("=")[0] for argument in arguments if flag_name(argument) in RESERVED_FLAGS]


def _only(*engines: EngineName) -> dict[str, Any]:
    """Mark a setting as these engines' own. The form hides it for the others, and the validator refuses it."""
    return {"engines": list(engines)}


class Arm(base.Arm):
    engine: EngineName = Field("transformers", description="The server that Inferdeck starts.")
    model: Text | None = Field(
        None, description="Overrides the run's model. For llama.cpp: a GGUF file, or a hub repository of them."
    )
    dtype: Dtype = Field(
        "auto",
        description="auto is fp32 on a CPU, and the stored dtype on a GPU.",
        json_schema_extra=_only("transformers", "vllm"),
    )
    threads: int | None = Field(
        None,
        ge=1,
        description="CPU threads. Default: the engine's choice.",
        json_schema_extra=_only("transformers", "llama.cpp"),
    )
    weights: Weights = Field(
        "stored",
        description="int8 and int4 are bitsandbytes' LLM.int8 and NF4.",
        json_schema_extra=_only("transformers"),
    )
    attention: Attention = Field(
        "auto", description="auto lets transformers choose.", json_schema_extra=_only("transformers")
    )
    quant: Word | None = Field(
        None,
        description="Such as Q4_K_M. It picks a repository's file, or is made from an F16 file with llama-quantize.",
        json_schema_extra=_only("llama.cpp"),
    )
    gpu_layers: int | None = Field(
        None, ge=0, description="Layers on the GPU. Default: all.", json_schema_extra=_only("llama.cpp")
    )
    flash_attention: Literal["auto", "on", "off"] = Field(
        "auto", description="auto lets llama.cpp choose.", json_schema_extra=_only("llama.cpp")
    )
    cache_type: CacheType = Field(
        "f16", description="The type of the KV cache's keys and values.", json_schema_extra=_only("llama.cpp")
    )
    quantization: Word | None = Field(
        None, description="Such as fp8 or awq. Default: as the model is stored.", json_schema_extra=_only("vllm")
    )
    kv_cache_dtype: Literal["auto", "fp8", "fp8_e4m3", "fp8_e5m2"] = Field(
        "auto", description="The type of the KV cache. auto is the model's dtype.", json_schema_extra=_only("vllm")
    )
    kv_cache_gib: float | None = Field(
        None, gt=0, description="GiB to reserve for the KV cache, on each device.", json_schema_extra=_only("vllm")
    )
    tensor_parallel: int = Field(
        1, ge=1, description="GPUs that the model is split across.", json_schema_extra=_only("vllm")
    )
    eager: bool = Field(False, description="Run without compiling or CUDA graphs.", json_schema_extra=_only("vllm"))
    # Not in the form or its URL, since a crafted link could then make a server read or write any file.
    arguments: list[str] = Field(
        default_factory=list, description="More arguments for the server.", json_schema_extra={"form": False}
    )

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: str | None) -> str | None:
        return _refuse_flag(model)

    @field_validator("arguments")
    @classmethod
    def _check_arguments(cls, arguments: list[str]) -> list[str]:
        if reserved := reserved_flags(arguments):
            raise ValueError(f"Inferdeck sets the server's address and model, so it cannot have {', '.join(reserved)}")
        if any(is_secret(flag_name(argument) or "") for argument in arguments):
            raise ValueError("it must contain no secret, since results record it. Use the environment for a token")
        return arguments

    @model_validator(mode="after")
    def _check_engine_settings(self) -> Self:
        for name, field in type(self).model_fields.items():
            extra: Any = field.json_schema_extra or {}
            if self.engine not in extra.get("engines", [self.engine]) and getattr(self, name) != field.default:
                raise ValueError(f"{name} is a setting of {' and '.join(extra['engines'])}, not of {self.engine}")
        if self.flash_attention == "off" and "q" in self.cache_type:
            raise ValueError(f"llama.cpp needs flash attention for a {self.cache_type} cache")
        return self


class Spec(base.Spec):
    needs_torch: ClassVar[bool] = False  # the servers are other processes, and a transformers arm checks for it

    timeout: float = Field(120, gt=0, le=86_400, title="Timeout", description="Seconds for a whole request.")
    start_timeout: float = Field(
        900, gt=0, le=86_400, title="Start timeout", description="Seconds for a server to become healthy."
    )
    text: Text | None = Field(None, title="Text", description="A UTF-8 file for prompts and NLL. Default: Opticks.")
    script: Text | None = Field(None, title="Script", description="A TOML file of turns. Default: a six-turn script.")
    nll_context: NllContext = 512
    nll_passages: NllPassages = 1
    nll_chunk: int = Field(16, ge=1, title="NLL chunk", description="Tokens in each sample of the NLL.")
    arms: Sequence[Arm] = Field(min_length=1)
    workloads: Sequence[Workload] = Field(min_length=1)

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: str) -> str | None:
        return _refuse_flag(model)

    @field_validator("device")
    @classmethod
    def _check_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
            raise ValueError("it should be auto, cuda, cuda:N, mps or cpu")
        return device

    @model_validator(mode="after")
    def _check_nll_settings(self) -> Self:
        require_whole_chunks(self.nll_context, self.nll_chunk)
        return self


def _refuse_flag(model: str | None) -> str | None:
    if model and model.startswith("-"):
        raise ValueError("it cannot start with a dash, which a server would read as an option")
    return model
