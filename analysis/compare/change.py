"""The size of the change from a baseline's runs to a candidate's, with its confidence interval."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from ...schemas.metrics import Metric
from ...schemas.tables import SOURCE, STUDY, Tables, condition_column
from ..points.aggregation import Axis
from ..points.point_frame import Points
from .significance import Difference, Interval, Samples, t_tests
from .variants import MAX_EXACT_SPREAD


@dataclass(frozen=True)
class Runs:
    """One side of a pair."""

    values: list[float]
    exact: bool = False  # whether another run would give the same value
    rounds: Sequence[tuple[str | None, ...]] = ()  # each run's round, study and source
    chunks: Mapping[int, float] = field(default_factory=dict)  # the first run's loss on each chunk of its text


@dataclass(frozen=True)
class Change:
    before: float
    after: float
    interval: Interval | None  # of `relative`
    effect: float  # what the tolerance applies to: `relative`, but for NLL the change in perplexity
    effect_interval: Interval | None
    method: str
    exact: bool = False
    p: float | None = None  # if a test was made

    @property
    def relative(self) -> float:
        return _fraction(self.after - self.before, self.before)


@dataclass(frozen=True)
class _Plan:
    """How a pair is to be tested."""

    method: str
    exact: bool
    by_ratio: bool  # whether the test is of the values' logarithms
    samples: Samples | None = None


def is_exact(tables: Tables, metric: Metric) -> pl.Expr:
    """Whether another run of a row's trial would give the same value."""
    if metric.exact == "if counted by torch":  # and not read from nvidia-smi
        is_transformers = condition_column(tables.trials, "engine").eq_missing("transformers")
        return tables.has_metric("vram_peak_allocated") | is_transformers
    return pl.lit(metric.exact == "always")


def runs_by_point(tables: Tables, points: Points, axis: Axis) -> dict[int, Runs]:
    runs = points.runs(axis)
    runs = runs.with_columns(exact=is_exact(tables, axis.metric), round=condition_column(runs, "round"))
    chunks: dict[int, dict[int, float]] = {}
    if axis.metric.log_of:
        first_runs = runs.filter(pl.col("point").is_first_distinct()).select("point", "repeat")
        samples = axis.selection.samples.filter(pl.col("kind").cast(pl.String) == "chunk").join(first_runs, on="repeat")
        for point, position, value in samples.select("point", "position", "value").iter_rows():
            chunks.setdefault(point, {})[position] = value
    grouped = runs.group_by("point").agg("each", pl.col("exact").all(), "round", STUDY, SOURCE)
    return {
        point: Runs(values, exact, list(zip(*rounds, strict=True)), chunks.get(point, {}))
        for point, values, exact, *rounds in grouped.rows()
    }


def measure_changes(metric: Metric, pairs: Sequence[tuple[Runs, Runs]]) -> list[Change]:
    """The change in each pair of a baseline and a candidate."""
    plans = [_plan(metric, *pair) for pair in pairs]
    differences = iter(t_tests([plan.samples for plan in plans if plan.samples]))
    return [
        _change(metric, *pair, plan, next(differences) if plan.samples else None)
        for pair, plan in zip(pairs, plans, strict=True)
    ]


def _plan(metric: Metric, baseline: Runs, candidate: Runs) -> _Plan:
    by_ratio = not metric.log_of and min(baseline.values + candidate.values) > 0
    if all(_is_steady(metric, side) for side in (baseline, candidate)):
        if len(baseline.chunks) > 1 and baseline.chunks.keys() == candidate.chunks.keys():
            before, after = ([loss for _, loss in sorted(side.chunks.items())] for side in (baseline, candidate))
            return _Plan(f"exact; {len(before):,} chunks", True, by_ratio, Samples(before, after, paired=True))
        return _Plan("exact", True, by_ratio)
    if min(len(baseline.values), len(candidate.values)) < 2:
        return _Plan("one run", False, by_ratio)
    paired = _pair_by_round(baseline, candidate)
    sides = paired or (baseline.values, candidate.values)
    before, after = ([math.log(value) if by_ratio else value for value in side] for side in sides)
    return _Plan("paired by round" if paired else "Welch", False, by_ratio, Samples(before, after, bool(paired)))


def _change(metric: Metric, baseline: Runs, candidate: Runs, plan: _Plan, difference: Difference | None) -> Change:
    before, after = (_mean(side.values, geometric=plan.by_ratio) for side in (baseline, candidate))
    effect = _expm1(after - before) if metric.log_of else _fraction(after - before, before)
    if not difference:
        return Change(before, after, None, effect, None, plan.method, plan.exact)
    centre = difference.mean if plan.by_ratio else after - before
    low, high = centre - difference.margin, centre + difference.margin
    ratios = _expm1(low), _expm1(high)
    if not difference.margin:  # so that rounding cannot leave the change outside its interval
        low = high = after - before
    interval = ratios if plan.by_ratio and difference.margin else (_fraction(low, before), _fraction(high, before))
    return Change(
        before, after, interval, effect, ratios if metric.log_of else interval, plan.method, plan.exact, difference.p
    )


def _fraction(part: float, whole: float) -> float:
    """`part` as a fraction of `whole`. Any change from zero is infinite."""
    if whole:
        return part / abs(whole)
    return math.copysign(math.inf, part) if part else 0.0


def _expm1(exponent: float) -> float:
    """exp(x) − 1, which is infinite rather than an error when too large."""
    return math.expm1(exponent) if exponent < 700 else math.inf


def _mean(values: list[float], *, geometric: bool) -> float:
    """The mean that the test is about, so that a change always lies inside its own interval."""
    if min(values) == max(values):
        return values[0]
    return statistics.geometric_mean(values) if geometric else statistics.fmean(values)


def _is_steady(metric: Metric, side: Runs) -> bool:
    low, high = min(side.values), max(side.values)
    return side.exact and high - low <= MAX_EXACT_SPREAD * (1 if metric.log_of else abs(low))


def _pair_by_round(baseline: Runs, candidate: Runs) -> tuple[list[float], list[float]] | None:
    """The sides' values in the same order, if each side ran once in each of the same rounds."""
    if not baseline.rounds or any(key[0] is None for key in (*baseline.rounds, *candidate.rounds)):
        return None
    for length in (1, 3):  # by round alone, then by round and file, since two files each have a round 1
        before, after = (
            {key[:length]: value for key, value in zip(side.rounds, side.values, strict=True)}
            for side in (baseline, candidate)
        )
        if before.keys() == after.keys() and len(before) == len(baseline.values) == len(candidate.values):
            return list(before.values()), [after[key] for key in before]
    return None
