"""Ranges of builds as the sides of a comparison, such as `date=2026-01-01..2026-02-04`."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from ...schemas.conditions import condition
from ...schemas.errors import ViewError
from ...schemas.tables import CONDITION, Tables, condition_column, is_in, ordered_enum
from ..points.order import matching_values, order_of
from ..points.point_frame import join_names
from ..points.selection import Where
from .timeline import following_keys, passes


def with_periods(tables: Tables, baseline: Mapping[str, str], candidate: Mapping[str, str], where: Where) -> Tables:
    """Give the trials of a side that is a range that range as their value, so that it can be chosen like any other."""
    for key in dict.fromkeys([*baseline, *candidate]):
        known = set(tables.condition_values.get(key, ()))
        texts = list(dict.fromkeys(side[key] for side in (baseline, candidate) if key in side))
        values = {text: known.intersection(matching_values(tables, key, [text])) for text in texts}
        if any(values[text] and text not in known for text in texts):
            tables = _as_one_value(tables, key, values, where)
    return tables


def _as_one_value(tables: Tables, key: str, periods: Mapping[str, set[str]], where: Where) -> Tables:
    """What follows the builds gets one value for each period too, or no two sides would match."""
    period_of = {value: text for text, values in periods.items() for value in values}
    if len(period_of) < sum(map(len, periods.values())):
        raise ViewError(f"The ranges {' and '.join(periods)} overlap. End one before the other begins.")
    order, trials = order_of(tables, key), tables.trials
    period = trials.select(condition_column(trials, key).replace_strict(period_of, default=None)).to_series()
    finished = trials.with_columns(order.positions(trials), period=period).filter(~is_in(tables.failed["trial"]))
    finished = finished.drop_nulls("period").sort("position")
    by_metric = {name: finished.filter(tables.has_metric(name)) for name in tables.metrics}
    distinct = {rows["trial"].hash().sum(): rows for rows in by_metric.values() if rows.height}
    followers = {other for rows in distinct.values() for other in following_keys(rows, order)} - where.keys()
    columns = {key: period}
    for other in followers:
        stated = finished.filter(passes(tables, where)).select("period", value=condition_column(finished, other))
        spans = stated.drop_nulls().group_by("period").agg(pl.col("value").unique(maintain_order=True))
        names = {text: _summarise(other, own) for text, own in spans.iter_rows()}
        columns[other] = period.replace_strict(names, default=None, return_dtype=pl.String)
    renamed = (
        ordered_enum(column.zip_with(period.is_not_null(), trials[CONDITION + name].cast(pl.String))).alias(
            CONDITION + name
        )
        for name, column in columns.items()
    )
    return replace(tables, trials=trials.with_columns(renamed))


def _summarise(key: str, values: list[str]) -> str:
    """The values that a period had, which are in the order of its builds."""
    if condition(key).order and len(values) > 1:
        return f"{values[0]} to {values[-1]}"
    return join_names(sorted(values), 3)
