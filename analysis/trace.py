"""From a point back to its files."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from ..schemas import units
from ..schemas.conditions import PLACES, in_order, spell
from .points import Point, View
from .repeats import Repeat
from .summary import Axis, Figure


def method(axis: Axis, figure: Figure) -> str:
    """How the figure came from its repeats."""
    trials = units.counted(len(figure.trials), "trial")
    if figure.samples:
        how = f"the {axis.stat} of {units.counted(figure.samples, 'sample')} from {trials}"
    else:
        how = f"the median of {trials}" if len(figure.repeats) > 1 else "from 1 trial"
    spread = f", which range from {axis.number(figure.low)} to {axis.show(figure.high)}" * (len(figure.repeats) > 1)
    basis = f" Basis: {axis.basis}." if axis.basis else ""
    return f"{axis.metric.label}: {axis.show(figure.value)}, {how}{spread}.{basis}"


def trials(view: View, point: Point) -> pl.DataFrame:
    rows = []
    for trial in sorted({repeat.trial for repeat in point.repeats}):
        conditions = view.tables.conditions[trial]
        stated = {key: conditions[key] for key in in_order(conditions) if key not in PLACES}
        rows.append({"Trial": trial, "Status": view.tables.status[trial], "File": conditions["source"], **stated})
    return pl.DataFrame(rows, infer_schema_length=None)


def numbers(view: View, point: Point) -> pl.DataFrame:
    """Every number behind the point: its file, pointer, raw value and conversion."""
    rows = [
        {"Metric": axis.metric.label, "Trial": repeat.trial, "File": repeat.conditions["source"], **number}
        for axis, figure in point.figures.items()
        for repeat in figure.repeats
        for number in _numbers(view, axis, repeat)
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def credits(view: View, points: Iterable[Point]) -> list[str]:
    used = list({repeat.trial for point in points for repeat in point.repeats})
    return sorted(view.tables.trials.filter(pl.col("trial").is_in(used))["credit"].drop_nulls().unique())


def _numbers(view: View, axis: Axis, repeat: Repeat) -> Iterator[dict[str, Any]]:
    def row(value: float, origin: str, pointer: str, raw: str | None, raw_unit: str | None) -> dict[str, Any]:
        return {
            "Pointer": pointer,
            "Raw value": raw and f"{raw} {raw_unit or ''}".strip(),
            "Conversion": _conversion(axis, raw_unit),
            "Shown": axis.show(value),
            "Origin": origin,
        }

    stated = repeat.stated(axis.stat)
    if stated and (axis.stat == "value" or not repeat.samples):
        yield row(stated.value, stated.origin, stated.pointer, stated.raw, stated.raw_unit)
        return
    for value, pointer, unit in view.tables.samples[repeat.rows].select("value", "pointer", "raw_unit").iter_rows():
        factor = units.factor(unit or axis.metric.unit, axis.metric.unit)
        # A sample's text is not stored. Undoing a conversion is exact to 15 digits.
        raw = spell(value) if factor == 1 else f"{value / factor:.15g}" if factor else None
        yield row(value, "sample", pointer, raw, unit or axis.metric.unit)


def _conversion(axis: Axis, raw_unit: str | None) -> str:
    factor = units.factor(raw_unit or axis.metric.unit, axis.metric.unit)
    if factor is None:
        return f"from {raw_unit}"
    steps = [f"× {factor:,.12g} to {axis.metric.unit}"] if factor != 1 else []
    steps += [f"÷ {axis.divisor:,.0f} to {axis.unit}"] if axis.divisor != 1 else []
    return ", ".join(steps) or "none"
