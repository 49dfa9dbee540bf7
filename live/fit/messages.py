"""What is asked of the estimator's process, and what it answers. Sizes are in bytes."""

from typing import Literal

from ...schemas.specs.generation import Arm, Workload
from ..jobs.messages import Message

Target = Literal["cuda", "cpu"]
Verdict = Literal["yes", "no", "borderline"]


class Case(Message):
    """One configuration on one workload, with the settings of a `generation` spec."""

    arm: Arm
    workload: Workload


class Request(Message):
    model: str
    cases: list[Case]
    device: Target = "cuda"
    capacity: float | None = None  # if given, each case's longest prompt and largest batch are searched for


class Estimate(Message):
    model_bytes: int
    kv_cache_bytes: int
    increment: int  # the peak, less what is allocated before the request
    peak_allocated: int
    process: int  # on CUDA, what the driver counts. On a CPU, the tensors alone.
    low: int  # the range of `process`
    high: int

    def fits(self, capacity: float) -> Verdict:
        if self.high <= capacity:
            return "yes"
        return "no" if self.low > capacity else "borderline"


class Largest(Message):
    """The largest prompt or batch whose whole range is within the capacity."""

    size: int | None  # 0 if none is. None if the search stopped before it found one.
    bound: Literal["memory", "context", "search"]  # what rules out a larger one


class Estimated(Message):
    estimate: Estimate
    model_type: str
    dtype: str  # never `auto`
    context: int | None  # the model's limit, in tokens
    has_state_layers: bool  # state-space or linear attention
    is_multimodal: bool
    unquantized_experts: int  # bytes that int8 or int4 leaves as they are
    max_prompt_len: Largest | None = None
    max_batch_size: Largest | None = None


class Refused(Message):
    cause: str


class Reply(Message):
    results: list[Estimated | Refused]  # one for each case
