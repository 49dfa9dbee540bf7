"""Settings of `planner-cache`: a table of facts beside a frozen model, with and without the KV cache."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from . import base
from .base import Dtype, Text


class Arm(base.Arm):
    planner: bool = Field(False, description="Whether the table of facts, its router and its layer are in use.")
    kv_cache: Literal["retained", "recompute"] = Field("retained", description="recompute keeps no KV cache.")


class Workload(base.Workload):
    prompt_len: int = Field(ge=1, le=100_000, description="Prompt tokens. Also the number of slots in the table.")
    output_len: int = Field(8, ge=1, description="Tokens to generate.")

    def conditions(self) -> dict[str, str]:
        return super().conditions() | {"batch_size": "1"}


class Spec(base.Spec):
    dtype: Dtype = Field("auto", title="Precision", description="auto is fp32 on a CPU, and the stored dtype on a GPU.")
    warmups: int = Field(1, ge=1, title="Warm-ups", description="Untimed generations before the timed ones.")
    iterations: int = Field(3, ge=1, title="Iterations", description="Timed generations in each trial.")
    questions: int = Field(
        300, ge=1, le=10_000, title="Questions", description="Maximum facts to ask about, and absent names to test."
    )
    text: Text | None = Field(None, title="Text", description="A UTF-8 file for prompts and NLL. Default: Opticks.")
    arms: Sequence[Arm] = Field(min_length=1)
    workloads: Sequence[Workload] = Field(min_length=1)
