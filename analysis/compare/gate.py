"""A comparison as a regression gate: whether it passes, and if not, why."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import polars as pl

from ...schemas.conditions import VARIANT, describe
from ...schemas.metrics import metric
from ...schemas.units import plural
from ..points.point_frame import join_names
from .change import fraction
from .comparison import Comparison
from .matching import Side
from .significance import CONCLUSIVE, is_beyond_tolerance

MAX_NAMED = 4
_IS_JUDGED = pl.col("verdict").is_in(CONCLUSIVE)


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
    pairs, axes = comparison.pairs, comparison.view.axes
    depends_on_workload = pairs.on(lambda axis: axis.metric.depends_on_workload)
    if not comparison.is_conclusive:
        cause = "Run each side more times." if pairs else "No trial has a match on the other side."
        yield f"It judged nothing: no pair is better, worse or equivalent. {cause}"
    elif not pairs.where(_IS_JUDGED, (pl.col("verdict") != "equivalent") | depends_on_workload):
        if not comparison.named_metrics or any(metric(name).depends_on_workload for name in comparison.named_metrics):
            yield "It judged nothing but an unchanged model size. Run each side more times, with the same workloads."
    elif missing := [name for name in comparison.named_metrics if all(axis.metric.name != name for axis in axes)]:
        yield f"No pair has {', '.join(missing)}. Measure it on both sides, with the same workloads."
    if suspects := pairs.where(~_IS_JUDGED, _is_bad(pl.col("effect"), comparison.tolerance)):
        named = suspects.sort(-pl.col("effect").abs())[:MAX_NAMED]
        texts = (f"{pair.name} ({pair.change.effect:+,.1%}; {pair.reason})" for pair in named)
        names = join_names(texts, MAX_NAMED, len(suspects) - len(named))
        yield f"The candidate may be worse beyond the tolerance, but could not be judged: {names}."
    if names := join_names(_worse_under_other_names(comparison)):
        yield f"The candidate may be worse in {names}, but its files' variants match none of the baseline's."


def _worse_under_other_names(comparison: Comparison) -> Iterator[str]:
    """The metrics whose results are unmatched only for their variants, and are worse on the candidate's side."""
    entries = [
        (entry.point, describe({key: value for key, value in entry.conditions.items() if key != VARIANT}))
        for entry in comparison.unmatched
        if entry.point is not None
    ]
    points = pl.DataFrame(entries, {"point": pl.UInt32, "others": pl.String}, orient="row")
    points = points.join(comparison.pairs.points.frame, on="point", maintain_order="left")
    for index, axis in enumerate(comparison.pairs.axes):
        sides = (axis.col().filter(pl.col("side") == side.value).mean().alias(side) for side in Side)
        means = points.filter(axis.col().is_not_null(), axis=index).group_by("others", maintain_order=True).agg(sides)
        before, after = map(pl.col, Side)
        means = means.with_columns(better=pl.lit(axis.metric.better, pl.String))
        for others in means.filter(before != 0, _is_bad(fraction(after - before, before), comparison.tolerance))[
            "others"
        ]:
            yield " · ".join(filter(None, [axis.label, others]))


def _incomplete(comparison: Comparison) -> Iterator[str]:
    if comparison.unmatched:
        yield f"It is strict, and {plural(len(comparison.unmatched), 'result')} had no match on the other side."
    if count := len(comparison.pairs.where(~_IS_JUDGED)):
        yield f"It is strict, and {plural(count, 'pair')} could not be judged."


def _is_bad(change: pl.Expr, tolerance: float) -> pl.Expr:
    """Whether a change is beyond the tolerance, and against the direction in the column `better`."""
    return ((change > 0) == (pl.col("better") == "lower")) & is_beyond_tolerance(change, tolerance)
