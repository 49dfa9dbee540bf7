"""From a point back to its files: its trials, and each number's pointer, raw value and conversion."""

import re
from collections.abc import Iterator, Mapping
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
from ..derived.tables import FORMULA, INPUT, WORKING, as_measured
from ..points.aggregation import Aggregate, Axis
from ..points.point_frame import Points

MAX_NUMBERS = 1000  # that are listed for each of a point's values

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Trace:
    methods: list[str]  # how each of the point's values was computed
    numbers: pl.DataFrame
    trials: pl.DataFrame
    credits: list[str]


def trace_point(tables: Tables, point: Points, *others: Points) -> Trace:
    """The trace of a selection of one point. The `others` are that point in other views, which add their axes."""
    selections = [selection for selection in (point, *others) if selection]
    values: dict[tuple[str, float], tuple[Points, Axis]] = {}
    for selection in selections:
        for axis, aggregate in selection[0].aggregates.items():
            values.setdefault((axis.column(), aggregate.value), (selection, axis))
    methods = [_method(axis, selection[0].aggregates[axis]) for selection, axis in values.values()]
    methods += dict.fromkeys(origin for selection in selections for origin in _origins(selection.members()))
    rows = [row for value in values.values() for row in islice(_numbers(tables, *value), MAX_NUMBERS)]
    trials = pl.concat(selection.members()["trial"] for selection in selections)
    credited = list(dict.fromkeys(credit for selection in selections for credit in credits(tables, selection)))
    return Trace(methods, pl.DataFrame(rows, infer_schema_length=None), _trials(tables, trials), credited)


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


def _trials(tables: Tables, ids: pl.Series) -> pl.DataFrame:
    trials = tables.trials.filter(is_in(ids))
    conditions = {
        key: pl.col(CONDITION + key).cast(pl.String) for key in condition_keys(trials) if key not in LOCATIONS
    }
    columns = {"Trial": pl.col("trial"), "Status": pl.col("status"), "File": pl.col(SOURCE).cast(pl.String)}
    columns |= avoid_title_clashes(conditions, columns)
    return trials.select(column.alias(title) for title, column in columns.items())


def _numbers(tables: Tables, points: Points, axis: Axis) -> Iterator[dict[str, Any]]:
    runs = points.runs(axis).head(MAX_NUMBERS).select("repeat", "samples", SOURCE)
    stated = axis.selection.stated(axis.stat).join(runs, on="repeat")
    stated = stated if axis.stat == "value" else stated.filter(samples=0)
    sampled_runs = runs.filter(~is_in(stated["repeat"], "repeat"))
    samples = axis.selection.samples.join(sampled_runs, on="repeat", maintain_order="left").head(MAX_NUMBERS)
    samples = samples.with_columns(POINTER, origin=pl.lit("sample"))
    columns = ["repeat", "trial", SOURCE, "value", "origin", "pointer", "raw_unit", "raw", WORKING, INPUT, FORMULA]
    parts = (rows.select(pl.selectors.by_name(columns, require_all=False)) for rows in (stated, samples))
    rows = pl.concat((part.cast({pl.selectors.enum(): pl.String}) for part in parts), how="diagonal")
    inputs = _inputs(tables, rows)
    for row in rows.sort("repeat", maintain_order=True).iter_rows(named=True):
        pointer, raw, steps = _working(row, axis, inputs.get(row["trial"], {}))
        steps += [f"÷ {axis.divisor:,.0f} to {axis.unit}"] if axis.divisor > 1 else []
        steps += [f"× {1 / axis.divisor:,.0f} to {axis.unit}"] if axis.divisor < 1 else []
        yield {
            "Metric": axis.metric.label,
            "Raw value": raw,
            "Conversion": ", ".join(steps) or "none",
            "Shown": axis.format(row["value"]),
            "Origin": "derived" if row.get(FORMULA) else row["origin"],
            "Trial": row["trial"],
            "File": row[SOURCE],
            "Pointer": pointer,  # last, since it may be long
        }


def _working(row: Row, axis: Axis, inputs: Mapping[str, Row]) -> tuple[str | None, str | None, list[str]]:
    """A number's pointer, its raw value, and the steps from that to its value in the registry's unit."""
    pointer, unit = row["pointer"], axis.metric.unit
    if formula := row.get(FORMULA):  # derived from a sample
        source = row[INPUT]
        raw = _sample_text(source["value"], row["raw_unit"], source["unit"])
        return formula.format(pointer or "sample"), raw, [formula.format(f"{source['value']:.10g}")]
    if row["origin"] == "derived":
        if row.get(WORKING):
            return pointer, _raw_text(row), [row[WORKING]]
        working, used = _substitute(pointer, inputs)
        return pointer, _raw_text(row) or ", ".join(filter(None, map(_raw_text, used))) or None, [working]
    raw = _sample_text(row["value"], row["raw_unit"], unit) if row["origin"] == "sample" else _raw_text(row)
    factor = units.factor(row["raw_unit"] or unit, unit)
    if factor is None:
        return pointer, raw, [f"from {row['raw_unit']}"]
    return pointer, raw, [f"× {factor:,.12g} to {unit}"] if factor != 1 else []


def _raw_text(row: Row) -> str | None:
    return f"{row['raw']} {row['raw_unit'] or ''}".strip() if row["raw"] else None


def _sample_text(value: float, raw_unit: str | None, unit: str) -> str | None:
    """A sample's text is not stored. Undoing a conversion is exact to 15 digits."""
    factor = units.factor(raw_unit or unit, unit)
    number = format_value(value) if factor == 1 else f"{value / factor:.15g}" if factor else None
    return number and f"{number} {raw_unit or unit}".strip()


def _inputs(tables: Tables, rows: pl.DataFrame) -> dict[int, dict[str, Row]]:
    """For the trials of the rows that a reader derived: the values that their files state, by pointer."""
    trials = rows.filter(pl.col("origin") == "derived", pl.col("raw").is_null())["trial"]
    stored = as_measured(tables)
    inputs: dict[int, dict[str, Row]] = {}
    for name, ids in stored.trials_by_metric.items() if len(trials) else ():
        if trials.is_in(ids.implode()).any():
            for row in stored.measurements(name).filter(is_in(trials), origin="stated").iter_rows(named=True):
                by_pointer = inputs.setdefault(row["trial"], {})
                # A line may hold a value and its error. The formula is about the value.
                if row["pointer"] not in by_pointer or row["stat"] == "value":
                    by_pointer[row["pointer"]] = row
    return inputs


def _substitute(formula: str, inputs: Mapping[str, Row]) -> tuple[str, list[Row]]:
    """The formula with the raw values in place of those of its pointers that are stored, and their rows."""
    file, separator, formula = formula.rpartition(": ")  # a converted file puts its original's name before each pointer
    inputs = {pointer.removeprefix(file + separator): row for pointer, row in inputs.items() if pointer}
    pointers = "|".join(map(re.escape, sorted(inputs, key=len, reverse=True)))
    if not pointers:
        return formula, []
    pattern = re.compile(rf"(?<![\w/])(?:{pointers})(?![\w/])")
    used = [inputs[pointer] for pointer in pattern.findall(formula)]
    return pattern.sub(lambda match: inputs[match[0]]["raw"] or match[0], formula), used
