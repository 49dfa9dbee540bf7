"""The computed sentence above a table or a chart."""

from collections.abc import Sequence

import polars as pl

from ...schemas.conditions import is_workload
from ...schemas.units import plural
from ..points.aggregation import Axis
from .configurations import HAS_FAILED, Configurations, best_mark, comparable_by, phrases
from .grid import Grid
from .layout import lay_out
from .series import Series


def of_grid(grid: Grid) -> str:
    rows, axis = grid.configurations, grid.axes[0]
    if grid.pivot and not is_workload(grid.pivot):
        return _sentence(rows, grid.frame, axis, [grid.pivot], "group", "row")
    return _across_workloads(rows, grid.frame, axis)


def of_series(series: Series) -> str:
    return _across_workloads(series.configurations, series.frame, series.axis)


def _across_workloads(rows: Configurations, frame: pl.DataFrame, axis: Axis) -> str:
    systems = [key for key in lay_out(rows).columns if not is_workload(key)]
    return _sentence(rows, frame, axis, systems, "workload", "workload")


def _sentence(
    rows: Configurations, frame: pl.DataFrame, axis: Axis, rivals: Sequence[str], contest: str, noun: str
) -> str:
    """Say which of the `rivals` wins most often, where values with the same `contest` column compete."""
    failed = frame.filter(HAS_FAILED).height
    closing = f" {failed:,} of {plural(frame.height, 'configuration')} failed." if failed else ""
    within = [contest, *comparable_by(frame, axis)]
    measured = frame.filter(axis.col().is_not_null(), ~axis.col("implausible"))
    if measured.is_empty():
        return f"No configuration has a plausible {axis.label}.{closing}"
    contests = measured.filter(pl.len().over(within) > 1).with_columns(is_best=best_mark(axis, *within))
    winners, count = contests.filter("is_best"), contests.n_unique(within) if contests.height else 0
    if not rivals or winners.is_empty():
        return _range(rows, measured, axis) + closing
    extreme = "highest" if axis.metric.better == "higher" else "lowest"
    wins = phrases(winners, rivals).alias("rival").value_counts().sort("count", "rival", descending=[True, False])
    if count > 1 and wins[0, "count"] > 1:
        (first, most), *others = wins.head(2).rows()
        share = f"all {count:,} {noun}s" if most == count else f"{most:,} of {count:,} {noun}s"
        second = "".join(f", and {name or 'the unnamed one'} in {times:,}" for name, times in others)
        return f"{first or 'The unnamed one'} has the {extreme} {axis.label} in {share}{second}.{closing}"
    largest = contests.filter(pl.struct(within).is_in(winners.select(pl.struct(within)).to_series().implode()))
    largest = largest.with_columns(size=pl.len().over(within)).sort("size", *within, descending=True)
    ranked = largest.join(largest.head(1), within, "semi", nulls_equal=True).sort(axis.cost, "id")
    names, values = phrases(ranked[[0, 1]], rivals).replace("", "the unnamed one"), ranked[axis.column()]
    setting = phrases(ranked.head(1), [key for key in lay_out(rows, rivals).columns if key not in rivals])[0]
    opening = f"At {setting}, " if setting else ""
    remark = ", from a partial run" if ranked[0, "status"] == "partial" else ""
    second = f"{'tied with' if values[0] == values[1] else 'then'} {names[1]} ({axis.format(values[1])})"
    return (
        f"{opening}{names[0]} has the {extreme} {axis.label} of {ranked.height:,} "
        f"({axis.format(values[0])}{remark}), {second}.{closing}"
    )


def _range(rows: Configurations, measured: pl.DataFrame, axis: Axis) -> str:
    ends = measured.sort(axis.col(), "id")[[0, -1]]
    names = phrases(ends, lay_out(rows).columns)
    low, high = (f"{axis.format(value)} ({name})" for value, name in zip(ends[axis.column()], names, strict=True))
    if ends[0, axis.column()] == ends[1, axis.column()]:
        return f"{axis.label} is {axis.format(ends[0, axis.column()])}{' throughout' if measured.height > 1 else ''}."
    return f"{axis.label} runs from {low} to {high}."
