"""Settings of `diffusion`: masked-diffusion decoding with refill rounds, and its controls."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from . import base
from .base import Dtype, Text

Method = Literal["diffusion", "refill", "ar", "real text"]

_SAMPLING = ("model", "temperature")
_SETTINGS_BY_METHOD = {
    "real text": (),
    "ar": _SAMPLING,
    "diffusion": (*_SAMPLING, "K", "unmask"),
    "refill": (*_SAMPLING, "K", "unmask", "p", "R", "remask"),
}


class Arm(base.Arm):
    name: Text = Field(description="The arm's name in the log. Charts label it by its method and settings.")
    method: Method = Field("diffusion", description="ar is the autoregressive control. real text is only judged.")
    K: int | None = Field(None, ge=1, description="Unmasking steps, one model call each.")
    p: float | None = Field(None, gt=0, le=1, description="The share of positions that a refill round masks again.")
    R: int | None = Field(None, ge=1, description="Refill rounds, one model call each.")
    unmask: Literal["random", "most confident"] = Field("random", description="The positions that a step commits.")
    remask: Literal["random", "least confident"] = Field("random", description="The positions that a round refills.")
    temperature: float = Field(1.0, ge=0.01, description="Below 1, likely tokens are drawn more often.")
    model: Text | None = Field(None, description="Overrides the run's denoiser or autoregressive model.")

    @property
    def settings(self) -> tuple[str, ...]:
        """The names of the settings that apply to this arm's method."""
        return _SETTINGS_BY_METHOD[self.method]

    @model_validator(mode="after")
    def _check_method_settings(self) -> Self:
        if missing := [key for key in ("K", "p", "R") if key in self.settings and getattr(self, key) is None]:
            raise ValueError(f"{self.method} needs {' and '.join(missing)}")
        explicit = self.model_dump(exclude_defaults=True, exclude={"name", "method"})
        if unused := [key for key in explicit if key not in self.settings]:
            raise ValueError(f'method = "{self.method}" takes no {" or ".join(unused)}')
        return self


class Workload(base.Workload):
    prompt_len: int = Field(16, ge=1, description="Tokens of real text that each sequence starts with.")
    output_len: int = Field(32, ge=2, description="Tokens to generate for each sequence.")
    batch_size: int = Field(8, ge=1, description="Sequences generated together.")


class Spec(base.Spec):
    model: Text = Field(
        "FacebookAI/roberta-base", title="Denoiser", description="A masked language model: a Hugging Face id or folder."
    )
    rounds: int = Field(
        1, ge=1, title="Rounds", description="Rounds repeat the timing. Only a new seed gives new texts."
    )
    ar_model: Text = Field("openai-community/gpt2", title="Autoregressive model", description="For the ar control.")
    judge: Text = Field(
        "HuggingFaceTB/SmolLM2-135M-Instruct", title="Judge", description="A causal model that no arm generates with."
    )
    dtype: Dtype = Field("auto", title="Precision", description="For the generating models. auto is fp32 on a CPU.")
    texts: int = Field(16, ge=2, title="Texts", description="Texts judged per trial. A multiple of batch_size.")
    kept: int = Field(4, ge=0, title="Texts kept", description="How many texts are saved in the result.")
    top_k: int = Field(50, ge=0, title="Top k", description="Sample from the k likeliest tokens. 0 means all.")
    text: Text | None = Field(None, title="Text", description="A UTF-8 file for the prompts. Default: Opticks.")
    arms: Sequence[Arm] = Field(min_length=1)
    workloads: Sequence[Workload] = Field(default_factory=lambda: [Workload()], min_length=1)

    @model_validator(mode="after")
    def _check_workloads(self) -> Self:
        for workload in self.workloads:
            if self.texts % workload.batch_size:
                raise ValueError(f"texts = {self.texts} is not a whole number of batches of {workload.batch_size}")
            for arm in self.arms:
                if arm.K and workload.output_len < arm.K:
                    raise ValueError(f"{arm.name} has {arm.K} steps, but only {workload.output_len} tokens to unmask")
                if arm.p and not round(arm.p * workload.output_len):
                    raise ValueError(f"{arm.name} would refill none of {workload.output_len} tokens. Raise p")
        return self
