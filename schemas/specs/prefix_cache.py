"""Settings of `prefix-cache`: a store of KV prefixes on the device that spills to host memory."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from . import base
from .base import Dtype, Text

Eviction = Literal["lru", "mru"]


class Arm(base.Arm):
    device_budget: float = Field(4.5, ge=0, le=1e9, description="The device tier's capacity, in the budget unit.")
    host_budget: float = Field(0, ge=0, le=1e9, description="The host tier's capacity, in the budget unit.")
    eviction: Eviction = Field("lru", description="Evict the least (lru) or most (mru) recently used entry.")


class Workload(base.Workload):
    prompt_len: int = Field(ge=2, description="Tokens in each prompt.")
    output_len: int = Field(8, ge=1, description="Tokens to generate for each prompt.")
    prompts: int = Field(6, ge=1, description="Different prompts, sent in the same order in each of three passes.")
    shared_len: int | None = Field(None, ge=1, description="Tokens of a shared prefix, like a system prompt.")

    @model_validator(mode="after")
    def _check_shared_len(self) -> Self:
        if (self.shared_len or 0) > self.prompt_len - 2:
            raise ValueError("shared_len should be at least 2 below prompt_len, or the prefixes would all be the same")
        return self


class Spec(base.Spec):
    budget_unit: Literal["prompts", "MiB"] = Field(
        "prompts",
        title="Budget unit",
        description="prompts counts in the size of one prompt's KV cache, so it suits any model.",
    )
    dtype: Dtype = Field("auto", title="Precision", description="auto is fp32 on a CPU, and the stored dtype on a GPU.")
    text: Text | None = Field(None, title="Text", description="A UTF-8 file for the prompts. Default: Opticks.")
    arms: Sequence[Arm] = Field(min_length=1)
    workloads: Sequence[Workload] = Field(min_length=1)
