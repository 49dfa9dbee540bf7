"""Summarises a reading in three short tables, so that a person can check it before storing the file."""

from collections import Counter
from dataclasses import dataclass

from ..schemas import units
from ..schemas.conditions import sort_keys, value_order
from ..schemas.metrics import metric
from ..schemas.records import Reading, Unused

MAX_LISTED = 8  # values of one condition
MAX_UNUSED = 20  # rows


@dataclass(frozen=True)
class Outline:
    conditions: list[dict[str, str]]
    metrics: list[dict[str, str]]
    unused: list[dict[str, str]]
    notes: list[str]  # the file's notes, then the caveats of its trials


def outline(reading: Reading) -> Outline:
    """Return tables of the reading's conditions, its metrics, and the numbers of its file that it does not use."""
    caveats = {caveat.kind: caveat for trial in reading.trials for caveat in trial.caveats}
    counts = Counter(kind for trial in reading.trials for kind in {caveat.kind for caveat in trial.caveats})
    notes = [f"Caveat on {units.plural(counts[kind], 'trial')}: {caveat.finding}" for kind, caveat in caveats.items()]
    unused = _unused_rows(reading.find_unused())
    return Outline(_condition_rows(reading), _metric_rows(reading), unused, [*reading.notes, *notes])


def _unused_rows(unused: list[Unused]) -> list[dict[str, str]]:
    rows = [
        {
            "Not used": entry.name,
            "Count": f"{entry.count:,}",
            "Values": ", ".join(entry.values) + (", …" if entry.count > len(entry.values) else ""),
            "From": entry.pointer,
        }
        for entry in unused[:MAX_UNUSED]
    ]
    if rest := unused[MAX_UNUSED:]:
        name = f"and {len(rest):,} more, which inspect --json lists"
        rows.append({"Not used": name, "Count": f"{sum(entry.count for entry in rest):,}", "Values": "", "From": ""})
    return rows


def _condition_rows(reading: Reading) -> list[dict[str, str]]:
    values: dict[str, set[str]] = {}
    for trial in reading.trials:
        for key, value in trial.conditions.items():
            values.setdefault(key, set()).add(value)
    rows = [{"Condition": key, "Values": _list_values(values[key])} for key in sort_keys(values)]
    statuses = Counter(trial.status for trial in reading.trials)
    if set(statuses) != {"ok"}:
        counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
        rows.append({"Condition": "(status)", "Values": counts})
    return rows


def _metric_rows(reading: Reading) -> list[dict[str, str]]:
    # (metric, statistic or kind of sample, unit): (the values, the pointer of the first)
    groups: dict[tuple[str, str, str], tuple[list[float], str]] = {}
    for trial in reading.trials:
        for measurement in trial.measurements:
            if measurement.origin != "computed" or not trial.series:
                key = (measurement.metric, measurement.stat, measurement.unit)
                values, _ = groups.setdefault(key, ([], measurement.pointer))
                values.append(measurement.value)
        for series in trial.series:
            for name, column in series.values.items():
                key = (name, f"each {series.kind}", metric(name, series.raw_units.get(name, "")).unit)
                values, _ = groups.setdefault(key, ([], series.pointers.get(name, series.pointer)))
                values += [value for value in column if value is not None]
    return [
        {
            "Metric": name,
            "Statistic": stat,
            "Count": f"{len(values):,}",
            "Range": _format_range(values, unit),
            "From": pointer,
        }
        for (name, stat, unit), (values, pointer) in groups.items()
    ]


def _list_values(values: set[str]) -> str:
    ordered = sorted(values, key=value_order)
    return ", ".join(ordered[:MAX_LISTED]) + (
        f" and {len(ordered) - MAX_LISTED:,} more" if len(ordered) > MAX_LISTED else ""
    )


def _format_range(values: list[float], unit: str) -> str:
    name, divisor = units.display_unit(unit, values)
    ends = dict.fromkeys(units.format_number(value / divisor) for value in (min(values), max(values)))
    return f"{' to '.join(ends)} {name}".strip()
