"""From a point back to its files: its trials, and each number's pointer, raw value and conversion."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl

from ...schemas import units
from ...schemas.conditions import LOCATIONS, MEASURED_LENGTHS, format_value
from ...schemas.tables import (
    CONDITION,
    FROM_PATH,
    POINTER,
    SOURCE,
    Tables,
    avoid_title_clashes,
    condition_keys,
    distinct,
    is_in,
)
from ..points.aggregation import Aggregate, Axis
from ..points.point_frame import Points

MAX_NUMBERS = 1000  # that are listed for each of a point's values


@dataclass(frozen=True)
class Trace:
    methods: list[str]  # how each of the point's values was computed
    numbers: pl.DataFrame
    trials: pl.DataFrame
    credits: list[str]


def trace_point(tables: Tables, point: Points) -> Trace:
    """The trace of a selection of one point."""
    methods = [_method(axis, aggregate) for axis, aggregate in point[0].aggregates.items()]
    methods += _origins(point.members())
    rows = [row for axis in point.all_runs for row in islice(_numbers(point, axis), MAX_NUMBERS)]
    return Trace(methods, pl.DataFrame(rows, infer_schema_length=None), _trials(tables, point), credits(tables, point))


def credits(tables: Tables, points: Points) -> list[str]:
    """Whose measurements these points come from, where their files say."""
    credited = tables.trials.select("trial", "credit").drop_nulls()
    return distinct(credited.filter(is_in(points.members()["trial"]))["credit"]) if credited.height else []


def _method(axis: Axis, aggregate: Aggregate) -> str:
    trials = units.plural(aggregate.trials, "trial")
    if aggregate.samples:
        how = f"the {axis.stat} of {units.plural(aggregate.samples, 'sample')} from {trials}"
    else:
        how = f"the median of {trials}" if aggregate.repeats > 1 else "from 1 trial"
    if aggregate.repeats > 1:
        how += f", which range from {axis.format_number(aggregate.low)} to {axis.format(aggregate.high)}"
    sentences = [f"{axis.metric.label}: {axis.format(aggregate.value)}, {how}."]
    if axis.basis:
        sentences.append(f"Basis: {axis.basis}.")
    if max(aggregate.samples, aggregate.repeats) > MAX_NUMBERS:
        sentences.append(f"The first {MAX_NUMBERS:,} are listed.")
    return " ".join(sentences)


def _origins(members: pl.DataFrame) -> Iterator[str]:
    """Say which of the conditions no file states."""
    keys = condition_keys(members)
    if from_path := [key for key in keys if FROM_PATH + key in members and members[FROM_PATH + key].any()]:
        yield f"From the file's path: {', '.join(from_path)}."
    for name, key in MEASURED_LENGTHS.items():
        if key in keys:
            yield f"{key} is the median {name} of the runs with about this length."


def _trials(tables: Tables, points: Points) -> pl.DataFrame:
    trials = tables.trials.filter(is_in(points.members()["trial"]))
    conditions = {
        key: pl.col(CONDITION + key).cast(pl.String) for key in condition_keys(trials) if key not in LOCATIONS
    }
    columns = {"Trial": pl.col("trial"), "Status": pl.col("status"), "File": pl.col(SOURCE).cast(pl.String)}
    columns |= avoid_title_clashes(conditions, columns)
    return trials.select(column.alias(title) for title, column in columns.items())


def _numbers(points: Points, axis: Axis) -> Iterator[dict[str, Any]]:
    runs = points.runs(axis).head(MAX_NUMBERS).select("repeat", "samples", SOURCE)
    stated = axis.selection.stated(axis.stat).join(runs, on="repeat")
    stated = stated if axis.stat == "value" else stated.filter(samples=0)
    sampled_runs = runs.filter(~is_in(stated["repeat"], "repeat"))
    samples = axis.selection.samples.join(sampled_runs, on="repeat", maintain_order="left").head(MAX_NUMBERS)
    samples = samples.with_columns(POINTER, pl.col("raw_unit").cast(pl.String), origin=pl.lit("sample"))
    columns = "repeat", "trial", SOURCE, "value", "origin", "pointer", "raw_unit"
    rows = pl.concat([stated.select(*columns, "raw"), samples.select(columns)], how="diagonal")
    for _, trial, file, value, origin, pointer, unit, raw in rows.sort("repeat", maintain_order=True).iter_rows():
        if origin == "sample":  # its text is not stored. Undoing a conversion is exact to 15 digits.
            unit = unit or axis.metric.unit
            factor = units.factor(unit, axis.metric.unit)
            raw = format_value(value) if factor == 1 else f"{value / factor:.15g}" if factor else None
        yield {
            "Metric": axis.metric.label,
            "Trial": trial,
            "File": file,
            "Pointer": pointer,
            "Raw value": raw and f"{raw} {unit or ''}".strip(),
            "Conversion": _conversion(axis, unit),
            "Shown": axis.format(value),
            "Origin": origin,
        }


def _conversion(axis: Axis, raw_unit: str | None) -> str:
    factor = units.factor(raw_unit or axis.metric.unit, axis.metric.unit)
    if factor is None:
        return f"from {raw_unit}"
    steps = [f"× {factor:,.12g} to {axis.metric.unit}"] if factor != 1 else []
    steps += [f"÷ {axis.divisor:,.0f} to {axis.unit}"] if axis.divisor != 1 else []
    return ", ".join(steps) or "none"
