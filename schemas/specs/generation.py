"""Settings of `generation`: memory, time and NLL of a causal model."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from . import base
from .base import Dtype, Text, Weights

Attention = Literal["auto", "eager", "sdpa", "flash_attention_2", "flex_attention"]
KvCache = Literal["retained", "recompute", "static", "quantized", "window", "offloaded"]
NllContext = Annotated[int, Field(ge=1, title="NLL context", description="Tokens in each scored passage.")]
NllPassages = Annotated[int, Field(ge=1, title="NLL passages", description="Passages, each scored with a new cache.")]


def require_whole_chunks(nll_context: int, nll_chunk: int) -> None:
    if nll_context % nll_chunk or nll_context == nll_chunk:
        raise ValueError("nll_context should be two or more whole chunks of nll_chunk tokens")


class Arm(base.Arm):
    model: Text | None = Field(None, description="Overrides the run's model for this arm.")
    dtype: Dtype = Field("auto", description="auto is fp32 on a CPU, and the stored dtype on a GPU.")
    weights: Weights = Field("stored", description="int8 and int4 are bitsandbytes' LLM.int8 and NF4.")
    kv_cache: KvCache = Field("retained", description="recompute keeps no cache. quantized is fp8.")
    window: int | None = Field(None, ge=1, description="How many of the latest tokens a window cache keeps.")
    keep_first: int | None = Field(None, ge=0, description="How many initial tokens a window cache also keeps.")
    attention: Attention = Field("auto", description="auto lets transformers choose.")
    compile: bool = Field(False, description="torch.compile the decode step. Needs the static cache.")
    cuda_graph: bool = Field(False, description="Replay the decode step as a CUDA graph. Needs the static cache.")

    @model_validator(mode="before")
    @classmethod
    def _default_to_static_cache_for_graph(cls, settings: Any) -> Any:
        wants_graph = isinstance(settings, dict) and settings.get("cuda_graph") is True
        return {"kv_cache": "static"} | settings if wants_graph else settings

    @model_validator(mode="after")
    def _check_cache_settings(self) -> Self:
        if self.kv_cache == "window" and self.window is None:
            raise ValueError("a window cache needs `window`, the number of tokens to keep")
        if self.kv_cache != "window" and (self.window or self.keep_first):
            raise ValueError('window and keep_first need kv_cache = "window"')
        if self.compile and self.cuda_graph:
            raise ValueError("choose compile or cuda_graph. On a GPU, compile makes a CUDA graph of its own")
        if (self.compile or self.cuda_graph) and self.kv_cache != "static":
            setting = "compile" if self.compile else "cuda_graph"
            raise ValueError(f'{setting} needs kv_cache = "static", or every step would have a new shape')
        return self


class Workload(base.Workload):
    prompt_len: int = Field(ge=1, description="Prompt tokens of each sequence.")
    output_len: int = Field(16, ge=1, description="Tokens to generate for each sequence.")
    batch_size: int = Field(1, ge=1, description="Sequences generated together.")


class Spec(base.Spec):
    warmups: int = Field(1, ge=1, title="Warm-ups", description="Untimed generations before the timed ones.")
    iterations: int = Field(3, ge=1, title="Iterations", description="Timed generations in each trial.")
    text: Text | None = Field(None, title="Text", description="A UTF-8 file for prompts and NLL. Default: Opticks.")
    nll_context: NllContext = 512
    nll_passages: NllPassages = 1
    nll_chunk: int = Field(16, ge=1, title="NLL chunk", description="Tokens passed through the cache at a time.")
    arms: Sequence[Arm] = Field(min_length=1)
    workloads: Sequence[Workload] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_nll_settings(self) -> Self:
        require_whole_chunks(self.nll_context, self.nll_chunk)
        for arm in self.arms:
            if arm.window and arm.window + (arm.keep_first or 0) >= self.nll_context - self.nll_chunk:
                raise ValueError(
                    f"The window of {arm.name} would hold all of a scored passage, so its NLL would show no loss. "
                    "Raise nll_context"
                )
        return self
