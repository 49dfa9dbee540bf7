"""Which condition a history runs along, and which others only follow it."""

from collections.abc import Sequence

import polars as pl

from ...schemas.conditions import VARIANT, condition, is_system
from ...schemas.errors import ViewError
from ...schemas.tables import CONDITION, Tables, condition_column, configuration_keys
from ..points.order import Order, matching_values, order_of
from ..points.selection import Where

SIDE_BY_SIDE = 3  # builds in which a version must run beside another, to be a configuration of its own
_PREFERENCE = ("date", "build", "version", "commit")


def ordered_keys(tables: Tables) -> list[str]:
    """The dates, build numbers, versions and commits that the trials state, in that order."""
    kinds = {key: kind for key in tables.condition_values if (kind := condition(key).order)}
    return sorted(kinds, key=lambda key: (_PREFERENCE.index(kinds[key]), key != kinds[key]))


def choose_order(tables: Tables, along: str | None = None) -> Order:
    """The order of the named condition, or else of the one that gives each configuration the most builds."""
    if along is not None:
        return order_of(tables, along)
    orders, errors = [], []
    for key in ordered_keys(tables):
        try:
            orders.append(order_of(tables, key))
        except ViewError as error:
            errors.append(error)
    if errors and all(len(order.builds) < 2 for order in orders):
        raise errors[0]
    if not orders:
        raise ViewError(
            "A history needs a date, a build number, a version or dated commits, and no trial of this study has one. "
            "Put the date in each file's path, as in 2026-01-31/results.json, or ingest with --set build=412. "
            "To follow another condition, such as run or source (the file's name), choose it with --along."
        )
    if len(orders) == 1:
        return orders[0]
    keys = [key for key in configuration_keys(tables.trials) if not condition(key).order]
    configurations = tables.trials.select(configuration=_hash(keys))

    def merit(order: Order) -> tuple[int, bool]:
        return _with_positions(configurations, order.positions(tables.trials)).n_unique(), not order.is_cut_at_commits

    return max(orders, key=merit)


def following_keys(trials: pl.DataFrame, order: Order) -> list[str]:
    """The conditions that change over the builds, but that tell no two configurations of one build apart.

    Keys are left out one at a time for as long as the others still tell those apart, the likeliest followers first.
    """
    keys = [key for key in configuration_keys(trials) if key != order.key]
    counts = {key: count for key in keys if (count := trials[CONDITION + key].to_physical().n_unique()) > 1}
    rows = _with_positions(trials.select("trial", *(CONDITION + key for key in counts)), order.positions(trials))
    rows = rows.with_columns(pl.col(CONDITION + key).to_physical() for key in counts)
    candidates = [key for key in counts if is_system(key)]
    candidates.sort(key=lambda key: (not condition(key).order, key == VARIANT, -counts[key]))
    kept = list(counts)
    for key in candidates:
        # Builds and versions change together, so each is judged as if the others were not there.
        others = [other for other in kept if other != key and not (condition(key).order and condition(other).order)]
        if _follows(rows.select("position", series=_hash(others), value=CONDITION + key), key):
            kept.remove(key)
    rows = rows.with_columns(series=_hash(kept))
    series = rows["series"].n_unique()
    left_out = (key for key in counts if key not in kept)
    return [key for key in left_out if rows.select("series", CONDITION + key).n_unique() > series]


def passes(tables: Tables, where: Where) -> pl.Expr:
    """Whether a trial is within the filters on conditions. One that does not state a key is not ruled out by it."""
    kept = (
        condition_column(tables.trials, key).is_in(matching_values(tables, key, values)).fill_null(True)
        for key, values in where.items()
        if key in tables.condition_values
    )
    return pl.all_horizontal(pl.col("trial").is_not_null(), *kept)


def _follows(rows: pl.DataFrame, key: str) -> bool:
    """Whether the `value` has one at a time in each `series`, and does not take turns with another."""
    build = pl.struct("series", "position").hash()
    if condition(key).order:  # two commits in one night, or a night with both drivers, do not split the history
        rows = rows.select("series", "value", build=build).drop_nulls().unique()
        shared = rows.filter(pl.col("build").is_duplicated()).group_by("series", "value").len("shared")
        builds = rows.join(shared, on="series", how="semi").group_by("series").agg(pl.col("build").n_unique())
        needed = pl.col("build").clip(upper_bound=SIDE_BY_SIDE)
        return shared.join(builds, on="series").filter(pl.col("shared") >= needed).is_empty()
    builds, values = rows.select(builds=build.n_unique(), values=pl.struct(build, "value").hash().n_unique()).row(0)
    if values > builds:
        return False
    rows = rows.drop_nulls().sort("series", "position")
    stays = rows.filter(pl.struct("series", "value").rle_id().is_first_distinct())
    returns = stays.group_by("series").agg(returns=pl.len() - pl.col("value").n_unique())
    return bool((returns["returns"] <= 1).all())  # one is a change that was rolled back


def _hash(keys: Sequence[str]) -> pl.Expr:
    """A number that rows share if they agree on these conditions."""
    return pl.struct(pl.col("trial") * 0, *(pl.col(CONDITION + key).to_physical() for key in keys)).hash()


def _with_positions(rows: pl.DataFrame, positions: pl.Series) -> pl.DataFrame:
    return rows.with_columns(positions).drop_nulls("position")
