"""A caveat on values that pool the builds from before and after a change."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from ....schemas.errors import ViewError
from ....schemas.tables import CONDITION, Tables
from ...compare.comparison import DEFAULT_TOLERANCE
from ...history.timeline import ordered_keys
from ...points.aggregation import Axis
from ...points.order import Order, order_of
from ...points.point_frame import Points
from ..summaries import format_percent
from .caveat import Caveat

MIN_BUILDS = 6  # two levels


@dataclass(frozen=True)
class BlendedLevels(Caveat):
    key: str
    latest_level: str  # the value of a filter on that key which keeps only the builds after the last change


def blended_levels(tables: Tables, shown: Mapping[Axis, Points]) -> Iterator[Caveat]:
    keys = [key for key in ordered_keys(tables) if tables.varies(key)]
    repeated = {axis: points.where(axis.col("repeats") >= MIN_BUILDS) for axis, points in shown.items()} if keys else {}
    runs = {axis: points.runs(axis) for axis, points in repeated.items() if points}
    if not runs or not (order := _pooled_order(tables, keys, max(runs.values(), key=len))):
        return
    from ...history.builds import by_build  # NumPy is slow to import, and most studies have no history
    from ...history.changes import find_shifts
    from ...history.levels import fit_levels

    changes = []
    for axis, rows in runs.items():
        builds = by_build(rows.select("point", "each", "trial", order.positions(rows)), axis)
        if builds.frame.height:
            shifts = find_shifts(fit_levels(builds.scaled, DEFAULT_TOLERANCE), DEFAULT_TOLERANCE)
            changes += [(axis, builds, shift) for shift in shifts]
    if not changes:
        return
    axis, builds, shift = max(changes, key=lambda change: abs(change[2].effect))
    name = shown[axis].at([builds.points[shift.series]])[0].name
    subject = axis.label if len(shown[axis]) == 1 else f"{axis.label} of {name}"
    size = format_percent(shift.effect) + (f" in {axis.metric.log_of}" if axis.metric.log_of else "")
    first, last = (order.builds[builds.positions[index]] for index in (shift.old.stop, shift.new.start))
    when = f"drifted {size} up to {last}" if shift.drift else f"changed {size} at {first}"
    others = len({builds.points[shift.series] for _, builds, shift in changes}) - 1
    finding = f"{subject} {when}, so its value blends the builds before and after."
    if others:
        finding += f" Values of {others:,} more {'point' if others == 1 else 'points'} blend a change too."
    latest = order.range_text(max(builds.positions[shift.new.start] for _, builds, shift in changes))
    remedy = f"Filter on {order.key}={latest} to show only the latest level. History shows each change."
    yield BlendedLevels("blended levels", finding, remedy, order.key, latest)


def _pooled_order(tables: Tables, keys: list[str], runs: pl.DataFrame) -> Order | None:
    """The order in which the points pool the most builds, if any pools enough for a change."""
    builds: dict[Order, int] = {}
    for key in keys:
        if runs.select(pl.col(CONDITION + key).n_unique().over("point").max()).item() >= MIN_BUILDS:
            with suppress(ViewError):
                order = order_of(tables, key)
                builds[order] = runs.select("point", order.positions(runs)).drop_nulls().n_unique()
    return max(builds, key=builds.__getitem__, default=None)
