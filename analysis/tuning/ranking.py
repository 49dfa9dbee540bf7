"""Ranks measured candidates as a pick does, and works out which of them noise could still put in another place."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ...schemas.metrics import metric
from ..optimize.constraints import Limit
from ..optimize.pick import Direction

ASSUMED_NOISE = 0.05  # between runs, until repeats show otherwise
ASSUMED_NOISE_WEIGHT = 2  # as many degrees of freedom
NEGLIGIBLE_GAIN = 0.02  # a rival that is better by less than this is not worth finding
NEGLIGIBLE_DOUBT = 0.005


@dataclass(frozen=True)
class Question:
    goal: str  # a metric, optionally with its statistic
    direction: Direction
    limits: Sequence[Limit]

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys([self.goal, *(limit.metric for limit in self.limits)]))


@dataclass(frozen=True)
class Value:
    """A candidate's value of one metric."""

    pooled: float  # what a pick judges
    runs: Sequence[float]


Results = Mapping[str, Mapping[str, Value]]  # by candidate, then by the question's metric


class Ranking:
    """Candidates that tie on the goal keep their order in `results`."""

    def __init__(self, question: Question, results: Results) -> None:
        self._question = question
        self._results = {name: values for name, values in results.items() if values.keys() >= set(question.metrics)}

    @cached_property
    def passing(self) -> list[str]:
        """Those within the limits, best first."""
        return sorted((name for name in self._results if self._is_within_limits(name)), key=self._cost)

    @property
    def leader(self) -> str | None:
        """The best, or else the nearest miss."""
        return self.passing[0] if self.passing else max(self._results, key=self._least_headroom, default=None)

    def worth_repeating(self) -> list[str]:
        """Those whose next run could change the winner, the likeliest first.

        The best so far is the wrong answer if it really breaks a limit, or if a rival really meets them all and is
        better. Each such chance counts for the candidates whose runs would settle it.
        """
        best = self.passing[0] if self.passing else None
        doubts = {best: 1 - self._chance_within_limits(best)} if best else {}
        for name in self._results:
            if name != best:
                is_within, is_better = self._chance_within_limits(name), self._chance_better(name, best) if best else 1
                doubts[name] = is_within * is_better
                if best:
                    doubts[best] += is_within * is_better * (1 - is_better)
        names = [name for name, doubt in doubts.items() if doubt > NEGLIGIBLE_DOUBT and not self.is_exact]
        return sorted(names, key=lambda name: -doubts[name] / len(self._results[name][self._question.goal].runs))

    def _cost(self, name: str) -> float:
        value = self._results[name][self._question.goal].pooled
        return value if self._question.direction == "minimize" else -value

    def _is_within_limits(self, name: str) -> bool:
        return all(limit.allows(self._results[name][limit.metric].pooled) for limit in self._question.limits)

    def _least_headroom(self, name: str) -> float:
        return min(limit.relative_headroom(self._results[name][limit.metric].pooled) for limit in self._question.limits)

    def _chance_within_limits(self, name: str) -> float:
        chance = 1.0
        for limit in self._question.limits:
            value, error = self._results[name][limit.metric].pooled, self._error(name, limit.metric)
            chance *= _chance_positive(limit.headroom(value), error) if error else limit.allows(value)
        return chance

    def _chance_better(self, name: str, best: str) -> float:
        gain = self._cost(best) - self._cost(name) - NEGLIGIBLE_GAIN * abs(self._cost(best))
        error = math.hypot(*(self._error(side, self._question.goal) for side in (name, best)))
        return _chance_positive(gain, error) if error else self._cost(name) < self._cost(best)

    def _error(self, name: str, key: str) -> float:
        """The standard error of a pooled value. That of a median is a quarter larger than that of a mean."""
        value = self._results[name][key]
        count = len(value.runs)
        return self._noise[key] * abs(value.pooled) / math.sqrt(count) * (1.25 if count > 2 else 1)

    @property
    def is_exact(self) -> bool:
        """Whether another run would give the same values."""
        return not any(self._noise.values())

    @cached_property
    def _noise(self) -> dict[str, float]:
        """Each metric's relative standard deviation between runs. Few candidates have repeats, so they share one."""
        noise = {}
        for key in self._question.metrics:
            assumed = ASSUMED_NOISE if metric(key.partition(":")[0]).exact == "never" else 0
            squares, freedom = ASSUMED_NOISE_WEIGHT * assumed**2, ASSUMED_NOISE_WEIGHT
            for runs in (values[key].runs for values in self._results.values()):
                if min(runs) != max(runs) and (mean := statistics.fmean(runs)):
                    squares += sum((run / mean - 1) ** 2 for run in runs)
                freedom += len(runs) - 1
            noise[key] = math.sqrt(squares / freedom)
        return noise


def _chance_positive(mean: float, error: float) -> float:
    return statistics.NormalDist().cdf(mean / error)
