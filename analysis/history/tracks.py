"""One metric's series: a view whose points are not split by time, with a value for each build."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from ...schemas.conditions import LOCATIONS
from ...schemas.tables import CONDITION, Tables, configuration_keys, is_in
from ..points.aggregation import Axis
from ..points.order import Order
from ..points.selection import Where, basis_key
from ..points.view import FAILURE_REASON, View, build_view, parse_metric
from .builds import Builds, by_build, with_pooled_samples
from .timeline import following_keys, passes


@dataclass(frozen=True, eq=False)
class Track:
    view: View
    builds: Builds
    followers: list[str]  # the conditions that change along the history without splitting it

    @property
    def axis(self) -> Axis:
        return self.builds.axis

    @cached_property
    def failures(self) -> pl.DataFrame:
        """The `point`, `position` and `reason` of each build that has no value because a trial of it failed."""
        points, failed = self.view.points.frame, self.view.failed.with_columns(reason=FAILURE_REASON)
        keys = [CONDITION + key for key in configuration_keys(points) if CONDITION + key in failed]
        # A crash may state less than a result, so the two match if nothing that both state differs.
        matches = [pl.DataFrame(schema={"point": pl.UInt32, "position": pl.Int64, "reason": pl.String})]
        for crashes in _by_stated_keys(failed, keys):
            for series in _by_stated_keys(points, keys):
                shared = [key for key in keys if not crashes[key].has_nulls() and not series[key].has_nulls()]
                values = [pl.col(key).cast(pl.String) for key in shared]
                left, right = series.select("point", *values), crashes.select("position", "reason", *values).unique()
                matches.append((left.join(right, on=shared) if shared else left.join(right, how="cross")).drop(shared))
        builds = self.builds.frame
        firsts = builds.filter(pl.col("point").is_first_distinct()).select("point", first="position")
        failures = pl.concat(matches).join(firsts, on="point").filter(pl.col("position") > pl.col("first"))
        failures = failures.join(builds, on=["point", "position"], how="anti").drop("first")
        return failures.sort("point", "position", "reason").unique(["point", "position"], keep="last")


def make_tracks(tables: Tables, metrics: Sequence[str], where: Where, order: Order) -> Iterator[Track]:
    """A track for each metric, and for each of its bases, since a gate must not overlook any."""
    placed = replace(tables, trials=tables.trials.with_columns(order.positions(tables.trials)))
    if placed.trials["position"].has_nulls():
        placed = placed.filter(pl.col("position").is_not_null())
    prepared: list[tuple[pl.Series, list[str], Tables, Where]] = []  # most metrics have the same trials
    for text in metrics:
        name, _ = parse_metric(tables, text)
        trials = placed.trials.filter(placed.has_metric(name), ~is_in(placed.failed["trial"]))
        if trials.is_empty():
            continue
        if not (entry := next((entry for entry in prepared if entry[0].equals(trials["trial"])), None)):
            followers = following_keys(trials, order)
            entry = trials["trial"], followers, *_without_keys(tables, placed, [order.key, *followers], where)
            prepared.append(entry)
        _, followers, timeless, filters = entry
        for view in _views(timeless, text, name, filters) if name in timeless.metrics else ():
            runs = view.points.runs(view.axes[0])
            yield Track(replace(view, where=where), with_pooled_samples(by_build(runs, view.axes[0]), runs), followers)


def _without_keys(tables: Tables, placed: Tables, keys: Sequence[str], where: Where) -> tuple[Tables, Where]:
    """Apply the filters on these conditions, then remove the conditions. Return the other filters too."""
    keys = [key for key in keys if key not in LOCATIONS]
    if applied := {key: values for key, values in where.items() if key in keys}:
        placed = placed.filter(passes(tables, applied))
    timeless = replace(placed, trials=placed.trials.drop(CONDITION + key for key in keys))
    return timeless, {key: values for key, values in where.items() if key not in applied}


def _views(tables: Tables, text: str, name: str, where: Where) -> Iterator[View]:
    first = build_view(tables, [text], where)
    bases = first.axes[0].bases
    for basis in bases:
        if basis in where.get(basis_key(name), bases):
            view = first if basis == bases[0] else build_view(tables, [text], {**where, basis_key(name): [basis]})
            if view.points:
                yield view


def _by_stated_keys(rows: pl.DataFrame, columns: Sequence[str]) -> list[pl.DataFrame]:
    """The rows in groups that have nulls in the same columns."""
    pattern = pl.concat_str(pl.lit(""), *(pl.col(column).is_null() for column in columns))
    return rows.with_columns(pattern=pattern).partition_by("pattern")
