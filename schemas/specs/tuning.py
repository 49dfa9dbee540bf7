"""What a tune is asked, and what its search has decided so far. Its job keeps both in `tune.json`."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from .base import Settings, Text
from .engines import EngineName

DEFAULT_BUDGET = "10min"
DEFAULT_PROMPT_LEN = 256
DEFAULT_OUTPUT_LEN = 32


class Space(Settings):
    """What the candidates are made from, where no spec lists them. An empty list leaves the choice to the tune."""

    model: Text
    prompt_len: int = Field(DEFAULT_PROMPT_LEN, ge=1)
    output_len: int = Field(DEFAULT_OUTPUT_LEN, ge=1)
    batch_sizes: list[Annotated[int, Field(ge=1)]] = Field(default_factory=list)
    device: Text = "auto"
    engines: list[EngineName] = Field(default_factory=list)
    gguf: Text | None = None  # the same model, for llama.cpp


class Tune(BaseModel):
    goal: str
    direction: Literal["minimize", "maximize"]
    limits: list[str]
    budget: float  # seconds
    space: Space | None = None
    device: str | None = None  # torch's name for the device that will run it, if that is known
    capacity: int | None = None  # that device's memory, in bytes
    notes: list[str] = []

    # The search fills in the rest. Candidates are given by name.
    refused: dict[str, str] = {}  # why each cannot run on the machine
    skipped: dict[str, str] = {}  # why each must fail. Of those ruled out by an estimate, the nearest is first.
    failed: dict[str, str] = {}  # why each did not finish
    stopped: list[str] = []  # when their share of the budget ran out
    finalists: list[str] = []
    confirmation_rounds: list[int] = []  # of those finalists
    commands: dict[str, str] = {}  # that started each one's server
