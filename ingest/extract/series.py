"""Turns records, one for each sample, into a series."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...schemas.records import Measurement, Series, Trial
from ..parsing.fields import Field
from .measurements import MetricTable, drop_missing


def series_from_array(array: Field, table: MetricTable, **labels: Sequence[str | None]) -> Series:
    """Return the series of a JSON array that has an object for each request."""
    rows = array.rows()
    return Series(
        "request",
        {name: [row[key].convert(name, unit) for row in rows] for key, (name, unit) in table.items()},
        {key: list(values) for key, values in labels.items() if any(values)},
        array.pointer,
        pointers={name: f"{array.pointer}/*/{key}" for key, (name, _) in table.items()},
        raw_units=dict(table.values()),
    )


def series_from_records(records: Sequence[Field], table: MetricTable) -> Series:
    """Return the series of one record for each request: a log's blocks, JSON lines, a table's rows or array items."""
    values = {name: [record.at(key).convert(name, unit) for record in records] for key, (name, unit) in table.items()}
    keys = {name: key for key, (name, _) in table.items()}
    return with_pointers(records, Series("request", values, raw_units=dict(table.values())), keys)


def with_pointers(records: Sequence[Field], series: Series, keys: Mapping[str, str]) -> Series:
    """Add the location of each sample's record to the series. `keys` gives each metric's key in a record."""
    first, last = records[0], records[-1]
    if first.line:
        return replace(series, pointer=f"lines {first.line} to {last.line}", lines=[record.line for record in records])
    if all(record.parent == first.parent and record.key == str(index) for index, record in enumerate(records)):
        pointer = f"{first.parent}/*"
    elif len(records) == 1:
        pointer = first.pointer
    else:  # a sample's position is not its record's index, so list the records
        pointer = f"{{{', '.join(record.pointer for record in records[:3])}, …}}[*]"
    pointers = {name: f"{pointer}/{key.replace('.', '/')}" for name, key in keys.items()}
    return replace(series, pointer=pointer, pointers=pointers)


def polled_memory(
    conditions: dict[str, str], polls: Sequence[Field], used: list[Measurement | None], capacity: list[Measurement]
) -> Trial:
    """Return the trial of one GPU, given the memory in use at each poll."""
    known = drop_missing(*used)
    if not known:
        polls[0].document.note("Its memory is N/A, as on machines with unified memory.")
        return Trial(conditions)
    peak = max(known, key=lambda poll: poll.value)
    lowest = min(known, key=lambda poll: poll.value)
    # The peak is the trial's value: a median over polls would mostly describe an idle GPU.
    extremes = [replace(poll, stat=stat) for stat, poll in (("value", peak), ("max", peak), ("min", lowest))]
    values = {"vram_used": [poll.value if poll else None for poll in used]}
    series = Series("step", values, raw_units={"vram_used": peak.raw_unit or ""})
    return Trial(conditions, "ok", extremes + capacity, [with_pointers(polls, series, {})])
