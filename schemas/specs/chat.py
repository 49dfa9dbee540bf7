"""Settings of `chat`: a scripted conversation with recall probes."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from . import base
from .base import Dtype, Text, Weights


class Arm(base.Arm):
    prefix: Literal["keep", "drop"] = Field("keep", description="Whether the KV cache is kept between turns.")
    model: Text | None = Field(None, description="Overrides the run's model for this arm.")
    dtype: Dtype = Field("auto", description="auto is fp32 on a CPU, and the stored dtype on a GPU.")
    weights: Weights = Field("stored", description="int8 and int4 are bitsandbytes' LLM.int8 and NF4.")


class Workload(base.Workload):
    output_len: int = Field(64, ge=1, description="Maximum tokens in a reply.")


class Spec(base.Spec):
    model: Text = Field(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        title="Model",
        description="A Hugging Face id or a folder. It needs a chat template.",
    )
    script: Text | None = Field(None, title="Script", description="A TOML file of turns. Default: a six-turn script.")
    arms: Sequence[Arm] = Field(min_length=1)
    workloads: Sequence[Workload] = Field(default_factory=lambda: [Workload()], min_length=1)
