"""Where each step's time goes, and what its routing says. It waits for the device around every part."""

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
from ...engines.transformers.loading import Loaded
from ...meters.records import measured, sampled
from .slots import optimal_misses
from .streaming import ExpertCache, experts_of, picks_in

BASIS = "eager mode"  # as in an Atlas log: no CUDA graphs, and each part timed by itself
COUNTS = ("expert_hits", "expert_misses", "expert_bytes_read")
_BY_CLASS = {"step_attention": r"Attention$|MLA$", "step_engram": r"Engram|NGramEmbedding"}


@dataclass
class _Step:
    values: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    groups: range = range(0)  # its look-ups, among the cache's
    routed: list[tuple[nn.Module, tuple[Any, ...], dict[str, Any], Any]] = field(default_factory=list)


class Recorder:
    def __init__(self, loaded: Loaded, cache: ExpertCache | None) -> None:
        self.model, self.now, self.cache = loaded.model, loaded.device.now, cache
        self.steps: list[_Step] = []
        self.open: list[str] = []  # the parts that are running, the innermost last
        self.since = 0.0

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Each forward pass of the model in here is a step."""
        with ExitStack() as hooks:
            hooks.enter_context(self.model.register_forward_pre_hook(self._begin))
            hooks.enter_context(self.model.register_forward_hook(self._end))
            for part, module in _parts(self.model):
                hooks.enter_context(module.register_forward_pre_hook(partial(self._enter, part), prepend=True))
                hooks.enter_context(module.register_forward_hook(self._leave))
                if part == "step_route":
                    hooks.enter_context(module.register_forward_hook(self._routed, with_kwargs=True))
            if self.cache:
                self.cache.fetching = self._fetching
                hooks.callback(setattr, self.cache, "fetching", nullcontext)
            yield

    def trial(self, output_len: int) -> Trial:
        """The steps of requests of this length. Rates are over decode steps, as a prefill needs nearly every expert."""
        phases = ["decode" if index % output_len else "prefill" for index in range(len(self.steps))]
        requests = [str(index // output_len + 1) for index in range(len(self.steps))]
        series = sampled("step", [step.values for step in self.steps], **{PHASE: phases, "request": requests})
        decoding = [step for step, phase in zip(self.steps, phases, strict=True) if phase == "decode"]
        rates = {"experts_predicted": _predicted(decoding)}
        if self.cache:
            hits, misses = (sum(step.values[name] for step in decoding) for name in COUNTS[:2])
            counted = {index for step in decoding for index in step.groups}
            fewest = optimal_misses(self.cache.groups, counted, self.cache.slots.count)
            rates |= {"cache_hit_rate": hits / (hits + misses), "optimal_hit_rate": 1 - fewest / (hits + misses)}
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
            step.values |= {name: self.cache.counts[name] for name in COUNTS}
            step.values["experts_resident"] = len(self.cache.slots.held)
            step.groups = range(step.groups.start, len(self.cache.groups))

    def _enter(self, part: str, *_: object) -> None:
        self._charge()
        self.open.append(part)

    def _leave(self, *_: object) -> None:
        self._charge()
        self.open.pop()

    def _charge(self) -> None:
        """Time goes to the innermost part alone, so a fetch is never also compute."""
        before, self.since = self.since, self.now()
        if self.open:
            self.steps[-1].values[self.open[-1]] += self.since - before

    @contextmanager
    def _fetching(self) -> Iterator[None]:
        self._enter("step_fetch")
        yield
        self._leave()

    def _routed(self, router: nn.Module, arguments: tuple[Any, ...], named: dict[str, Any], output: Any) -> None:
        self.steps[-1].routed.append((router, arguments, named, output))


def _parts(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    for module in model.modules():
        yield from ((part, module) for part, name in _BY_CLASS.items() if re.search(name, type(module).__name__))
    for path, experts in experts_of(model).items():
        yield "step_compute", experts
        siblings = model.get_submodule(path.rpartition(".")[0]).named_children()
        yield from (("step_route", module) for name, module in siblings if name in ("router", "gate"))


def _predicted(steps: list[_Step]) -> float | None:
    """The share of a layer's picks that its router also makes from the input of the router before it."""
    right = total = 0
    for step in steps:
        for (_, earlier, _, _), (router, arguments, named, output) in pairwise(step.routed):
            picks = picks_in(output)
            guesses = picks_in(router(earlier[0], *arguments[1:], **named)) if arguments else None
            if picks is None or guesses is None:  # as when a router only scores, and its layer picks
                return None
            right += int((picks[..., :, None] == guesses[..., None, :]).any(-1).sum())
            total += picks.numel()
    return right / total if total else None
