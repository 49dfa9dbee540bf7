"""The settings that every run spec has. Each experiment's module extends them, and none imports torch."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from ..conditions import format_value
from ..errors import InferdeckError

MAX_WORKLOAD_RUNS = 10_000  # rounds × arms × workloads

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Dtype = Literal["auto", "fp32", "fp16", "bf16"]
Weights = Literal["stored", "int8", "int4"]


class SpecError(InferdeckError):
    """A run cannot start or continue as specified."""


class Settings(BaseModel):
    """Base of all settings. The Live page's form shows each field's title and description."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Arm(Settings):
    """One configuration to measure. It runs in a new process in each round."""

    name: Text = Field(description="The arm's name in charts.")


class Workload(Settings):
    """The requests that every arm is measured on."""

    def conditions(self) -> dict[str, str]:
        return {key: format_value(value) for key, value in self.model_dump(exclude_none=True).items()}


class Spec(Settings):
    needs_torch: ClassVar[bool] = True

    experiment: str
    name: Text = Field("run", title="Name", description="Names the job and its study.")
    model: Text = Field(title="Model", description="A Hugging Face id, optionally with @revision, or a folder.")
    device: Text = Field("auto", title="Device", description="auto, cuda, cuda:N, mps or cpu.")
    rounds: int = Field(3, ge=1, title="Rounds", description="How many times each arm runs, each in a new process.")
    seed: int = Field(0, ge=0, lt=2**32, title="Seed")
    arms: Sequence[Arm] = Field(min_length=1)
    workloads: Sequence[Workload] = Field(default_factory=lambda: [Workload()], min_length=1)

    @property
    def workload_runs(self) -> int:
        return self.rounds * len(self.arms) * len(self.workloads)

    @model_validator(mode="after")
    def _check_size_and_duplicates(self) -> Self:
        if self.workload_runs > MAX_WORKLOAD_RUNS:
            raise ValueError(
                f"Rounds, arms and workloads make {self.workload_runs:,} runs, and the limit is {MAX_WORKLOAD_RUNS:,}"
            )
        [(name, count)] = Counter(arm.name for arm in self.arms).most_common(1)
        if count > 1:
            raise ValueError(f"Two arms are named {name}")
        if len({workload.model_dump_json() for workload in self.workloads}) < len(self.workloads):
            raise ValueError("Two workloads are the same. To repeat one, increase `rounds`")
        return self

    def toml(self) -> str:
        """Return the spec as TOML. An arm's settings are left out where they equal the default."""
        settings = self.model_dump(mode="json", exclude_none=True, exclude={"arms", "workloads"})
        parts = [tomli_w.dumps(settings)]
        for key in ("arms", "workloads"):
            for row in getattr(self, key):
                explicit = row.model_dump(mode="json", exclude_none=True, exclude_defaults=key == "arms")
                parts += [f"[[{key}]]\n{tomli_w.dumps(explicit)}"] if explicit else []
        return "\n".join(parts)
