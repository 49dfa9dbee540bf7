"""From trials to points: the one function that every chart starts from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from ...schemas.conditions import PHASE, is_system, is_workload, sort_keys, splits_points
from ...schemas.errors import ViewError
from ...schemas.stats import is_stat
from ...schemas.tables import (
    CONDITION,
    SOURCE,
    STUDY,
    Tables,
    concat_frames,
    condition_column,
    condition_keys,
    conditions_of,
    is_in,
)
from ...schemas.units import plural
from .aggregation import Axis, make_axis
from .selection import Selection, Where, basis_key, failed_trials, is_basis_key, select
from .split import SPLIT, split
from .table import WORKLOAD, Points, describe_rows, group_members, join_names

# How a trial that did not finish ended.
FAILURE_TEXT = pl.when(pl.col("status") == "oom").then(pl.lit("out of memory")).otherwise(pl.lit("failed"))


@dataclass(frozen=True)
class Failure:
    status: str
    name: str
    conditions: dict[str, str]  # those in its name
    stated: dict[str, str]  # all of them
    words: str


@dataclass(frozen=True)
class View:
    tables: Tables
    where: Where
    axes: list[Axis]
    points: Points
    failed: pl.DataFrame  # trials, each with a name and a label as a point has
    notes: list[str]

    def having(self, *axes: Axis) -> Points:
        return self.points.having(*axes)

    def require(self, axis: Axis) -> None:
        if not self.having(axis):
            reason = f"No finished trial{' within the filters' * bool(self.where)} gives {axis.label}."
            raise ViewError(" ".join([reason, *self.notes]))

    def failures(self, most: int | None = None) -> list[Failure]:
        return [
            Failure(row["status"], row["name"], conditions_of(row, SPLIT), conditions_of(row), row["ending"])
            for row in self.failed.slice(0, most).with_columns(ending=FAILURE_TEXT).iter_rows(named=True)
        ]


def build_view(
    tables: Tables,
    metrics: Sequence[str],
    where: Where | None = None,
    by: Sequence[str] | None = None,
    *,
    also_by: Sequence[str] = (),
) -> View:
    """Filter, split and summarise. A metric may be written `ttft:p99`; the first two set a point's workload.

    `by` names the only keys to split on, and `also_by` adds to them.
    """
    where = where or {}
    wanted = [parse_metric(tables, text) for text in metrics]
    check_keys(tables, [*where, *(by or ())])
    selections = {name: select(tables, name, where, sort_keys([*(by or ()), PHASE])) for name, _ in wanted}
    axes = [make_axis(selections[name], stat) for name, stat in wanted]
    repeats = concat_frames(selection.repeats for selection in selections.values())
    apart = _unnamed_rivals(tables) if len(selections) > 1 else []
    members = split(repeats, splitting_keys(repeats, by, also_by), apart)

    frame = group_members(members)
    frame = frame.with_columns(name=_names(frame, members))
    leading = members.filter(pl.col("metric").is_in([name for name, _ in wanted[:2]]))
    points = Points(frame.join(_workloads(leading), "point", "left", maintain_order="left"), members, {})
    for axis in dict.fromkeys(axes):
        points = points.measured(axis, members)

    failed = _failures(tables, where, repeats)
    notes = [note for selection in selections.values() for note in _selection_notes(selection)]
    notes += [note for axis in dict.fromkeys(axes) for note in _axis_notes(axis, points)]
    notes += [*_pooling_notes(points), *_failure_notes(failed, repeats)]
    points = points.where(pl.any_horizontal(axis.col().is_not_null() for axis in axes))
    return View(tables, where, axes, points, failed, notes)


def splitting_keys(repeats: pl.DataFrame, by: Sequence[str] | None = None, also_by: Sequence[str] = ()) -> list[str]:
    return sort_keys([*(filter(splits_points, condition_keys(repeats)) if by is None else by), *also_by, PHASE])


def parse_metric(tables: Tables, text: str) -> tuple[str, str | None]:
    name, _, stat = (text, "", "") if text in tables.trials_by_metric or ":" not in text else text.rpartition(":")
    if name not in tables.trials_by_metric:
        raise ViewError(
            f"No trial measured {name}. Measured: {', '.join(sorted(tables.trials_by_metric)) or 'nothing'}."
        )
    if stat and not is_stat(stat):
        raise ViewError(f"{stat} is not a statistic. Use value, mean, median, std, min, max or a percentile (p99).")
    return name, stat or None


def check_keys(tables: Tables, keys: Iterable[str]) -> None:
    for key in keys:
        if key not in tables.condition_values and not is_basis_key(key) and key not in tables.labels():
            known = sort_keys([*tables.condition_values, *tables.labels()])
            raise ViewError(f"No trial states {key}. Conditions and labels: {', '.join(known)}.")


def _unnamed_rivals(tables: Tables) -> list[str]:
    """Studies that name no model, beside one that does and that measured some of the same.

    They are another experiment, not another tool's view of the same one, so neither may lend the other a figure.
    """
    if len(tables.condition_values["study"]) < 2 or "model" not in tables.condition_values:
        return []
    trials = tables.trials.with_columns(named=pl.col(CONDITION + "model").is_not_null().any().over(STUDY))
    named, others = trials.filter("named")["trial"].implode(), trials.filter(~pl.col("named"))
    shared = [name for name, found in tables.trials_by_metric.items() if others.height and found.is_in(named).any()]
    return others.filter(tables.has_metric(*shared))[STUDY].unique().to_list()


def _workloads(members: pl.DataFrame) -> pl.DataFrame:
    """All that each point's trials were asked, whether or not that split anything."""
    found = members.select(pl.col("point").unique())
    for key in filter(is_workload, condition_keys(members)):
        asked = members.select("point", pl.col(CONDITION + key).alias(WORKLOAD + key)).drop_nulls().unique()
        words = pl.col(WORKLOAD + key).cast(pl.String)
        if asked["point"].is_duplicated().any():
            asked = asked.sort(WORKLOAD + key).group_by("point").agg(words.str.join(" and "))
        found = found.join(asked.select("point", words), "point", "left")
    return found


def _names(frame: pl.DataFrame, members: pl.DataFrame) -> pl.Series:
    """What ran, then its workload. Where that would give two points one name, the keys and the files are added."""
    keys = condition_keys(frame, SPLIT)
    names = describe_rows(frame, sorted(keys, key=is_workload), SPLIT)
    if (names == "").any():
        telling = [key for key in condition_keys(frame) if key in ("model", "quant", "arm")]
        names = names.zip_with(names != "", describe_rows(frame, telling, CONDITION)).replace("", "all trials")
    if names.is_unique().all():
        return names
    first, short = members.filter(pl.col("point").is_first_distinct()), names
    bare = [pl.when(pl.col(SPLIT + key).is_not_null()).then(pl.lit(key)) for key in keys]
    for used in (bare, [pl.lit(f"{key}=") + condition_column(frame, key, SPLIT) for key in keys]):
        told = pl.concat_str(pl.lit(None, pl.String), *used, separator=", ", ignore_nulls=True).replace("", None)
        longer = pl.format("{} ({}; {})", short, told.fill_null(first["metric"]), first[SOURCE].cast(pl.String))
        names = frame.select(pl.when(names.is_duplicated()).then(longer).otherwise(names)).to_series()
    return names


def _failures(tables: Tables, where: Where, finished: pl.DataFrame) -> pl.DataFrame:
    """Failed trials, named by what sets them apart from the conditions of those that finished."""
    failed = failed_trials(tables, where)
    keys = sorted(filter(splits_points, condition_keys(failed)), key=is_workload)
    apart = {}
    for key in keys:
        others = finished[CONDITION + key].drop_nulls().unique()
        mine = pl.col(CONDITION + key).cast(pl.String)
        apart[key] = (mine != others[0] if len(others) == 1 else mine.is_not_null() & (len(others) > 1)).fill_null(
            False
        )
    alike = ~pl.any_horizontal(pl.lit(False), *apart.values())
    failed = failed.with_columns(pl.when(apart[key] | alike).then(CONDITION + key).alias(SPLIT + key) for key in keys)
    names = describe_rows(failed, keys, SPLIT)
    return failed.with_columns(name=names.zip_with(names != "", failed[SOURCE].cast(pl.String)))


def _selection_notes(selection: Selection) -> Iterator[str]:
    label = selection.metric.label
    if len(selection.bases) > 1:
        yield (
            f"{label} is shown on the basis '{selection.bases[0]}'. Two bases never share an axis, so these are left "
            f"out: {join_names(repr(basis) for basis in selection.bases[1:])}. "
            f"To see one, filter on {basis_key(selection.metric.name)}."
        )
    if selection.repeats.height:
        yield from selection.filter_notes()


def _axis_notes(axis: Axis, points: Points) -> Iterator[str]:
    label, members = axis.metric.label, points.all_members.filter(pl.col("metric") == axis.metric.name)
    if silent := members.filter(~is_in(points.all_runs[axis]["trial"]))["trial"].n_unique():
        yield f"Left out: {plural(silent, 'trial')} that measured {label} but cannot give its {axis.stat}."
    if axis.stat != "value" and points.where(axis.col("repeats") > 1, axis.col("samples") == 0):
        yield f"Where a repeat has no samples, {label} is the median of each repeat's {axis.stat}, not a pooled one."
    borrowed = [
        key
        for key in points.keys
        if is_system(key) and (column := members[CONDITION + key]).has_nulls()
        if points.having(axis).where(
            pl.col(SPLIT + key).is_not_null(), ~is_in(members["point"].filter(column.is_not_null()), "point")
        )
    ]
    if borrowed:
        yield f"Trials of {label} do not state {', '.join(borrowed)}, so one figure stands for each of its values."


def _pooling_notes(points: Points) -> Iterator[str]:
    members, differing, patchy = points.all_members, [], []
    for key in filter(splits_points, condition_keys(members)):
        has = members[CONDITION + key].is_not_null()
        agreed = points.frame[CONDITION + key].is_not_null().gather(members["point"])
        if (has & ~agreed).any():
            differing.append(key)
        if not has.all():
            rows = members.select("point", "metric", has=has).filter(agreed).unique()
            patchy += [key] * rows.drop("has").is_duplicated().any()
    if differing:
        yield f"Pooled over {', '.join(differing)}."
    if patchy:
        pooled = f"Trials that state {', '.join(patchy)} are pooled with other files' trials that do not."
        yield f"{pooled} To keep them apart, give those a value too."


def _failure_notes(failed: pl.DataFrame, finished: pl.DataFrame) -> Iterator[str]:
    if failed.height:
        names = failed.select(pl.format("{} ({})", "name", FAILURE_TEXT)).to_series()
        yield f"Did not finish, and so in no figure: {join_names(names)}."
    if partial := finished.filter(status="partial")["trial"].n_unique():
        yield f"Included: {plural(partial, 'trial')} that finished only in part."
