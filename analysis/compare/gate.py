"""A comparison as a regression gate: whether it passes, and if not, why."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from statistics import fmean

from ...schemas.conditions import VARIANT, describe
from ...schemas.metrics import metric
from ...schemas.units import plural
from ..points.aggregation import Axis
from ..points.point_frame import join_names
from .comparison import Comparison, Pair
from .matching import Side
from .significance import CONCLUSIVE, is_beyond_tolerance


class Status(IntEnum):
    """The exit status of `compare --check`."""

    PASSED = 0
    NOT_JUDGED = 1
    WORSE = 3


@dataclass(frozen=True)
class Check:
    status: Status
    reasons: list[str]  # why it did not pass


def check(comparison: Comparison, *, strict: bool = False) -> Check:
    """With `strict`, everything must also have a match and a verdict."""
    if reasons := list(_regressions(comparison)):
        return Check(Status.WORSE, reasons)
    reasons = [*_unjudged(comparison), *(_incomplete(comparison) if strict else ())]
    return Check(Status.NOT_JUDGED if reasons else Status.PASSED, reasons)


def _regressions(comparison: Comparison) -> Iterator[str]:
    if worse := comparison.verdict_counts["worse"]:
        yield f"The candidate is worse in {plural(worse, 'pair')}."
    if failures := comparison.new_failures:
        names = (" · ".join(filter(None, [describe(entry.conditions), entry.reason])) for entry in failures)
        yield f"The candidate failed where the baseline ran: {join_names(names)}."


def _unjudged(comparison: Comparison) -> Iterator[str]:
    pairs = comparison.pairs
    if not comparison.is_conclusive:
        cause = "Run each side more times." if pairs else "No trial has a match on the other side."
        yield f"It judged nothing: no pair is better, worse or equivalent. {cause}"
    elif all(_is_unchanged_size(pair) for pair in pairs if pair.verdict in CONCLUSIVE):
        if not comparison.named_metrics or any(metric(name).depends_on_workload for name in comparison.named_metrics):
            yield "It judged nothing but an unchanged model size. Run each side more times, with the same workloads."
    elif missing := [name for name in comparison.named_metrics if all(pair.axis.metric.name != name for pair in pairs)]:
        yield f"No pair has {', '.join(missing)}. Measure it on both sides, with the same workloads."
    if suspects := [
        pair
        for pair in pairs
        if pair.verdict not in CONCLUSIVE and _is_bad(pair.axis, pair.change.effect, comparison.tolerance)
    ]:
        suspects.sort(key=lambda pair: -abs(pair.change.effect))
        names = join_names(f"{pair.name} ({pair.change.effect:+,.1%}; {pair.reason})" for pair in suspects)
        yield f"The candidate may be worse beyond the tolerance, but could not be judged: {names}."
    if names := join_names(_worse_under_other_names(comparison)):
        yield f"The candidate may be worse in {names}, but its files' variants match none of the baseline's."


def _worse_under_other_names(comparison: Comparison) -> Iterator[str]:
    """The metrics whose results are unmatched only for their variants, and are worse on the candidate's side."""
    groups: dict[tuple[Axis, str], dict[Side, list[float]]] = {}
    for entry in comparison.unmatched:
        if entry.axis and entry.point and entry.axis in entry.point.aggregates:
            others = describe({key: value for key, value in entry.conditions.items() if key != VARIANT})
            groups.setdefault((entry.axis, others), {}).setdefault(entry.side, []).append(entry.point[entry.axis])
    for (axis, others), values in groups.items():
        before = fmean(values[Side.BASELINE]) if len(values) == 2 else 0
        if before and _is_bad(axis, (fmean(values[Side.CANDIDATE]) - before) / abs(before), comparison.tolerance):
            yield " · ".join(filter(None, [axis.label, others]))


def _incomplete(comparison: Comparison) -> Iterator[str]:
    if comparison.unmatched:
        yield f"It is strict, and {plural(len(comparison.unmatched), 'result')} had no match on the other side."
    if count := sum(pair.verdict not in CONCLUSIVE for pair in comparison.pairs):
        yield f"It is strict, and {plural(count, 'pair')} could not be judged."


def _is_unchanged_size(pair: Pair) -> bool:
    return pair.verdict == "equivalent" and not pair.axis.metric.depends_on_workload


def _is_bad(axis: Axis, change: float, tolerance: float) -> bool:
    better = axis.metric.better
    return better is not None and (change > 0) == (better == "lower") and is_beyond_tolerance(change, tolerance)
