"""A measured stand-in for a setting, such as the requests completed, tells runs apart only where it differs widely."""

import polars as pl

from ...schemas.conditions import OUTCOMES
from ...schemas.tables import CONDITION
from .files import fill_condition

WIDE_RATIO = 1.05  # values that are closer than this to the largest of their group take its value


def with_merged_outcomes(trials: pl.DataFrame) -> pl.DataFrame:
    for key in OUTCOMES:
        if CONDITION + key in trials:
            values = trials[CONDITION + key].cast(pl.String)
            trials = fill_condition(trials.drop(CONDITION + key), key, values.replace(_largest_nearby(values)))
    return trials


def _largest_nearby(values: pl.Series) -> dict[str, str]:
    merged: dict[str, str] = {}
    largest = None
    for value in sorted(filter(str.isdecimal, values.drop_nulls().unique()), key=int, reverse=True):
        if largest is None or int(value) * WIDE_RATIO <= int(largest):
            largest = value
        merged[value] = largest
    return merged
