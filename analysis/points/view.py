"""From trials to points: `build_view` selects, splits and aggregates, and notes what it pooled or left out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from ...schemas.conditions import PHASE, VARIANT, condition, is_system, is_workload, sort_keys, splits_points
from ...schemas.errors import ViewError
from ...schemas.stats import is_stat
from ...schemas.tables import (
    CONDITION,
    RUN,
    SOURCE,
    STUDY,
    Tables,
    concat_frames,
    condition_column,
    condition_keys,
    conditions_of,
    configuration_keys,
    is_in,
)
from ...schemas.units import plural
from .aggregation import Axis, make_axis
from .names import MAIN_KEYS, label_in_sentence, short_names
from .order import is_matched
from .point_frame import WORKLOAD, Points, describe_rows, group_members, join_names
from .selection import Selection, Where, basis_key, failed_trials, is_basis_key, select
from .split import SPLIT, naming_keys, split
from .variants import variant_parts

FAILURE_REASON = pl.when(pl.col("status") == "oom").then(pl.lit("out of memory")).otherwise(pl.lit("failed"))


@dataclass(frozen=True)
class Failure:
    """A trial that did not finish."""

    name: str
    conditions: dict[str, str]  # those in its name
    all_conditions: dict[str, str]
    reason: str


@dataclass(frozen=True)
class View:
    """The points of some metrics under a filter. Every chart, pick and comparison starts from one."""

    tables: Tables
    where: Where
    axes: list[Axis]
    points: Points
    failed: pl.DataFrame  # trials, each named as a point is
    notes: list[str]

    def having(self, *axes: Axis) -> Points:
        return self.points.having(*axes)

    def require(self, axis: Axis) -> None:
        """Refuse an axis on which no point has a value."""
        if not self.having(axis):
            reason = f"No finished trial{' within the filters' if self.where else ''} gives {axis.label}."
            raise ViewError(" ".join([reason, *self.notes]))

    def failures(self, limit: int | None = None) -> list[Failure]:
        return [
            Failure(row["name"], conditions_of(row, SPLIT), conditions_of(row), row["reason"])
            for row in self.failed.slice(0, limit).with_columns(reason=FAILURE_REASON).iter_rows(named=True)
        ]


def build_view(
    tables: Tables,
    metrics: Sequence[str],
    where: Where | None = None,
    by: Sequence[str] | None = None,
    *,
    also_by: Sequence[str] = (),
) -> View:
    """Select, split and aggregate. A metric may be written `ttft:p99`; the first two set a point's workload.

    `by` names the only keys to split on, and `also_by` adds to them.
    """
    where = where or {}
    requested = [parse_metric(tables, text) for text in metrics]
    check_keys(tables, [*where, *(by or ())])
    selections = {name: select(tables, name, where, sort_keys([*(by or ()), PHASE])) for name, _ in requested}
    axes = [make_axis(selections[name], stat) for name, stat in requested]
    repeats = concat_frames(selection.repeats for selection in selections.values())
    separate_studies = _unrelated_studies(tables) if len(selections) > 1 else []
    keys = _keys_to_split_on(repeats, by, also_by)
    members = split(repeats, keys, separate_studies, variant_parts(tables, repeats) if VARIANT in keys else ())

    frame = group_members(members)
    frame = frame.with_columns(name=_point_names(frame, members))
    workloads = _workloads(members.filter(pl.col("metric").is_in([name for name, _ in requested[:2]])))
    points = Points(frame.join(workloads, "point", "left", maintain_order="left"), members, {})
    for axis in dict.fromkeys(axes):
        points = points.with_axis(axis, members)

    failed = _named_failures(tables, where, repeats)
    notes = [note for selection in selections.values() for note in _selection_notes(selection)]
    notes += [note for axis in dict.fromkeys(axes) for note in _axis_notes(axis, points)]
    notes += [*_pooling_notes(points), *copy_notes(repeats, members), *_failure_notes(failed, repeats)]
    points = points.where(pl.any_horizontal(axis.col().is_not_null() for axis in axes))
    return View(tables, where, axes, points, failed, notes)


def splitting_keys(tables: Tables, name: str, where: Where) -> list[str]:
    """The conditions that tell a metric's points apart."""
    repeats = select(tables, name, where).repeats
    return naming_keys(split(repeats, _keys_to_split_on(repeats), variants=variant_parts(tables, repeats)))


def parse_metric(tables: Tables, text: str) -> tuple[str, str | None]:
    """The metric and the statistic of `ttft:p99`. A user's own metric may have a colon in its name."""
    name, _, stat = (text, "", "") if text in tables.metrics or ":" not in text else text.rpartition(":")
    if name not in tables.metrics:
        raise ViewError(f"No trial measured {name}. Measured: {', '.join(sorted(tables.metrics)) or 'nothing'}.")
    if stat and not is_stat(stat):
        raise ViewError(f"{stat} is not a statistic. Use value, mean, median, std, min, max or a percentile (p99).")
    return name, stat or None


def check_keys(tables: Tables, keys: Iterable[str]) -> None:
    for key in keys:
        if key not in tables.condition_values and not is_basis_key(key) and key not in tables.labels():
            known = sort_keys([*tables.condition_values, *tables.labels()])
            raise ViewError(f"No trial states {key}. Conditions and labels: {', '.join(known)}.")


def check_filters(tables: Tables, where: Where) -> None:
    """Refuse a key or a value that no trial has, so that a typo cannot narrow an answer unnoticed."""
    check_keys(tables, where)
    for key, values in where.items():
        if is_basis_key(key):
            known = select(tables, key.removesuffix(basis_key("")), where).bases
        else:
            known = tables.condition_values.get(key, [])
            if not set(values) <= set(known):  # labels are slow to fetch, so only now
                known = tables.choices(key)
        if unknown := [value for value in values if value not in known and not is_matched(tables, key, value)]:
            raise ViewError(f"No trial has {key}={unknown[0]}. Its values: {join_names(known, 20) or 'none'}.")


def _keys_to_split_on(repeats: pl.DataFrame, by: Sequence[str] | None = None, also_by: Sequence[str] = ()) -> list[str]:
    return sort_keys([*(configuration_keys(repeats) if by is None else by), *also_by, PHASE])


def copy_notes(repeats: pl.DataFrame, members: pl.DataFrame) -> Iterator[str]:
    """Name the files whose trials were left out of the `members` as copies."""
    if RUN in repeats:
        copies = repeats.filter(is_in(members[RUN], RUN), ~is_in(members["trial"])).unique("trial", maintain_order=True)
        if copies.height:
            files = join_names(copies[SOURCE].unique(maintain_order=True))
            yield f"Counted once: {plural(copies.height, 'trial')} that another file reports too ({files})."
        twins = members.filter(pl.col("trial").n_unique().over(RUN) > 1, pl.col("point").n_unique().over(RUN) > 1)
        if twins.height:
            files = join_names(twins.sort(RUN)[SOURCE].unique(maintain_order=True))
            yield f"Some files report the same run under different names, and each is shown: {files}."


def _unrelated_studies(tables: Tables) -> list[str]:
    """Studies that name no model, beside one that does and that measured some of the same metrics.

    They are another experiment, not another tool's view of the same one, so their values must not be joined.
    """
    if not tables.varies("study") or "model" not in tables.condition_values:
        return []
    trials = tables.trials.with_columns(names_model=pl.col(CONDITION + "model").is_not_null().any().over(STUDY))
    with_model, without_model = trials.filter("names_model")["trial"].implode(), trials.filter(~pl.col("names_model"))
    if without_model.is_empty():
        return []
    metrics_with_model = [name for name, ids in tables.trials_by_metric.items() if ids.is_in(with_model).any()]
    return without_model.filter(tables.has_metric(*metrics_with_model))[STUDY].unique().to_list()


def _workloads(members: pl.DataFrame) -> pl.DataFrame:
    """Every workload condition of each point's trials, whether or not it split anything."""
    points = members.select(pl.col("point").unique())
    for key in filter(is_workload, condition_keys(members)):
        values = members.select("point", pl.col(CONDITION + key).alias(WORKLOAD + key)).drop_nulls().unique()
        as_text = pl.col(WORKLOAD + key).cast(pl.String)
        if values["point"].is_duplicated().any():
            values = values.sort(WORKLOAD + key).group_by("point").agg(as_text.str.join(" and "))
        points = points.join(values.select("point", as_text), "point", "left")
    return points


def _point_names(frame: pl.DataFrame, members: pl.DataFrame) -> pl.Series:
    """What ran, then its workload. Where that would give two points one name, the keys and the file are added."""
    keys = condition_keys(frame, SPLIT)
    plain = short_names(frame, keys)
    has_no_name = plain == ""
    if has_no_name.any():
        fallback_keys = [key for key in condition_keys(frame) if key in MAIN_KEYS]
        plain = plain.zip_with(~has_no_name, describe_rows(frame, fallback_keys, CONDITION)).replace("", "all trials")
        if VARIANT in keys:  # beside results_tuned.json, results.json has no variant
            files = members.filter(pl.col("point").is_first_distinct())[SOURCE].cast(pl.String)
            plain = files.zip_with(has_no_name, plain)
    names = plain
    if names.is_unique().all():
        return names
    first = members.filter(pl.col("point").is_first_distinct())
    keys_only = [pl.when(pl.col(SPLIT + key).is_not_null()).then(pl.lit(key)) for key in keys]
    keys_and_values = [pl.lit(f"{key}=") + condition_column(frame, key, SPLIT) for key in keys]
    for parts in (keys_only, keys_and_values):
        detail = pl.concat_str(pl.lit(None, pl.String), *parts, separator=", ", ignore_nulls=True).replace("", None)
        longer = pl.format("{} ({}; {})", plain, detail.fill_null(first["metric"]), first[SOURCE].cast(pl.String))
        names = frame.select(pl.when(names.is_duplicated()).then(longer).otherwise(names)).to_series()
    return names


def _named_failures(tables: Tables, where: Where, finished: pl.DataFrame) -> pl.DataFrame:
    """Failed trials, each named by the conditions in which it differs from those that finished."""
    failed = failed_trials(tables, where)
    keys = sorted(configuration_keys(failed), key=is_workload)
    differs = {}
    for key in keys:
        finished_values = finished[CONDITION + key].drop_nulls().unique()
        value = pl.col(CONDITION + key).cast(pl.String)
        if len(finished_values) == 1:
            differs[key] = (value != finished_values[0]).fill_null(False)
        else:
            differs[key] = value.is_not_null() & (len(finished_values) > 1)
    none_differs = ~pl.any_horizontal(pl.lit(False), *differs.values())
    failed = failed.with_columns(
        pl.when(differs[key] | none_differs).then(CONDITION + key).alias(SPLIT + key) for key in keys
    )
    names = short_names(failed, keys)
    return failed.with_columns(name=names.zip_with(names != "", failed[SOURCE].cast(pl.String)))


def _selection_notes(selection: Selection) -> Iterator[str]:
    if len(selection.bases) > 1:
        yield (
            f"{selection.metric.label} is shown on the basis '{selection.bases[0]}'. Two bases never share an axis, "
            f"so these are left out: {join_names(map(repr, selection.bases[1:]))}. "
            f"To see one, filter on {basis_key(selection.metric.name)}."
        )
    yield from selection.filter_notes() if selection.repeats.height else selection.derivation_notes


def _axis_notes(axis: Axis, points: Points) -> Iterator[str]:
    label = axis.metric.label
    members = points.all_members.filter(pl.col("metric") == axis.metric.name)
    if unused := members.filter(~is_in(points.all_runs[axis]["trial"]))["trial"].n_unique():
        yield f"Left out: {plural(unused, 'trial')} that measured {label} but cannot give its {axis.stat}."
    if axis.stat != "value" and points.where(axis.col("repeats") > 1, axis.col("samples") == 0):
        yield f"Where a repeat has no samples, {label} is the median of each repeat's {axis.stat}, not a pooled one."

    def joined_across(key: str) -> bool:
        """Whether a point is named by the key, while none of its trials of this metric states it."""
        column = members[CONDITION + key]
        if not column.has_nulls():
            return False
        states_key = is_in(members["point"].filter(column.is_not_null()), "point")
        return bool(points.having(axis).where(pl.col(SPLIT + key).is_not_null(), ~states_key))

    if keys := ", ".join(label_in_sentence(key) for key in points.keys if is_system(key) and joined_across(key)):
        yield f"Trials of {label} do not state {keys}, so the same {label} is shown for every {keys}."
    for key in condition_keys(points.frame) if axis.metric.family == "quality" else ():
        if condition(key).defines_quality and members.height and not members[CONDITION + key].count():
            yield f"Trials of {label} do not state {key}, so their {label} is shown for none. Give them one with --set."


def _pooling_notes(points: Points) -> Iterator[str]:
    members = points.all_members
    pooled_keys, partly_stated_keys = [], []
    for key in filter(splits_points, condition_keys(members)):
        states_key = members[CONDITION + key].is_not_null()
        point_agrees = points.frame[CONDITION + key].is_not_null().gather(members["point"])
        if (states_key & ~point_agrees).any():
            pooled_keys.append(label_in_sentence(key))
        if not states_key.all():
            rows = members.select("point", "metric", states_key=states_key).filter(point_agrees).unique()
            if rows.drop("states_key").is_duplicated().any():
                partly_stated_keys.append(label_in_sentence(key))
    if pooled_keys:
        yield f"Pooled over {', '.join(pooled_keys)}."
    if partly_stated_keys:
        yield (
            f"Trials that state {', '.join(partly_stated_keys)} are pooled with other files' trials that do not. "
            "To keep them apart, give those a value too."
        )


def _failure_notes(failed: pl.DataFrame, finished: pl.DataFrame) -> Iterator[str]:
    if failed.height:
        names = failed.select(pl.format("{} ({})", "name", FAILURE_REASON)).to_series()
        yield f"Left out because they did not finish: {join_names(names)}."
    if partial := finished.filter(status="partial")["trial"].n_unique():
        yield f"Included: {plural(partial, 'trial')} that finished only in part."
