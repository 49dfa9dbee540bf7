"""From a point back to its files."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import polars as pl

from ...schemas import units
from ...schemas.conditions import LOCATIONS, format_value
from ...schemas.tables import CONDITION, POINTER, SOURCE, Tables, avoid_title_clashes, condition_keys, is_in
from ..points.aggregation import Aggregate, Axis
from ..points.table import Points

MAX_NUMBERS = 1000  # that are listed for a figure


def method(axis: Axis, figure: Aggregate) -> str:
    """How the figure came from its repeats."""
    trials = units.plural(figure.trials, "trial")
    if figure.samples:
        how = f"the {axis.stat} of {units.plural(figure.samples, 'sample')} from {trials}"
    else:
        how = f"the median of {trials}" if figure.repeats > 1 else "from 1 trial"
    spread = f", which range from {axis.number(figure.low)} to {axis.show(figure.high)}" * (figure.repeats > 1)
    basis = f" Basis: {axis.basis}." if axis.basis else ""
    cut = f" The first {MAX_NUMBERS:,} are listed." * (max(figure.samples, figure.repeats) > MAX_NUMBERS)
    return f"{axis.metric.label}: {axis.show(figure.value)}, {how}{spread}.{basis}{cut}"


def trials(tables: Tables, points: Points) -> pl.DataFrame:
    mine = tables.trials.filter(is_in(points.members()["trial"]))
    conditions = {key: pl.col(CONDITION + key).cast(pl.String) for key in condition_keys(mine) if key not in LOCATIONS}
    columns = {"Trial": pl.col("trial"), "Status": pl.col("status"), "File": pl.col(SOURCE).cast(pl.String)}
    columns |= avoid_title_clashes(conditions, columns)
    return mine.select(column.alias(title) for title, column in columns.items())


def numbers(points: Points) -> pl.DataFrame:
    """Every number behind the points: its file, pointer, raw value and conversion."""
    rows = [row for axis in points.all_runs for row in islice(_numbers(points, axis), MAX_NUMBERS)]
    return pl.DataFrame(rows, infer_schema_length=None)


def credits(tables: Tables, points: Points) -> list[str]:
    credited = tables.trials.select("trial", "credit").drop_nulls()
    return sorted(credited.filter(is_in(points.members()["trial"]))["credit"].unique()) if credited.height else []


def _numbers(points: Points, axis: Axis) -> Iterator[dict[str, Any]]:
    runs = points.runs(axis).head(MAX_NUMBERS).select("repeat", "samples", SOURCE)
    stated = axis.selection.stating(axis.stat).join(runs, on="repeat")
    stated = stated if axis.stat == "value" else stated.filter(samples=0)
    samples = axis.selection.samples.join(
        runs.filter(~is_in(stated["repeat"], "repeat")), on="repeat", maintain_order="left"
    )
    samples = samples.head(MAX_NUMBERS).with_columns(
        POINTER, pl.col("raw_unit").cast(pl.String), origin=pl.lit("sample")
    )
    columns = "repeat", "trial", SOURCE, "value", "origin", "pointer", "raw_unit"
    both = pl.concat([stated.select(*columns, "raw"), samples.select(columns)], how="diagonal")
    for _, trial, file, value, origin, pointer, unit, raw in both.sort("repeat", maintain_order=True).iter_rows():
        if origin == "sample":  # its text is not stored. Undoing a conversion is exact to 15 digits.
            factor = units.factor(unit := unit or axis.metric.unit, axis.metric.unit)
            raw = format_value(value) if factor == 1 else f"{value / factor:.15g}" if factor else None
        yield {
            "Metric": axis.metric.label,
            "Trial": trial,
            "File": file,
            "Pointer": pointer,
            "Raw value": raw and f"{raw} {unit or ''}".strip(),
            "Conversion": _conversion(axis, unit),
            "Shown": axis.show(value),
            "Origin": origin,
        }


def _conversion(axis: Axis, raw_unit: str | None) -> str:
    factor = units.factor(raw_unit or axis.metric.unit, axis.metric.unit)
    if factor is None:
        return f"from {raw_unit}"
    steps = [f"× {factor:,.12g} to {axis.metric.unit}"] if factor != 1 else []
    steps += [f"÷ {axis.divisor:,.0f} to {axis.unit}"] if axis.divisor != 1 else []
    return ", ".join(steps) or "none"
