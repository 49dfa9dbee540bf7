"""Failures that make a candidate worse whatever its timings: more failed requests, and runs that crashed."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import polars as pl

from ...schemas.conditions import MEASURED_LENGTHS, VARIANT, is_workload
from ...schemas.tables import CONDITION, configuration_keys, is_in
from .matching import Side

ERROR_RATE = "error_rate"


def fails_more(runs: pl.DataFrame, tolerance: float) -> pl.Series:
    """The pairs whose candidate's runs lose more requests than the baseline's differ among themselves.

    A ratio to zero cannot be tested, and one run that loses requests is evidence enough.
    """
    baseline, candidate = (pl.col("each").filter(pl.col("is_after") == is_after) for is_after in (False, True))
    is_worse = candidate.mean() > (2 * baseline.max() - baseline.min()) * (1 + tolerance)
    return runs.group_by("pair").agg(is_worse=is_worse).filter("is_worse")["pair"]


class _Tally(NamedTuple):
    """One side's trials of one configuration."""

    side: str
    label: str
    trials: int
    failures: list[int]


def new_failures(trials: pl.DataFrame, ignored: set[str], failed: pl.Series) -> set[int]:
    """Those of the candidate's `failed` trials whose configuration the baseline ran, and ran more reliably.

    A crash log states few conditions, so it stands for every configuration that it does not contradict.
    `trials` has each one's `side` and `label`.
    """
    if trials.filter(is_in(failed), side=Side.CANDIDATE.value).is_empty():
        return set()
    columns = [
        CONDITION + key
        for key in configuration_keys(trials)
        if key not in (*ignored, VARIANT, *MEASURED_LENGTHS.values())
        if is_workload(key) or _varies_on_a_side(trials, key)
    ]
    groups = trials.group_by("side", "label", *columns).agg(pl.len(), pl.col("trial").filter(is_in(failed)))
    tallies: dict[tuple[int, ...], list[tuple[list[str], _Tally]]] = defaultdict(list)  # by the columns that they state
    for side, label, *values, count, failures in groups.iter_rows():
        stated = tuple(index for index, value in enumerate(values) if value is not None)
        tallies[stated].append((values, _Tally(side, label, count, failures)))

    @cache
    def by_values(stated: tuple[int, ...], common: tuple[int, ...]) -> dict[tuple[str, ...], list[_Tally]]:
        index = defaultdict(list)
        for values, tally in tallies[stated]:
            index[tuple(values[column] for column in common)].append(tally)
        return index

    def alike(stated: tuple[int, ...], values: list[str]) -> Iterator[_Tally]:
        for other in tallies:
            common = tuple(column for column in stated if column in other)
            yield from by_values(other, common).get(tuple(values[column] for column in common), ())

    return {
        trial
        for stated, entries in tallies.items()
        for values, tally in entries
        if tally.side == Side.CANDIDATE
        and tally.failures
        and _fails_more_often(tally.label, list(alike(stated, values)))
        for trial in tally.failures
    }


def _varies_on_a_side(trials: pl.DataFrame, key: str) -> bool:
    return bool(trials.select("side", CONDITION + key).drop_nulls().unique()["side"].is_duplicated().any())


def _fails_more_often(label: str, tallies: list[_Tally]) -> bool:
    baseline = [tally for tally in tallies if tally.side == Side.BASELINE]
    # If the baseline has no label twice, and not this one, the names may be those of repeats.
    if label and any(tally.trials > 1 or tally.label == label for tally in baseline):
        tallies = [tally for tally in tallies if set(tally.label.split()) <= set(label.split())]
    shares = {}
    for side in Side:
        if own := [tally for tally in tallies if tally.side == side]:
            shares[side] = sum(len(tally.failures) for tally in own) / sum(tally.trials for tally in own)
    return shares[Side.CANDIDATE] > shares.get(Side.BASELINE, 1)
