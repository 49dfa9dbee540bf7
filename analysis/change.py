"""The change from a baseline's runs to a candidate's, and how far it can be trusted."""

import math
import statistics
from dataclasses import dataclass

import polars as pl

from ..schemas.tables import Tables
from .repeats import Repeat
from .summary import Axis, Figure
from .verdicts import Interval, difference, growth, is_exact

STEADY = 0.01  # an exact quantity whose repeats differ by more is not exact here: sampled text, say


@dataclass(frozen=True)
class Change:
    before: float
    after: float
    interval: Interval | None  # of `relative`
    effect: float  # what the tolerance applies to: `relative`, but for NLL the change in perplexity
    effect_interval: Interval | None
    method: str
    exact: bool = False
    p: float | None = None  # if runs were tested against each other

    @property
    def relative(self) -> float:
        return _share(self.after - self.before, self.before)


def change(tables: Tables, axis: Axis, baseline: Figure, candidate: Figure) -> Change:
    is_nll = axis.metric.name == "nll"  # already a logarithm: that of perplexity
    by_ratio = not is_nll and min(baseline.low, candidate.low) > 0
    before, after = (_middle(figure.each, geometric=by_ratio) for figure in (baseline, candidate))
    exact = all(_is_steady(tables, figure, is_nll) for figure in (baseline, candidate))

    found, method = None, "exact" if exact else "one run"
    if exact and is_nll and (chunks := _paired_chunks(tables, baseline, candidate)):
        found, method = difference(*chunks, paired=True), f"exact; {len(chunks[0]):,} chunks"
    elif not exact and min(len(baseline.each), len(candidate.each)) > 1:
        rounds = _paired_rounds(baseline, candidate)
        runs = rounds or (baseline.each, candidate.each)
        ours, theirs = ([math.log(value) if by_ratio else value for value in side] for side in runs)
        found, method = difference(ours, theirs, paired=bool(rounds)), "paired by round" if rounds else "Welch"

    effect = growth(after - before) if is_nll else _share(after - before, before)
    if not found:
        return Change(before, after, None, effect, None, method, exact)
    centre = found.mean if by_ratio else after - before
    low, high = centre - found.margin, centre + found.margin
    ratios = growth(low), growth(high)
    if not found.margin:  # so that rounding cannot leave the change outside its interval
        low = high = after - before
    interval = ratios if by_ratio and found.margin else (_share(low, before), _share(high, before))
    return Change(before, after, interval, effect, ratios if is_nll else interval, method, exact, found.p)


def _share(part: float, whole: float) -> float:
    """Anything from nothing is an infinite change."""
    return part / abs(whole) if whole else math.copysign(math.inf, part) if part else 0.0


def _middle(values: list[float], *, geometric: bool) -> float:
    """The mean that the test is about, so that a change always lies inside its own interval."""
    if min(values) == max(values):
        return values[0]
    return statistics.geometric_mean(values) if geometric else statistics.fmean(values)


def _is_steady(tables: Tables, figure: Figure, is_nll: bool) -> bool:
    narrow = figure.high - figure.low <= STEADY * (1 if is_nll else abs(figure.low))
    return narrow and all(is_exact(tables, repeat) for repeat in figure.repeats)


def _paired_rounds(baseline: Figure, candidate: Figure) -> tuple[list[float], list[float]] | None:
    """The runs in step, if both sides ran once in each of the same rounds. Two files each have a round 1."""
    if not all("round" in repeat.conditions for repeat in baseline.repeats + candidate.repeats):
        return None
    for keys in (["round"], ["round", "study", "source"]):
        ours, theirs = (
            {tuple(map(repeat.conditions.get, keys)): value for repeat, value in zip(f.repeats, f.each, strict=True)}
            for f in (baseline, candidate)
        )
        if ours.keys() == theirs.keys() and len(ours) == len(baseline.each) == len(candidate.each):
            return list(ours.values()), [theirs[key] for key in ours]
    return None


def _paired_chunks(tables: Tables, baseline: Figure, candidate: Figure) -> tuple[list[float], list[float]] | None:
    """The loss on each chunk of the text, if both sides scored the same ones. Further rounds only repeat them."""

    def chunks(repeat: Repeat) -> pl.DataFrame:
        return tables.samples[repeat.rows].filter(pl.col("kind") == "chunk")

    ours, theirs = chunks(baseline.repeats[0]), chunks(candidate.repeats[0])
    if ours.height < 2 or not ours["position"].equals(theirs["position"]):
        return None
    return ours["value"].to_list(), theirs["value"].to_list()
