"""The change from a baseline's runs to a candidate's, and how far it can be trusted."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from ...schemas.tables import SOURCE, STUDY, Tables, condition_column
from ..points.aggregation import Axis
from ..points.table import Points
from .significance import Interval, difference, growth, is_exact

STEADY = 0.01  # an exact quantity whose repeats differ by more is not exact here: sampled text, say


@dataclass(frozen=True)
class Runs:
    """One side of a pair."""

    each: list[float]
    exact: bool = False  # whether another run would give the same number
    rounds: Sequence[tuple[str | None, ...]] = ()  # each run's round, study and source
    chunks: Mapping[int, float] = field(default_factory=dict)  # the first run's loss on each. Others only repeat it.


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


def runs_by_point(tables: Tables, points: Points, axis: Axis) -> dict[int, Runs]:
    runs = points.runs(axis)
    runs = runs.with_columns(exact=is_exact(tables, axis.metric.name), round=condition_column(runs, "round"))
    chunks: dict[int, dict[int, float]] = {}
    if axis.metric.name == "nll":
        firsts = runs.filter(pl.col("point").is_first_distinct()).select("point", "repeat")
        samples = axis.selection.samples.filter(pl.col("kind").cast(pl.String) == "chunk").join(firsts, on="repeat")
        for point, position, value in samples.select("point", "position", "value").iter_rows():
            chunks.setdefault(point, {})[position] = value
    return {
        point: Runs(each, exact, list(zip(*places, strict=True)), chunks.get(point, {}))
        for point, each, exact, *places in runs.group_by("point")
        .agg("each", pl.col("exact").all(), "round", STUDY, SOURCE)
        .rows()
    }


def change(name: str, baseline: Runs, candidate: Runs) -> Change:
    is_nll = name == "nll"  # already a logarithm: that of perplexity
    by_ratio = not is_nll and min(baseline.each + candidate.each) > 0
    before, after = (_middle(side.each, geometric=by_ratio) for side in (baseline, candidate))
    exact = all(_is_steady(side, is_nll) for side in (baseline, candidate))

    found, method = None, "exact" if exact else "one run"
    if exact and len(baseline.chunks) > 1 and baseline.chunks.keys() == candidate.chunks.keys():
        chunks = [[side.chunks[position] for position in sorted(side.chunks)] for side in (baseline, candidate)]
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


def _is_steady(side: Runs, is_nll: bool) -> bool:
    low, high = min(side.each), max(side.each)
    return side.exact and high - low <= STEADY * (1 if is_nll else abs(low))


def _paired_rounds(baseline: Runs, candidate: Runs) -> tuple[list[float], list[float]] | None:
    """The runs in step, if both sides ran once in each of the same rounds. Two files each have a round 1."""
    if not baseline.rounds or any(place[0] is None for place in (*baseline.rounds, *candidate.rounds)):
        return None
    for length in (1, 3):
        ours, theirs = (
            {place[:length]: value for place, value in zip(side.rounds, side.each, strict=True)}
            for side in (baseline, candidate)
        )
        if ours.keys() == theirs.keys() and len(ours) == len(baseline.each) == len(candidate.each):
            return list(ours.values()), [theirs[key] for key in ours]
    return None
