"""What was understood of a file, in two short tables for a person to check."""

from collections import Counter
from dataclasses import dataclass

from ..schemas import units
from ..schemas.conditions import sort_keys, value_order
from ..schemas.metrics import metric
from ..schemas.records import Reading


@dataclass(frozen=True)
class Outline:
    conditions: list[dict[str, str]]
    metrics: list[dict[str, str]]


def outline(reading: Reading) -> Outline:
    values: dict[str, set[str]] = {}
    # (metric, stat or kind of sample, unit) -> the numbers, and where the first one stands
    numbers: dict[tuple[str, str, str], tuple[list[float], str]] = {}
    for trial in reading.trials:
        for key, value in trial.conditions.items():
            values.setdefault(key, set()).add(value)
        for one in trial.measurements:
            if one.origin != "computed" or not trial.series:
                numbers.setdefault((one.metric, one.stat, one.unit), ([], one.pointer))[0].append(one.value)
        for series in trial.series:
            for name, column in series.values.items():
                place = series.pointers.get(name, series.pointer)
                unit = metric(name, series.raw_units.get(name, "")).unit
                found, _ = numbers.setdefault((name, f"each {series.kind}", unit), ([], place))
                found += [value for value in column if value is not None]

    conditions = [{"Condition": key, "Values": _some(values[key])} for key in sort_keys(values)]
    statuses = Counter(trial.status for trial in reading.trials)
    if set(statuses) != {"ok"}:
        conditions.append({"Condition": "(status)", "Values": ", ".join(f"{n} {s}" for s, n in statuses.items())})
    metrics = [
        {"Metric": name, "Statistic": stat, "Count": f"{len(found):,}", "Range": _range(found, unit), "From": place}
        for (name, stat, unit), (found, place) in numbers.items()
    ]
    return Outline(conditions, metrics)


def _some(values: set[str], most: int = 8) -> str:
    ordered = sorted(values, key=value_order)
    return ", ".join(ordered[:most]) + (f" and {len(ordered) - most:,} more" if len(ordered) > most else "")


def _range(values: list[float], unit: str) -> str:
    name, divisor = units.display_unit(unit, values)
    ends = dict.fromkeys(units.format_number(value / divisor) for value in (min(values), max(values)))
    return f"{' to '.join(ends)} {name}".strip()
