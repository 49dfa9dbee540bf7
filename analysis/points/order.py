"""A condition's values in the order in which they came, and ranges of them such as `date=2026-02-05..`."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Any

import polars as pl
from packaging.version import InvalidVersion, Version

from ...schemas.conditions import DATE, as_number, condition
from ...schemas.dates import parse_dates
from ...schemas.errors import ViewError
from ...schemas.tables import CONDITION, SOURCE, Tables, configuration_keys

RANGE = ".."
# Runs are one build until a pause this long. The next one is tried if that leaves a build of over LONGEST_BUILD.
PAUSES = (timedelta(hours=6), timedelta(minutes=30), timedelta(seconds=1))
LONGEST_BUILD = timedelta(hours=18)

_HASH = re.compile(r"[0-9a-f]{7,64}", re.IGNORECASE)
_DIGITS = re.compile(r"(\d+)")


@dataclass(frozen=True, eq=False)
class Order:
    """The builds along one condition, oldest first. A build is one value, or the timestamps of one night."""

    key: str
    builds: list[str]  # their names
    position_of: dict[str, int]  # for each of the condition's values, its build
    moments: list[datetime] | None = None  # when each build began, if the values are dates
    is_cut_at_commits: bool = False  # whether a night that ran several commits is several builds

    def positions(self, rows: pl.DataFrame) -> pl.Series:
        """Each row's build, or null if it does not state the condition."""
        column = rows[CONDITION + self.key]
        assert isinstance(column.dtype, pl.Enum)
        by_code = pl.Series([self.position_of.get(value) for value in column.dtype.categories], dtype=pl.Int64)
        return by_code.gather(column.to_physical()).alias("position")

    def range_text(self, first: int, last: int | None = None) -> str:
        """The filter value for these builds. With no `last`, it includes all later ones."""
        return f"{self.builds[first]}{RANGE}{'' if last is None else self.builds[last]}"


@lru_cache(maxsize=8)
def order_of(tables: Tables, key: str) -> Order:
    """Put the values in order by what they say, or else by their trials' dates. Never alphabetically."""
    values = tables.condition_values.get(key)
    if not values:
        raise ViewError(
            f"No trial has the condition {key}. Conditions: {', '.join(tables.condition_values)}. "
            f"If it is a folder's name, reread the study with --name-pattern '{{{key}}}/{{_}}'."
        )
    ranks = _ranks(key, values)
    if ranks is None:
        return _by_dates(tables, key)
    if isinstance(ranks[0], datetime):
        return _by_night(tables, key, dict(zip(values, ranks, strict=True)))
    return _by_rank(key, dict(zip(values, ranks, strict=True)))


def matching_values(tables: Tables, key: str, wanted: Collection[str]) -> list[str]:
    """The values that a filter keeps: those that it names, those in its ranges, and the timestamps of its days."""
    known = set(tables.condition_values.get(key, ()))
    matches = []
    for text in wanted:
        if known and text not in known and RANGE in text:
            matches += _in_range(tables, key, *text.split(RANGE, 1))
            continue
        matches.append(text)
        if known and text not in known and key == DATE:
            with suppress(ViewError):
                matches += _in_range(tables, key, text, text)
    return matches


def is_matched(tables: Tables, key: str, text: str) -> bool:
    """Whether a filter's value, or its range, has any trial."""
    return not set(tables.condition_values.get(key, ())).isdisjoint(matching_values(tables, key, [text]))


def _in_range(tables: Tables, key: str, first: str, last: str) -> list[str]:
    """The values from one end to the other, both included. An end may be empty, or lie between two builds."""
    order = order_of(tables, key)
    positions = order.position_of | {name: position for position, name in enumerate(order.builds)}

    def beyond(end: str, *, is_last: bool) -> set[int]:
        if not end:
            return set()
        if end in positions:
            return set(range(positions[end] + 1, len(order.builds)) if is_last else range(positions[end]))
        ranks = order.moments + (parse_dates([end]) or []) if order.moments else _ranks(key, [*order.builds, end])
        if not ranks or len(ranks) == len(order.builds):
            raise ViewError(f"{end} cannot end a range of {key}, which runs from {order.range_text(0, -1)}.")
        *ranks, limit = ranks
        if order.moments and limit.time() == datetime.min.time():  # a day has all its hours
            ranks, limit = [moment.date() for moment in ranks], limit.date()
        return {position for position, rank in enumerate(ranks) if (rank > limit if is_last else rank < limit)}

    outside = beyond(first, is_last=False) | beyond(last, is_last=True)
    return [value for value, position in order.position_of.items() if position not in outside]


def _ranks(key: str, values: Sequence[str]) -> list[Any] | None:
    """A sort key for each value, if the values themselves have an order."""
    kind = condition(key).order
    are_hashes = all(map(_HASH.fullmatch, values)) and not all(value.lstrip("b").isdecimal() for value in values)
    if kind == "commit" or are_hashes:
        return None
    if (kind == "date" or not any(value.isdecimal() for value in values)) and (moments := parse_dates(values)):
        return moments
    numbers = list(map(as_number, values))
    if None not in numbers and kind != "version" and not any(re.search(r"\.\d+0$", value) for value in values):
        return numbers
    with suppress(InvalidVersion):
        if kind != "date":
            return list(map(Version, values))
    parts = [_DIGITS.split(value) for value in values]
    if len({own[0] for own in parts}) > 1 or any(len(own) < 3 for own in parts):
        return None
    if kind == "date" and len({tuple(own[2:]) for own in parts}) > 1:  # more than `night 12`, and yet no date
        return None
    if kind is None and len({own[1] for own in parts}) < len({(own[1], *own[2::2]) for own in parts}):
        return None  # 412/a100 and 412/h100 are two configurations, and not two builds
    return [tuple(int(part) if index % 2 else part for index, part in enumerate(own)) for own in parts]


def _by_rank(key: str, ranks: dict[str, Any]) -> Order:
    builds: list[str] = []
    position_of = {}
    for value in sorted(ranks, key=ranks.__getitem__):
        if not builds or ranks[value] != ranks[builds[-1]]:
            builds.append(value)
        position_of[value] = len(builds) - 1
    return Order(key, builds, position_of)


def _by_night(tables: Tables, key: str, moments: dict[str, datetime]) -> Order:
    """Timestamps as builds: the runs of one night are one, even across midnight."""
    values = sorted(moments, key=moments.__getitem__)
    times = [moments[value] for value in values]
    for pause in PAUSES:
        starts = [0, *(index for index, (a, b) in enumerate(pairwise(times), 1) if b - a >= pause)]
        spans = list(pairwise([*starts, len(times)]))
        too_long = sum(end - start for start, end in spans if times[end - 1] - times[start] > LONGEST_BUILD)
        if 2 * too_long < len(times):  # one busy day does not break up all the other nights
            break
    cuts = _new_commits(tables, key, values, set(starts)) if len(starts) < len(values) else []
    spans = list(pairwise(sorted([*starts, *cuts, len(times)])))
    firsts = [times[start] for start, _ in spans]
    builds_by_day = Counter(moment.date() for moment in firsts)
    names = [(moment if builds_by_day[moment.date()] > 1 else moment.date()).isoformat() for moment in firsts]
    position_of = {value: position for position, (start, end) in enumerate(spans) for value in values[start:end]}
    return Order(key, names, position_of, firsts, bool(cuts))


def _new_commits(tables: Tables, key: str, times: Sequence[str], starts: set[int]) -> list[int]:
    """The indices of the times at which a configuration runs again within a night, on a commit that is new to it."""
    commits = [CONDITION + name for name in tables.condition_values if condition(name).order == "commit"]
    if not commits:
        return []
    others = [CONDITION + name for name in configuration_keys(tables.trials) if not condition(name).order]
    rows = tables.trials.select(
        time=pl.col(CONDITION + key).cast(pl.Enum(times)).to_physical(),
        configuration=pl.struct(pl.col("trial") * 0, *others).hash(),
        commit=pl.concat_str(commits, ignore_nulls=True).replace("", None),
    )
    rows = rows.drop_nulls().unique().sort("time")
    rows = rows.with_columns(previous=pl.col("time").shift().over("configuration"))
    firsts = rows.unique(["configuration", "commit"], keep="first").drop_nulls()
    previous = dict(firsts.group_by("time").agg(pl.col("previous").max()).iter_rows())
    cuts, start = [], 0
    for index in range(len(times)):
        if index in starts:
            start = index
        elif start <= previous.get(index, -1) < index:
            cuts.append(start := index)
    return cuts


def _by_dates(tables: Tables, key: str) -> Order:
    """Order values, such as commits, by the first date of each. Those of one moment keep the order of their rows."""
    values = tables.condition_values[key]
    if key == DATE:
        raise ViewError(f"Dates such as {values[-1]} cannot be put in order. Write them as 2026-01-31.")
    dates = tables.condition_values.get(DATE, [])
    ranks = dict(zip(dates, _ranks(DATE, dates) or (), strict=False)) if dates else {}
    firsts: dict[str, tuple[Any, int, str]] = {}
    if ranks:
        rows = tables.trials.select(CONDITION + key, CONDITION + DATE, "trial", SOURCE).drop_nulls()
        for value, date, trial, source in rows.unique(rows.columns[:2], keep="first").iter_rows():
            entry = ranks[date], trial, source
            firsts[value] = min(firsts.get(value, entry), entry)
    if undated := [value for value in values if value not in firsts]:
        raise ViewError(
            f"The values of {key} have no order of their own, and {undated[0]} has no date. "
            "Give each one's files a date, in their paths or with --set date=2026-01-31. "
            "If a folder's name is a build number, reread the study with --name-pattern '{build}/{variant}'."
        )
    # Files are stored in the order of their names, which says nothing about several builds of one day.
    files_by_date = Counter(rank for rank, _ in {(rank, source) for rank, _, source in firsts.values()})

    def place(rank: Any, trial: int) -> tuple[Any, int]:
        has_time = isinstance(rank, datetime) and rank.time() != datetime.min.time()
        return rank, trial if has_time or files_by_date[rank] == 1 else 0

    return _by_rank(key, {value: place(rank, trial) for value, (rank, trial, _) in firsts.items()})
