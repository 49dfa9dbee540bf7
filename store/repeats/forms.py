"""One run saved in two forms, such as `run.json` and `run.log`: their values agree as far as both print them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

import polars as pl

from ...schemas.conditions import is_workload
from ...schemas.tables import CONDITION, FROM_PATH, STUDY, condition_keys
from ..database import Connection, fetch_frame
from .files import FORMAT_FOLDER, Files, stems

LOOK_AHEAD = 50  # trials in a row that one form may have and the other lack

Values = dict[tuple[str, str], tuple[float, float]]  # for a metric and a statistic, its value and its rounding error


class _Trial(NamedTuple):
    rank: int
    workload: list[str | None]
    values: Values


def shared_stems(files: Files) -> pl.DataFrame:
    """The files whose names differ from another's only in their format, each with the rest of its name."""
    stem = ("/" + stems(files.frame["path"])).str.replace_all(f"(/{FORMAT_FOLDER})+/", "/")
    rows = files.frame.select("source", "study", stem=stem)
    return rows.filter(pl.struct("study", "stem").is_duplicated()).drop("study")


def same_stem(
    db: Connection, ranked: pl.DataFrame, shared: pl.DataFrame, trials: pl.DataFrame, timings: Sequence[str]
) -> Iterator[tuple[int, int]]:
    """The ranks of two trials of one run, from files with the same stem."""
    if shared.is_empty():
        return
    rows = ranked.join(shared, on="source")
    values = _stated_values(db, rows)
    keys = [key for key in condition_keys(trials) if is_workload(key) or (FROM_PATH + key in trials and key != "date")]
    columns = [CONDITION + key for key in keys]
    rows = rows.join(trials.select("trial", *columns), on="trial").sort("trial")
    forms: dict[tuple[str, str], dict[str, list[_Trial]]] = defaultdict(lambda: defaultdict(list))
    for study, stem, name, rank, trial, *workload in rows.select(
        STUDY, "stem", "name", "rank", "trial", *columns
    ).rows():
        forms[study, stem][name].append(_Trial(rank, workload, values[trial]))
    for by_name in forms.values():
        longest, *others = sorted(by_name.values(), key=len, reverse=True)
        for other in others:
            yield from _pair(longest, other, timings)


def _pair(longest: Sequence[_Trial], other: Sequence[_Trial], timings: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Both forms list their runs in the same order."""
    start = 0
    for trial in other:
        for index, candidate in enumerate(longest[start : start + LOOK_AHEAD], start):
            if _agree(trial, candidate, timings):
                yield trial.rank, candidate.rank
                start = index + 1
                break


def _agree(first: _Trial, second: _Trial, timings: Sequence[str]) -> bool:
    if any(None not in pair and pair[0] != pair[1] for pair in zip(first.workload, second.workload, strict=True)):
        return False
    common = first.values.keys() & second.values.keys()
    pairs = ((first.values[key], second.values[key]) for key in common)
    return any(name in timings for name, _ in common) and all(
        abs(value - other) <= max(error, other_error) for (value, error), (other, other_error) in pairs
    )


def _stated_values(db: Connection, rows: pl.DataFrame) -> dict[int, Values]:
    db.register("forms", rows.select("trial"))
    sql = """SELECT trial, metric, stat, value, raw FROM core.measurements SEMI JOIN forms USING (trial)
             WHERE origin != 'derived'"""
    values: dict[int, Values] = defaultdict(dict)
    for trial, name, stat, value, raw in fetch_frame(db, sql).iter_rows():
        values[trial][name, "mean" if stat == "value" else stat] = value, _rounding_error(value, raw)
    return values


def _rounding_error(value: float, raw: str | None) -> float:
    """Half a unit of the last digit that the file printed, in the value's unit, and a little for floating point."""
    slack = abs(value) * 1e-9
    try:
        printed = Decimal((raw or "").replace(",", ""))
        half_unit = Decimal(5).scaleb(int(printed.as_tuple().exponent) - 1)
    except (InvalidOperation, ValueError):
        return slack
    return slack + abs(value * float(half_unit / printed)) if printed else slack
