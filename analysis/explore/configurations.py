"""A view's points and failed runs as one frame, with a row for each configuration."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import polars as pl

from ...schemas.conditions import (
    CONDITIONS,
    NUMBER,
    PHASE,
    SWITCH_VALUES,
    VARIANT,
    condition,
    is_workload,
)
from ...schemas.errors import ViewError
from ...schemas.records import FAILURES
from ...schemas.tables import (
    CONDITION,
    Tables,
    concat_frames,
    condition_column,
    condition_keys,
    configuration_keys,
    distinct,
    is_in,
    ordered_enum,
)
from ...schemas.units import plural
from ..optimize.unproven import implausible_points
from ..points.aggregation import Axis
from ..points.names import MAIN_KEYS, label_in_sentence
from ..points.order import matching_values, order_of
from ..points.point_frame import WORKLOAD, Points, join_names, join_parts
from ..points.selection import Where, is_basis_key
from ..points.view import View, build_view, check_filters, check_keys
from .file_names import SHOWN, model_fields, placed_failures, with_shown_names

NAME = "Configuration"  # stands in as a condition where the real ones do not tell the rows apart
UNSTATED = "not stated"
NO_METRIC = "Result"  # stands in as a metric where no run finished
STATUS_WORDS = {"failed": "failed", "oom": "out of memory", "partial": "partial"}

HAS_FAILED = pl.col("point").is_null()


@dataclass(frozen=True, eq=False)
class Configurations:
    """`frame` has the columns of `view.points`, which are null where no run finished, and these:

    `id`, `status`, `runs`, `workload` (a number), `failed` (a list of trials), `cause`, a `SHOWN` column for each of
    the `keys`, and for each axis whether its value is `implausible`.
    """

    view: View
    frame: pl.DataFrame
    keys: list[str]  # the conditions that vary, or that were asked for
    constants: dict[str, str]
    failed: pl.DataFrame  # trials
    named: list[str]  # the conditions that identify a row for a script, whatever the filters have left

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many values each key has. That a failed run does not state one is no further value."""
        return {key: self.frame.filter(_says(key))[SHOWN + key].n_unique() for key in self.keys}

    def distinct(self, keys: Iterable[str]) -> int:
        """How many combinations of these conditions there are."""
        columns = sorted({SHOWN + key for key in keys})
        return self.frame.n_unique(columns) if columns else 1

    def determine(self, keys: Iterable[str], key: str) -> bool:
        """Whether rows that agree on the `keys` agree on `key` too."""
        return _determine(self.frame, keys, key)

    def conditions(self, frame: pl.DataFrame) -> list[dict[str, str]]:
        """For each of these rows, its values of the `named` conditions, as a filter would take them."""
        keys = [key for key in self.named if CONDITION + key in frame]
        rows = frame.select("id", *(CONDITION + key for key in keys)).iter_rows()
        return [{key: value for key, value in zip(keys, row[1:], strict=True) if value is not None} for row in rows]

    def points_of(self, rows: pl.DataFrame) -> Points:
        return self.view.points.at(rows["point"].drop_nulls())


def configurations(
    tables: Tables, metrics: Sequence[str], where: Where, by: Sequence[str] | None = None, also_by: Sequence[str] = ()
) -> Configurations:
    """The configurations of these metrics, split as in `build_view`. `also_by` may name labels and replicates too."""
    check_filters(tables, where)
    check_keys(tables, [*(by or ()), *also_by])
    if basis := next(filter(is_basis_key, also_by), None):
        raise ViewError(f"{basis} is a basis, and two bases never share an axis. Filter on one.")
    view = _finished_view(tables, metrics, where, by, also_by)
    failed = placed_failures(tables)
    for key, wanted in where.items():  # as in `failed_trials`, a run that does not state a key passes its filter
        failed = failed.filter(
            condition_column(failed, key).is_in(matching_values(tables, key, wanted)).fill_null(True)
        )
    if failed.is_empty() and not view.points:
        view.require(view.axes[0])

    rows = _with_implausible(view)
    if failed.height:
        rows = concat_frames([rows, failed.select("trial", "status", pl.col(f"^{CONDITION}.*$"))])
    if by is None or {"model", VARIANT} <= {*by, *also_by}:
        rows = with_shown_names(rows, model_fields(tables))
    wanted = (*configuration_keys(rows), *(by or ()), *also_by)
    stated = [key for key in condition_keys(rows) if key in wanted]
    if unknown := [key for key in also_by if key not in stated]:
        raise ViewError(f"No trial of {view.axes[0].metric.label} states {unknown[0]} within the filters.")
    rows = rows.with_columns(
        (ordered_enum(rows[SHOWN + key]) if SHOWN + key in rows else rows[CONDITION + key]).alias(SHOWN + key)
        for key in stated
    )
    rows = rows.with_columns(
        _oldest_first(tables, key, rows[SHOWN + key]) for key in stated if condition(key).order == "version"
    )
    values = {key: rows.filter(_says(key))[SHOWN + key].unique() for key in stated}
    varying = [key for key in stated if len(values[key]) > 1 or key in also_by]
    keys = sorted((key for key in varying if by is None or key in (*by, *also_by, PHASE)), key=_reading_order)
    constants = {key: value for key in stated if key not in varying and (value := values[key][0])}

    frame = _with_failures(rows, keys, tables.caveats) if failed.height else rows.with_columns(**_NO_FAILURES)
    frame = frame.with_row_index("id").with_columns(workload=_workloads(frame))
    if not keys or frame.n_unique([SHOWN + key for key in keys]) < frame.height:
        frame, keys = frame.with_columns(ordered_enum(frame["name"]).alias(SHOWN + NAME)), [*keys, NAME]
    if placed := failed["is_placed"].sum():
        note = (
            f"{plural(int(placed), 'failed run')} did not state every condition. The others are taken from the "
            "finished runs whose files have the same words in their names."
        )
        view = replace(view, notes=[*view.notes, note])
    kept = (key for key in constants if frame.height == 1 or (tables.varies(key) if by is None else key in by))
    return Configurations(view, frame, keys, constants, failed, [*keys, *kept])


def heading(key: str, value: str | None) -> str:
    """A condition's value as a heading. A name stands alone, and a number or a switch gets its label."""
    if value is not None and not NUMBER.fullmatch(value) and value.lower() not in SWITCH_VALUES:
        return value
    return f"{condition(key).label} {value or UNSTATED}"


def phrases(rows: pl.DataFrame, keys: Iterable[str]) -> pl.Series:
    """Each row's values of these conditions, as `in_words` writes them. An unstated one is left out."""
    parts = []
    for key in dict.fromkeys(keys):
        column = rows[SHOWN + key].cast(pl.String)
        if key == "model" and (short := column.str.replace("^.*/", "")).n_unique() == column.n_unique():
            column = short  # without its owner
        is_bare = column.str.contains(f"^{NUMBER.pattern}$") | column.str.to_lowercase().is_in(SWITCH_VALUES)
        prefix = f"{label_in_sentence(key)} " if key in CONDITIONS else f"{key}="
        parts.append((prefix + column).zip_with(is_bare.fill_null(False), column).alias(key))
    return join_parts(parts, rows.height)


def remarks(row: Mapping[str, Any], axis: Axis) -> str:
    """The few words that go beside a finished configuration's value, if anything is wrong with it."""
    words = ["implausible"] if row[axis.column("implausible")] else []
    words += ["partial"] if row["status"] == "partial" else []
    words += [f"{plural(len(row['failed']), 'run')} failed"] if row["failed"] else []
    return ", ".join(words)


def stated_once(conditions: Mapping[str, str]) -> list[str]:
    pairs = (f"{condition(key).label}: {value}" for key, value in conditions.items())
    return [f"The same throughout. {join_names(pairs, 12)}."] if conditions else []


def group_number(keys: Iterable[str]) -> pl.Expr:
    """The same number for all the rows that agree on these conditions."""
    columns = sorted({SHOWN + key for key in keys})
    return pl.col("id").min().over(columns) if columns else pl.lit(0, pl.UInt32)


def best_mark(axis: Axis, *groups: str) -> pl.Expr:
    """Whether a value beats the others of its workload and these groups. If all are equal, none does."""
    cost = pl.when(~axis.col("implausible")).then(axis.cost)
    within = ["workload", *groups]
    is_best = (cost == cost.min().over(within)) & (cost < cost.max().over(within))
    return is_best.fill_null(False) & pl.lit(axis.metric.better is not None)


def comparable_by(rows: pl.DataFrame, axis: Axis) -> list[str]:
    """The columns, beyond the workload, on which two values must agree to be ranked."""
    tokenizer = CONDITION + "tokenizer"
    return [tokenizer] if axis.metric.depends_on_tokenizer and tokenizer in rows else []


_NO_FAILURES = {"failed": pl.lit(None, pl.List(pl.Int64)), "cause": pl.lit(None, pl.String)}


def _says(key: str) -> pl.Expr:
    """Whether a row says something of a condition. For a finished run, even a missing value does."""
    return ~HAS_FAILED | pl.col(SHOWN + key).is_not_null()


def _determine(rows: pl.DataFrame, keys: Iterable[str], key: str) -> bool:
    columns = sorted({SHOWN + other for other in keys})
    if SHOWN + key in columns:
        return True
    rows = rows.select("point", *columns, SHOWN + key).filter(_says(key))
    return rows.n_unique([*columns, SHOWN + key]) <= (rows.n_unique(columns) if columns else 1)


def _oldest_first(tables: Tables, key: str, versions: pl.Series) -> pl.Series:
    """The same values, sorting as a history has them: 0.9 before 0.10."""
    try:
        position_of = order_of(tables, key).position_of
    except ViewError:  # they have no order of their own
        return versions
    ordered = sorted(distinct(versions), key=lambda version: position_of.get(version, len(position_of)))
    return versions.cast(pl.String).cast(pl.Enum(ordered))


def _reading_order(key: str) -> tuple[bool, bool]:
    """What ran, then its settings, then its workload."""
    return is_workload(key), key not in (*MAIN_KEYS, VARIANT)


@lru_cache(maxsize=2)
def without_failures(tables: Tables) -> Tables:
    """The tables of the trials that finished."""
    return tables.filter(~pl.col("status").is_in(FAILURES)) if tables.failed.height else tables


def _finished_view(
    tables: Tables, metrics: Sequence[str], where: Where, by: Sequence[str] | None, also_by: Sequence[str]
) -> View:
    """A view of the finished trials alone, whose notes therefore do not call the failed ones left out."""
    finished = without_failures(tables)
    if finished.trials.is_empty():  # the failures are then the whole answer, under any metric
        names = (text.partition(":")[0] for text in metrics)
        finished = replace(finished, trials_by_metric=dict.fromkeys(names, finished.trials["trial"]))
    only_failed = tables.condition_values.keys() - finished.condition_values.keys()
    if by is None and any(key not in tables.condition_values for key in also_by):  # only `by` divides samples
        by = configuration_keys(tables.trials)
    by = None if by is None else [key for key in (*by, *also_by) if key not in only_failed]
    applied = {key: values for key, values in where.items() if key not in only_failed}
    view = build_view(finished, metrics, applied, by, also_by=also_by)
    unused = [label_in_sentence(key) for key in where if key not in applied and view.points]
    notes = [f"The filter on {key} applies only to failed runs: no finished trial states that." for key in unused]
    return replace(view, notes=[*view.notes, *notes])


def _with_implausible(view: View) -> pl.DataFrame:
    """The points, with their status, their number of runs and which of their values cannot be true."""
    points = view.points
    marks = {axis.column("implausible"): is_in(implausible_points(view, axis)["point"], "point") for axis in view.axes}
    is_partial = is_in(points.all_members.filter(status="partial")["point"], "point")
    return points.frame.with_columns(
        **marks,
        status=pl.when(is_partial).then(pl.lit("partial")).otherwise(pl.lit("ok")),
        runs=pl.max_horizontal(axis.col("trials") for axis in view.axes).cast(pl.UInt32),
    )


def _with_failures(rows: pl.DataFrame, keys: Sequence[str], caveats: pl.DataFrame) -> pl.DataFrame:
    """Give a point the failed runs of its configuration, and each other failed configuration a row of its own."""
    identity = list(keys)
    for key in sorted(keys, key=lambda key: (rows[SHOWN + key].null_count() == 0, rows[SHOWN + key].n_unique())):
        rest = [other for other in identity if other != key]
        dropped = [key, *(other for other in keys if other not in identity)]
        if all(_determine(rows, rest, other) for other in dropped):
            identity = rest
    columns = [SHOWN + key for key in identity] or ["same"]
    rows = rows.with_columns(same=True)
    causes = caveats.filter(pl.col("metrics").list.len() == 0).unique("trial", keep="first")
    trials = rows.filter(HAS_FAILED).join(causes.select("trial", "finding"), "trial", "left", maintain_order="left")
    failures = trials.group_by(columns, maintain_order=True).agg(
        pl.col(f"^({CONDITION}|{SHOWN}).*$").exclude(columns).drop_nulls().first(),
        status=pl.when((pl.col("status") == "oom").all()).then(pl.lit("oom")).otherwise(pl.lit("failed")),
        runs=pl.len(),
        failed="trial",
        cause=pl.col("finding").drop_nulls().first(),
    )
    finished = rows.filter(~HAS_FAILED)
    own_rows = failures.join(finished, columns, "anti", nulls_equal=True, maintain_order="left")
    names = phrases(own_rows, (key for key in keys if key in (*identity, *MAIN_KEYS, VARIANT))).replace(
        "", "failed runs"
    )
    beside = failures.select(*columns, "failed", "cause")
    finished = finished.join(beside, columns, "left", nulls_equal=True, maintain_order="left")
    frame = pl.concat([finished, own_rows.with_columns(name=names)], how="diagonal").drop("trial", "same")
    numbered = pl.format("{} (trial {})", "name", pl.col("failed").list.first())
    return frame.with_columns(name=pl.when(HAS_FAILED, pl.col("name").is_duplicated()).then(numbered).otherwise("name"))


def _workloads(frame: pl.DataFrame) -> pl.Expr:
    """A number for each workload, in their order. Points that pool several workloads agree if they pool the same."""
    keys = dict.fromkeys(filter(is_workload, [*condition_keys(frame), *condition_keys(frame, WORKLOAD)]))
    columns = [
        pl.coalesce(condition_column(frame, key), condition_column(frame, key, WORKLOAD)).alias(key) for key in keys
    ]
    ranks = [pl.lit(ordered_enum(column).to_physical()) for column in frame.select(columns)]
    return pl.struct(ranks).rank("dense") if ranks else pl.lit(1, pl.UInt32)
