"""The computed sentence above a table or a chart."""

from collections.abc import Sequence

import polars as pl

from ...schemas.conditions import is_workload
from ...schemas.units import plural
from ..points.aggregation import Axis
from .configurations import HAS_FAILED, UNSTATED, Configurations, best_mark, comparable_by, group_number, phrases
from .grid import Grid
from .layout import lay_out
from .series import Series

MAX_NAMED = 20  # contests, among which one is still worth naming


def of_grid(grid: Grid) -> str:
    return _summary(grid.configurations, grid.frame, [grid.pivot] if grid.pivot else [], "rows")


def of_series(series: Series) -> str:
    compared = [series.colour, series.x] if series.kind == "lines" else [series.x]
    return _summary(series.configurations, series.frame, list(filter(None, compared)), "comparisons")


def _summary(rows: Configurations, frame: pl.DataFrame, compared: Sequence[str], noun: str) -> str:
    """Rank the values of the first `compared` condition that is no workload, like for like. Failing that, rank the
    systems within each workload, or else give the range.
    """
    axis, failed = rows.view.axes[0], frame.filter(HAS_FAILED).height
    closing = f" Of {plural(frame.height, 'configuration')}, {failed:,} failed." if failed else ""
    measured = frame.filter(axis.col().is_not_null(), ~axis.col("implausible"))
    if failed == frame.height:
        return f"No run finished: {plural(failed, 'configuration')} failed."
    if measured.is_empty():
        lack = "a plausible" if frame[axis.column()].count() else "a value of"
        return f"No configuration has {lack} {axis.label}.{closing}"
    sentence = None
    if key := next((key for key in compared if not is_workload(key)), None):
        layout = lay_out(rows, [key])
        sentence = _ranking(measured, axis, [key], layout.identity, layout.naming, noun)
    if not sentence:
        naming = list(dict.fromkeys([*lay_out(rows).naming, *compared]))
        systems, workloads = [key for key in naming if not is_workload(key)], list(filter(is_workload, naming))
        sentence = _ranking(measured, axis, systems, [], workloads, "workloads") or _range(measured, axis, naming)
    return sentence + closing


def _ranking(
    measured: pl.DataFrame, axis: Axis, rivals: Sequence[str], equal: Sequence[str], setting: Sequence[str], noun: str
) -> str | None:
    """Say which of the `rivals` wins most often, where values compete if their workload and `equal` conditions agree.

    If none wins often, name the first two of the largest contest, and its `setting`.
    """
    within = ["workload", "equal", *comparable_by(measured, axis)]
    contests = measured.with_columns(equal=group_number(equal), rival=phrases(measured, rivals).replace("", UNSTATED))
    contests = contests.with_columns(contest=pl.col("id").min().over(within), size=pl.len().over(within))
    winners = contests.filter(best_mark(axis, "contest"))
    if not rivals or winners.is_empty():
        return None
    extreme = "highest" if axis.metric.better == "higher" else "lowest"
    count = contests.filter(pl.col("size") > 1)["contest"].n_unique()
    wins = winners["rival"].value_counts().sort("count", "rival", descending=[True, False])
    (first, most), *others = wins.head(2).rows()
    if most > 1 and (3 * most >= count or count > MAX_NAMED):
        share = f"all {count:,} {noun}" if most == count else f"{most:,} of {count:,} {noun}"
        second = "".join(f", and {name} in {times:,}" for name, times in others)
        return f"{first} has the {extreme} {axis.label} in {share}{second}."
    ranked = contests.filter(contest=winners.sort("size", "workload", "contest")[-1, "contest"]).sort(axis.cost, "id")
    names, values, where = ranked["rival"], ranked[axis.column()], phrases(ranked.head(1), setting)[0]
    remark = ", from a partial run" if ranked[0, "status"] == "partial" else ""
    second = f"{'tied with' if values[0] == values[1] else 'then'} {names[1]} ({axis.format(values[1])})"
    if (tied := int((values == values[0]).sum())) > 2:
        second = f"tied with {tied - 1:,} others"
    return (
        f"{f'For {where}, ' if where else ''}{names[0]} has the {extreme} {axis.label} of {ranked.height:,} "
        f"({axis.format(values[0])}{remark}), {second}."
    )


def _range(measured: pl.DataFrame, axis: Axis, keys: Sequence[str]) -> str:
    ends = measured.sort(axis.col(), "id")[[0, -1]]
    names = phrases(ends, keys)
    low, high = (f"{axis.format(value)} ({name})" for value, name in zip(ends[axis.column()], names, strict=True))
    if ends[0, axis.column()] == ends[1, axis.column()]:
        return f"{axis.label} is {axis.format(ends[0, axis.column()])}{' throughout' if measured.height > 1 else ''}."
    return f"{axis.label} runs from {low} to {high}."
