"""Settings of `expert-cache`: a mixture of experts whose routed experts stay on disk, behind a cache of slots."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from . import base
from .base import Dtype, Text

Policy = Literal["lru", "random oldest", "resident"]


class Arm(base.Arm):
    name: Text = Field(description="The arm's name in the log. Charts label it by its policy and slots.")
    policy: Policy = Field(
        "lru", description="random oldest evicts any of the oldest 5%. resident is the control, with no cache."
    )
    slots: int | None = Field(None, ge=1, description="Experts that the cache holds, for all layers together.")
    page_cache: Literal["warm", "dropped"] = Field(
        "warm", description="warm lets the system keep the files in RAM. dropped makes every miss read the disk."
    )

    @model_validator(mode="after")
    def _check_policy_settings(self) -> Self:
        if self.policy != "resident" and self.slots is None:
            raise ValueError("a cache needs `slots`, the number of experts that it holds")
        if self.policy == "resident" and (self.slots or self.page_cache != "warm"):
            raise ValueError("the resident control has no cache, so it takes no slots or page_cache")
        return self


class Workload(base.Workload):
    prompt_len: int = Field(32, ge=1, description="Prompt tokens of each sequence.")
    output_len: int = Field(16, ge=2, description="Tokens to generate for each sequence.")
    batch_size: int = Field(1, ge=1, description="Sequences generated together.")


class Spec(base.Spec):
    model: Text = Field(
        "ibm-granite/granite-3.1-1b-a400m-instruct",
        title="Model",
        description="A mixture of experts: a Hugging Face id, optionally with @revision, or a folder.",
    )
    dtype: Dtype = Field("auto", title="Precision", description="auto is fp32 on a CPU, and the stored dtype on a GPU.")
    requests: int = Field(1, ge=1, title="Requests", description="Timed requests per trial, each with its own prompt.")
    text: Text | None = Field(None, title="Text", description="A UTF-8 file for prompts and NLL. Default: Opticks.")
    nll_context: int = Field(64, ge=1, title="NLL context", description="Tokens in the scored passage.")
    nll_chunk: int = Field(32, ge=1, title="NLL chunk", description="Tokens passed through the model at a time.")
    arms: Sequence[Arm] = Field(min_length=1)
    workloads: Sequence[Workload] = Field(default_factory=lambda: [Workload()], min_length=1)

    @model_validator(mode="after")
    def _check_nll_chunks(self) -> Self:
        if self.nll_context % self.nll_chunk:
            raise ValueError("nll_context should be a whole number of chunks of nll_chunk tokens")
        return self
