"""Summarising: from a point's repeats to one figure, and how that figure is shown."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ..schemas import stats, units
from ..schemas.metrics import Metric
from .repeats import NO_BASIS, Repeat, Selection


@dataclass(frozen=True)
class Axis:
    """A metric, as one statistic on one basis."""

    metric: Metric
    stat: str
    bases: tuple[str, ...]  # the one shown, then the others on offer
    unfiltered: tuple[str, ...]  # keys of the filter that leave it alone
    unit: str  # for people: MiB
    divisor: float  # from the registry's unit to that one

    @property
    def basis(self) -> str | None:
        return self.bases[0] if self.bases and self.bases[0] != NO_BASIS else None

    @property
    def label(self) -> str:
        return self.metric.label if self.stat == "value" else f"{self.metric.label} {self.stat}"

    @property
    def spelled(self) -> str:
        """As a command takes it."""
        return self.metric.name if self.stat == "value" else f"{self.metric.name}:{self.stat}"

    def titled(self, label: str | None = None) -> str:
        return (label or self.label) + (f" ({self.unit})" if self.unit else "")

    def scaled(self, value: float) -> float:
        return value / self.divisor

    def number(self, value: float) -> str:
        return units.rounded(self.scaled(value))

    def show(self, value: float) -> str:
        return f"{self.number(value)} {self.unit}".strip()


@dataclass(frozen=True)
class Figure:
    value: float
    repeats: list[Repeat]
    each: list[float]  # the same statistic for each repeat alone
    samples: int  # how many were pooled; 0 if the value is the median of the repeats

    @property
    def low(self) -> float:
        return min(self.each)

    @property
    def high(self) -> float:
        return max(self.each)

    @property
    def trials(self) -> set[int]:
        return {repeat.trial for repeat in self.repeats}


def axis_of(selection: Selection, stat: str | None) -> Axis:
    stat = stat or _default_stat(selection)
    values = (value for repeat in selection.repeats if (value := repeat.gives(stat)) is not None)
    return Axis(
        selection.metric,
        stat,
        tuple(selection.bases),
        tuple(selection.unfiltered),
        *units.display_unit(selection.metric.unit, values),
    )


def summarise(repeats: Sequence[Repeat], stat: str) -> Figure | None:
    """Pool the samples if every repeat has them; else take the median of the repeats that can give the statistic."""
    giving = {repeat: value for repeat in repeats if (value := repeat.gives(stat)) is not None}
    pooled = [value for repeat in repeats for value in repeat.samples]
    if all(repeat.samples for repeat in repeats) and (value := stats.compute(stat, pooled)) is not None:
        if len(giving) < len(repeats):  # a standard deviation, of repeats with one sample each
            giving = dict.fromkeys(repeats, value)
        return Figure(value, list(giving), list(giving.values()), len(pooled))
    return Figure(statistics.median(giving.values()), list(giving), list(giving.values()), 0) if giving else None


def _default_stat(selection: Selection) -> str:
    def trials_giving(stat: str) -> int:
        sampled = stat == "mean" or (stat == "median" and not selection.metric.averaged)
        return sum(bool(repeat.stated(stat) or (sampled and repeat.samples)) for repeat in selection.repeats)

    best = max(("value", "median", "mean"), key=trials_giving)
    others = sorted({stat for repeat in selection.repeats for stat in repeat.measurements})
    return best if trials_giving(best) or not others else max(others, key=trials_giving)
