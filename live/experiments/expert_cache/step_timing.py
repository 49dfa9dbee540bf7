"""Times the parts of each step and records its routing, with hooks that synchronise the device around each part."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

from torch import nn

from ....schemas.conditions import PHASE, phase_basis
from ....schemas.records import Trial
from ...engines.transformers.loading import LoadedModel
from ...meters.records import measured, sampled
from .slots import optimal_misses
from .streaming import ExpertCache, expert_modules, selected_experts

BASIS = "eager mode"  # as in an Atlas log: no CUDA graphs, and each part timed separately
COUNT_METRICS = ("expert_hits", "expert_misses", "expert_bytes_read")
_CLASS_PATTERNS = {"step_attention": r"Attention$|MLA$", "step_engram": r"Engram|NGramEmbedding"}


@dataclass
class _Step:
    values: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    groups: range = range(0)  # its indexes in the cache's `groups`
    router_calls: list[tuple[nn.Module, tuple[Any, ...], dict[str, Any], Any]] = field(default_factory=list)


class StepRecorder:
    def __init__(self, loaded: LoadedModel, cache: ExpertCache | None) -> None:
        self.model = loaded.model
        self.now = loaded.device.now
        self.cache = cache
        self.steps: list[_Step] = []
        self.running: list[str] = []  # the parts that are running, the innermost last
        self.last_time = 0.0

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record each forward pass of the model in this block as a step."""
        with ExitStack() as hooks:
            hooks.enter_context(self.model.register_forward_pre_hook(self._begin))
            hooks.enter_context(self.model.register_forward_hook(self._end))
            for part, module in _timed_modules(self.model):
                hooks.enter_context(module.register_forward_pre_hook(partial(self._enter, part), prepend=True))
                hooks.enter_context(module.register_forward_hook(self._leave))
                if part == "step_route":
                    hooks.enter_context(module.register_forward_hook(self._record_routing, with_kwargs=True))
            if self.cache:
                self.cache.fetch_timer = self._fetching
                hooks.callback(setattr, self.cache, "fetch_timer", nullcontext)
            yield

    def trial(self, output_len: int) -> Trial:
        """Return the steps and their rates. Rates cover only decode steps, as a prefill needs nearly every expert."""
        phases = ["decode" if index % output_len else "prefill" for index in range(len(self.steps))]
        requests = [str(index // output_len + 1) for index in range(len(self.steps))]
        series = sampled("step", [step.values for step in self.steps], **{PHASE: phases, "request": requests})
        decode_steps = [step for step, phase in zip(self.steps, phases, strict=True) if phase == "decode"]
        rates = {"experts_predicted": _prediction_rate(decode_steps)}
        if self.cache:
            hits, misses = (sum(step.values[name] for step in decode_steps) for name in COUNT_METRICS[:2])
            counted = {index for step in decode_steps for index in step.groups}
            optimal = optimal_misses(self.cache.groups, counted, self.cache.slots.count)
            rates |= {"cache_hit_rate": hits / (hits + misses), "optimal_hit_rate": 1 - optimal / (hits + misses)}
        return Trial({}, "ok", measured(phase_basis("decode", "step"), **rates), [replace(series, basis=BASIS)])

    def _begin(self, *_: object) -> None:
        self.steps.append(_Step())
        if self.cache:
            self.cache.counts.clear()
            self.steps[-1].groups = range(len(self.cache.groups), 0)
        self.steps[-1].values["step_time"] = -self.now()

    def _end(self, *_: object) -> None:
        step = self.steps[-1]
        step.values["step_time"] += self.now()
        if self.cache:
            step.values |= {name: self.cache.counts[name] for name in COUNT_METRICS}
            step.values["experts_resident"] = len(self.cache.slots.resident)
            step.groups = range(step.groups.start, len(self.cache.groups))

    def _enter(self, part: str, *_: object) -> None:
        self._add_elapsed()
        self.running.append(part)

    def _leave(self, *_: object) -> None:
        self._add_elapsed()
        self.running.pop()

    def _add_elapsed(self) -> None:
        """Add the elapsed time to the innermost running part only, so that a fetch never also counts as compute."""
        before, self.last_time = self.last_time, self.now()
        if self.running:
            self.steps[-1].values[self.running[-1]] += self.last_time - before

    @contextmanager
    def _fetching(self) -> Iterator[None]:
        self._enter("step_fetch")
        yield
        self._leave()

    def _record_routing(
        self, router: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any], output: Any
    ) -> None:
        self.steps[-1].router_calls.append((router, arguments, keywords, output))


def _timed_modules(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Yield each module to time, with the metric that its time goes to."""
    for module in model.modules():
        yield from (
            (part, module) for part, pattern in _CLASS_PATTERNS.items() if re.search(pattern, type(module).__name__)
        )
    for path, experts in expert_modules(model).items():
        yield "step_compute", experts
        siblings = model.get_submodule(path.rpartition(".")[0]).named_children()
        yield from (("step_route", module) for name, module in siblings if name in ("router", "gate"))


def _prediction_rate(steps: list[_Step]) -> float | None:
    """Return the share of a layer's chosen experts that its router also chooses from the previous router's input."""
    correct = total = 0
    for step in steps:
        for (_, previous_arguments, _, _), (router, arguments, keywords, output) in pairwise(step.router_calls):
            picks = selected_experts(output)
            guesses = selected_experts(router(previous_arguments[0], *arguments[1:], **keywords)) if arguments else None
            if picks is None or guesses is None:  # some routers only score, and their layer chooses
                return None
            correct += int((picks[..., :, None] == guesses[..., None, :]).any(-1).sum())
            total += picks.numel()
    return correct / total if total else None
