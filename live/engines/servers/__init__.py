"""Engines that Inferdeck starts as OpenAI-compatible servers. Each is a module with the contents of `Engine`."""

import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol, cast

from ....schemas.records import Trial
from ....schemas.specs.endpoint import Workload
from ....schemas.specs.engines import Arm, EngineName, Spec
from ...prompts.texts import TokenizedText
from .process import Command, Server

MODULES: dict[EngineName, str] = {"transformers": "transformers_serve", "llama.cpp": "llama_cpp", "vllm": "vllm"}
# llama.cpp's template for a model that has none. The other engines are given it, so that all see the same prompts.
CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@dataclass(frozen=True)
class Capacity:
    """What a server must be able to hold at once."""

    sequences: int
    tokens: int  # in each sequence. For a chat it is a generous estimate.
    reuses_prompts: bool = False
    is_unlimited: bool = False  # requests come at a rate with no concurrency, so `sequences` counts them all


class Engine(Protocol):
    # If so, one server scores the text and serves every workload, since its memory is a setting and it is slow to
    # start. Otherwise each gets a new server, sized for it alone.
    RESERVES_MEMORY: bool

    def require_installed(self) -> None:
        """Raise a SpecError that says how to install the engine, if it is missing. It starts nothing."""

    def check(self, spec: Spec, arm: Arm, capacity: Capacity) -> dict[str, str]:
        """Raise a SpecError if the arm cannot run, fetch or make its model, and return its conditions."""

    def command(self, spec: Spec, arm: Arm, capacity: Capacity) -> Command:
        """Return the command that serves a checked arm, less its host and port."""

    def tokenize(self, spec: Spec, arm: Arm, server: Server) -> TokenizedText:
        """Return the spec's text as the engine's own tokenizer splits it, with the special tokens that it adds."""

    def client_options(self, spec: Spec, arm: Arm, workload: Workload) -> dict[str, Any]:
        """Return the arguments of `load_test.Server` that this engine needs."""

    def score(self, spec: Spec, arm: Arm, start: Callable[[], Server]) -> Trial:
        """Return the NLL, as `likelihood` records it. `start` gives a healthy server, which the caller ends."""

    def measure(
        self, spec: Spec, arm: Arm, workload: Workload, server: Server, run: Callable[[], list[Trial | str]]
    ) -> Iterable[Trial | str]:
        """Call `run`, which sends a workload, and yield its trials and notes with what only this engine knows."""


def tokens_held(trial: Trial) -> int | None:
    """Return the tokens in the cache of the trial's longest request. Its last token is never fed back."""
    counts = [
        prompt + output - 1
        for series in trial.series
        for prompt, output in zip(
            series.values.get("input_tokens", ()), series.values.get("output_tokens", ()), strict=False
        )
        if prompt and output
    ]
    return int(max(counts)) if counts else None


def import_engine(name: EngineName) -> Engine:
    return cast(Engine, importlib.import_module(f"{__name__}.{MODULES[name]}"))
